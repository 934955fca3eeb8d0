/* matmul_nt and linear, which differ only in whether there is a bias. */
#ifndef OPS_MATMUL_MATMUL_H
#define OPS_MATMUL_MATMUL_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Extents: rows is M, width is N and depth is K. Any of them may be 0. */
enum {
    MATMUL_X,
    MATMUL_WEIGHT,
    MATMUL_BIAS
};
enum {
    MATMUL_Y
};
enum {
    MATMUL_BACKWARD_D_Y,
    MATMUL_BACKWARD_X,
    MATMUL_BACKWARD_WEIGHT
};
enum {
    MATMUL_D_X,
    MATMUL_D_WEIGHT,
    MATMUL_D_BIAS
};

gpu_plan_function matmul_plan_gpu;
gpu_plan_function matmul_backward_plan_gpu;
route_function matmul_plan_cublaslt;
route_function matmul_backward_plan_cublaslt;
CPU_DECLARE(matmul_cpu);
CPU_DECLARE(matmul_backward_cpu);

#endif
