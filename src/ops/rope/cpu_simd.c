/* Rotary positions on the CPU. A vector of angles is loaded once, and turns every head. */
#include "ops/contract.h"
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

/* An op turns one tensor or two. They are its first inputs and its outputs. */
struct rope {
    struct job job;
    int tensors;
    int table;
    int positions;
    float direction;
};

/* No angles means a position out of range. */
static void turn_token(const struct rope *rope, int tensor, int64_t batch, int64_t time,
                       struct row angles)
{
    const struct op_problem *problem = rope->job.problem;
    const struct operand *x = &problem->inputs[tensor];
    const struct operand *y = &problem->outputs[tensor];
    int64_t width = problem->extents.depth;
    struct token token = {
        .x = row_within(x, rope->job.call->inputs[tensor], token_offset(x, batch, time), width),
        .y = row_within(y, rope->job.call->outputs[tensor], token_offset(y, batch, time), width),
        .x_head_stride = x->strides[HEAD],
        .y_head_stride = y->strides[HEAD],
        .heads = x->shape[HEAD],
        .cosines = row_slice(angles, 0, width / 2),
        .sines = row_slice(angles, width / 2, width / 2),
        .direction = rope->direction,
    };
    if (!angles.data) {
        for (int64_t head = 0; head < token.heads; head++)
            row_clear(row_slice(token.y, head * token.y_head_stride, width));
    } else if (problem->attributes.rope_pairing == SM86T_ROPE_ADJACENT) {
        turn_adjacent(&token);
    } else {
        turn_halves(&token);
    }
}

static void turn_tokens(const void *context, int64_t begin, int64_t end)
{
    const struct rope *rope = context;
    const struct job *job = &rope->job;
    int64_t length = job->problem->extents.queries;
    for (int64_t index = begin; index < end; index++) {
        int64_t time = index % length;
        int64_t position =
            job->call->inputs[rope->positions] ? job_integer(job, rope->positions, index) : time;
        struct row angles = {0};
        if (job_check_index(job, position, job->problem->inputs[rope->table].rows))
            angles = job_input_row(job, rope->table, position);
        for (int tensor = 0; tensor < rope->tensors; tensor++) {
            if (job_has_output(job, tensor))
                turn_token(rope, tensor, index / length, time, angles);
        }
    }
}

static void rope_run(const struct op_problem *problem, const struct op_call *call,
                     struct pool *pool)
{
    const sm86t_extents *extents = &problem->extents;
    int tensors = contract_output_count(problem->contract);
    struct rope rope = {
        {problem, call}, tensors, tensors, tensors + 1, rope_is_backward(problem) ? -1.0f : 1.0f};
    cpu_run_ranges(pool, call->rows * extents->queries, extents->heads * extents->depth,
                   turn_tokens, &rope);
}

CPU_DEFINE(rope_cpu, NULL, rope_run);
