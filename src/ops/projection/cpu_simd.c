/* The fused products on the CPU. An activation is applied to each band of rows as it is finished,
 * and the products of a group share one batch of tasks. */
#include "ops/elementwise/cpu_formulas.h"
#include "ops/matmul/cpu_products.h"
#include "ops/projection/projection.h"

static void add_projection(const struct job *job, struct gemm *gemm, int index, int output)
{
    int weight = PROJECTION_FIRST_WEIGHT + index;
    products_add_forward(job, gemm, PROJECTION_X, weight, weight + projection_count(job->problem),
                         output);
}

static void group(struct products *products)
{
    const struct job *job = &products->job;
    for (int i = 0; i < projection_count(job->problem); i++)
        add_projection(job, products_start(products, job->problem->outputs[i].width), i, i);
}

PRODUCTS_DEFINE(projection_group_cpu, group);

static void group_backward(struct products *products)
{
    const struct job *job = &products->job;
    int count = projection_count(job->problem);
    int x = count; /* after the gradients, and before the weights */
    if (job_has_output(job, PROJECTION_D_X)) {
        struct gemm *gemm = products_start(products, job->problem->extents.depth);
        products_add_d_x(job, gemm, 0, x + 1, count, PROJECTION_D_X);
    }
    for (int i = 0; i < count; i++) {
        int d_weight = PROJECTION_FIRST_D_WEIGHT + i;
        products_add_d_parameters(products, i, x, d_weight, d_weight + count);
    }
}

PRODUCTS_DEFINE(projection_group_backward_cpu, group_backward);

static formula_function *formula_of(const struct job *job)
{
    return formula_functions[projection_formula(job->problem)];
}

static void activated(struct products *products)
{
    const struct job *job = &products->job;
    struct gemm *gemm = products_start(products, job->problem->extents.width);
    products_set_epilogue(job, gemm, formula_of(job), 0, 0, PROJECTION_Y + 1);
    for (int i = 0; i < projection_count(job->problem); i++)
        add_projection(job, gemm, i, PROJECTION_FIRST_PRE + i);
}

PRODUCTS_DEFINE(projection_activated_cpu, activated);

static void with_residual(struct products *products)
{
    const struct job *job = &products->job;
    struct gemm *gemm = products_start(products, job->problem->extents.width);
    products_set_epilogue(job, gemm, formula_functions[ELEMENTWISE_ADD], PROJECTION_RESIDUAL, 1,
                          PROJECTION_Y + 1);
    add_projection(job, gemm, 0, PROJECTION_FIRST_PRE);
}

PRODUCTS_DEFINE(projection_residual_cpu, with_residual);

static void folded(struct products *products)
{
    const struct job *job = &products->job;
    int d_weight = projection_pre_count(job->problem); /* after the one or two other gradients */
    if (job_has_output(job, 0) || job_has_output(job, d_weight - 1)) {
        struct gemm *gemm = products_start(products, job->problem->extents.depth);
        products_set_epilogue(job, gemm, formula_of(job), FOLDED_FIRST_PRE, d_weight, d_weight);
        products_add_d_x(job, gemm, FOLDED_D_Y, FOLDED_WEIGHT, 1, PRODUCTS_TRANSIENT);
    }
    products_add_d_parameters(products, FOLDED_D_Y, FOLDED_X, d_weight, d_weight + 1);
}

PRODUCTS_DEFINE(projection_folded_cpu, folded);
