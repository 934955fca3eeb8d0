/* Gives scoreboard barriers to the instructions of variable latency. There are six, and a wait on
 * one lasts until all who share it are done, so sharers are chosen by when they are expected to
 * finish and to be needed. Any choice is correct, since waits.c works from whatever was chosen. */
#include "emit/sm86/passes.h"

#include "base/numbers.h"
#include "emit/sm86/hazard.h"

enum {
    NEVER = INT32_MAX / 4,
    CLOSE_FRACTION = 2,  /* sharers needed within this part of their latency lose little by it */
    SURELY_DONE = 3,     /* times the expected latency */
    CARRIED_BARRIERS = 2 /* for all that is in flight from one turn of a loop to the next */
};

/* ---- When each result is first needed, and each source first overwritten ---- */

struct needs {
    int result, sources;
};

struct lookahead {
    int touched[MIR_P0], written[MIR_P0];
};

static void look_at(struct lookahead *ahead, const struct mir_instruction *instruction, int time,
                    struct needs *needs)
{
    struct mir_accesses accesses;
    mir_list_accesses(instruction, &accesses);
    *needs = (struct needs){NEVER, NEVER};
    for (int i = accesses.count; i-- > 0;) {
        uint32_t unit = accesses.list[i].unit;
        if (mir_is_real_register(unit) && accesses.list[i].written)
            needs->result = min_i64(needs->result, ahead->touched[unit]);
        else if (mir_is_real_register(unit))
            needs->sources = min_i64(needs->sources, ahead->written[unit]);
    }
    for (int i = 0; i < accesses.count; i++) {
        uint32_t unit = accesses.list[i].unit;
        if (mir_is_real_register(unit))
            ahead->touched[unit] = time;
        if (mir_is_real_register(unit) && accesses.list[i].written)
            ahead->written[unit] = time;
    }
}

struct timeline {
    int *starts;         /* for each block and the end: the cycle at which it is expected */
    uint32_t *firsts;    /* the same: the count of instructions before it */
    struct needs *needs; /* for each instruction */
};

static void look_through(struct lookahead *ahead, const struct mir *mir, const struct timeline *t,
                         uint32_t index, int delay)
{
    const struct mir_block *block = &mir->blocks[index];
    for (size_t i = block->count; i-- > 0;)
        look_at(ahead, &block->instructions[i],
                t->starts[index] + (int)block->instructions[i].cycle + delay,
                &t->needs[t->firsts[index] + i]);
}

/* The head of the loop that this block closes, or a later block if it closes none. */
static uint32_t loop_head(const struct mir *mir, uint32_t index)
{
    const struct mir_instruction *branch = mir_branch(&mir->blocks[index]);
    return branch ? branch->a.value : index + 1;
}

/* A loop is taken to run twice, so all that can follow an instruction is seen from it. */
static void find_needs(const struct mir *mir, struct timeline *t)
{
    for (size_t i = 0; i < mir->block_count; i++) {
        const struct mir_block *block = &mir->blocks[i];
        int cycles = block->count ? (int)block->instructions[block->count - 1].cycle + 1 : 0;
        t->starts[i + 1] = t->starts[i] + cycles;
        t->firsts[i + 1] = t->firsts[i] + block->count;
    }
    struct lookahead ahead;
    for (int unit = 0; unit < MIR_P0; unit++)
        ahead.touched[unit] = ahead.written[unit] = NEVER;
    for (uint32_t index = mir->block_count; index-- > 0;) {
        uint32_t head = loop_head(mir, index);
        for (uint32_t again = index + 1; again-- > head;)
            look_through(&ahead, mir, t, again, t->starts[index + 1] - t->starts[head]);
        look_through(&ahead, mir, t, index, 0);
    }
}

/* ---- Choosing barriers ---- */

struct booking {
    int start;
    int done;   /* when all that it counts should have finished */
    int needed; /* when it will be waited on */
    int free;   /* when it will have been, or when waiting on it would cost nothing */
};

struct chooser {
    struct mir *mir;
    const struct timeline *timeline;
    struct booking held[ISA_SCOREBOARD_BARRIERS];
    struct booking promised[ISA_SCOREBOARD_BARRIERS]; /* to work later in this loop */
    int first;                                        /* barriers below this are not on offer */
    int loop_end;                                     /* of an innermost loop; else NEVER */
    bool previewing; /* only what is still in flight at the loop's end is being booked */
};

static bool overlap(struct booking one, struct booking other)
{
    return one.start < other.free && other.start < one.free;
}

static int64_t delay_of_sharing(struct booking one, struct booking other)
{
    if (!overlap(one, other))
        return 0;
    return max_i64(0, one.done - other.needed) + max_i64(0, other.done - one.needed);
}

/* Lower is better: sharing with a close neighbour, then a free barrier, then the least delay. */
static int64_t price(const struct chooser *c, int barrier, struct booking wanted)
{
    const int64_t tier = INT64_C(1) << 32;
    struct booking held = c->held[barrier];
    int64_t delay = delay_of_sharing(held, wanted) + delay_of_sharing(c->promised[barrier], wanted);
    int64_t apart = max_i64(held.needed, wanted.needed) - min_i64(held.needed, wanted.needed);
    if (delay == 0 && !overlap(held, wanted))
        return tier + held.done;
    if (delay == 0 && apart <= (wanted.done - wanted.start) / CLOSE_FRACTION)
        return apart;
    return (2 + delay) * tier + apart;
}

static uint8_t cheapest(const struct chooser *c, struct booking wanted)
{
    int best = c->first;
    for (int i = best + 1; i < ISA_SCOREBOARD_BARRIERS; i++)
        if (price(c, i, wanted) < price(c, best, wanted))
            best = i;
    return best;
}

/* A barrier that is taken as free is drained first, so that no wait left over from its earlier use
 * comes to hold up on the new one. */
static void book(struct chooser *c, struct mir_instruction *instruction, uint8_t *barrier, int now,
                 int latency, int needed)
{
    needed = max_i64(needed, now + 1);
    struct booking wanted = {now, now + latency, needed,
                             min_i64(needed, now + SURELY_DONE * latency)};
    bool carried = c->loop_end != NEVER && wanted.free >= c->loop_end;
    if (c->previewing && !carried)
        return;
    if (c->previewing || !carried)
        *barrier = cheapest(c, wanted);
    struct booking *held = &c->held[*barrier];
    if (overlap(*held, wanted)) {
        held->done = max_i64(held->done, wanted.done);
        held->needed = min_i64(held->needed, wanted.needed);
        held->free = min_i64(held->needed, max_i64(held->free, wanted.free));
    } else {
        *held = wanted;
        instruction->drains |= c->previewing ? 0 : 1 << *barrier;
    }
}

/* The write barrier also covers the sources, which is enough if it is waited on before them. */
static void give_barriers(struct chooser *c, struct mir_instruction *instruction, int now,
                          struct needs needs)
{
    struct isa_control *control = &instruction->control;
    struct sm86_cost cost = hazard_cost(instruction);
    bool is_late = isa_has_variable_latency(mir_class(instruction));
    if (is_late && instruction->d.unit)
        book(c, instruction, &control->write_barrier, now, cost.result, needs.result);
    else
        control->write_barrier =
            instruction->opcode == ISA_LDGDEPBAR ? MIR_COPY_BARRIER : ISA_NO_BARRIER;
    if (is_late && needs.sources < needs.result)
        book(c, instruction, &control->read_barrier, now, cost.release, needs.sources);
    else
        control->read_barrier = ISA_NO_BARRIER;
}

static void book_block(struct chooser *c, uint32_t index)
{
    const struct timeline *t = c->timeline;
    for (size_t i = 0; i < c->mir->blocks[index].count; i++) {
        struct mir_instruction *instruction = &c->mir->blocks[index].instructions[i];
        give_barriers(c, instruction, t->starts[index] + (int)instruction->cycle,
                      t->needs[t->firsts[index] + i]);
    }
}

/* What the loop would wait for on its first turn is awaited before it, so that no such wait is in
 * the loop for good. */
static void drain_before_loop(struct chooser *c, struct mir_block *preheader, int end)
{
    for (int i = c->first; i < ISA_SCOREBOARD_BARRIERS && preheader->count; i++) {
        if (c->held[i].needed < end) {
            preheader->instructions[preheader->count - 1].drains |= 1 << i;
            c->held[i] = (struct booking){0};
        }
    }
}

/* Books what one turn of the loop leaves to the next, and holds those barriers at its start. */
static void preview_loop(struct chooser *c, uint32_t head, uint32_t last)
{
    struct chooser preview = *c;
    preview.previewing = true;
    preview.first = ISA_SCOREBOARD_BARRIERS - CARRIED_BARRIERS;
    for (uint32_t index = head; index <= last; index++)
        book_block(&preview, index);
    int start = c->timeline->starts[head];
    int turn = c->loop_end - start;
    for (int i = preview.first; i < ISA_SCOREBOARD_BARRIERS; i++) {
        struct booking carried = preview.held[i];
        if (carried.start < start || carried.free < c->loop_end)
            continue;
        c->promised[i] = carried;
        c->held[i] = (struct booking){carried.start - turn, carried.done - turn,
                                      carried.needed - turn, carried.free - turn};
    }
}

static void enter_loop(struct chooser *c, uint32_t head)
{
    uint32_t last = head;
    while (loop_head(c->mir, last) > last)
        last++;
    if (loop_head(c->mir, last) != head)
        return;
    c->loop_end = c->timeline->starts[last + 1];
    drain_before_loop(c, &c->mir->blocks[head - 1], c->loop_end);
    preview_loop(c, head, last);
}

static bool counts_copies(const struct mir *mir)
{
    for (size_t block = 0; block < mir->block_count; block++) {
        for (size_t i = 0; i < mir->blocks[block].count; i++) {
            enum isa_opcode opcode = mir->blocks[block].instructions[i].opcode;
            if (opcode == ISA_LDGDEPBAR || opcode == ISA_DEPBAR)
                return true;
        }
    }
    return false;
}

static void choose_barriers(struct mir *mir, const struct timeline *timeline)
{
    struct chooser c = {mir, timeline, .first = counts_copies(mir) ? MIR_COPY_BARRIER + 1 : 0,
                        .loop_end = NEVER};
    for (uint32_t index = 0; index < mir->block_count; index++) {
        if (index > 0 && mir->blocks[index].loop_depth > mir->blocks[index - 1].loop_depth)
            enter_loop(&c, index);
        book_block(&c, index);
        if (loop_head(mir, index) <= index) {
            c.loop_end = NEVER;
            memset(c.promised, 0, sizeof c.promised);
        }
    }
}

sm86t_status sm86_choose_scoreboards(struct mir *mir)
{
    struct scratch scratch = {0};
    struct timeline timeline;
    timeline.starts = SCRATCH_NEW(&scratch, int, mir->block_count + 1);
    timeline.firsts = SCRATCH_NEW(&scratch, uint32_t, mir->block_count + 1);
    timeline.needs = SCRATCH_NEW(&scratch, struct needs, mir_instruction_count(mir));
    bool ok = !scratch.failed;
    if (ok) {
        find_needs(mir, &timeline);
        choose_barriers(mir, &timeline);
    }
    scratch_free(&scratch);
    return ok ? SM86T_OK : failure_out_of_memory();
}
