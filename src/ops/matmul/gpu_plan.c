/* matmul_nt, linear and their gradients, as three layouts of one GEMM. */
#include "ops/matmul/matmul.h"

#include "ops/gpu/column_sum.h"
#include "ops/matmul/gemm.h"

#include <stdio.h>

enum size {
    SIZE_M,
    SIZE_N,
    SIZE_K,
    SIZE_COUNT
};

/* One product of an op. Its name tells whether each factor is transposed, as in BLAS. */
struct product {
    const char *name;
    int inputs[GEMM_FACTORS];
    enum tile_order orders[GEMM_FACTORS];
    int output;
    enum size rows;
    enum size columns;
    enum size depth;
};

/* y = x weight^T */
static const struct product y_product = {
    .name = "nt",
    .inputs = {MATMUL_X, MATMUL_WEIGHT},
    .orders = {TILE_DEPTH_ACROSS, TILE_DEPTH_ACROSS},
    .output = MATMUL_Y,
    .rows = SIZE_M,
    .columns = SIZE_N,
    .depth = SIZE_K,
};

/* d_x = d_y weight */
static const struct product d_x_product = {
    .name = "nn",
    .inputs = {MATMUL_BACKWARD_D_Y, MATMUL_BACKWARD_WEIGHT},
    .orders = {TILE_DEPTH_ACROSS, TILE_DEPTH_DOWN},
    .output = MATMUL_D_X,
    .rows = SIZE_M,
    .columns = SIZE_K,
    .depth = SIZE_N,
};

/* d_weight = d_y^T x */
static const struct product d_weight_product = {
    .name = "tn",
    .inputs = {MATMUL_BACKWARD_D_Y, MATMUL_BACKWARD_X},
    .orders = {TILE_DEPTH_DOWN, TILE_DEPTH_DOWN},
    .output = MATMUL_D_WEIGHT,
    .rows = SIZE_N,
    .columns = SIZE_K,
    .depth = SIZE_M,
};

struct spec {
    const struct product *product;
    struct gemm_kernel kernel;
    struct tile_format output;
    struct tile_format bias;
    size_t parts; /* in the workspace */
};

static struct gemm_sizes sizes_of(const struct product *product, const struct op_problem *problem,
                                  int64_t rows)
{
    int64_t sizes[SIZE_COUNT] = {rows, problem->extents.width, problem->extents.depth};
    return (struct gemm_sizes){sizes[product->rows], sizes[product->columns],
                               sizes[product->depth]};
}

static struct gemm_call call_of(const struct spec *spec, const struct op_problem *problem,
                                const struct op_call *call)
{
    struct gemm_call gemm = {.sizes = sizes_of(spec->product, problem, call->rows)};
    for (int side = 0; side < GEMM_FACTORS; side++) {
        gemm.factors[side] = call->inputs[spec->product->inputs[side]];
        gemm.strides[side] = problem->inputs[spec->product->inputs[side]].row_stride;
    }
    if (spec->kernel.schedule.part_depth > 0)
        gemm.parts = call->workspace + spec->parts;
    return gemm;
}

/* ---- The epilogue: the bias, if any, and the store ---- */

static void finish(struct kb *b, const struct gemm_result *result, const void *context)
{
    const struct spec *spec = context;
    if (tile_present(spec->bias)) {
        struct tile_matrix bias = {.format = spec->bias, .address = kb_param_ptr(b, "bias")};
        tile_sums_add(b, &result->sums, gemm_window(b, result, bias));
    }
    struct tile_matrix output = tile_matrix_declare(b, spec->output, "output");
    tile_sums_store(b, &result->sums, gemm_window(b, result, output), result->scratch);
}

static void pass_finish(struct gpu_arguments *arguments, const struct spec *spec,
                        const struct op_problem *problem, const struct op_call *call)
{
    int output = spec->product->output;
    if (tile_present(spec->bias))
        gpu_pass_pointer(arguments, call->inputs[MATMUL_BIAS]);
    tile_matrix_pass(arguments, spec->output, call->outputs[output],
                     problem->outputs[output].row_stride);
}

/* ---- The launches ---- */

static void emit_product(struct kb *b, const void *context)
{
    const struct spec *spec = context;
    gemm_emit(b, &spec->kernel, (struct gemm_epilogue){finish, spec});
}

static void bind_product(struct gpu_arguments *arguments, const void *context,
                         const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = context;
    struct gemm_call gemm = call_of(spec, problem, call);
    gemm_pass(arguments, &spec->kernel, &gemm);
    if (spec->kernel.schedule.part_depth == 0)
        pass_finish(arguments, spec, problem, call);
}

static void emit_sum(struct kb *b, const void *spec)
{
    gemm_emit_sum(b, (struct gemm_epilogue){finish, spec});
}

static void bind_sum(struct gpu_arguments *arguments, const void *context,
                     const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = context;
    struct gemm_call gemm = call_of(spec, problem, call);
    gemm_pass_sum(arguments, &spec->kernel.schedule, &gemm);
    pass_finish(arguments, spec, problem, call);
}

static void add_launches(struct gpu_planner *planner, const struct spec *spec)
{
    const struct gemm_kernel *kernel = &spec->kernel;
    const struct gemm_tile *tile = &kernel->schedule.tile;
    bool cut = kernel->schedule.part_depth > 0;
    char epilogue[SM86T_VARIANT_BYTES];
    snprintf(epilogue, sizeof epilogue, "%s%s-to%s", tile_present(spec->bias) ? "-bias" : "",
             tile_present(spec->bias) ? tile_format_name(spec->bias).text : "",
             tile_format_name(spec->output).text);

    struct gpu_launch launch = {
        .emit = emit_product,
        .bind = bind_product,
        .spec = spec,
        .spec_bytes = sizeof *spec,
        .algorithm_passes = 1,
    };
    gpu_add_launch(planner, &launch, "sm86-gemm-%s%s%s-%dx%dx%d-s%d%s-v1", spec->product->name,
                   tile_format_name(kernel->formats[TILE_LEFT]).text,
                   tile_format_name(kernel->formats[TILE_RIGHT]).text, tile->rows, tile->columns,
                   tile->depth, tile->stages, cut ? "-to-parts" : epilogue);
    if (cut) {
        launch.emit = emit_sum;
        launch.bind = bind_sum;
        gpu_add_launch(planner, &launch, "sm86-gemm-sum-parts%s-v1", epilogue);
    }
}

static struct tile_format format_of(const struct operand *operand)
{
    return tile_format_of(operand, operand->row_stride);
}

static void add_product(struct gpu_planner *planner, const struct op_problem *problem,
                        const struct product *product, struct tile_format bias)
{
    struct spec spec = {
        .product = product,
        .output = format_of(&problem->outputs[product->output]),
        .bias = bias,
    };
    if (!tile_present(spec.output))
        return;

    struct gemm_kernel *kernel = &spec.kernel;
    bool aligned = true;
    for (int side = 0; side < GEMM_FACTORS; side++) {
        kernel->formats[side] = format_of(&problem->inputs[product->inputs[side]]);
        kernel->orders[side] = product->orders[side];
        aligned = aligned && kernel->formats[side].access_bytes == OP_VECTOR_BYTES;
    }
    struct gemm_sizes sizes = sizes_of(product, problem, problem->extents.rows);
    kernel->schedule =
        gemm_choose(gpu_target(planner), kernel->formats[TILE_LEFT].dtype, aligned, sizes);
    if (kernel->schedule.part_depth > 0)
        spec.parts = gpu_reserve(planner, gemm_workspace_bytes(&kernel->schedule, sizes));
    add_launches(planner, &spec);
}

void matmul_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    add_product(planner, problem, &y_product, tile_format_of(&problem->inputs[MATMUL_BIAS], 0));
}

void matmul_backward_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct tile_format no_bias = {0};
    add_product(planner, problem, &d_x_product, no_bias);
    add_product(planner, problem, &d_weight_product, no_bias);
    gpu_add_column_sum(planner, problem, MATMUL_BACKWARD_D_Y, MATMUL_D_BIAS);
}
