/* The emitted kernels of RMSNorm and LayerNorm, backward: one along the rows for d_x, one down the
 * columns for the parameters, and one that does both in a single pass. LayerNorm is the form that
 * has a mean. */
#include "ops/norm/norm.h"

#include "ops/gpu/column_sum.h"
#include "ops/gpu/team.h"

/* The parameters' kernel takes those before WEIGHT. */
enum {
    D_Y,
    X,
    MEAN,
    RSTD,
    WEIGHT,
    D_X,
    D_WEIGHT,
    D_BIAS,
    OPERANDS
};

enum {
    WEIGHT_SUM,
    BIAS_SUM
};

enum {
    BLOCKS_PER_SM = 2, /* of the kernel that does both: all are resident, and each makes one part */
    LEAST_TEAM_ROWS = 2
};

struct statistics {
    kb_val mean; /* KB_NONE for RMSNorm */
    kb_val rstd;
};

static struct statistics load_statistics(struct kb *b, const struct gpu_tensor *tensors, kb_val row)
{
    struct statistics statistics = {0};
    if (gpu_present(tensors[MEAN]))
        statistics.mean = gpu_load_one(b, gpu_at(b, tensors[MEAN], row));
    statistics.rstd = gpu_load_one(b, gpu_at(b, tensors[RSTD], row));
    return statistics;
}

static kb_val centred(struct kb *b, const struct statistics *statistics, kb_val x)
{
    return statistics->mean.id ? kb_sub(b, x, statistics->mean) : x;
}

/* With g = d_y weight and c = x - mean:  d_x = rstd (g - mean(g) - c rstd^2 mean(g c)). */
struct gradient {
    struct statistics statistics;
    struct gpu_row d_y;
    struct gpu_row x;
    struct gpu_row weight;
    struct gpu_row d_x;
    struct gpu_strip g;
    struct gpu_strip c;
};

static void read_strips(const struct gpu_sweep *sweep, struct gradient *gradient)
{
    gradient->g = gpu_read(sweep, &gradient->d_y);
    gradient->c = gpu_read(sweep, &gradient->x);
    struct gpu_strip weights = gpu_read(sweep, &gradient->weight);
    for (int i = 0; i < weights.count; i++) {
        gradient->g.v[i] = kb_mul(sweep->b, gradient->g.v[i], weights.v[i]);
        gradient->c.v[i] = centred(sweep->b, &gradient->statistics, gradient->c.v[i]);
    }
}

/* -rstd mean(g c), and for LayerNorm -rstd mean(g). */
static kb_vec scaled_means(struct kb *b, const struct gpu_team *team, struct gradient *gradient)
{
    kb_var products = kb_variable(b, kb_f32(b, 0));
    kb_var sum = kb_variable(b, kb_f32(b, 0));
    bool is_centred = gradient->statistics.mean.id;
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);) {
        read_strips(&sweep, gradient);
        for (int i = 0; i < gradient->g.count; i++)
            gpu_add_product(b, products, gradient->g.v[i], gradient->c.v[i]);
        if (is_centred)
            gpu_add_to(b, sum, gpu_fold(b, kb_add, gradient->g));
    }
    kb_vec means = {1 + is_centred, {kb_get(b, products), kb_get(b, sum)}};
    means = gpu_reduce_each(b, team->threads, kb_add, means);
    kb_val factor = kb_mulf(b, gradient->statistics.rstd, (float)(-1.0 / (double)team->width));
    for (int i = 0; i < means.count; i++)
        means.v[i] = kb_mul(b, means.v[i], factor);
    return means;
}

static void open_row(struct kb *b, const struct gpu_team *team, const struct gpu_tensor *tensors,
                     struct gradient *gradient)
{
    gradient->statistics = load_statistics(b, tensors, team->row);
    gradient->d_y = gpu_row(b, team, tensors[D_Y]);
    gradient->x = gpu_row(b, team, tensors[X]);
    gradient->d_x = gpu_row(b, team, tensors[D_X]);
}

static void write_d_x(struct kb *b, const struct gpu_team *team, struct gradient *gradient)
{
    kb_vec means = scaled_means(b, team, gradient);
    kb_val rstd = gradient->statistics.rstd;
    kb_val slope = kb_mul(b, kb_mul(b, means.v[0], rstd), rstd);
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);) {
        read_strips(&sweep, gradient);
        struct gpu_strip strip = gradient->g;
        for (int i = 0; i < strip.count; i++) {
            kb_val direct = means.count > 1 ? kb_mad(b, strip.v[i], rstd, means.v[1])
                                            : kb_mul(b, strip.v[i], rstd);
            strip.v[i] = kb_mad(b, gradient->c.v[i], slope, direct);
        }
        gpu_write(&sweep, &gradient->d_x, &strip);
    }
}

static void emit_input_backward(struct kb *b, const void *spec)
{
    struct gpu_tensor tensors[OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, spec, tensors);
    struct gradient gradient = {.weight = gpu_row(b, &team, tensors[WEIGHT])};
    open_row(b, &team, tensors, &gradient);
    write_d_x(b, &team, &gradient);
}

/* A team that is only repeating the last row adds it times zero. */
static void add_strip_terms(struct kb *b, const struct gpu_team *team, struct gradient *gradient,
                            const struct gpu_strip_sums *d_weight,
                            const struct gpu_strip_sums *d_bias)
{
    kb_val share = kb_f32(b, 1);
    if (team->is_live.id)
        share = kb_select(b, team->is_live, share, kb_f32(b, 0));
    kb_val rstd = kb_mul(b, gradient->statistics.rstd, share);
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);) {
        read_strips(&sweep, gradient);
        struct gpu_strip d_y = gpu_read(&sweep, &gradient->d_y);
        for (int i = 0; i < d_weight->count; i++)
            gpu_add_product(b, d_weight->v[i], d_y.v[i], kb_mul(b, gradient->c.v[i], rstd));
        for (int i = 0; i < d_bias->count; i++)
            gpu_add_product(b, d_bias->v[i], d_y.v[i], share);
    }
}

struct whole_spec {
    struct gpu_team_spec teams;
    struct gpu_parts parts;
};

static void emit_whole_backward(struct kb *b, const void *spec)
{
    struct gpu_tensor tensors[OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, spec, tensors);
    struct gpu_strip_sums d_weight = gpu_strip_sums(b, &team, tensors[D_WEIGHT]);
    struct gpu_strip_sums d_bias = gpu_strip_sums(b, &team, tensors[D_BIAS]);
    struct gradient gradient = {.weight = gpu_row(b, &team, tensors[WEIGHT])};
    gpu_keep(b, &team, &gradient.weight);

    gpu_begin_rows(b, &team);
    open_row(b, &team, tensors, &gradient);
    add_strip_terms(b, &team, &gradient, &d_weight, &d_bias);
    write_d_x(b, &team, &gradient);
    gpu_end_rows(b, &team);
    gpu_store_part(b, &team, &d_weight, tensors[D_WEIGHT]);
    gpu_store_part(b, &team, &d_bias, tensors[D_BIAS]);
}

static void bind_whole_backward(struct gpu_arguments *arguments, const void *opaque,
                                const struct op_problem *problem, const struct op_call *call)
{
    const struct whole_spec *spec = opaque;
    gpu_bind_teams(arguments, &spec->teams, problem, call);
    arguments->grid[0] = gpu_part_count(&spec->parts, call->rows);
}

static void add_parameter_terms(struct kb *b, const struct gpu_tensor *inputs, kb_val row,
                                kb_vec *sums)
{
    kb_vec *d_weight = &sums[WEIGHT_SUM];
    kb_vec *d_bias = &sums[BIAS_SUM];
    int pack = d_weight->count ? d_weight->count : d_bias->count;
    kb_vec d_y = gpu_load(b, KB_NONE, inputs[D_Y], 0, pack, 0);
    for (int i = 0; i < d_bias->count; i++)
        d_bias->v[i] = kb_add(b, d_bias->v[i], d_y.v[i]);
    if (!d_weight->count)
        return;
    kb_vec x = gpu_load(b, KB_NONE, inputs[X], 0, pack, 0);
    struct statistics statistics = load_statistics(b, inputs, row);
    for (int i = 0; i < pack; i++) {
        kb_val standard = kb_mul(b, centred(b, &statistics, x.v[i]), statistics.rstd);
        d_weight->v[i] = kb_mad(b, d_y.v[i], standard, d_weight->v[i]);
    }
}

static struct gpu_operands list_saved_inputs(const struct op_problem *problem)
{
    struct gpu_operands operands = {0};
    gpu_list_input(&operands, problem, NORM_BACKWARD_D_Y, "d_y", GPU_ROWS);
    gpu_list_input(&operands, problem, NORM_BACKWARD_X, "x", GPU_ROWS);
    gpu_list_input(&operands, problem, NORM_BACKWARD_MEAN, norm_is_centred(problem) ? "mean" : NULL,
                   GPU_FIXED);
    gpu_list_input(&operands, problem, norm_rstd_input(problem), "rstd", GPU_FIXED);
    return operands;
}

static struct gpu_team_spec describe_rows(const struct op_problem *problem)
{
    struct gpu_team_spec spec = {list_saved_inputs(problem), problem->extents.width};
    gpu_list_input(&spec.operands, problem, NORM_BACKWARD_WEIGHT, "weight", GPU_REUSED);
    gpu_list_output(&spec.operands, problem, NORM_D_X, "d_x", GPU_ROWS);
    return spec;
}

static const struct kernels {
    const char *input;
    const char *parameters;
    const char *whole;
} kernels_by_centring[] = {
    {"rms-norm-input-backward", "rms-norm-parameter-gradient", "rms-norm-backward"},
    {"layer-norm-input-backward", "layer-norm-parameter-gradient", "layer-norm-backward"},
};

static void plan_input(struct gpu_planner *planner, const struct op_problem *problem,
                       const char *kernel)
{
    struct gpu_team_spec spec = describe_rows(problem);
    spec.has_long_strips = !problem->outputs[NORM_D_X].accumulate;
    struct gpu_launch launch = {
        emit_input_backward, gpu_bind_teams,        &spec,
        sizeof spec,         .reduction_passes = 1, .algorithm_passes = gpu_team_passes(&spec, 2)};
    gpu_add_variant(planner, &launch, kernel, &spec.operands, spec.width, NULL);
}

static void plan_whole(struct gpu_planner *planner, const struct op_problem *problem,
                       const char *kernel, const struct gpu_operands *parameters)
{
    struct whole_spec spec = {describe_rows(problem),
                              {problem->extents.width, .outputs = *parameters}};
    struct gpu_operands *operands = &spec.teams.operands;
    spec.teams.sums_columns = true;
    spec.parts.rows_each = LEAST_TEAM_ROWS * gpu_teams_per_block(&spec.teams);
    spec.parts.most = BLOCKS_PER_SM * gpu_target(planner)->multiprocessors;
    gpu_reserve_parts(planner, problem, &spec.parts);
    for (int s = 0; s < spec.parts.written.count; s++)
        operands->at[operands->count++] = spec.parts.written.at[s];
    struct gpu_launch launch = {emit_whole_backward, bind_whole_backward,   &spec,
                                sizeof spec,         .reduction_passes = 2, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, kernel, operands, spec.teams.width, NULL);
    gpu_add_totals(planner, &spec.parts);
}

void norm_backward_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    bool is_centred = norm_is_centred(problem);
    const struct kernels *kernels = &kernels_by_centring[is_centred];
    struct gpu_column_sums sums = {kernels->parameters, add_parameter_terms, problem->extents.width,
                                   list_saved_inputs(problem)};
    gpu_list_output(&sums.outputs, problem, NORM_D_WEIGHT, "d_weight", GPU_REUSED);
    gpu_list_output(&sums.outputs, problem, NORM_D_BIAS, is_centred ? "d_bias" : NULL, GPU_REUSED);

    bool wants_d_x = operand_present(&problem->outputs[NORM_D_X]);
    if (wants_d_x && gpu_any_present(&sums.outputs) && gpu_can_sum_columns(sums.width)) {
        plan_whole(planner, problem, kernels->whole, &sums.outputs);
        return;
    }
    if (wants_d_x)
        plan_input(planner, problem, kernels->input);
    gpu_add_column_sums(planner, problem, &sums);
}
