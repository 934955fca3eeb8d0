/* The routing ops on the CPU. */
#include "ops/cpu/row_dot.h"
#include "ops/cpu/singles.h"
#include "ops/random/random.h"
#include "ops/routing/routing.h"

enum {
    HASH_ELEMENTS = 32, /* the cost of a hash */
    PIECE = 256         /* the columns whose sums are held at once */
};

/* ---- Choosing and sorting ---- */

static void hash_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    const sm86t_extents *extents = &job->problem->extents;
    struct random_stream stream = random_for_hashing(job->problem->attributes.salt);
    for (int64_t token = begin; token < end; token++) {
        uint32_t words[RANDOM_BLOCK_WORDS];
        random_block(stream, job_integer(job, HASH_ROUTE_IDS, token), words);
        int64_t first = words[0] * extents->heads >> 32;
        for (int64_t k = 0; k < extents->width; k++)
            job_put_integer(job, HASH_ROUTE_EXPERTS, token * extents->width + k,
                            (first + k) % extents->heads);
    }
}

static void hash_run(const struct op_problem *problem, const struct op_call *call,
                     struct pool *pool)
{
    cpu_run_ranges(pool, call->rows, HASH_ELEMENTS, hash_rows, &(struct job){problem, call});
}

CPU_DEFINE(hash_route_cpu, NULL, hash_run);

/* Assignments that are out of range count as those of one more expert. */
static size_t route_workspace(const struct op_problem *problem, int threads)
{
    (void)threads;
    return (problem->extents.heads + 1) * sizeof(int64_t);
}

static int64_t expert_of(const struct job *job, int64_t assignment)
{
    int64_t expert = job_integer(job, ROUTE_EXPERTS, assignment);
    int64_t experts = job->problem->extents.heads;
    return job_check_index(job, expert, experts) ? expert : experts;
}

static void route_run(const struct op_problem *problem, const struct op_call *call,
                      struct pool *pool)
{
    (void)pool;
    const struct job *job = &(struct job){problem, call};
    int64_t experts = problem->extents.heads;
    int64_t assignments = call->rows * problem->extents.width;
    int64_t *next = memset(call->workspace, 0, route_workspace(problem, 1));
    for (int64_t assignment = 0; assignment < assignments; assignment++)
        next[expert_of(job, assignment)]++;

    int64_t total = 0;
    int64_t most = 0;
    for (int64_t expert = 0; expert < experts; expert++) {
        int64_t count = next[expert];
        job_put_integer(job, ROUTE_COUNTS, expert, count);
        next[expert] = total;
        total += count;
        most = max_i64(most, count);
    }
    next[experts] = total;
    job_put_float(job, ROUTE_IMBALANCE, 0, (float)(most * experts) / (float)max_i64(total, 1));

    for (int64_t assignment = 0; assignment < assignments; assignment++) {
        int64_t place = next[expert_of(job, assignment)]++;
        job_put_integer(job, ROUTE_PLACES, assignment, place);
        job_put_integer(job, ROUTE_SOURCES, place, assignment);
    }
}

CPU_DEFINE(route_cpu, route_workspace, route_run);

/* ---- Moving rows ---- */

struct mover {
    struct job job;
    struct route_move move;
    int64_t choices;
};

/* An entry of `places` or `sources`; false if it is out of range. */
static bool look_up(const struct mover *mover, int64_t at, int64_t *entry)
{
    *entry = job_integer(&mover->job, mover->move.indices, at);
    return job_check_index(&mover->job, *entry, mover->job.call->rows * mover->choices);
}

static float gate_of(const struct mover *mover, int64_t assignment)
{
    if (mover->move.factors == ROUTE_NO_OPERAND)
        return 1;
    struct row gates = job_input_row(&mover->job, mover->move.factors, assignment / mover->choices);
    return row_element(gates, assignment % mover->choices);
}

static void spread_rows(const void *context, int64_t begin, int64_t end)
{
    const struct mover *mover = context;
    for (int64_t place = begin; place < end; place++) {
        struct row to = job_output_row(&mover->job, mover->move.to, place);
        int64_t source;
        if (!look_up(mover, place, &source)) {
            row_clear(to);
            continue;
        }
        struct row from = job_input_row(&mover->job, mover->move.from, source / mover->choices);
        float gate = gate_of(mover, source);
        FOR_EACH_VECTOR(at, to.width)
            row_store(to, at, gate * row_load(from, at));
    }
}

static void collect_piece(const struct mover *mover, int64_t token, int64_t start, int64_t width)
{
    vec sums[PIECE / VEC_LANES] = {0};
    for (int64_t k = 0; k < mover->choices; k++) {
        int64_t assignment = token * mover->choices + k;
        int64_t place;
        if (!look_up(mover, assignment, &place))
            continue;
        struct row from =
            row_slice(job_input_row(&mover->job, mover->move.from, place), start, width);
        float gate = gate_of(mover, assignment);
        FOR_EACH_VECTOR(at, width)
            sums[at / VEC_LANES] += gate * row_load(from, at);
    }
    struct row to = row_slice(job_output_row(&mover->job, mover->move.to, token), start, width);
    FOR_EACH_VECTOR(at, width)
        row_store(to, at, sums[at / VEC_LANES]);
}

static void collect_rows(const void *context, int64_t begin, int64_t end)
{
    const struct mover *mover = context;
    int64_t width = mover->job.problem->extents.width;
    for (int64_t token = begin; token < end; token++) {
        for (int64_t start = 0; start < width; start += PIECE)
            collect_piece(mover, token, start, min_i64(PIECE, width - start));
    }
}

static void dot_rows(const void *context, int64_t begin, int64_t end)
{
    const struct mover *mover = context;
    const struct job *job = &mover->job;
    for (int64_t assignment = begin; assignment < end; assignment++) {
        int64_t token = assignment / mover->choices;
        int64_t place;
        float dot = 0;
        if (look_up(mover, assignment, &place))
            dot = row_dot(job_input_row(job, mover->move.from, place),
                          job_input_row(job, mover->move.factors, token));
        row_put(job_output_row(job, mover->move.to, token), assignment % mover->choices, dot);
    }
}

static void run_move(struct job job, struct pool *pool, struct route_move move, int64_t count,
                     cpu_range_function *rows)
{
    const sm86t_extents *extents = &job.problem->extents;
    if (move.to != ROUTE_NO_OPERAND)
        cpu_run_ranges(pool, count, extents->width, rows,
                       &(struct mover){job, move, extents->depth});
}

static void moves_run(const struct op_problem *problem, const struct op_call *call,
                      struct pool *pool)
{
    struct job job = {problem, call};
    struct route_moves moves = route_moves_of(problem);
    int64_t assignments = call->rows * problem->extents.depth;
    run_move(job, pool, moves.spread, assignments, spread_rows);
    run_move(job, pool, moves.collect, call->rows, collect_rows);
    run_move(job, pool, moves.dots, assignments, dot_rows);
}

CPU_DEFINE(route_moves_cpu, NULL, moves_run);
