/* Choosing an element of each row. */
#ifndef OPS_SELECT_SELECT_H
#define OPS_SELECT_SELECT_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows and width are those of x, and width is at least 1. */
enum {
    ARGMAX_X
};
enum {
    ARGMAX_INDEX
};

gpu_plan_function argmax_plan_gpu;
CPU_DECLARE(argmax_cpu);

#endif
