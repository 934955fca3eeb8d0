/* Describing an op's products, and sharing them among the threads. */
#include "ops/matmul/cpu_products.h"

#include "ops/cpu/row_total.h"

enum {
    BIAS_BAND_ROWS = 32
};

static struct gemm_matrix output_matrix(const struct job *job, int output)
{
    return (struct gemm_matrix){job_output_row(job, output, 0),
                                job->problem->outputs[output].row_stride};
}

static struct gemm_matrix input_matrix(const struct job *job, int input, bool is_transposed)
{
    return (struct gemm_matrix){job_input_row(job, input, 0),
                                job->problem->inputs[input].row_stride, is_transposed};
}

/* A transient sum has the type of the input `factor`. */
static struct gemm_sum *add_sum(const struct job *job, struct gemm *gemm, int output, int factor)
{
    struct gemm_sum *sum = &gemm->sums[gemm->sum_count++];
    sum->is_transient = output == PRODUCTS_TRANSIENT || !job_has_output(job, output);
    if (sum->is_transient)
        sum->c.first.dtype = job->problem->inputs[factor].dtype;
    else
        sum->c = output_matrix(job, output);
    return sum;
}

struct gemm *products_start(struct products *products, int64_t columns)
{
    const struct op_call *call = products->job.call;
    struct gemm *gemm = &products->gemms[products->gemm_count++];
    *gemm = (struct gemm){call->rows, columns, .vector_set = call->vector_set};
    return gemm;
}

void products_set_epilogue(const struct job *job, struct gemm *gemm, formula_function *formula,
                           int first_input, int inputs, int outputs)
{
    gemm->epilogue.formula = formula;
    for (int i = 0; i < inputs; i++)
        gemm->epilogue.inputs[i] = input_matrix(job, first_input + i, false);
    for (int i = 0; i < outputs; i++)
        gemm->epilogue.outputs[i] = output_matrix(job, i);
}

void products_add_forward(const struct job *job, struct gemm *gemm, int x, int weight, int bias,
                          int y)
{
    struct gemm_sum *sum = add_sum(job, gemm, y, x);
    sum->terms[0] = (struct gemm_term){job->problem->inputs[x].width, input_matrix(job, x, false),
                                       input_matrix(job, weight, true)};
    sum->bias = job_input_row(job, bias, 0);
}

void products_add_d_x(const struct job *job, struct gemm *gemm, int d_y, int weight, int count,
                      int d_x)
{
    struct gemm_sum *sum = add_sum(job, gemm, d_x, d_y);
    for (int i = 0; i < count; i++)
        sum->terms[i] = (struct gemm_term){job->problem->inputs[d_y + i].width,
                                           input_matrix(job, d_y + i, false),
                                           input_matrix(job, weight + i, false)};
}

void products_add_d_parameters(struct products *products, int d_y, int x, int d_weight, int d_bias)
{
    const struct job *job = &products->job;
    if (job_has_output(job, d_weight)) {
        struct gemm *gemm = products_start(products, job->problem->inputs[x].width);
        gemm->rows = job->problem->inputs[d_y].width;
        add_sum(job, gemm, d_weight, x)->terms[0] = (struct gemm_term){
            job->call->rows, input_matrix(job, d_y, true), input_matrix(job, x, false)};
    }
    if (job_has_output(job, d_bias))
        products->biases[products->bias_count++] = (struct products_bias){d_y, d_bias};
}

static void sum_columns(const struct job *job, struct products_bias bias, int64_t start)
{
    const struct operand *d_y = &job->problem->inputs[bias.d_y];
    int64_t width = min_i64(ROW_TOTAL_WIDTH, d_y->width - start);
    struct row_total total = {0};
    for (int64_t i = 0; i < job->call->rows; i += BIAS_BAND_ROWS) {
        struct row first = row_slice(job_input_row(job, bias.d_y, i), start, width);
        int64_t rows = min_i64(BIAS_BAND_ROWS, job->call->rows - i);
        row_total_add_band(&total, first, d_y->row_stride, rows);
    }
    row_total_store(&total, row_slice(job_output_row(job, bias.d_bias, 0), start, width));
}

/* The start of a worker's scratch, which says what the rest last served. */
struct scratch_label {
    const struct gemm *gemm;
    int64_t block;
};

static int64_t scratch_floats(const struct products *products)
{
    int64_t floats = 0;
    for (int i = 0; i < products->gemm_count; i++)
        floats = max_i64(floats, gemm_scratch_floats(&products->gemms[i]));
    return products->gemm_count ? CPU_LINE_ELEMENTS + floats : 0;
}

size_t products_workspace(products_function *describe, const struct op_problem *problem,
                          int threads)
{
    struct op_call largest = {.rows = problem->extents.rows};
    struct products products = {{problem, &largest}};
    describe(&products);
    return scratch_floats(&products) * threads * sizeof(float);
}

/* The pieces of work are the biases, and then the products from the last to the first, which is the
 * one that has the call's rows and the smallest tasks. */
struct batch {
    struct products products;
    int64_t scratch_floats;
    int threads;
    int pieces;
    int64_t tasks[PRODUCTS_MOST_GEMMS + GEMM_MOST_TERMS];
};

static float *scratch_of(const struct batch *batch, int worker)
{
    return (float *)batch->products.job.call->workspace + worker * batch->scratch_floats;
}

static void run_piece(const struct batch *batch, int piece, int64_t task, int worker)
{
    const struct products *products = &batch->products;
    if (piece < products->bias_count) {
        sum_columns(&products->job, products->biases[piece], task * ROW_TOTAL_WIDTH);
        return;
    }
    const struct gemm *gemm = &products->gemms[batch->pieces - 1 - piece];
    float *scratch = scratch_of(batch, worker);
    struct scratch_label *label = (struct scratch_label *)cpu_take(&scratch, CPU_LINE_ELEMENTS);
    bool is_next_slice = label->gemm == gemm && label->block == task / gemm->slices;
    *label = (struct scratch_label){gemm, task / gemm->slices};
    (is_next_slice ? gemm_run_next_slice : gemm_run_task)(gemm, task, scratch);
}

/* Tasks are in the order of the threads that they are meant for, and each thread is meant to have
 * its part of every piece. So the load is even, and a thread keeps to its rows from op to op. */
static void run_task(void *context, int64_t task, int worker)
{
    const struct batch *batch = context;
    for (int thread = 0; thread < batch->threads; thread++) {
        for (int piece = 0; piece < batch->pieces; piece++) {
            int64_t first = cpu_part_start(batch->tasks[piece], batch->threads, thread);
            int64_t end = cpu_part_start(batch->tasks[piece], batch->threads, thread + 1);
            if (first + task < end) {
                run_piece(batch, piece, first + task, worker);
                return;
            }
            task -= end - first;
        }
    }
}

void products_run(products_function *describe, const struct op_problem *problem,
                  const struct op_call *call, struct pool *pool)
{
    struct batch batch = {{{problem, call}}, .threads = pool_threads(pool)};
    struct products *products = &batch.products;
    describe(products);
    batch.scratch_floats = scratch_floats(products);
    double cost = 0;
    for (int i = 0; i < products->bias_count; i++) {
        int64_t width = problem->inputs[products->biases[i].d_y].width;
        batch.tasks[batch.pieces++] = divide_up(width, ROW_TOTAL_WIDTH);
        cost += (double)call->rows * (double)width;
    }
    for (int i = products->gemm_count - 1; i >= 0; i--) {
        struct gemm *gemm = &products->gemms[i];
        int threads = (int)fmax(1.0, fmin(batch.threads, gemm_cost(gemm) / CPU_TASK_ELEMENTS));
        int64_t blocks = gemm_cut(gemm, threads);
        batch.tasks[batch.pieces++] = threads > 1 ? gemm_slice(gemm) : blocks;
        cost += gemm_cost(gemm);
    }
    for (int worker = 0; products->gemm_count > 0 && worker < batch.threads; worker++)
        *(struct scratch_label *)scratch_of(&batch, worker) = (struct scratch_label){0};
    int64_t tasks = 0;
    for (int piece = 0; piece < batch.pieces; piece++)
        tasks += batch.tasks[piece];
    cpu_run_tasks(pool, tasks, cost, run_task, &batch);
}
