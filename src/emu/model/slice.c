/* A backward flow of needs: an instruction runs if a later one that runs, or an address that is
 * watched, reads its result. Shared and local memory are each taken as one more register. */
#include "emu/model/slice.h"

#include "base/memory.h"
#include "emu/machine/flow.h"

#include <string.h>

enum {
    FIRST_UNIFORM = ISA_RZ + 1,
    FIRST_PREDICATE = FIRST_UNIFORM + ISA_URZ + 1,
    FIRST_UNIFORM_PREDICATE = FIRST_PREDICATE + ISA_PT + 1,
    NEED_WORDS = (FIRST_UNIFORM_PREDICATE + ISA_PT) / 64 + 1,
    READS_ANY = READS_GLOBAL | READS_SHARED | READS_LOCAL,
    WRITES_ANY = WRITES_GLOBAL | WRITES_SHARED | WRITES_LOCAL,
    ALL_SLOTS = (1 << ISA_SLOT_COUNT) - 1
};

struct needs {
    uint64_t words[NEED_WORDS];
};

struct analysis {
    const struct kernel *kernel;
    enum depth depth;
    bool skips_floats;
    struct needs *before; /* each instruction */
    struct needs after;   /* the one in hand */
    unsigned effects_run; /* those that make an instruction run, whatever becomes of its result */
    struct slice_step *steps;
};

unsigned effects_of(const struct op *op)
{
    static const uint8_t effects[ISA_OPCODE_COUNT] = {
        [ISA_BRA] = MOVES_ON,      [ISA_BRX] = MOVES_ON,
        [ISA_BRXU] = MOVES_ON,     [ISA_CALL] = MOVES_ON,
        [ISA_RET] = MOVES_ON,      [ISA_EXIT] = MOVES_ON,
        [ISA_BPT] = MOVES_ON,      [ISA_BSSY] = MOVES_ON,
        [ISA_BSYNC] = MOVES_ON,    [ISA_BREAK] = MOVES_ON,
        [ISA_BMOV] = MOVES_ON,     [ISA_WARPSYNC] = MOVES_ON,
        [ISA_YIELD] = MOVES_ON,    [ISA_NANOSLEEP] = MOVES_ON,
        [ISA_BAR] = MEETS,         [ISA_LDGSTS] = READS_GLOBAL | WRITES_SHARED,
        [ISA_LDG] = READS_GLOBAL,  [ISA_STG] = WRITES_GLOBAL,
        [ISA_LDS] = READS_SHARED,  [ISA_STS] = WRITES_SHARED,
        [ISA_LDL] = READS_LOCAL,   [ISA_STL] = WRITES_LOCAL,
        [ISA_LD] = READS_ANY,      [ISA_ST] = WRITES_ANY,
        [ISA_LDSM] = READS_SHARED, [ISA_ATOMS] = USES_SHARED,
        [ISA_RED] = USES_GLOBAL,   [ISA_ARRIVES] = USES_SHARED,
        [ISA_ATOMG] = USES_GLOBAL, [ISA_ATOM] = USES_GLOBAL | USES_SHARED,
    };
    return op->instruction ? effects[op->instruction->opcode] : MOVES_ON;
}

/* The registers that an instruction reads, or writes, in some of its slots. */
static struct needs named_by(const struct access_list *accesses, unsigned slots, bool written)
{
    static const int firsts[] = {[ISA_KIND_REGISTER] = 0,
                                 [ISA_KIND_UNIFORM] = FIRST_UNIFORM,
                                 [ISA_KIND_PREDICATE] = FIRST_PREDICATE,
                                 [ISA_KIND_UNIFORM_PREDICATE] = FIRST_UNIFORM_PREDICATE};
    struct needs named = {0};
    for (int i = 0; i < accesses->count; i++) {
        const struct isa_access *access = &accesses->items[i];
        if (access->written != written || !(slots >> access->slot & 1) ||
            access->kind == ISA_KIND_CONVERGENCE_BARRIER)
            continue;
        for (int at = 0; at < access->count; at++) {
            int bit = firsts[access->kind] + access->first + at;
            named.words[bit / 64] |= UINT64_C(1) << bit % 64;
        }
    }
    return named;
}

static void add_successor(void *context, size_t index)
{
    struct analysis *analysis = context;
    for (int i = 0; i < NEED_WORDS; i++)
        analysis->after.words[i] |= analysis->before[index].words[i];
}

static bool is_float(enum isa_opcode opcode)
{
    return opcode >= ISA_FADD && opcode <= ISA_DMMA;
}

/* The operands that say where an instruction goes in the memories that are watched. */
static unsigned watched_slots(const struct op *op, enum depth depth)
{
    static const unsigned watched[] = {[DEPTH_GLOBAL] = USES_GLOBAL, [DEPTH_ALL] = USES_MEMORY};
    const unsigned always = 1U << ISA_SLOT_GUARD | 1U << ISA_SLOT_DESCRIPTOR | 1U << ISA_SLOT_PP;
    if (!(effects_of(op) & watched[depth]))
        return 0;
    if (op->instruction->opcode != ISA_LDGSTS)
        return always | 1U << ISA_SLOT_A;
    return always | 1U << ISA_SLOT_B | (depth == DEPTH_ALL ? 1U << ISA_SLOT_A : 0);
}

/* What must run for an instruction that runs to read the right thing. */
static unsigned effects_awaited(const struct op *op)
{
    unsigned effects = effects_of(op);
    return (effects & READS_SHARED ? WRITES_SHARED | MEETS : 0) |
           (effects & READS_LOCAL ? WRITES_LOCAL : 0) |
           (op->instruction->opcode == ISA_B2R ? MEETS : 0);
}

/* Returns whether anything changed. */
static bool revise(struct analysis *analysis, size_t index)
{
    const struct op *op = &analysis->kernel->ops[index];
    const struct access_list *accesses = &analysis->kernel->accesses[index];
    analysis->after = (struct needs){0};
    if (!flow_visit_successors(analysis->kernel, index, add_successor, analysis))
        memset(&analysis->after, UINT8_MAX, sizeof analysis->after);
    struct needs needs = analysis->after, written = named_by(accesses, ALL_SLOTS, true);
    bool runs = effects_of(op) & analysis->effects_run;
    for (int i = 0; i < NEED_WORDS; i++) {
        runs |= (needs.words[i] & written.words[i]) != 0;
        needs.words[i] &= op_always_runs(op) ? ~written.words[i] : UINT64_MAX;
    }
    runs &= !analysis->skips_floats || !is_float(op->instruction->opcode);
    unsigned watched = watched_slots(op, analysis->depth), effects_run = analysis->effects_run;
    struct needs read = named_by(accesses, runs ? ALL_SLOTS : watched, false);
    for (int i = 0; i < NEED_WORDS; i++)
        needs.words[i] |= read.words[i];
    analysis->effects_run |= runs ? effects_awaited(op) : 0;
    analysis->steps[index].runs = runs;
    analysis->steps[index].is_watched = watched != 0;
    bool changed = memcmp(&needs, &analysis->before[index], sizeof needs) != 0;
    analysis->before[index] = needs;
    return changed || effects_run != analysis->effects_run;
}

static void settle(struct analysis *analysis, bool skips_floats)
{
    analysis->skips_floats = skips_floats;
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t index = analysis->kernel->count; index-- > 0;)
            changed |= revise(analysis, index);
    }
}

bool slice_find(struct slice *slice, const struct kernel *kernel, enum depth depth)
{
    *slice = (struct slice){depth, MEMORY_NEW(struct slice_step, kernel->count + 1)};
    struct analysis analysis = {
        .kernel = kernel,
        .depth = depth,
        .before = MEMORY_NEW(struct needs, kernel->count),
        .effects_run = MOVES_ON | (depth == DEPTH_ALL ? MEETS : 0),
        .steps = slice->steps,
    };
    if (!slice->steps || !analysis.before) {
        memory_free(analysis.before);
        return false;
    }
    settle(&analysis, true);
    for (size_t i = 0; i < kernel->count; i++) {
        slice->steps[i].gives_integers = slice->steps[i].runs;
        slice->loads_integers |= slice->steps[i].runs && effects_of(&kernel->ops[i]) & READS_GLOBAL;
    }
    settle(&analysis, false);
    slice->warps_talk = analysis.effects_run & MEETS;
    slice->steps[kernel->count] = (struct slice_step){kernel->count, MOVES_ON, true};
    for (size_t i = kernel->count; i-- > 0;) {
        struct slice_step *step = &slice->steps[i];
        step->effects = effects_of(&kernel->ops[i]);
        step->stop = step->runs || step->is_watched ? i : step[1].stop;
    }
    memory_free(analysis.before);
    return true;
}

void slice_free(struct slice *slice)
{
    memory_free(slice->steps);
}
