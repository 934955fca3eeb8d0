/* Building and querying the machine IR. */
#include "emit/sm86/mir.h"

#include "base/memory.h"

#define CLASS(name, class) ISA_CLASS_##class,
const uint8_t mir_classes[ISA_OPCODE_COUNT] = {ISA_OPCODES(CLASS)};

enum {
    ALL_THREE_TRUE = 0x80 /* a truth table */
};

sm86t_status mir_init(struct mir *mir)
{
    *mir = (struct mir){.unit_count = MIR_FIRST_VIRTUAL};
    if (!MEMORY_RESERVE(mir->units, mir->unit_capacity, MIR_FIRST_VIRTUAL))
        return failure_out_of_memory();
    for (int i = 0; i < MIR_PREDICATES; i++)
        mir->units[MIR_P0 + i].is_predicate = true;
    mir_add_block(mir, 0);
    return mir_status(mir);
}

void mir_free_block(struct mir_block *block)
{
    memory_free(block->instructions);
}

void mir_free(struct mir *mir)
{
    for (size_t i = 0; i < mir->block_count; i++)
        mir_free_block(&mir->blocks[i]);
    memory_free(mir->blocks);
    memory_free(mir->units);
    *mir = (struct mir){0};
}

sm86t_status mir_status(const struct mir *mir)
{
    return mir->out_of_memory ? failure_out_of_memory() : SM86T_OK;
}

static uint32_t new_group(struct mir *mir, int width, bool is_predicate)
{
    if (!MEMORY_RESERVE(mir->units, mir->unit_capacity, mir->unit_count + width)) {
        mir->out_of_memory = true;
        return 0;
    }
    for (int i = 0; i < width; i++)
        mir->units[mir->unit_count++] = (struct mir_unit){width, i, is_predicate};
    return mir->unit_count - width;
}

struct mir_operand mir_new_registers(struct mir *mir, int count)
{
    return mir_register(new_group(mir, count, false), count);
}

struct mir_operand mir_new_predicate(struct mir *mir)
{
    return mir_predicate(new_group(mir, 1, true), false);
}

void mir_add_block(struct mir *mir, uint32_t loop_depth)
{
    if (MEMORY_RESERVE(mir->blocks, mir->block_capacity, mir->block_count + 1))
        mir->blocks[mir->block_count++] =
            (struct mir_block){.loop_depth = loop_depth, .needs_schedule = true};
    else
        mir->out_of_memory = true;
}

void mir_append(struct mir *mir, struct mir_block *block, const struct mir_instruction *instruction)
{
    if (MEMORY_RESERVE(block->instructions, block->capacity, block->count + 1))
        block->instructions[block->count++] = *instruction;
    else
        mir->out_of_memory = true;
}

struct mir_block mir_take_block(struct mir_block *block)
{
    struct mir_block taken = *block;
    block->instructions = NULL;
    block->count = block->capacity = 0;
    return taken;
}

void mir_drop_nops(struct mir *mir)
{
    for (struct mir_block *block = mir->blocks; block < mir->blocks + mir->block_count; block++) {
        size_t kept = 0;
        for (size_t i = 0; i < block->count; i++)
            if (block->instructions[i].opcode != ISA_NOP)
                block->instructions[kept++] = block->instructions[i];
        block->count = kept;
    }
}

void mir_rename(struct mir *mir, const uint32_t *renamed)
{
    for (struct mir_block *block = mir->blocks; block < mir->blocks + mir->block_count; block++) {
        for (size_t i = 0; i < block->count; i++) {
            struct mir_instruction *instruction = &block->instructions[i];
            for (int slot = 0; slot < ISA_SLOT_COUNT; slot++)
                if (renamed[instruction->operands[slot].unit])
                    instruction->operands[slot].unit = renamed[instruction->operands[slot].unit];
            uint32_t source = mir_copy_source(instruction);
            if (source && source == mir_copy_target(instruction))
                instruction->opcode = ISA_NOP;
        }
    }
    mir_drop_nops(mir);
}

struct mir_instruction mir_copy(struct mir_operand to, struct mir_operand from)
{
    if (to.kind == ISA_KIND_PREDICATE)
        return (struct mir_instruction){ISA_PLOP3,    .modifiers.table = ALL_THREE_TRUE,
                                        .pu = to,     .pp = from,
                                        .pq = MIR_PT, .pr = MIR_PT};
    return (struct mir_instruction){ISA_MOV, .d = to, .b = from};
}

uint32_t mir_copy_source(const struct mir_instruction *instruction)
{
    if (instruction->opcode == ISA_MOV)
        return mir_is_guarded(instruction) ? 0 : instruction->b.unit;
    bool copies = instruction->opcode == ISA_PLOP3 && !mir_is_guarded(instruction) &&
                  instruction->modifiers.table == ALL_THREE_TRUE && !instruction->pp.negate &&
                  !instruction->pq.unit && !instruction->pq.negate && !instruction->pr.unit &&
                  !instruction->pr.negate;
    return copies ? instruction->pp.unit : 0;
}

uint32_t mir_copy_target(const struct mir_instruction *instruction)
{
    return instruction->opcode == ISA_MOV ? instruction->d.unit : instruction->pu.unit;
}

/* Appends to a list of `count`, and returns how many it then has. Every pass spends time here. */
static inline int list_slots(const struct mir_instruction *instruction, int first, int end,
                             bool written, struct mir_access *restrict list, int count)
{
#pragma GCC unroll 16
    for (int slot = first; slot < end; slot++) {
        const struct mir_operand *operand = &instruction->operands[slot];
        for (int i = 0; operand->unit && i < operand->count; i++)
            list[count++] = (struct mir_access){operand->unit + i, slot, written};
    }
    return count;
}

static void list_after(const struct mir_instruction *instruction, struct mir_accesses *out,
                       int count)
{
    count = list_slots(instruction, ISA_SLOT_A, ISA_SLOT_COUNT, false, out->list, count);
    out->count = list_slots(instruction, ISA_SLOT_D, ISA_SLOT_A, true, out->list, count);
}

void mir_list_accesses(const struct mir_instruction *instruction, struct mir_accesses *out)
{
    list_after(instruction, out, 0);
}

void mir_list_flow(const struct mir_instruction *instruction, struct mir_accesses *out)
{
    int count = 0;
    if (mir_is_guarded(instruction))
        count = list_slots(instruction, ISA_SLOT_D, ISA_SLOT_A, false, out->list, count);
    list_after(instruction, out, count);
}

struct mir_instruction *mir_branch(const struct mir_block *block)
{
    struct mir_instruction *last = block->count ? &block->instructions[block->count - 1] : NULL;
    return last && last->opcode == ISA_BRA ? last : NULL;
}

int mir_successors(const struct mir *mir, uint32_t block, uint32_t successors[2])
{
    const struct mir_instruction *branch = mir_branch(&mir->blocks[block]);
    int count = 0;
    if (block + 1 < mir->block_count && (!branch || mir_is_guarded(branch)))
        successors[count++] = block + 1;
    if (branch)
        successors[count++] = branch->a.value;
    return count;
}

size_t mir_instruction_count(const struct mir *mir)
{
    size_t count = 0;
    for (size_t i = 0; i < mir->block_count; i++)
        count += mir->blocks[i].count;
    return count;
}

void mir_retarget(struct mir *mir, const uint32_t *blocks)
{
    for (struct mir_block *block = mir->blocks; block < mir->blocks + mir->block_count; block++) {
        for (size_t i = 0; i < block->count; i++) {
            struct mir_operand *target = &block->instructions[i].a;
            if (target->kind == ISA_KIND_TARGET)
                target->value = blocks[target->value];
        }
    }
}
