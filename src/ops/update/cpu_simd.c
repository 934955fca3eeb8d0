/* Gradient clipping, AdamW and SGD on the CPU. */
#include "ops/cpu/job.h"
#include "ops/update/update.h"

enum {
    MOST_SLABS = 512,
    FLOAT_SUM_ELEMENTS = 1 << 16, /* longer sums go on in double precision */
};

VEC_INLINE struct row floats_of(const void *tensor, int64_t begin, int64_t end)
{
    return row_of_floats((const float *)tensor + begin, end - begin);
}

struct clip {
    const struct op_call *call;
    int64_t slabs;
    float scale;
    double squares[MOST_SLABS];
};

VEC_INLINE vec square(const void *context, int64_t at)
{
    vec value = row_load(*(const struct row *)context, at);
    return value * value;
}

ROW_DEFINE_SUM(sum_of_squares, square)

static void add_squares(void *context, int64_t slab, int worker)
{
    (void)worker;
    struct clip *clip = context;
    int64_t count = clip->call->rows;
    int64_t begin = cpu_aligned_part_start(count, CPU_LINE_ELEMENTS, clip->slabs, slab);
    int64_t end = cpu_aligned_part_start(count, CPU_LINE_ELEMENTS, clip->slabs, slab + 1);
    double sum = 0.0;
    for (int64_t at = begin; at < end; at += FLOAT_SUM_ELEMENTS) {
        struct row part =
            floats_of(clip->call->inputs[CLIP_GRADIENT], at, min_i64(end, at + FLOAT_SUM_ELEMENTS));
        sum += sum_of_squares(part.width, &part);
    }
    clip->squares[slab] = sum;
}

static void scale_range(const void *context, int64_t begin, int64_t end)
{
    const struct clip *clip = context;
    struct row from = floats_of(clip->call->inputs[CLIP_GRADIENT], begin, end);
    struct row to = floats_of(clip->call->outputs[CLIP_CLIPPED], begin, end);
    float scale = clip->scale;
    if (isnan(scale) || scale == 1.0f) {
        if (to.data != from.data)
            row_copy(to, from);
        return;
    }
    FOR_EACH_VECTOR(at, to.width)
        row_store(to, at, row_load(from, at) * scale);
}

static float clip_scale(float norm, float limit, float count)
{
    if (!isfinite(norm))
        return NAN;
    return (limit > 0.0f ? fminf(1.0f, limit / (norm + CLIP_NORM_GUARD)) : 1.0f) / count;
}

static void clip_run(const struct op_problem *problem, const struct op_call *call,
                     struct pool *pool)
{
    struct job job = {problem, call};
    struct clip clip = {call, cpu_slab_count(call->rows, 1, MOST_SLABS)};
    cpu_run_tasks(pool, clip.slabs, (double)call->rows, add_squares, &clip);
    double squares = 0.0;
    for (int64_t slab = 0; slab < clip.slabs; slab++)
        squares += clip.squares[slab];
    float count = job_divisor(&job, CLIP_COUNT);
    float norm = (float)(sqrt(squares) / count);
    clip.scale = clip_scale(norm, job_scalar(&job, CLIP_MAX_NORM, 0.0f), count);
    job_put_float(&job, CLIP_NORM, 0, norm);
    job_put_float(&job, CLIP_SCALE, 0, clip.scale);
    if (call->outputs[CLIP_CLIPPED])
        cpu_run_elements(pool, call->rows, scale_range, &clip);
}

CPU_DEFINE(clip_cpu, NULL, clip_run);

/* Where weight decay ends, within a range of the elements. */
static int64_t decay_boundary(const struct op_problem *problem, int64_t begin, int64_t end)
{
    return max_i64(begin, min_i64(problem->extents.rows - problem->attributes.undecayed, end));
}

struct adamw {
    struct job job;
    float scale;
    float decay;           /* the share of a decayed weight that is lost */
    float step_size;       /* the rate, with the first moment's bias corrected */
    float root_correction; /* corrects the bias of the second moment's root */
};

static void adamw_span(const struct adamw *adamw, int64_t begin, int64_t end, float decay)
{
    const struct op_call *call = adamw->job.call;
    const sm86t_attributes attributes = adamw->job.problem->attributes;
    const struct adamw step = *adamw;
    struct row gradients = floats_of(call->inputs[ADAMW_GRADIENT], begin, end);
    struct row masters = floats_of(call->outputs[ADAMW_MASTER], begin, end);
    struct row firsts = floats_of(call->outputs[ADAMW_FIRST_MOMENT], begin, end);
    struct row seconds = floats_of(call->outputs[ADAMW_SECOND_MOMENT], begin, end);
    struct row weights =
        row_slice(job_output_row(&adamw->job, ADAMW_WEIGHT, 0), begin, end - begin);
    FOR_EACH_VECTOR(at, end - begin) {
        vec gradient = row_load(gradients, at) * step.scale;
        vec first = vec_fma(gradient, vec_splat(1.0f - attributes.beta1),
                            row_load(firsts, at) * attributes.beta1);
        vec second = vec_fma(gradient * (1.0f - attributes.beta2), gradient,
                             row_load(seconds, at) * attributes.beta2);
        vec root = vec_fma(vec_sqrt(second), vec_splat(step.root_correction),
                           vec_splat(attributes.epsilon));
        vec master = row_load(masters, at);
        master -= vec_fma(master, vec_splat(decay), first * step.step_size / root);
        row_store(firsts, at, first);
        row_store(seconds, at, second);
        row_store(masters, at, master);
        if (weights.data)
            row_store(weights, at, master);
    }
}

static void adamw_range(const void *context, int64_t begin, int64_t end)
{
    const struct adamw *adamw = context;
    int64_t boundary = decay_boundary(adamw->job.problem, begin, end);
    adamw_span(adamw, begin, boundary, adamw->decay);
    adamw_span(adamw, boundary, end, 0.0f);
}

static void adamw_run(const struct op_problem *problem, const struct op_call *call,
                      struct pool *pool)
{
    struct adamw adamw = {{problem, call}};
    adamw.scale = job_scalar(&adamw.job, ADAMW_SCALE, 1.0f);
    if (!isfinite(adamw.scale))
        return;
    const sm86t_attributes *attributes = &problem->attributes;
    int64_t *steps_taken = call->outputs[ADAMW_STEP];
    double step = (double)*steps_taken + 1.0;
    float rate = job_scalar(&adamw.job, ADAMW_RATE, 0.0f);
    adamw.decay = rate * attributes->weight_decay;
    adamw.step_size = (float)(rate / (1.0 - pow(attributes->beta1, step)));
    adamw.root_correction = (float)(1.0 / sqrt(1.0 - pow(attributes->beta2, step)));
    cpu_run_elements(pool, call->rows, adamw_range, &adamw);
    *steps_taken += 1;
}

CPU_DEFINE(adamw_cpu, NULL, adamw_run);

static void sgd_span(const struct job *job, int64_t begin, int64_t end, float decay)
{
    const struct op_call *call = job->call;
    vec momentum = vec_splat(job->problem->attributes.momentum);
    bool is_nesterov = job->problem->attributes.nesterov;
    float scale = job_scalar(job, SGD_SCALE, 1.0f);
    vec descent = vec_splat(-job_scalar(job, SGD_RATE, 0.0f));
    struct row gradients = floats_of(call->inputs[SGD_GRADIENT], begin, end);
    struct row masters = floats_of(call->outputs[SGD_MASTER], begin, end);
    struct row velocities = floats_of(call->outputs[SGD_VELOCITY], begin, end);
    struct row weights = row_slice(job_output_row(job, SGD_WEIGHT, 0), begin, end - begin);
    FOR_EACH_VECTOR(at, end - begin) {
        vec master = row_load(masters, at);
        vec gradient = vec_fma(master, vec_splat(decay), row_load(gradients, at) * scale);
        vec velocity = vec_fma(row_load(velocities, at), momentum, gradient);
        vec direction = velocity;
        if (is_nesterov)
            direction = vec_fma(velocity, momentum, gradient);
        master = vec_fma(direction, descent, master);
        row_store(velocities, at, velocity);
        row_store(masters, at, master);
        if (weights.data)
            row_store(weights, at, master);
    }
}

static void sgd_range(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    int64_t boundary = decay_boundary(job->problem, begin, end);
    sgd_span(job, begin, boundary, job->problem->attributes.weight_decay);
    sgd_span(job, boundary, end, 0.0f);
}

static void sgd_run(const struct op_problem *problem, const struct op_call *call, struct pool *pool)
{
    struct job job = {problem, call};
    if (!isfinite(job_scalar(&job, SGD_SCALE, 1.0f)))
        return;
    cpu_run_elements(pool, call->rows, sgd_range, &job);
    *(int64_t *)call->outputs[SGD_STEP] += 1;
}

CPU_DEFINE(sgd_cpu, NULL, sgd_run);
