/* Joining tensors along an axis, and for the gradient splitting one: a copy for each piece. */
#ifndef OPS_CONCAT_CONCAT_H
#define OPS_CONCAT_CONCAT_H

#include "ops/elementwise/chain.h"

/* Extents: rows is the first dimension of the whole. */
enum {
    CONCAT_PIECES = 8
};

/* False if there is nothing to copy. */
bool concat_pass(struct chain_pass *pass, const struct op_problem *problem, int piece);

CPU_DECLARE(concat_cpu);

#endif
