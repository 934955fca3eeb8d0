/* The emitted kernels of softmax along another axis than the last. A thread has a pack of columns
 * to itself, and goes down them twice. */
#include "ops/softmax/softmax.h"

#include "ops/contract.h"
#include "ops/gpu/functions.h"
#include "ops/gpu/operands.h"
#include "ops/gpu/reduce.h"
#include "ops/gpu/spread.h"

#include <float.h>

enum {
    FIRST, /* x, or d_y */
    SAVED_Y,
    RESULT,
    OPERANDS
};

struct spec {
    struct gpu_operands operands;
    int64_t width;
    int pack;
};

struct columns {
    struct gpu_tensor tensors[OPERANDS]; /* at the thread's columns of its first row */
    kb_val keys;
    kb_val spacing; /* in rows, from one key to the next */
    int pack;
};

static struct columns declare(struct kb *b, const struct spec *spec)
{
    struct columns columns = {.pack = spec->pack};
    gpu_declare(b, &spec->operands, columns.tensors);
    kb_val lines = kb_param_u32(b, "lines");
    columns.keys = kb_param_u32(b, "keys");
    columns.spacing = kb_param_u32(b, "spacing");
    struct gpu_place place = gpu_spread_rows(b, lines, spec->width / spec->pack);
    kb_val within = kb_rem(b, place.row, columns.spacing);
    kb_val row = kb_mad(b, kb_sub(b, place.row, within), columns.keys, within);
    kb_val column = kb_muli(b, place.unit, spec->pack);
    for (int t = 0; t < OPERANDS; t++)
        columns.tensors[t] = gpu_at(b, gpu_at_row(b, columns.tensors[t], row), column);
    return columns;
}

/* Opens a loop over the keys, and gives each tensor at the present one. */
static void begin_keys(struct kb *b, const struct columns *columns, struct gpu_tensor *at)
{
    kb_val key = kb_for(b, kb_u32(b, 0), columns->keys, kb_u32(b, 1));
    for (int t = 0; t < OPERANDS; t++)
        at[t] = gpu_at_row(b, columns->tensors[t], kb_mul(b, key, columns->spacing));
}

static void emit_forward(struct kb *b, const void *spec)
{
    struct columns columns = declare(b, spec);
    struct gpu_tensor at[OPERANDS];
    kb_var peaks[KB_VEC_MOST] = {0};
    kb_var sums[KB_VEC_MOST] = {0};
    for (int i = 0; i < columns.pack; i++) {
        peaks[i] = kb_variable(b, kb_f32(b, -FLT_MAX));
        sums[i] = kb_variable(b, kb_f32(b, 0));
    }
    begin_keys(b, &columns, at);
    kb_vec x = gpu_load(b, KB_NONE, at[FIRST], 0, columns.pack, 0);
    for (int i = 0; i < x.count; i++) {
        kb_val peak = kb_max(b, kb_get(b, peaks[i]), x.v[i]);
        kb_val shrink = gpu_exp(b, kb_sub(b, kb_get(b, peaks[i]), peak));
        kb_set(b, sums[i],
               kb_mad(b, kb_get(b, sums[i]), shrink, gpu_exp(b, kb_sub(b, x.v[i], peak))));
        kb_set(b, peaks[i], peak);
    }
    kb_end_for(b);

    kb_vec shares = {columns.pack};
    for (int i = 0; i < shares.count; i++) {
        kb_val sum = kb_get(b, sums[i]);
        shares.v[i] = kb_select(b, kb_eq(b, sum, kb_f32(b, 0)), sum, kb_rcp(b, sum));
    }
    begin_keys(b, &columns, at);
    x = gpu_load(b, KB_NONE, at[FIRST], 0, columns.pack, 0);
    for (int i = 0; i < x.count; i++)
        x.v[i] = kb_mul(b, gpu_exp(b, kb_sub(b, x.v[i], kb_get(b, peaks[i]))), shares.v[i]);
    gpu_store(b, KB_NONE, at[RESULT], 0, x);
    kb_end_for(b);
}

static void emit_backward(struct kb *b, const void *spec)
{
    struct columns columns = declare(b, spec);
    struct gpu_tensor at[OPERANDS];
    kb_var expected[KB_VEC_MOST] = {0};
    for (int i = 0; i < columns.pack; i++)
        expected[i] = kb_variable(b, kb_f32(b, 0));
    begin_keys(b, &columns, at);
    kb_vec d_y = gpu_load(b, KB_NONE, at[FIRST], 0, columns.pack, 0);
    kb_vec y = gpu_load(b, KB_NONE, at[SAVED_Y], 0, columns.pack, 0);
    for (int i = 0; i < y.count; i++)
        gpu_add_product(b, expected[i], d_y.v[i], y.v[i]);
    kb_end_for(b);

    begin_keys(b, &columns, at);
    d_y = gpu_load(b, KB_NONE, at[FIRST], 0, columns.pack, 0);
    y = gpu_load(b, KB_NONE, at[SAVED_Y], 0, columns.pack, 0);
    for (int i = 0; i < y.count; i++)
        y.v[i] = kb_mul(b, y.v[i], kb_sub(b, d_y.v[i], kb_get(b, expected[i])));
    gpu_store(b, KB_NONE, at[RESULT], 0, y);
    kb_end_for(b);
}

static void bind(struct gpu_arguments *arguments, const void *opaque,
                 const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = opaque;
    int64_t lines = call->rows * problem->extents.queries;
    arguments->grid[0] = gpu_row_blocks(lines, spec->width / spec->pack);
    gpu_pass_operands(arguments, &spec->operands, call);
    gpu_pass_u32(arguments, lines);
    gpu_pass_u32(arguments, problem->extents.keys);
    gpu_pass_u32(arguments, problem->extents.queries);
}

void softmax_columns_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    bool is_backward = problem->contract->is_backward;
    struct spec spec = {.width = problem->inputs[0].width};
    if (spec.width == 0 || !operand_present(&problem->outputs[SOFTMAX_RESULT]))
        return;
    gpu_list_input(&spec.operands, problem, SOFTMAX_X, is_backward ? "d_y" : "x", GPU_ROWS);
    gpu_list_input(&spec.operands, problem, SOFTMAX_BACKWARD_Y, is_backward ? "y" : NULL, GPU_ROWS);
    gpu_list_output(&spec.operands, problem, SOFTMAX_RESULT, is_backward ? "d_x" : "y", GPU_ROWS);
    spec.pack = gpu_pack(&spec.operands, spec.width);
    struct gpu_launch launch = {is_backward ? emit_backward : emit_forward, bind, &spec,
                                sizeof spec, .algorithm_passes = 2};
    gpu_add_variant(planner, &launch, is_backward ? "column-softmax-backward" : "column-softmax",
                    &spec.operands, spec.width, NULL);
}
