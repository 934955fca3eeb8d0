/* Reductions on the CPU. Where sums are cut into parts depends on the shape alone. */
#include "ops/cpu/row_total.h"
#include "ops/elementwise/cpu_chain.h"
#include "ops/elementwise/cpu_formulas.h"
#include "ops/reduce/reduce.h"

enum {
    TILE = 1024,
    BUFFER_FLOATS = TILE + WALK_SPARE_BYTES / sizeof(float),
    ENOUGH_TASKS = 64,
    BAND = 32,   /* the terms of a column that are added in registers */
    NARROW = 16, /* fewer neighbours than this fill no vector */
};

struct stage {
    struct job job;
    const struct reduction *reduction;
    int64_t kept, summed; /* in this call */
};

/* The sums that one item of work takes side by side. */
static int64_t sums_at_once(const struct reduction *reduction)
{
    int64_t run = walk_run(&reduction->kept.walk);
    if (reduction->sums_runs)
        return max_i64(1,
                       min_i64(ROW_TOTAL_WIDTH, CPU_TASK_ELEMENTS / (reduction->part_length + 1)));
    return run >= VEC_LANES && run < ROW_TOTAL_WIDTH ? run : ROW_TOTAL_WIDTH;
}

static struct row whole_input(const struct stage *stage, int input)
{
    if (stage->reduction->reads_parts)
        return row_of_floats((float *)stage->job.call->workspace, 0);
    return job_input_row(&stage->job, input, 0);
}

/* Elements of an input along one walk, from where element `other` of the other walk is. */
static struct row read_input(const struct stage *stage, int input, bool along_summed, int64_t first,
                             int64_t count, int64_t other, float *buffer)
{
    const struct reduction *reduction = stage->reduction;
    const struct walk *along = &(along_summed ? &reduction->summed : &reduction->kept)->walk;
    const struct walk *across = &(along_summed ? &reduction->kept : &reduction->summed)->walk;
    struct row all = whole_input(stage, input);
    char *data = row_address(all, walk_offset(across, input, other));
    return span_row(&(struct walk_span){along, input, all.dtype, data, first, count}, buffer, true);
}

static void write_sums(const struct stage *stage, int64_t part, int64_t first, struct row sums)
{
    const struct job *job = &stage->job;
    bool is_last = stage->reduction->parts == 1;
    struct row all = row_of_floats((float *)job->call->workspace, 0);
    if (is_last)
        all = job_output_row(job, REDUCE_TOTAL, 0);
    struct walk_span span = {&stage->reduction->kept.walk,
                             WALK_FIRST_OUTPUT,
                             all.dtype,
                             row_address(all, part),
                             first,
                             sums.width};
    float buffer[ROW_TOTAL_WIDTH + WALK_SPARE_BYTES / sizeof(float)];
    struct row row = span_row(&span, buffer, all.accumulate);
    row.accumulate = all.accumulate;
    float factor = is_last ? reduction_factor(job->problem, job->call->rows) : 1;
    FOR_EACH_VECTOR(at, sums.width)
        row_store(row, at, row_load(sums, at) * factor);
    span_finish(&span, buffer, row);
}

VEC_INLINE vec row_term(const void *row, int64_t at)
{
    return row_load(*(const struct row *)row, at);
}

ROW_DEFINE_SUM(sum_of_row, row_term)

static float sum_of_formula(const struct stage *stage, int64_t sum, int64_t begin, int64_t end)
{
    const struct reduction *reduction = stage->reduction;
    _Alignas(ROW_LINE_BYTES) float buffers[FORMULA_MOST_INPUTS][BUFFER_FLOATS];
    float *constants = buffers[reduction->input_count];
    if (formula_names[reduction->formula].input_count > reduction->input_count) {
        FOR_EACH_VECTOR(at, min_i64(TILE, end - begin))
            vec_store(constants + at, vec_splat(stage->job.problem->attributes.delta));
    }
    double total = 0;
    for (int64_t first = begin; first < end; first += TILE) {
        int64_t count = min_i64(TILE, end - first);
        struct row inputs[FORMULA_MOST_INPUTS];
        for (int i = 0; i < reduction->input_count; i++)
            inputs[i] = read_input(stage, i, true, first, count, sum, buffers[i]);
        inputs[reduction->input_count] = row_of_floats(constants, count);
        struct row terms = inputs[0];
        if (reduction->formula != ELEMENTWISE_COPY) {
            terms = row_of_floats(buffers[FORMULA_MOST_INPUTS - 1], count);
            formula_functions[reduction->formula](&terms, inputs);
        }
        total += sum_of_row(count, &terms);
    }
    return (float)total;
}

static void sum_runs(const struct stage *stage, struct row sums, int64_t first, int64_t begin,
                     int64_t end)
{
    const struct reduction *reduction = stage->reduction;
    bool is_plain =
        reduction->formula == ELEMENTWISE_COPY && walk_is_dense(&reduction->summed.walk, 0);
    struct row all = whole_input(stage, 0);
    for (int64_t i = 0; i < sums.width; i++) {
        struct row terms =
            row_slice(all, walk_offset(&reduction->kept.walk, 0, first + i) + begin, end - begin);
        ((float *)sums.data)[i] = is_plain ? sum_of_row(terms.width, &terms)
                                           : sum_of_formula(stage, first + i, begin, end);
    }
}

static void sum_columns(const struct stage *stage, struct row sums, int64_t first, int64_t begin,
                        int64_t end)
{
    const struct walk *down = &stage->reduction->summed.walk;
    float buffer[ROW_TOTAL_WIDTH + WALK_SPARE_BYTES / sizeof(float)];
    struct row_total total = {0};
    for (int64_t term = begin, band; term < end; term += band) {
        struct row row = read_input(stage, 0, false, first, sums.width, term, buffer);
        band = min_i64(min_i64(BAND, end - term), walk_run(down) - term % walk_run(down));
        if (row.data == (char *)buffer)
            band = 1;
        row_total_add_band(&total, row, walk_step(down, 0), band);
    }
    row_total_store(&total, sums);
}

static int64_t groups_of(const struct reduction *reduction, int64_t rows)
{
    return divide_up(reduction_count(&reduction->kept, rows), sums_at_once(reduction));
}

static void run_items(const void *context, int64_t first_item, int64_t end_item)
{
    const struct stage *stage = context;
    const struct reduction *reduction = stage->reduction;
    int64_t groups = groups_of(reduction, stage->job.call->rows);
    for (int64_t item = first_item; item < end_item; item++) {
        int64_t part = item / groups;
        int64_t begin = min_i64(part * reduction->part_length, stage->summed);
        int64_t end = min_i64(begin + reduction->part_length, stage->summed);
        int64_t first = item % groups * sums_at_once(reduction);
        float floats[ROW_TOTAL_WIDTH];
        struct row sums =
            row_of_floats(floats, min_i64(sums_at_once(reduction), stage->kept - first));
        (reduction->sums_runs ? sum_runs : sum_columns)(stage, sums, first, begin, end);
        write_sums(stage, part, first, sums);
    }
}

static void run_stage(struct job job, const struct reduction *reduction, struct pool *pool)
{
    int64_t rows = job.call->rows;
    struct stage stage = {job, reduction, reduction_count(&reduction->kept, rows),
                          reduction_count(&reduction->summed, rows)};
    cpu_run_ranges(pool, groups_of(reduction, rows) * reduction->parts,
                   reduction->part_length * sums_at_once(reduction), run_items, &stage);
}

/* Where few elements are neighbours, gathering along the other side fills the vectors. */
static void describe(struct reduction *whole, const struct op_problem *problem)
{
    reduction_of(whole, problem);
    int64_t kept = reduction_count(&whole->kept, problem->extents.rows);
    if (whole->formula == ELEMENTWISE_COPY && (kept < NARROW) != (whole->part_length < NARROW))
        whole->sums_runs = kept < NARROW;
}

static int64_t parts_for(const struct reduction *whole, int64_t rows)
{
    return cpu_slab_count(whole->part_length, sums_at_once(whole),
                          ENOUGH_TASKS / max_i64(groups_of(whole, rows), 1));
}

static size_t reduce_workspace(const struct op_problem *problem, int threads)
{
    (void)threads;
    struct reduction whole;
    describe(&whole, problem);
    int64_t parts = parts_for(&whole, problem->extents.rows);
    return parts > 1 ? reduction_count(&whole.kept, problem->extents.rows) * parts * sizeof(float)
                     : 0;
}

static void reduce_run(const struct op_problem *problem, const struct op_call *call,
                       struct pool *pool)
{
    struct job job = {problem, call};
    struct reduction whole;
    struct reduction total;
    describe(&whole, problem);
    int64_t parts = parts_for(&whole, problem->extents.rows);
    if (parts > 1)
        reduction_split(&whole, &total, parts, CPU_LINE_ELEMENTS);
    run_stage(job, &whole, pool);
    if (parts > 1)
        run_stage(job, &total, pool);

    int64_t *count = call->outputs[REDUCE_COUNT];
    if (count)
        *count = call->rows * problem->extents.width +
                 (problem->outputs[REDUCE_COUNT].accumulate ? *count : 0);
}

CPU_DEFINE(reduce_cpu, reduce_workspace, reduce_run);
