/* RMSNorm and LayerNorm on the CPU. RMSNorm is LayerNorm with a mean of zero. */
#include "ops/contract.h"
#include "ops/cpu/job.h"
#include "ops/norm/norm.h"

enum {
    MOST_SLABS = 64,
    LEAST_SLAB_ROWS = 8, /* so that adding the slabs' sums costs little beside making them */
};

/* One row, with what is known of it so far. */
struct norm_row {
    struct row x;
    struct row addend; /* of x, where their sum is not written */
    struct row weight;
    struct row d_y;
    float mean;
    float rstd;
};

VEC_INLINE vec deviation(const void *context, int64_t at)
{
    const struct norm_row *row = context;
    vec x = row_load(row->x, at);
    if (row->addend.data)
        x = row_round(row->x.dtype, x + row_load(row->addend, at));
    return x - row->mean;
}

VEC_INLINE vec squared_deviation(const void *context, int64_t at)
{
    vec value = deviation(context, at);
    return value * value;
}

VEC_INLINE vec normalised(const struct norm_row *row, int64_t at)
{
    return deviation(row, at) * row->rstd;
}

VEC_INLINE vec d_normalised(const void *context, int64_t at)
{
    const struct norm_row *row = context;
    return row_load(row->d_y, at) * row_load(row->weight, at);
}

VEC_INLINE vec d_times_normalised(const void *context, int64_t at)
{
    return d_normalised(context, at) * normalised(context, at);
}

ROW_DEFINE_SUM(sum_of_deviation, deviation)
ROW_DEFINE_SUM(sum_of_squared_deviation, squared_deviation)
ROW_DEFINE_SUM(sum_of_d_normalised, d_normalised)
ROW_DEFINE_SUM(sum_of_d_times_normalised, d_times_normalised)

/* A row of an operand, with the width as the compiler knows it. */
VEC_INLINE struct row input_row(const struct job *job, int input, int64_t index, bool is_plain)
{
    const struct operand *operand = &job->problem->inputs[input];
    struct row first = {(char *)job->call->inputs[input], 0, is_plain ? SM86T_F32 : operand->dtype};
    return row_as_plain(row_slice(first, index * operand->row_stride, job->problem->extents.width),
                        is_plain);
}

VEC_INLINE struct row output_row(const struct job *job, int output, int64_t index, bool is_plain)
{
    struct row row = job_output_row(job, output, index);
    return row_as_plain(row_slice(row, 0, job->problem->extents.width), is_plain);
}

/* Whether the first inputs and outputs are. */
VEC_INLINE bool are_plain(const struct job *job, int inputs, int outputs)
{
    if (!VEC_IS_WIDE)
        return false;
    bool all = true;
    for (int i = 0; i < inputs; i++)
        all &= row_is_plain(job_input_row(job, i, 0));
    for (int i = 0; i < outputs; i++)
        all &= row_is_plain(job_output_row(job, i, 0));
    return all;
}

/* Adds the residual. `shift` is 1 if there is one, and moves on the operands that follow x and y.
 */
VEC_INLINE struct norm_row forward_row(const struct job *job, int64_t index, int shift,
                                       bool is_plain)
{
    struct norm_row row = {input_row(job, NORM_X, index, is_plain),
                           input_row(job, NORM_X + shift, index, is_plain),
                           input_row(job, NORM_WEIGHT + shift, 0, is_plain)};
    if (shift && job_has_output(job, NORM_Y + shift)) {
        struct row sum = output_row(job, NORM_Y + shift, index, is_plain);
        FOR_EACH_VECTOR(at, sum.width)
            row_store(sum, at, row_load(row.x, at) + row_load(row.addend, at));
        row.x = sum;
    }
    if (!shift || job_has_output(job, NORM_Y + shift))
        row.addend.data = NULL;
    return row;
}

static int shift_of(const struct op_problem *problem)
{
    return problem->contract->fused_by == SM86T_PROVIDER_RESIDUAL_NORM;
}

VEC_INLINE void normalise_rows(const struct job *job, int64_t begin, int64_t end, bool is_plain)
{
    const struct op_problem *problem = job->problem;
    int shift = shift_of(problem);
    bool is_centred = norm_is_centred(problem);
    int64_t width = problem->extents.width;
    struct row bias = input_row(job, NORM_BIAS + shift, 0, is_plain);
    for (int64_t index = begin; index < end; index++) {
        struct row y = output_row(job, NORM_Y, index, is_plain);
        struct norm_row row = forward_row(job, index, shift, is_plain);
        if (is_centred) {
            /* The second pass wins back the digits that a large mean costs the first. */
            for (int pass = 0; pass < 2; pass++)
                row.mean += sum_of_deviation(width, &row) / (float)width;
            job_put_float(job, NORM_MEAN + shift, index, row.mean);
        }
        row.rstd = 1.0f / sqrtf(sum_of_squared_deviation(width, &row) / (float)width +
                                problem->attributes.epsilon);
        job_put_float(job, NORM_MEAN + shift + is_centred, index, row.rstd);
        FOR_EACH_VECTOR(at, width) {
            vec offset = bias.data ? row_load(bias, at) : vec_zero();
            row_store(y, at, vec_fma(normalised(&row, at), row_load(row.weight, at), offset));
        }
    }
}

static void forward_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    int shift = shift_of(job->problem);
    if (are_plain(job, NORM_BIAS + shift + 1, NORM_Y + shift + 1))
        normalise_rows(job, begin, end, true);
    else
        normalise_rows(job, begin, end, false);
}

static void forward_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    cpu_run_ranges(pool, call->rows, problem->extents.width, forward_rows,
                   &(struct job){problem, call});
}

CPU_DEFINE(norm_cpu, NULL, forward_run);

static int64_t slab_count(const struct op_problem *problem, int64_t rows)
{
    return cpu_slab_count(rows / LEAST_SLAB_ROWS, LEAST_SLAB_ROWS * problem->extents.width,
                          MOST_SLABS);
}

static int64_t sums_width(const struct op_problem *problem)
{
    return round_up(problem->extents.width, CPU_LINE_ELEMENTS);
}

/* Each slab of rows has a row of sums for d_weight, and then one for d_bias. */
static size_t backward_workspace(const struct op_problem *problem, int threads)
{
    (void)threads;
    return slab_count(problem, problem->extents.rows) * 2 * sums_width(problem) * sizeof(float);
}

static float *slab_sums(const struct job *job, int64_t slab, int output)
{
    int64_t index = 2 * slab + (output == NORM_D_BIAS);
    return (float *)job->call->workspace + index * sums_width(job->problem);
}

VEC_INLINE void backward_row(const struct job *job, int64_t index, float *weight_sums,
                             float *bias_sums, bool is_centred, bool is_plain)
{
    const void *const *inputs = job->call->inputs;
    int64_t width = job->problem->extents.width;
    struct row d_x = output_row(job, NORM_D_X, index, is_plain);
    const struct norm_row row = {
        .x = input_row(job, NORM_BACKWARD_X, index, is_plain),
        .weight = input_row(job, NORM_BACKWARD_WEIGHT, 0, is_plain),
        .d_y = input_row(job, NORM_BACKWARD_D_Y, index, is_plain),
        .mean = is_centred ? ((const float *)inputs[NORM_BACKWARD_MEAN])[index] : 0.0f,
        .rstd = ((const float *)inputs[NORM_BACKWARD_MEAN + is_centred])[index],
    };
    float through_mean =
        d_x.data && is_centred ? sum_of_d_normalised(width, &row) / (float)width : 0.0f;
    float through_rstd = d_x.data ? sum_of_d_times_normalised(width, &row) / (float)width : 0.0f;
    FOR_EACH_VECTOR(at, width) {
        vec d_y = row_load(row.d_y, at);
        vec unit = normalised(&row, at);
        vec direct = d_normalised(&row, at) - through_mean;
        vec_store(weight_sums + at, vec_fma(d_y, unit, vec_load(weight_sums + at)));
        if (is_centred)
            vec_store(bias_sums + at, d_y + vec_load(bias_sums + at));
        if (d_x.data)
            row_store(d_x, at, vec_fma(unit, vec_splat(-through_rstd), direct) * row.rstd);
    }
}

static void backward_slab(void *context, int64_t slab, int worker)
{
    (void)worker;
    const struct job *job = context;
    int64_t rows = job->call->rows;
    int64_t slabs = slab_count(job->problem, rows);
    float *weight_sums = slab_sums(job, slab, NORM_D_WEIGHT);
    float *bias_sums = slab_sums(job, slab, NORM_D_BIAS);
    row_clear(row_of_floats(weight_sums, 2 * sums_width(job->problem)));
    bool is_centred = norm_is_centred(job->problem);
    bool is_plain = are_plain(job, NORM_BACKWARD_WEIGHT + 1, NORM_D_X + 1);
    int64_t end = cpu_part_start(rows, slabs, slab + 1);
    for (int64_t index = cpu_part_start(rows, slabs, slab); index < end; index++) {
        if (is_plain)
            backward_row(job, index, weight_sums, bias_sums, is_centred, true);
        else
            backward_row(job, index, weight_sums, bias_sums, is_centred, false);
    }
}

/* The range counts vectors. */
static void add_slabs(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    int64_t slabs = slab_count(job->problem, job->call->rows);
    for (int output = NORM_D_WEIGHT; output <= NORM_D_BIAS; output++) {
        struct row to = job_output_row(job, output, 0);
        for (int64_t at = begin * VEC_LANES; to.data && at < end * VEC_LANES; at += VEC_LANES) {
            vec sum = vec_zero();
            for (int64_t slab = 0; slab < slabs; slab++)
                sum += vec_load(slab_sums(job, slab, output) + at);
            row_store(to, at, sum);
        }
    }
}

static void backward_run(const struct op_problem *problem, const struct op_call *call,
                         struct pool *pool)
{
    struct job job = {problem, call};
    int64_t width = problem->extents.width;
    int64_t slabs = slab_count(problem, call->rows);
    cpu_run_tasks(pool, slabs, (double)call->rows * width, backward_slab, &job);
    cpu_run_ranges(pool, divide_up(width, VEC_LANES), slabs * VEC_LANES, add_slabs, &job);
}

CPU_DEFINE(norm_backward_cpu, backward_workspace, backward_run);
