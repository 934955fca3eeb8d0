/* Sums over any axes, of a tensor or of a formula: sum, mean and the elementwise losses. */
#ifndef OPS_REDUCE_REDUCE_H
#define OPS_REDUCE_REDUCE_H

#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/walk.h"

/* A contract's variation is its formula, where ELEMENTWISE_SCALE stands for the mean. Extents: for
 * sum and mean, rows is the first dimension of x. */
enum {
    REDUCE_MOST_INPUTS = 2,
    REDUCE_TOTAL = 0, /* the outputs */
    REDUCE_COUNT = 1
};

/* One side of a reduction. In a call it has `each` elements, for every row if it `has_rows`. */
struct reduction_side {
    struct walk walk;
    int64_t each;
    bool has_rows;
};

/* Each element of `kept` gets the formula's sum over `summed`. An operand's offset is the sum of
 * those that the two walks give. */
struct reduction {
    enum elementwise_formula formula;
    int input_count; /* without the formula's constant */
    struct reduction_side kept, summed;
    bool sums_runs; /* neighbouring elements of the inputs go to one sum */

    /* With several parts, the output is the workspace, f32 [kept, parts]. */
    int64_t parts;
    int64_t part_length; /* in elements of `summed` */
    bool reads_parts;    /* its input is that workspace */
};

/* In one part. */
void reduction_of(struct reduction *whole, const struct op_problem *problem);

/* Cuts each sum into parts, which are a multiple of `unit` long. `total` then adds those up. */
void reduction_split(struct reduction *whole, struct reduction *total, int64_t parts, int64_t unit);

static inline int64_t reduction_count(const struct reduction_side *side, int64_t rows)
{
    return side->has_rows ? side->each * rows : side->each;
}

/* What the last stage multiplies its sums by. */
float reduction_factor(const struct op_problem *problem, int64_t rows);

/* 1 / the number of terms of a mean or of its backward op; 0 if there are none. */
float reduce_mean_share(const struct op_problem *problem, int64_t rows);

gpu_plan_function reduce_plan_gpu;
CPU_DECLARE(reduce_cpu);

#define REDUCE_KERNELS(formula)                                                                    \
    .variation = (formula), .plan_gpu = reduce_plan_gpu, .cpu = CPU_KERNELS(reduce_cpu)

#endif
