/* Arithmetic on pairs of 16-bit floats. Each half is widened, and the result is rounded once. */
#include "emu/units/floats.h"

static bool is_bfloat(const struct op *op)
{
    return op->modifiers.type == ISA_TYPE_BF16;
}

static uint32_t flushed_half(uint32_t bits, uint32_t exponent, uint32_t enabled)
{
    return bits & ~(mask_if((bits & exponent) == 0) & enabled & HALF_NAN);
}

static uint32_t exponent_field(const struct op *op)
{
    return is_bfloat(op) ? BF16_INFINITY : F16_INFINITY;
}

static uint32_t flushes(const struct op *op)
{
    return mask_if(op->modifiers.ftz || op->modifiers.fmz);
}

static void widen(const struct op *op, union row halves[2], const union row *packed)
{
    uint32_t exponent = exponent_field(op), flush = flushes(op);
    bool bfloat = is_bfloat(op);
    for (int half = 0; half < 2; half++) {
        FOR_LANES(l)
            halves[half].f[l] =
                widen_half(flushed_half(packed->u[l] >> 16 * half, exponent, flush), bfloat);
    }
}

static void narrow(const struct op *op, union row *packed, const union row halves[2])
{
    uint32_t exponent = exponent_field(op), flush = flushes(op);
    bool bfloat = is_bfloat(op);
    FOR_LANES(l)
        packed->u[l] = flushed_half(narrow_half(halves[0].f[l], bfloat), exponent, flush) |
                       flushed_half(narrow_half(halves[1].f[l], bfloat), exponent, flush) << 16;
}

static void clamp(const struct op *op, union row *row)
{
    if (op->modifiers.saturate) {
        FOR_LANES(l)
            row->f[l] = saturated(row->f[l]);
    }
    if (op->modifiers.relu) {
        FOR_LANES(l)
            row->u[l] &= ~mask_if(row->f[l] <= 0);
    }
}

/* The product is exact in a double, and the sum's error is recovered by Knuth's two-sum. */
static void fuse(const struct op *op, union row *x, const union row *y, const union row *z)
{
    uint32_t fmz = mask_if(op->modifiers.fmz);
    FOR_LANES(l) {
        uint32_t kept = ~(fmz & (mask_if(x->f[l] == 0) | mask_if(y->f[l] == 0)));
        double product = (double)f32_from_bits(x->u[l] & kept) * f32_from_bits(y->u[l] & kept);
        double sum = product + z->f[l], taken = sum - product;
        x->f[l] = rounded_to_odd(sum, (product - (sum - taken)) + (z->f[l] - taken));
    }
}

static HANDLER(arithmetic)
{
    enum isa_opcode opcode = op->instruction->opcode;
    union row x[2], y[2], z[2];
    widen(op, x, a);
    /* A sum multiplies by one, and a product adds minus zero. */
    union row neutral;
    broadcast(&neutral,
              opcode == ISA_HADD2 ? narrow_half(1, is_bfloat(op)) * 0x10001U : HALF_SIGNS);
    widen(op, y, opcode == ISA_HADD2 ? &neutral : b);
    widen(op, z, opcode == ISA_HADD2 ? b : opcode == ISA_HMUL2 ? &neutral : c);
    for (int half = 0; half < 2; half++) {
        fuse(op, &x[half], &y[half], &z[half]);
        clamp(op, &x[half]);
    }
    narrow(op, d, x);
}

static HANDLER(add_to_float)
{
    uint32_t flush = flushes(op);
    FOR_LANES(l)
        d->u[l] = result_bits(f16_to_f32(flushed_half(a->u[l], F16_INFINITY, flush)) +
                              f16_to_f32(flushed_half(b->u[l], F16_INFINITY, flush)));
    clamp(op, d);
}

static bool gives_float(const struct isa_instruction *instruction)
{
    return instruction->modifiers.type == ISA_TYPE_F32;
}

static HANDLER(least_or_greatest)
{
    const struct isa_modifiers modifiers = op->modifiers;
    uint32_t wants_least = predicate(warp, op->pp);
    union row x[2], y[2];
    widen(op, x, a);
    widen(op, y, b);
    for (int half = 0; half < 2; half++) {
        FOR_LANES(l)
            x[half].u[l] =
                extremum(x[half].f[l], y[half].f[l], lane_mask(wants_least, l), &modifiers);
    }
    narrow(op, d, x);
}

static void find_passing(const struct op *op, uint32_t passed[2], const union row *a,
                         const union row *b)
{
    union row x[2], y[2];
    widen(op, x, a);
    widen(op, y, b);
    for (int half = 0; half < 2; half++)
        passed[half] = lanes_passing(order_floats(&x[half], &y[half], 0), op->modifiers.compare);
}

static HANDLER(compare)
{
    uint32_t passed[2];
    find_passing(op, passed, a, b);
    if (op->modifiers.both_halves) {
        set_compared(warp, op, passed[0] & passed[1]);
        return;
    }
    uint32_t low = combined(warp, op, passed[0]), high = combined(warp, op, passed[1]);
    set_predicate(warp, op->pu, low);
    set_predicate(warp, op->pv, high);
}

static HANDLER(compare_to_halves)
{
    uint32_t truth = op->modifiers.boolean_float ? narrow_half(1, is_bfloat(op)) : UINT16_MAX;
    uint32_t passed[2];
    find_passing(op, passed, a, b);
    uint32_t low = combined(warp, op, passed[0]), high = combined(warp, op, passed[1]);
    FOR_LANES(l)
        d->u[l] = (lane_mask(low, l) & truth) | (lane_mask(high, l) & truth << 16);
}

const struct unit VARIANT(half_units)[] = {
    {ISA_HADD2, add_to_float, HALVES, gives_float},
    {ISA_HADD2, arithmetic, HALVES},
    {ISA_HMUL2, arithmetic, HALVES},
    {ISA_HFMA2, arithmetic, HALVES},
    {ISA_HMNMX2, least_or_greatest, HALVES},
    {ISA_HSETP2, compare, HALVES},
    {ISA_HSET2, compare_to_halves, HALVES},
    {0},
};
