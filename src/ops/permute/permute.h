/* Putting a tensor's dimensions in another order: a copy, whose walk is in the order of y. */
#ifndef OPS_PERMUTE_PERMUTE_H
#define OPS_PERMUTE_PERMUTE_H

#include "ops/elementwise/chain.h"

/* Each op has one input and one output. Extents: rows is the first dimension of y. */

/* False if there is nothing to copy. */
bool permute_pass(struct chain_pass *pass, const struct op_problem *problem);

CPU_DECLARE(permute_cpu);

#endif
