/* The emitted kernels of RMSNorm and LayerNorm, forward, alone or on the sum of two inputs. */
#include "ops/norm/norm.h"

#include "ops/contract.h"
#include "ops/gpu/team.h"

enum {
    X,
    ADDEND,
    WEIGHT,
    BIAS,
    Y,
    SUM,
    MEAN,
    RSTD,
    OPERANDS
};

struct spec {
    struct gpu_team_spec teams;
    bool is_centred;
};

/* The row that is normalised: x, plus the addend if there is one. */
struct source {
    struct gpu_row x;
    struct gpu_row addend;
};

static struct gpu_strip read_source(const struct gpu_sweep *sweep, struct source *source)
{
    struct gpu_strip strip = gpu_read(sweep, &source->x);
    if (!gpu_present(source->addend.tensor))
        return strip;
    struct gpu_strip addends = gpu_read(sweep, &source->addend);
    for (int i = 0; i < strip.count; i++)
        strip.v[i] = kb_add(sweep->b, strip.v[i], addends.v[i]);
    gpu_round(sweep->b, source->x.tensor.dtype, strip.v, strip.count);
    return strip;
}

/* A row's mean is centre + residue. The centre is the plain mean, whose rounding is not small
 * beside the spread of a row that lies far from zero; the residue makes up for that. Without
 * centring both are KB_NONE. */
struct moments {
    kb_val centre;
    kb_val residue;
    kb_val variance;
};

static kb_val per_element(struct kb *b, const struct gpu_team *team, kb_val sum)
{
    return kb_mulf(b, sum, (float)(1.0 / (double)team->width));
}

static struct moments raw_moments(struct kb *b, const struct gpu_team *team, struct source *x)
{
    kb_var squares = kb_variable(b, kb_f32(b, 0));
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);) {
        struct gpu_strip strip = read_source(&sweep, x);
        for (int i = 0; i < strip.count; i++)
            gpu_add_product(b, squares, strip.v[i], strip.v[i]);
    }
    kb_val total = gpu_reduce(b, team->threads, kb_add, kb_get(b, squares));
    return (struct moments){.variance = per_element(b, team, total)};
}

static kb_val row_mean(struct kb *b, const struct gpu_team *team, struct source *x)
{
    kb_var sum = kb_variable(b, kb_f32(b, 0));
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);)
        gpu_add_to(b, sum, gpu_fold(b, kb_add, read_source(&sweep, x)));
    return per_element(b, team, gpu_reduce(b, team->threads, kb_add, kb_get(b, sum)));
}

static struct gpu_strip centred(const struct gpu_sweep *sweep, struct gpu_strip strip,
                                kb_val centre)
{
    for (int i = 0; i < strip.count; i++)
        strip.v[i] = gpu_or_zero(sweep, i, kb_sub(sweep->b, strip.v[i], centre));
    return strip;
}

static struct moments central_moments(struct kb *b, const struct gpu_team *team, struct source *x)
{
    kb_val centre = row_mean(b, team, x);
    kb_var sum = kb_variable(b, kb_f32(b, 0));
    kb_var squares = kb_variable(b, kb_f32(b, 0));
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);) {
        struct gpu_strip strip = centred(&sweep, read_source(&sweep, x), centre);
        gpu_add_to(b, sum, gpu_fold(b, kb_add, strip));
        for (int i = 0; i < strip.count; i++)
            gpu_add_product(b, squares, strip.v[i], strip.v[i]);
    }
    kb_vec totals = {2, {kb_get(b, sum), kb_get(b, squares)}};
    totals = gpu_reduce_each(b, team->threads, kb_add, totals);
    kb_val residue = per_element(b, team, totals.v[0]);
    kb_val variance = kb_mad(b, kb_neg(b, residue), residue, per_element(b, team, totals.v[1]));
    /* Rounding may leave that of a constant row just below zero. */
    return (struct moments){centre, residue, kb_abs(b, variance)};
}

static struct gpu_strip standardised(const struct gpu_sweep *sweep, struct gpu_strip strip,
                                     const struct moments *moments, kb_val rstd)
{
    struct kb *b = sweep->b;
    if (!moments->centre.id) {
        for (int i = 0; i < strip.count; i++)
            strip.v[i] = kb_mul(b, strip.v[i], rstd);
        return strip;
    }
    strip = centred(sweep, strip, moments->centre);
    kb_val shift = kb_neg(b, kb_mul(b, moments->residue, rstd));
    for (int i = 0; i < strip.count; i++)
        strip.v[i] = kb_mad(b, strip.v[i], rstd, shift);
    return strip;
}

static void scale_and_shift(const struct gpu_sweep *sweep, struct gpu_strip *strip,
                            struct gpu_row *weight, struct gpu_row *bias)
{
    struct gpu_strip weights = gpu_read(sweep, weight);
    if (!gpu_present(bias->tensor)) {
        for (int i = 0; i < strip->count; i++)
            strip->v[i] = kb_mul(sweep->b, strip->v[i], weights.v[i]);
        return;
    }
    struct gpu_strip biases = gpu_read(sweep, bias);
    for (int i = 0; i < strip->count; i++)
        strip->v[i] = kb_mad(sweep->b, strip->v[i], weights.v[i], biases.v[i]);
}

static void emit_forward(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    struct gpu_tensor tensors[OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, &spec->teams, tensors);
    kb_val epsilon = kb_param_f32(b, "epsilon");
    struct source x = {gpu_row(b, &team, tensors[X]), gpu_row(b, &team, tensors[ADDEND])};
    struct gpu_row weight = gpu_row(b, &team, tensors[WEIGHT]);
    struct gpu_row bias = gpu_row(b, &team, tensors[BIAS]);
    struct gpu_row sum = gpu_row(b, &team, tensors[SUM]);
    struct gpu_row y = gpu_row(b, &team, tensors[Y]);

    struct moments moments =
        spec->is_centred ? central_moments(b, &team, &x) : raw_moments(b, &team, &x);
    kb_val rstd = kb_rsqrt(b, kb_add(b, moments.variance, epsilon));
    for (struct gpu_sweep sweep = gpu_sweep(b, &team); gpu_next_strip(&sweep);) {
        struct gpu_strip source = read_source(&sweep, &x);
        struct gpu_strip strip = standardised(&sweep, source, &moments, rstd);
        scale_and_shift(&sweep, &strip, &weight, &bias);
        gpu_write(&sweep, &y, &strip);
        if (gpu_present(sum.tensor))
            gpu_write(&sweep, &sum, &source);
    }
    if (spec->is_centred) {
        kb_val mean = kb_add(b, moments.centre, moments.residue);
        gpu_store_one(b, team.leads, gpu_at(b, tensors[MEAN], team.row), mean);
    }
    gpu_store_one(b, team.leads, gpu_at(b, tensors[RSTD], team.row), rstd);
}

static void bind_forward(struct gpu_arguments *arguments, const void *spec,
                         const struct op_problem *problem, const struct op_call *call)
{
    gpu_bind_teams(arguments, spec, problem, call);
    gpu_pass_f32(arguments, problem->attributes.epsilon);
}

/* Lists the contract's operand of that name, or keeps the place of one that it lacks. */
static void list_named(struct gpu_operands *operands, const struct op_problem *problem,
                       const char *name, enum gpu_layout layout)
{
    int input = contract_input_named(problem->contract, name);
    int output = contract_output_named(problem->contract, name);
    if (input >= 0)
        gpu_list_input(operands, problem, input, name, layout);
    else if (output >= 0)
        gpu_list_output(operands, problem, output, name, layout);
    else
        gpu_list(operands, (struct gpu_operand){0}, NULL, layout);
}

void norm_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    static const char *const kernels[2][2] = {{"rms-norm-forward", "layer-norm-forward"},
                                              {"add-rms-norm-forward", "add-layer-norm-forward"}};
    bool adds = contract_output_named(problem->contract, "sum") >= 0;
    struct spec spec = {{.width = problem->extents.width}, norm_is_centred(problem)};
    spec.teams.has_long_strips = !(adds && spec.is_centred); /* that one reads four rows at once */
    struct gpu_operands *operands = &spec.teams.operands;
    list_named(operands, problem, adds ? "a" : "x", GPU_ROWS);
    list_named(operands, problem, "b", GPU_ROWS);
    list_named(operands, problem, "weight", GPU_REUSED);
    list_named(operands, problem, "bias", GPU_REUSED);
    list_named(operands, problem, "y", GPU_ROWS);
    list_named(operands, problem, "sum", GPU_ROWS);
    list_named(operands, problem, "mean", GPU_FIXED);
    list_named(operands, problem, "rstd", GPU_FIXED);

    int reductions = 1 + spec.is_centred;
    struct gpu_launch launch = {emit_forward,
                                bind_forward,
                                &spec,
                                sizeof spec,
                                .reduction_passes = reductions,
                                .algorithm_passes = gpu_team_passes(&spec.teams, reductions + 1)};
    gpu_add_variant(planner, &launch, kernels[adds][spec.is_centred], operands, spec.teams.width,
                    NULL);
}
