/* draw_classes and sampled_logits on the CPU. */
#include "ops/cpu/singles.h"
#include "ops/random/random.h"
#include "ops/sampled/sampled.h"

#include <math.h>

enum {
    DRAW_ELEMENTS = 256 /* the cost of a draw */
};

/* ---- draw_classes ---- */

struct drawer {
    struct job job;
    struct draw_constants constants;
    uint64_t terms[DRAW_TERMS + 1];
};

static uint64_t multiply_high(uint64_t x, uint64_t y)
{
    return (uint64_t)((unsigned __int128)x * y >> 64);
}

static int64_t log_uniform_class(const struct drawer *drawer, uint64_t fraction)
{
    uint64_t t = multiply_high(fraction, drawer->constants.log2_range);
    uint64_t x = multiply_high(t << (64 - DRAW_EXPONENT_BITS), DRAW_LN_2);
    uint64_t power = 0;
    for (int n = DRAW_TERMS; n >= 0; n--)
        power = multiply_high(x, power) + drawer->terms[n];
    power >>= DRAW_POWER_BITS - (t >> DRAW_EXPONENT_BITS);
    return min_i64((int64_t)power, drawer->job.problem->attributes.classes) - 1;
}

static void draw_range(const void *context, int64_t begin, int64_t end)
{
    const struct drawer *drawer = context;
    const struct job *job = &drawer->job;
    const sm86t_attributes *attributes = &job->problem->attributes;
    struct random_stream stream = random_open(job->call->inputs[DRAW_RANDOM], attributes->salt);
    for (int64_t number = begin; number < end; number++) {
        uint32_t words[RANDOM_BLOCK_WORDS];
        random_block(stream, number, words);
        uint64_t fraction = (uint64_t)words[1] << 32 | words[0];
        int64_t drawn = (int64_t)multiply_high(fraction, attributes->classes);
        float log_expected = drawer->constants.log_scale;
        if (attributes->distribution == SM86T_DRAW_LOG_UNIFORM) {
            drawn = log_uniform_class(drawer, fraction);
            log_expected += (float)log(log1p(1 / ((double)drawn + 1)));
        }
        job_put_integer(job, DRAW_CLASSES, number, drawn);
        job_put_float(job, DRAW_LOG_EXPECTED, number, log_expected);
    }
}

static void draw_run(const struct op_problem *problem, const struct op_call *call,
                     struct pool *pool)
{
    struct drawer drawer = {{problem, call}, draw_constants_of(&problem->attributes)};
    for (int n = 0; n <= DRAW_TERMS; n++)
        drawer.terms[n] = draw_series_term(n);
    cpu_run_ranges(pool, problem->attributes.count, DRAW_ELEMENTS, draw_range, &drawer);
}

CPU_DEFINE(draw_classes_cpu, NULL, draw_run);

/* ---- sampled_logits ---- */

/* The lanes, of the negatives from number `at`, whose class is the label. */
static ivec find_hits(const struct job *job, int classes, int64_t at, int64_t label)
{
    ivec hits = {0};
    for (int lane = 0; lane < min_i64(VEC_LANES, job->problem->extents.depth - at); lane++)
        hits[lane] = -(job_integer(job, classes, at + lane) == label);
    return hits;
}

static void forward_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    struct row log_expected = job_input_row(job, SAMPLED_LOG_EXPECTED, 0);
    for (int64_t index = begin; index < end; index++) {
        int64_t label = job_integer(job, SAMPLED_LABELS, index);
        bool is_ignored = label == job->problem->attributes.ignore_label;
        job_put_integer(job, SAMPLED_TARGETS, index, is_ignored ? SM86T_IGNORE_LABEL : 0);
        struct row logits = job_output_row(job, SAMPLED_LOGITS, index);
        row_put(logits, 0, job_element(job, SAMPLED_POSITIVE, index));

        struct row negative = job_input_row(job, SAMPLED_NEGATIVE, index);
        struct row rest = row_slice(logits, 1, negative.width);
        FOR_EACH_VECTOR(at, negative.width) {
            vec correction = log_expected.data ? row_load(log_expected, at) : vec_zero();
            row_store(rest, at,
                      vec_select(find_hits(job, SAMPLED_CLASSES, at, label), vec_splat(-INFINITY),
                                 row_load(negative, at) - correction));
        }
    }
}

static void backward_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    for (int64_t index = begin; index < end; index++) {
        struct row d_logits = job_input_row(job, SAMPLED_BACKWARD_D_LOGITS, index);
        if (job_has_output(job, SAMPLED_D_POSITIVE))
            job_put_element(job, SAMPLED_D_POSITIVE, index, row_element(d_logits, 0));

        int64_t label = job_integer(job, SAMPLED_BACKWARD_LABELS, index);
        struct row d_negative = job_output_row(job, SAMPLED_D_NEGATIVE, index);
        struct row rest = row_slice(d_logits, 1, d_logits.width - 1);
        FOR_EACH_VECTOR(at, d_negative.width) { /* which is 0 if it was left out */
            ivec hits = find_hits(job, SAMPLED_BACKWARD_CLASSES, at, label);
            row_store(d_negative, at, vec_keep(~hits, row_load(rest, at)));
        }
    }
}

static void forward_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    cpu_run_ranges(pool, call->rows, problem->extents.width, forward_rows,
                   &(struct job){problem, call});
}

static void backward_run(const struct op_problem *problem, const struct op_call *call,
                         struct pool *pool)
{
    cpu_run_ranges(pool, call->rows, problem->extents.width, backward_rows,
                   &(struct job){problem, call});
}

CPU_DEFINE(sampled_logits_cpu, NULL, forward_run);
CPU_DEFINE(sampled_logits_backward_cpu, NULL, backward_run);
