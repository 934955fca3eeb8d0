/* Attention's products on the CPU. A task makes a band of one head's result: the GEMM adds it up in
 * FP32, over the query heads of a group if need be, and it is then scaled and rounded once. */
#include "ops/attention_parts/attention_parts.h"
#include "ops/cpu/job.h"
#include "ops/matmul/cpu_gemm.h"

enum {
    BAND_ROWS = 128
};

struct work {
    struct job job;
    struct head_product product;
    int64_t worker_floats; /* the band's sums, and then the GEMM's scratch */
};

struct band {
    int64_t batch;
    int64_t head;
    int64_t first;
    int64_t rows;
};

static struct gemm_matrix matrix_of(const struct work *work, int which, int64_t batch, int64_t head)
{
    const struct head_operand *at = &work->product.operands[which];
    struct row whole = which == HEAD_RESULT ? job_output_row(&work->job, at->index, 0)
                                            : job_input_row(&work->job, at->index, 0);
    int64_t offset = batch * at->batch_stride + head * at->head_stride;
    return (struct gemm_matrix){row_slice(whole, offset, whole.width), at->token_stride};
}

/* `member` counts the query heads that add up to one key head. */
static struct gemm gemm_of(const struct work *work, struct band band, int64_t member, float *sums)
{
    const struct head_product *product = &work->product;
    bool makes_keys = product->form == HEAD_KEYS;
    int64_t left_head = makes_keys ? band.head * product->group + member : band.head;
    int64_t right_head = makes_keys ? left_head : band.head / product->group;
    struct gemm_term term = {product->depth, matrix_of(work, HEAD_LEFT, band.batch, left_head),
                             matrix_of(work, HEAD_RIGHT, band.batch, right_head)};
    term.a.first = row_slice(term.a.first, band.first * (makes_keys ? 1 : term.a.stride), 0);
    term.a.is_transposed = makes_keys;
    term.b.is_transposed = product->form == HEAD_SQUARES;
    struct gemm_matrix c = {row_of_floats(sums, product->columns), product->columns};
    c.first.accumulate = member > 0;
    return (struct gemm){.rows = band.rows,
                         .columns = product->columns,
                         .sum_count = 1,
                         .sums = {{.terms = {term}, .c = c}},
                         .vector_set = work->job.call->vector_set};
}

static int64_t band_floats(const struct head_product *product)
{
    return round_up(min_i64(product->rows, BAND_ROWS) * product->columns, CPU_LINE_ELEMENTS);
}

static struct work work_of(struct job job, const struct head_product *product)
{
    struct work work = {job, *product};
    struct gemm largest =
        gemm_of(&work, (struct band){.rows = min_i64(product->rows, BAND_ROWS)}, 1, NULL);
    work.worker_floats = band_floats(product) + gemm_scratch_floats(&largest);
    return work;
}

static void make_band(void *context, int64_t task, int worker)
{
    const struct work *work = context;
    const struct head_product *product = &work->product;
    int64_t bands = divide_up(product->rows, BAND_ROWS);
    struct band band = {task / bands / product->heads, task / bands % product->heads,
                        task % bands * BAND_ROWS};
    band.rows = min_i64(BAND_ROWS, product->rows - band.first);
    float *sums = (float *)work->job.call->workspace + worker * work->worker_floats;
    for (int64_t member = 0; member < (product->form == HEAD_KEYS ? product->group : 1); member++) {
        struct gemm gemm = gemm_of(work, band, member, sums);
        int64_t blocks = gemm_cut(&gemm, 1);
        for (int64_t block = 0; block < blocks; block++)
            gemm_run_task(&gemm, block, sums + band_floats(product));
    }

    struct gemm_matrix result = matrix_of(work, HEAD_RESULT, band.batch, band.head);
    for (int64_t row = 0; row < band.rows; row++) {
        struct row from = row_of_floats(sums + row * product->columns, product->columns);
        struct row to = gemm_stored_row(&result, band.first + row, 0, product->columns);
        FOR_EACH_VECTOR(at, to.width)
            row_store(to, at, product->scale * row_load(from, at));
    }
}

static size_t products_workspace(const struct op_problem *problem, int threads)
{
    struct head_product products[HEAD_PRODUCTS_MOST];
    struct job job = {problem, &(struct op_call){.rows = 0}};
    int64_t floats = 0;
    for (int i = head_products(problem, products) - 1; i >= 0; i--)
        floats = max_i64(floats, work_of(job, &products[i]).worker_floats);
    return floats * threads * sizeof(float);
}

static void products_run(const struct op_problem *problem, const struct op_call *call,
                         struct pool *pool)
{
    struct head_product products[HEAD_PRODUCTS_MOST];
    int count = head_products(problem, products);
    for (const struct head_product *product = products; product < products + count; product++) {
        struct work work = work_of((struct job){problem, call}, product);
        int64_t heads = call->rows * product->heads;
        double elements = (double)heads * (double)product->rows * (double)product->columns;
        cpu_run_tasks(pool, heads * divide_up(product->rows, BAND_ROWS),
                      elements * (1 + (double)product->depth / CPU_PRODUCTS_PER_ELEMENT), make_band,
                      &work);
    }
}

CPU_DEFINE(head_products_cpu, products_workspace, products_run);
