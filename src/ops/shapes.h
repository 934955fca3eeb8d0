/* The shape rule of every op: operands agree on the letters in their contract's patterns. */
#ifndef OPS_SHAPES_H
#define OPS_SHAPES_H

#include "ops/contract.h"

/* The operand that first gave a letter, or the leading dimensions, a size. */
struct shape_source {
    const struct operand *operand;
    const struct operand_rule *rule;
    int dimension; /* of a letter; for the leading dimensions, how many there are */
};

/* Starts zeroed. It points into the operands that were bound. */
struct shapes {
    struct shape_source leading;
    struct shape_source letters['Z' - 'A' + 1];
    const struct operand *stray_rows; /* one that was refused for its leading dimensions */
};

/* Checks an operand against the sizes known so far, and learns the rest from it. */
sm86t_status shapes_bind(struct shapes *shapes, const struct operand *operand,
                         const struct operand_rule *rule);

/* Sets the tensor's rank and shape. The inputs must have given every size. */
sm86t_status shapes_infer(const struct shapes *shapes, const struct operand_rule *rule,
                          sm86t_tensor *tensor);

/* The size of a letter, or the product of the leading dimensions for '.', or 0 for no letter. */
int64_t shapes_size(const struct shapes *shapes, char letter);

#endif
