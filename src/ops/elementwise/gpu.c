/* The emitted kernel of every elementwise op. Dense operands are one run of elements, whatever
 * their shape; others are taken row by row. */
#include "ops/elementwise/gpu.h"

#include "ops/gpu/functions.h"
#include "ops/gpu/spread.h"

enum {
    MOST_INPUTS = 3,
    MOST_OUTPUTS = 2
};

/* The tanh form of GELU is x sigmoid(x (LINEAR + CUBIC x^2)). */
#define GELU_LINEAR 1.59576912160573071f  /* 2 sqrt(2 / pi) */
#define GELU_CUBIC 0.0713548162726002488f /* 0.044715 times that */
#define GELU_FLAT_SQUARE 1e4f             /* its slope is 0 or 1 long before x^2 is this */

/* One element of each output, from one of each input, in the contract's order. */
typedef void formula_function(struct kb *b, const kb_val *in, kb_val *out);

static void copy(struct kb *b, const kb_val *in, kb_val *out)
{
    (void)b;
    out[0] = in[0];
}

static void add(struct kb *b, const kb_val *in, kb_val *out)
{
    out[0] = kb_add(b, in[0], in[1]);
}

static void add_backward(struct kb *b, const kb_val *in, kb_val *out)
{
    copy(b, in, &out[0]);
    copy(b, in, &out[1]);
}

static void mul(struct kb *b, const kb_val *in, kb_val *out)
{
    out[0] = kb_mul(b, in[0], in[1]);
}

static void mul_backward(struct kb *b, const kb_val *in, kb_val *out)
{
    out[0] = kb_mul(b, in[0], in[2]);
    out[1] = kb_mul(b, in[0], in[1]);
}

static void gelu_erf(struct kb *b, const kb_val *in, kb_val *out)
{
    out[0] = kb_mul(b, in[0], gpu_normal_cdf(b, in[0]));
}

static void gelu_erf_backward(struct kb *b, const kb_val *in, kb_val *out)
{
    kb_val x = in[1];
    out[0] = kb_mul(b, in[0], kb_mad(b, x, gpu_normal_pdf(b, x), gpu_normal_cdf(b, x)));
}

/* The derivative of x sigmoid(u), given the sigmoid and x du/dx. */
static kb_val gated_slope(struct kb *b, kb_val sigmoid, kb_val x_times_slope)
{
    kb_val sigmoid_slope = kb_mad(b, kb_neg(b, sigmoid), sigmoid, sigmoid);
    return kb_mad(b, sigmoid_slope, x_times_slope, sigmoid);
}

static kb_val odd_cubic(struct kb *b, kb_val x, kb_val square, float cubic)
{
    return kb_mul(b, x, kb_mad(b, square, kb_f32(b, cubic), kb_f32(b, GELU_LINEAR)));
}

static void gelu_tanh(struct kb *b, const kb_val *in, kb_val *out)
{
    kb_val x = in[0];
    out[0] = kb_mul(b, x, gpu_sigmoid(b, odd_cubic(b, x, kb_mul(b, x, x), GELU_CUBIC)));
}

static void gelu_tanh_backward(struct kb *b, const kb_val *in, kb_val *out)
{
    kb_val x = in[1];
    kb_val square = kb_mul(b, x, x);
    kb_val sigmoid = gpu_sigmoid(b, odd_cubic(b, x, square, GELU_CUBIC));
    /* Far out the cubic overflows, and would turn the zero that it multiplies into NaN. */
    kb_val is_flat = kb_gt(b, square, kb_f32(b, GELU_FLAT_SQUARE));
    kb_val slope = gated_slope(b, sigmoid, odd_cubic(b, x, square, 3 * GELU_CUBIC));
    out[0] = kb_mul(b, in[0], kb_select(b, is_flat, sigmoid, slope));
}

static kb_val silu_of(struct kb *b, kb_val x)
{
    return kb_mul(b, x, gpu_sigmoid(b, x));
}

static kb_val silu_slope(struct kb *b, kb_val x)
{
    return gated_slope(b, gpu_sigmoid(b, x), x);
}

static void silu(struct kb *b, const kb_val *in, kb_val *out)
{
    out[0] = silu_of(b, in[0]);
}

static void silu_backward(struct kb *b, const kb_val *in, kb_val *out)
{
    out[0] = kb_mul(b, in[0], silu_slope(b, in[1]));
}

/* Zero where x is not positive. A NaN passes. */
static kb_val rectified(struct kb *b, kb_val x, kb_val value)
{
    return kb_select(b, kb_le(b, x, kb_f32(b, 0)), kb_f32(b, 0), value);
}

static void relu(struct kb *b, const kb_val *in, kb_val *out)
{
    out[0] = rectified(b, in[0], in[0]);
}

static void relu_backward(struct kb *b, const kb_val *in, kb_val *out)
{
    out[0] = rectified(b, in[1], in[0]);
}

static void swiglu(struct kb *b, const kb_val *in, kb_val *out)
{
    out[0] = kb_mul(b, silu_of(b, in[0]), in[1]);
}

static void swiglu_backward(struct kb *b, const kb_val *in, kb_val *out)
{
    out[0] = kb_mul(b, in[0], kb_mul(b, in[2], silu_slope(b, in[1])));
    out[1] = kb_mul(b, in[0], silu_of(b, in[1]));
}

static const struct formula {
    const char *kernel;
    formula_function *apply;
    const char *inputs[MOST_INPUTS];
    const char *outputs[MOST_OUTPUTS];
} formulas[ELEMENTWISE_FORMULAS] = {
    [ELEMENTWISE_COPY] = {"copy", copy, {"x"}, {"y"}},
    [ELEMENTWISE_ADD] = {"add", add, {"a", "b"}, {"y"}},
    [ELEMENTWISE_ADD_BACKWARD] = {"add-backward", add_backward, {"d_y"}, {"d_a", "d_b"}},
    [ELEMENTWISE_MUL] = {"mul", mul, {"a", "b"}, {"y"}},
    [ELEMENTWISE_MUL_BACKWARD] = {"mul-backward", mul_backward, {"d_y", "a", "b"}, {"d_a", "d_b"}},
    [ELEMENTWISE_GELU_ERF] = {"gelu-erf", gelu_erf, {"x"}, {"y"}},
    [ELEMENTWISE_GELU_ERF_BACKWARD] = {"gelu-erf-backward",
                                       gelu_erf_backward,
                                       {"d_y", "x"},
                                       {"d_x"}},
    [ELEMENTWISE_GELU_TANH] = {"gelu-tanh", gelu_tanh, {"x"}, {"y"}},
    [ELEMENTWISE_GELU_TANH_BACKWARD] = {"gelu-tanh-backward",
                                        gelu_tanh_backward,
                                        {"d_y", "x"},
                                        {"d_x"}},
    [ELEMENTWISE_SILU] = {"silu", silu, {"x"}, {"y"}},
    [ELEMENTWISE_SILU_BACKWARD] = {"silu-backward", silu_backward, {"d_y", "x"}, {"d_x"}},
    [ELEMENTWISE_RELU] = {"relu", relu, {"x"}, {"y"}},
    [ELEMENTWISE_RELU_BACKWARD] = {"relu-backward", relu_backward, {"d_y", "x"}, {"d_x"}},
    [ELEMENTWISE_SWIGLU] = {"swiglu", swiglu, {"gate", "up"}, {"y"}},
    [ELEMENTWISE_SWIGLU_BACKWARD] = {"swiglu-backward",
                                     swiglu_backward,
                                     {"d_y", "gate", "up"},
                                     {"d_gate", "d_up"}},
};

void elementwise_apply(struct kb *b, enum elementwise_formula formula, const kb_val *in,
                       kb_val *out)
{
    formulas[formula].apply(b, in, out);
}

const char *elementwise_formula_name(enum elementwise_formula formula)
{
    return formulas[formula].kernel;
}

struct spec {
    const struct formula *formula;
    struct gpu_operands operands; /* the inputs, then the outputs */
    int input_count;
    int64_t width;
    int pack;
};

struct work {
    const struct spec *spec;
    struct gpu_tensor tensors[GPU_MAX_OPERANDS];
};

/* Every load comes before any store, so an output may be an input. */
static void apply_to_pack(struct kb *b, const void *context, kb_val first, int pack)
{
    const struct work *work = context;
    int input_count = work->spec->input_count;
    int count = work->spec->operands.count;
    struct gpu_tensor tensors[GPU_MAX_OPERANDS] = {0};
    kb_vec packs[GPU_MAX_OPERANDS] = {0};
    for (int t = 0; t < count; t++) {
        tensors[t] = gpu_at(b, work->tensors[t], first);
        packs[t] = t < input_count ? gpu_load(b, KB_NONE, tensors[t], 0, pack, 0) : (kb_vec){pack};
    }
    for (int i = 0; i < pack; i++) {
        kb_val elements[GPU_MAX_OPERANDS];
        for (int t = 0; t < input_count; t++)
            elements[t] = packs[t].v[i];
        work->spec->formula->apply(b, elements, &elements[input_count]);
        for (int t = input_count; t < count; t++)
            packs[t].v[i] = elements[t];
    }
    for (int t = input_count; t < count; t++)
        packs[t] = gpu_accumulated(b, KB_NONE, tensors[t], 0, packs[t]);
    for (int t = input_count; t < count; t++) {
        if (gpu_present(tensors[t]))
            gpu_overwrite(b, KB_NONE, tensors[t], 0, packs[t]);
    }
}

static void emit_dense(struct kb *b, const void *spec)
{
    struct work work = {spec};
    gpu_declare(b, &work.spec->operands, work.tensors);
    kb_val count = kb_param_i64(b, "elements");
    gpu_spread_run(b, count, work.spec->pack, apply_to_pack, &work);
}

static void bind_dense(struct gpu_arguments *arguments, const void *opaque,
                       const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    const struct spec *spec = opaque;
    int64_t count = call->rows * spec->width;
    arguments->grid[0] = gpu_run_blocks(count, spec->pack);
    gpu_pass_operands(arguments, &spec->operands, call);
    gpu_pass_i64(arguments, count);
}

static void emit_strided(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    struct work work = {spec};
    gpu_declare(b, &spec->operands, work.tensors);
    kb_val rows = kb_param_u32(b, "rows");
    struct gpu_place place = gpu_spread_rows(b, rows, spec->width / spec->pack);
    for (int t = 0; t < spec->operands.count; t++)
        work.tensors[t] = gpu_at_row(b, work.tensors[t], place.row);
    apply_to_pack(b, &work, kb_muli(b, place.unit, spec->pack), spec->pack);
}

static void bind_strided(struct gpu_arguments *arguments, const void *opaque,
                         const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    const struct spec *spec = opaque;
    arguments->grid[0] = gpu_row_blocks(call->rows, spec->width / spec->pack);
    gpu_pass_operands(arguments, &spec->operands, call);
    gpu_pass_u32(arguments, call->rows);
}

static bool all_dense(const struct gpu_operands *operands, int64_t width)
{
    for (int i = 0; i < operands->count; i++) {
        if (operands->at[i].dtype && operands->at[i].row_stride != width)
            return false;
    }
    return true;
}

void elementwise_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    const struct formula *row = &formulas[elementwise_formula(problem)];
    int64_t width = problem->extents.width;
    struct spec spec = {row, .width = width};
    struct gpu_operands *operands = &spec.operands;
    for (int i = 0; i < MOST_INPUTS && row->inputs[i]; i++)
        gpu_list_input(operands, problem, i, row->inputs[i], GPU_ROWS);
    spec.input_count = operands->count;
    for (int i = 0; i < MOST_OUTPUTS && row->outputs[i]; i++)
        gpu_list_output(operands, problem, i, row->outputs[i], GPU_ROWS);

    struct gpu_launch launch = {emit_strided, bind_strided, &spec, sizeof spec,
                                .algorithm_passes = 1};
    int64_t fixed_width = width;
    if (width == 0 || all_dense(operands, width)) {
        for (int i = 0; i < operands->count; i++)
            operands->at[i].layout = GPU_DENSE;
        launch.emit = emit_dense;
        launch.bind = bind_dense;
        fixed_width = 0;
    }
    spec.pack = gpu_pack(operands, fixed_width);
    gpu_add_variant(planner, &launch, row->kernel, operands, fixed_width, NULL);
}
