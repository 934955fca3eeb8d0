/* Small passes over the machine IR. */
#include "emit/sm86/passes.h"

enum {
    COPY_SEPARATORS = 3
};

static void count_reads(const struct mir_instruction *instruction, uint32_t *reads, int change)
{
    struct mir_accesses accesses;
    mir_list_accesses(instruction, &accesses);
    for (int i = 0; i < accesses.count && !accesses.list[i].written; i++)
        reads[accesses.list[i].unit] += change;
}

static bool is_dead(const struct mir_instruction *instruction, const uint32_t *reads)
{
    for (int slot = ISA_SLOT_D; slot < ISA_SLOT_A; slot++)
        for (int i = 0; i < instruction->operands[slot].count; i++)
            if (reads[instruction->operands[slot].unit + i])
                return false;
    return !instruction->changes;
}

sm86t_status sm86_remove_dead_code(struct mir *mir)
{
    struct scratch scratch = {0};
    uint32_t *reads = SCRATCH_NEW(&scratch, uint32_t, mir->unit_count);
    if (!reads)
        return failure_out_of_memory();
    for (size_t block = 0; block < mir->block_count; block++)
        for (size_t i = 0; i < mir->blocks[block].count; i++)
            count_reads(&mir->blocks[block].instructions[i], reads, 1);
    for (size_t block = mir->block_count; block-- > 0;) {
        for (size_t i = mir->blocks[block].count; i-- > 0;) {
            struct mir_instruction *instruction = &mir->blocks[block].instructions[i];
            if (is_dead(instruction, reads)) {
                count_reads(instruction, reads, -1);
                instruction->opcode = ISA_NOP;
            }
        }
    }
    mir_drop_nops(mir);
    scratch_free(&scratch);
    return SM86T_OK;
}

struct known_constant {
    struct mir_operand constant;
    uint32_t since; /* it holds only if no paths have merged after this block */
};

static bool repeats_constant(struct known_constant *known,
                             const struct mir_instruction *instruction, uint32_t since)
{
    const struct mir_operand *source = &instruction->b;
    struct known_constant *target = &known[instruction->d.unit];
    bool sets_constant = instruction->opcode == ISA_MOV && !source->unit;
    if (sets_constant && target->since == since && target->constant.kind == source->kind &&
        target->constant.value == source->value)
        return true;
    for (int i = 0; i < instruction->d.count; i++)
        target[i] =
            (struct known_constant){sets_constant ? *source : (struct mir_operand){0}, since};
    return false;
}

/* A loop that may not run at all starts its sums twice: once for each way out. */
sm86t_status sm86_drop_repeated_constants(struct mir *mir)
{
    struct scratch scratch = {0};
    struct known_constant *known = SCRATCH_NEW(&scratch, struct known_constant, mir->unit_count);
    bool *is_target = SCRATCH_NEW(&scratch, bool, mir->block_count);
    bool ok = !scratch.failed;
    for (size_t block = 0; ok && block < mir->block_count; block++)
        if (mir_branch(&mir->blocks[block]))
            is_target[mir_branch(&mir->blocks[block])->a.value] = true;
    for (uint32_t block = 0, since = 0; ok && block < mir->block_count; block++) {
        since = is_target[block] ? block : since;
        for (size_t i = 0; i < mir->blocks[block].count; i++)
            if (repeats_constant(known, &mir->blocks[block].instructions[i], since))
                mir->blocks[block].instructions[i].opcode = ISA_NOP;
    }
    mir_drop_nops(mir);
    scratch_free(&scratch);
    return ok ? SM86T_OK : failure_out_of_memory();
}

static bool clears(const struct mir_instruction *instruction)
{
    return instruction->opcode == ISA_MOV && instruction->b.kind == ISA_KIND_REGISTER &&
           !instruction->b.unit;
}

/* CS2R clears an aligned pair at once. */
void sm86_pair_zeros(struct mir *mir)
{
    for (size_t block = 0; block < mir->block_count; block++) {
        for (size_t i = 1; i < mir->blocks[block].count; i++) {
            struct mir_instruction *second = &mir->blocks[block].instructions[i];
            struct mir_instruction *first = second - 1;
            if (!clears(first) || !clears(second) || second->d.unit != first->d.unit + 1 ||
                mir->units[second->d.unit].place % 2 == 0)
                continue;
            *first = (struct mir_instruction){ISA_CS2R, .d = mir_register(first->d.unit, 2),
                                              .a = {ISA_KIND_SPECIAL, .value = ISA_SR_ZERO}};
            second->opcode = ISA_NOP;
        }
    }
    mir_drop_nops(mir);
}

static bool precedes_separators(enum isa_opcode opcode)
{
    return opcode == ISA_LDS || opcode == ISA_STS || opcode == ISA_LDSM || opcode == ISA_BAR;
}

static bool has_async_copy(const struct mir_block *block)
{
    for (size_t i = 0; i < block->count; i++)
        if (block->instructions[i].opcode == ISA_LDGSTS)
            return true;
    return false;
}

/* ptxas puts three loads that never run between other shared-memory work and an async copy. It
 * looks like a fix for the hardware, so we do the same. */
sm86t_status sm86_separate_copies(struct mir *mir)
{
    for (struct mir_block *block = mir->blocks; block < mir->blocks + mir->block_count; block++) {
        if (!has_async_copy(block))
            continue;
        struct mir_block old = mir_take_block(block);
        bool needed = block != mir->blocks;
        for (size_t i = 0; i < old.count; i++) {
            const struct mir_instruction *next = &old.instructions[i];
            struct mir_instruction separator = {ISA_LDS, .cycle = next->cycle, .d = MIR_RZ,
                                                .a = {ISA_KIND_ADDRESS, 1},
                                                .guard = mir_negated(MIR_PT)};
            for (int k = 0; k < COPY_SEPARATORS && needed && next->opcode == ISA_LDGSTS; k++)
                mir_append(mir, block, &separator);
            needed = (needed && next->opcode != ISA_LDGSTS) || precedes_separators(next->opcode);
            mir_append(mir, block, next);
        }
        mir_free_block(&old);
    }
    return mir_status(mir);
}
