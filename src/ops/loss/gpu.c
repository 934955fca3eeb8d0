/* The emitted kernels of cross-entropy. Forward reads each row once for its loss, and then one
 * block adds up the losses. Backward reads each counted row once. */
#include "ops/loss/loss.h"

#include "ops/gpu/functions.h"
#include "ops/gpu/team.h"

#include <float.h>
#include <math.h>

enum {
    TOTAL_THREADS = 256
};

/* Every kernel here lists the labels first, and has the ignored label after its other parameters.
 */
enum {
    LABELS,
    FLAG,
    LOGITS,
    LSE,
    ROW_LOSSES,
    FORWARD_OPERANDS
};
enum {
    D_SUM = LSE + 1,
    DIVISOR,
    D_LOGITS,
    BACKWARD_OPERANDS
};
enum {
    TOTAL_LOSSES = LABELS + 1,
    TOTAL_SUM,
    TOTAL_COUNT,
    TOTAL_OPERANDS
};

struct spec {
    struct gpu_team_spec teams;
    bool is_smoothed;
};

/* What a smoothed target gives the label, beyond what it gives every class. */
struct smoothing {
    kb_val kept;
    kb_val spread; /* KB_NONE if it is not smoothed */
};

static struct smoothing declare_smoothing(struct kb *b, const struct spec *spec)
{
    if (!spec->is_smoothed)
        return (struct smoothing){0};
    kb_val kept = kb_param_f32(b, "kept_share");
    return (struct smoothing){kept, kb_param_f32(b, "spread_share")};
}

struct label {
    kb_val column;
    kb_val is_counted;
    kb_val is_wrong; /* neither ignored nor in range */
};

static struct label load_label(struct kb *b, struct gpu_tensor labels, kb_val row, kb_val classes,
                               kb_val ignored)
{
    kb_val label = gpu_load_index(b, KB_NONE, gpu_at(b, labels, row));
    kb_val is_meant = kb_ne(b, label, ignored);
    kb_val in_range = kb_lt(b, label, classes);
    return (struct label){kb_low(b, label), kb_and(b, is_meant, in_range),
                          kb_and(b, is_meant, kb_not(b, in_range))};
}

static struct label load_team_label(struct kb *b, const struct gpu_team *team,
                                    const struct gpu_tensor *tensors)
{
    kb_val ignored = kb_param_i64(b, "ignore_label");
    return load_label(b, tensors[LABELS], team->row, kb_i64(b, team->width), ignored);
}

static void report_label(struct kb *b, const struct gpu_team *team,
                         const struct gpu_tensor *tensors, const struct label *label)
{
    gpu_raise_flag(b, kb_and(b, team->leads, label->is_wrong), tensors[FLAG]);
}

/* lse = peak + log_sum */
struct softmax {
    kb_val peak;
    kb_val log_sum;
    kb_val total; /* of the logits less an origin, if there is one, in shares */
};

/* A power of two, so that scaling by it is exact, and small enough that no row's sum overflows. */
static float share_of(const struct gpu_team *team)
{
    return ldexpf(1, -2 - ilogbf((float)team->width + 1));
}

/* Each thread keeps its sum relative to the greatest logit that it has seen. That starts finite,
 * so that logits of -infinity give 0 rather than NaN. */
static struct softmax row_softmax(struct kb *b, const struct gpu_team *team, struct gpu_row *logits,
                                  kb_val less_origin)
{
    kb_var total = kb_variable(b, kb_f32(b, 0));
    kb_var peak = kb_variable(b, kb_f32(b, -FLT_MAX));
    kb_var sum = kb_variable(b, kb_f32(b, 0));
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);) {
        struct gpu_strip strip = gpu_read(&sweep, logits);
        if (less_origin.id) {
            struct gpu_strip terms = strip;
            for (int i = 0; i < terms.count; i++)
                terms.v[i] = gpu_or_zero(
                    &sweep, i, kb_mad(b, terms.v[i], kb_f32(b, share_of(team)), less_origin));
            gpu_add_to(b, total, gpu_fold(b, kb_add, terms));
        }
        kb_val higher = kb_max(b, kb_get(b, peak), gpu_fold(b, kb_max, strip));
        for (int i = 0; i < strip.count; i++)
            strip.v[i] = gpu_exp(b, kb_sub(b, strip.v[i], higher));
        kb_val shrink = gpu_exp(b, kb_sub(b, kb_get(b, peak), higher));
        kb_set(b, sum, kb_mad(b, kb_get(b, sum), shrink, gpu_fold(b, kb_add, strip)));
        kb_set(b, peak, higher);
    }
    kb_val row_peak = gpu_reduce(b, team->threads, kb_max, kb_get(b, peak));
    kb_val share = kb_mul(b, kb_get(b, sum), gpu_exp(b, kb_sub(b, kb_get(b, peak), row_peak)));
    kb_val row_sum = gpu_reduce(b, team->threads, kb_add, share);
    kb_val row_total =
        less_origin.id ? gpu_reduce(b, team->threads, kb_add, kb_get(b, total)) : KB_NONE;
    return (struct softmax){row_peak, gpu_log(b, row_sum), row_total};
}

static void emit_rows(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    struct gpu_tensor tensors[FORWARD_OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, &spec->teams, tensors);
    struct label label = load_team_label(b, &team, tensors);
    struct smoothing smoothing = declare_smoothing(b, spec);
    struct gpu_tensor at_label = gpu_at(b, gpu_at_row(b, tensors[LOGITS], team.row), label.column);
    kb_val reads_label =
        spec->is_smoothed ? label.is_counted : kb_and(b, team.leads, label.is_counted);
    kb_val chosen = gpu_load(b, reads_label, at_label, 0, 1, 0).v[0];

    /* Large numbers meet each other first, so that a small loss keeps its digits. */
    float share = share_of(&team);
    kb_val less_origin = KB_NONE;
    if (spec->is_smoothed)
        less_origin =
            kb_select(b, gpu_is_finite(b, chosen), kb_mulf(b, chosen, -share), kb_f32(b, 0));
    struct gpu_row logits = gpu_row(b, &team, tensors[LOGITS]);
    logits.fill = -INFINITY;
    struct softmax softmax = row_softmax(b, &team, &logits, less_origin);
    kb_val shortfall = kb_sub(b, softmax.peak, chosen);
    if (spec->is_smoothed) {
        kb_val peak = kb_mad(b, softmax.peak, kb_f32(b, share), less_origin);
        kb_val of_all = kb_mad(b, peak, kb_f32(b, (float)team.width), kb_neg(b, softmax.total));
        shortfall = kb_mad(b, kb_mulf(b, smoothing.spread, 1 / share), of_all,
                           kb_mul(b, smoothing.kept, shortfall));
    }
    kb_val loss = kb_add(b, shortfall, softmax.log_sum);
    gpu_store_one(b, team.leads, gpu_at(b, tensors[ROW_LOSSES], team.row),
                  kb_select(b, label.is_counted, loss, kb_f32(b, 0)));
    gpu_store_one(b, team.leads, gpu_at(b, tensors[LSE], team.row),
                  kb_add(b, softmax.peak, softmax.log_sum));
    report_label(b, &team, tensors, &label);
}

static void bind_rows(struct gpu_arguments *arguments, const void *spec,
                      const struct op_problem *problem, const struct op_call *call)
{
    gpu_bind_teams(arguments, spec, problem, call);
    gpu_pass_i64(arguments, problem->attributes.ignore_label);
    if (((const struct spec *)spec)->is_smoothed) {
        gpu_pass_f32(arguments, loss_kept_share(problem));
        gpu_pass_f32(arguments, loss_spread_share(problem));
    }
}

static void emit_total(struct kb *b, const void *spec)
{
    kb_block_size(b, TOTAL_THREADS, 1, 1);
    struct gpu_tensor tensors[TOTAL_OPERANDS];
    gpu_declare(b, spec, tensors);
    kb_val rows = kb_param_u32(b, "rows");
    kb_val classes = kb_param_i64(b, "classes");
    kb_val ignored = kb_param_i64(b, "ignore_label");

    kb_var sum = kb_variable(b, kb_f32(b, 0));
    kb_var count = kb_variable(b, kb_u32(b, 0));
    kb_val thread = kb_thread_id(b, KB_X);
    kb_val row = kb_for(b, thread, rows, kb_u32(b, TOTAL_THREADS));
    gpu_add_to(b, sum, gpu_load_one(b, gpu_at(b, tensors[TOTAL_LOSSES], row)));
    if (gpu_present(tensors[TOTAL_COUNT])) {
        struct label label = load_label(b, tensors[LABELS], row, classes, ignored);
        gpu_add_to(b, count, kb_select(b, label.is_counted, kb_u32(b, 1), kb_u32(b, 0)));
    }
    kb_end_for(b);

    kb_vec totals = {1 + gpu_present(tensors[TOTAL_COUNT]), {kb_get(b, sum), kb_get(b, count)}};
    totals = gpu_reduce_each(b, TOTAL_THREADS, kb_add, totals);
    kb_val leads = kb_eqi(b, thread, 0);
    gpu_store_one(b, leads, tensors[TOTAL_SUM], totals.v[0]);
    if (gpu_present(tensors[TOTAL_COUNT]))
        gpu_store_index(b, leads, tensors[TOTAL_COUNT], totals.v[1]);
}

static void bind_total(struct gpu_arguments *arguments, const void *spec,
                       const struct op_problem *problem, const struct op_call *call)
{
    gpu_pass_operands(arguments, spec, call);
    gpu_pass_u32(arguments, call->rows);
    gpu_pass_i64(arguments, problem->extents.width);
    gpu_pass_i64(arguments, problem->attributes.ignore_label);
}

void cross_entropy_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct spec spec = {{.width = problem->extents.width}, problem->attributes.label_smoothing > 0};
    gpu_list_input(&spec.teams.operands, problem, LOSS_LABELS, "labels", GPU_INDICES);
    gpu_list_index_flag(&spec.teams.operands);
    gpu_list_input(&spec.teams.operands, problem, LOSS_LOGITS, "logits", GPU_ROWS);
    gpu_list_output(&spec.teams.operands, problem, LOSS_LSE, "lse", GPU_FIXED);
    if (operand_present(&problem->outputs[LOSS_LOSSES])) {
        gpu_list_output(&spec.teams.operands, problem, LOSS_LOSSES, "losses", GPU_FIXED);
    } else {
        size_t offset = gpu_reserve(planner, problem->extents.rows * sizeof(float));
        gpu_list_workspace(&spec.teams.operands, offset, 1, "losses", GPU_FIXED);
    }
    struct gpu_launch rows = {
        emit_rows, bind_rows, &spec, sizeof spec, .reduction_passes = 2, .algorithm_passes = 1};
    gpu_add_variant(planner, &rows,
                    spec.is_smoothed ? "smoothed-cross-entropy-rows" : "cross-entropy-rows",
                    &spec.teams.operands, spec.teams.width, NULL);

    struct gpu_operands operands = {
        2, {spec.teams.operands.at[LABELS], spec.teams.operands.at[ROW_LOSSES]}};
    gpu_list_output(&operands, problem, LOSS_SUM, "sum", GPU_FIXED);
    gpu_list_output(&operands, problem, LOSS_COUNT, "count", GPU_FIXED);
    struct gpu_launch total = {
        emit_total,           bind_total, &operands, sizeof operands, .reduction_passes = 1,
        .algorithm_passes = 1};
    gpu_add_variant(planner, &total, "cross-entropy-total", &operands, 0, NULL);
}

static kb_val load_gradient_scale(struct kb *b, const struct gpu_tensor *tensors)
{
    kb_val d_sum = gpu_present(tensors[D_SUM]) ? gpu_load_one(b, tensors[D_SUM]) : kb_f32(b, 1);
    if (!gpu_present(tensors[DIVISOR]))
        return d_sum;
    kb_val divisor = gpu_load_index(b, KB_NONE, tensors[DIVISOR]);
    return kb_mul(b, d_sum, kb_rcp(b, gpu_divisor(b, divisor)));
}

/* 1, unless lse is coarse. A team is part of a warp or the whole of a block, so all the threads
 * that meet in the sum take the branch. */
static kb_val exponential_share(struct kb *b, const struct gpu_team *team, struct gpu_row *logits,
                                kb_val lse)
{
    kb_var share = kb_variable(b, kb_f32(b, 1));
    kb_val is_coarse = kb_ge(b, kb_abs(b, lse), kb_f32(b, LOSS_COARSE_LSE));
    kb_if(b, kb_vote_any(b, is_coarse));
    kb_var own = kb_variable(b, kb_f32(b, 0));
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);) {
        struct gpu_strip strip = gpu_read(&sweep, logits);
        for (int i = 0; i < strip.count; i++)
            gpu_add_to(b, own, gpu_exp(b, kb_sub(b, strip.v[i], lse)));
    }
    kb_val sum = gpu_reduce(b, team->threads, kb_add, kb_get(b, own));
    kb_set(b, share, kb_select(b, is_coarse, kb_rcp(b, sum), kb_get(b, share)));
    kb_end_if(b);
    return kb_get(b, share);
}

/* d_logits = scale (exp(logits - lse) - target). A row that is not counted is not read:
 * it stands as logits of -infinity with a scale of 0. */
static void emit_backward(struct kb *b, const void *spec)
{
    struct gpu_tensor tensors[BACKWARD_OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, spec, tensors);
    struct label label = load_team_label(b, &team, tensors);
    struct smoothing smoothing = declare_smoothing(b, spec);
    kb_val lse = gpu_load(b, label.is_counted, gpu_at(b, tensors[LSE], team.row), 0, 1, 0).v[0];
    kb_val scale = load_gradient_scale(b, tensors);
    scale = kb_select(b, label.is_counted, scale, kb_f32(b, 0));
    kb_val at_label = scale;
    kb_val elsewhere = kb_f32(b, 0);
    if (smoothing.spread.id) {
        elsewhere = kb_mul(b, scale, smoothing.spread);
        at_label = kb_mad(b, scale, smoothing.kept, elsewhere);
    }
    struct gpu_row logits = gpu_row(b, &team, tensors[LOGITS]);
    logits.is_read = gpu_both(b, label.is_counted, team.is_live);
    logits.fill = -INFINITY;
    struct gpu_row d_logits = gpu_row(b, &team, tensors[D_LOGITS]);
    gpu_keep(b, &team, &logits);
    scale = kb_mul(b, scale, exponential_share(b, &team, &logits, lse));

    for (struct gpu_sweep sweep = gpu_sweep(b, &team); gpu_next_strip(&sweep);) {
        struct gpu_strip strip = gpu_read(&sweep, &logits);
        kb_val label_offset = kb_sub(b, label.column, gpu_strip_column(&sweep));
        for (int i = 0; i < strip.count; i++) {
            kb_val is_label = kb_eqi(b, label_offset, gpu_strip_offset(&sweep, i));
            kb_val target = kb_select(b, is_label, at_label, elsewhere);
            kb_val probability = gpu_exp(b, kb_sub(b, strip.v[i], lse));
            strip.v[i] = kb_mad(b, probability, scale, kb_neg(b, target));
        }
        gpu_write(&sweep, &d_logits, &strip);
    }
    report_label(b, &team, tensors, &label);
}

void cross_entropy_backward_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    if (!operand_present(&problem->outputs[LOSS_D_LOGITS]))
        return;
    struct spec spec = {{.width = problem->extents.width}, problem->attributes.label_smoothing > 0};
    gpu_list_input(&spec.teams.operands, problem, LOSS_BACKWARD_LABELS, "labels", GPU_INDICES);
    gpu_list_index_flag(&spec.teams.operands);
    gpu_list_input(&spec.teams.operands, problem, LOSS_BACKWARD_LOGITS, "logits", GPU_ROWS);
    gpu_list_input(&spec.teams.operands, problem, LOSS_BACKWARD_LSE, "lse", GPU_FIXED);
    gpu_list_input(&spec.teams.operands, problem, LOSS_BACKWARD_D_SUM, "d_sum", GPU_FIXED);
    gpu_list_input(&spec.teams.operands, problem, LOSS_BACKWARD_DIVISOR, "divisor", GPU_FIXED);
    gpu_list_output(&spec.teams.operands, problem, LOSS_D_LOGITS, "d_logits", GPU_ROWS);
    struct gpu_launch launch = {emit_backward, bind_rows, &spec, sizeof spec,
                                .algorithm_passes = 1};
    gpu_add_variant(planner, &launch,
                    spec.is_smoothed ? "smoothed-cross-entropy-backward" : "cross-entropy-backward",
                    &spec.teams.operands, spec.teams.width, NULL);
}
