/* Single-precision arithmetic, and the special functions. */
#include "emu/units/floats.h"
#include "emu/units/rounding.h"

static bool is_plain(const struct isa_instruction *instruction)
{
    const struct isa_modifiers *modifiers = &instruction->modifiers;
    return !(modifiers->rounding || modifiers->ftz || modifiers->fmz || modifiers->saturate ||
             modifiers->scale);
}

static HANDLER(add)
{
    FOR_LANES(l)
        d->u[l] = result_bits(a->f[l] + b->f[l]);
}

static HANDLER(multiply)
{
    FOR_LANES(l)
        d->u[l] = result_bits(a->f[l] * b->f[l]);
}

static HANDLER(multiply_add)
{
    FOR_LANES(l)
        d->u[l] = result_bits(fmaf(a->f[l], b->f[l], c->f[l]));
}

TEMPLATE void arithmetic(const struct op *op, enum isa_opcode opcode, union row *d,
                         const union row *a, const union row *b, const union row *c)
{
    const struct isa_modifiers *modifiers = &op->modifiers;
    uint32_t flush = mask_if(modifiers->ftz || modifiers->fmz), fmz = mask_if(modifiers->fmz);
    uint32_t saturates = mask_if(modifiers->saturate);
    float scale = f32_from_bits((FLOAT_BIAS + modifiers->scale) << FLOAT_FRACTION_BITS);
    begin_rounding(modifiers->rounding);
    FOR_LANES(l) {
        float x = flushed(a->f[l], flush), y = flushed(b->f[l], flush);
        uint32_t kept = ~(fmz & (mask_if(x == 0) | mask_if(y == 0)));
        x = f32_from_bits(f32_bits(x) & kept);
        y = f32_from_bits(f32_bits(y) & kept);
        float result = opcode == ISA_FADD   ? x + y
                       : opcode == ISA_FMUL ? (float)((double)x * y * scale)
                                            : fmaf(x, y, flushed(c->f[l], flush));
        result = flushed(result, flush);
        d->u[l] = choose_bits(saturates, f32_bits(saturated(result)), result_bits(result));
    }
    end_rounding(modifiers->rounding);
}

static HANDLER(add_with_modifiers)
{
    arithmetic(op, ISA_FADD, d, a, b, c);
}

static HANDLER(multiply_with_modifiers)
{
    arithmetic(op, ISA_FMUL, d, a, b, c);
}

static HANDLER(multiply_add_with_modifiers)
{
    arithmetic(op, ISA_FFMA, d, a, b, c);
}

static HANDLER(least_or_greatest)
{
    const struct isa_modifiers modifiers = op->modifiers;
    uint32_t wants_least = predicate(warp, op->pp), flush = mask_if(modifiers.ftz);
    FOR_LANES(l)
        d->u[l] = extremum(flushed(a->f[l], flush), flushed(b->f[l], flush),
                           lane_mask(wants_least, l), &modifiers);
}

static HANDLER(select_by_predicate)
{
    uint32_t takes_a = predicate(warp, op->pp), flush = mask_if(op->modifiers.ftz);
    FOR_LANES(l)
        d->f[l] =
            flushed(f32_from_bits(choose_bits(lane_mask(takes_a, l), a->u[l], b->u[l])), flush);
}

static uint32_t passing(const struct op *op, const union row *a, const union row *b)
{
    return lanes_passing(order_floats(a, b, mask_if(op->modifiers.ftz)), op->modifiers.compare);
}

static HANDLER(compare)
{
    set_compared(warp, op, passing(op, a, b));
}

static HANDLER(compare_to_float)
{
    uint32_t passed = combined(warp, op, passing(op, a, b));
    FOR_LANES(l)
        d->u[l] = lane_mask(passed, l) & FLOAT_ONE;
}

static int32_t exponent_of(uint32_t bits)
{
    return (int32_t)((bits & FLOAT_EXPONENT) >> FLOAT_FRACTION_BITS) - FLOAT_BIAS;
}

/* The slow path is always right, so these bounds need only keep the quick one clear of underflow
 * and overflow, in its remainder too. */
static HANDLER(check_division)
{
    enum {
        LARGEST = 124,
        LEAST_DIVIDEND = -102
    };
    union row is_hard;
    FOR_LANES(l) {
        int32_t x = exponent_of(a->u[l]), y = exponent_of(b->u[l]);
        is_hard.i[l] = (x - LEAST_DIVIDEND) | (LARGEST - x) | (y + LARGEST) | (LARGEST - y) |
                       (x - y + LARGEST) | (LARGEST - (x - y));
    }
    set_predicate(warp, op->pu, lanes_of(&is_hard));
}

/* A card's special functions are off by an ulp or two, and more for sines and tanh. These are
 * rounded nearly correctly, which is within those bounds but is not bit for bit the same. */
static inline float power_of_two(float x)
{
    /* The Taylor series of 2^f, for |f| up to a half. */
    static const float series[] = {1.5252734e-5F, 1.5403530e-4F, 1.3333558e-3F, 9.6181291e-3F,
                                   5.5504109e-2F, 0.24022651F,   0.69314718F,   1.0F};
    const float largest = 200, rounder = 0x1.8p23F;
    float bounded = choose_float(fabsf(x) > largest, copysignf(largest, x), x);
    float shifted = bounded + rounder, fraction = bounded - (shifted - rounder), sum = series[0];
    for (size_t i = 1; i < COUNT_OF(series); i++)
        sum = fmaf(sum, fraction, series[i]);
    int32_t whole = f32_bits(shifted) - f32_bits(rounder), half = whole >> 1;
    return sum * f32_from_bits((uint32_t)(FLOAT_BIAS + half) << FLOAT_FRACTION_BITS) *
           f32_from_bits((uint32_t)(FLOAT_BIAS + whole - half) << FLOAT_FRACTION_BITS);
}

static inline float hyperbolic_tangent(float x)
{
    float size = fabsf(x), square = x * x;
    float series =
        fmaf(fmaf(fmaf(62.0F / 2835, square, -17.0F / 315), square, 2.0F / 15), square, -1.0F / 3);
    float small = fmaf(series * square, size, size);
    float decay = power_of_two(size * (float)(-2 * M_LOG2E));
    return copysignf(choose_float(size < 0.25F, small, (1 - decay) / (1 + decay)), x);
}

/* The angle is in whole turns. */
static double radians(float turns)
{
    return (turns - rint((double)turns) * (turns != 0)) * (2 * M_PI);
}

TEMPLATE float special(enum isa_mode mode, float x)
{
    return mode == ISA_MODE_EX2    ? power_of_two(x)
           : mode == ISA_MODE_RCP  ? 1 / x
           : mode == ISA_MODE_RSQ  ? (float)(1 / sqrt((double)x))
           : mode == ISA_MODE_SQRT ? sqrtf(x)
           : mode == ISA_MODE_TANH ? hyperbolic_tangent(x)
           : mode == ISA_MODE_LG2  ? (float)log2((double)x)
           : mode == ISA_MODE_SIN  ? (float)sin(radians(x))
                                   : (float)cos(radians(x));
}

/* All but tanh flush subnormals. */
#define DEFINE_SPECIAL(name, mode)                                                                 \
    static void name(union row *restrict d, const union row *restrict b)                           \
    {                                                                                              \
        const uint32_t flush = mask_if((mode) != ISA_MODE_TANH);                                   \
        for (int l = 0; l < WARP_LANES; l++)                                                       \
            d->u[l] = result_bits(flushed(special(mode, flushed(b->f[l], flush)), flush));         \
    }
DEFINE_SPECIAL(special_ex2, ISA_MODE_EX2)
DEFINE_SPECIAL(special_rcp, ISA_MODE_RCP)
DEFINE_SPECIAL(special_rsq, ISA_MODE_RSQ)
DEFINE_SPECIAL(special_sqrt, ISA_MODE_SQRT)
DEFINE_SPECIAL(special_tanh, ISA_MODE_TANH)
DEFINE_SPECIAL(special_lg2, ISA_MODE_LG2)
DEFINE_SPECIAL(special_sin, ISA_MODE_SIN)
DEFINE_SPECIAL(special_cos, ISA_MODE_COS)

static void (*const specials[ISA_MODE_TANH + 1])(union row *d, const union row *b) = {
    [ISA_MODE_EX2] = special_ex2,   [ISA_MODE_RCP] = special_rcp,   [ISA_MODE_RSQ] = special_rsq,
    [ISA_MODE_SQRT] = special_sqrt, [ISA_MODE_TANH] = special_tanh, [ISA_MODE_LG2] = special_lg2,
    [ISA_MODE_SIN] = special_sin,   [ISA_MODE_COS] = special_cos,
};

static HANDLER(special_function)
{
    union row argument;
    copy_rows(&argument, b, 1);
    specials[op->modifiers.mode](d, &argument);
}

static HANDLER(special_function_of_half)
{
    union row argument, result;
    FOR_LANES(l)
        argument.f[l] = f16_to_f32(b->u[l]);
    specials[op->modifiers.mode](&result, &argument);
    FOR_LANES(l)
        d->u[l] = (uint32_t)f16_from_f32(result.f[l]);
}

static bool is_special_of(const struct isa_instruction *instruction, enum isa_type type)
{
    const struct isa_modifiers *modifiers = &instruction->modifiers;
    return modifiers->type == type && modifiers->mode < COUNT_OF(specials) &&
           specials[modifiers->mode];
}

static bool is_special_of_float(const struct isa_instruction *instruction)
{
    return is_special_of(instruction, ISA_TYPE_F32);
}

static bool is_special_of_half(const struct isa_instruction *instruction)
{
    return is_special_of(instruction, ISA_TYPE_F16);
}

const struct unit VARIANT(float_units)[] = {
    {ISA_FFMA, multiply_add, FLOATS, is_plain},
    {ISA_FFMA, multiply_add_with_modifiers, FLOATS},
    {ISA_FADD, add, FLOATS, is_plain},
    {ISA_FADD, add_with_modifiers, FLOATS},
    {ISA_FMUL, multiply, FLOATS, is_plain},
    {ISA_FMUL, multiply_with_modifiers, FLOATS},
    {ISA_FMNMX, least_or_greatest, FLOATS},
    {ISA_FSEL, select_by_predicate, FLOATS},
    {ISA_FSETP, compare, FLOATS},
    {ISA_FSET, compare_to_float, FLOATS},
    {ISA_FCHK, check_division, FLOATS},
    {ISA_MUFU, special_function, FLOATS, is_special_of_float},
    {ISA_MUFU, special_function_of_half, HALVES, is_special_of_half},
    {0},
};
