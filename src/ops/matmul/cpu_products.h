/* All the matrix products of an op, run as one batch of tasks. An op says which they are, by the
 * numbers of its operands, and that gives both its workspace and its kernel. */
#ifndef OPS_MATMUL_CPU_PRODUCTS_H
#define OPS_MATMUL_CPU_PRODUCTS_H

#include "ops/cpu/job.h"
#include "ops/matmul/cpu_gemm.h"

enum {
    PRODUCTS_MOST_GEMMS = 1 + GEMM_MOST_TERMS,
    PRODUCTS_TRANSIENT = -1, /* in place of an output that the contract does not have */
};

struct products {
    struct job job;
    int gemm_count;
    struct gemm gemms[PRODUCTS_MOST_GEMMS];
    int bias_count;
    struct products_bias {
        int d_y;
        int d_bias;
    } biases[GEMM_MOST_TERMS];
};

/* Starts a product with the call's rows, and no sums yet. */
#define products_start SIMD_NAME(products_start)
struct gemm *products_start(struct products *products, int64_t columns);

/* The formula takes the sums and then these neighbouring inputs, and gives the first outputs. */
#define products_set_epilogue SIMD_NAME(products_set_epilogue)
void products_set_epilogue(const struct job *job, struct gemm *gemm, formula_function *formula,
                           int first_input, int inputs, int outputs);

/* Adds the sum y = x weight^T + bias to a product. If y is left out, it is transient. */
#define products_add_forward SIMD_NAME(products_add_forward)
void products_add_forward(const struct job *job, struct gemm *gemm, int x, int weight, int bias,
                          int y);

/* Adds the sum d_x = d_y weight, over `count` neighbouring pairs of inputs, likewise. */
#define products_add_d_x SIMD_NAME(products_add_d_x)
void products_add_d_x(const struct job *job, struct gemm *gemm, int d_y, int weight, int count,
                      int d_x);

/* Adds whichever of a weight's and a bias's gradients are wanted. */
#define products_add_d_parameters SIMD_NAME(products_add_d_parameters)
void products_add_d_parameters(struct products *products, int d_y, int x, int d_weight, int d_bias);

typedef void products_function(struct products *products);

#define products_workspace SIMD_NAME(products_workspace)
size_t products_workspace(products_function *describe, const struct op_problem *problem,
                          int threads);

#define products_run SIMD_NAME(products_run)
void products_run(products_function *describe, const struct op_problem *problem,
                  const struct op_call *call, struct pool *pool);

/* Defines the kernel that CPU_DECLARE(name) declares. */
#define PRODUCTS_DEFINE(name, describe)                                                            \
    static size_t name##_workspace(const struct op_problem *problem, int threads)                  \
    {                                                                                              \
        return products_workspace(describe, problem, threads);                                     \
    }                                                                                              \
    static void name##_run(const struct op_problem *problem, const struct op_call *call,           \
                           struct pool *pool)                                                      \
    {                                                                                              \
        products_run(describe, problem, call, pool);                                               \
    }                                                                                              \
    CPU_DEFINE(name, name##_workspace, name##_run)

#endif
