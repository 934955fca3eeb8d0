/* Double-precision arithmetic. */
#include "emu/units/floats.h"
#include "emu/units/rounding.h"

#include <float.h>

static HANDLER(arithmetic)
{
    enum isa_opcode opcode = op->instruction->opcode;
    begin_rounding(op->modifiers.rounding);
    for (int l = 0; l < WARP_LANES; l++) {
        double x = double_at(a, l), y = double_at(b, l);
        double result = opcode == ISA_DADD   ? x + y
                        : opcode == ISA_DMUL ? x * y
                                             : fma(x, y, double_at(c, l));
        set_pair(d, l, double_bits(result));
    }
    end_rounding(op->modifiers.rounding);
}

static HANDLER(compare)
{
    struct ordering order = {0};
    for (int l = 0; l < WARP_LANES; l++) {
        order.less |= (uint32_t)(double_at(a, l) < double_at(b, l)) << l;
        order.equal |= (uint32_t)(double_at(a, l) == double_at(b, l)) << l;
        order.greater |= (uint32_t)(double_at(a, l) > double_at(b, l)) << l;
    }
    set_compared(warp, op, lanes_passing(order, op->modifiers.compare));
}

/* pu says that a is the least or greatest, and pv that both are NaN. */
static HANDLER(compare_for_extremum)
{
    bool wants_least = op->modifiers.compare == ISA_COMPARE_MIN;
    uint32_t takes_a = 0, both_nan = 0;
    for (int l = 0; l < WARP_LANES; l++) {
        double x = double_at(a, l), y = double_at(b, l);
        bool is_less = x < y || (x == y && signbit(x));
        takes_a |= (uint32_t)(!isnan(x) && (isnan(y) || is_less == wants_least)) << l;
        both_nan |= (uint32_t)(isnan(x) && isnan(y)) << l;
    }
    takes_a = combined(warp, op, takes_a);
    both_nan = combined(warp, op, both_nan);
    set_predicate(warp, op->pu, takes_a);
    set_predicate(warp, op->pv, both_nan);
}

static bool wants_extremum(const struct isa_instruction *instruction)
{
    return instruction->modifiers.compare >= ISA_COMPARE_MIN;
}

static double flushed_double(double value)
{
    return fabs(value) < DBL_MIN ? copysign(0, value) : value;
}

/* A first guess at a reciprocal or its root, from the high word to the high word. */
static HANDLER(estimate)
{
    for (int l = 0; l < WARP_LANES; l++) {
        double x = flushed_double(double_from_bits((uint64_t)b->u[l] << 32));
        double result = flushed_double(1 / (op->modifiers.mode == ISA_MODE_RCP64H ? x : sqrt(x)));
        d->u[l] = isnan(result) ? FLOAT_NAN : double_bits(result) >> 32;
    }
}

static bool wants_estimate(const struct isa_instruction *instruction)
{
    enum isa_mode mode = instruction->modifiers.mode;
    return mode == ISA_MODE_RCP64H || mode == ISA_MODE_RSQ64H;
}

const struct unit double_units[] = {
    {ISA_DADD, arithmetic, DOUBLES},
    {ISA_DMUL, arithmetic, DOUBLES},
    {ISA_DFMA, arithmetic, DOUBLES},
    {ISA_DSETP, compare_for_extremum, DOUBLES, wants_extremum},
    {ISA_DSETP, compare, DOUBLES},
    {ISA_MUFU, estimate, FLOATS, wants_estimate},
    {0},
};
