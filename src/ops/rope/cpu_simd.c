/* Rotary positions on the CPU. A vector of angles is loaded once, and turns every head. */
#include "ops/cpu/job.h"
#include "ops/rope/rope.h"

/* The dimensions of x and y. */
enum {
    BATCH,
    TOKEN,
    HEAD
};

struct token {
    struct row x; /* the first head */
    struct row y;
    int64_t x_head_stride;
    int64_t y_head_stride;
    int64_t heads;
    struct row cosines;
    struct row sines;
    float direction;
};

static void turn_halves(const struct token *token)
{
    int64_t half = token->cosines.width;
    FOR_EACH_VECTOR(at, half) {
        vec cosine = row_load(token->cosines, at);
        vec sine = row_load(token->sines, at) * token->direction;
        for (int64_t head = 0; head < token->heads; head++) {
            int64_t from = head * token->x_head_stride;
            int64_t to = head * token->y_head_stride;
            vec a = row_load(row_slice(token->x, from, half), at);
            vec b = row_load(row_slice(token->x, from + half, half), at);
            row_store(row_slice(token->y, to, half), at, vec_fma(a, cosine, -(b * sine)));
            row_store(row_slice(token->y, to + half, half), at, vec_fma(b, cosine, a * sine));
        }
    }
}

static void turn_adjacent(const struct token *token)
{
    int64_t width = token->x.width;
    FOR_EACH_VECTOR(at, width) {
        vec cosine = vec_zero();
        vec signed_sine = vec_zero();
        for (int lane = 0; lane < min_i64(VEC_LANES, width - at); lane++) {
            float sine = row_element(token->sines, (at + lane) / 2) * token->direction;
            cosine[lane] = row_element(token->cosines, (at + lane) / 2);
            signed_sine[lane] = lane % 2 ? sine : -sine;
        }
        for (int64_t head = 0; head < token->heads; head++) {
            vec pairs = row_load(row_slice(token->x, head * token->x_head_stride, width), at);
            vec turned = vec_fma(pairs, cosine, vec_swap_pairs(pairs) * signed_sine);
            row_store(row_slice(token->y, head * token->y_head_stride, width), at, turned);
        }
    }
}

static int64_t token_offset(const struct operand *operand, int64_t batch, int64_t time)
{
    return batch * operand->strides[BATCH] + time * operand->strides[TOKEN];
}

static void turn_token(const struct job *job, int64_t batch, int64_t time)
{
    const struct op_problem *problem = job->problem;
    const struct operand *x = &problem->inputs[ROPE_X];
    const struct operand *y = &problem->outputs[ROPE_Y];
    int64_t width = problem->extents.depth;
    struct token token = {
        .x = row_within(x, job->call->inputs[ROPE_X], token_offset(x, batch, time), width),
        .y = row_within(y, job->call->outputs[ROPE_Y], token_offset(y, batch, time), width),
        .x_head_stride = x->strides[HEAD],
        .y_head_stride = y->strides[HEAD],
        .heads = problem->extents.heads,
        .direction = rope_is_backward(problem) ? -1.0f : 1.0f,
    };
    int64_t position = time;
    if (job->call->inputs[ROPE_POSITIONS])
        position = job_integer(job, ROPE_POSITIONS,
                               token_offset(&problem->inputs[ROPE_POSITIONS], batch, time));
    if (!job_check_index(job, position, problem->inputs[ROPE_TABLE].rows)) {
        for (int64_t head = 0; head < token.heads; head++)
            row_clear(row_slice(token.y, head * token.y_head_stride, width));
        return;
    }
    struct row angles = job_input_row(job, ROPE_TABLE, position);
    token.cosines = row_slice(angles, 0, width / 2);
    token.sines = row_slice(angles, width / 2, width / 2);
    if (problem->attributes.rope_pairing == SM86T_ROPE_ADJACENT)
        turn_adjacent(&token);
    else
        turn_halves(&token);
}

static void turn_tokens(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    int64_t length = job->problem->extents.queries;
    for (int64_t index = begin; index < end; index++)
        turn_token(job, index / length, index % length);
}

static void rope_run(const struct op_problem *problem, const struct op_call *call,
                     struct pool *pool)
{
    const sm86t_extents *extents = &problem->extents;
    if (call->outputs[ROPE_Y])
        cpu_run_ranges(pool, call->rows * extents->queries, extents->heads * extents->depth,
                       turn_tokens, &(struct job){problem, call});
}

CPU_DEFINE(rope_cpu, NULL, rope_run);
