/* Gradient clipping, AdamW and SGD. */
#ifndef OPS_UPDATE_UPDATE_H
#define OPS_UPDATE_UPDATE_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows is the number of elements, which may pass 2^32, and width is 1. */
enum {
    CLIP_GRADIENT,
    CLIP_MAX_NORM,
    CLIP_COUNT
};
enum {
    CLIP_CLIPPED,
    CLIP_NORM,
    CLIP_SCALE
};
enum {
    ADAMW_GRADIENT,
    ADAMW_RATE,
    ADAMW_SCALE
};
enum {
    ADAMW_MASTER,
    ADAMW_FIRST_MOMENT,
    ADAMW_SECOND_MOMENT,
    ADAMW_STEP,
    ADAMW_WEIGHT
};
enum {
    SGD_GRADIENT,
    SGD_RATE,
    SGD_SCALE
};
enum {
    SGD_MASTER,
    SGD_VELOCITY,
    SGD_STEP,
    SGD_WEIGHT
};

/* Added to the norm before dividing by it, as PyTorch does. */
#define CLIP_NORM_GUARD 1e-6f

gpu_plan_function clip_plan_gpu;
gpu_plan_function adamw_plan_gpu;
gpu_plan_function sgd_plan_gpu;
CPU_DECLARE(clip_cpu);
CPU_DECLARE(adamw_cpu);
CPU_DECLARE(sgd_cpu);

#endif
