/* The GPU's rules for floats, and the 16-bit formats. All are free of branches, to vectorise. */
#ifndef EMU_UNITS_FLOATS_H
#define EMU_UNITS_FLOATS_H

#include "base/numbers.h"
#include "emu/units/lanes.h"

#include <math.h>

#define FLOAT_NAN 0x7fffffffU
#define FLOAT_EXPONENT 0x7f800000U
#define FLOAT_ONE 0x3f800000U

enum {
    FLOAT_FRACTION_BITS = 23,
    FLOAT_BIAS = 127,
    HALF_NAN = 0x7fff,
    BF16_INFINITY = 0x7f80
};

static inline float choose_float(bool condition, float if_true, float if_false)
{
    return f32_from_bits(choose_bits(mask_if(condition), f32_bits(if_true), f32_bits(if_false)));
}

/* A NaN result is always the same one. */
static inline uint32_t result_bits(float value)
{
    return choose_bits(mask_if(value != value), FLOAT_NAN, f32_bits(value));
}

/* A subnormal becomes a zero of its sign, where `enabled` is all ones. */
static inline float flushed(float value, uint32_t enabled)
{
    uint32_t bits = f32_bits(value);
    return f32_from_bits(bits & ~(mask_if((bits & FLOAT_EXPONENT) == 0) & enabled & ~FLOAT_SIGN));
}

/* To [0, 1], with NaN as 0. */
static inline float saturated(float value)
{
    float positive = f32_from_bits(f32_bits(value) & mask_if(value > 0));
    return positive < 1 ? positive : 1;
}

/* The least or greatest, with -0 below +0. A NaN loses to a number, unless `nan` is set. With
 * `xor_sign` it is of the magnitudes, and the sources come with their signs. */
static inline uint32_t extremum(float a, float b, uint32_t wants_least,
                                const struct isa_modifiers *modifiers)
{
    uint32_t by_size = mask_if(modifiers->xor_sign) & FLOAT_SIGN;
    uint32_t sign = (f32_bits(a) ^ f32_bits(b)) & by_size;
    uint32_t x = f32_bits(a) & ~by_size, y = f32_bits(b) & ~by_size;
    int32_t rank_a = x ^ (mask_if((int32_t)x < 0) >> 1),
            rank_b = y ^ (mask_if((int32_t)y < 0) >> 1);
    uint32_t takes_a = (mask_if(rank_a > rank_b) ^ wants_least) | mask_if(b != b);
    uint32_t chosen = choose_bits(takes_a & mask_if(a == a), x, y);
    uint32_t is_nan = (mask_if(a != a) & mask_if(b != b)) |
                      ((mask_if(a != a) | mask_if(b != b)) & mask_if(modifiers->nan));
    return choose_bits(is_nan, FLOAT_NAN, chosen | sign);
}

static inline struct ordering order_floats(const union row *a, const union row *b, uint32_t flush)
{
    union row less, equal, greater;
    FOR_LANES(l) {
        float x = flushed(a->f[l], flush), y = flushed(b->f[l], flush);
        less.u[l] = mask_if(x < y);
        equal.u[l] = mask_if(x == y);
        greater.u[l] = mask_if(x > y);
    }
    return (struct ordering){lanes_of(&less), lanes_of(&equal), lanes_of(&greater)};
}

/* Of the low 16 bits. */
static inline float widen_half(uint32_t bits, bool is_bfloat)
{
    return is_bfloat ? f32_from_bits(bits << 16) : f16_to_f32(bits);
}

/* To nearest even. This is bf16_from_f32 in a form that stays in 32-bit lanes. */
static inline uint32_t narrow_half(float value, bool is_bfloat)
{
    uint32_t bits = f32_bits(value), rounded = (bits + HALF_NAN + (bits >> 16 & 1)) >> 16;
    return is_bfloat ? choose_bits(mask_if(value != value), HALF_NAN, rounded)
                     : f16_from_f32(value);
}

/* `value + error` as a float whose last bit is set if it is inexact. Such a float can be rounded
 * again to 16 bits, with the result of a single rounding. */
static inline float rounded_to_odd(double value, double error)
{
    float nearest = (float)value;
    float rest = (float)(((value - nearest) + error) * 0x1p200);
    uint32_t bits = f32_bits(nearest);
    uint32_t step = mask_if((int32_t)(bits ^ f32_bits(rest)) < 0) | 1;
    uint32_t is_inexact = mask_if(rest < 0) | mask_if(rest > 0);
    return f32_from_bits(bits + (step & is_inexact & mask_if(!(bits & 1))));
}

static inline double double_from_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double double_at(const union row *rows, int lane)
{
    return double_from_bits(pair_at(rows, lane));
}

#endif
