/* The encoding table. A form is one way to write an opcode: a list of parts, in the order of its
 * text. The encoder, the decoder and the disassembler all walk the same list. */
#ifndef ISA_FORM_H
#define ISA_FORM_H

#include "isa/fields.h"

#include <stddef.h>

/* One value of a modifier or a selector, its code in the word, and its text. A list ends with an
 * entry that has no text. The first type in a list is the default. */
struct isa_choice {
    uint8_t value;
    uint8_t code;
    const char *text;
    uint8_t second_value; /* where one field holds two modifiers */
};

enum isa_part_kind {
    PART_END,
    PART_FIXED,  /* bits that never vary, or text that does not */
    PART_CHOICE, /* a modifier from a list */
    PART_FLAG,   /* a modifier of one bit */
    PART_ALIAS,  /* where a multiply-add is named for the simpler thing that it does */
    PART_NUMBER, /* a modifier that is printed among the operands */
    PART_OPERAND
};

/* How many 32-bit words an operand has. */
enum isa_width {
    WIDTH_ONE,
    WIDTH_PAIR,
    WIDTH_QUAD,
    WIDTH_OF_TYPE,
    WIDTH_OF_SOURCE_TYPE,
    WIDTH_OF_MATRICES,
    WIDTH_OF_MMA_A,
    WIDTH_OF_MMA_B,
    WIDTH_OF_MMA_SUMS
};

/* How a number is printed. */
enum isa_style {
    STYLE_UNSIGNED,
    STYLE_SIGNED,
    STYLE_F32,
    STYLE_F64,
    STYLE_HALVES,
    STYLE_OF_SOURCE_TYPE,
    STYLE_SCOREBOARD,
    STYLE_SCOREBOARDS, /* a mask of them */
    STYLE_ADDRESS      /* of a target: where it lands, not how far away that is */
};

/* The sources whose place and kind the layout decides. */
enum isa_floating {
    FLOATING_NOT,
    FLOATING_B,   /* wide, unless c is */
    FLOATING_C,   /* narrow, unless it is not a register */
    FLOATING_WIDE /* always wide */
};

enum isa_trait {
    TRAIT_NEGATES = 1 << 0,
    TRAIT_NEGATES_IF_WIDE = 1 << 1, /* limits TRAIT_NEGATES */
    TRAIT_INVERTS = 1 << 2,         /* `negate` is always ~x */
    TRAIT_ABSOLUTE = 1 << 3,
    TRAIT_LANES = 1 << 4,         /* packed halves, with a selector */
    TRAIT_NEGATED_LANE = 1 << 5,  /* which can negate the high lane */
    TRAIT_NARROW = 1 << 6,        /* has a selector if the source type is under 32 bits */
    TRAIT_OPTIONAL = 1 << 7,      /* may be left out, and is then idle: RZ, PT or zero */
    TRAIT_IDLE_FALSE = 1 << 8,    /* idle is !PT */
    TRAIT_IDLE_BYTE = 1 << 9,     /* as an immediate, idle is 0xff, and quiet */
    TRAIT_QUIET = 1 << 10,        /* not printed while idle */
    TRAIT_PINNED = 1 << 11,       /* must be idle */
    TRAIT_HIDDEN = 1 << 12,       /* never printed */
    TRAIT_NO_COMMA = 1 << 13,     /* follows the operand before it after a space */
    TRAIT_SIZED_BASE = 1 << 14,   /* an address whose base is printed with its size */
    TRAIT_LONG_UNIFORM = 1 << 15, /* an address whose uniform part is a pair */
    TRAIT_NEEDS_BASE = 1 << 16    /* an address that cannot use RZ or URZ */
};

/* A modifier's place in struct isa_modifiers, counted from 1 so that zero is "none". */
#define MEMBER(name) (offsetof(struct isa_modifiers, name) + 1)

struct isa_part {
    enum isa_part_kind part;
    enum isa_field field;
    const char *text; /* of an operand, what follows it */
    uint8_t code;     /* of fixed bits */

    /* Modifiers. */
    uint8_t member, second_member;
    const struct isa_choice *choices; /* of an operand, its selectors */
    uint64_t only;                    /* if not zero, a mask of the values allowed */

    /* Operands. */
    enum isa_slot slot;
    enum isa_kind kind;
    enum isa_floating floating;
    enum isa_width width;
    enum isa_style style;
    unsigned traits;
    uint8_t reuse; /* its bit in the control codes */
    uint8_t needs; /* a member: the operand is pinned and hidden unless that flag is set */
    enum isa_field negate, absolute, select;
    enum isa_field offset, uniform, shift; /* of an address or a constant */
};

/* What FIELD_LAYOUT says of b and c: register, immediate, constant or uniform. */
enum isa_layout {
    LAYOUT_RR = 1,
    LAYOUT_RI,
    LAYOUT_RC,
    LAYOUT_IR,
    LAYOUT_CR,
    LAYOUT_UR,
    LAYOUT_RU,
    LAYOUT_COUNT
};

struct isa_form {
    enum isa_opcode opcode;
    uint16_t code;   /* FIELD_OPCODE; with FIELD_LAYOUT above it, if there are no `layouts` */
    uint8_t layouts; /* a mask of those allowed */
    const struct isa_part *parts;
    bool uniform;     /* every register and predicate is a uniform one */
    const char *name; /* if it is not the opcode's */
};

/* Each family's forms end with one that has no parts. */
extern const struct isa_form isa_integer_forms[], isa_float_forms[], isa_conversion_forms[],
    isa_warp_forms[], isa_memory_forms[], isa_control_forms[];

/* Steps through every form. Start it zeroed; NULL follows the last. */
struct isa_form_cursor {
    size_t family, row;
};
const struct isa_form *isa_next_form(struct isa_form_cursor *cursor);
const struct isa_form *isa_next_form_of(struct isa_form_cursor *cursor, enum isa_opcode opcode);

/* A form, with its layout chosen. */
struct isa_variant {
    const struct isa_form *form;
    enum isa_layout layout;
};

bool isa_variant_exists(struct isa_variant variant);
bool isa_variant_sets_uniform_bit(struct isa_variant variant);

/* Of the source that a layout puts in the 32-bit field. */
enum isa_kind isa_wide_kind(enum isa_layout layout);

/* An operand's part, with all that the variant and the modifiers decide filled in. */
struct isa_part isa_resolve_operand(struct isa_variant variant, const struct isa_part *part,
                                    const struct isa_modifiers *modifiers);
extern const struct isa_part isa_guard_part;

int isa_operand_words(const struct isa_part *part, const struct isa_modifiers *modifiers);
struct isa_operand isa_idle_operand(const struct isa_part *part);
bool isa_operand_is_idle(const struct isa_part *part, const struct isa_operand *operand);
int isa_type_bits(enum isa_type type);

/* The part of a register field that a uniform register takes. */
enum isa_field isa_uniform_field(enum isa_field field);

enum {
    TARGET_UNIT_BYTES = 4
};

/* isa_reuse_bit for any register in that slot, without the cost of encoding an instruction. */
unsigned isa_reuse_bit_of(enum isa_opcode opcode, enum isa_slot slot);

/* NULL if it is not one of enum isa_special_register. */
const char *isa_special_name(int special);

/* The shifts of an address's base, by their codes. */
extern const uint8_t isa_address_shifts[4];

static inline uint8_t isa_member(const struct isa_modifiers *modifiers, int member)
{
    return member ? ((const uint8_t *)modifiers)[member - 1] : 0;
}

static inline void isa_set_member(struct isa_modifiers *modifiers, int member, uint8_t value)
{
    if (member)
        ((uint8_t *)modifiers)[member - 1] = value;
}

/* The choice that a part allows with this code, or with these values. NULL if there is none. */
const struct isa_choice *isa_choice_by_code(const struct isa_part *part, uint64_t code);
const struct isa_choice *isa_choice_by_value(const struct isa_part *part, uint8_t value,
                                             uint8_t second_value);

/* The outcome of encoding: the word, its variant, and the instruction with nothing left out. */
struct isa_encoding {
    struct isa_variant variant;
    struct isa_instruction complete;
    struct isa_word word;
    struct isa_word written; /* the bits that some field covers */
    int fields;
    uint8_t reuse_bits[ISA_SLOT_COUNT];
};

/* Why an instruction has no encoding. */
struct isa_refusal {
    const char *subject;
    const char *rule;
};

/* isa_encode, leaving the thread's message alone. */
bool isa_find_encoding(const struct isa_instruction *instruction, struct isa_encoding *out,
                       struct isa_refusal *refusal);

/* Every instruction has these in the same place. */
struct isa_control isa_control_of(struct isa_word word);

#endif
