/* Looking up rows of a table. */
#ifndef OPS_EMBEDDING_EMBEDDING_H
#define OPS_EMBEDDING_EMBEDDING_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows is the number of ids, width is C and depth is V. */
enum {
    EMBEDDING_TABLE,
    EMBEDDING_IDS
};
enum {
    EMBEDDING_Y
};
enum {
    EMBEDDING_BACKWARD_D_Y,
    EMBEDDING_BACKWARD_TABLE,
    EMBEDDING_BACKWARD_IDS
};
enum {
    EMBEDDING_D_TABLE
};

gpu_plan_function embedding_plan_gpu;
gpu_plan_function embedding_backward_plan_gpu;
CPU_DECLARE(embedding_cpu);
CPU_DECLARE(embedding_backward_cpu);

#endif
