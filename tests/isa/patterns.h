/* The pattern of an instruction is its word with the operands and the control codes cleared. What
 * is left includes the opcode, the layout, every modifier, and every operand that is never printed
 * because it has no use there. */
#ifndef ISA_PATTERNS_H
#define ISA_PATTERNS_H

#include "base/buffer.h"
#include "isa/cubin.h"

/* A zeroed struct is an empty set. */
struct patterns {
    struct buffer words;
};

void patterns_learn(struct patterns *known, const struct cubin *cubin);

/* How many of the cubin's patterns are not in the set. */
int patterns_count_unknown(const struct patterns *known, const struct cubin *cubin, bool print);

void patterns_free(struct patterns *known);

#endif
