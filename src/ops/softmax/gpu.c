/* The emitted kernels of softmax along the last axis. */
#include "ops/softmax/softmax.h"

#include "ops/gpu/functions.h"
#include "ops/gpu/team.h"

#include <float.h>
#include <math.h>

enum {
    X,
    Y,
    FORWARD_OPERANDS
};
enum {
    D_Y,
    SAVED_Y,
    D_X,
    BACKWARD_OPERANDS
};

struct spec {
    struct gpu_team_spec teams;
    bool is_causal;
};

/* The last key that the row's query sees, which is signed. */
static kb_val declare_last_seen(struct kb *b, const struct gpu_team *team)
{
    kb_val queries = kb_param_u32(b, "queries");
    kb_val offset = kb_param_u32(b, "causal_offset");
    return kb_add(b, kb_rem(b, team->row, queries), offset);
}

/* Keys after `last_seen`, if that is given, read as -infinity. */
static struct gpu_strip read_seen(const struct gpu_sweep *sweep, struct gpu_row *x,
                                  kb_val last_seen)
{
    struct kb *b = sweep->b;
    struct gpu_strip strip = gpu_read(sweep, x);
    for (int i = 0; last_seen.id && i < strip.count; i++) {
        kb_val reach = kb_sub(b, last_seen, gpu_strip_column(sweep));
        kb_val is_seen = kb_ge_signed(b, reach, kb_u32(b, gpu_strip_offset(sweep, i)));
        strip.v[i] = kb_select(b, is_seen, strip.v[i], kb_f32(b, -INFINITY));
    }
    return strip;
}

static struct gpu_strip exponentials(struct kb *b, struct gpu_strip strip, kb_val peak)
{
    for (int i = 0; i < strip.count; i++)
        strip.v[i] = gpu_exp(b, kb_sub(b, strip.v[i], peak));
    return strip;
}

static void emit_forward(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    struct gpu_tensor tensors[FORWARD_OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, &spec->teams, tensors);
    kb_val last_seen = spec->is_causal ? declare_last_seen(b, &team) : KB_NONE;
    struct gpu_row x = gpu_row(b, &team, tensors[X]);
    struct gpu_row y = gpu_row(b, &team, tensors[Y]);
    x.fill = -INFINITY;

    /* The peak starts finite, so that a row with no key sums to 0 rather than NaN. */
    kb_var own_peak = kb_variable(b, kb_f32(b, -FLT_MAX));
    for (struct gpu_sweep sweep = gpu_sweep(b, &team); gpu_next_strip(&sweep);) {
        kb_val highest = gpu_fold(b, kb_max, read_seen(&sweep, &x, last_seen));
        kb_set(b, own_peak, kb_max(b, kb_get(b, own_peak), highest));
    }
    kb_val peak = gpu_reduce(b, team.threads, kb_max, kb_get(b, own_peak));

    kb_var own_sum = kb_variable(b, kb_f32(b, 0));
    for (struct gpu_sweep sweep = gpu_sweep(b, &team); gpu_next_strip(&sweep);)
        gpu_add_to(b, own_sum,
                   gpu_fold(b, kb_add, exponentials(b, read_seen(&sweep, &x, last_seen), peak)));
    kb_val sum = gpu_reduce(b, team.threads, kb_add, kb_get(b, own_sum));
    kb_val share = kb_select(b, kb_eq(b, sum, kb_f32(b, 0)), sum, kb_rcp(b, sum));

    for (struct gpu_sweep sweep = gpu_sweep(b, &team); gpu_next_strip(&sweep);) {
        struct gpu_strip strip = exponentials(b, read_seen(&sweep, &x, last_seen), peak);
        for (int i = 0; i < strip.count; i++)
            strip.v[i] = kb_mul(b, strip.v[i], share);
        gpu_write(&sweep, &y, &strip);
    }
}

static void emit_backward(struct kb *b, const void *spec)
{
    struct gpu_tensor tensors[BACKWARD_OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, spec, tensors);
    struct gpu_row rows[BACKWARD_OPERANDS];
    for (int t = 0; t < BACKWARD_OPERANDS; t++)
        rows[t] = gpu_row(b, &team, tensors[t]);

    kb_var own_sum = kb_variable(b, kb_f32(b, 0));
    for (struct gpu_sweep sweep = gpu_sweep(b, &team); gpu_next_strip(&sweep);) {
        struct gpu_strip d_y = gpu_read(&sweep, &rows[D_Y]);
        struct gpu_strip y = gpu_read(&sweep, &rows[SAVED_Y]);
        for (int i = 0; i < y.count; i++)
            gpu_add_product(b, own_sum, d_y.v[i], y.v[i]);
    }
    kb_val expected = gpu_reduce(b, team.threads, kb_add, kb_get(b, own_sum));

    for (struct gpu_sweep sweep = gpu_sweep(b, &team); gpu_next_strip(&sweep);) {
        struct gpu_strip strip = gpu_read(&sweep, &rows[D_Y]);
        struct gpu_strip y = gpu_read(&sweep, &rows[SAVED_Y]);
        for (int i = 0; i < y.count; i++)
            strip.v[i] = kb_mul(b, y.v[i], kb_sub(b, strip.v[i], expected));
        gpu_write(&sweep, &rows[D_X], &strip);
    }
}

static void bind_softmax(struct gpu_arguments *arguments, const void *opaque,
                         const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = opaque;
    struct op_call by_query = *call;
    by_query.rows *= problem->extents.queries;
    gpu_bind_teams(arguments, &spec->teams, problem, &by_query);
    if (spec->is_causal) {
        gpu_pass_u32(arguments, problem->extents.queries);
        gpu_pass_u32(arguments, (uint32_t)sdpa_causal_offset(problem));
    }
}

void softmax_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    if (!softmax_is_along_rows(problem)) {
        softmax_columns_plan_gpu(planner, problem);
        return;
    }
    struct spec spec = {{.width = problem->extents.keys},
                        problem->attributes.causal != SM86T_CAUSAL_NONE};
    if (spec.teams.width == 0)
        return;
    gpu_list_input(&spec.teams.operands, problem, SOFTMAX_X, "x", GPU_ROWS);
    gpu_list_output(&spec.teams.operands, problem, SOFTMAX_RESULT, "y", GPU_ROWS);
    struct gpu_launch launch = {
        emit_forward, bind_softmax,          &spec,
        sizeof spec,  .reduction_passes = 2, .algorithm_passes = gpu_team_passes(&spec.teams, 3)};
    gpu_add_variant(planner, &launch, spec.is_causal ? "causal-softmax" : "softmax",
                    &spec.teams.operands, spec.teams.width, NULL);
}

void softmax_backward_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    if (!softmax_is_along_rows(problem)) {
        softmax_columns_plan_gpu(planner, problem);
        return;
    }
    struct spec spec = {{.width = problem->extents.keys}};
    struct gpu_operands *operands = &spec.teams.operands;
    if (spec.teams.width == 0 || !operand_present(&problem->outputs[SOFTMAX_RESULT]))
        return;
    gpu_list_input(operands, problem, SOFTMAX_BACKWARD_D_Y, "d_y", GPU_ROWS);
    gpu_list_input(operands, problem, SOFTMAX_BACKWARD_Y, "y", GPU_ROWS);
    gpu_list_output(operands, problem, SOFTMAX_RESULT, "d_x", GPU_ROWS);
    struct gpu_launch launch = {
        emit_backward, bind_softmax,          &spec,
        sizeof spec,   .reduction_passes = 1, .algorithm_passes = gpu_team_passes(&spec.teams, 2)};
    gpu_add_variant(planner, &launch, "softmax-backward", operands, spec.teams.width, NULL);
}
