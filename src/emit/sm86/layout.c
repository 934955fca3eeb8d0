/* From blocks to one run of instructions: real operands, branch offsets, and NOPs for long stalls.
 */
#include "emit/sm86/passes.h"

#include "base/memory.h"
#include "emit/sm86/latency.h"

enum {
    DESCRIPTOR_REGISTER = 4
};

static struct isa_operand real_operand(const struct mir_operand *operand)
{
    struct isa_operand real = {operand->kind, .count = operand->count, .select = operand->select,
                               .negate = operand->negate, .absolute = operand->absolute};
    switch (operand->kind) {
    case ISA_KIND_REGISTER:
    case ISA_KIND_ADDRESS:
    case ISA_KIND_CONSTANT:
        real.index = operand->unit ? operand->unit - MIR_R0 : ISA_RZ;
        real.value = (int32_t)operand->value;
        break;
    case ISA_KIND_PREDICATE:
        real.index = operand->unit ? operand->unit - MIR_P0 : ISA_PT;
        break;
    case ISA_KIND_UNIFORM:
        real.index = DESCRIPTOR_REGISTER;
        break;
    case ISA_KIND_SPECIAL:
    case ISA_KIND_CONVERGENCE_BARRIER:
        real.index = operand->value;
        break;
    default:
        real.value = operand->value;
    }
    return real;
}

static struct isa_control with_stall(struct isa_control control, int stall)
{
    control.stall = stall;
    control.yield = stall == 0 || (stall > SM86_LONGEST_STALL_KEPT && !control.reuse);
    return control;
}

/* ptxas gives ERRBAR a yield with a stall of zero. That may mean something to the hardware, so we
 * do the same, and leave the waiting to a NOP. */
static bool takes_no_stall(const struct mir_instruction *instruction)
{
    return instruction->opcode == ISA_ERRBAR;
}

static uint32_t nops_for(const struct mir_instruction *instruction)
{
    return (instruction->control.stall - 1) / ISA_LONGEST_STALL + takes_no_stall(instruction);
}

/* A NOP after a branch would not be on the path taken, so those go before it. */
static void place(struct sm86_code *code, const struct mir_instruction *instruction,
                  const uint32_t *starts)
{
    uint32_t nops = nops_for(instruction);
    uint32_t at = code->count + (instruction->opcode == ISA_BRA ? nops : 0);
    struct isa_control plain = {.write_barrier = ISA_NO_BARRIER, .read_barrier = ISA_NO_BARRIER};
    for (uint32_t i = 0; i <= nops; i++)
        code->instructions[code->count++] =
            (struct isa_instruction){ISA_NOP, with_stall(plain, ISA_LONGEST_STALL)};
    int rest = instruction->control.stall - (int)nops * ISA_LONGEST_STALL;
    int least = takes_no_stall(instruction) ? 0 : sm86_least_stall(instruction->opcode);
    struct isa_instruction *real = &code->instructions[at];
    *real = (struct isa_instruction){instruction->opcode,
                                     with_stall(instruction->control, rest > least ? rest : least),
                                     instruction->modifiers};
    for (int slot = 0; slot < ISA_SLOT_COUNT; slot++)
        if (instruction->operands[slot].kind != ISA_KIND_NONE)
            real->operands[slot] = real_operand(&instruction->operands[slot]);
    if (real->a.kind == ISA_KIND_TARGET) {
        /* Lanes rejoin after the BSYNC that starts the block. */
        int64_t target = starts[instruction->a.value] + (instruction->opcode == ISA_BSSY);
        real->a.value = (target - at - 1) * ISA_INSTRUCTION_BYTES;
    }
}

sm86t_status sm86_lay_out(struct sm86_code *code, const struct mir *mir)
{
    uint32_t *starts = MEMORY_NEW(uint32_t, mir->block_count);
    if (!starts)
        return failure_out_of_memory();
    uint32_t count = 0;
    for (size_t block = 0; block < mir->block_count; block++) {
        starts[block] = count;
        for (size_t i = 0; i < mir->blocks[block].count; i++)
            count += 1 + nops_for(&mir->blocks[block].instructions[i]);
    }
    *code = (struct sm86_code){MEMORY_NEW(struct isa_instruction, count)};
    for (size_t block = 0; code->instructions && block < mir->block_count; block++)
        for (size_t i = 0; i < mir->blocks[block].count; i++)
            place(code, &mir->blocks[block].instructions[i], starts);
    memory_free(starts);
    return code->instructions ? SM86T_OK : failure_out_of_memory();
}
