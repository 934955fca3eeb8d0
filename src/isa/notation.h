/* The shorthand in which the forms_*.c files write their rows. A macro for an operand takes further
 * members of struct isa_part, or PLAIN. */
#ifndef ISA_NOTATION_H
#define ISA_NOTATION_H

#include "isa/form.h"

/* clang-format off */
#define PARTS(...) ((const struct isa_part[]){__VA_ARGS__, {PART_END}})
#define NO_PARTS ((const struct isa_part[]){{PART_END}})
#define CHOICES(...) ((const struct isa_choice[]){__VA_ARGS__, {0}})
#define ONE_OF(value) (UINT64_C(1) << (value))
#define TYPE(name) ONE_OF(ISA_TYPE_##name)
#define MODE(name) ONE_OF(ISA_MODE_##name)

/* Which of b and c may be something other than a register. */
enum {
    VARY_B = 1 << LAYOUT_RR | 1 << LAYOUT_IR | 1 << LAYOUT_CR | 1 << LAYOUT_UR,
    VARY_C = 1 << LAYOUT_RR | 1 << LAYOUT_RI | 1 << LAYOUT_RC | 1 << LAYOUT_RU,
    VARY_EITHER = VARY_B | VARY_C,
    IMMEDIATE_B = 1 << LAYOUT_RR | 1 << LAYOUT_IR,
    IMMEDIATE_EITHER = IMMEDIATE_B | 1 << LAYOUT_RI,
    VARY_B_BUT_IMMEDIATE = VARY_B & ~(1 << LAYOUT_IR),
    REGISTERS_ONLY = 1 << LAYOUT_RR,
    NO_LAYOUTS = 0
};

/* Modifiers. */
#define TEXT(words) {PART_FIXED, .text = (words)}
#define FIXED(where, value) {PART_FIXED, (where), .code = (value)}
#define FLAG(name, where, words) {PART_FLAG, (where), (words), .member = MEMBER(name)}
#define NUMBER(name, where) {PART_NUMBER, (where), .member = MEMBER(name)}
#define CHOICE(name, where, list) CHOICE_AMONG(name, where, list, 0)
#define CHOICE_AMONG(name, where, list, mask) \
    {PART_CHOICE, (where), .member = MEMBER(name), .choices = (list), .only = (mask)}
#define CHOICE_OF_TWO(name, second, where, list, mask) \
    {PART_CHOICE, (where), .member = MEMBER(name), .second_member = MEMBER(second), \
     .choices = (list), .only = (mask)}
/* A modifier that has one value in this form. */
#define ALWAYS(name, value, where, bits, words) CHOICE(name, where, CHOICES({value, bits, words}))

/* Operands. */
#define PLAIN .code = 0
#define OPERAND(name, what, where, ...) \
    {PART_OPERAND, (where), .slot = ISA_SLOT_##name, .kind = ISA_KIND_##what, __VA_ARGS__}
#define SOURCE(name, place, ...) \
    {PART_OPERAND, .slot = ISA_SLOT_##name, .floating = FLOATING_##place, __VA_ARGS__}

#define REG_D(...) OPERAND(D, REGISTER, FIELD_D, __VA_ARGS__)
#define REG_A(...) OPERAND(A, REGISTER, FIELD_A, .reuse = 1, .negate = FIELD_A_NEGATE, \
                           .absolute = FIELD_A_ABSOLUTE, __VA_ARGS__)
#define REG_B(...) OPERAND(B, REGISTER, FIELD_WIDE, __VA_ARGS__)
#define REG_C(...) OPERAND(C, REGISTER, FIELD_NARROW, __VA_ARGS__)
#define SRC_B(...) SOURCE(B, B, .reuse = 2, __VA_ARGS__)
#define SRC_C(...) SOURCE(C, C, .reuse = 4, __VA_ARGS__)
#define RESULT REG_D(.traits = TRAIT_OPTIONAL)
#define WIDE_RESULT(rule) REG_D(.traits = TRAIT_OPTIONAL, .width = (rule))
#define UNIFORM_RESULT(...) OPERAND(D, UNIFORM, FIELD_D, __VA_ARGS__)

#define PU(more) OPERAND(PU, PREDICATE, FIELD_PU, .traits = TRAIT_OPTIONAL | (more))
#define PV(more) OPERAND(PV, PREDICATE, FIELD_PV, .traits = TRAIT_OPTIONAL | (more))
#define PREDICATE_IN(name, place, more, flag) \
    OPERAND(name, PREDICATE, FIELD_##place, .negate = FIELD_##place##_NOT, .needs = (flag), \
            .traits = TRAIT_OPTIONAL | TRAIT_NEGATES | (more))
#define PP(more) PREDICATE_IN(PP, PP, more, 0)
#define CARRY_IN(name) PREDICATE_IN(name, name, TRAIT_IDLE_FALSE, MEMBER(extended))
/* clang-format on */

enum {
    SHOWN = 0,
    UNUSED = TRAIT_OPTIONAL | TRAIT_PINNED | TRAIT_HIDDEN,
    SIGNS = TRAIT_NEGATES | TRAIT_ABSOLUTE
};

/* Lists that several families use. */
extern const struct isa_choice isa_roundings[], isa_combinations[], isa_signednesses[],
    isa_byte_selectors[];

#define ROUNDING CHOICE(rounding, FIELD_ROUNDING, isa_roundings)
#define FTZ FLAG(ftz, FIELD_FTZ, ".FTZ")

#endif
