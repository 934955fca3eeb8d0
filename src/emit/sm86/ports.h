/* How arithmetic reads its sources. Registers lie in two banks, even and odd, and each bank gives
 * one a cycle. A source that the instruction before has kept in the reuse cache needs neither. */
#ifndef EMIT_SM86_PORTS_H
#define EMIT_SM86_PORTS_H

#include "emit/sm86/mir.h"

enum {
    PORT_BANKS = 2
};

static inline bool port_has_cache(const struct mir_instruction *instruction)
{
    enum isa_class class = mir_class(instruction);
    return (class == ISA_CLASS_ALU || class == ISA_CLASS_FMA || class == ISA_CLASS_TENSOR) &&
           !mir_is_guarded(instruction);
}

/* An immediate or a constant in c takes b's place in the word, and b then takes c's. */
static inline bool port_is_displaced(const struct mir_instruction *instruction, int slot)
{
    return slot == ISA_SLOT_B && instruction->c.kind != ISA_KIND_REGISTER &&
           instruction->c.kind != ISA_KIND_NONE;
}

/* Whether `first` may keep a source for `second`, which comes straight after it. What a kept value
 * outlives is not known, so it is kept for one instruction, and only if nothing can change it. */
static inline bool port_can_keep(const struct mir_instruction *first,
                                 const struct mir_instruction *second, int slot)
{
    const struct mir_operand *kept = &first->operands[slot];
    const struct mir_operand *wanted = &second->operands[slot];
    return kept->unit && kept->unit == wanted->unit && kept->count == wanted->count &&
           kept->kind == ISA_KIND_REGISTER && wanted->kind == ISA_KIND_REGISTER &&
           port_has_cache(first) && port_has_cache(second) &&
           (first->opcode == ISA_HMMA) == (second->opcode == ISA_HMMA) &&
           port_is_displaced(first, slot) == port_is_displaced(second, slot) &&
           !mir_overlap(&first->d, kept);
}

#endif
