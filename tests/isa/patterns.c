/* Sets of instruction patterns. */
#include "isa/patterns.h"

#include "isa/form.h"
#include "isa/tools.h"
#include "support/test.h"

static void clear_fields(struct isa_word *word, const enum isa_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        isa_field_set(word, fields[i], 0);
}

static void clear_operand(struct isa_word *word, const struct isa_encoding *encoding,
                          const struct isa_part *row)
{
    static const enum isa_field constant[] = {FIELD_CONSTANT_BANK, FIELD_CONSTANT_OFFSET};
    struct isa_part part =
        isa_resolve_operand(encoding->variant, row, &encoding->complete.modifiers);
    enum isa_field fields[] = {
        part.field,  part.negate, part.absolute,
        part.offset, part.shift,  part.uniform ? isa_uniform_field(part.uniform) : FIELD_NONE};
    if (part.traits & TRAIT_PINNED)
        return;
    clear_fields(word, fields, COUNT_OF(fields));
    if (part.kind == ISA_KIND_CONSTANT)
        clear_fields(word, constant, COUNT_OF(constant));
}

static struct isa_word pattern_of(const struct isa_instruction *instruction)
{
    static const enum isa_field control[] = {FIELD_STALL,         FIELD_KEEP_WARP,
                                             FIELD_WRITE_BARRIER, FIELD_READ_BARRIER,
                                             FIELD_WAIT_MASK,     FIELD_REUSE};
    struct isa_encoding encoding;
    struct isa_refusal refusal;
    assert_true(isa_find_encoding(instruction, &encoding, &refusal));
    struct isa_word word = encoding.word;
    clear_fields(&word, control, COUNT_OF(control));
    clear_operand(&word, &encoding, &isa_guard_part);
    for (const struct isa_part *part = encoding.variant.form->parts; part->part; part++) {
        if (part->part == PART_OPERAND)
            clear_operand(&word, &encoding, part);
        if (part->part == PART_NUMBER)
            isa_field_set(&word, part->field, 0);
    }
    return word;
}

static bool contains(const struct patterns *known, struct isa_word pattern)
{
    const struct isa_word *words = (const struct isa_word *)known->words.data;
    for (size_t i = 0; i < known->words.size / sizeof *words; i++) {
        if (words[i].low == pattern.low && words[i].high == pattern.high)
            return true;
    }
    return false;
}

/* Adds to `fresh` each pattern of the cubin that neither set has. */
static void find_fresh(const struct patterns *known, const struct cubin *cubin,
                       struct patterns *fresh, bool print)
{
    for (size_t k = 0; k < cubin->kernel_count; k++) {
        const struct cubin_kernel *kernel = &cubin->kernels[k];
        for (size_t offset = 0; offset < kernel->code_bytes; offset += ISA_INSTRUCTION_BYTES) {
            char text[ISA_TEXT_BYTES];
            struct isa_instruction instruction = instruction_at(kernel->code, offset, NULL);
            struct isa_word pattern = pattern_of(&instruction);
            if (contains(known, pattern) || contains(fresh, pattern))
                continue;
            buffer_append(&fresh->words, &pattern, sizeof pattern);
            if (print)
                print_error("ptxas wrote nothing like \"%s\" in %s\n",
                            isa_format(&instruction, offset, 0, text), kernel->name);
        }
    }
}

void patterns_learn(struct patterns *known, const struct cubin *cubin)
{
    find_fresh(known, cubin, known, false);
}

int patterns_count_unknown(const struct patterns *known, const struct cubin *cubin, bool print)
{
    struct patterns fresh = {0};
    find_fresh(known, cubin, &fresh, print);
    int count = (int)(fresh.words.size / sizeof(struct isa_word));
    patterns_free(&fresh);
    return count;
}

void patterns_free(struct patterns *known)
{
    buffer_free(&known->words);
}
