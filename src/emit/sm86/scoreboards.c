/* Scoreboard barriers for results of variable latency, and for sources that are read late.
 *
 * First each such instruction is given barriers. There are six, and a wait on one lasts until all
 * who share it are done, so sharers are chosen by when they are expected to finish and to be
 * needed. Any choice is correct. Then the waits are found, by following on every path which
 * registers each barrier still protects. */
#include "emit/sm86/passes.h"

#include "base/numbers.h"
#include "emit/sm86/bitset.h"
#include "emit/sm86/hazard.h"

enum {
    WORDS = BITSET_WORDS(MIR_P0),
    NEVER = INT32_MAX / 4,
    /* Sharers whose needs are within this fraction of their latency lose little by it. */
    CLOSE_FRACTION = 4
};

/* Predicates and the descriptor are never written late, and are read at issue. */
static bool is_register(uint32_t unit)
{
    return unit < MIR_P0;
}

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
        if (is_register(unit) && accesses.list[i].written)
            needs->result = min_i64(needs->result, ahead->touched[unit]);
        else if (is_register(unit))
            needs->sources = min_i64(needs->sources, ahead->written[unit]);
    }
    for (int i = 0; i < accesses.count; i++) {
        uint32_t unit = accesses.list[i].unit;
        if (is_register(unit))
            ahead->touched[unit] = time;
        if (is_register(unit) && accesses.list[i].written)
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
    int done;   /* when all that it counts will have finished */
    int needed; /* when it will be waited on, and so be free again */
};

struct bookings {
    struct booking barriers[ISA_SCOREBOARD_BARRIERS];
    int first; /* those below are reserved */
};

/* Lower is better: sharing with a close neighbour, then a free barrier, then the least delay. */
static int64_t price(struct booking held, struct booking wanted, int now)
{
    const int64_t tier = INT64_C(1) << 32;
    if (held.needed <= now)
        return tier + held.needed;
    int64_t delay = max_i64(0, wanted.done - held.needed) + max_i64(0, held.done - wanted.needed);
    int64_t apart = max_i64(held.needed, wanted.needed) - min_i64(held.needed, wanted.needed);
    if (delay == 0 && apart <= (wanted.done - now) / CLOSE_FRACTION)
        return apart;
    return (2 + delay) * tier + apart;
}

static uint8_t book(struct bookings *bookings, int now, int latency, int needed)
{
    struct booking wanted = {now + latency, max_i64(needed, now + 1)};
    struct booking *barriers = bookings->barriers;
    int best = bookings->first;
    for (int i = best + 1; i < ISA_SCOREBOARD_BARRIERS; i++)
        if (price(barriers[i], wanted, now) < price(barriers[best], wanted, now))
            best = i;
    if (barriers[best].needed > now) {
        wanted.done = max_i64(wanted.done, barriers[best].done);
        wanted.needed = min_i64(wanted.needed, barriers[best].needed);
    }
    barriers[best] = wanted;
    return best;
}

/* The write barrier also covers the sources, which is enough if it is waited on before them. */
static void give_barriers(struct bookings *bookings, struct mir_instruction *instruction, int now,
                          struct needs needs)
{
    struct isa_control *control = &instruction->control;
    control->write_barrier = control->read_barrier = ISA_NO_BARRIER;
    if (!isa_has_variable_latency(mir_class(instruction)))
        return;
    struct sm86_cost cost = hazard_cost(instruction);
    if (instruction->opcode == ISA_LDGDEPBAR)
        control->write_barrier = MIR_COPY_BARRIER;
    else if (instruction->d.unit)
        control->write_barrier = book(bookings, now, cost.result, needs.result);
    if (needs.sources < needs.result)
        control->read_barrier = book(bookings, now, cost.release, needs.sources);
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

static void choose_barriers(struct mir *mir, const struct timeline *t)
{
    struct bookings bookings = {.first = counts_copies(mir) ? MIR_COPY_BARRIER + 1 : 0};
    for (size_t block = 0; block < mir->block_count; block++) {
        for (size_t i = 0; i < mir->blocks[block].count; i++) {
            struct mir_instruction *instruction = &mir->blocks[block].instructions[i];
            give_barriers(&bookings, instruction, t->starts[block] + (int)instruction->cycle,
                          t->needs[t->firsts[block] + i]);
        }
    }
}

/* ---- Waiting ---- */

/* For each barrier, the registers that may not be touched, then those that may not be written. */
struct pending {
    uint64_t sets[ISA_SCOREBOARD_BARRIERS][2][WORDS];
};

enum {
    UNTOUCHABLE,
    UNWRITABLE
};

static void wait_and_raise(struct pending *pending, struct mir_instruction *instruction)
{
    struct isa_control *control = &instruction->control;
    struct mir_accesses accesses;
    mir_list_accesses(instruction, &accesses);
    control->wait_mask = 0;
    for (int barrier = 0; barrier < ISA_SCOREBOARD_BARRIERS; barrier++) {
        for (int i = 0; i < accesses.count; i++) {
            struct mir_access access = accesses.list[i];
            if (is_register(access.unit) &&
                bitset_has(pending->sets[barrier][access.written], access.unit)) {
                control->wait_mask |= 1 << barrier;
                memset(pending->sets[barrier], 0, sizeof pending->sets[barrier]);
            }
        }
    }
    for (int i = 0; i < accesses.count; i++) {
        struct mir_access access = accesses.list[i];
        bool own_barrier = !access.written && control->read_barrier != ISA_NO_BARRIER;
        int barrier = own_barrier ? control->read_barrier : control->write_barrier;
        if (barrier == ISA_NO_BARRIER || !is_register(access.unit))
            continue;
        bitset_add(pending->sets[barrier][UNWRITABLE], access.unit);
        if (access.written)
            bitset_add(pending->sets[barrier][UNTOUCHABLE], access.unit);
    }
}

/* What is pending at a block's start only grows, so this ends. */
static void find_waits(struct mir *mir, struct pending *at_start)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t block = 0; block < mir->block_count; block++) {
            struct pending pending = at_start[block];
            for (size_t i = 0; i < mir->blocks[block].count; i++)
                wait_and_raise(&pending, &mir->blocks[block].instructions[i]);
            uint32_t successors[2];
            for (int i = mir_successors(mir, block, successors); i-- > 0;) {
                bool grew = bitset_unite((uint64_t *)&at_start[successors[i]], (uint64_t *)&pending,
                                         sizeof pending / sizeof(uint64_t));
                changed |= grew && successors[i] <= block;
            }
        }
    }
}

sm86t_status sm86_set_scoreboards(struct mir *mir)
{
    struct scratch scratch = {0};
    struct timeline timeline;
    timeline.starts = SCRATCH_NEW(&scratch, int, mir->block_count + 1);
    timeline.firsts = SCRATCH_NEW(&scratch, uint32_t, mir->block_count + 1);
    timeline.needs = SCRATCH_NEW(&scratch, struct needs, mir_instruction_count(mir));
    struct pending *at_start = SCRATCH_NEW(&scratch, struct pending, mir->block_count);
    bool ok = !scratch.failed;
    if (ok) {
        find_needs(mir, &timeline);
        choose_barriers(mir, &timeline);
        find_waits(mir, at_start);
    }
    scratch_free(&scratch);
    return ok ? SM86T_OK : failure_out_of_memory();
}
