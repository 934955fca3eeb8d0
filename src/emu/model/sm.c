/* One SM, replaying the tapes of its blocks.
 *
 * Each of its four partitions issues an instruction a cycle, from the warp that issued last if it
 * can, and else from the youngest that can. A warp can when its stall has passed, its scoreboard
 * barriers are down, and its pipe is free. Time leaps from one issue to the next. */
#include "base/numbers.h"
#include "emu/model/memory_path.h"

#include <math.h>

enum {
    SAMPLE_EFFORT = 1 << 20, /* instructions, and words of tape */
    BLOCK_START_CYCLES = 200,
    JUMP_CYCLES = 6,     /* to fetch from a new place, after the branch's own stall */
    BARRIER_CYCLES = 20, /* from the last arrival to the release */
    READ_WINDOW = 3,     /* the cycles that an instruction has to read its registers */
    SOURCES_READ_CYCLES = 6,
    SCOREBOARD_DEPTH = 64
};

#define NEVER INT64_MAX

struct counter {
    int64_t falls[SCOREBOARD_DEPTH]; /* when it came down from each of its latest rises */
    uint32_t rises;
};

struct timed_warp {
    int64_t ready; /* NEVER while it is at a barrier, or not running */
    const struct timing *timing;
    const union tape_word *tape;
    struct timed_block *block;
    struct partition *partition;
    int number;
    int64_t copies_land, waiting_since;
    size_t barrier_index; /* of the instruction that it waits at */
    int64_t down[ISA_SCOREBOARD_BARRIERS];
    struct counter counters[ISA_SCOREBOARD_BARRIERS];
};

struct timed_barrier {
    uint32_t arrived, wanted; /* counts of warps; `wanted` is zero for all that are left */
    uint32_t waiting;         /* a mask */
};

struct timed_block {
    struct timed_warp *warps;
    uint32_t running;
    int64_t ends;
    struct timed_barrier barriers[BLOCK_BARRIERS];
};

struct partition {
    int64_t next; /* no warp can issue before this */
    int64_t issue_free;
    int64_t pipe_free[PIPE_COUNT], bank_free[REGISTER_BANKS];
    int reused[SOURCES][REGISTER_BANKS]; /* a warp and a register, or zero */
    struct timed_warp *favourite;
    struct timed_warp *warps[SM_WARPS]; /* the youngest first */
    int warp_count;
};

/* A moment, and the work that was done by then. */
struct mark {
    int64_t time;
    uint64_t work;
};

struct sm {
    struct study *study;
    struct tracer tracer;
    const struct timing *timings;
    struct memory_path path;
    struct partition partitions[SM_PARTITIONS];
    struct timed_block blocks[SM_BLOCKS];
    struct timed_warp warps[SM_WARPS];
    struct tape tapes[SM_WARPS];
    size_t wanted, started; /* blocks */
    double sampled_work;
    bool has_failed;
    uint64_t issued, work, pipe_cycles[PIPE_COUNT];
    struct mark first_full, last_full; /* the span in which each block that ends is replaced */
    int64_t ends;
};

static size_t index_of(const struct sm *sm, const struct timed_warp *warp)
{
    return warp->timing - sm->timings;
}

/* Sets when the warp's next instruction has nothing left to wait for, except its pipe. */
static void make_ready(struct sm *sm, struct timed_warp *warp, int64_t stall_ends)
{
    const struct timing *timing = warp->timing;
    int64_t ready = stall_ends;
    FOR_EACH_BIT(barrier, timing->wait_mask)
        ready = max_i64(ready, warp->down[barrier]);
    if (timing->counted_barrier < ISA_SCOREBOARD_BARRIERS) {
        const struct counter *counter = &warp->counters[timing->counted_barrier];
        if (counter->rises > timing->most_pending)
            ready = max_i64(
                ready,
                counter->falls[(counter->rises - timing->most_pending - 1) % SCOREBOARD_DEPTH]);
    }
    sm->study->waits[index_of(sm, warp)].scoreboard += ready - stall_ends;
    warp->ready = ready;
}

static void wake(struct sm *sm, struct timed_warp *warp, int64_t time)
{
    struct partition *partition = warp->partition;
    make_ready(sm, warp, time);
    partition->next = min_i64(partition->next, max_i64(warp->ready, partition->issue_free));
}

static void raise_counter(struct timed_warp *warp, unsigned barrier, int64_t falls)
{
    if (barrier >= ISA_SCOREBOARD_BARRIERS)
        return;
    struct counter *counter = &warp->counters[barrier];
    warp->down[barrier] = max_i64(warp->down[barrier], falls);
    counter->falls[counter->rises++ % SCOREBOARD_DEPTH] = warp->down[barrier];
}

static void make_youngest(struct timed_warp *warp)
{
    struct partition *partition = warp->partition;
    int at = 0;
    while (at < partition->warp_count && partition->warps[at] != warp)
        at++;
    partition->warp_count += at == partition->warp_count;
    for (; at > 0; at--)
        partition->warps[at] = partition->warps[at - 1];
    partition->warps[0] = warp;
}

static void start_block(struct sm *sm, struct timed_block *block, int64_t time)
{
    struct study *study = sm->study;
    const struct schedule *schedule = &study->schedule;
    uint64_t number = schedule->busiest[sm->started++ * schedule->busiest_count / sm->wanted];
    int first = (int)((block - sm->blocks) * study->warps);
    sm->tracer.tapes = &sm->tapes[first];
    sm->tracer.first_stack = first;
    sm->has_failed |= !trace_block(&sm->tracer, number, study->warps);
    sm->sampled_work += schedule_work_traced(study, &sm->tracer);
    *block = (struct timed_block){&sm->warps[first], study->warps};
    for (int i = first; !sm->has_failed && i < first + (int)study->warps; i++) {
        struct timed_warp *warp = &sm->warps[i];
        *warp = (struct timed_warp){.timing = sm->timings,
                                    .tape = sm->tapes[i].words,
                                    .block = block,
                                    .partition = &sm->partitions[i % SM_PARTITIONS],
                                    .number = i};
        make_youngest(warp);
        wake(sm, warp, time);
    }
}

static void end_block(struct sm *sm, struct timed_block *block, int64_t now)
{
    struct mark mark = {now, sm->work};
    sm->ends = max_i64(sm->ends, block->ends);
    if (!sm->first_full.work)
        sm->first_full = mark;
    if (sm->started < sm->wanted)
        start_block(sm, block, block->ends + BLOCK_START_CYCLES);
    else if (!sm->last_full.work)
        sm->last_full = mark;
}

static void open_if_complete(struct sm *sm, struct timed_block *block,
                             struct timed_barrier *barrier, int64_t now)
{
    if (!barrier->arrived ||
        barrier->arrived < (barrier->wanted ? barrier->wanted : block->running))
        return;
    FOR_EACH_BIT(i, barrier->waiting) {
        struct timed_warp *warp = &block->warps[i];
        sm->study->waits[warp->barrier_index].barrier += now + BARRIER_CYCLES - warp->waiting_since;
        wake(sm, warp, now + BARRIER_CYCLES);
    }
    *barrier = (struct timed_barrier){0};
}

static void retire(struct sm *sm, struct timed_warp *warp, int64_t now)
{
    struct timed_block *block = warp->block;
    warp->ready = NEVER;
    block->ends = max_i64(block->ends, now);
    for (int barrier = 0; barrier < ISA_SCOREBOARD_BARRIERS; barrier++)
        block->ends = max_i64(block->ends, warp->down[barrier]);
    if (--block->running == 0) {
        end_block(sm, block, now);
        return;
    }
    for (int id = 0; id < BLOCK_BARRIERS; id++)
        open_if_complete(sm, block, &block->barriers[id], now);
}

static void arrive(struct sm *sm, struct timed_warp *warp, struct tape_barrier which, size_t index,
                   int64_t now)
{
    struct timed_barrier *barrier = &warp->block->barriers[which.id];
    barrier->arrived++;
    barrier->wanted = which.warps;
    if (which.waits) {
        barrier->waiting |= 1U << (warp - warp->block->warps);
        warp->ready = NEVER;
        warp->waiting_since = now;
        warp->barrier_index = index;
    }
    open_if_complete(sm, warp->block, barrier, now);
}

/* Each bank gives one register a cycle, and the reuse cache spares it some. Returns how many cycles
 * the partition loses while the reads catch up. */
static int64_t read_registers(struct partition *partition, const struct timed_warp *warp,
                              int64_t now)
{
    int reads[REGISTER_BANKS] = {0};
    for (int i = 0; i < SOURCES; i++) {
        struct timing_source source = warp->timing->sources[i];
        if (!source.count)
            continue;
        int *reused = &partition->reused[i][source.first % REGISTER_BANKS];
        int name = (warp->number + 1) << 8 | source.first;
        for (int at = 0; *reused != name && at < source.count; at++)
            reads[(source.first + at) % REGISTER_BANKS]++;
        *reused = source.is_kept ? name : 0;
    }
    int64_t lost = 0, window = max_i64(READ_WINDOW, warp->timing->interval);
    for (int bank = 0; bank < REGISTER_BANKS; bank++) {
        if (!reads[bank])
            continue;
        partition->bank_free[bank] = max_i64(partition->bank_free[bank], now) + reads[bank];
        lost = max_i64(lost, partition->bank_free[bank] - now - window);
    }
    return lost;
}

static void use_memory(struct sm *sm, struct timed_warp *warp, int64_t now)
{
    /* An exchange between lanes has nothing on the tape, and makes one pass. */
    static const union tape_word exchange = {.access = {1, 0, true}};
    const struct timing *timing = warp->timing;
    const union tape_word *access = timing->effects & USES_MEMORY ? warp->tape : &exchange;
    if (timing->effects & USES_MEMORY)
        warp->tape += 1 + access->access.touches;
    struct memory_times times = memory_path_issue(&sm->path, warp->number % SM_PARTITIONS, now,
                                                  timing, index_of(sm, warp), access);
    warp->partition->pipe_free[PIPE_MEMORY] = times.room;
    if (timing->is_copy)
        warp->copies_land = max_i64(warp->copies_land, times.done);
    raise_counter(warp, timing->read_barrier, times.sources_read);
    raise_counter(warp, timing->write_barrier, times.done);
}

static void use_pipe(struct sm *sm, struct timed_warp *warp, int64_t now)
{
    const struct timing *timing = warp->timing;
    int64_t *free = warp->partition->pipe_free;
    enum pipe pipe = free[timing->pipe] - timing->queued <= now ? timing->pipe : timing->other_pipe;
    int64_t start = max_i64(now, pipe == PIPE_NONE ? now : free[pipe]);
    free[pipe] = start + timing->interval;
    sm->pipe_cycles[pipe] += timing->interval;
    raise_counter(warp, timing->read_barrier, start + SOURCES_READ_CYCLES);
    raise_counter(warp, timing->write_barrier,
                  timing->commits ? warp->copies_land : start + timing->latency);
}

static void move_on(struct sm *sm, struct timed_warp *warp, int64_t now)
{
    const struct timing *timing = warp->timing;
    size_t index = index_of(sm, warp);
    struct tape_barrier barrier = {0};
    if (timing->effects & MEETS)
        barrier = warp->tape++->barrier;
    uint64_t next = timing->effects & (MEETS | MOVES_ON) ? warp->tape++->next : index + 1;
    if (next == TAPE_END) {
        retire(sm, warp, now);
        return;
    }
    /* A warp that yields cannot issue in the very next cycle. */
    int64_t stall = max_i64(timing->stall, timing->yields ? 2 : 1);
    warp->timing = &sm->timings[next];
    if (!barrier.waits)
        make_ready(sm, warp, now + stall + (next == index + 1 ? 0 : JUMP_CYCLES));
    if (barrier.arrives)
        arrive(sm, warp, barrier, index, now);
}

static void issue(struct sm *sm, struct partition *partition, struct timed_warp *warp, int64_t now)
{
    struct waits *waits = &sm->study->waits[index_of(sm, warp)];
    int64_t lost = read_registers(partition, warp, now);
    waits->pipe += now - warp->ready;
    waits->register_banks += lost;
    sm->issued++;
    sm->work += work_of(warp->timing);
    partition->favourite = warp->timing->yields ? NULL : warp;
    partition->next = partition->issue_free = now + lost + 1;
    if (warp->timing->pipe == PIPE_MEMORY)
        use_memory(sm, warp, now);
    else
        use_pipe(sm, warp, now);
    move_on(sm, warp, now + lost);
}

static int64_t earliest(const struct partition *partition, const struct timed_warp *warp)
{
    const struct timing *timing = warp->timing;
    int64_t free =
        min_i64(partition->pipe_free[timing->pipe], partition->pipe_free[timing->other_pipe]);
    return max_i64(warp->ready, free - timing->queued);
}

/* Issues one instruction, or finds when the partition next can. */
static void step(struct sm *sm, struct partition *partition)
{
    int64_t now = partition->next, soonest = NEVER;
    if (partition->favourite && earliest(partition, partition->favourite) <= now) {
        issue(sm, partition, partition->favourite, now);
        return;
    }
    for (int i = 0; i < partition->warp_count; i++) {
        int64_t time = earliest(partition, partition->warps[i]);
        if (time <= now) {
            issue(sm, partition, partition->warps[i], now);
            return;
        }
        soonest = min_i64(soonest, time);
    }
    partition->next = soonest;
}

/* Two waves at the least, and as many left over after whole waves as the SM really has. */
static size_t blocks_to_time(const struct sm *sm)
{
    const struct study *study = sm->study;
    size_t all = study->schedule.busiest_count, wave = study->resident;
    double effort = (double)sm->tracer.instructions;
    for (uint32_t i = 0; i < study->warps; i++)
        effort += (double)sm->tapes[i].count;
    effort *= fmax(1, study->schedule.total_work / (double)study->blocks / sm->sampled_work);
    int64_t waves = max_i64(2, (int64_t)(SAMPLE_EFFORT / effort / (double)wave));
    return min_i64((int64_t)all, (int64_t)(waves * wave + all % wave));
}

static void replay(struct sm *sm)
{
    for (int i = 0; i < SM_PARTITIONS; i++)
        sm->partitions[i].next = NEVER;
    sm->wanted = 1;
    start_block(sm, &sm->blocks[0], 0);
    sm->wanted = blocks_to_time(sm);
    for (int i = 1; !sm->has_failed && i < sm->study->resident && sm->started < sm->wanted; i++)
        start_block(sm, &sm->blocks[i], 0);
    while (!sm->has_failed) {
        struct partition *soonest = sm->partitions;
        for (int i = 1; i < SM_PARTITIONS; i++)
            soonest = sm->partitions[i].next < soonest->next ? &sm->partitions[i] : soonest;
        if (soonest->next == NEVER)
            return;
        step(sm, soonest);
    }
}

/* The blocks that were left out go at the pace of the SM while it was full. */
static void conclude(struct sm *sm)
{
    struct study *study = sm->study;
    const struct memory_path *path = &sm->path;
    double scale = study->schedule.busiest_work / sm->sampled_work;
    double timed = (double)max_i64(sm->ends, path->drained), pace = timed / (double)sm->work;
    if (sm->last_full.work > sm->first_full.work)
        pace = (double)(sm->last_full.time - sm->first_full.time) /
               (double)(sm->last_full.work - sm->first_full.work);
    study->cycles = timed + pace * (double)sm->work * (scale - 1);

    trace_settle(&sm->tracer);
    study->tally_scale = study->schedule.total_work / sm->sampled_work;
    study->thread_instructions = sm->tracer.thread_instructions;
    study->l2_bytes = study->tally_scale * (double)path->l2_sectors * SECTOR_BYTES;

    const uint64_t *pipes = sm->pipe_cycles;
    double per_partition = scale / SM_PARTITIONS;
    study->busy[SM86EMU_UNIT_ISSUE] = per_partition * (double)sm->issued;
    study->busy[SM86EMU_UNIT_FMA] =
        per_partition * (double)(pipes[PIPE_FMA_HEAVY] + pipes[PIPE_FMA_LIGHT]) / 2;
    study->busy[SM86EMU_UNIT_ALU] = per_partition * (double)pipes[PIPE_ALU];
    study->busy[SM86EMU_UNIT_TENSOR] = per_partition * (double)pipes[PIPE_TENSOR];
    study->busy[SM86EMU_UNIT_XU] = per_partition * (double)pipes[PIPE_XU];
    study->busy[SM86EMU_UNIT_L1] = scale * (double)path->l1_cycles;
}

/* Tapes are made with the warps in another order than they are timed in, so barriers that are told
 * apart only by that order might pair up differently. */
static bool check_finished(struct sm *sm)
{
    if (sm->has_failed)
        return study_fail_with_worker(sm->study);
    for (int i = 0; i < SM_BLOCKS; i++)
        if (sm->blocks[i].running)
            return study_fail(sm->study, CUDA_ERROR_NOT_SUPPORTED,
                              "the model cannot follow its barriers");
    return true;
}

bool study_sm(struct study *study)
{
    struct sm *sm = MEMORY_NEW(struct sm, 1);
    if (!sm)
        return study_fail_for_memory(study);
    sm->study = study;
    sm->tracer = study_tracer(study, DEPTH_ALL);
    sm->timings = study->timings;
    bool is_done = memory_path_create(&sm->path, study) || study_fail_for_memory(study);
    if (is_done) {
        replay(sm);
        is_done = check_finished(sm);
    }
    if (is_done)
        conclude(sm);
    for (int i = 0; i < SM_WARPS; i++)
        memory_free(sm->tapes[i].words);
    memory_path_free(&sm->path);
    memory_free(sm);
    return is_done;
}
