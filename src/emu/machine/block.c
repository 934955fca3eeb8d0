/* Running one block: its warps take turns, and meet at the block's barriers. */
#include "emu/machine/races.h"
#include "emu/units/unit.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    TURN_INSTRUCTIONS = 1 << 14 /* so that a warp that spins does not starve the rest */
};

#define POISON_PREDICATE 0x6b5aa5d3U

void warp_fail(struct warp *warp, CUresult code, const char *format, ...)
{
    struct worker *worker = warp->worker;
    const uint32_t *block = worker->block_index;
    char cause[FAULT_MESSAGE_BYTES / 2];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    worker->fault.code = code;
    snprintf(worker->fault.message, sizeof worker->fault.message,
             "kernel %.128s, block (%u, %u, %u), warp %u, at %s: %s",
             worker->kernel->source->header->name, block[0], block[1], block[2], warp->index,
             kernel_quote(worker->kernel, op_index(warp, warp->op)).text, cause);
    for (uint32_t i = 0; i < worker->warp_count; i++)
        async_abandon(&worker->warps[i]);
    longjmp(worker->escape, 1);
}

static void open_if_complete(struct worker *worker, struct block_barrier *barrier)
{
    uint32_t expected = allows_early_exit(worker) ? worker->live_warps : worker->launched_warps;
    bool complete = barrier->threads
                        ? (uint32_t)count_lanes(barrier->arrived) * WARP_LANES >= barrier->threads
                        : !(expected & ~barrier->arrived);
    if (!barrier->arrived || !complete)
        return;
    races_pass_barrier(worker, barrier->arrived, barrier->waiting);
    FOR_EACH_BIT(index, barrier->waiting) {
        struct warp *warp = &worker->warps[index];
        enum isa_mode mode = warp->op->modifiers.mode;
        if (mode == ISA_MODE_BARRIER_SYNC || mode == ISA_MODE_DEFAULT)
            continue;
        warp->reduced_count = barrier->votes;
        warp->reduced_verdict =
            mode == ISA_MODE_BARRIER_AND ? barrier->votes == barrier->voters : barrier->votes > 0;
    }
    worker->ready_warps |= barrier->waiting;
    *barrier = (struct block_barrier){0};
}

void block_arrive(struct warp *warp, uint32_t id, uint32_t threads, uint32_t votes, bool waits)
{
    struct worker *worker = warp->worker;
    uint32_t declared = worker->kernel->source->header->barriers, self = 1U << warp->index;
    if (id >= declared || id >= BLOCK_BARRIERS)
        warp_fail(warp, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "barrier %u is undeclared: the cubin declares %u", id, declared);
    struct block_barrier *barrier = &worker->barriers[id];
    if (threads % WARP_LANES != 0 || (barrier->arrived && threads != barrier->threads))
        warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
                  "barrier %u is given %u threads, which is not whole warps, or is not what the "
                  "other warps gave",
                  id, threads);
    races_arrive(warp);
    warp->last_barrier = id;
    warp->last_barrier_threads = threads;
    barrier->threads = threads;
    barrier->arrived |= self;
    barrier->voters += count_lanes(warp->lanes);
    barrier->votes += count_lanes(votes);
    if (waits)
        barrier->waiting |= self;
    /* A warp that only arrives ends its turn too, or it might lap the others. */
    worker->ready_warps &= ~barrier->waiting;
    warp->resume = warp->next;
    warp->next = NULL;
    open_if_complete(worker, barrier);
}

void block_retire_warp(struct warp *warp)
{
    struct worker *worker = warp->worker;
    async_abandon(warp);
    warp->next = NULL;
    worker->live_warps &= ~(1U << warp->index);
    worker->ready_warps &= worker->live_warps;
    for (uint32_t id = 0; id < worker->kernel->source->header->barriers && id < BLOCK_BARRIERS;
         id++)
        open_if_complete(worker, &worker->barriers[id]);
}

static void start_warp(struct worker *worker, struct warp *warp, uint32_t threads)
{
    const struct kernel *kernel = worker->kernel;
    memset(&warp->rows[ROW_ZEROS], 0, WIDEST_OPERAND * sizeof *warp->rows);
    memset(&warp->rows[ROW_CONVERGENCE], 0, kernel->convergence_rows * sizeof *warp->rows);
    memset(&warp->rows[ROW_UNIFORMS], (uint8_t)POISON, kernel->uniform_rows * sizeof *warp->rows);
    memset(&warp->rows[ROW_REGISTERS], (uint8_t)POISON, kernel->register_rows * sizeof *warp->rows);
    if (worker->stack_bytes)
        memset(warp->stack, (uint8_t)POISON, (size_t)worker->stack_bytes * WARP_LANES);
    for (int i = 0; i < PREDICATE_COUNT; i++)
        warp->predicates[i] = i < ISA_PT ? POISON_PREDICATE : ALL_LANES;
    warp->launched = threads >= WARP_LANES ? ALL_LANES : (1U << threads) - 1;
    warp->live = warp->active = warp->launched;
    warp->op = warp->resume = kernel->ops;
    warp->in_subgroup = 0;
    warp->reduced_count = 0;
    warp->reduced_verdict = false;
    warp->path_count = 0;
    warp->lone_yields = 0;
    warp->copies.barrier_mask = 0;
    warp->scoreboard.count = 0;
    warp->scoreboard.armed = 0;
    warp->scoreboard.awaited = warp->scoreboard.held = (struct register_filter){0};
}

static void take_turn(struct worker *worker, struct warp *warp)
{
    uint64_t limit = worker->machine->settings[SM86EMU_INSTRUCTION_LIMIT];
    warp->next = warp->resume;
    worker->issued += worker->issue(warp, TURN_INSTRUCTIONS);
    if (warp->next)
        warp->resume = warp->next;
    if (worker->issued > limit)
        warp_fail(warp, CUDA_ERROR_LAUNCH_TIMEOUT,
                  "timeout: the block is still running after %" PRIu64
                  " instructions (SM86EMU_INSTRUCTION_LIMIT)",
                  limit);
}

static _Noreturn void fail_deadlock(struct worker *worker)
{
    struct warp *warp = &worker->warps[first_lane(worker->live_warps)];
    const struct block_barrier *barrier = worker->barriers;
    while (!(barrier->waiting & 1U << warp->index))
        barrier++;
    warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
              "not all its threads reach this barrier: warps 0x%x have arrived, warps 0x%x have "
              "exited, and any others wait at another (see SM86EMU_ALLOW_EARLY_EXIT)",
              barrier->arrived, worker->launched_warps & ~worker->live_warps);
}

void block_run(struct worker *worker)
{
    const uint32_t *block = worker->launch->block;
    bool reversed = worker->machine->settings[SM86EMU_BLOCK_ORDER] != SM86EMU_ORDER_FORWARD;
    worker->launched_warps = ALL_LANES >> (MOST_WARPS - worker->warp_count);
    worker->live_warps = worker->ready_warps = worker->launched_warps;
    worker->issued = 0;
    memset(worker->barriers, 0, sizeof worker->barriers);
    for (uint32_t i = 0; i < worker->warp_count; i++)
        start_warp(worker, &worker->warps[i], block[0] * block[1] * block[2] - i * WARP_LANES);
    if (allows_unwritten(worker))
        memset(worker->shared, (uint8_t)POISON, worker->shared_bytes);
    races_start_block(worker);
    while (worker->ready_warps) {
        for (uint32_t turn = 0; turn < worker->warp_count; turn++) {
            uint32_t index = reversed ? worker->warp_count - 1 - turn : turn;
            if (worker->ready_warps & 1U << index)
                take_turn(worker, &worker->warps[index]);
        }
    }
    if (worker->live_warps)
        fail_deadlock(worker);
    worker->counters.blocks++;
}
