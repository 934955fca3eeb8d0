/* Atomics. Lanes take their turns from the lowest up, so sums of floats repeat. */
#include "emu/units/atomic.h"

#include "emu/machine/races.h"
#include "emu/units/floats.h"
#include "emu/units/traffic.h"

static uint32_t add_halves(uint32_t a, uint32_t b)
{
    return (uint32_t)f16_from_f32(rounded_to_odd((double)f16_to_f32(a) + f16_to_f32(b), 0));
}

static uint64_t add(enum isa_type type, uint64_t a, uint64_t b)
{
    if (type == ISA_TYPE_F32) {
        float sum = flushed(f32_from_bits(a), ALL_LANES) + flushed(f32_from_bits(b), ALL_LANES);
        return result_bits(flushed(sum, ALL_LANES));
    }
    if (type == ISA_TYPE_F16X2)
        return add_halves(a, b) | add_halves(a >> 16, b >> 16) << 16;
    return type == ISA_TYPE_F64 ? double_bits(double_from_bits(a) + double_from_bits(b)) : a + b;
}

static bool is_less(enum isa_type type, uint64_t a, uint64_t b)
{
    return type_is_signed(type) ? integer_of_type(a, type) < integer_of_type(b, type) : a < b;
}

uint64_t atomic_result(const struct isa_modifiers *modifiers, uint64_t old, uint64_t b, uint64_t c)
{
    switch (modifiers->mode) {
    case ISA_MODE_ADD:
        return add(modifiers->type, old, b);
    case ISA_MODE_MIN:
        return is_less(modifiers->type, b, old) ? b : old;
    case ISA_MODE_MAX:
        return is_less(modifiers->type, old, b) ? b : old;
    case ISA_MODE_INC:
        return old >= b ? 0 : old + 1;
    case ISA_MODE_DEC:
        return old == 0 || old > b ? b : old - 1;
    case ISA_MODE_AND:
        return old & b;
    case ISA_MODE_OR:
        return old | b;
    case ISA_MODE_XOR:
        return old ^ b;
    case ISA_MODE_EXCHANGE:
        return b;
    case ISA_MODE_COUNT_LANES:
        return old + 1;
    default:
        return old == b ? c : old;
    }
}

/* Blocks on other host threads may be at the same place. Returns the old value. */
static uint64_t update(const struct op *op, void *place, uint32_t flip, uint64_t b, uint64_t c)
{
    if (op->bytes == WORD_BYTES) {
        uint32_t stored = __atomic_load_n((uint32_t *)place, __ATOMIC_RELAXED);
        while (!__atomic_compare_exchange_n(
            (uint32_t *)place, &stored, atomic_result(&op->modifiers, stored ^ flip, b, c) ^ flip,
            true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
        }
        return stored ^ flip;
    }
    uint64_t both = flip ? UINT64_MAX : 0,
             stored = __atomic_load_n((uint64_t *)place, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n((uint64_t *)place, &stored,
                                        atomic_result(&op->modifiers, stored ^ both, b, c) ^ both,
                                        true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    return stored ^ both;
}

static void update_span(struct warp *warp, const struct op *op, const struct span *span,
                        union row *d, const union row *b, const union row *c)
{
    bool is_pair = op->bytes > WORD_BYTES;
    if (span->space == SPACE_GLOBAL)
        count_global(warp, span, op->bytes, true);
    else
        count_shared(warp, span, op->bytes);
    FOR_EACH_BIT(l, span->lanes) {
        uint32_t offset = span->offsets.u[l];
        if (span->space == SPACE_SHARED) {
            races_check(warp, l, offset, op->bytes, SHARED_ATOMIC, NULL);
            races_mark_atomic(warp, offset, op->bytes);
        }
        uint64_t given = is_pair ? pair_at(b, l) : b->u[l];
        uint64_t old =
            update(op, span->base + offset, span->flip, given, is_pair ? pair_at(c, l) : c->u[l]);
        if (op->modifiers.mode == ISA_MODE_COMPARE_STORE)
            old = old == given;
        if (op->merged_rows > 1)
            set_pair(d, l, old);
        else
            d->u[l] = (uint32_t)old;
    }
}

static HANDLER(update_shared)
{
    struct span span = {.lanes = warp->lanes};
    short_addresses(warp, op, a, &span.offsets);
    resolve_window(warp, &span, SPACE_SHARED, op->bytes);
    update_span(warp, op, &span, d, b, c);
}

/* Shared memory has no atomics on floats, nor on pairs but to swap them. */
static bool can_update(const struct op *op, enum space space)
{
    bool is_simple = op->bytes == WORD_BYTES || op->modifiers.mode >= ISA_MODE_EXCHANGE;
    return space == SPACE_GLOBAL ||
           (space == SPACE_SHARED && type_is_integer(op->modifiers.type) && is_simple);
}

/* Where a generic atomic cannot be done, pu says so, and the program falls back on a loop. */
static HANDLER(update_long)
{
    struct addresses addresses = long_addresses(warp, op, 0, a);
    uint32_t done = 0;
    struct span span;
    for (uint32_t left = warp->lanes; left; left &= ~span.lanes) {
        if (op->is_generic)
            resolve_generic(warp, &span, &addresses, left, op->bytes);
        else
            resolve_global(warp, &span, &addresses, left, op->bytes);
        if (can_update(op, span.space)) {
            update_span(warp, op, &span, d, b, c);
            done |= span.lanes;
        } else if (op->pu == PREDICATE_DISCARD) {
            warp_fail(warp, CUDA_ERROR_INVALID_ADDRESS_SPACE,
                      "lane %d's address is in a space that has no such atomic",
                      first_lane(span.lanes));
        }
    }
    set_predicate(warp, op->pu, done);
}

/* An mbarrier's high word counts up to the end of a phase, and so carries into its top bit. The
 * low word holds where the count starts again. */
static HANDLER(arrive)
{
    const uint32_t phase = 0x80000000U, restart_bias = 0x40000000U;
    struct span span = {.lanes = warp->lanes};
    short_addresses(warp, op, a, &span.offsets);
    resolve_window(warp, &span, SPACE_SHARED, sizeof(uint64_t));
    count_shared(warp, &span, sizeof(uint64_t));
    races_offer(warp);
    FOR_EACH_BIT(l, span.lanes) {
        uint32_t offset = span.offsets.u[l], words[2];
        races_check(warp, l, offset, sizeof words, SHARED_ATOMIC, NULL);
        races_mark_atomic(warp, offset, sizeof words);
        memcpy(words, span.base + offset, sizeof words);
        d[0].u[l] = words[0];
        d[1].u[l] = words[1]++;
        if ((words[1] & ~phase) == 0) {
            words[1] |= words[0] + restart_bias;
            races_publish(warp->worker);
        }
        memcpy(span.base + offset, words, sizeof words);
    }
}

static HANDLER(arrive_after_copies)
{
    warp->copies.commits++;
    async_wait(warp, 0);
    arrive(warp, op, d, a, b, c);
}

static bool is_arrival(const struct isa_instruction *instruction)
{
    return instruction->modifiers.mode == ISA_MODE_ARRIVE;
}

const struct unit atomic_units[] = {
    {ISA_RED, update_long, .traits = UPDATES_GLOBAL},
    {ISA_ATOMG, update_long, .traits = UPDATES_GLOBAL},
    {ISA_ATOM, update_long, .traits = UPDATES_GLOBAL | STORES_SHARED | GENERIC},
    {ISA_ATOMS, arrive, .fits = is_arrival, .traits = STORES_SHARED},
    {ISA_ATOMS, update_shared, .traits = STORES_SHARED},
    {ISA_ARRIVES, arrive_after_copies, .traits = STORES_SHARED},
    {0},
};
