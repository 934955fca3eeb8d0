/* A walk takes the elements of a shape in row-major order, and knows where each one lies in each of
 * several operands, whatever their strides. */
#ifndef OPS_ELEMENTWISE_WALK_H
#define OPS_ELEMENTWISE_WALK_H

#include "ops/problem.h"

enum {
    WALK_FIRST_OUTPUT = OP_MAX_INPUTS, /* operands are numbered with the inputs first */
    WALK_OPERANDS = OP_MAX_INPUTS + OP_MAX_OUTPUTS
};

/* Offsets and strides count elements. An operand that is not there has zeros. */
struct walk {
    int64_t rank;
    int64_t shape[SM86T_MAX_RANK];
    int64_t starts[WALK_OPERANDS];
    int64_t strides[WALK_OPERANDS][SM86T_MAX_RANK];
};

void walk_begin(struct walk *walk, const struct operand *shaped);

/* The tensor's dimensions are the walk's last ones, and it repeats along any that it lacks or that
 * have size 1. */
void walk_add(struct walk *walk, int operand, const struct operand *tensor);

/* Leaves the fewest dimensions that describe every operand, and at least one. What follows is for
 * walks that have been through this. */
void walk_simplify(struct walk *walk);

/* A run is the elements along the last dimension. */
static inline int64_t walk_run(const struct walk *walk)
{
    return walk->shape[walk->rank - 1];
}

static inline int64_t walk_step(const struct walk *walk, int operand)
{
    return walk->strides[operand][walk->rank - 1];
}

static inline int64_t walk_offset(const struct walk *walk, int operand, int64_t element)
{
    const int64_t *strides = walk->strides[operand];
    int64_t offset = walk->starts[operand];
    for (int64_t axis = walk->rank - 1; axis > 0; axis--) {
        offset += element % walk->shape[axis] * strides[axis];
        element /= walk->shape[axis];
    }
    return offset + element * strides[0];
}

/* Whether the operand's elements lie one after another. */
bool walk_is_dense(const struct walk *walk, int operand);

/* Some elements of an operand in the host's memory. */
struct walk_span {
    const struct walk *walk;
    int operand;
    sm86t_dtype dtype;
    char *data; /* of the whole operand */
    int64_t first;
    int64_t count;
};

enum {
    WALK_SPARE_BYTES = 64 /* after the end of its buffer, which a gather may overwrite */
};

/* Where the span is, if it is floats that lie one after another; otherwise NULL. */
char *walk_find(const struct walk_span *span);

/* Copies between the span and a dense buffer. Floats keep their type, and others become f32. */
void walk_gather(const struct walk_span *span, void *buffer);
void walk_scatter(const struct walk_span *span, const void *buffer);

#endif
