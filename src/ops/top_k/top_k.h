/* Choosing the greatest few elements of each row, as a learned router does. */
#ifndef OPS_TOP_K_TOP_K_H
#define OPS_TOP_K_TOP_K_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows and width are those of x, and depth is how many are chosen, from 1 to width.
 *
 * Elements are compared by an unsigned rank: TOP_K_ZERO_RANK plus or minus the bits of the
 * magnitude, or all ones for NaN. None has rank 0. Each round takes the first element of the
 * greatest rank among those that come after the last round's, so no choice needs to be marked. */
enum {
    TOP_K_X
};
enum {
    TOP_K_VALUES,
    TOP_K_INDICES
};
enum {
    TOP_K_BACKWARD_D_VALUES,
    TOP_K_BACKWARD_X,
    TOP_K_BACKWARD_INDICES
};
enum {
    TOP_K_D_X
};

#define TOP_K_ZERO_RANK 0x80000000U

gpu_plan_function top_k_plan_gpu;
gpu_plan_function top_k_backward_plan_gpu;
CPU_DECLARE(top_k_cpu);
CPU_DECLARE(top_k_backward_cpu);

#endif
