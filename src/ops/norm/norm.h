/* RMSNorm and LayerNorm. LayerNorm is the one that centres its rows. */
#ifndef OPS_NORM_NORM_H
#define OPS_NORM_NORM_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows and width are those of x, and width is at least 1. */
enum {
    NORM_X,
    NORM_WEIGHT,
    NORM_BIAS
};
enum {
    NORM_Y
};
enum {
    NORM_BACKWARD_D_Y,
    NORM_BACKWARD_X,
    NORM_BACKWARD_WEIGHT
};
enum {
    NORM_D_X,
    NORM_D_WEIGHT,
    NORM_D_BIAS
};

/* The statistics follow: (rstd) for RMSNorm, and (mean, rstd) for LayerNorm. */
enum {
    NORM_MEAN = NORM_Y + 1,
    NORM_BACKWARD_MEAN = NORM_BACKWARD_WEIGHT + 1
};

bool norm_is_centred(const struct op_problem *problem);

static inline int norm_rstd_output(const struct op_problem *problem)
{
    return NORM_MEAN + norm_is_centred(problem);
}

static inline int norm_rstd_input(const struct op_problem *problem)
{
    return NORM_BACKWARD_MEAN + norm_is_centred(problem);
}

gpu_plan_function norm_plan_gpu;
gpu_plan_function norm_backward_plan_gpu;
CPU_DECLARE(norm_cpu);
CPU_DECLARE(norm_backward_cpu);

#endif
