/* The two ops that are special to a sampled softmax: drawing classes, and making the candidates'
 * logits. The rest of it is embedding, row_dot, matmul_nt and cross_entropy. */
#ifndef OPS_SAMPLED_SAMPLED_H
#define OPS_SAMPLED_SAMPLED_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* draw_classes. Extents: one row, whose width is the number of draws; depth is the classes. */
enum {
    DRAW_RANDOM
};
enum {
    DRAW_CLASSES,
    DRAW_LOG_EXPECTED
};

/* A log-uniform class is floor(2^t) - 1, where t = u log2(classes + 1). Floats would round
 * differently on each backend, so it is worked out in 64-bit fixed point: 2^t is e^x, by Taylor's
 * series, shifted by the whole part of t. */
enum {
    DRAW_EXPONENT_BITS = 58, /* after the point, in t */
    DRAW_POWER_BITS = 62,    /* and in e^x, which is below 2 */
    DRAW_TERMS = 18
};

#define DRAW_LN_2 0xb17217f7d1cf79abU /* times 2^64 */

/* 1 / n!, with DRAW_POWER_BITS after the point. */
uint64_t draw_series_term(int n);

/* What a run needs that depends only on the attributes. */
struct draw_constants {
    uint64_t log2_range; /* log2(classes + 1), as t is */
    float log_scale;     /* log_expected, less the part that depends on the class */
};

struct draw_constants draw_constants_of(const sm86t_attributes *attributes);

/* sampled_logits. Extents: rows is the labels, and width is the negatives and one more. */
enum {
    SAMPLED_POSITIVE,
    SAMPLED_NEGATIVE,
    SAMPLED_LABELS,
    SAMPLED_CLASSES,
    SAMPLED_LOG_EXPECTED
};
enum {
    SAMPLED_LOGITS,
    SAMPLED_TARGETS
};
enum {
    SAMPLED_BACKWARD_D_LOGITS,
    SAMPLED_BACKWARD_LABELS,
    SAMPLED_BACKWARD_CLASSES
};
enum {
    SAMPLED_D_POSITIVE,
    SAMPLED_D_NEGATIVE
};

gpu_plan_function draw_classes_plan_gpu;
gpu_plan_function sampled_logits_plan_gpu;
gpu_plan_function sampled_logits_backward_plan_gpu;
CPU_DECLARE(draw_classes_cpu);
CPU_DECLARE(sampled_logits_cpu);
CPU_DECLARE(sampled_logits_backward_cpu);

#endif
