/* Cross-entropy. */
#ifndef OPS_LOSS_LOSS_H
#define OPS_LOSS_LOSS_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows and width are those of the logits, and width is at least 1. */
enum {
    LOSS_LOGITS,
    LOSS_LABELS
};
enum {
    LOSS_SUM,
    LOSS_COUNT,
    LOSS_LSE,
    LOSS_LOSSES
};
enum {
    LOSS_BACKWARD_D_SUM,
    LOSS_BACKWARD_LOGITS,
    LOSS_BACKWARD_LABELS,
    LOSS_BACKWARD_LSE,
    LOSS_BACKWARD_DIVISOR
};
enum {
    LOSS_D_LOGITS
};

/* From this size up, the rounding of lse shows in exp(logits - lse), and at 1e8 it hides the whole
 * sum. The backward op then divides a row's exponentials by their sum. */
#define LOSS_COARSE_LSE 128.0f

/* A row's target is the spread share for every class, and the kept share more for its label. */
static inline float loss_kept_share(const struct op_problem *problem)
{
    return 1 - problem->attributes.label_smoothing;
}

static inline float loss_spread_share(const struct op_problem *problem)
{
    return problem->attributes.label_smoothing / (float)problem->extents.width;
}

gpu_plan_function cross_entropy_plan_gpu;
gpu_plan_function cross_entropy_backward_plan_gpu;
CPU_DECLARE(cross_entropy_cpu);
CPU_DECLARE(cross_entropy_backward_cpu);

#endif
