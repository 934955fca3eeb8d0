/* Attention's parts on the CPU. They are plain, since a graph joins them into sdpa. */
#include "ops/attention_parts/attention_parts.h"
#include "ops/cpu/job.h"
#include "ops/cpu/row_dot.h"
#include "runtime/cpu/vector_math.h"

#include <float.h>

/* ---- The products ---- */

struct product_job {
    struct job job;
    struct head_product product;
};

/* A row of the result. */
struct place {
    int64_t batch;
    int64_t head;
    int64_t token;
};

static struct row row_at(const struct product_job *work, int which, struct place place)
{
    const struct head_operand *at = &work->product.operands[which];
    int64_t offset = place.batch * at->batch_stride + place.head * at->head_stride +
                     place.token * at->token_stride;
    struct row first = which == HEAD_RESULT ? job_output_row(&work->job, at->index, 0)
                                            : job_input_row(&work->job, at->index, 0);
    return row_slice(first, offset, first.width);
}

/* Each of these gives a vector of the result's row, from column `at`. */
typedef vec form_function(const struct product_job *work, struct place place, int64_t at);

static vec make_squares(const struct product_job *work, struct place place, int64_t at)
{
    struct row query = row_at(work, HEAD_LEFT, place);
    vec sums = vec_zero();
    for (int lane = 0; lane < VEC_LANES && at + lane < work->product.columns; lane++) {
        struct place key = {place.batch, place.head / work->product.group, at + lane};
        sums[lane] = row_dot(query, row_at(work, HEAD_RIGHT, key));
    }
    return sums;
}

static vec make_queries(const struct product_job *work, struct place place, int64_t at)
{
    struct row weights = row_at(work, HEAD_LEFT, place);
    vec sums = vec_zero();
    for (struct place key = {place.batch, place.head / work->product.group};
         key.token < work->product.depth; key.token++)
        sums += row_element(weights, key.token) * row_load(row_at(work, HEAD_RIGHT, key), at);
    return sums;
}

static vec make_keys(const struct product_job *work, struct place place, int64_t at)
{
    vec sums = vec_zero();
    for (int64_t member = 0; member < work->product.group; member++) {
        struct place query = {place.batch, place.head * work->product.group + member};
        for (; query.token < work->product.depth; query.token++) {
            float weight = row_element(row_at(work, HEAD_LEFT, query), place.token);
            sums += weight * row_load(row_at(work, HEAD_RIGHT, query), at);
        }
    }
    return sums;
}

static void product_rows(const void *context, int64_t begin, int64_t end)
{
    static form_function *const forms[] = {
        [HEAD_SQUARES] = make_squares, [HEAD_QUERIES] = make_queries, [HEAD_KEYS] = make_keys};
    const struct product_job *work = context;
    const struct head_product *product = &work->product;
    for (int64_t index = begin; index < end; index++) {
        int64_t head = index / product->rows;
        struct place place = {head / product->heads, head % product->heads, index % product->rows};
        struct row result = row_at(work, HEAD_RESULT, place);
        FOR_EACH_VECTOR(at, product->columns)
            row_store(result, at, product->scale * forms[product->form](work, place, at));
    }
}

static void products_run(const struct op_problem *problem, const struct op_call *call,
                         struct pool *pool)
{
    struct head_product products[HEAD_PRODUCTS_MOST];
    int count = head_products(problem, products);
    for (const struct head_product *product = products; product < products + count; product++) {
        cpu_run_ranges(pool, call->rows * product->heads * product->rows,
                       product->columns * (product->depth + 1), product_rows,
                       &(struct product_job){{problem, call}, *product});
    }
}

CPU_DEFINE(head_products_cpu, NULL, products_run);

/* ---- Softmax ---- */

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

static void run_rows(struct job job, struct pool *pool, cpu_range_function *rows)
{
    const sm86t_extents *extents = &job.problem->extents;
    if (job_has_output(&job, SOFTMAX_RESULT))
        cpu_run_ranges(pool, job.call->rows * extents->queries, extents->keys + 1, rows, &job);
}

static void softmax_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    run_rows((struct job){problem, call}, pool, softmax_rows);
}

static void softmax_backward_run(const struct op_problem *problem, const struct op_call *call,
                                 struct pool *pool)
{
    run_rows((struct job){problem, call}, pool, softmax_backward_rows);
}

CPU_DEFINE(softmax_cpu, NULL, softmax_run);
CPU_DEFINE(softmax_backward_cpu, NULL, softmax_backward_run);
