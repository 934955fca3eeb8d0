/* Rotary positions. The backward op has the same operands, and turns the other way. */
#ifndef OPS_ROPE_ROPE_H
#define OPS_ROPE_ROPE_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows is B, queries T, heads H and depth D. Without positions, the table has T rows or
 * more. */
enum {
    ROPE_X,
    ROPE_TABLE,
    ROPE_POSITIONS
};
enum {
    ROPE_Y
};

bool rope_is_backward(const struct op_problem *problem);

gpu_plan_function rope_plan_gpu;
CPU_DECLARE(rope_cpu);

#endif
