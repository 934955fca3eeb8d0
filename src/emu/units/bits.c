/* The rarer integer instructions: bit fields, counts, bytes, and predicates in registers. */
#include "emu/units/lanes.h"

static uint32_t bit_count(const struct op *op, uint32_t count)
{
    return op->modifiers.wrap ? count % 32 : count < 32 ? count : 32;
}

static HANDLER(extend)
{
    for (int l = 0; l < WARP_LANES; l++) {
        uint64_t top = UINT64_C(1) << bit_count(op, b->u[l]), field = a->u[l] & (top - 1);
        d->u[l] = type_is_signed(op->modifiers.type) && field & top >> 1 ? field - top : field;
    }
}

static HANDLER(make_mask)
{
    for (int l = 0; l < WARP_LANES; l++)
        d->u[l] = ((UINT64_C(1) << bit_count(op, b->u[l])) - 1) << bit_count(op, a->u[l]);
}

static HANDLER(count_ones)
{
    for (int l = 0; l < WARP_LANES; l++)
        d->u[l] = __builtin_popcount(b->u[l]);
}

/* In a negative number it is the leading zero. With none, the result is -1. */
static HANDLER(find_leading)
{
    uint32_t found = 0;
    for (int l = 0; l < WARP_LANES; l++) {
        uint32_t bits = type_is_signed(op->modifiers.type) && b->i[l] < 0 ? ~b->u[l] : b->u[l];
        int above = bits ? __builtin_clz(bits) : 0;
        d->i[l] = !bits ? -1 : op->modifiers.shift_amount ? above : 31 - above;
        found |= (uint32_t)(bits != 0) << l;
    }
    set_predicate(warp, op->pu, found);
}

static HANDLER(reverse)
{
    for (int l = 0; l < WARP_LANES; l++) {
        uint32_t bits = __builtin_bswap32(b->u[l]);
        bits = choose_bits(0x0f0f0f0f, bits >> 4, bits << 4);
        bits = choose_bits(0x33333333, bits >> 2, bits << 2);
        d->u[l] = choose_bits(0x55555555, bits >> 1, bits << 1);
    }
}

static int64_t element(uint32_t word, int index, enum isa_type type)
{
    return integer_of_type(word >> index * type_bits(type), type);
}

static uint32_t distance(int64_t a, int64_t b)
{
    return a > b ? a - b : b - a;
}

/* Of one word, or of four bytes, which are summed or else stay apart. */
static HANDLER(absolute_difference)
{
    enum isa_type type = op->modifiers.type;
    bool sums = type_bits(type) == 32 || op->modifiers.accumulate;
    for (int l = 0; l < WARP_LANES; l++) {
        uint32_t result = sums ? c->u[l] : 0;
        for (int i = 0; i < 32 / type_bits(type); i++)
            result += distance(element(a->u[l], i, type), element(b->u[l], i, type))
                      << (sums ? 0 : 8 * i);
        d->u[l] = result;
    }
}

static HANDLER(dot)
{
    enum isa_type type = op->modifiers.type;
    int first_byte = op->modifiers.mode == ISA_MODE_DOT_2_HIGH ? 2 : 0;
    for (int l = 0; l < WARP_LANES; l++) {
        uint32_t sum = c->u[l];
        for (int i = 0; i < 32 / type_bits(type); i++)
            sum += element(a->u[l], i, type) *
                   element(b->u[l], first_byte + i, op->modifiers.source_type);
        d->u[l] = sum;
    }
}

static int first_predicate(const struct op *op)
{
    return op->pipe == SM86EMU_PIPE_UNIFORM ? PREDICATE_UNIFORMS : 0;
}

static HANDLER(pack_predicates)
{
    const uint32_t *predicates = &warp->predicates[first_predicate(op)];
    int shift = 8 * op->modifiers.byte;
    union row packed = {{0}};
    for (int index = 0; index < ISA_PT; index++) {
        FOR_LANES(l)
            packed.u[l] |= lane_mask(predicates[index], l) & 1U << index;
    }
    FOR_LANES(l)
        d->u[l] = choose_bits((b->u[l] & UINT8_MAX) << shift, packed.u[l] << shift, a->u[l]);
}

static HANDLER(unpack_predicates)
{
    for (int bit = 0; bit < ISA_PT; bit++) {
        int index = first_predicate(op) + bit;
        union row chosen;
        FOR_LANES(l)
            chosen.u[l] = choose_bits(b->u[l], a->u[l], lane_mask(warp->predicates[index], l))
                          << (31 - bit);
        set_predicate(warp, index, lanes_of(&chosen));
    }
}

const struct unit bit_units[] = {
    {ISA_SGXT, extend},
    {ISA_BMSK, make_mask},
    {ISA_POPC, count_ones},
    {ISA_FLO, find_leading},
    {ISA_BREV, reverse},
    {ISA_VABSDIFF, absolute_difference},
    {ISA_VABSDIFF4, absolute_difference},
    {ISA_IDP, dot},
    {ISA_P2R, pack_predicates},
    {ISA_R2P, unpack_predicates},
    {0},
};
