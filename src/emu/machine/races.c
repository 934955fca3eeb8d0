#include "emu/machine/races.h"

#include "base/memory.h"

#include <string.h>

#define LATEST_TIME (STAMP_IN_FLIGHT - 4 * STAMP_TICK)

static uint32_t time_of(uint32_t stamp)
{
    return stamp & ~(uint32_t)(STAMP_TICK - 1);
}

static void set_time(struct worker *worker, uint32_t warps)
{
    FOR_EACH_BIT(index, warps)
        worker->warps[index].stamp = worker->races.time | index;
}

/* Before time overflows, everything so far is taken as settled, and it starts again. */
static void wind_back(struct worker *worker)
{
    struct race_state *races = &worker->races;
    for (size_t cell = 0; cell < MOST_SHARED_BYTES; cell++) {
        if (races->written[cell] < STAMP_IN_FLIGHT)
            races->written[cell] = races->written[cell] >= races->block_start ? STAMP_TICK : 0;
        races->read[cell] = 0;
    }
    memset(races->seen, 0, sizeof races->seen);
    memset(races->offered, 0, sizeof races->offered);
    memset(races->published, 0, sizeof races->published);
    races->block_start = STAMP_TICK;
    races->settled = races->time = 2 * STAMP_TICK;
    set_time(worker, worker->live_warps);
}

static void tick(struct worker *worker)
{
    if (worker->races.time >= LATEST_TIME)
        wind_back(worker);
    worker->races.time += STAMP_TICK;
}

void races_start_block(struct worker *worker)
{
    tick(worker);
    worker->races.block_start = worker->races.settled = worker->races.time;
    set_time(worker, worker->live_warps);
}

static void learn(uint32_t known[MOST_WARPS], const uint32_t more[MOST_WARPS])
{
    for (int warp = 0; warp < MOST_WARPS; warp++)
        known[warp] = more[warp] > known[warp] ? more[warp] : known[warp];
}

void races_pass_barrier(struct worker *worker, uint32_t arrived, uint32_t waiting)
{
    struct race_state *races = &worker->races;
    tick(worker);
    if (waiting == worker->live_warps) {
        races->settled = races->time;
        set_time(worker, waiting);
        return;
    }
    uint32_t known[MOST_WARPS] = {0};
    FOR_EACH_BIT(index, arrived)
        learn(known, races->seen[index]);
    FOR_EACH_BIT(index, waiting)
        memcpy(races->seen[index], known, sizeof known);
    set_time(worker, waiting);
}

void races_arrive(struct warp *warp)
{
    struct race_state *races = &warp->worker->races;
    tick(warp->worker);
    races->seen[warp->index][warp->index] = races->time;
    warp->stamp = races->time | warp->index;
}

void races_offer(struct warp *warp)
{
    races_arrive(warp);
    learn(warp->worker->races.offered, warp->worker->races.seen[warp->index]);
}

void races_publish(struct worker *worker)
{
    learn(worker->races.published, worker->races.offered);
}

static bool happened_before(const struct warp *warp, uint32_t stamp)
{
    const struct race_state *races = &warp->worker->races;
    uint32_t other = stamp & STAMP_WARP;
    if (stamp < races->settled)
        return true;
    if (other != warp->index)
        return time_of(stamp) < races->seen[warp->index][other];
    return !(stamp & STAMP_SEVERAL) || time_of(stamp) < time_of(warp->stamp);
}

static const char *const verbs[] = {
    [SHARED_READ] = "reads", [SHARED_WRITE] = "writes", [SHARED_ATOMIC] = "updates"};

static _Noreturn void fail_race(struct warp *warp, int lane, uint32_t offset, enum shared_use use,
                                uint32_t stamp, const char *deed)
{
    if ((stamp & STAMP_WARP) == warp->index)
        warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
                  "shared-memory race: lane %d %s offset %u, which another warp %s with no barrier "
                  "between",
                  lane, verbs[use], offset, deed);
    warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
              "shared-memory race: lane %d %s offset %u, which warp %u %s with no barrier between",
              lane, verbs[use], offset, stamp & STAMP_WARP, deed);
}

static void check_cell(struct warp *warp, int lane, uint32_t offset, enum shared_use use,
                       bool changes)
{
    struct worker *worker = warp->worker;
    struct race_state *races = &worker->races;
    uint32_t written = races->written[offset >> worker->kernel->cell_shift];
    uint32_t read = races->read[offset >> worker->kernel->cell_shift];
    if (written >= STAMP_IN_FLIGHT)
        warp_fail(
            warp, CUDA_ERROR_LAUNCH_FAILED,
            "shared-memory race: lane %d %s offset %u, where an async copy of warp %u has not "
            "been waited for",
            lane, verbs[use], offset, written & STAMP_WARP);
    if (use != SHARED_WRITE && written < races->block_start && !allows_unwritten(worker))
        warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
                  "lane %d %s unwritten shared memory at offset %u (or its writer has no barrier "
                  "after it; see SM86EMU_ALLOW_UNWRITTEN)",
                  lane, verbs[use], offset);
    bool polls = worker->kernel->polls_shared;
    bool both_atomic =
        written & STAMP_ATOMIC && (use == SHARED_ATOMIC || (use == SHARED_READ && polls));
    if (both_atomic && use == SHARED_READ)
        learn(races->seen[warp->index], races->published);
    if (changes && !both_atomic && !happened_before(warp, written))
        fail_race(warp, lane, offset, use, written, "wrote");
    if ((use == SHARED_WRITE || (use == SHARED_ATOMIC && !polls)) && !happened_before(warp, read))
        fail_race(warp, lane, offset, use, read, "read");
}

/* Two stores of the same value are harmless in either order. */
void races_check(struct warp *warp, int lane, uint32_t offset, uint32_t bytes, enum shared_use use,
                 const void *data)
{
    bool changes = !data || memcmp(data, warp->worker->shared + offset, bytes) != 0;
    uint32_t cell_bytes = 1U << warp->worker->kernel->cell_shift;
    for (uint32_t at = 0; at < bytes; at += cell_bytes)
        if (cell_bytes > WORD_BYTES || !(warp->op->unused_words >> at / WORD_BYTES & 1))
            check_cell(warp, lane, offset + at, use, changes);
}

void races_mark_atomic(struct warp *warp, uint32_t offset, uint32_t bytes)
{
    uint32_t shift = warp->worker->kernel->cell_shift;
    uint32_t mine = warp->stamp | STAMP_ATOMIC;
    for (uint32_t cell = offset >> shift; cell < (offset + bytes) >> shift; cell++) {
        uint32_t *written = &warp->worker->races.written[cell];
        bool several = *written >= time_of(mine) && (*written | STAMP_ATOMIC) != mine;
        *written = mine | (several ? STAMP_SEVERAL : 0);
    }
}

static void stamp_copy(struct warp *warp, const struct async_copy *copy, uint32_t stamp)
{
    races_stamp_cells(warp->worker->races.written, copy->offsets, warp->worker->kernel->cell_shift,
                      copy->bytes, stamp);
}

void async_start(struct warp *warp, const union row *offsets, uint32_t bytes)
{
    struct async_copies *copies = &warp->copies;
    if (copies->count == copies->capacity &&
        !MEMORY_RESERVE(copies->items, copies->capacity, copies->count + 1))
        warp_fail(warp, CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
    struct async_copy *copy = &copies->items[copies->count++];
    memcpy(copy->offsets, offsets, sizeof copy->offsets);
    copy->bytes = bytes;
    copy->group = copies->commits;
}

void async_wait(struct warp *warp, uint64_t most_pending)
{
    struct async_copies *copies = &warp->copies;
    size_t landed = 0;
    for (; landed < copies->count && copies->items[landed].group + most_pending < copies->commits;
         landed++)
        stamp_copy(warp, &copies->items[landed], warp->stamp);
    if (landed == 0)
        return;
    copies->count -= landed;
    memmove(copies->items, copies->items + landed, copies->count * sizeof *copies->items);
}

void async_abandon(struct warp *warp)
{
    for (size_t i = 0; i < warp->copies.count; i++)
        stamp_copy(warp, &warp->copies.items[i], 0);
    warp->copies.count = 0;
}
