/* The latency tables, applied to instructions of the machine IR. */
#ifndef EMIT_SM86_HAZARD_H
#define EMIT_SM86_HAZARD_H

#include "emit/sm86/latency.h"
#include "emit/sm86/mir.h"

static inline struct sm86_cost hazard_cost(const struct mir_instruction *instruction)
{
    return sm86_cost_of(instruction->opcode, mir_class(instruction));
}

static inline enum sm86_storage hazard_storage(const struct mir_instruction *instruction, int slot)
{
    if (instruction->operands[slot].kind != ISA_KIND_PREDICATE)
        return SM86_REGISTER;
    bool steers = slot == ISA_SLOT_GUARD || instruction->opcode == ISA_VOTE ||
                  mir_class(instruction) >= ISA_CLASS_CONTROL;
    return steers ? SM86_STEERING_PREDICATE : SM86_PREDICATE;
}

/* The distance from an access of a unit by `first` to one in a slot of `second`. */
static inline int hazard_distance(enum isa_class first, bool first_writes,
                                  const struct mir_instruction *second, int slot)
{
    bool second_writes = slot < ISA_SLOT_A;
    if (!first_writes)
        return second_writes ? sm86_write_after_read(first, mir_class(second)) : 0;
    enum sm86_storage storage = hazard_storage(second, slot);
    return second_writes ? sm86_write_after_write(first, mir_class(second), storage)
                         : sm86_read_after_write(first, mir_class(second), storage);
}

#endif
