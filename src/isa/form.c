/* What the encoder, the decoder and the disassembler all need to know of a form. */
#include "isa/form.h"

#include "isa/notation.h"

enum {
    WORD_BITS = 32,
    WARP_LANES = 32,
    UNIFORM_INDEX_BITS = 6
};

const struct isa_part isa_guard_part = PREDICATE_IN(GUARD, GUARD, TRAIT_QUIET, 0);
const uint8_t isa_address_shifts[4] = {0, 2, 3, 4};

static const struct {
    enum isa_kind wide_kind;
    bool c_is_wide;
} layouts[LAYOUT_COUNT] = {
    [LAYOUT_RR] = {ISA_KIND_REGISTER, false}, [LAYOUT_RI] = {ISA_KIND_IMMEDIATE, true},
    [LAYOUT_RC] = {ISA_KIND_CONSTANT, true},  [LAYOUT_IR] = {ISA_KIND_IMMEDIATE, false},
    [LAYOUT_CR] = {ISA_KIND_CONSTANT, false}, [LAYOUT_UR] = {ISA_KIND_UNIFORM, false},
    [LAYOUT_RU] = {ISA_KIND_UNIFORM, true},
};

static const struct isa_choice lane_selectors[] = {
    {ISA_SELECT_WHOLE, 0, ""},
    {ISA_SELECT_F32, 1, ".F32"},
    {ISA_SELECT_H0_H0, 2, ".H0_H0"},
    {ISA_SELECT_H1_H1, 3, ".H1_H1"},
    {ISA_SELECT_H0_NEGATED_H1, 4, ".H0_NH1"},
    {0},
};

static const struct isa_choice half_selectors[] = {
    {ISA_SELECT_WHOLE, 0, ""},
    {ISA_SELECT_H1, 1, ".H1"},
    {0},
};

const struct isa_choice isa_byte_selectors[] = {
    {ISA_SELECT_WHOLE, 0, ""},
    {ISA_SELECT_B1, 1, ".B1"},
    {ISA_SELECT_B2, 2, ".B2"},
    {ISA_SELECT_B3, 3, ".B3"},
    {0},
};

static const struct isa_form *const families[] = {
    isa_integer_forms, isa_float_forms, isa_memory_forms,
    isa_control_forms, isa_warp_forms,  isa_conversion_forms,
};

const struct isa_form *isa_next_form(struct isa_form_cursor *cursor)
{
    for (; cursor->family < COUNT_OF(families); cursor->family++) {
        const struct isa_form *form = &families[cursor->family][cursor->row++];
        if (form->parts)
            return form;
        cursor->row = 0;
    }
    return NULL;
}

const struct isa_form *isa_next_form_of(struct isa_form_cursor *cursor, enum isa_opcode opcode)
{
    for (; cursor->family < COUNT_OF(families); cursor->family++, cursor->row = 0) {
        const struct isa_form *rows = families[cursor->family];
        for (size_t row = cursor->row; rows[row].parts; row++) {
            if (rows[row].opcode == opcode) {
                cursor->row = row + 1;
                return &rows[row];
            }
        }
    }
    return NULL;
}

bool isa_variant_exists(struct isa_variant variant)
{
    if (variant.form->layouts)
        return variant.form->layouts >> variant.layout & 1;
    return (int)variant.layout == variant.form->code >> isa_field_width(FIELD_OPCODE);
}

enum isa_kind isa_wide_kind(enum isa_layout layout)
{
    return layouts[layout].wide_kind;
}

bool isa_variant_sets_uniform_bit(struct isa_variant variant)
{
    return variant.form->layouts &&
           (variant.form->uniform || layouts[variant.layout].wide_kind == ISA_KIND_UNIFORM);
}

enum isa_field isa_uniform_field(enum isa_field field)
{
    return BITS(field & UINT8_MAX, UNIFORM_INDEX_BITS);
}

int isa_type_bits(enum isa_type type)
{
    static const uint8_t bits[ISA_TYPE_COUNT] = {
        [ISA_TYPE_U4] = 4,   [ISA_TYPE_S4] = 4,   [ISA_TYPE_U8] = 8,   [ISA_TYPE_S8] = 8,
        [ISA_TYPE_U16] = 16, [ISA_TYPE_S16] = 16, [ISA_TYPE_F16] = 16, [ISA_TYPE_BF16] = 16,
        [ISA_TYPE_U64] = 64, [ISA_TYPE_S64] = 64, [ISA_TYPE_F64] = 64, [ISA_TYPE_B128] = 128,
    };
    return type < ISA_TYPE_COUNT && bits[type] ? bits[type] : WORD_BITS;
}

static void place_wide(struct isa_part *part, enum isa_kind kind)
{
    part->kind = kind;
    if (kind == ISA_KIND_IMMEDIATE) {
        part->field = FIELD_IMMEDIATE;
        return;
    }
    part->field = kind == ISA_KIND_CONSTANT ? FIELD_NONE : FIELD_WIDE;
    part->negate = FIELD_WIDE_NEGATE;
    part->absolute = FIELD_WIDE_ABSOLUTE;
    part->select = part->traits & TRAIT_NEGATED_LANE ? FIELD_WIDE_FACTOR_SELECT : FIELD_WIDE_SELECT;
}

static void place_narrow(struct isa_part *part)
{
    bool halves = part->traits & TRAIT_LANES;
    part->kind = ISA_KIND_REGISTER;
    part->field = FIELD_NARROW;
    part->negate = halves ? FIELD_NARROW_HALF_NEGATE : FIELD_NARROW_NEGATE;
    if (part->traits & TRAIT_NEGATES_IF_WIDE)
        part->negate = FIELD_NONE;
    part->absolute = halves ? FIELD_NARROW_HALF_ABSOLUTE : FIELD_NARROW_ABSOLUTE;
    part->select =
        part->traits & TRAIT_NEGATED_LANE ? FIELD_NARROW_FACTOR_SELECT : FIELD_NARROW_HALF_SELECT;
}

static void place_source(struct isa_part *part, enum isa_layout layout)
{
    bool is_c = part->floating == FLOATING_C;
    if (part->floating == FLOATING_WIDE || is_c == layouts[layout].c_is_wide)
        place_wide(part, layouts[layout].wide_kind);
    else
        place_narrow(part);
}

static const struct isa_choice *selectors_of(const struct isa_part *part,
                                             const struct isa_modifiers *modifiers)
{
    if (part->traits & TRAIT_LANES)
        return modifiers->mma ? NULL : lane_selectors;
    if (!(part->traits & TRAIT_NARROW))
        return part->choices;
    int bits = isa_type_bits(modifiers->source_type ? modifiers->source_type : modifiers->type);
    if (bits >= WORD_BITS)
        return NULL;
    return bits == WORD_BITS / 2 ? half_selectors : isa_byte_selectors;
}

static bool has_reuse_cache(enum isa_opcode opcode)
{
    enum isa_class class = isa_opcode_class(opcode);
    return class == ISA_CLASS_FP64 ||
           (!isa_has_variable_latency(class) && class != ISA_CLASS_CONTROL);
}

unsigned isa_reuse_bit_of(enum isa_opcode opcode, enum isa_slot slot)
{
    struct isa_form_cursor cursor = {0};
    const struct isa_form *form = isa_next_form_of(&cursor, opcode);
    if (!form || !has_reuse_cache(opcode))
        return 0;
    for (const struct isa_part *part = form->parts; part->part; part++)
        if (part->part == PART_OPERAND && part->slot == slot)
            return part->traits & TRAIT_HIDDEN ? 0 : part->reuse;
    return 0;
}

struct isa_part isa_resolve_operand(struct isa_variant variant, const struct isa_part *part,
                                    const struct isa_modifiers *modifiers)
{
    struct isa_part resolved = *part;
    if (part->floating)
        place_source(&resolved, variant.layout);
    if (variant.form->uniform && resolved.kind == ISA_KIND_REGISTER)
        resolved.kind = ISA_KIND_UNIFORM;
    if (variant.form->uniform && resolved.kind == ISA_KIND_PREDICATE)
        resolved.kind = ISA_KIND_UNIFORM_PREDICATE;
    if (resolved.kind == ISA_KIND_UNIFORM)
        resolved.field = isa_uniform_field(resolved.field);
    if (part->needs && !isa_member(modifiers, part->needs))
        resolved.traits |= UNUSED;
    if (resolved.kind != ISA_KIND_REGISTER || resolved.traits & TRAIT_HIDDEN ||
        !has_reuse_cache(variant.form->opcode))
        resolved.reuse = 0;
    if (part->traits & TRAIT_IDLE_BYTE && resolved.kind == ISA_KIND_IMMEDIATE)
        resolved.traits |= TRAIT_QUIET;
    if (!(part->traits & TRAIT_NEGATES))
        resolved.negate = FIELD_NONE;
    if (!(part->traits & TRAIT_ABSOLUTE))
        resolved.absolute = FIELD_NONE;
    resolved.choices = selectors_of(part, modifiers);
    if (!resolved.choices)
        resolved.select = FIELD_NONE;
    return resolved;
}

/* The registers in which each lane holds its share of a matrix. */
static int fragment_words(int elements, enum isa_type type)
{
    int words = elements * isa_type_bits(type) / (WARP_LANES * WORD_BITS);
    return words ? words : 1;
}

int isa_operand_words(const struct isa_part *part, const struct isa_modifiers *modifiers)
{
    static const struct {
        uint8_t m, n, k;
    } shapes[] = {
        [ISA_SHAPE_16X8X4] = {16, 8, 4},   [ISA_SHAPE_16X8X8] = {16, 8, 8},
        [ISA_SHAPE_16X8X16] = {16, 8, 16}, [ISA_SHAPE_16X8X32] = {16, 8, 32},
        [ISA_SHAPE_16X8X64] = {16, 8, 64}, [ISA_SHAPE_8X8X16] = {8, 8, 16},
        [ISA_SHAPE_8X8X32] = {8, 8, 32},
    };
    size_t shape = modifiers->shape < COUNT_OF(shapes) ? modifiers->shape : ISA_SHAPE_NONE;
    bool integer_sums = isa_type_bits(modifiers->type) < WORD_BITS / 2;
    switch (part->width) {
    case WIDTH_ONE:
        break;
    case WIDTH_PAIR:
        return 2;
    case WIDTH_QUAD:
        return 4;
    case WIDTH_OF_TYPE:
        return fragment_words(WARP_LANES, modifiers->type);
    case WIDTH_OF_SOURCE_TYPE:
        return fragment_words(WARP_LANES, modifiers->source_type);
    case WIDTH_OF_MATRICES:
        return modifiers->matrices;
    case WIDTH_OF_MMA_A:
        return fragment_words(shapes[shape].m * shapes[shape].k, modifiers->source_type);
    case WIDTH_OF_MMA_B:
        return fragment_words(shapes[shape].k * shapes[shape].n, modifiers->source_type);
    case WIDTH_OF_MMA_SUMS:
        return fragment_words(shapes[shape].m * shapes[shape].n,
                              integer_sums ? ISA_TYPE_S32 : modifiers->type);
    }
    return 1;
}

struct isa_operand isa_idle_operand(const struct isa_part *part)
{
    static const uint8_t idle_index[ISA_KIND_TARGET + 1] = {
        [ISA_KIND_REGISTER] = ISA_RZ,  [ISA_KIND_UNIFORM] = ISA_URZ,
        [ISA_KIND_PREDICATE] = ISA_PT, [ISA_KIND_UNIFORM_PREDICATE] = ISA_PT,
        [ISA_KIND_ADDRESS] = ISA_RZ,
    };
    return (struct isa_operand){
        .kind = part->kind,
        .index = idle_index[part->kind],
        .negate = part->traits & TRAIT_IDLE_FALSE,
        .value = part->traits & TRAIT_IDLE_BYTE && part->kind == ISA_KIND_IMMEDIATE ? UINT8_MAX : 0,
    };
}

bool isa_operand_is_idle(const struct isa_part *part, const struct isa_operand *operand)
{
    struct isa_operand idle = isa_idle_operand(part);
    return operand->index == idle.index && operand->negate == idle.negate &&
           operand->value == idle.value;
}

static bool is_allowed(const struct isa_part *part, const struct isa_choice *choice)
{
    return !part->only || part->only >> choice->value & 1;
}

const struct isa_choice *isa_choice_by_code(const struct isa_part *part, uint64_t code)
{
    for (const struct isa_choice *choice = part->choices; choice->text; choice++) {
        if (choice->code == code && is_allowed(part, choice))
            return choice;
    }
    return NULL;
}

const struct isa_choice *isa_choice_by_value(const struct isa_part *part, uint8_t value,
                                             uint8_t second_value)
{
    bool is_type = part->member == MEMBER(type) || part->member == MEMBER(source_type);
    if (is_type && value == ISA_TYPE_DEFAULT)
        value = part->choices[0].value;
    for (const struct isa_choice *choice = part->choices; choice->text; choice++) {
        if (choice->value == value && choice->second_value == second_value &&
            is_allowed(part, choice))
            return choice;
    }
    return NULL;
}
