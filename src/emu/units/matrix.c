/* The matrix products of integers and of doubles. Their fragments are laid out as HMMA's are. */
#include "emu/units/floats.h"
#include "emu/units/rounding.h"

static int64_t dot_of_words(const struct op *op, uint32_t a, uint32_t b)
{
    int64_t sum = 0;
    for (int at = 0; at < 32; at += type_bits(op->modifiers.type))
        sum += integer_of_type(a >> at, op->modifiers.type) *
               integer_of_type(b >> at, op->modifiers.source_type);
    return sum;
}

static HANDLER(multiply_integers)
{
    require_whole_warp(warp);
    int tiles = op->instruction->d.count / 2, steps = op->instruction->b.count;
    union row sums[WIDEST_OPERAND];
    for (int i = 0; i < 2 * tiles; i++) {
        for (int l = 0; l < WARP_LANES; l++) {
            int row = l / QUAD, column = 2 * (l % QUAD) + i % 2;
            int64_t sum = c[i].i[l];
            for (int s = 0; s < steps; s++)
                for (int w = 0; w < QUAD; w++)
                    sum += dot_of_words(op, a[tiles * s + i / 2].u[QUAD * row + w],
                                        b[s].u[QUAD * column + w]);
            sums[i].u[l] =
                op->modifiers.saturate ? max_i64(INT32_MIN, min_i64(sum, INT32_MAX)) : sum;
        }
    }
    copy_rows(d, sums, 2 * tiles);
}

static HANDLER(multiply_doubles)
{
    require_whole_warp(warp);
    union row sums[WIDEST_OPERAND];
    begin_rounding(op->modifiers.rounding);
    for (int e = 0; e < 2; e++) {
        for (int l = 0; l < WARP_LANES; l++) {
            int row = l / QUAD, column = 2 * (l % QUAD) + e;
            double sum = double_at(c + 2 * e, l);
            for (int k = 0; k < QUAD; k++)
                sum = fma(double_at(a, QUAD * row + k), double_at(b, QUAD * column + k), sum);
            set_pair(sums + 2 * e, l, double_bits(sum));
        }
    }
    copy_rows(d, sums, WIDEST_OPERAND);
    end_rounding(op->modifiers.rounding);
}

/* Sources are adjusted only up to the width of a pair. */
static bool has_plain_sums(const struct isa_instruction *instruction)
{
    return !instruction->c.negate && !instruction->c.absolute;
}

const struct unit matrix_units[] = {
    {ISA_IMMA, multiply_integers},
    {ISA_DMMA, multiply_doubles, DOUBLES, has_plain_sums},
    {0},
};
