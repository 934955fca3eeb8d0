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

/* ---- For a contract's own shape rule ---- */

/* Checks the inputs against their letters, as if there were no such rule. */
sm86t_status shapes_bind_inputs(const struct op_problem *problem);

/* Fails unless the output has the shape that the rule gave it. Any one element is a scalar. */
sm86t_status shapes_require(const struct operand *output, const char *name,
                            const sm86t_tensor *ruled);

bool shapes_are_equal(const struct operand *a, const struct operand *b);

/* Gives the tensor the operand's rank and shape. */
void shapes_take(sm86t_tensor *tensor, const struct operand *operand);

/* Makes the first dimension the rows, and all that follows it the width. */
void shapes_set_rows_first(sm86t_extents *extents, const int64_t *shape, int rank);

/* Fails with a message that gives two inputs, their shapes, and the rule that they break. */
sm86t_status shapes_refuse(const struct op_problem *problem, int first, int second,
                           const char *rule);

#endif
