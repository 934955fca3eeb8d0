/* From a struct to a word: the first form that takes every operand and modifier wins. */
#include "isa/form.h"

#include "isa/cubin.h"

#include <string.h>

enum {
    WORD_BYTES = 4
};

/* One try at one variant. After a refusal, further writes do nothing. */
struct attempt {
    struct isa_encoding encoding;
    struct isa_modifiers unplaced; /* those that no part has taken yet */
    unsigned placed_slots;
    const char *subject;
    struct isa_refusal refusal;
    int progress; /* the attempt that gets furthest explains a failure best */
};

static const char *const slot_names[ISA_SLOT_COUNT] = {
    "operand d",  "operand pu", "operand pv", "operand a",      "operand b", "operand c",
    "operand pp", "operand pq", "operand pr", "the descriptor", "the guard",
};

static void require(struct attempt *attempt, bool holds, const char *rule)
{
    if (attempt->refusal.rule)
        return;
    if (holds)
        attempt->progress++;
    else
        attempt->refusal = (struct isa_refusal){attempt->subject, rule};
}

/* FIELD_NONE holds only zero, which refuses whatever a form has no room for. */
static void put(struct attempt *attempt, enum isa_field field, uint64_t value)
{
    struct isa_encoding *encoding = &attempt->encoding;
    if (attempt->refusal.rule)
        return;
    if (field == FIELD_NONE) {
        require(attempt, value == 0, "has a part that this opcode cannot hold");
        return;
    }
    isa_all_bits covered = isa_field_place(field, UINT64_MAX);
    isa_all_bits placed = isa_field_place(field, value);
    isa_all_bits word = isa_bits_of(encoding->word);
    isa_all_bits written = isa_bits_of(encoding->written);
    require(attempt, value >> isa_field_width(field) == 0, "overflows its field");
    require(attempt, !(written & covered) || (word & covered) == (placed & written),
            "differs from another that shares its field");
    encoding->word = isa_word_of((word & ~covered) | placed);
    encoding->written = isa_word_of(written | covered);
    encoding->fields++;
}

static void put_signed(struct attempt *attempt, enum isa_field field, int64_t value)
{
    int64_t span = INT64_C(1) << isa_field_width(field);
    require(attempt, value == 0 || (value >= -span / 2 && value < span / 2), "overflows its field");
    put(attempt, field, (uint64_t)value & (uint64_t)(span - 1));
}

static void put_modifier(struct attempt *attempt, const struct isa_part *part)
{
    struct isa_modifiers *modifiers = &attempt->encoding.complete.modifiers;
    uint8_t value = isa_member(modifiers, part->member);
    attempt->subject = "a modifier";
    isa_set_member(&attempt->unplaced, part->member, 0);
    isa_set_member(&attempt->unplaced, part->second_member, 0);
    if (part->part != PART_CHOICE) {
        put(attempt, part->field, value);
        return;
    }
    const struct isa_choice *choice =
        isa_choice_by_value(part, value, isa_member(modifiers, part->second_member));
    require(attempt, choice, "has a value that this opcode does not take");
    if (choice) {
        isa_set_member(modifiers, part->member, choice->value);
        put(attempt, part->field, choice->code);
    }
}

static void put_registers(struct attempt *attempt, enum isa_field field, int first, int count)
{
    int zero_register = (1 << isa_field_width(field)) - 1;
    put(attempt, field, first);
    if (count > 1 && first != zero_register) {
        require(attempt, first % count == 0, "is a misaligned group of registers");
        require(attempt, first + count <= zero_register, "runs past the last register");
    }
}

/* The registers that an address or a constant adds to its offset. */
static void put_base(struct attempt *attempt, const struct isa_part *part,
                     struct isa_operand *operand, int words)
{
    if (part->field)
        put_registers(attempt, part->field, operand->index, words);
    else
        require(attempt, operand->index == ISA_RZ, "cannot be indexed by a register");
    require(attempt, operand->has_uniform == (part->uniform != FIELD_NONE),
            operand->has_uniform ? "cannot add a uniform register" : "needs a uniform register");
    if (part->uniform) {
        operand->uniform_count = part->traits & TRAIT_LONG_UNIFORM ? 2 : 1;
        put_registers(attempt, isa_uniform_field(part->uniform), operand->uniform,
                      operand->uniform_count);
    }
}

static void put_constant(struct attempt *attempt, const struct isa_part *part,
                         struct isa_operand *operand)
{
    bool is_load = part->offset != FIELD_NONE;
    put_base(attempt, part, operand, 1);
    require(attempt, operand->bank < CUBIN_CONSTANT_BANKS,
            "names a constant bank that does not exist");
    require(attempt, is_load || operand->value % WORD_BYTES == 0, "is a misaligned constant");
    put(attempt, FIELD_CONSTANT_BANK, operand->bank);
    /* Only an offset from a register can be negative. */
    if (operand->index != ISA_RZ || operand->has_uniform)
        put_signed(attempt, FIELD_CONSTANT_OFFSET, operand->value);
    else
        put(attempt, FIELD_CONSTANT_OFFSET, operand->value);
}

static void put_address(struct attempt *attempt, const struct isa_part *part,
                        struct isa_operand *operand)
{
    const uint8_t *shift = memchr(isa_address_shifts, operand->shift, sizeof isa_address_shifts);
    put_base(attempt, part, operand, operand->count);
    bool names_zero = operand->index == ISA_RZ || operand->uniform == ISA_URZ;
    require(attempt, !names_zero || !(part->traits & TRAIT_NEEDS_BASE), "cannot use RZ or URZ");
    put_signed(attempt, part->offset, operand->value);
    require(attempt, shift, "has a shift other than 0, 2, 3 or 4");
    if (shift)
        put(attempt, part->shift, shift - isa_address_shifts);
}

static void put_selector(struct attempt *attempt, const struct isa_part *part, uint8_t select)
{
    if (!part->select) {
        put(attempt, FIELD_NONE, select);
        return;
    }
    const struct isa_choice *choice = isa_choice_by_value(part, select, 0);
    require(attempt, choice, "has a selector that this opcode does not take");
    if (choice)
        put(attempt, part->select, choice->code);
}

static void put_value(struct attempt *attempt, const struct isa_part *part,
                      struct isa_operand *operand)
{
    switch (part->kind) {
    case ISA_KIND_IMMEDIATE:
        require(attempt, !(part->traits & TRAIT_NARROW && part->choices),
                "cannot be an immediate of a narrow type");
        require(attempt,
                part->style != STYLE_SCOREBOARD || operand->value < ISA_SCOREBOARD_BARRIERS,
                "names a barrier that does not exist");
        put(attempt, part->field, operand->value);
        break;
    case ISA_KIND_CONSTANT:
        put_constant(attempt, part, operand);
        break;
    case ISA_KIND_ADDRESS:
        put_address(attempt, part, operand);
        break;
    case ISA_KIND_TARGET:
        require(attempt, operand->value % ISA_INSTRUCTION_BYTES == 0, "is not at an instruction");
        if (part->style == STYLE_UNSIGNED)
            put(attempt, part->field, operand->value / TARGET_UNIT_BYTES);
        else
            put_signed(attempt, part->field, operand->value / TARGET_UNIT_BYTES);
        break;
    case ISA_KIND_SPECIAL:
        require(attempt, isa_special_name(operand->index), "is not a known special register");
        put(attempt, part->field, operand->index);
        break;
    default:
        put_registers(attempt, part->field, operand->index, operand->count);
    }
}

static void put_operand(struct attempt *attempt, const struct isa_part *row)
{
    struct isa_instruction *complete = &attempt->encoding.complete;
    struct isa_part part =
        isa_resolve_operand(attempt->encoding.variant, row, &complete->modifiers);
    struct isa_operand *operand = &complete->operands[part.slot];
    attempt->subject = slot_names[part.slot];
    attempt->placed_slots |= 1U << part.slot;
    if (operand->kind == ISA_KIND_NONE && part.traits & TRAIT_OPTIONAL)
        *operand = isa_idle_operand(&part);
    require(attempt, operand->kind == part.kind,
            operand->kind ? "is of a kind that no form takes there" : "is missing");
    if (attempt->refusal.rule)
        return;

    int words = isa_operand_words(&part, &complete->modifiers);
    require(attempt, operand->count == 0 || operand->count == words, "has the wrong width");
    operand->count = words;
    attempt->encoding.reuse_bits[part.slot] = part.reuse;
    require(attempt, !(part.traits & TRAIT_PINNED) || isa_operand_is_idle(&part, operand),
            "has no use with these modifiers");
    put_value(attempt, &part, operand);
    put(attempt, part.negate, operand->negate);
    put(attempt, part.absolute, operand->absolute);
    put_selector(attempt, &part, operand->select);
}

static bool is_barrier(uint8_t barrier)
{
    return barrier < ISA_SCOREBOARD_BARRIERS || barrier == ISA_NO_BARRIER;
}

static bool can_set_write_barrier(const struct isa_instruction *instruction)
{
    enum isa_class class = isa_class_of(instruction);
    if (!isa_has_variable_latency(class))
        return class != ISA_CLASS_CONTROL;
    if (instruction->opcode == ISA_LDGSTS || instruction->opcode == ISA_LDGDEPBAR)
        return true;
    return instruction->pu.kind ||
           (instruction->d.kind && instruction->d.kind != ISA_KIND_CONVERGENCE_BARRIER);
}

static bool can_set_read_barrier(const struct isa_instruction *instruction)
{
    if (isa_class_of(instruction) == ISA_CLASS_CONTROL)
        return instruction->opcode == ISA_BAR;
    return instruction->a.kind != ISA_KIND_CONVERGENCE_BARRIER &&
           instruction->modifiers.mode != ISA_MODE_CACHE_INVALIDATE_ALL;
}

static void put_control(struct attempt *attempt)
{
    const struct isa_instruction *instruction = &attempt->encoding.complete;
    const struct isa_control *control = &instruction->control;
    unsigned reusable = 0;
    for (int slot = 0; slot < ISA_SLOT_COUNT; slot++)
        reusable |= attempt->encoding.reuse_bits[slot];
    attempt->subject = "a control code";
    require(attempt,
            control->yield || (control->stall && control->stall <= ISA_LONGEST_STALL_WITHOUT_YIELD),
            "asks for a stall of 0 or above 11 without yield");
    require(attempt, is_barrier(control->write_barrier) && is_barrier(control->read_barrier),
            "names a barrier that does not exist");
    require(attempt, !control->yield || !control->reuse, "asks for reuse together with yield");
    require(attempt, !(control->reuse & ~reusable), "asks to reuse a source that cannot be");
    require(attempt, control->write_barrier == ISA_NO_BARRIER || can_set_write_barrier(instruction),
            "sets a write barrier, which this opcode cannot");
    require(attempt, control->read_barrier == ISA_NO_BARRIER || can_set_read_barrier(instruction),
            "sets a read barrier, which this opcode cannot");
    put(attempt, FIELD_STALL, control->stall);
    put(attempt, FIELD_KEEP_WARP, !control->yield);
    put(attempt, FIELD_WRITE_BARRIER, control->write_barrier);
    put(attempt, FIELD_READ_BARRIER, control->read_barrier);
    put(attempt, FIELD_WAIT_MASK, control->wait_mask);
    put(attempt, FIELD_REUSE, control->reuse);
}

static void require_nothing_left(struct attempt *attempt)
{
    static const struct isa_modifiers none;
    attempt->subject = "a modifier";
    require(attempt, memcmp(&attempt->unplaced, &none, sizeof none) == 0,
            "is set that this opcode does not take");
    for (int slot = 0; slot < ISA_SLOT_COUNT; slot++) {
        attempt->subject = slot_names[slot];
        require(attempt,
                attempt->placed_slots >> slot & 1 ||
                    attempt->encoding.complete.operands[slot].kind == ISA_KIND_NONE,
                "is given, but this opcode has none");
    }
}

static void put_instruction(struct attempt *attempt)
{
    struct isa_variant variant = attempt->encoding.variant;
    put(attempt, FIELD_OPCODE, variant.form->code % (1U << isa_field_width(FIELD_OPCODE)));
    put(attempt, FIELD_LAYOUT, variant.layout);
    put_operand(attempt, &isa_guard_part);
    for (const struct isa_part *part = variant.form->parts; part->part; part++) {
        if (attempt->refusal.rule)
            return;
        if (part->part == PART_OPERAND)
            put_operand(attempt, part);
        else if (part->member)
            put_modifier(attempt, part);
        else
            put(attempt, part->field, part->code);
    }
    if (isa_variant_sets_uniform_bit(variant))
        put(attempt, FIELD_HAS_UNIFORM, 1);
    require_nothing_left(attempt);
    put_control(attempt);
}

static bool is_fixed(const struct isa_operand *operand)
{
    return operand->kind == ISA_KIND_IMMEDIATE || operand->kind == ISA_KIND_CONSTANT;
}

/* Whether a variant has room for the instruction's immediate or constant, if it has one. */
static bool is_likely(struct isa_variant variant, const struct isa_instruction *instruction)
{
    const struct isa_operand *wide = is_fixed(&instruction->b) ? &instruction->b : &instruction->c;
    return !variant.form->layouts || !is_fixed(wide) || isa_wide_kind(variant.layout) == wide->kind;
}

static bool try_variants(const struct isa_instruction *instruction, bool only_likely,
                         struct isa_encoding *out, struct isa_refusal *refusal)
{
    int furthest = -1;
    *refusal = (struct isa_refusal){"the opcode", "has no encoding"};
    struct isa_form_cursor cursor = {0};
    for (const struct isa_form *form; (form = isa_next_form_of(&cursor, instruction->opcode));) {
        for (struct isa_variant variant = {form, 0}; variant.layout < LAYOUT_COUNT;
             variant.layout++) {
            if (!isa_variant_exists(variant) || (only_likely && !is_likely(variant, instruction)))
                continue;
            struct attempt attempt = {{variant, *instruction}, instruction->modifiers};
            put_instruction(&attempt);
            if (!attempt.refusal.rule) {
                *out = attempt.encoding;
                return true;
            }
            if (attempt.progress > furthest) {
                furthest = attempt.progress;
                *refusal = attempt.refusal;
            }
        }
    }
    return false;
}

/* The likely variants come first, to save time. It takes them all to explain a refusal. */
bool isa_find_encoding(const struct isa_instruction *instruction, struct isa_encoding *out,
                       struct isa_refusal *refusal)
{
    return try_variants(instruction, true, out, refusal) ||
           try_variants(instruction, false, out, refusal);
}

unsigned isa_reuse_bit(const struct isa_instruction *instruction, enum isa_slot slot)
{
    struct isa_instruction plain = *instruction;
    plain.control = (struct isa_control){1, false, ISA_NO_BARRIER, ISA_NO_BARRIER};
    struct isa_encoding encoding;
    struct isa_refusal refusal;
    return isa_find_encoding(&plain, &encoding, &refusal) ? encoding.reuse_bits[slot] : 0;
}

static void add_to_tally(struct isa_tally *tally, const struct isa_encoding *encoding)
{
    /* The control codes always reach the high word. */
    uint32_t end = ISA_INSTRUCTION_BYTES * 8 - __builtin_clzll(encoding->written.high);
    tally->fields += encoding->fields;
    tally->bits += __builtin_popcountll(encoding->written.low);
    tally->bits += __builtin_popcountll(encoding->written.high);
    if (end > tally->highest_exclusive_bit)
        tally->highest_exclusive_bit = end;
}

sm86t_status isa_encode(const struct isa_instruction *instruction, struct isa_word *out,
                        struct isa_tally *tally)
{
    struct isa_encoding encoding;
    struct isa_refusal refusal;
    if (!isa_find_encoding(instruction, &encoding, &refusal))
        return failure(SM86T_ERROR_INVALID, "cannot encode %s: %s %s",
                       isa_opcode_name(instruction->opcode), refusal.subject, refusal.rule);
    *out = encoding.word;
    if (tally)
        add_to_tally(tally, &encoding);
    return SM86T_OK;
}
