/* The builder's exact operations, each beside its meaning in plain C. */
#ifndef TESTS_EMIT_OPERATIONS_H
#define TESTS_EMIT_OPERATIONS_H

#include "emit/kb.h"

struct exact_operation {
    const char *name;
    /* The result's type, then the operands': p, i, w and f for PRED, I32, I64 and F32. */
    const char *signature;
    kb_val (*build)(struct kb *b, kb_val x, kb_val y, kb_val z);
    uint64_t (*evaluate)(uint64_t x, uint64_t y, uint64_t z); /* bits, to be cut to the type */
};

extern const struct exact_operation exact_operations[];
extern const int exact_operation_count;

enum kb_type exact_type(char letter);
uint64_t exact_cut(enum kb_type type, uint64_t bits);
kb_val exact_constant(struct kb *b, enum kb_type type, uint64_t bits);

/* Often small, a power of two, or at the edge of the type's range. */
uint64_t exact_random_value(uint64_t *seed, enum kb_type type);

/* A value as an I64 that shows all of it but a NaN's payload, which nothing promises. */
kb_val exact_observe(struct kb *b, kb_val x);
uint64_t exact_observed(enum kb_type type, uint64_t bits);

/* A value of any type from the bits of an I64. */
kb_val exact_from_bits(struct kb *b, enum kb_type type, kb_val bits);

#endif
