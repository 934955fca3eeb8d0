/* Packing signs into bits, which is the form in which cuBLASLt takes ReLU's derivative. */
#ifndef OPS_SIGNS_SIGNS_H
#define OPS_SIGNS_SIGNS_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows is the number of bytes, and width is 8. */
enum {
    SIGNS_X
};
enum {
    SIGNS_MASK
};
enum {
    SIGNS_IN_A_BYTE = 8
};

gpu_plan_function pack_signs_plan_gpu;
CPU_DECLARE(pack_signs_cpu);

#endif
