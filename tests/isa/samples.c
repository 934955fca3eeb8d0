/* Makes instructions by walking the parts of each form. */
#include "isa/samples.h"

#include "isa/cubin.h"
#include "support/test.h"

enum {
    MOST_TRIES = 100000
};

static bool one_in(uint64_t *seed, int count)
{
    return random_between(seed, 1, count) == 1;
}

static uint64_t sample_bits(uint64_t *seed, int width)
{
    uint64_t all = (UINT64_C(1) << width) - 1;
    uint64_t power = width ? UINT64_C(1) << random_between(seed, 0, width - 1) : 0;
    uint64_t candidates[] = {0, 1, all, all, power, power - 1, -power, random_bits(seed)};
    return (one_in(seed, 2) ? random_bits(seed)
                            : candidates[random_between(seed, 0, COUNT_OF(candidates) - 1)]) &
           all;
}

static int64_t sample_signed(uint64_t *seed, enum isa_field field)
{
    struct isa_word word = {0};
    isa_field_set(&word, field, sample_bits(seed, isa_field_width(field)));
    return isa_field_get_signed(word, field);
}

static uint8_t sample_register(uint64_t *seed, enum isa_field field, int words)
{
    int width = isa_field_width(field);
    uint64_t index = sample_bits(seed, width);
    return index + 1 == UINT64_C(1) << width ? index : index / words * words;
}

static const struct isa_choice *sample_choice(uint64_t *seed, const struct isa_part *part)
{
    int count = 0;
    while (part->choices[count].text)
        count++;
    for (;;) {
        const struct isa_choice *choice = &part->choices[random_between(seed, 0, count - 1)];
        if (isa_choice_by_value(part, choice->value, choice->second_value))
            return choice;
    }
}

static void sample_base(uint64_t *seed, const struct isa_part *part, int words,
                        struct isa_operand *operand)
{
    operand->index = part->field ? sample_register(seed, part->field, words) : ISA_RZ;
    operand->has_uniform = part->uniform != FIELD_NONE;
    if (part->uniform) {
        operand->uniform_count = part->traits & TRAIT_LONG_UNIFORM ? 2 : 1;
        operand->uniform =
            sample_register(seed, isa_uniform_field(part->uniform), operand->uniform_count);
    }
}

static void sample_value(uint64_t *seed, const struct isa_part *part, struct isa_operand *operand)
{
    switch (part->kind) {
    case ISA_KIND_IMMEDIATE:
        operand->value = (int64_t)sample_bits(seed, isa_field_width(part->field));
        break;
    case ISA_KIND_CONSTANT:
        sample_base(seed, part, 1, operand);
        operand->bank = random_between(seed, 0, CUBIN_CONSTANT_BANKS - 1);
        operand->value = one_in(seed, 2)
                             ? sample_signed(seed, FIELD_CONSTANT_OFFSET)
                             : (int64_t)sample_bits(seed, isa_field_width(FIELD_CONSTANT_OFFSET));
        break;
    case ISA_KIND_ADDRESS:
        sample_base(seed, part, operand->count, operand);
        operand->value = sample_signed(seed, part->offset);
        operand->shift = isa_address_shifts[sample_bits(seed, isa_field_width(part->shift))];
        break;
    case ISA_KIND_TARGET:
        operand->value = sample_signed(seed, part->field) * TARGET_UNIT_BYTES /
                         ISA_INSTRUCTION_BYTES * ISA_INSTRUCTION_BYTES;
        break;
    default:
        operand->index = sample_register(seed, part->field, operand->count);
    }
}

static void sample_operand(uint64_t *seed, struct isa_variant variant, const struct isa_part *row,
                           struct isa_instruction *instruction)
{
    struct isa_part part = isa_resolve_operand(variant, row, &instruction->modifiers);
    struct isa_operand *operand = &instruction->operands[part.slot];
    *operand = isa_idle_operand(&part);
    operand->count = isa_operand_words(&part, &instruction->modifiers);
    if (part.traits & TRAIT_PINNED)
        return;
    sample_value(seed, &part, operand);
    operand->negate = part.negate && one_in(seed, 3);
    operand->absolute = part.absolute && one_in(seed, 3);
    if (part.select)
        operand->select = sample_choice(seed, &part)->value;
}

static void sample_modifier(uint64_t *seed, const struct isa_part *part,
                            struct isa_modifiers *modifiers)
{
    if (part->part == PART_CHOICE) {
        const struct isa_choice *choice = sample_choice(seed, part);
        isa_set_member(modifiers, part->member, choice->value);
        isa_set_member(modifiers, part->second_member, choice->second_value);
    } else {
        isa_set_member(modifiers, part->member,
                       random_between(seed, 0, (1 << isa_field_width(part->field)) - 1));
    }
}

static uint8_t sample_barrier(uint64_t *seed)
{
    return one_in(seed, 4) ? random_between(seed, 0, ISA_SCOREBOARD_BARRIERS - 1) : ISA_NO_BARRIER;
}

static struct isa_instruction sample_instruction(uint64_t *seed, struct isa_variant variant)
{
    struct isa_instruction instruction = {.opcode = variant.form->opcode};
    struct isa_control *control = &instruction.control;
    control->stall = random_between(seed, 0, ISA_LONGEST_STALL);
    control->yield = one_in(seed, 3);
    control->write_barrier = sample_barrier(seed);
    control->read_barrier = sample_barrier(seed);
    control->wait_mask = sample_bits(seed, ISA_SCOREBOARD_BARRIERS);
    control->reuse = one_in(seed, 2) ? sample_bits(seed, isa_field_width(FIELD_REUSE)) : 0;
    sample_operand(seed, variant, &isa_guard_part, &instruction);
    for (const struct isa_part *part = variant.form->parts; part->part; part++) {
        if (part->part == PART_OPERAND)
            sample_operand(seed, variant, part, &instruction);
        else if (part->member)
            sample_modifier(seed, part, &instruction.modifiers);
    }
    return instruction;
}

static struct isa_word sample_encodable(uint64_t *seed, struct isa_variant variant,
                                        struct isa_instruction *instruction)
{
    struct isa_encoding encoding = {0};
    struct isa_refusal refusal;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        *instruction = sample_instruction(seed, variant);
        if (isa_find_encoding(instruction, &encoding, &refusal) &&
            encoding.variant.form == variant.form && encoding.variant.layout == variant.layout)
            return encoding.word;
    }
    fail_msg("form 0x%x of %s is never chosen in layout %d", variant.form->code,
             isa_opcode_name(variant.form->opcode), variant.layout);
    return encoding.word;
}

void visit_samples(uint64_t seed, int count, sample_visitor *visit, void *context)
{
    struct isa_form_cursor cursor = {0};
    for (const struct isa_form *form; (form = isa_next_form(&cursor));) {
        for (struct isa_variant variant = {form, 0}; variant.layout < LAYOUT_COUNT;
             variant.layout++) {
            for (int i = 0; i < count && isa_variant_exists(variant); i++) {
                struct isa_instruction instruction;
                struct isa_word word = sample_encodable(&seed, variant, &instruction);
                visit(&instruction, word, context);
            }
        }
    }
}

struct isa_word with_bit_flipped(struct isa_word word, int bit)
{
    isa_field_set(&word, BIT(bit), !isa_field_get(word, BIT(bit)));
    return word;
}
