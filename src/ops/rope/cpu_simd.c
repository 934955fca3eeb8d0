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

VEC_INLINE struct row half_of(struct row row, int64_t at, int64_t half, bool is_plain)
{
    return row_as_plain(row_slice(row_as_plain(row, is_plain), at, half), is_plain);
}

VEC_INLINE void turn_halves(const struct token *token, bool is_plain)
{
    int64_t half = token->cosines.width;
    FOR_EACH_VECTOR(at, half) {
        vec cosine = row_load(row_as_plain(token->cosines, is_plain), at);
        vec sine = row_load(row_as_plain(token->sines, is_plain), at) * token->direction;
        for (int64_t head = 0; head < token->heads; head++) {
            int64_t from = head * token->x_head_stride;
            int64_t to = head * token->y_head_stride;
            vec a = row_load(half_of(token->x, from, half, is_plain), at);
            vec b = row_load(half_of(token->x, from + half, half, is_plain), at);
            row_store(half_of(token->y, to, half, is_plain), at, vec_fma(a, cosine, -(b * sine)));
            row_store(half_of(token->y, to + half, half, is_plain), at,
                      vec_fma(b, cosine, a * sine));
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
VEC_INLINE void turn_token(const struct rope *rope, int tensor, int64_t batch, int64_t time,
                           const float *angles, bool is_plain)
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
        .direction = rope->direction,
    };
    if (!angles) {
        for (int64_t head = 0; head < token.heads; head++)
            row_clear(row_slice(token.y, head * token.y_head_stride, width));
        return;
    }
    token.cosines = row_of_floats(angles, width / 2);
    token.sines = row_of_floats(angles + width / 2, width / 2);
    if (!is_plain && problem->attributes.rope_pairing == SM86T_ROPE_ADJACENT)
        turn_adjacent(&token);
    else
        turn_halves(&token, is_plain);
}

/* Whether a tensor is turned by halves that are plain rows. */
static bool has_plain_halves(const struct op_problem *problem, int tensor)
{
    return problem->attributes.rope_pairing != SM86T_ROPE_ADJACENT &&
           problem->extents.depth % (2 * VEC_LANES) == 0 &&
           problem->inputs[tensor].dtype == SM86T_F32 &&
           problem->outputs[tensor].dtype == SM86T_F32;
}

VEC_INLINE void turn_tensor(const struct rope *rope, int tensor, int64_t begin, int64_t end,
                            bool is_plain)
{
    const struct job *job = &rope->job;
    int64_t length = job->problem->extents.queries;
    int64_t batch = begin / length;
    int64_t time = begin % length;
    for (int64_t index = begin; index < end; index++) {
        int64_t position =
            job->call->inputs[rope->positions] ? job_integer(job, rope->positions, index) : time;
        const float *angles = NULL;
        if (job_check_index(job, position, job->problem->inputs[rope->table].rows))
            angles = (const float *)job_input_row(job, rope->table, position).data;
        if (job_has_output(job, tensor))
            turn_token(rope, tensor, batch, time, angles, is_plain);
        if (++time == length) {
            time = 0;
            batch++;
        }
    }
}

static void turn_tokens(const void *context, int64_t begin, int64_t end)
{
    const struct rope *rope = context;
    for (int tensor = 0; tensor < rope->tensors; tensor++) {
        if (VEC_IS_WIDE && has_plain_halves(rope->job.problem, tensor))
            turn_tensor(rope, tensor, begin, end, true);
        else
            turn_tensor(rope, tensor, begin, end, false);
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
