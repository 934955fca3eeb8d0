/* Grouped products on the CPU: a GEMM for each group, all in one batch of tasks. */
#include "ops/cpu/job.h"
#include "ops/grouped/grouped.h"
#include "ops/matmul/cpu_gemm.h"

enum {
    MOST_PRODUCTS = 2 /* of one op */
};

/* How an output is made from two inputs. */
struct product {
    enum {
        MAKES_Y,
        MAKES_D_X,
        MAKES_D_WEIGHT
    } makes;
    int left;
    int right;
};

static const struct pass {
    int counts;
    struct product products[MOST_PRODUCTS]; /* for each output */
} forward = {GROUPED_COUNTS, {{MAKES_Y, GROUPED_X, GROUPED_WEIGHT}}},
  backward = {GROUPED_BACKWARD_COUNTS,
              {[GROUPED_D_X] = {MAKES_D_X, GROUPED_BACKWARD_D_Y, GROUPED_BACKWARD_WEIGHT},
               [GROUPED_D_WEIGHT] = {MAKES_D_WEIGHT, GROUPED_BACKWARD_D_Y, GROUPED_BACKWARD_X}}};

struct batch {
    struct job job;
    const struct pass *pass;
    int threads;
    int64_t *starts; /* of each group's rows, and of those after the last group */
    float *scratch;
    int64_t scratch_floats; /* of a thread */
};

static struct gemm_matrix input_from(const struct job *job, int input, int64_t row,
                                     bool is_transposed)
{
    return (struct gemm_matrix){job_input_row(job, input, row),
                                job->problem->inputs[input].row_stride, is_transposed};
}

static struct gemm gemm_of(const struct batch *batch, int output, int64_t group, int64_t first,
                           int64_t rows)
{
    const struct job *job = &batch->job;
    const struct product *product = &batch->pass->products[output];
    const struct operand *result = &job->problem->outputs[output];
    int64_t weight_rows = job->problem->extents.width;
    int64_t in_weight = group * weight_rows;
    bool is_weight = product->makes == MAKES_D_WEIGHT;
    struct gemm_term term = {
        is_weight ? rows : job->problem->inputs[product->left].width,
        input_from(job, product->left, first, is_weight),
        input_from(job, product->right, is_weight ? first : in_weight, product->makes == MAKES_Y),
    };
    struct gemm_matrix c = {job_output_row(job, output, is_weight ? in_weight : first),
                            result->row_stride};
    return (struct gemm){.rows = is_weight ? weight_rows : rows,
                         .columns = result->width,
                         .sum_count = 1,
                         .vector_set = job->call->vector_set,
                         .sums = {{.terms = {term}, .c = c}}};
}

/* Enough for a group that has every row. */
static int64_t scratch_floats(const struct pass *pass, const struct op_problem *problem)
{
    struct batch batch = {{problem, &(struct op_call){.rows = 0}}, pass};
    int64_t floats = 0;
    for (int output = 0; output < MOST_PRODUCTS; output++) {
        if (!job_has_output(&batch.job, output))
            continue;
        struct gemm gemm = gemm_of(&batch, output, 0, 0, problem->extents.rows);
        floats = max_i64(floats, gemm_scratch_floats(&gemm));
    }
    return floats;
}

static int64_t starts_bytes(const struct op_problem *problem)
{
    return round_up((problem->extents.heads + 1) * (int64_t)sizeof(int64_t), ROW_LINE_BYTES);
}

static size_t workspace(const struct pass *pass, const struct op_problem *problem, int threads)
{
    return starts_bytes(problem) + scratch_floats(pass, problem) * threads * sizeof(float);
}

/* A task is one thread's share of one product of one group. A group is cut in proportion to its
 * rows, so the small ones leave some of their tasks empty. */
static void run_task(void *context, int64_t task, int worker)
{
    const struct batch *batch = context;
    int64_t groups = batch->job.problem->extents.heads;
    int output = (int)(task % MOST_PRODUCTS);
    int64_t group = task / MOST_PRODUCTS % groups;
    int64_t share = task / MOST_PRODUCTS / groups;
    int64_t first = batch->starts[group];
    int64_t rows = batch->starts[group + 1] - first;
    int64_t shares =
        max_i64(1, divide_up(rows * batch->threads, max_i64(batch->starts[groups], 1)));
    if (share >= shares || !job_has_output(&batch->job, output))
        return;
    struct gemm gemm = gemm_of(batch, output, group, first, rows);
    int64_t blocks = gemm_cut(&gemm, (int)shares);
    for (int64_t block = share; block < blocks; block += shares)
        gemm_run_task(&gemm, block, batch->scratch + worker * batch->scratch_floats);
}

static void find_starts(struct batch *batch)
{
    const struct job *job = &batch->job;
    batch->starts[0] = 0;
    for (int64_t group = 0; group < job->problem->extents.heads; group++) {
        int64_t left = job->call->rows - batch->starts[group];
        int64_t count = job_integer(job, batch->pass->counts, group);
        if (!job_check_index(job, count, left + 1))
            count = count < 0 ? 0 : left;
        batch->starts[group + 1] = batch->starts[group] + count;
    }
}

static void run(const struct pass *pass, struct job job, struct pool *pool)
{
    const sm86t_extents *extents = &job.problem->extents;
    struct batch batch = {
        .job = job,
        .pass = pass,
        .threads = pool_threads(pool),
        .starts = (int64_t *)job.call->workspace,
        .scratch = (float *)(job.call->workspace + starts_bytes(job.problem)),
        .scratch_floats = scratch_floats(pass, job.problem),
    };
    find_starts(&batch);
    _Static_assert((int)GROUPED_Y == GROUPED_D_X, "the output that has the rows is the first");
    for (int64_t row = batch.starts[extents->heads];
         job_has_output(&job, GROUPED_Y) && row < job.call->rows; row++)
        row_clear(job_output_row(&job, GROUPED_Y, row));

    double products = (double)job.call->rows * (double)extents->width * (double)extents->depth;
    cpu_run_tasks(pool, MOST_PRODUCTS * extents->heads * batch.threads,
                  products / CPU_PRODUCTS_PER_ELEMENT, run_task, &batch);
}

static size_t forward_workspace(const struct op_problem *problem, int threads)
{
    return workspace(&forward, problem, threads);
}

static size_t backward_workspace(const struct op_problem *problem, int threads)
{
    return workspace(&backward, problem, threads);
}

static void forward_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    run(&forward, (struct job){problem, call}, pool);
}

static void backward_run(const struct op_problem *problem, const struct op_call *call,
                         struct pool *pool)
{
    run(&backward, (struct job){problem, call}, pool);
}

CPU_DEFINE(grouped_cpu, forward_workspace, forward_run);
CPU_DEFINE(grouped_backward_cpu, backward_workspace, backward_run);
