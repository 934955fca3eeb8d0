/* The scoreboard barriers. Results are computed at issue, so this is where a missing wait shows.
 *
 * A wait covers the instructions that count on its barriers. It also covers the earlier ones of the
 * same queue as far as ptxas is known to trust that: their sources, and their results unless those
 * come from global memory or the like. All memory instructions read their sources in one order. */
#include "emu/machine/races.h"

#include <string.h>

static unsigned reading_in_order_with(unsigned queue)
{
    const unsigned memory = QUEUE_GLOBAL | QUEUE_SHARED;
    return queue & memory ? memory : queue;
}

/* Of the flights on these barriers, the last `spared` stay pending. */
static void land(struct scoreboard *board, unsigned barrier_mask, unsigned spared)
{
    struct register_filter awaited = {0}, held = {0};
    unsigned finished = 0, done_reading = 0, armed = 0;
    int kept = board->count;
    for (int i = board->count - 1; i >= 0; i--) {
        struct flight flight = board->flights[i];
        bool is_counted = (flight.write_barrier_mask | flight.read_barrier_mask) & barrier_mask;
        bool is_done = false;
        if (is_counted && spared) {
            spared--;
        } else if (is_counted) {
            is_done = flight.write_barrier_mask & barrier_mask;
            finished |= is_done ? flight.queue : 0;
            done_reading |= reading_in_order_with(flight.queue);
        }
        if (flight.queue & finished &&
            (flight.queue & QUEUES_IN_ORDER || !flight.write_barrier_mask))
            is_done = true;
        if (flight.queue & done_reading) {
            flight.reading = false;
            flight.read_barrier_mask = 0;
        }
        if (is_done || (!flight.reading && !flight.op->writes))
            continue;
        filter_add(&awaited, &flight.op->written);
        if (flight.reading)
            filter_add(&held, &flight.op->held);
        armed |= flight.write_barrier_mask | flight.read_barrier_mask;
        board->flights[--kept] = flight;
    }
    board->count -= kept;
    for (int i = 0; i < board->count; i++)
        board->flights[i] = board->flights[kept + i];
    board->awaited = awaited;
    board->held = held;
    board->armed = armed;
}

static void wait_until(struct warp *warp, unsigned barrier_mask, unsigned most_pending)
{
    land(&warp->scoreboard, barrier_mask, most_pending);
    if (warp->copies.barrier_mask & barrier_mask)
        async_wait(warp, most_pending);
    warp->scoreboard.armed |= warp->copies.barrier_mask;
}

void scoreboard_wait(struct warp *warp, unsigned barrier_mask)
{
    wait_until(warp, barrier_mask, 0);
}

void scoreboard_wait_for_count(struct warp *warp, unsigned barrier, unsigned most_pending)
{
    wait_until(warp, 1U << barrier, most_pending);
}

/* Stores that are never waited for pile up. No queue on a card is this deep. */
void scoreboard_forget_oldest(struct scoreboard *board)
{
    board->count = MOST_IN_FLIGHT / 2;
    memcpy(board->flights, board->flights + board->count, board->count * sizeof *board->flights);
}

static bool is_per_lane(const struct isa_access *access)
{
    return access->kind != ISA_KIND_UNIFORM && access->kind != ISA_KIND_UNIFORM_PREDICATE;
}

/* What `now` would do wrong to a register that `before`, of the flight, names. NULL if nothing. */
static const char *hazard_between(const struct flight *flight, const struct isa_access *before,
                                  const struct op *op, const struct isa_access *now)
{
    if (before->kind == ISA_KIND_CONVERGENCE_BARRIER)
        return NULL;
    if (before->written && !now->written)
        return "is read before the scoreboard wait for its result from";
    if (before->written && !(op->queue & flight->queue & QUEUES_IN_ORDER))
        return "is overwritten before the scoreboard wait for its result from";
    if (now->written && flight->reading && access_is_held(before) &&
        !(op->queue & reading_in_order_with(flight->queue)))
        return "is overwritten with no scoreboard wait, while it may still be read by";
    return NULL;
}

static void check_flight(struct warp *warp, const struct op *op, const struct flight *flight)
{
    const struct kernel *kernel = warp->worker->kernel;
    const struct access_list *nows = &kernel->accesses[op_index(warp, op)];
    const struct access_list *befores = &kernel->accesses[op_index(warp, flight->op)];
    for (const struct isa_access *now = nows->items; now < nows->items + nows->count; now++) {
        uint32_t lanes = now->slot == ISA_SLOT_GUARD ? warp->active : warp->lanes;
        if (!lanes || (is_per_lane(now) && !(lanes & flight->lanes)))
            continue;
        for (int i = 0; i < befores->count; i++) {
            int shared = accesses_overlap(now, &befores->items[i]);
            const char *hazard =
                shared < 0 ? NULL : hazard_between(flight, &befores->items[i], op, now);
            if (hazard)
                warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED, "%s %s %s",
                          register_name(now->kind, shared).text, hazard,
                          kernel_quote(kernel, op_index(warp, flight->op)).text);
        }
    }
}

void scoreboard_check(struct warp *warp, const struct op *op)
{
    const struct scoreboard *board = &warp->scoreboard;
    for (int i = board->count - 1; i >= 0; i--) {
        const struct flight *flight = &board->flights[i];
        if (flight->lanes && (filters_overlap(&op->touched, &flight->op->written) ||
                              filters_overlap(&op->written, &flight->op->held)))
            check_flight(warp, op, flight);
    }
}
