/* What can be told of an instruction without its encoding. */
#include "isa/form.h"

#define OPCODE_ROW(name, class) {#name, ISA_CLASS_##class},
static const struct {
    const char *name;
    enum isa_class class;
} opcodes[ISA_OPCODE_COUNT] = {ISA_OPCODES(OPCODE_ROW)};

const char *isa_opcode_name(enum isa_opcode opcode)
{
    return (unsigned)opcode < ISA_OPCODE_COUNT ? opcodes[opcode].name : "an unknown opcode";
}

enum isa_class isa_opcode_class(enum isa_opcode opcode)
{
    return opcodes[opcode].class;
}

const char *isa_special_name(int special)
{
    static const char *const names[UINT8_MAX + 1] = {
        [ISA_SR_LANE] = "SR_LANEID",
        [ISA_SR_VIRTUAL_ID] = "SR_VIRTID",
        [ISA_SR_THREAD_X] = "SR_TID.X",
        [ISA_SR_THREAD_Y] = "SR_TID.Y",
        [ISA_SR_THREAD_Z] = "SR_TID.Z",
        [ISA_SR_BLOCK_X] = "SR_CTAID.X",
        [ISA_SR_BLOCK_Y] = "SR_CTAID.Y",
        [ISA_SR_BLOCK_Z] = "SR_CTAID.Z",
        [ISA_SR_STACK_LIMIT] = "SR_LMEMHIOFF",
        [ISA_SR_LANES_EQ] = "SR_EQMASK",
        [ISA_SR_LANES_LT] = "SR_LTMASK",
        [ISA_SR_LANES_LE] = "SR_LEMASK",
        [ISA_SR_LANES_GT] = "SR_GTMASK",
        [ISA_SR_LANES_GE] = "SR_GEMASK",
        [ISA_SR_VIRTUAL_SM] = "SR_VIRTUALSMID",
        [ISA_SR_CLOCK_LOW] = "SR_CLOCKLO",
        [ISA_SR_CLOCK_HIGH] = "SR_CLOCKHI",
        [ISA_SR_TIMER_LOW] = "SR_GLOBALTIMERLO",
        [ISA_SR_TIMER_HIGH] = "SR_GLOBALTIMERHI",
        [ISA_SR_ZERO] = "SRZ",
    };
    return names[special];
}

struct access_list {
    struct isa_access *accesses;
    int count;
};

static void add_access(struct access_list *list, struct isa_access access)
{
    static const uint8_t first_absent[] = {
        [ISA_KIND_REGISTER] = ISA_RZ,
        [ISA_KIND_UNIFORM] = ISA_URZ,
        [ISA_KIND_PREDICATE] = ISA_PT,
        [ISA_KIND_UNIFORM_PREDICATE] = ISA_PT,
        [ISA_KIND_CONVERGENCE_BARRIER] = ISA_CONVERGENCE_BARRIERS,
    };
    if (access.kind >= COUNT_OF(first_absent) || access.first >= first_absent[access.kind] ||
        list->count == ISA_MOST_ACCESSES)
        return;
    access.count += !access.count;
    list->accesses[list->count++] = access;
}

static void add_operand(struct access_list *list, const struct isa_operand *operand,
                        enum isa_slot slot)
{
    struct isa_access access = {operand->kind, operand->index, operand->count, slot,
                                slot < ISA_SLOT_A};
    if (operand->kind == ISA_KIND_CONSTANT)
        access.count = 1;
    if (operand->kind == ISA_KIND_CONSTANT || operand->kind == ISA_KIND_ADDRESS)
        access.kind = ISA_KIND_REGISTER;
    add_access(list, access);
    if (operand->has_uniform)
        add_access(list, (struct isa_access){ISA_KIND_UNIFORM, operand->uniform,
                                             operand->uniform_count, slot, false});
}

/* The predicates that move to or from a register. A mask that is not known picks them all. */
static void add_masked_predicates(struct access_list *list, const struct isa_operand *mask,
                                  enum isa_kind kind, bool written)
{
    for (int predicate = 0; predicate < ISA_PT; predicate++) {
        if (mask->kind != ISA_KIND_IMMEDIATE || mask->value >> predicate & 1)
            add_access(list, (struct isa_access){kind, predicate, 1,
                                                 written ? ISA_SLOT_PU : ISA_SLOT_PP, written});
    }
}

int isa_list_accesses(const struct isa_instruction *instruction,
                      struct isa_access accesses[ISA_MOST_ACCESSES])
{
    struct access_list list = {accesses, 0};
    enum isa_opcode opcode = instruction->opcode;
    for (int slot = 0; slot < ISA_SLOT_COUNT; slot++)
        add_operand(&list, &instruction->operands[slot], slot);
    if (opcode == ISA_P2R || opcode == ISA_R2P)
        add_masked_predicates(&list, &instruction->b, ISA_KIND_PREDICATE, opcode == ISA_R2P);
    if (opcode == ISA_UP2UR || opcode == ISA_UR2UP)
        add_masked_predicates(&list, &instruction->b, ISA_KIND_UNIFORM_PREDICATE,
                              opcode == ISA_UR2UP);
    return list.count;
}
