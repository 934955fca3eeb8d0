/* Softmax on the CPU. */
#include "ops/cpu/job.h"
#include "ops/cpu/row_dot.h"
#include "ops/softmax/softmax.h"
#include "runtime/cpu/vector_math.h"

#include <float.h>

/* ---- Along the last axis ---- */

struct seen_row {
    struct row x; /* cut after the last key that is seen */
    float peak;
};

VEC_INLINE vec exponential_term(const void *context, int64_t at)
{
    const struct seen_row *row = context;
    return vec_exp(row_pad(row->x.width, at, row_load(row->x, at), -INFINITY) - row->peak);
}

ROW_DEFINE_SUM(sum_of_exponentials, exponential_term)

static void softmax_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    for (int64_t index = begin; index < end; index++) {
        struct seen_row seen = {job_input_row(job, SOFTMAX_X, index)};
        if (job->problem->attributes.causal) {
            int64_t last = index % job->problem->extents.queries + sdpa_causal_offset(job->problem);
            seen.x.width = max_i64(0, min_i64(last + 1, seen.x.width));
        }
        vec peaks = vec_splat(-FLT_MAX);
        FOR_EACH_VECTOR(at, seen.x.width)
            peaks = vec_max(row_pad(seen.x.width, at, row_load(seen.x, at), -INFINITY), peaks);
        seen.peak = vec_greatest(peaks);
        float sum = sum_of_exponentials(seen.x.width, &seen);
        float share = sum == 0 ? 0 : 1 / sum;
        struct row y = job_output_row(job, SOFTMAX_RESULT, index);
        FOR_EACH_VECTOR(at, y.width)
            row_store(y, at,
                      share * (at < seen.x.width ? exponential_term(&seen, at) : vec_zero()));
    }
}

static void softmax_backward_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    for (int64_t index = begin; index < end; index++) {
        struct row d_y = job_input_row(job, SOFTMAX_BACKWARD_D_Y, index);
        struct row y = job_input_row(job, SOFTMAX_BACKWARD_Y, index);
        struct row d_x = job_output_row(job, SOFTMAX_RESULT, index);
        float expected = row_dot(d_y, y);
        FOR_EACH_VECTOR(at, d_x.width)
            row_store(d_x, at, row_load(y, at) * (row_load(d_y, at) - expected));
    }
}

/* ---- Along another axis, on a vector of columns at a time ---- */

/* An operand's rows along the axis. */
struct column {
    struct row first;
    int64_t step;
};

static struct column column_of(const struct job *job, const struct operand *operand,
                               const void *data, int64_t line)
{
    int64_t between = job->problem->extents.queries;
    int64_t row = (line - line % between) * job->problem->extents.keys + line % between;
    return (struct column){row_of(operand, data, row), between * operand->row_stride};
}

static struct column input_column(const struct job *job, int input, int64_t line)
{
    return column_of(job, &job->problem->inputs[input], job->call->inputs[input], line);
}

static struct column result_column(const struct job *job, int64_t line)
{
    return column_of(job, &job->problem->outputs[SOFTMAX_RESULT],
                     job->call->outputs[SOFTMAX_RESULT], line);
}

VEC_INLINE struct row key_row(struct column column, int64_t key)
{
    return row_slice(column.first, key * column.step, column.first.width);
}

static void softmax_columns(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    int64_t keys = job->problem->extents.keys;
    for (int64_t line = begin; line < end; line++) {
        struct column x = input_column(job, SOFTMAX_X, line);
        struct column y = result_column(job, line);
        FOR_EACH_VECTOR(at, x.first.width) {
            vec peak = vec_splat(-FLT_MAX);
            vec sum = vec_zero();
            for (int64_t key = 0; key < keys; key++)
                peak = vec_max(row_load(key_row(x, key), at), peak);
            for (int64_t key = 0; key < keys; key++)
                sum += vec_exp(row_load(key_row(x, key), at) - peak);
            vec share = vec_keep(sum != 0.0f, 1.0f / sum);
            for (int64_t key = 0; key < keys; key++)
                row_store(key_row(y, key), at,
                          share * vec_exp(row_load(key_row(x, key), at) - peak));
        }
    }
}

static void softmax_backward_columns(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    int64_t keys = job->problem->extents.keys;
    for (int64_t line = begin; line < end; line++) {
        struct column d_y = input_column(job, SOFTMAX_BACKWARD_D_Y, line);
        struct column y = input_column(job, SOFTMAX_BACKWARD_Y, line);
        struct column d_x = result_column(job, line);
        FOR_EACH_VECTOR(at, y.first.width) {
            vec expected = vec_zero();
            for (int64_t key = 0; key < keys; key++)
                expected += row_load(key_row(d_y, key), at) * row_load(key_row(y, key), at);
            for (int64_t key = 0; key < keys; key++)
                row_store(key_row(d_x, key), at,
                          row_load(key_row(y, key), at) *
                              (row_load(key_row(d_y, key), at) - expected));
        }
    }
}

static void run_lines(struct job job, struct pool *pool, cpu_range_function *rows,
                      cpu_range_function *columns)
{
    const sm86t_extents *extents = &job.problem->extents;
    bool along_rows = softmax_is_along_rows(job.problem);
    int64_t elements = extents->keys * (along_rows ? 1 : job.problem->inputs[0].width);
    if (job_has_output(&job, SOFTMAX_RESULT))
        cpu_run_ranges(pool, job.call->rows * extents->queries, elements + 1,
                       along_rows ? rows : columns, &job);
}

static void softmax_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    run_lines((struct job){problem, call}, pool, softmax_rows, softmax_columns);
}

static void softmax_backward_run(const struct op_problem *problem, const struct op_call *call,
                                 struct pool *pool)
{
    run_lines((struct job){problem, call}, pool, softmax_backward_rows, softmax_backward_columns);
}

CPU_DEFINE(softmax_cpu, NULL, softmax_run);
CPU_DEFINE(softmax_backward_cpu, NULL, softmax_backward_run);
