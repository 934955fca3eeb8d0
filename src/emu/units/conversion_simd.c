/* Conversions. The common ones are vectorised; the rest go lane by lane through a double. */
#include "emu/units/floats.h"
#include "emu/units/rounding.h"

static enum isa_type source_type_of(const struct op *op)
{
    return op->modifiers.source_type ? op->modifiers.source_type : op->modifiers.type;
}

static uint64_t source_bits(const union row *rows, int lane, enum isa_type type)
{
    return type_bits(type) == 64 ? pair_at(rows, lane) : rows->u[lane];
}

static void set_result(union row *rows, int lane, enum isa_type type, uint64_t bits)
{
    if (type_bits(type) == 64)
        set_pair(rows, lane, bits);
    else
        rows->u[lane] = (uint32_t)bits;
}

static double float_source(const struct op *op, const union row *rows, int lane)
{
    enum isa_type type = source_type_of(op);
    if (type == ISA_TYPE_F64)
        return double_at(rows, lane);
    if (type == ISA_TYPE_F32)
        return flushed(rows->f[lane], mask_if(op->modifiers.ftz));
    return widen_half(rows->u[lane], type == ISA_TYPE_BF16);
}

/* Rounds to nearest, and then takes a step back if that went the wrong way. */
static uint32_t narrow_toward(float value, bool is_bfloat, enum isa_rounding rounding)
{
    uint32_t bits = narrow_half(value, is_bfloat);
    float nearest = widen_half(bits, is_bfloat);
    if (rounding == ISA_ROUND_NEAREST || nearest == value || isnan(value))
        return bits;
    bool wants_larger = rounding == (value < 0 ? ISA_ROUND_DOWN : ISA_ROUND_UP);
    bool is_larger = fabsf(nearest) > fabsf(value);
    return bits + (wants_larger && !is_larger) - (!wants_larger && is_larger);
}

/* The host rounds to a float, so only a result of that type is made under the op's rounding. */
static uint64_t float_result(const struct op *op, double value)
{
    enum isa_type type = op->modifiers.type;
    if (type == ISA_TYPE_F64)
        return double_bits(value);
    if (type == ISA_TYPE_F32)
        return result_bits(flushed((float)value, mask_if(op->modifiers.ftz)));
    return narrow_toward(rounded_to_odd(value, 0), type == ISA_TYPE_BF16, op->modifiers.rounding);
}

static enum isa_rounding host_rounding(const struct op *op)
{
    return type_bits(op->modifiers.type) == 16 ? ISA_ROUND_NEAREST : op->modifiers.rounding;
}

static HANDLER(float_to_float)
{
    begin_rounding(host_rounding(op));
    for (int l = 0; l < WARP_LANES; l++)
        set_result(d, l, op->modifiers.type, float_result(op, float_source(op, b, l)));
    end_rounding(host_rounding(op));
}

/* A 64-bit integer goes straight to a float, or it would be rounded twice. */
static HANDLER(integer_to_float)
{
    enum isa_type from = op->modifiers.source_type, to = op->modifiers.type;
    begin_rounding(host_rounding(op));
    for (int l = 0; l < WARP_LANES; l++) {
        int64_t value = integer_of_type(source_bits(b, l, from), from);
        bool is_negative = type_is_signed(from) && value < 0;
        double exact = is_negative ? (double)value : fabs((double)(uint64_t)value);
        if (to == ISA_TYPE_F32)
            exact = is_negative ? (float)value : fabsf((float)(uint64_t)value);
        set_result(d, l, to, float_result(op, exact));
    }
    end_rounding(host_rounding(op));
}

static HANDLER(word_to_float)
{
    bool is_signed = type_is_signed(op->modifiers.source_type);
    begin_rounding(op->modifiers.rounding);
    FOR_LANES(l)
        d->f[l] = is_signed ? (float)b->i[l]
                            : (float)(int32_t)(b->u[l] >> 16) * 0x1p16F +
                                  (float)(int32_t)(b->u[l] & UINT16_MAX);
    end_rounding(op->modifiers.rounding);
}

static bool is_word_to_float(const struct isa_instruction *instruction)
{
    return instruction->modifiers.type == ISA_TYPE_F32 &&
           type_bits(instruction->modifiers.source_type) == 32;
}

static double whole(double value, enum isa_rounding rounding)
{
    return rounding == ISA_ROUND_NEAREST ? rint(value)
           : rounding == ISA_ROUND_ZERO  ? trunc(value)
           : rounding == ISA_ROUND_DOWN  ? floor(value)
                                         : ceil(value);
}

static HANDLER(round_to_whole)
{
    for (int l = 0; l < WARP_LANES; l++)
        set_result(d, l, op->modifiers.type,
                   float_result(op, whole(float_source(op, b, l), op->modifiers.rounding)));
}

/* Of a whole number that is not NaN. A narrow negative result is sign-extended. */
static uint64_t saturated_integer(double value, enum isa_type type)
{
    int magnitude_bits = type_bits(type) - type_is_signed(type);
    uint64_t largest = UINT64_MAX >> (64 - magnitude_bits);
    double limit = 2 * (double)(int64_t)(largest / 2) + 2;
    if (value >= limit)
        return largest;
    if (value >= 0)
        return (uint64_t)value;
    if (!type_is_signed(type))
        return 0;
    return value <= -limit ? ~largest : (uint64_t)(int64_t)value;
}

/* NaN gives the top bit alone, or zero under `ntz`. */
static uint64_t integer_result(const struct op *op, double value)
{
    if (isnan(value))
        return op->modifiers.ntz ? 0 : UINT64_C(1) << (type_bits(op->modifiers.type) - 1);
    value = whole(value, op->modifiers.rounding);
    return saturated_integer(op->modifiers.relu && value < 0 ? 0 : value, op->modifiers.type);
}

static HANDLER(float_to_integer)
{
    for (int l = 0; l < WARP_LANES; l++)
        set_result(d, l, op->modifiers.type, integer_result(op, float_source(op, b, l)));
}

/* Each integer division starts with this. */
static HANDLER(truncate_to_unsigned)
{
    FOR_LANES(l) {
        float value = b->f[l];
        uint32_t is_large = mask_if(value >= 0x1p31F), overflows = mask_if(value >= 0x1p32F);
        float rest = value - f32_from_bits(f32_bits(0x1p31F) & is_large);
        rest = f32_from_bits(f32_bits(rest) & mask_if(value > 0) & ~overflows);
        d->u[l] = (int32_t)rest | (is_large & FLOAT_SIGN) | overflows;
    }
}

static bool truncates_to_unsigned(const struct isa_instruction *instruction)
{
    const struct isa_modifiers *modifiers = &instruction->modifiers;
    return modifiers->type == ISA_TYPE_U32 && modifiers->source_type == ISA_TYPE_F32 &&
           modifiers->rounding == ISA_ROUND_ZERO && modifiers->ntz;
}

static HANDLER(saturate_integer)
{
    for (int l = 0; l < WARP_LANES; l++)
        d->u[l] = saturated_integer(b->i[l], op->modifiers.type);
}

static uint32_t packed_element(const struct op *op, const union row *row, int lane)
{
    uint64_t value = op->modifiers.source_type == ISA_TYPE_F32
                         ? integer_result(op, row->f[lane])
                         : saturated_integer(row->i[lane], op->modifiers.type);
    return value & UINT64_MAX >> (64 - type_bits(op->modifiers.type));
}

static HANDLER(pack_integers)
{
    int bits = type_bits(op->modifiers.type);
    for (int l = 0; l < WARP_LANES; l++)
        d->u[l] = (c->u[l] << bits | packed_element(op, a, l)) << bits | packed_element(op, b, l);
}

static HANDLER(pack_nearest_halves)
{
    bool is_bfloat = op->modifiers.type == ISA_TYPE_BF16;
    FOR_LANES(l)
        d->u[l] = narrow_half(a->f[l], is_bfloat) << 16 | narrow_half(b->f[l], is_bfloat);
}

static bool packs_nearest(const struct isa_instruction *instruction)
{
    const struct isa_modifiers *modifiers = &instruction->modifiers;
    return !(modifiers->rounding || modifiers->relu || modifiers->finite || modifiers->merge);
}

static uint32_t packed_half(const struct op *op, float value)
{
    bool is_bfloat = op->modifiers.type == ISA_TYPE_BF16;
    uint32_t bits = narrow_toward(op->modifiers.relu && value <= 0 ? 0 : value, is_bfloat,
                                  op->modifiers.rounding);
    return bits - (op->modifiers.finite && isinf(widen_half(bits, is_bfloat)));
}

static HANDLER(pack_halves)
{
    for (int l = 0; l < WARP_LANES; l++)
        d->u[l] = (op->modifiers.merge ? c->u[l] : packed_half(op, a->f[l])) << 16 |
                  packed_half(op, b->f[l]);
}

const struct unit VARIANT(conversion_units)[] = {
    {ISA_I2F, word_to_float, INTEGERS, is_word_to_float},
    {ISA_I2F, integer_to_float, INTEGERS},
    {ISA_F2I, truncate_to_unsigned, FLOATS, truncates_to_unsigned},
    {ISA_F2I, float_to_integer, BY_TYPE},
    {ISA_F2F, float_to_float, BY_TYPE},
    {ISA_FRND, round_to_whole, BY_TYPE},
    {ISA_F2FP, pack_nearest_halves, FLOATS, packs_nearest},
    {ISA_F2FP, pack_halves, FLOATS},
    {ISA_I2I, saturate_integer, INTEGERS},
    {ISA_I2IP, pack_integers, INTEGERS},
    {ISA_F2IP, pack_integers, FLOATS},
    {0},
};
