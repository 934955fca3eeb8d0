/* Cross-entropy on the CPU. */
#include "ops/cpu/job.h"
#include "ops/loss/loss.h"
#include "runtime/cpu/vector_math.h"

enum {
    MOST_SLABS = 256,
    NOT_COUNTED = -1,
    EXP_ELEMENTS = 2, /* the cost of an exponential */
};

static int64_t label_of(const struct job *job, int input, int64_t index)
{
    int64_t label = job_integer(job, input, index);
    bool is_counted = label != job->problem->attributes.ignore_label &&
                      job_check_index(job, label, job->problem->extents.width);
    return is_counted ? label : NOT_COUNTED;
}

struct shifted_row {
    struct row logits;
    float shift;
};

VEC_INLINE vec exponential(const void *context, int64_t at)
{
    const struct shifted_row *row = context;
    return vec_exp(row_load(row->logits, at) - row->shift);
}

ROW_DEFINE_SUM(sum_of_exponentials, exponential)

/* The greatest logit. It starts finite, so that logits of -infinity give 0 rather than NaN. */
static float shift_for(struct row logits)
{
    vec greatest = vec_splat(-FLT_MAX);
    FOR_EACH_VECTOR(at, logits.width)
        greatest = vec_max(row_pad(logits.width, at, row_load(logits, at), -INFINITY), greatest);
    return vec_greatest(greatest);
}

VEC_INLINE vec shortfall(const void *context, int64_t at)
{
    const struct shifted_row *row = context;
    return row->shift - row_load(row->logits, at);
}

ROW_DEFINE_SUM(sum_of_shortfalls, shortfall)

/* How far the logits are below the shift, weighted by the target. */
static float target_shortfall(const struct job *job, const struct shifted_row *row, int64_t label)
{
    float at_label = row->shift - row_element(row->logits, label);
    if (job->problem->attributes.label_smoothing == 0)
        return at_label;
    return loss_kept_share(job->problem) * at_label +
           loss_spread_share(job->problem) * sum_of_shortfalls(row->logits.width, row);
}

struct totals {
    struct job job;
    int64_t slabs;
    double sums[MOST_SLABS];
    int64_t counts[MOST_SLABS];
};

static void forward_slab(void *context, int64_t slab, int worker)
{
    (void)worker;
    struct totals *totals = context;
    const struct job *job = &totals->job;
    double sum = 0.0;
    int64_t count = 0;
    int64_t end = cpu_part_start(job->call->rows, totals->slabs, slab + 1);
    for (int64_t index = cpu_part_start(job->call->rows, totals->slabs, slab); index < end;
         index++) {
        struct shifted_row row = {job_input_row(job, LOSS_LOGITS, index)};
        row.shift = shift_for(row.logits);
        float log_sum = logf(sum_of_exponentials(row.logits.width, &row));
        int64_t label = label_of(job, LOSS_LABELS, index);
        float loss = label == NOT_COUNTED ? 0.0f : target_shortfall(job, &row, label) + log_sum;
        job_put_float(job, LOSS_LSE, index, row.shift + log_sum);
        job_put_float(job, LOSS_LOSSES, index, loss);
        sum += loss;
        count += label != NOT_COUNTED;
    }
    totals->sums[slab] = sum;
    totals->counts[slab] = count;
}

static void forward_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    int64_t row_cost = EXP_ELEMENTS * problem->extents.width;
    struct totals totals = {{problem, call}, cpu_slab_count(call->rows, row_cost, MOST_SLABS)};
    cpu_run_tasks(pool, totals.slabs, (double)call->rows * row_cost, forward_slab, &totals);
    double sum = 0.0;
    int64_t count = 0;
    for (int64_t slab = 0; slab < totals.slabs; slab++) {
        sum += totals.sums[slab];
        count += totals.counts[slab];
    }
    job_put_float(&totals.job, LOSS_SUM, 0, (float)sum);
    int64_t *counted = call->outputs[LOSS_COUNT];
    if (counted)
        *counted = count + (problem->outputs[LOSS_COUNT].accumulate ? *counted : 0);
}

CPU_DEFINE(cross_entropy_cpu, NULL, forward_run);

static void backward_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    const float *lse = job->call->inputs[LOSS_BACKWARD_LSE];
    float scale =
        job_scalar(job, LOSS_BACKWARD_D_SUM, 1.0f) / job_divisor(job, LOSS_BACKWARD_DIVISOR);
    vec kept = vec_splat(loss_kept_share(job->problem));
    float spread = loss_spread_share(job->problem);
    for (int64_t index = begin; index < end; index++) {
        struct row d_logits = job_output_row(job, LOSS_D_LOGITS, index);
        int64_t label = label_of(job, LOSS_BACKWARD_LABELS, index);
        if (label == NOT_COUNTED) {
            row_clear(d_logits);
            continue;
        }
        struct shifted_row row = {job_input_row(job, LOSS_BACKWARD_LOGITS, index), lse[index]};
        vec share = vec_splat(1.0f);
        if (fabsf(row.shift) >= LOSS_COARSE_LSE)
            share /= sum_of_exponentials(d_logits.width, &row);
        FOR_EACH_VECTOR(at, d_logits.width) {
            vec wanted = vec_keep(vec_lane_numbers() == (int32_t)(label - at), kept) + spread;
            row_store(d_logits, at, vec_fma(exponential(&row, at), share, -wanted) * scale);
        }
    }
}

static void backward_run(const struct op_problem *problem, const struct op_call *call,
                         struct pool *pool)
{
    if (call->outputs[LOSS_D_LOGITS])
        cpu_run_ranges(pool, call->rows, EXP_ELEMENTS * problem->extents.width, backward_rows,
                       &(struct job){problem, call});
}

CPU_DEFINE(cross_entropy_backward_cpu, NULL, backward_run);
