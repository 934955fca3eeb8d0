/* Forward attention on the CPU. A task takes a block of queries through the keys, a block at a
 * time, and rescales its sums whenever a greater score turns up. */
#include "ops/attention/cpu_block.h"
#include "runtime/cpu/vector_math.h"

enum {
    PRODUCTS = 2
};

/* Each column's softmax so far. */
struct softmax {
    float greatest[SDPA_COLUMNS];
    float denominators[SDPA_COLUMNS];
    float *numerators; /* transposed */
};

static int64_t worker_floats(const struct sdpa *sdpa)
{
    return sdpa_block_floats(sdpa) + sdpa_transposed_floats(sdpa);
}

static size_t forward_workspace(const struct op_problem *problem, int threads)
{
    struct op_call call = {0};
    struct sdpa sdpa = sdpa_describe(problem, &call, SDPA_Q, SDPA_MASK);
    return worker_floats(&sdpa) * threads * sizeof(float);
}

static void scale_numerators(const struct sdpa_block *block, struct softmax *softmax,
                             int64_t column, vec factor)
{
    for (int64_t i = 0; i < block->sdpa->depth; i++) {
        float *numerators = softmax->numerators + i * SDPA_PITCH + column;
        vec_store(numerators, vec_load(numerators) * factor);
    }
}

/* Turns the scores of a vector of columns into weights. */
static void weigh(const struct sdpa_block *block, struct softmax *softmax, int64_t column,
                  int64_t keys)
{
    float *scores = block->scores + column;
    vec before = vec_load(&softmax->greatest[column]);
    vec greatest = before;
    for (int64_t key = 0; key < keys; key++)
        greatest = vec_max(vec_load(scores + key * SDPA_PITCH), greatest);
    vec shift = vec_keep(greatest > -INFINITY, greatest);
    vec sum = vec_zero();
    for (int64_t key = 0; key < keys; key++) {
        vec weight = vec_exp(vec_load(scores + key * SDPA_PITCH) - shift);
        vec_store(scores + key * SDPA_PITCH, weight);
        sum += weight;
    }
    if (block->first_key > block->first_keys[0]) {
        vec fading = vec_exp(before - shift);
        sum = vec_fma(vec_load(&softmax->denominators[column]), fading, sum);
        scale_numerators(block, softmax, column, fading);
    }
    vec_store(&softmax->greatest[column], greatest);
    vec_store(&softmax->denominators[column], sum);
}

static void finish(const struct sdpa_block *block, struct softmax *softmax)
{
    const struct job *job = &block->sdpa->job;
    float lse[SDPA_COLUMNS];
    FOR_EACH_VECTOR(column, block->columns) {
        vec denominators = vec_load(&softmax->denominators[column]);
        scale_numerators(block, softmax, column,
                         vec_keep(denominators != 0.0f, 1.0f / denominators));
        vec_store(&lse[column], vec_load(&softmax->greatest[column]) + vec_log(denominators));
    }
    for (int64_t column = 0; column < block->columns; column++)
        job_put_float(job, SDPA_LSE,
                      sdpa_column_offset(block, &job->problem->outputs[SDPA_LSE], column),
                      lse[column]);
    sdpa_store_columns(block, sdpa_output(job, SDPA_Y), 1.0f, softmax->numerators);
}

/* Later columns see more keys, so they go first and leave short tasks for the end. */
static struct sdpa_place place_of(const struct sdpa *sdpa, int64_t task)
{
    return (struct sdpa_place){task / sdpa->column_blocks,
                               sdpa->column_blocks - 1 - task % sdpa->column_blocks};
}

static void plan_fetches(const struct sdpa_block *block, struct sdpa_place now,
                         struct sdpa_place next)
{
    const struct sdpa *sdpa = block->sdpa;
    sdpa_fetch_columns(block, LOOKAHEAD_WRITE, sdpa_output(&sdpa->job, SDPA_Y), now);
    sdpa_fetch_columns(block, LOOKAHEAD_READ, sdpa->q, next);
    if (next.unit != now.unit) {
        sdpa_fetch_keys(block, LOOKAHEAD_READ, sdpa->k, next.unit);
        sdpa_fetch_keys(block, LOOKAHEAD_READ, sdpa->v, next.unit);
    }
    sdpa_start_fetching(block, PRODUCTS);
}

static void forward_task(void *context, int64_t task, int worker)
{
    const struct sdpa *sdpa = context;
    float *scratch = (float *)sdpa->job.call->workspace + worker * worker_floats(sdpa);
    struct sdpa_place place = place_of(sdpa, task);
    struct sdpa_block block;
    struct lookahead ahead;
    sdpa_block_start(&block, sdpa, place.unit, &scratch, &ahead);
    sdpa_load_queries(&block, place.column_block);
    plan_fetches(&block, place, place_of(sdpa, task + 1));
    struct softmax softmax = {.numerators = scratch};
    row_clear(row_of_floats(softmax.numerators, sdpa_transposed_floats(sdpa)));
    FOR_EACH_VECTOR(column, SDPA_COLUMNS)
        vec_store(&softmax.greatest[column], vec_splat(-INFINITY));
    while (sdpa_load_next_keys(&block)) {
        for (int64_t panel = 0; panel < block.panels; panel++) {
            int64_t keys = sdpa_panel_keys(&block, panel);
            if (keys == 0)
                continue;
            sdpa_score_panel(&block, panel);
            FOR_EACH_VECTOR(at, TILE_COLUMNS)
                weigh(&block, &softmax, panel * TILE_COLUMNS + at, keys);
            sdpa_add_over_keys(&block, panel, softmax.numerators, &block.v, block.scores);
        }
    }
    finish(&block, &softmax);
}

static void forward_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    struct sdpa sdpa = sdpa_describe(problem, call, SDPA_Q, SDPA_MASK);
    int64_t tasks = call->rows * sdpa.key_heads * sdpa.column_blocks;
    cpu_run_tasks(pool, tasks, PRODUCTS * sdpa_product_cost(&sdpa), forward_task, &sdpa);
}

CPU_DEFINE(sdpa_cpu, forward_workspace, forward_run);
