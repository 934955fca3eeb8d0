/* A model's head with its loss. It has no kernels of its own: each chunk of rows goes through the
 * product, the loss, and their backward ops, with its logits and then their gradients in one
 * buffer. */
#ifndef OPS_HEAD_HEAD_H
#define OPS_HEAD_HEAD_H

#include "ops/step.h"

/* Extents: rows is M, width is the classes, at least 1, and depth is K. The backward op has d_sum
 * before these inputs and the divisor after them, and the gradients before these outputs. */
enum {
    HEAD_X,
    HEAD_WEIGHT,
    HEAD_LABELS,
    HEAD_BIAS,
    HEAD_INPUTS
};
enum {
    HEAD_D_SUM,
    HEAD_DIVISOR = 1 + HEAD_INPUTS
};
enum {
    HEAD_D_X,
    HEAD_D_WEIGHT,
    HEAD_D_BIAS,
    HEAD_GRADIENTS
};

enum {
    HEAD_MOST_LOGIT_BYTES = 512 << 20
};

struct head_layout {
    struct step_list steps;
    int64_t chunk_rows;

    /* Offsets in the workspace. A 16-bit gradient of a parameter is summed over the chunks in
     * FP32, so that it is rounded once; any other has an offset of 0. */
    size_t logits, lse, unwanted_sum;
    size_t wide_gradients[HEAD_GRADIENTS];
};

/* Chunks are as few as `logit_bytes` allows, unless the attribute says otherwise, and equal as
 * nearly as whole tiles of rows can be. */
struct head_layout head_lay_out(const struct op_problem *problem, int64_t logit_bytes);

gpu_plan_function head_plan_gpu;
CPU_DECLARE(head_cpu);

#endif
