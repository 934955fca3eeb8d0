/* Products whose rows come in groups, each with a weight of its own, as routed experts need. */
#ifndef OPS_GROUPED_GROUPED_H
#define OPS_GROUPED_GROUPED_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows are those of x, width is N, depth is K, and heads is the number of groups. */
enum {
    GROUPED_X,
    GROUPED_WEIGHT,
    GROUPED_COUNTS
};
enum {
    GROUPED_Y
};
enum {
    GROUPED_BACKWARD_D_Y,
    GROUPED_BACKWARD_X,
    GROUPED_BACKWARD_WEIGHT,
    GROUPED_BACKWARD_COUNTS
};
enum {
    GROUPED_D_X,
    GROUPED_D_WEIGHT
};

gpu_plan_function grouped_plan_gpu;
gpu_plan_function grouped_backward_plan_gpu;
CPU_DECLARE(grouped_cpu);
CPU_DECLARE(grouped_backward_cpu);

#endif
