/* Attention's parts on the CPU. They are plain, since a graph joins them into sdpa. */
#include "ops/attention_parts/attention_parts.h"
#include "ops/cpu/job.h"
#include "ops/cpu/row_dot.h"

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
