/* Backward attention on the CPU, which works the weights out again from lse.
 *
 * A task takes the queries of one key head, and so owns that head's sums for d_k and d_v. When
 * there are few key heads, each is shared among parts that have sums of their own, which are added
 * in order afterwards. The number of parts depends on the shape alone. */
#include "ops/attention/cpu_block.h"
#include "ops/contract.h"
#include "runtime/cpu/vector_math.h"

enum {
    WANTED_TASKS = 16,
    PRODUCTS = 5,
};

struct backward {
    struct sdpa sdpa;
    int64_t parts;
    float *key_sums; /* for each task if heads are shared, and otherwise for each worker */
};

struct gradients {
    float lse[SDPA_COLUMNS];
    float deltas[SDPA_COLUMNS]; /* d_y . y */
    float *d_y_rows;
    float *d_y_transposed;
    float *d_q_transposed;
    float *d_scores;
    float *d_k_rows;
    float *d_v_rows;
};

static int64_t worker_floats(const struct sdpa *sdpa)
{
    return sdpa_block_floats(sdpa) + sdpa_rows_floats(sdpa, SDPA_COLUMNS) +
           2 * sdpa_transposed_floats(sdpa) + SDPA_KEYS * SDPA_PITCH;
}

/* The rows of d_k, and then those of d_v. */
static int64_t key_sums_floats(const struct sdpa *sdpa)
{
    return round_up(sdpa_rows_floats(sdpa, 2 * sdpa->keys), CPU_LINE_ELEMENTS);
}

static int64_t part_count(const struct sdpa *sdpa, int64_t units)
{
    return max_i64(1, min_i64(sdpa->column_blocks, divide_up(WANTED_TASKS, max_i64(units, 1))));
}

static size_t backward_workspace(const struct op_problem *problem, int threads)
{
    struct op_call call = {0};
    struct sdpa sdpa = sdpa_describe(problem, &call, SDPA_BACKWARD_Q, SDPA_BACKWARD_MASK);
    int64_t most_units = problem->extents.rows * sdpa.key_heads;
    int64_t most_sums = threads;
    for (int64_t units = 1; units <= most_units && part_count(&sdpa, units) > 1; units++)
        most_sums = max_i64(most_sums, units * part_count(&sdpa, units));
    return (threads * worker_floats(&sdpa) + most_sums * key_sums_floats(&sdpa)) * sizeof(float);
}

static void load_gradients(const struct sdpa_block *block, struct gradients *gradients)
{
    const struct job *job = &block->sdpa->job;
    const float *saved_lse = job->call->inputs[SDPA_BACKWARD_LSE];
    sdpa_load_columns(block, sdpa_input(job, SDPA_BACKWARD_D_Y), 1.0f, gradients->d_y_rows,
                      gradients->d_y_transposed);
    row_clear(row_of_floats(gradients->d_q_transposed, sdpa_transposed_floats(block->sdpa)));
    for (int64_t column = 0; column < block->columns; column++) {
        struct row y = sdpa_column_row(block, sdpa_input(job, SDPA_BACKWARD_Y), column);
        const float *d_y = gradients->d_y_rows + sdpa_rows_floats(block->sdpa, column);
        vec delta = vec_zero();
        FOR_EACH_VECTOR(at, y.width)
            delta = vec_fma(row_load(y, at), vec_load(d_y + at), delta);
        gradients->deltas[column] = vec_sum(delta);

        /* A query that saw no key must give weights of 0, not NaN. */
        float lse =
            saved_lse[sdpa_column_offset(block, &job->problem->inputs[SDPA_BACKWARD_LSE], column)];
        gradients->lse[column] = lse == -INFINITY ? INFINITY : lse;
    }
}

static bool has_sunken_column(const struct sdpa_block *block, const struct gradients *gradients)
{
    bool has_float_mask = TYPE_BIT(block->sdpa->mask.operand->dtype) & TYPE_FLOAT;
    for (int64_t column = 0; has_float_mask && column < block->columns; column++) {
        if (gradients->lse[column] <= SDPA_SUNKEN_LSE)
            return true;
    }
    return false;
}

/* Adds up each column's weights. The block is a copy, since this moves it through its keys. */
static void total_weights(struct sdpa_block block, const float *lse, float *totals)
{
    while (sdpa_load_next_keys(&block)) {
        for (int64_t column = 0; column < block.columns; column += VEC_LANES) {
            int64_t panel = column / TILE_COLUMNS;
            int64_t keys = sdpa_panel_keys(&block, panel);
            if (keys > 0 && column % TILE_COLUMNS == 0)
                sdpa_score_panel(&block, panel);
            vec total = vec_load(totals + column);
            for (int64_t key = 0; key < keys; key++)
                total += vec_exp(vec_load(block.scores + key * SDPA_PITCH + column) -
                                 vec_load(lse + column));
            vec_store(totals + column, total);
        }
    }
}

/* Every gradient is linear in d_y, so that is divided in place of the weights. */
static void normalise_sunken_columns(const struct sdpa_block *block, struct gradients *gradients)
{
    float totals[SDPA_COLUMNS] = {0};
    total_weights(*block, gradients->lse, totals);
    for (int64_t column = 0; column < block->columns; column++) {
        if (!(gradients->lse[column] <= SDPA_SUNKEN_LSE && totals[column] > 0))
            continue;
        gradients->deltas[column] /= totals[column];
        float *d_y = gradients->d_y_rows + sdpa_rows_floats(block->sdpa, column);
        for (int64_t i = 0; i < block->sdpa->depth; i++) {
            d_y[i] /= totals[column];
            gradients->d_y_transposed[i * SDPA_PITCH + column] = d_y[i];
        }
    }
}

/* Turns a vector of columns' scores into weights, and the weights' gradients into the scores'. */
static void differentiate(const struct sdpa_block *block, const struct gradients *gradients,
                          int64_t column, int64_t keys)
{
    vec lse = vec_load(&gradients->lse[column]);
    vec delta = vec_load(&gradients->deltas[column]);
    for (int64_t key = 0; key < keys; key++) {
        float *scores = block->scores + key * SDPA_PITCH + column;
        float *d_scores = gradients->d_scores + key * SDPA_PITCH + column;
        vec weight = vec_exp(vec_load(scores) - lse);
        vec_store(scores, weight);
        vec_store(d_scores, weight * (vec_load(d_scores) - delta));
    }
}

/* to [keys, depth] += weights [keys, columns] rows [columns, depth]. The keys that a panel is the
 * first to work on take their terms from it and the later panels. */
static void add_over_columns(const struct sdpa_block *block, float *to, const float *weights,
                             const float *rows)
{
    const struct sdpa *sdpa = block->sdpa;
    int64_t done = 0;
    for (int64_t panel = 0; panel < block->panels; panel++) {
        int64_t keys = sdpa_panel_keys(block, panel);
        int64_t first = panel * TILE_COLUMNS;
        tile_multiply(&(struct tile_product){
            .rows = keys - done,
            .panels = sdpa->padded_depth / TILE_COLUMNS,
            .depth = block->columns - first,
            .a = weights + done * SDPA_PITCH + first,
            .a_row_stride = SDPA_PITCH,
            .a_depth_stride = 1,
            .b = rows + sdpa_rows_floats(sdpa, first),
            .b_depth_stride = sdpa->padded_depth,
            .b_panel_stride = TILE_COLUMNS,
            .c = to + sdpa_rows_floats(sdpa, block->first_key + done),
            .c_row_stride = sdpa->padded_depth,
            .accumulate = true,
            .lookahead = block->ahead,
        });
        done = keys;
    }
}

static void backward_keys(const struct sdpa_block *block, const struct gradients *gradients)
{
    void *const *outputs = block->sdpa->job.call->outputs;
    for (int64_t panel = 0; panel < block->panels; panel++) {
        int64_t keys = sdpa_panel_keys(block, panel);
        if (keys == 0)
            continue;
        sdpa_score_panel(block, panel);
        sdpa_multiply_by_keys(block, panel, gradients->d_scores, &block->v,
                              gradients->d_y_transposed);
        FOR_EACH_VECTOR(at, TILE_COLUMNS)
            differentiate(block, gradients, panel * TILE_COLUMNS + at, keys);
        if (outputs[SDPA_D_Q])
            sdpa_add_over_keys(block, panel, gradients->d_q_transposed, &block->k,
                               gradients->d_scores);
    }
    if (outputs[SDPA_D_K])
        add_over_columns(block, gradients->d_k_rows, gradients->d_scores, block->q_rows);
    if (outputs[SDPA_D_V])
        add_over_columns(block, gradients->d_v_rows, block->scores, gradients->d_y_rows);
}

/* Adds up the parts' sums, which start at `sums`, and writes those keys' d_k and d_v. */
static void store_keys(const struct backward *backward, const float *sums, int64_t unit,
                       int64_t begin, int64_t end)
{
    const struct sdpa *sdpa = &backward->sdpa;
    int64_t part_stride = key_sums_floats(sdpa);
    int64_t parts = backward->parts;
    for (int output = SDPA_D_K; output <= SDPA_D_V; output++) {
        struct sdpa_tensor tensor = sdpa_output(&sdpa->job, output);
        struct row first = sdpa_row(tensor, unit / sdpa->key_heads, 0, unit % sdpa->key_heads);
        for (int64_t key = begin; key < end; key++) {
            struct row to =
                row_slice(first, key * tensor.operand->strides[SDPA_TOKEN], first.width);
            const float *from =
                sums + sdpa_rows_floats(sdpa, (output - SDPA_D_K) * sdpa->keys + key);
            FOR_EACH_VECTOR(at, to.width) {
                vec sum = vec_load(from + at);
                for (int64_t part = 1; part < parts; part++)
                    sum += vec_load(from + part * part_stride + at);
                row_store(to, at, sum);
            }
        }
    }
}

/* The range counts the keys of all the units. */
static void store_shared_keys(const void *context, int64_t begin, int64_t end)
{
    const struct backward *backward = context;
    int64_t unit_floats = backward->parts * key_sums_floats(&backward->sdpa);
    int64_t keys = backward->sdpa.keys;
    for (int64_t unit = begin / keys; unit * keys < end; unit++)
        store_keys(backward, backward->key_sums + unit * unit_floats, unit,
                   max_i64(begin - unit * keys, 0), min_i64(end - unit * keys, keys));
}

/* Parts take blocks in turn, since later ones see more keys. */
static struct sdpa_place first_place(const struct backward *backward, int64_t task)
{
    return (struct sdpa_place){task / backward->parts,
                               backward->sdpa.column_blocks - 1 - task % backward->parts};
}

static void plan_fetches(const struct backward *backward, const struct sdpa_block *block,
                         int64_t task, int64_t column_block)
{
    const struct sdpa *sdpa = &backward->sdpa;
    struct sdpa_place now = {task / backward->parts, column_block};
    struct sdpa_place next = {now.unit, column_block - backward->parts};
    if (next.column_block < 0)
        next = first_place(backward, task + 1);
    sdpa_fetch_columns(block, LOOKAHEAD_WRITE, sdpa_output(&sdpa->job, SDPA_D_Q), now);
    sdpa_fetch_columns(block, LOOKAHEAD_READ, sdpa->q, next);
    sdpa_fetch_columns(block, LOOKAHEAD_READ, sdpa_input(&sdpa->job, SDPA_BACKWARD_D_Y), next);
    sdpa_fetch_columns(block, LOOKAHEAD_READ, sdpa_input(&sdpa->job, SDPA_BACKWARD_Y), next);
    for (int i = 0; next.unit != now.unit && i < 2; i++) {
        if (backward->parts == 1)
            sdpa_fetch_keys(block, LOOKAHEAD_WRITE, sdpa_output(&sdpa->job, SDPA_D_K + i),
                            now.unit);
        sdpa_fetch_keys(block, LOOKAHEAD_READ, i ? sdpa->v : sdpa->k, next.unit);
    }
    sdpa_start_fetching(block, PRODUCTS);
}

static void backward_task(void *context, int64_t task, int worker)
{
    const struct backward *backward = context;
    const struct sdpa *sdpa = &backward->sdpa;
    int64_t unit = task / backward->parts;
    float *scratch = (float *)sdpa->job.call->workspace + worker * worker_floats(sdpa);
    struct sdpa_block block;
    struct lookahead ahead;
    sdpa_block_start(&block, sdpa, unit, &scratch, &ahead);
    struct gradients gradients = {0};
    gradients.d_y_rows = cpu_take(&scratch, sdpa_rows_floats(sdpa, SDPA_COLUMNS));
    gradients.d_y_transposed = cpu_take(&scratch, sdpa_transposed_floats(sdpa));
    gradients.d_q_transposed = cpu_take(&scratch, sdpa_transposed_floats(sdpa));
    gradients.d_scores = cpu_take(&scratch, SDPA_KEYS * SDPA_PITCH);
    gradients.d_k_rows =
        backward->key_sums + (backward->parts > 1 ? task : worker) * key_sums_floats(sdpa);
    gradients.d_v_rows = gradients.d_k_rows + sdpa_rows_floats(sdpa, sdpa->keys);
    row_clear(row_of_floats(gradients.d_k_rows, key_sums_floats(sdpa)));

    for (int64_t i = first_place(backward, task).column_block; i >= 0; i -= backward->parts) {
        sdpa_load_queries(&block, i);
        plan_fetches(backward, &block, task, i);
        load_gradients(&block, &gradients);
        if (has_sunken_column(&block, &gradients))
            normalise_sunken_columns(&block, &gradients);
        while (sdpa_load_next_keys(&block))
            backward_keys(&block, &gradients);
        if (sdpa->job.call->outputs[SDPA_D_Q])
            sdpa_store_columns(&block, sdpa_output(&sdpa->job, SDPA_D_Q),
                               sdpa->job.problem->attributes.scale, gradients.d_q_transposed);
    }
    if (backward->parts == 1)
        store_keys(backward, gradients.d_k_rows, unit, 0, sdpa->keys);
}

static void backward_run(const struct op_problem *problem, const struct op_call *call,
                         struct pool *pool)
{
    struct backward backward = {sdpa_describe(problem, call, SDPA_BACKWARD_Q, SDPA_BACKWARD_MASK)};
    const struct sdpa *sdpa = &backward.sdpa;
    int64_t units = call->rows * sdpa->key_heads;
    backward.parts = part_count(sdpa, units);
    backward.key_sums = (float *)call->workspace + pool_threads(pool) * worker_floats(sdpa);
    cpu_run_tasks(pool, units * backward.parts, PRODUCTS * sdpa_product_cost(sdpa), backward_task,
                  &backward);
    if (backward.parts > 1)
        cpu_run_ranges(pool, units * sdpa->keys, 2 * backward.parts * sdpa->depth,
                       store_shared_keys, &backward);
}

CPU_DEFINE(sdpa_backward_cpu, backward_workspace, backward_run);
