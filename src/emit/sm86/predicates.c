/* Gives predicates their seven registers, by a linear scan. It runs before scheduling, so that no
 * order the scheduler picks can run out of them, and takes them in turn, so that it has room to
 * overlap. When there are too many, the longest-lived are computed again at each use if they are
 * plain comparisons, and otherwise kept in ordinary registers. */
#include "emit/sm86/passes.h"

struct candidate {
    uint32_t end;
    uint32_t next; /* that starts at the same position */
    bool spilled;
    uint32_t recipe; /* if so, what sets it before each use */
};

struct scan {
    struct candidate *candidates; /* by unit */
    uint32_t *starting;           /* by position */
    uint32_t *assigned;           /* by unit */
    uint32_t holders[MIR_PREDICATES];
    int latest;
    bool spills;
    bool may_recompute;
    struct mir_block recipes; /* from 1 */
};

static void list_candidates(struct scan *s, const struct mir *mir, const struct sm86_liveness *live)
{
    for (uint32_t unit = MIR_FIRST_VIRTUAL; unit < mir->unit_count; unit++) {
        uint32_t first = live->first_segment[unit];
        if (!first || !mir->units[unit].is_predicate)
            continue;
        for (uint32_t i = first; i; i = live->segments[i].next)
            s->candidates[unit].end = live->segments[i].end;
        s->candidates[unit].next = s->starting[live->segments[first].start];
        s->starting[live->segments[first].start] = unit;
    }
}

static void assign(struct scan *s, uint32_t unit, uint32_t position)
{
    int chosen = -1;
    int longest = 0;
    for (int step = MIR_PREDICATES; step > 0; step--) {
        int i = (s->latest + step) % MIR_PREDICATES;
        if (s->candidates[s->holders[i]].end <= position)
            chosen = i;
        if (s->candidates[s->holders[i]].end > s->candidates[s->holders[longest]].end)
            longest = i;
    }
    if (chosen < 0) {
        bool evicts = s->candidates[s->holders[longest]].end > s->candidates[unit].end;
        s->candidates[evicts ? s->holders[longest] : unit].spilled = s->spills = true;
        if (!evicts)
            return;
        chosen = longest;
    }
    s->holders[chosen] = unit;
    s->assigned[unit] = MIR_P0 + chosen;
    s->latest = chosen;
}

static bool is_plain_comparison(const struct mir_instruction *instruction)
{
    return (instruction->opcode == ISA_ISETP || instruction->opcode == ISA_FSETP) &&
           !instruction->pp.unit && !instruction->pq.unit;
}

/* In the order of the blocks, a write comes before any read. */
static void write_spilled(struct scan *s, struct mir *mir, struct mir_block *block,
                          struct mir_instruction *instruction)
{
    struct candidate *candidate = &s->candidates[instruction->pu.unit];
    bool recomputes = s->may_recompute && is_plain_comparison(instruction);
    if (!candidate->recipe) {
        struct mir_instruction test = {ISA_ISETP, .modifiers.compare = ISA_COMPARE_NE,
                                       .a = mir_new_registers(mir, 1), .b = MIR_RZ, .pp = MIR_PT};
        mir_append(mir, &s->recipes, recomputes ? instruction : &test);
        candidate->recipe = s->recipes.count;
    }
    if (recomputes || mir->out_of_memory)
        return;
    instruction->pu = mir_new_predicate(mir);
    mir_append(mir, block, instruction);
    mir_append(mir, block,
               &(struct mir_instruction){
                   ISA_SEL, .d = s->recipes.instructions[candidate->recipe - 1].a, .a = MIR_RZ,
                   .b = mir_immediate(1), .pp = mir_negated(instruction->pu)});
}

static void append_with_spills(struct scan *s, struct mir *mir, struct mir_block *block,
                               struct mir_instruction instruction)
{
    for (int slot = ISA_SLOT_A; slot < ISA_SLOT_COUNT && !mir->out_of_memory; slot++) {
        const struct candidate *candidate = &s->candidates[instruction.operands[slot].unit];
        if (!candidate->recipe)
            continue;
        struct mir_instruction recipe = s->recipes.instructions[candidate->recipe - 1];
        recipe.pu = mir_new_predicate(mir);
        instruction.operands[slot].unit = recipe.pu.unit;
        mir_append(mir, block, &recipe);
    }
    if (s->candidates[instruction.pu.unit].spilled)
        write_spilled(s, mir, block, &instruction);
    else
        mir_append(mir, block, &instruction);
}

static void spill(struct scan *s, struct mir *mir)
{
    for (struct mir_block *block = mir->blocks; block < mir->blocks + mir->block_count; block++) {
        struct mir_block old = mir_take_block(block);
        for (size_t i = 0; i < old.count; i++)
            append_with_spills(s, mir, block, old.instructions[i]);
        mir_free_block(&old);
    }
    mir_free_block(&s->recipes);
}

/* Returns whether another round is needed. */
static bool allocate_or_spill(struct mir *mir, bool only_thin_out, struct scratch *scratch)
{
    struct sm86_liveness liveness;
    struct scan s = {.latest = MIR_PREDICATES - 1, .may_recompute = only_thin_out};
    s.candidates = SCRATCH_NEW(scratch, struct candidate, mir->unit_count);
    s.assigned = SCRATCH_NEW(scratch, uint32_t, mir->unit_count);
    s.starting = SCRATCH_NEW(scratch, uint32_t, 2 * mir_instruction_count(mir));
    if (!sm86_find_live_ranges(&liveness, mir, scratch)) {
        mir->out_of_memory = true;
        return false;
    }
    list_candidates(&s, mir, &liveness);
    for (uint32_t position = 0; position < liveness.positions; position++)
        for (uint32_t unit = s.starting[position]; unit; unit = s.candidates[unit].next)
            assign(&s, unit, position);
    if (s.spills)
        spill(&s, mir);
    else if (!only_thin_out)
        mir_rename(mir, s.assigned);
    return s.spills && !mir->out_of_memory;
}

static sm86t_status run_rounds(struct mir *mir, bool only_thin_out)
{
    for (bool again = true; again;) {
        struct scratch scratch = {0};
        again = allocate_or_spill(mir, only_thin_out, &scratch);
        scratch_free(&scratch);
    }
    return mir_status(mir);
}

sm86t_status sm86_thin_out_predicates(struct mir *mir)
{
    return run_rounds(mir, true);
}

sm86t_status sm86_allocate_predicates(struct mir *mir)
{
    return run_rounds(mir, false);
}
