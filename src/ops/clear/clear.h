/* Zeroing a run of floats. */
#ifndef OPS_CLEAR_CLEAR_H
#define OPS_CLEAR_CLEAR_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows is the number of elements. */
enum {
    CLEAR_X
};
enum {
    CLEAR_Y
};

gpu_plan_function clear_plan_gpu;
CPU_DECLARE(clear_cpu);

#endif
