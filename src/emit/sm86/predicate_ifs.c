/* Turns short ifs into guarded instructions, and joins the blocks around them. It follows register
 * allocation, which therefore never meets a value that is written in only some lanes. */
#include "emit/sm86/passes.h"

enum {
    MOST_GUARDED = 10 /* a branch and the rejoining after it cost about this much */
};

static size_t body_length(const struct mir_block *arm)
{
    return arm->count - (mir_branch(arm) != NULL);
}

static bool can_guard(const struct mir_block *arm, uint32_t condition)
{
    for (size_t i = 0; i < body_length(arm); i++) {
        const struct mir_instruction *instruction = &arm->instructions[i];
        if (mir_is_guarded(instruction) || instruction->pu.unit == condition ||
            (instruction->observes & MIR_ACTIVE_LANES) || instruction->opcode == ISA_LDGDEPBAR ||
            mir_class(instruction) == ISA_CLASS_CONTROL)
            return false;
    }
    return true;
}

/* If `head` ends in a branch over short arms from block `first` on, how many they are; else 0. */
static uint32_t count_short_arms(const struct mir *mir, const struct mir_block *head,
                                 uint32_t first)
{
    const struct mir_instruction *branch = mir_branch(head);
    if (!branch || !branch->guard.unit || branch->a.value != first + 1)
        return 0;
    const struct mir_block *arms = &mir->blocks[first];
    const struct mir_instruction *skip = mir_branch(&arms[0]);
    if (skip && (mir_is_guarded(skip) || skip->a.value != first + 2 || mir_branch(&arms[1])))
        return 0;
    size_t length = body_length(&arms[0]) + (skip ? arms[1].count : 0);
    bool fits = length <= MOST_GUARDED && can_guard(&arms[0], branch->guard.unit) &&
                (!skip || can_guard(&arms[1], branch->guard.unit));
    return fits ? 1 + (skip != NULL) : 0;
}

static void absorb(struct mir *mir, struct mir_block *head, struct mir_block *block, size_t count,
                   const struct mir_operand *guard)
{
    struct mir_block old = mir_take_block(block);
    for (size_t i = 0; i < count; i++) {
        if (guard)
            old.instructions[i].guard = *guard;
        if (old.instructions[i].opcode != ISA_BSYNC)
            mir_append(mir, head, &old.instructions[i]);
    }
    mir_free_block(&old);
}

static void flatten(struct mir *mir, struct mir_block *head, uint32_t first, uint32_t arms)
{
    struct mir_operand guard = head->instructions[--head->count].guard;
    uint32_t join = first + arms;
    bool rejoins = mir->blocks[join].count && mir->blocks[join].instructions[0].opcode == ISA_BSYNC;
    for (size_t i = head->count; rejoins && i-- > 0;) {
        rejoins = head->instructions[i].opcode != ISA_BSSY;
        if (!rejoins)
            head->instructions[i].opcode = ISA_NOP;
    }
    for (uint32_t arm = first; arm < join; arm++) {
        guard = mir_negated(guard);
        absorb(mir, head, &mir->blocks[arm], body_length(&mir->blocks[arm]), &guard);
    }
    absorb(mir, head, &mir->blocks[join], mir->blocks[join].count, NULL);
    head->needs_schedule = true;
}

sm86t_status sm86_predicate_ifs(struct mir *mir)
{
    struct scratch scratch = {0};
    uint32_t *renumbered = SCRATCH_NEW(&scratch, uint32_t, mir->block_count);
    if (!renumbered)
        return failure_out_of_memory();
    uint32_t kept = 0;
    for (uint32_t next = 0; next < mir->block_count;) {
        renumbered[next] = kept;
        struct mir_block head = mir_take_block(&mir->blocks[next++]);
        for (uint32_t arms; (arms = count_short_arms(mir, &head, next)) != 0; next += arms + 1)
            flatten(mir, &head, next, arms);
        mir->blocks[kept++] = head;
    }
    mir->block_count = kept;
    mir_drop_nops(mir);
    mir_retarget(mir, renumbered);
    scratch_free(&scratch);
    return mir_status(mir);
}
