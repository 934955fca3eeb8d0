/* The dot product of each row of one matrix with the same row of another. */
#ifndef OPS_ROW_DOT_ROW_DOT_H
#define OPS_ROW_DOT_ROW_DOT_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows and width are those of a and b. */
enum {
    ROW_DOT_A,
    ROW_DOT_B
};
enum {
    ROW_DOT_Y
};
enum {
    ROW_DOT_BACKWARD_D_Y,
    ROW_DOT_BACKWARD_A,
    ROW_DOT_BACKWARD_B
};
enum {
    ROW_DOT_D_A,
    ROW_DOT_D_B
};

gpu_plan_function row_dot_plan_gpu;
gpu_plan_function row_dot_backward_plan_gpu;
CPU_DECLARE(row_dot_cpu);
CPU_DECLARE(row_dot_backward_cpu);

#endif
