/* The table of exact operations. */
#include "emit/operations.h"

#include "base/numbers.h"
#include "support/test.h"

#include <math.h>

static const uint32_t ANY_NAN = 0x7fffffff;

static float f(uint64_t bits)
{
    return f32_from_bits(bits);
}

static int64_t s(uint64_t bits)
{
    return (int32_t)bits;
}

static uint64_t least(uint64_t x, uint64_t y)
{
    return x < y ? x : y;
}

static uint64_t most(uint64_t x, uint64_t y)
{
    return x > y ? x : y;
}

/* -0 counts as less than +0. */
static uint64_t float_extreme(uint64_t x, uint64_t y, bool smaller)
{
    if (isnan(f(x)) || isnan(f(y)))
        return isnan(f(x)) ? y : x;
    bool less = f(x) < f(y) || (f(x) == f(y) && signbit(f(x)));
    return less == smaller ? x : y;
}

static uint64_t saturate(float whole, double low, double high)
{
    return isnan(whole) ? 0 : (int64_t)fmin(fmax(whole, low), high);
}

static uint64_t permute(uint64_t bytes, uint64_t selector)
{
    uint64_t result = 0;
    for (int i = 0; i < 4; i++)
        result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

static uint64_t upper_product(uint64_t x, uint64_t y)
{
    return __extension__(uint64_t)((unsigned __int128)x * y >> 64);
}

static uint64_t to_f16(float x)
{
    if (isnan(x))
        return 0x7fff;
    uint64_t sign = signbit(x) ? 0x8000 : 0;
    if (fabsf(x) >= 65520)
        return sign | 0x7c00;
    int exponent = fabsf(x) < 0x1p-14F ? -14 : ilogbf(x);
    return sign | (uint64_t)((exponent + 14) * 1024 + lrintf(ldexpf(fabsf(x), 10 - exponent)));
}

static uint64_t from_f16(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31);
    float fraction = (float)(bits & 1023);
    float size = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    if (exponent == 31)
        size = fraction != 0 ? NAN : INFINITY;
    return f32_bits(bits & 0x8000 ? -size : size);
}

static kb_val nonzero(struct kb *b, kb_val x)
{
    return kb_max(b, x, exact_constant(b, kb_type_of(b, x), 1));
}

/* clang-format off */
#define ARITHMETIC(X, name, T) \
    X(name##_add, T T T, kb_add(b, x, y), x + y) \
    X(name##_sub, T T T, kb_sub(b, x, y), x - y) \
    X(name##_mul, T T T, kb_mul(b, x, y), x * y) \
    X(name##_mad, T T T T, kb_mad(b, x, y, z), x * y + z) \
    X(name##_neg, T T, kb_neg(b, x), -x) \
    X(name##_min, T T T, kb_min(b, x, y), least(x, y)) \
    X(name##_max, T T T, kb_max(b, x, y), most(x, y)) \
    X(name##_div, T T T, kb_div(b, x, nonzero(b, y)), x / most(y, 1)) \
    X(name##_rem, T T T, kb_rem(b, x, nonzero(b, y)), x % most(y, 1))
#define LOGIC(X, name, T) \
    X(name##_and, T T T, kb_and(b, x, y), x & y) \
    X(name##_or, T T T, kb_or(b, x, y), x | y) \
    X(name##_xor, T T T, kb_xor(b, x, y), x ^ y) \
    X(name##_not, T T, kb_not(b, x), ~x) \
    X(name##_select, T "p" T T, kb_select(b, x, y, z), x ? y : z)
#define ORDER(X, name, T, suffix, read) \
    X(name##_lt##suffix, "p" T T, kb_lt##suffix(b, x, y), read(x) < read(y)) \
    X(name##_le##suffix, "p" T T, kb_le##suffix(b, x, y), read(x) <= read(y)) \
    X(name##_gt##suffix, "p" T T, kb_gt##suffix(b, x, y), read(x) > read(y)) \
    X(name##_ge##suffix, "p" T T, kb_ge##suffix(b, x, y), read(x) >= read(y))
#define COMPARISONS(X, name, T, read) \
    ORDER(X, name, T, , read) \
    X(name##_eq, "p" T T, kb_eq(b, x, y), read(x) == read(y)) \
    X(name##_ne, "p" T T, kb_ne(b, x, y), read(x) != read(y))
#define INTEGERS(X, name, T, bits, signed_value) \
    ARITHMETIC(X, name, T) \
    LOGIC(X, name, T) \
    COMPARISONS(X, name, T, ) \
    ORDER(X, name, T, _signed, signed_value) \
    X(name##_min_signed, T T T, kb_min_signed(b, x, y), min_i64(signed_value(x), signed_value(y))) \
    X(name##_max_signed, T T T, kb_max_signed(b, x, y), max_i64(signed_value(x), signed_value(y))) \
    X(name##_shl, T T "i", kb_shl(b, x, y), y < (bits) ? x << y : 0) \
    X(name##_shr, T T "i", kb_shr(b, x, y), y < (bits) ? x >> y : 0) \
    X(name##_shr_signed, T T "i", kb_shr_signed(b, x, y), signed_value(x) >> least(y, 63))
#define ROUNDING(X, name, mode, whole) \
    X(round_##name, "ff", kb_round(b, x, mode), f32_bits(whole(f(x)))) \
    X(to_u32_##name, "if", kb_f32_to_u32(b, x, mode), saturate(whole(f(x)), 0, UINT32_MAX)) \
    X(to_s32_##name, "if", kb_f32_to_s32(b, x, mode), saturate(whole(f(x)), INT32_MIN, INT32_MAX))
#define OPERATIONS(X) \
    INTEGERS(X, i32, "i", 32, s) \
    INTEGERS(X, i64, "w", 64, (int64_t)) \
    LOGIC(X, pred, "p") \
    COMPARISONS(X, f32, "f", f) \
    ROUNDING(X, nearest, KB_NEAREST, rintf) \
    ROUNDING(X, down, KB_DOWN, floorf) \
    ROUNDING(X, up, KB_UP, ceilf) \
    ROUNDING(X, toward_zero, KB_TOWARD_ZERO, truncf) \
    X(i32_mul_high, "iii", kb_mul_high(b, x, y), x * y >> 32) \
    X(i64_mul_high, "www", kb_mul_high(b, x, y), upper_product(x, y)) \
    X(permute, "iiii", kb_permute(b, x, y, kb_andi(b, z, 0x7777)), permute(x | y << 32, z)) \
    X(popcount, "ii", kb_popcount(b, x), __builtin_popcountll(x)) \
    X(widen, "wi", kb_widen(b, x), x) \
    X(widen_signed, "wi", kb_widen_signed(b, x), s(x)) \
    X(low, "iw", kb_low(b, x), x) \
    X(high, "iw", kb_high(b, x), x >> 32) \
    X(join, "wii", kb_join(b, x, y), x | y << 32) \
    X(mul_wide, "wii", kb_mul_wide(b, x, y), x * y) \
    X(mad_wide, "wiiw", kb_mad_wide(b, x, y, z), x * y + z) \
    X(index, "wwi", kb_index(b, x, y, 12), x + 12 * y) \
    X(f32_add, "fff", kb_add(b, x, y), f32_bits(f(x) + f(y))) \
    X(f32_sub, "fff", kb_sub(b, x, y), f32_bits(f(x) - f(y))) \
    X(f32_mul, "fff", kb_mul(b, x, y), f32_bits(f(x) * f(y))) \
    X(f32_mad, "ffff", kb_mad(b, x, y, z), f32_bits(fmaf(f(x), f(y), f(z)))) \
    X(f32_neg, "ff", kb_neg(b, x), f32_bits(-f(x))) \
    X(f32_abs, "ff", kb_abs(b, x), f32_bits(fabsf(f(x)))) \
    X(f32_min, "fff", kb_min(b, x, y), float_extreme(x, y, true)) \
    X(f32_max, "fff", kb_max(b, x, y), float_extreme(x, y, false)) \
    X(f32_select, "fpff", kb_select(b, x, y, z), x ? y : z) \
    X(from_u32, "fi", kb_u32_to_f32(b, x), f32_bits((float)x)) \
    X(from_s32, "fi", kb_s32_to_f32(b, x), f32_bits((float)s(x))) \
    X(as_f32, "fi", kb_as_f32(b, x), x) \
    X(as_i32, "if", kb_low(b, exact_observe(b, x)), exact_observed(KB_F32, x)) \
    X(pack_bf16, "iff", kb_pack_bf16(b, x, y), bf16_from_f32(f(x)) | (uint64_t)bf16_from_f32(f(y)) << 16) \
    X(pack_f16, "iff", kb_pack_f16(b, x, y), to_f16(f(x)) | to_f16(f(y)) << 16) \
    X(unpack_bf16_low, "fi", kb_unpack_bf16(b, x, 0), x << 16) \
    X(unpack_bf16_high, "fi", kb_unpack_bf16(b, x, 1), x >> 16 << 16) \
    X(unpack_f16_low, "fi", kb_unpack_f16(b, x, 0), from_f16(x)) \
    X(unpack_f16_high, "fi", kb_unpack_f16(b, x, 1), from_f16(x >> 16))
/* clang-format on */

#define DEFINE(name, signature, built, evaluated)                                                  \
    static kb_val build_##name(struct kb *b, kb_val x, kb_val y, kb_val z)                         \
    {                                                                                              \
        (void)y, (void)z;                                                                          \
        return built;                                                                              \
    }                                                                                              \
    static uint64_t evaluate_##name(uint64_t x, uint64_t y, uint64_t z)                            \
    {                                                                                              \
        (void)y, (void)z;                                                                          \
        return evaluated;                                                                          \
    }
OPERATIONS(DEFINE)

#define ROW(name, signature, built, evaluated) {#name, signature, build_##name, evaluate_##name},
const struct exact_operation exact_operations[] = {OPERATIONS(ROW)};
const int exact_operation_count = COUNT_OF(exact_operations);

enum kb_type exact_type(char letter)
{
    static const char letters[] = {
        [KB_PRED] = 'p', [KB_I32] = 'i', [KB_I64] = 'w', [KB_F32] = 'f', 0};
    return strchr(letters, letter) - letters;
}

uint64_t exact_cut(enum kb_type type, uint64_t bits)
{
    if (type == KB_PRED)
        return bits & 1;
    return type == KB_I64 ? bits : (uint32_t)bits;
}

kb_val exact_constant(struct kb *b, enum kb_type type, uint64_t bits)
{
    if (type == KB_PRED)
        return kb_bool(b, bits);
    if (type == KB_I64)
        return kb_i64(b, (int64_t)bits);
    return type == KB_F32 ? kb_f32(b, f(bits)) : kb_u32(b, bits);
}

static uint64_t random_float(uint64_t *seed)
{
    static const float edges[] = {0,       1,         0.5F,  2.5F,     65520, 0x1p31F,
                                  0x1p32F, 0x1p-140F, 3e38F, INFINITY, NAN};
    int64_t kind = random_between(seed, 0, 7);
    if (kind == 0)
        return random_bits(seed);
    float size =
        kind < 3 ? edges[random_bits(seed) % COUNT_OF(edges)] : (float)random_uniform(seed, 0, 9);
    return f32_bits(random_bits(seed) % 2 ? size : -size);
}

uint64_t exact_random_value(uint64_t *seed, enum kb_type type)
{
    if (type == KB_F32)
        return exact_cut(type, random_float(seed));
    int place = (int)random_between(seed, 0, type == KB_I64 ? 63 : 31);
    uint64_t near = random_between(seed, -1, 1);
    uint64_t any = random_bits(seed);
    uint64_t choices[] = {
        any, any, any >> place, any % 70, any % 8, near, (UINT64_C(1) << place) + near};
    return exact_cut(type, choices[random_bits(seed) % COUNT_OF(choices)]);
}

kb_val exact_observe(struct kb *b, kb_val x)
{
    if (kb_type_of(b, x) == KB_PRED)
        return kb_widen(b, kb_select(b, x, kb_u32(b, 1), kb_u32(b, 0)));
    if (kb_type_of(b, x) == KB_F32)
        return kb_widen(b, kb_select(b, kb_eq(b, x, x), kb_as_i32(b, x), kb_u32(b, ANY_NAN)));
    return kb_widen(b, x);
}

uint64_t exact_observed(enum kb_type type, uint64_t bits)
{
    return type == KB_F32 && isnan(f(bits)) ? ANY_NAN : exact_cut(type, bits);
}

kb_val exact_from_bits(struct kb *b, enum kb_type type, kb_val bits)
{
    if (type == KB_PRED)
        return kb_eqi(b, kb_andi(b, kb_low(b, bits), 1), 1);
    if (type == KB_F32)
        return kb_as_f32(b, kb_low(b, bits));
    return type == KB_I32 ? kb_low(b, bits) : bits;
}
