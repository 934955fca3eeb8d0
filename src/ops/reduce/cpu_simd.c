/* Reductions on the CPU. Where sums are cut into parts depends on the shape alone. */
#include "ops/cpu/row_total.h"
#include "ops/elementwise/cpu_chain.h"
#include "ops/elementwise/cpu_formulas.h"
#include "ops/reduce/reduce.h"

enum {
    TILE = 1024,
    BUFFER_FLOATS = TILE + WALK_SPARE_BYTES / sizeof(float),
    ENOUGH_TASKS = 64,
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
        return 1;
    return run >= VEC_LANES && run < ROW_TOTAL_WIDTH ? run : ROW_TOTAL_WIDTH;
}

/* Elements of an input along one walk, from where element `other` of the other walk is. */
static struct row read_input(const struct stage *stage, int input, bool along_summed, int64_t first,
                             int64_t count, int64_t other, float *buffer)
{
    const struct reduction *reduction = stage->reduction;
    const struct walk *along = &(along_summed ? &reduction->summed : &reduction->kept)->walk;
    const struct walk *across = &(along_summed ? &reduction->kept : &reduction->summed)->walk;
    struct row all = {stage->job.call->workspace, 0, SM86T_F32};
    if (!reduction->reads_parts)
        all = job_input_row(&stage->job, input, 0);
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
    float buffer[ROW_TOTAL_WIDTH];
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

static void sum_runs(const struct stage *stage, int64_t part, int64_t sum, int64_t begin,
                     int64_t end)
{
    const struct reduction *reduction = stage->reduction;
    float buffers[FORMULA_MOST_INPUTS][BUFFER_FLOATS];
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
    write_sums(stage, part, sum, row_of_floats(&(float){(float)total}, 1));
}

static void sum_columns(const struct stage *stage, int64_t part, int64_t first, int64_t begin,
                        int64_t end)
{
    int64_t count = min_i64(sums_at_once(stage->reduction), stage->kept - first);
    float buffer[BUFFER_FLOATS];
    struct row_total total = {0};
    for (int64_t term = begin; term < end; term++)
        row_total_add(&total, read_input(stage, 0, false, first, count, term, buffer));
    struct row sums = row_of_floats(buffer, count);
    row_total_store(&total, sums);
    write_sums(stage, part, first, sums);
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
        int64_t begin = part * reduction->part_length;
        int64_t end = min_i64(begin + reduction->part_length, stage->summed);
        int64_t first = item % groups * sums_at_once(reduction);
        (reduction->sums_runs ? sum_runs : sum_columns)(stage, part, first, begin, end);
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

static int64_t parts_for(const struct reduction *whole, int64_t rows)
{
    return cpu_slab_count(whole->part_length, sums_at_once(whole),
                          ENOUGH_TASKS / max_i64(groups_of(whole, rows), 1));
}

static size_t reduce_workspace(const struct op_problem *problem, int threads)
{
    (void)threads;
    struct reduction whole;
    reduction_of(&whole, problem);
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
    reduction_of(&whole, problem);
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
