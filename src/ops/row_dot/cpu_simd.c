/* row_dot on the CPU. */
#include "ops/cpu/row_dot.h"
#include "ops/cpu/singles.h"
#include "ops/row_dot/row_dot.h"

static void forward_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    for (int64_t index = begin; index < end; index++)
        job_put_element(
            job, ROW_DOT_Y, index,
            row_dot(job_input_row(job, ROW_DOT_A, index), job_input_row(job, ROW_DOT_B, index)));
}

static void write_scaled(const struct job *job, int output, int input, int64_t index)
{
    if (!job_has_output(job, output))
        return;
    float d_y = job_element(job, ROW_DOT_BACKWARD_D_Y, index);
    struct row from = job_input_row(job, input, index);
    struct row to = job_output_row(job, output, index);
    FOR_EACH_VECTOR(at, to.width)
        row_store(to, at, d_y * row_load(from, at));
}

static void backward_rows(const void *context, int64_t begin, int64_t end)
{
    for (int64_t index = begin; index < end; index++) {
        write_scaled(context, ROW_DOT_D_A, ROW_DOT_BACKWARD_B, index);
        write_scaled(context, ROW_DOT_D_B, ROW_DOT_BACKWARD_A, index);
    }
}

static void forward_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    cpu_run_ranges(pool, call->rows, problem->extents.width, forward_rows,
                   &(struct job){problem, call});
}

static void backward_run(const struct op_problem *problem, const struct op_call *call,
                         struct pool *pool)
{
    cpu_run_ranges(pool, call->rows, 2 * problem->extents.width, backward_rows,
                   &(struct job){problem, call});
}

CPU_DEFINE(row_dot_cpu, NULL, forward_run);
CPU_DEFINE(row_dot_backward_cpu, NULL, backward_run);
