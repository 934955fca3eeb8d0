/* The disassembler. Its text is nvdisasm's, oddities included, so that the two can be compared. */
#include "isa/form.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

struct printer {
    char *text;
    int length;
    int operands; /* printed so far */
    uint64_t address;
    struct isa_variant variant;
    const struct isa_instruction *instruction;
};

struct float_format {
    int exponent_bits, fraction_bits;
};

static const struct float_format f16 = {5, 10}, bf16 = {8, 7}, f32 = {8, 23};
static const struct float_format f64_high_word = {11, 20};

static PRINTF_LIKE(2, 3) void print(struct printer *printer, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int added = vsnprintf(printer->text + printer->length, ISA_TEXT_BYTES - printer->length, format,
                          values);
    va_end(values);
    printer->length = (int)min_i64(printer->length + added, ISA_TEXT_BYTES - 1);
}

static void print_signed(struct printer *printer, int64_t value)
{
    print(printer, "%s0x%" PRIx64, value < 0 ? "-" : "", value < 0 ? -value : value);
}

static void print_float(struct printer *printer, uint32_t bits, struct float_format format)
{
    const double first_with_exponent = 1e9;
    uint32_t one = 1U << format.fraction_bits;
    uint32_t fraction = bits % one;
    int top_exponent = (1 << format.exponent_bits) - 1;
    int exponent = (int)(bits / one) & top_exponent;
    bool negative = bits >> (format.exponent_bits + format.fraction_bits) & 1;
    if (exponent == top_exponent) {
        const char *nan = fraction >= one / 2 ? "QNAN" : "SNAN";
        print(printer, "%c%s ", negative ? '-' : '+', fraction ? nan : "INF");
        return;
    }
    int power = (exponent ? exponent : 1) - top_exponent / 2 - format.fraction_bits;
    double magnitude = ldexp(exponent ? one + fraction : fraction, power);
    if (negative && magnitude == 0)
        print(printer, "-0.0 ");
    else
        print(printer, magnitude < first_with_exponent ? "%s%.20g" : "%s%.20e", negative ? "-" : "",
              magnitude);
}

static void print_halves(struct printer *printer, uint32_t bits, enum isa_type type)
{
    struct float_format format = type == ISA_TYPE_BF16 ? bf16 : f16;
    if (type != ISA_TYPE_F32) {
        print_float(printer, bits >> 16, format);
        print(printer, ", ");
    }
    print_float(printer, bits & UINT16_MAX, format);
}

static enum isa_style style_of_source(const struct isa_modifiers *modifiers)
{
    enum isa_type type = modifiers->source_type ? modifiers->source_type : modifiers->type;
    if (type == ISA_TYPE_F64 || modifiers->mode == ISA_MODE_RCP64H ||
        modifiers->mode == ISA_MODE_RSQ64H)
        return STYLE_F64;
    if (type == ISA_TYPE_F32)
        return STYLE_F32;
    return type == ISA_TYPE_S32 ? STYLE_SIGNED : STYLE_UNSIGNED;
}

static void print_scoreboards(struct printer *printer, uint32_t mask)
{
    for (int barrier = ISA_SCOREBOARD_BARRIERS - 1; barrier >= 0; barrier--) {
        if (mask >> barrier & 1)
            print(printer, "%c%d", mask >> barrier == 1 ? '{' : ',', barrier);
    }
    print(printer, "}");
}

static void print_immediate(struct printer *printer, enum isa_style style, uint32_t bits)
{
    const struct isa_modifiers *modifiers = &printer->instruction->modifiers;
    switch (style == STYLE_OF_SOURCE_TYPE ? style_of_source(modifiers) : style) {
    case STYLE_SIGNED:
        print_signed(printer, (int32_t)bits);
        break;
    case STYLE_F32:
        print_float(printer, bits, f32);
        break;
    case STYLE_F64:
        print_float(printer, bits, f64_high_word);
        break;
    case STYLE_HALVES:
        print_halves(printer, bits, modifiers->type);
        break;
    case STYLE_SCOREBOARDS:
        print_scoreboards(printer, bits);
        break;
    case STYLE_SCOREBOARD:
        print(printer, "SB%" PRIu32, bits);
        break;
    default:
        print(printer, "0x%" PRIx32, bits);
    }
}

static void print_register(struct printer *printer, enum isa_kind kind, int index)
{
    static const struct {
        const char *prefix, *idle_name;
        int idle;
    } files[] = {
        [ISA_KIND_REGISTER] = {"R", "RZ", ISA_RZ},
        [ISA_KIND_UNIFORM] = {"UR", "URZ", ISA_URZ},
        [ISA_KIND_PREDICATE] = {"P", "PT", ISA_PT},
        [ISA_KIND_UNIFORM_PREDICATE] = {"UP", "UPT", ISA_PT},
        [ISA_KIND_CONVERGENCE_BARRIER] = {"B", "", ISA_CONVERGENCE_BARRIERS},
    };
    if (index == files[kind].idle)
        print(printer, "%s", files[kind].idle_name);
    else
        print(printer, "%s%d", files[kind].prefix, index);
}

/* The bracketed sum in an address or a constant, less the terms that are zero. */
static void print_sum(struct printer *printer, const struct isa_part *part,
                      const struct isa_operand *operand)
{
    bool sized = part->traits & TRAIT_SIZED_BASE;
    bool alone = !operand->has_uniform && operand->value == 0;
    bool has_base = part->field && (operand->index != ISA_RZ || alone ||
                                    (operand->has_uniform ? operand->shift : sized));
    print(printer, "[");
    if (has_base) {
        print_register(printer, ISA_KIND_REGISTER, operand->index);
        if (sized)
            print(printer, operand->count == 2 ? ".64" : ".U32");
        if (operand->shift && (operand->index != ISA_RZ || operand->has_uniform))
            print(printer, ".X%d", 1 << operand->shift);
    }
    if (operand->has_uniform) {
        print(printer, "%s", has_base ? "+" : "");
        print_register(printer, ISA_KIND_UNIFORM, operand->uniform);
    }
    if (!has_base && !operand->has_uniform) {
        if (operand->kind == ISA_KIND_CONSTANT)
            print_signed(printer, (int16_t)operand->value);
        else if (part->style == STYLE_SIGNED)
            print_signed(printer, operand->value);
        else
            print_signed(printer,
                         operand->value & ((INT64_C(1) << isa_field_width(part->offset)) - 1));
    } else if (operand->value) {
        print(printer, "+");
        print_signed(printer, operand->value);
    }
    print(printer, "]");
}

static void print_value(struct printer *printer, const struct isa_part *part,
                        const struct isa_operand *operand)
{
    int64_t next = (int64_t)printer->address + ISA_INSTRUCTION_BYTES;
    switch (part->kind) {
    case ISA_KIND_IMMEDIATE:
        print_immediate(printer, part->style, operand->value);
        break;
    case ISA_KIND_CONSTANT:
        print(printer, "c[0x%x]%s", operand->bank, part->select ? " " : "");
        print_sum(printer, part, operand);
        break;
    case ISA_KIND_ADDRESS:
        if (printer->instruction->modifiers.own_policy && part->traits & TRAIT_SIZED_BASE) {
            print(printer, "desc[");
            print_register(printer, ISA_KIND_UNIFORM, printer->instruction->descriptor.index);
            print(printer, "]");
        }
        print_sum(printer, part, operand);
        break;
    case ISA_KIND_TARGET:
        print_signed(printer, operand->value + (part->style == STYLE_ADDRESS ? next : 0));
        break;
    case ISA_KIND_SPECIAL:
        print(printer, "%s", isa_special_name(operand->index));
        break;
    default:
        print_register(printer, part->kind, operand->index);
    }
}

static char negation_sign(const struct isa_part *part, const struct isa_modifiers *modifiers)
{
    if (part->kind == ISA_KIND_PREDICATE || part->kind == ISA_KIND_UNIFORM_PREDICATE)
        return '!';
    return part->traits & TRAIT_INVERTS || modifiers->extended ? '~' : '-';
}

static void print_decorated(struct printer *printer, const struct isa_part *part)
{
    const struct isa_instruction *instruction = printer->instruction;
    const struct isa_operand *operand = &instruction->operands[part->slot];
    const char *bar = operand->absolute ? "|" : "";
    const char *selector = part->select ? isa_choice_by_value(part, operand->select, 0)->text : "";
    bool is_register = part->kind == ISA_KIND_REGISTER;
    bool reused = part->reuse & instruction->control.reuse;
    if (operand->negate)
        print(printer, "%c", negation_sign(part, &instruction->modifiers));
    print(printer, "%s", bar);
    print_value(printer, part, operand);
    if (is_register && part->traits & TRAIT_LANES)
        print(printer, "%s%s%s", bar, reused ? ".reuse" : "", selector);
    else if (operand->absolute)
        print(printer, "%s|%s", selector, reused ? ".reuse" : "");
    else
        print(printer, "%s%s", reused ? ".reuse" : "", selector);
    print(printer, "%s", part->text ? part->text : "");
}

static void start_operand(struct printer *printer, const struct isa_part *part)
{
    bool first = printer->operands++ == 0;
    print(printer, first || part->traits & TRAIT_NO_COMMA ? " " : ", ");
}

static void print_operand(struct printer *printer, const struct isa_part *row)
{
    const struct isa_instruction *instruction = printer->instruction;
    struct isa_part part = isa_resolve_operand(printer->variant, row, &instruction->modifiers);
    bool idle = isa_operand_is_idle(&part, &instruction->operands[part.slot]);
    if (part.traits & TRAIT_HIDDEN || (idle && part.traits & TRAIT_QUIET))
        return;
    if (part.slot == ISA_SLOT_GUARD)
        print(printer, "@");
    else
        start_operand(printer, &part);
    print_decorated(printer, &part);
    if (part.slot == ISA_SLOT_GUARD)
        print(printer, " ");
}

static bool is_zero_register(const struct isa_operand *operand)
{
    return operand->kind == ISA_KIND_REGISTER && operand->index == ISA_RZ;
}

static const char *multiply_add_alias(const struct isa_instruction *instruction)
{
    const int64_t half_word_shift = 1 << 16; /* which nvdisasm alone leaves as a product */
    const struct isa_operand *b = &instruction->b;
    int64_t factor = b->kind == ISA_KIND_IMMEDIATE ? (int32_t)b->value : -1;
    bool adds = !is_zero_register(&instruction->c);
    if (instruction->modifiers.extended || b->kind == ISA_KIND_UNIFORM ||
        instruction->c.kind == ISA_KIND_UNIFORM)
        return "";
    if (is_zero_register(&instruction->a) || is_zero_register(b) || factor == 0)
        return ".MOV";
    if (factor == 1)
        return adds ? ".IADD" : ".MOV";
    bool shifts = factor > 0 && (factor & (factor - 1)) == 0;
    return shifts && !adds && factor != half_word_shift ? ".SHL" : "";
}

static void print_part(struct printer *printer, const struct isa_part *part)
{
    const struct isa_modifiers *modifiers = &printer->instruction->modifiers;
    uint8_t value = isa_member(modifiers, part->member);
    switch (part->part) {
    case PART_FIXED:
        if (part->text && part->text[0] != '.')
            start_operand(printer, part);
        print(printer, "%s", part->text ? part->text : "");
        break;
    case PART_CHOICE:
        print(printer, "%s",
              isa_choice_by_value(part, value, isa_member(modifiers, part->second_member))->text);
        break;
    case PART_FLAG:
        print(printer, "%s", value ? part->text : "");
        break;
    case PART_ALIAS:
        print(printer, "%s", multiply_add_alias(printer->instruction));
        break;
    case PART_NUMBER:
        start_operand(printer, part);
        print(printer, "0x%x", value);
        break;
    default:
        print_operand(printer, part);
    }
}

static char barrier_digit(int barrier)
{
    return (char)(barrier == ISA_NO_BARRIER ? '-' : '0' + barrier);
}

/* Such as "[B0--3--:R-:W2:Y:S04] ": the waits, both barriers, yield and the stall. */
static void print_control(struct printer *printer, const struct isa_control *control)
{
    print(printer, "[B");
    for (int barrier = 0; barrier < ISA_SCOREBOARD_BARRIERS; barrier++)
        print(printer, "%c", control->wait_mask >> barrier & 1 ? barrier_digit(barrier) : '-');
    print(printer, ":R%c:W%c:%c:S%02d] ", barrier_digit(control->read_barrier),
          barrier_digit(control->write_barrier), control->yield ? 'Y' : '-', control->stall);
}

const char *isa_format_unknown(struct isa_word word, char text[ISA_TEXT_BYTES])
{
    struct printer printer = {.text = text};
    struct isa_control control = isa_control_of(word);
    print_control(&printer, &control);
    print(&printer, ".unknown 0x%016" PRIx64 "%016" PRIx64, word.high, word.low);
    return text;
}

const char *isa_format(const struct isa_instruction *instruction, uint64_t address, unsigned flags,
                       char text[ISA_TEXT_BYTES])
{
    struct isa_encoding encoding;
    struct isa_refusal refusal;
    struct printer printer = {.text = text, .address = address, .instruction = &encoding.complete};
    if (flags & ISA_FORMAT_CONTROL)
        print_control(&printer, &instruction->control);
    if (!isa_find_encoding(instruction, &encoding, &refusal)) {
        print(&printer, "%s", isa_opcode_name(instruction->opcode));
        return text;
    }
    const struct isa_form *form = encoding.variant.form;
    printer.variant = encoding.variant;
    print_operand(&printer, &isa_guard_part);
    print(&printer, "%s", form->name ? form->name : isa_opcode_name(form->opcode));
    for (const struct isa_part *part = form->parts; part->part; part++)
        print_part(&printer, part);
    if (text[printer.length - 1] == ' ')
        text[printer.length - 1] = '\0';
    return text;
}
