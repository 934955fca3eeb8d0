/* Reading and writing the fields of a word. */
#include "isa/fields.h"

__extension__ typedef unsigned __int128 all_bits;

struct run {
    int first, width;
};

static struct run low_run(enum isa_field field)
{
    return (struct run){field & UINT8_MAX, field >> 8 & UINT8_MAX};
}

static struct run high_run(enum isa_field field)
{
    return low_run(field >> 16);
}

static all_bits bits_of(struct isa_word word)
{
    return (all_bits)word.high << 64 | word.low;
}

static uint64_t run_get(all_bits bits, struct run run)
{
    return (uint64_t)(bits >> run.first) & ((UINT64_C(1) << run.width) - 1);
}

static all_bits run_set(all_bits bits, struct run run, uint64_t value)
{
    all_bits mask = (((all_bits)1 << run.width) - 1) << run.first;
    return (bits & ~mask) | ((all_bits)value << run.first & mask);
}

int isa_field_width(enum isa_field field)
{
    return low_run(field).width + high_run(field).width;
}

uint64_t isa_field_get(struct isa_word word, enum isa_field field)
{
    struct run low = low_run(field);
    return run_get(bits_of(word), low) | run_get(bits_of(word), high_run(field)) << low.width;
}

int64_t isa_field_get_signed(struct isa_word word, enum isa_field field)
{
    uint64_t sign = (UINT64_C(1) << isa_field_width(field)) >> 1;
    return (int64_t)((isa_field_get(word, field) ^ sign) - sign);
}

void isa_field_set(struct isa_word *word, enum isa_field field, uint64_t value)
{
    struct run low = low_run(field);
    all_bits bits = run_set(bits_of(*word), low, value);
    bits = run_set(bits, high_run(field), value >> low.width);
    *word = (struct isa_word){(uint64_t)bits, (uint64_t)(bits >> 64)};
}
