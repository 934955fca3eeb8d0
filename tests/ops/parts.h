/* A fused op as its parts. */
#ifndef OPS_PARTS_H
#define OPS_PARTS_H

#include "ops/trial.h"

/* The reference of any fused op: those of its parts, one after another. */
void compose_parts(struct trial *whole);

/* The part's op, with the sizes and attributes that it has within the whole. */
struct op_case part_case(struct trial *whole, const struct part *part);

/* NULL for a value that only passes between parts. */
struct array *part_operand(struct trial *whole, const struct part *part, int operand);

#endif
