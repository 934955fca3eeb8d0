/* What crosses between lanes, and the special registers. */
#include "emu/units/lanes.h"

#include "emu/units/atomic.h"

enum {
    LANE_BITS = WARP_LANES - 1,
    SEGMENT_MASK_SHIFT = 8,
    VIRTUAL_ID_WARP_SHIFT = 8
};

/* A lane may name one that the block never had, or one outside the part of the warp that it
 * synchronised with. It gets nothing of use. */
static void check_sources(struct warp *warp, const union row *sources, union row *values)
{
    uint32_t expected = allows_early_exit(warp->worker) ? warp->live : warp->launched;
    FOR_EACH_BIT(l, warp->lanes) {
        if (warp->lanes & 1U << sources->u[l])
            continue;
        if (expected & 1U << sources->u[l] && !(warp->in_subgroup & 1U << l))
            warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
                      "a partial warp reaches this warp-wide instruction: lane %u reads lane %u, "
                      "but only lanes 0x%08x are here",
                      l, sources->u[l], warp->lanes);
        values->u[l] = POISON;
    }
}

static HANDLER(shuffle)
{
    enum isa_mode mode = op->modifiers.mode;
    uint32_t by_index = mask_if(mode == ISA_MODE_SHUFFLE_INDEX),
             up = mask_if(mode == ISA_MODE_SHUFFLE_UP);
    uint32_t down = mask_if(mode == ISA_MODE_SHUFFLE_DOWN),
             by_xor = mask_if(mode == ISA_MODE_SHUFFLE_XOR);
    union row sources, in_range, values;
    FOR_LANES(l) {
        uint32_t given = b->u[l] & LANE_BITS, segment = c->u[l] >> SEGMENT_MASK_SHIFT & LANE_BITS;
        int32_t bound = choose_bits(segment, l, c->u[l] & LANE_BITS);
        int32_t source = (by_index & choose_bits(segment, l, given)) | (up & (l - given)) |
                         (down & (l + given)) | (by_xor & (l ^ given));
        in_range.u[l] = choose_bits(up, mask_if(source >= bound), mask_if(source <= bound));
        sources.u[l] = choose_bits(in_range.u[l], source, l);
    }
    for (int l = 0; l < WARP_LANES; l++)
        values.u[l] = a->u[sources.u[l]];
    if (warp->lanes != ALL_LANES)
        check_sources(warp, &sources, &values);
    copy_rows(d, &values, 1);
    set_predicate(warp, op->pu, lanes_of(&in_range));
}

static HANDLER(vote)
{
    uint32_t ballot = predicate(warp, op->pp) & warp->lanes;
    bool all = ballot == warp->lanes;
    enum isa_mode mode = op->modifiers.mode;
    bool verdict = mode == ISA_MODE_ANY ? ballot != 0 : all || (mode == ISA_MODE_EQUAL && !ballot);
    broadcast(d, ballot);
    set_predicate(warp, op->pu, mask_if(verdict));
}

static uint32_t lanes_equal_to(const struct warp *warp, const union row *rows, int count, int lane)
{
    uint32_t lanes = warp->lanes;
    for (int row = 0; row < count; row++) {
        union row equal;
        FOR_LANES(l)
            equal.u[l] = mask_if(rows[row].u[l] == rows[row].u[lane]);
        lanes &= lanes_of(&equal);
    }
    return lanes;
}

static HANDLER(match)
{
    bool wants_all = op->modifiers.mode == ISA_MODE_ALL;
    union row peers;
    for (int l = 0; l < WARP_LANES; l++) {
        uint32_t lanes = lanes_equal_to(warp, a, op->bytes / WORD_BYTES, l);
        peers.u[l] = wants_all && lanes != warp->lanes ? 0 : lanes;
    }
    copy_rows(d, &peers, 1);
    set_predicate(warp, op->pu, mask_if(peers.u[first_lane(warp->lanes)] == warp->lanes));
}

static HANDLER(reduce)
{
    uint64_t result = a->u[first_lane(warp->lanes)];
    FOR_EACH_BIT(l, warp->lanes & (warp->lanes - 1))
        result = atomic_result(&op->modifiers, result, a->u[l], 0);
    broadcast(d, (uint32_t)result);
}

static HANDLER(transpose)
{
    require_whole_warp(warp);
    union row result;
    for (int l = 0; l < WARP_LANES; l++) {
        int column = l / QUAD, from = 2 * QUAD * (l % QUAD) + column / 2, shift = 16 * (column % 2);
        result.u[l] = (a->u[from] >> shift & UINT16_MAX) | a->u[from + QUAD] >> shift << 16;
    }
    copy_rows(d, &result, 1);
}

/* pu says whether the lanes disagree. */
static HANDLER(make_uniform)
{
    int lane = first_lane(warp->lanes);
    set_predicate(warp, op->pu, mask_if(lanes_equal_to(warp, a, 1, lane) != warp->lanes));
    broadcast(d, a->u[lane]);
}

static unsigned special_of(const struct op *op)
{
    return op->instruction->a.index;
}

static HANDLER(read_thread_index)
{
    const uint32_t *block = warp->worker->launch->block;
    uint32_t axis = special_of(op) - ISA_SR_THREAD_X, first = warp->index * WARP_LANES;
    if (axis == 0 && block[1] * block[2] == 1) {
        FOR_LANES(l)
            d->u[l] = first + l;
        return;
    }
    uint32_t index[3] = {first % block[0], first / block[0] % block[1],
                         first / block[0] / block[1]};
    for (int l = 0; l < WARP_LANES; l++) {
        d->u[l] = index[axis];
        for (int carry = 0; carry < 3 && ++index[carry] == block[carry]; carry++)
            index[carry] = 0;
    }
}

/* Each of these masks is some of: the lanes below this one, this one, and those above. */
static HANDLER(read_lane_mask)
{
    static const struct {
        bool below, own, above;
    } parts[] = {{0, 1, 0}, {1, 0, 0}, {1, 1, 0}, {0, 0, 1}, {0, 1, 1}};
    unsigned which = special_of(op) - ISA_SR_LANES_EQ;
    for (int l = 0; l < WARP_LANES; l++) {
        uint32_t own = 1U << l;
        d->u[l] = (mask_if(parts[which].below) & (own - 1)) | (mask_if(parts[which].own) & own) |
                  (mask_if(parts[which].above) & ~(own | (own - 1)));
    }
}

static HANDLER(read_lane)
{
    FOR_LANES(l)
        d->u[l] = l;
}

/* Clocks count the block's instructions, so that runs repeat. Every block is on SM 0. */
static uint64_t warp_special(struct warp *warp, unsigned special)
{
    struct worker *worker = warp->worker;
    if (special >= ISA_SR_BLOCK_X && special <= ISA_SR_BLOCK_Z)
        return worker->block_index[special - ISA_SR_BLOCK_X];
    if (special == ISA_SR_CLOCK_LOW || special == ISA_SR_TIMER_LOW)
        return ++worker->issued;
    if (special == ISA_SR_CLOCK_HIGH || special == ISA_SR_TIMER_HIGH)
        return worker->issued >> 32;
    if (special == ISA_SR_STACK_LIMIT)
        return STACK_TOP - worker->launch->stack_bytes;
    if (special == ISA_SR_VIRTUAL_ID)
        return warp->index << VIRTUAL_ID_WARP_SHIFT;
    if (special != ISA_SR_ZERO && special != ISA_SR_VIRTUAL_SM)
        warp_fail(warp, CUDA_ERROR_ILLEGAL_INSTRUCTION, "unknown special register 0x%x", special);
    return 0;
}

static HANDLER(read_warp_special)
{
    uint64_t value = warp_special(warp, special_of(op));
    broadcast(d, (uint32_t)value);
    if (op->bytes > WORD_BYTES)
        broadcast(d + 1, value >> 32);
}

static bool is_thread_index(const struct isa_instruction *instruction)
{
    return instruction->a.index >= ISA_SR_THREAD_X && instruction->a.index <= ISA_SR_THREAD_Z;
}

static bool is_lane_mask(const struct isa_instruction *instruction)
{
    return instruction->a.index >= ISA_SR_LANES_EQ && instruction->a.index <= ISA_SR_LANES_GE;
}

static bool is_lane(const struct isa_instruction *instruction)
{
    return instruction->a.index == ISA_SR_LANE;
}

const struct unit VARIANT(warp_units)[] = {
    {ISA_SHFL, shuffle},
    {ISA_VOTE, vote},
    {ISA_MATCH, match},
    {ISA_REDUX, reduce},
    {ISA_MOVM, transpose},
    {ISA_R2UR, make_uniform},
    {ISA_S2R, read_thread_index, .fits = is_thread_index},
    {ISA_S2R, read_lane_mask, .fits = is_lane_mask},
    {ISA_S2R, read_lane, .fits = is_lane},
    {ISA_S2R, read_warp_special},
    {0},
};
