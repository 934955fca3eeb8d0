/* The elementwise kernel and its formulas, for any planner. */
#ifndef OPS_ELEMENTWISE_GPU_H
#define OPS_ELEMENTWISE_GPU_H

#include "ops/elementwise/elementwise.h"
#include "ops/gpu/operands.h"

/* One element of each output, from one of each input, in the order of the formula's contract. */
void elementwise_apply(struct kb *b, enum elementwise_formula formula, const kb_val *in,
                       kb_val *out);

/* As variants spell it, such as "gelu-tanh-backward". */
const char *elementwise_formula_name(enum elementwise_formula formula);

/* Applies the formula to the call's rows. There are as many inputs and outputs as its contract
 * has, and an output with no type is left out. An input with a row stride of 0 repeats its row. */
void elementwise_add_launch(struct gpu_planner *planner, enum elementwise_formula formula,
                            const struct gpu_operand *inputs, const struct gpu_operand *outputs,
                            int64_t width);

#endif
