/* matmul_nt and linear on the CPU. All the products of an op run as one batch of tasks. */
#include "ops/cpu/job.h"
#include "ops/matmul/cpu_gemm.h"
#include "ops/matmul/matmul.h"

enum {
    MOST_PRODUCTS = 2,
    BIAS_COLUMNS = 128,     /* of d_bias, in each task */
    BIAS_BLOCK_ROWS = 128,  /* keeps the error of a long sum small */
    LEAST_COSTED_ROWS = 16, /* with fewer, the time goes on reading the weight */
};

/* The tasks of each product come first, and then those of d_bias. */
struct products {
    struct job job;
    int count;
    struct gemm gemms[MOST_PRODUCTS];
    int64_t tasks[MOST_PRODUCTS];
    int64_t bias_tasks;
    int64_t scratch_floats;
};

static struct gemm_matrix input_matrix(const struct job *job, int input, bool is_transposed)
{
    return (struct gemm_matrix){job_input_row(job, input, 0),
                                job->problem->inputs[input].row_stride, is_transposed};
}

static void add_product(struct products *all, int output, struct gemm gemm)
{
    const struct operand *c = &all->job.problem->outputs[output];
    if (!operand_present(c))
        return;
    gemm.c = (struct gemm_matrix){job_output_row(&all->job, output, 0), c->row_stride};
    all->scratch_floats = max_i64(all->scratch_floats, gemm_scratch_floats(&gemm));
    all->gemms[all->count++] = gemm;
}

static struct products forward_products(const struct op_problem *problem,
                                        const struct op_call *call)
{
    struct products all = {{problem, call}};
    add_product(&all, MATMUL_Y,
                (struct gemm){call->rows, problem->extents.width, problem->extents.depth,
                              .a = input_matrix(&all.job, MATMUL_X, false),
                              .b = input_matrix(&all.job, MATMUL_WEIGHT, true),
                              .bias = job_input_row(&all.job, MATMUL_BIAS, 0)});
    return all;
}

static struct products backward_products(const struct op_problem *problem,
                                         const struct op_call *call)
{
    const sm86t_extents *extents = &problem->extents;
    struct products all = {{problem, call}};
    add_product(&all, MATMUL_D_WEIGHT,
                (struct gemm){extents->width, extents->depth, call->rows,
                              .a = input_matrix(&all.job, MATMUL_BACKWARD_D_Y, true),
                              .b = input_matrix(&all.job, MATMUL_BACKWARD_X, false)});
    add_product(&all, MATMUL_D_X,
                (struct gemm){call->rows, extents->depth, extents->width,
                              .a = input_matrix(&all.job, MATMUL_BACKWARD_D_Y, false),
                              .b = input_matrix(&all.job, MATMUL_BACKWARD_WEIGHT, false)});
    if (operand_present(&problem->outputs[MATMUL_D_BIAS]))
        all.bias_tasks = divide_up(extents->width, BIAS_COLUMNS);
    return all;
}

static void sum_columns(const struct job *job, int64_t start)
{
    int64_t width = min_i64(BIAS_COLUMNS, job->problem->extents.width - start);
    _Alignas(vec) float totals[BIAS_COLUMNS] = {0};
    _Alignas(vec) float sums[BIAS_COLUMNS];
    struct row total = row_of_floats(totals, width);
    total.accumulate = true;
    for (int64_t block = 0; block < job->call->rows; block += BIAS_BLOCK_ROWS) {
        struct row sum = row_of_floats(sums, width);
        for (int64_t i = block; i < min_i64(job->call->rows, block + BIAS_BLOCK_ROWS); i++) {
            row_copy(sum, row_slice(job_input_row(job, MATMUL_BACKWARD_D_Y, i), start, width));
            sum.accumulate = true;
        }
        row_copy(total, sum);
    }
    row_copy(row_slice(job_output_row(job, MATMUL_D_BIAS, 0), start, width), total);
}

static void run_task(void *context, int64_t task, int worker)
{
    const struct products *all = context;
    for (int i = 0; i < all->count; i++) {
        if (task < all->tasks[i]) {
            float *scratch = (float *)all->job.call->workspace + worker * all->scratch_floats;
            gemm_run_task(&all->gemms[i], task, scratch);
            return;
        }
        task -= all->tasks[i];
    }
    sum_columns(&all->job, task * BIAS_COLUMNS);
}

static void run_products(struct products all, struct pool *pool)
{
    const sm86t_extents *extents = &all.job.problem->extents;
    double d_y_elements = (double)max_i64(all.job.call->rows, LEAST_COSTED_ROWS) * extents->width;
    double each = d_y_elements * extents->depth / CPU_PRODUCTS_PER_ELEMENT;
    int threads = (int)fmax(1.0, fmin(pool_threads(pool), each / CPU_TASK_ELEMENTS));
    int64_t tasks = all.bias_tasks;
    for (int i = 0; i < all.count; i++) {
        all.tasks[i] = gemm_cut(&all.gemms[i], threads);
        tasks += all.tasks[i];
    }
    cpu_run_tasks(pool, tasks, all.count * each + d_y_elements, run_task, &all);
}

static size_t forward_workspace(const struct op_problem *problem, int threads)
{
    struct op_call largest = {.rows = problem->extents.rows};
    return forward_products(problem, &largest).scratch_floats * threads * sizeof(float);
}

static void forward_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    run_products(forward_products(problem, call), pool);
}

CPU_DEFINE(matmul_cpu, forward_workspace, forward_run);

static size_t backward_workspace(const struct op_problem *problem, int threads)
{
    struct op_call largest = {.rows = problem->extents.rows};
    return backward_products(problem, &largest).scratch_floats * threads * sizeof(float);
}

static void backward_run(const struct op_problem *problem, const struct op_call *call,
                         struct pool *pool)
{
    run_products(backward_products(problem, call), pool);
}

CPU_DEFINE(matmul_backward_cpu, backward_workspace, backward_run);
