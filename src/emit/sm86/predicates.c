/* Gives predicates their seven registers, by a linear scan. It runs before scheduling, so that no
 * order the scheduler picks can run out of them, and takes them in turn, so that it has room to
 * overlap. When there are too many, the longest-lived are kept in ordinary registers. */
#include "emit/sm86/passes.h"

struct candidate {
    uint32_t end;
    uint32_t next; /* that starts at the same position */
    bool spilled;
    uint32_t keeper; /* the register that holds it, if it is spilled */
};

struct scan {
    struct candidate *candidates; /* by unit */
    uint32_t *starting;           /* by position */
    uint32_t *assigned;           /* by unit */
    uint32_t holders[MIR_PREDICATES];
    int latest;
    bool spills;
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

/* The register that keeps a spilled predicate, which `operand` then ceases to name; or RZ. */
static struct mir_operand detach(struct scan *s, struct mir *mir, struct mir_operand *operand)
{
    struct candidate *candidate = &s->candidates[operand->unit];
    if (!candidate->spilled)
        return MIR_RZ;
    if (!candidate->keeper)
        candidate->keeper = mir_new_registers(mir, 1).unit;
    operand->unit = mir_new_predicate(mir).unit;
    return mir_register(candidate->keeper, 1);
}

static void append_with_spills(struct scan *s, struct mir *mir, struct mir_block *block,
                               struct mir_instruction instruction)
{
    for (int slot = ISA_SLOT_A; slot < ISA_SLOT_COUNT; slot++) {
        struct mir_operand keeper = detach(s, mir, &instruction.operands[slot]);
        if (keeper.unit)
            mir_append(mir, block,
                       &(struct mir_instruction){
                           ISA_ISETP, .modifiers.compare = ISA_COMPARE_NE,
                           .pu = mir_predicate(instruction.operands[slot].unit, false), .a = keeper,
                           .b = MIR_RZ, .pp = MIR_PT});
    }
    struct mir_operand keeper = detach(s, mir, &instruction.pu);
    mir_append(mir, block, &instruction);
    if (keeper.unit)
        mir_append(mir, block,
                   &(struct mir_instruction){ISA_SEL, .d = keeper, .a = MIR_RZ,
                                             .b = mir_immediate(1),
                                             .pp = mir_negated(instruction.pu)});
}

static void spill(struct scan *s, struct mir *mir)
{
    for (struct mir_block *block = mir->blocks; block < mir->blocks + mir->block_count; block++) {
        struct mir_block old = mir_take_block(block);
        for (size_t i = 0; i < old.count; i++)
            append_with_spills(s, mir, block, old.instructions[i]);
        mir_free_block(&old);
    }
}

/* Returns whether another round is needed. */
static bool allocate_or_spill(struct mir *mir, struct scratch *scratch)
{
    struct sm86_liveness liveness;
    struct scan s = {.latest = MIR_PREDICATES - 1};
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
    else
        mir_rename(mir, s.assigned);
    return s.spills && !mir->out_of_memory;
}

sm86t_status sm86_allocate_predicates(struct mir *mir)
{
    for (bool again = true; again;) {
        struct scratch scratch = {0};
        again = allocate_or_spill(mir, &scratch);
        scratch_free(&scratch);
    }
    return mir_status(mir);
}
