/* matmul_nt and linear on the CPU. */
#include "ops/matmul/cpu_products.h"
#include "ops/matmul/matmul.h"

static void forward(struct products *products)
{
    const struct job *job = &products->job;
    struct gemm *gemm = products_start(products, job->problem->extents.width);
    products_add_forward(job, gemm, MATMUL_X, MATMUL_WEIGHT, MATMUL_BIAS, MATMUL_Y);
}

PRODUCTS_DEFINE(matmul_cpu, forward);

static void backward(struct products *products)
{
    const struct job *job = &products->job;
    if (job_has_output(job, MATMUL_D_X)) {
        struct gemm *gemm = products_start(products, job->problem->extents.depth);
        products_add_d_x(job, gemm, MATMUL_BACKWARD_D_Y, MATMUL_BACKWARD_WEIGHT, 1, MATMUL_D_X);
    }
    products_add_d_parameters(products, MATMUL_BACKWARD_D_Y, MATMUL_BACKWARD_X, MATMUL_D_WEIGHT,
                              MATMUL_D_BIAS);
}

PRODUCTS_DEFINE(matmul_backward_cpu, backward);
