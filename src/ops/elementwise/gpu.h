/* The elementwise formulas, for other kernels' epilogues. */
#ifndef OPS_ELEMENTWISE_GPU_H
#define OPS_ELEMENTWISE_GPU_H

#include "ops/elementwise/elementwise.h"
#include "ops/gpu/operands.h"

/* One element of each output, from one of each input, in the order of the formula's contract. */
void elementwise_apply(struct kb *b, enum elementwise_formula formula, const kb_val *in,
                       kb_val *out);

/* As variants spell it, such as "gelu-tanh-backward". */
const char *elementwise_formula_name(enum elementwise_formula formula);

#endif
