#include "emu/model/trace.h"

#include "base/memory.h"
#include "emu/machine/races.h"
#include "emu/units/traffic.h"

enum {
    MATRIX_ROWS = 8,
    MATRIX_ROW_BYTES = 16,
    ACCESS_EFFORT = 4,
    POLLING_TURN = 32, /* so that a warp that waits on shared memory soon lets the others on */
    MOST_POLLS = 1024
};

/* What unwritten memory is taken to hold, unless it is used as an integer: an ordinary number in
 * each floating-point format. NaN would send a kernel down paths that it never takes in earnest. */
static const uint32_t ORDINARY_FLOATS = 0x3c003c00;

struct access {
    struct tape_access header;
    touch touches[WARP_LANES];
};

static void record(struct warp *warp, union tape_word word)
{
    struct tracer *tracer = warp->worker->tracer;
    if (!tracer->tapes)
        return;
    struct tape *tape = &tracer->tapes[warp->index];
    if (tape->count == tape->capacity &&
        !MEMORY_RESERVE(tape->words, tape->capacity, tape->count + 1))
        warp_fail(warp, CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
    tape->words[tape->count++] = word;
}

static void find_touches(struct access *access, const struct addresses *addresses, uint32_t lanes)
{
    int count = 0, at = 0;
    uint64_t highest = 0; /* a line above this is new, with no search */
    FOR_EACH_BIT(l, lanes) {
        uint64_t address = address_at(addresses, l), line = address / LINE_BYTES;
        if (count == 0 || touch_line(access->touches[at]) != line) {
            at = line > highest ? count : 0;
            while (at < count && touch_line(access->touches[at]) != line)
                at++;
            if (at == count)
                access->touches[count++] = line << LINE_SECTORS;
            highest = line > highest ? line : highest;
        }
        access->touches[at] |= 1U << address / SECTOR_BYTES % LINE_SECTORS;
    }
    access->header.touches = count;
}

static void watch_global(struct warp *warp, struct access *access,
                         const struct addresses *addresses, uint32_t lanes)
{
    struct tracer *tracer = warp->worker->tracer;
    size_t index = op_index(warp, warp->op);
    find_touches(access, addresses, lanes);
    tracer->tallies[index].global_bytes += warp->op->bytes * count_lanes(lanes);
    for (int i = 0; i < access->header.touches; i++)
        tracer->tallies[index].global_sectors +=
            count_sectors_in(touch_sectors(access->touches[i]));
    if (tracer->listen)
        tracer->listen(tracer->listener, index, tracer->progress[warp->index], access->touches,
                       access->header.touches);
}

static void watch_shared(struct warp *warp, struct access *access, const struct span *span,
                         uint32_t bytes)
{
    struct tally *tally = &warp->worker->tracer->tallies[op_index(warp, warp->op)];
    const struct pattern *pattern = count_shared(warp, span, bytes);
    bool may_merge = !(effects_of(warp->op) & WRITES_SHARED) && !warp->op->modifiers.matrices;
    access->header.shared_cycles = may_merge ? pattern->merged_passes : pattern->passes;
    tally->shared_bytes += bytes * count_lanes(span->lanes);
    tally->shared_passes += pattern->passes;
    tally->bank_conflicts += pattern->conflicts;
}

static void watch_shared_operand(struct warp *warp, struct access *access, const union row *base)
{
    const struct op *op = warp->op;
    int matrices = op->modifiers.matrices;
    uint32_t bytes = matrices ? MATRIX_ROW_BYTES : op->bytes;
    struct span span;
    span.lanes = matrices ? ALL_LANES >> (WARP_LANES - MATRIX_ROWS * matrices) : warp->lanes;
    short_addresses(warp, op, base, &span.offsets);
    resolve_window(warp, &span, SPACE_SHARED, bytes);
    watch_shared(warp, access, &span, bytes);
}

/* The lanes' stacks are interleaved by words, so each word of a warp's stack is one line. */
static void watch_local(struct warp *warp, struct access *access, uint32_t offset)
{
    uint64_t stack = warp->worker->tracer->first_stack + warp->index;
    uint64_t first = (stack * WINDOW_BYTES + offset % WINDOW_BYTES) / WORD_BYTES;
    access->header.touches = (warp->op->bytes + WORD_BYTES - 1) / WORD_BYTES;
    for (int i = 0; i < access->header.touches; i++)
        access->touches[i] = (first + i) << LINE_SECTORS | ((1U << LINE_SECTORS) - 1);
}

static const union row *base_of(const struct warp *warp, int source)
{
    return &warp->rows[warp->op->sources[source]];
}

static struct addresses addresses_of(struct warp *warp)
{
    bool is_copy = warp->op->instruction->opcode == ISA_LDGSTS;
    return long_addresses(warp, warp->op, is_copy, base_of(warp, is_copy));
}

/* The running lanes whose address is in this space. For a copy, that is the source. */
static uint32_t lanes_in(struct warp *warp, enum space space, unsigned effects)
{
    if (!warp->op->is_generic) {
        enum space used = warp->op->is_local      ? SPACE_LOCAL
                          : effects & USES_GLOBAL ? SPACE_GLOBAL
                                                  : SPACE_SHARED;
        return used == space ? warp->lanes : 0;
    }
    struct addresses addresses = addresses_of(warp);
    uint32_t lanes = 0;
    FOR_EACH_BIT(l, warp->lanes)
        lanes |= (uint32_t)(space_of(address_at(&addresses, l)) == space) << l;
    return lanes;
}

static void watch_lanes(struct warp *warp, struct access *access, unsigned effects)
{
    const struct op *op = warp->op;
    bool is_copy = op->instruction->opcode == ISA_LDGSTS;
    bool watches_all = warp->worker->tracer->slice->depth == DEPTH_ALL;
    struct addresses addresses = addresses_of(warp);
    uint32_t global = lanes_in(warp, SPACE_GLOBAL, effects);
    uint32_t shared = lanes_in(warp, SPACE_SHARED, effects),
             local = warp->lanes & ~global & ~shared;
    access->header.has_lanes = true;
    if (global)
        watch_global(warp, access, &addresses, is_copy ? global & predicate(warp, op->pp) : global);
    else if (local)
        watch_local(warp, access, address_at(&addresses, first_lane(local)));
    if (shared && op->is_generic) {
        struct span span;
        resolve_generic(warp, &span, &addresses, shared, op->bytes);
        watch_shared(warp, access, &span, op->bytes);
    } else if (shared || (is_copy && watches_all)) {
        watch_shared_operand(warp, access, base_of(warp, 0));
    }
}

static void watch(struct warp *warp, unsigned effects)
{
    struct access access;
    access.header = (struct tape_access){0};
    if (warp->lanes)
        watch_lanes(warp, &access, effects);
    warp->worker->tracer->effort += ACCESS_EFFORT;
    record(warp, (union tape_word){.access = access.header});
    for (int i = 0; warp->worker->tracer->tapes && i < access.header.touches; i++)
        record(warp, (union tape_word){.touched = access.touches[i]});
}

/* No other block's stores are made, so a loop that waits for one would never end. */
static void refuse_to_poll(struct warp *warp)
{
    struct poll *poll = &warp->worker->tracer->polls[warp->index];
    struct addresses addresses = addresses_of(warp);
    uint64_t address = address_at(&addresses, first_lane(warp->lanes));
    if (poll->op != warp->op || poll->address != address)
        *poll = (struct poll){warp->op, address, 0};
    if (++poll->repeats > MOST_POLLS)
        warp_fail(warp, CUDA_ERROR_NOT_SUPPORTED,
                  "it waits for another block, which the model cannot follow");
}

/* The lanes that are about to load what the kernels before this one would have written, had they
 * run. All ones is no float that a program means, but -1 is a likely integer, so for an integer the
 * whole sector must hold them. */
static uint32_t lanes_finding_nothing(struct warp *warp, bool are_integers)
{
    static const uint8_t untouched[SECTOR_BYTES] = {0};
    const struct machine *machine = warp->worker->machine;
    if (machine->settings[SM86EMU_RUN] == SM86EMU_RUN_ALL)
        return 0;
    struct addresses addresses = addresses_of(warp);
    uint32_t granule = are_integers ? SECTOR_BYTES : warp->op->bytes, lanes = 0;
    FOR_EACH_BIT(l, warp->lanes & predicate(warp, warp->op->pp)) {
        uint64_t address = address_at(&addresses, l) & ~(uint64_t)(granule - 1);
        const struct region *region = address_space_find(&machine->memory, address);
        /* Device memory is in whole pages, so the sector is there even if the allocation ends. */
        if (region && region->flip && memcmp(region_at(region, address), untouched, granule) == 0)
            lanes |= 1U << l;
    }
    return lanes;
}

/* The waits are not in the slice, so a copy lands at once. */
static void land_copy(struct warp *warp, uint32_t lanes, uint32_t stand_in)
{
    const struct async_copy *copy = &warp->copies.items[warp->copies.count - 1];
    FOR_EACH_BIT(l, lanes)
        for (uint32_t at = 0; at < copy->bytes; at += WORD_BYTES)
            memcpy(warp->worker->shared + copy->offsets[l] + at, &stand_in, WORD_BYTES);
    warp->copies.commits++;
    async_wait(warp, 0);
}

static void set_result(struct warp *warp, uint32_t lanes, uint32_t word)
{
    FOR_EACH_BIT(l, lanes)
        for (int row = 0; row < warp->op->merged_rows; row++)
            warp->rows[warp->op->result + row].u[l] = word;
}

static void run_global(struct warp *warp, const struct slice_step *step)
{
    const struct op *op = warp->op;
    if (op->modifiers.order >= ISA_ORDER_STRONG && step->effects & READS_GLOBAL)
        refuse_to_poll(warp);
    if (step->effects & WRITES_GLOBAL) { /* an atomic is taken to find zero */
        set_result(warp, warp->lanes, 0);
        set_predicate(warp, op->pu, ALL_LANES);
        return;
    }
    uint32_t lanes = lanes_finding_nothing(warp, step->gives_integers);
    uint32_t stand_in = step->gives_integers ? 0 : ORDINARY_FLOATS;
    warp->worker->kernel->units->execute(warp, op);
    if (op->instruction->opcode == ISA_LDGSTS)
        land_copy(warp, lanes, stand_in);
    else
        set_result(warp, lanes, op->bytes < WORD_BYTES ? stand_in & UINT16_MAX : stand_in);
}

static void run(struct warp *warp, const struct slice_step *step)
{
    uint32_t lanes = warp->lanes;
    uint32_t global = step->effects & USES_GLOBAL ? lanes_in(warp, SPACE_GLOBAL, step->effects) : 0;
    warp->lanes = global;
    if (global)
        run_global(warp, step);
    warp->lanes = lanes & ~global;
    if (warp->lanes)
        warp->worker->kernel->units->execute(warp, warp->op);
}

static void record_barrier(struct warp *warp)
{
    const struct op *op = warp->op;
    struct tape_barrier barrier = {0};
    if (warp->lanes && !warp->next) {
        barrier = (struct tape_barrier){warp->last_barrier, warp->last_barrier_threads / WARP_LANES,
                                        true, op->modifiers.mode != ISA_MODE_BARRIER_ARRIVE};
    }
    record(warp, (union tape_word){.barrier = barrier});
}

static void record_next(struct warp *warp)
{
    const struct op *next = warp->next ? warp->next : warp->resume;
    record(warp, (union tape_word){.next = warp->live ? op_index(warp, next) : TAPE_END});
}

static void visit(struct warp *warp, const struct slice_step *step)
{
    if (step->is_watched)
        watch(warp, step->effects);
    if (!step->runs)
        return;
    unsigned effects = step->effects;
    run(warp, step);
    if (effects & MEETS)
        record_barrier(warp);
    if (effects & (MEETS | MOVES_ON))
        record_next(warp);
}

/* It leaps over each run of instructions that the slice leaves out, and only counts them. */
static uint32_t issue(struct warp *warp, uint32_t most)
{
    struct tracer *tracer = warp->worker->tracer;
    const struct kernel *kernel = warp->worker->kernel;
    const struct slice_step *steps = tracer->slice->steps;
    uint64_t *progress = &tracer->progress[warp->index];
    uint32_t issued = 0;
    while (warp->next && issued < (kernel->polls_shared ? POLLING_TURN : most)) {
        size_t first = warp->next - kernel->ops, stop = steps[first].stop;
        uint32_t passed = stop - first + 1;
        tracer->tallies[first].issues++;
        tracer->tallies[stop + 1].issues--;
        tracer->thread_instructions += (uint64_t)passed * count_lanes(warp->active);
        tracer->effort++;
        issued += passed;
        uint32_t work = tracer->work_before[stop + 1] - tracer->work_before[first];
        *progress += work;
        tracer->work += work;
        warp->op = &kernel->ops[stop];
        warp->next = warp->op + 1;
        warp->lanes = warp->active & predicate(warp, warp->op->guard);
        visit(warp, &steps[stop]);
        if (tracer->warp_limit && *progress > tracer->warp_limit && warp->next)
            block_retire_warp(warp);
    }
    tracer->instructions += issued;
    return issued;
}

bool trace_block(struct tracer *tracer, uint64_t block, uint32_t warps)
{
    struct worker *worker = tracer->worker;
    memset(tracer->progress, 0, sizeof tracer->progress);
    memset(tracer->polls, 0, sizeof tracer->polls);
    for (uint32_t i = 0; tracer->tapes && i < warps; i++)
        tracer->tapes[i].count = 0;
    tracer->effort += warps * (uint64_t)worker->kernel->register_rows / ACCESS_EFFORT;
    worker->tracer = tracer;
    worker->issue = issue;
    worker->warp_count = warps;
    return worker_try_block(worker, block);
}

void trace_settle(struct tracer *tracer)
{
    for (size_t i = 1; i < tracer->worker->kernel->count; i++)
        tracer->tallies[i].issues += tracer->tallies[i - 1].issues;
}
