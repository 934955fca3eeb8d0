/* Small integer helpers, and the 16-bit floating-point formats. */
#ifndef BASE_NUMBERS_H
#define BASE_NUMBERS_H

#include <stdint.h>
#include <string.h>

static inline int64_t min_i64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a count that is not negative. */
static inline int64_t divide_up(int64_t count, int64_t step)
{
    return (count + step - 1) / step;
}

static inline int64_t round_up(int64_t count, int64_t step)
{
    return divide_up(count, step) * step;
}

static inline uint32_t f32_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float f32_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float bf16_to_f32(uint16_t bits)
{
    return f32_from_bits((uint32_t)bits << 16);
}

/* Rounds to nearest even. Every NaN becomes 0x7fff, as on the GPU. */
static inline uint16_t bf16_from_f32(float value)
{
    uint32_t bits = f32_bits(value);
    if ((bits & 0x7fffffffU) > 0x7f800000U)
        return 0x7fff;
    return (uint16_t)((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

enum {
    F16_SIGN = 0x8000,
    F16_INFINITY = 0x7c00,
    F16_LEAST_NORMAL = 0x0400,
    F16_DROPPED_BITS = 13,         /* of an f32's mantissa */
    F16_REBIAS = (127 - 15) << 23, /* the difference of the exponents' biases, as f32 bits */
};

static inline float f16_to_f32(uint16_t bits)
{
    uint32_t magnitude = bits & (F16_SIGN - 1U);
    uint32_t wide = (magnitude << F16_DROPPED_BITS) + F16_REBIAS;
    if (magnitude >= F16_INFINITY)
        wide += F16_REBIAS;
    if (magnitude < F16_LEAST_NORMAL)
        wide = f32_bits((float)magnitude * 0x1p-24f);
    return f32_from_bits(wide | (uint32_t)(bits & F16_SIGN) << 16);
}

/* Rounds to nearest even, whatever the rounding mode. Every NaN becomes 0x7fff, as on the GPU. */
static inline uint16_t f16_from_f32(float value)
{
    uint32_t magnitude = f32_bits(value) & 0x7fffffffU;
    if (magnitude > 0x7f800000U)
        return 0x7fff;

    /* A denormal result has no hidden bit, and drops one more bit for each halving. */
    int64_t halvings = max_i64(0, (F16_REBIAS >> 23) + 1 - (int64_t)(magnitude >> 23));
    uint32_t wide = halvings ? (magnitude & 0x7fffffU) | 0x800000U : magnitude - F16_REBIAS;
    int dropped = (int)min_i64(F16_DROPPED_BITS + halvings, 31);
    uint32_t rounded = (wide + (1U << (dropped - 1)) - 1 + ((wide >> dropped) & 1U)) >> dropped;
    return (uint16_t)(min_i64(rounded, F16_INFINITY) | ((f32_bits(value) >> 16) & F16_SIGN));
}

#endif
