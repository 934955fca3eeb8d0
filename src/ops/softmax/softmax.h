/* Softmax along any one axis. */
#ifndef OPS_SOFTMAX_SOFTMAX_H
#define OPS_SOFTMAX_SOFTMAX_H

#include "ops/attention/attention.h"

/* Extents: `keys` is the length of the axis. If that is the last, rows counts matrices of `queries`
 * rows. Otherwise rows is the product of the dimensions before it, and `queries` that of those
 * between it and the last. */
enum {
    SOFTMAX_X
};
enum {
    SOFTMAX_BACKWARD_D_Y,
    SOFTMAX_BACKWARD_Y
};
enum {
    SOFTMAX_RESULT
};

static inline bool softmax_is_along_rows(const struct op_problem *problem)
{
    return problem->attributes.axes == SM86T_AXIS(problem->inputs[0].rank - 1);
}

gpu_plan_function softmax_plan_gpu;
gpu_plan_function softmax_backward_plan_gpu;
gpu_plan_function softmax_columns_plan_gpu; /* either op, along another axis than the last */
CPU_DECLARE(softmax_cpu);
CPU_DECLARE(softmax_backward_cpu);

#endif
