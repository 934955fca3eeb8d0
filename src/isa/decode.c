/* From a word to a struct. Reading is lenient, and the encoder is the judge: a word is accepted
 * only if what was read encodes to the same bits. */
#include "isa/form.h"

#include <inttypes.h>

static int64_t read_number(struct isa_word word, enum isa_field field, bool is_signed)
{
    return is_signed ? isa_field_get_signed(word, field) : (int64_t)isa_field_get(word, field);
}

static void read_base(struct isa_word word, const struct isa_part *part,
                      struct isa_operand *operand)
{
    operand->index = part->field ? isa_field_get(word, part->field) : ISA_RZ;
    operand->has_uniform = part->uniform != FIELD_NONE;
    if (part->uniform)
        operand->uniform = isa_field_get(word, isa_uniform_field(part->uniform));
}

static void read_value(struct isa_word word, const struct isa_part *part,
                       struct isa_operand *operand)
{
    switch (part->kind) {
    case ISA_KIND_IMMEDIATE:
        operand->value = (int64_t)isa_field_get(word, part->field);
        break;
    case ISA_KIND_CONSTANT:
        read_base(word, part, operand);
        operand->bank = isa_field_get(word, FIELD_CONSTANT_BANK);
        operand->value = read_number(word, FIELD_CONSTANT_OFFSET,
                                     operand->index != ISA_RZ || operand->has_uniform);
        break;
    case ISA_KIND_ADDRESS:
        read_base(word, part, operand);
        operand->value = isa_field_get_signed(word, part->offset);
        operand->shift = isa_address_shifts[isa_field_get(word, part->shift)];
        break;
    case ISA_KIND_TARGET:
        operand->value =
            read_number(word, part->field, part->style != STYLE_UNSIGNED) * TARGET_UNIT_BYTES;
        break;
    default:
        operand->index = isa_field_get(word, part->field);
    }
}

static void read_operand(struct isa_word word, struct isa_variant variant,
                         const struct isa_part *row, struct isa_instruction *instruction)
{
    struct isa_part part = isa_resolve_operand(variant, row, &instruction->modifiers);
    struct isa_operand *operand = &instruction->operands[part.slot];
    operand->kind = part.kind;
    operand->count = isa_operand_words(&part, &instruction->modifiers);
    operand->negate = isa_field_get(word, part.negate);
    operand->absolute = isa_field_get(word, part.absolute);
    read_value(word, &part, operand);
    if (part.select) {
        const struct isa_choice *choice =
            isa_choice_by_code(&part, isa_field_get(word, part.select));
        operand->select = choice ? choice->value : ISA_SELECT_WHOLE;
    }
}

/* False if the bits rule this form out. */
static bool read_modifier(struct isa_word word, const struct isa_part *part,
                          struct isa_modifiers *modifiers)
{
    uint64_t code = isa_field_get(word, part->field);
    if (!part->member)
        return code == part->code;
    if (part->part != PART_CHOICE) {
        isa_set_member(modifiers, part->member, code);
        return true;
    }
    const struct isa_choice *choice = isa_choice_by_code(part, code);
    if (choice) {
        isa_set_member(modifiers, part->member, choice->value);
        isa_set_member(modifiers, part->second_member, choice->second_value);
    }
    return choice;
}

struct isa_control isa_control_of(struct isa_word word)
{
    return (struct isa_control){
        .stall = isa_field_get(word, FIELD_STALL),
        .yield = !isa_field_get(word, FIELD_KEEP_WARP),
        .write_barrier = isa_field_get(word, FIELD_WRITE_BARRIER),
        .read_barrier = isa_field_get(word, FIELD_READ_BARRIER),
        .wait_mask = isa_field_get(word, FIELD_WAIT_MASK),
        .reuse = isa_field_get(word, FIELD_REUSE),
    };
}

static bool read_instruction(struct isa_word word, struct isa_variant variant,
                             struct isa_instruction *out)
{
    *out = (struct isa_instruction){
        .opcode = variant.form->opcode,
        .control = isa_control_of(word),
    };
    read_operand(word, variant, &isa_guard_part, out);
    for (const struct isa_part *part = variant.form->parts; part->part; part++) {
        if (part->part == PART_OPERAND)
            read_operand(word, variant, part, out);
        else if (!read_modifier(word, part, &out->modifiers))
            return false;
    }
    return true;
}

static bool same_word(struct isa_word a, struct isa_word b)
{
    return a.low == b.low && a.high == b.high;
}

#define WORD_FORMAT "cannot decode 0x%016" PRIx64 "%016" PRIx64 ": "

sm86t_status isa_decode(struct isa_word word, struct isa_instruction *out)
{
    uint64_t code = isa_field_get(word, FIELD_OPCODE);
    uint64_t code_mask = (UINT64_C(1) << isa_field_width(FIELD_OPCODE)) - 1;
    struct isa_refusal best = {"it", "has a modifier or a bit that is not known"};
    const char *name = NULL;
    struct isa_form_cursor cursor = {0};
    for (const struct isa_form *form; (form = isa_next_form(&cursor));) {
        if ((form->code & code_mask) != code)
            continue;
        name = isa_opcode_name(form->opcode);
        struct isa_variant variant = {form, isa_field_get(word, FIELD_LAYOUT)};
        struct isa_instruction instruction;
        struct isa_encoding encoding;
        struct isa_refusal refusal;
        if (!isa_variant_exists(variant) || !read_instruction(word, variant, &instruction))
            continue;
        if (!isa_find_encoding(&instruction, &encoding, &refusal)) {
            best = refusal;
        } else if (same_word(encoding.word, word)) {
            *out = encoding.complete;
            return SM86T_OK;
        }
    }
    if (!name)
        return failure(SM86T_ERROR_INVALID, WORD_FORMAT "its opcode is not known", word.high,
                       word.low);
    return failure(SM86T_ERROR_INVALID, WORD_FORMAT "as %s, %s %s", word.high, word.low, name,
                   best.subject, best.rule);
}
