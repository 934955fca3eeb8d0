/* Division, which the hardware lacks, from multiplications. */
#include "emit/builder.h"

__extension__ typedef unsigned __int128 uint128;

/* Granlund and Montgomery's method: multiply by 2^k / divisor, rounded up, and shift. */
static kb_val divide_by_constant(struct kb *b, kb_val x, uint64_t divisor)
{
    enum kb_type type = kb_type_of(b, x);
    int shift = 63 - __builtin_clzll(divisor);
    if (divisor == UINT64_C(1) << shift)
        return kb_shri(b, x, shift);
    uint128 power = (uint128)1 << (ir_type_bits(type) + shift);
    uint64_t factor = power / divisor;
    uint64_t left_over = power % divisor;
    if (divisor - left_over <= UINT64_C(1) << shift)
        return kb_shri(b, kb_mul_high(b, x, builder_constant(b, type, factor + 1)), shift);

    /* The factor needs one bit more than x has. That bit adds x, by a sum that cannot overflow. */
    factor = 2 * factor + (left_over >= divisor - left_over) + 1;
    kb_val high = kb_mul_high(b, x, builder_constant(b, type, factor));
    return kb_shri(b, kb_add(b, kb_shri(b, kb_sub(b, x, high), 1), high), shift);
}

/* These two give 2^bits / y to about 20 bits. They err low, which Newton's steps need. */
static kb_val estimate_inverse(struct kb *b, kb_val y)
{
    kb_val above =
        builder_add(b, (struct ir_node){IR_TO_FLOAT, KB_F32, KB_UP, .arguments = {y.id}});
    const int32_t times_2_to_32_less_two_ulps = (32 << 23) - 2;
    kb_val scaled = kb_addi(b, kb_as_i32(b, kb_rcp(b, above)), times_2_to_32_less_two_ulps);
    return kb_f32_to_u32(b, kb_as_f32(b, scaled), KB_TOWARD_ZERO);
}

static kb_val estimate_wide_inverse(struct kb *b, kb_val y)
{
    kb_val whole = kb_mad(b, kb_u32_to_f32(b, kb_high(b, y)), kb_f32(b, 0x1p32F),
                          kb_u32_to_f32(b, kb_low(b, y)));
    kb_val scaled = kb_mulf(b, kb_rcp(b, whole), 0x1.fffffp63F);
    kb_val high = kb_round(b, kb_mulf(b, scaled, 0x1p-32F), KB_TOWARD_ZERO);
    kb_val low = kb_mad(b, high, kb_f32(b, -0x1p32F), scaled);
    return kb_join(b, kb_f32_to_u32(b, low, KB_TOWARD_ZERO),
                   kb_f32_to_u32(b, high, KB_TOWARD_ZERO));
}

struct division {
    kb_val quotient, remainder;
};

/* Rodeheffer's method: refine an inverse, multiply, and correct a quotient up to two too small. */
static struct division divide_by_variable(struct kb *b, kb_val x, kb_val y)
{
    bool wide = kb_type_of(b, x) == KB_I64;
    kb_val inverse = wide ? estimate_wide_inverse(b, y) : estimate_inverse(b, y);
    kb_val minus_y = kb_neg(b, y);
    for (int step = 0; step < (wide ? 2 : 1); step++)
        inverse = kb_add(b, inverse, kb_mul_high(b, inverse, kb_mul(b, minus_y, inverse)));
    struct division d = {kb_mul_high(b, x, inverse)};
    d.remainder = kb_mad(b, d.quotient, minus_y, x);
    for (int step = 0; step < 2; step++) {
        kb_val too_small = kb_ge(b, d.remainder, y);
        d.quotient = kb_select(b, too_small, kb_addi(b, d.quotient, 1), d.quotient);
        d.remainder = kb_select(b, too_small, kb_add(b, d.remainder, minus_y), d.remainder);
    }
    return d;
}

static struct division divide(struct kb *b, const char *call, kb_val x, kb_val y)
{
    struct division d = {0};
    if (!builder_check_pair(b, call, x, y, BUILDER_INTEGER))
        return d;
    struct ir_node divisor = b->ir.nodes[y.id];
    if (divisor.op != IR_CONSTANT)
        return divide_by_variable(b, x, y);
    if (!builder_require(b, call, divisor.value != 0, "the divisor is the constant zero"))
        return d;
    d.quotient = divide_by_constant(b, x, divisor.value);
    d.remainder = __builtin_popcountll(divisor.value) == 1 ? kb_and(b, x, kb_addi(b, y, -1))
                                                           : kb_mad(b, d.quotient, kb_neg(b, y), x);
    return d;
}

/* One Newton step on the quotient. An infinite one makes that step NaN, and is kept as it was. */
static kb_val divide_floats(struct kb *b, kb_val x, kb_val y)
{
    kb_val inverse = kb_rcp(b, y);
    kb_val first = kb_mul(b, x, inverse);
    kb_val refined = kb_mad(b, kb_mad(b, kb_neg(b, y), first, x), inverse, first);
    return kb_select(b, kb_eq(b, refined, refined), refined, first);
}

kb_val kb_div(struct kb *b, kb_val x, kb_val y)
{
    if (kb_type_of(b, x) == KB_F32 && builder_check_pair(b, __func__, x, y, BUILDER_NUMBER))
        return divide_floats(b, x, y);
    return divide(b, __func__, x, y).quotient;
}

kb_val kb_rem(struct kb *b, kb_val x, kb_val y)
{
    return divide(b, __func__, x, y).remainder;
}

kb_val kb_divi(struct kb *b, kb_val x, int64_t y)
{
    return kb_div(b, x, builder_like(b, x, y));
}

kb_val kb_remi(struct kb *b, kb_val x, int64_t y)
{
    return kb_rem(b, x, builder_like(b, x, y));
}
