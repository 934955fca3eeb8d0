/* The emitted kernels of gradient clipping: each block sums some squares, one block turns those
 * sums into the norm and the scale, and the gradient is scaled if the caller wants it. */
#include "ops/update/update.h"

#include "base/numbers.h"
#include "ops/gpu/functions.h"
#include "ops/gpu/spread.h"
#include "ops/gpu/team.h"

#include <math.h>

enum {
    THREADS = 256,
    PART_ELEMENTS = 16384, /* the least that is worth a block */
    MOST_PARTS = 4096      /* many waves of blocks, so that the last one matters little */
};

enum {
    SQUARES_GRADIENT,
    SQUARES_PARTS,
    SQUARES_OPERANDS
};
enum {
    NORM_PARTS,
    NORM_LIMIT,
    NORM_COUNT,
    NORM_NORM,
    NORM_SCALE,
    NORM_OPERANDS
};
enum {
    APPLY_GRADIENT,
    APPLY_SCALE,
    APPLY_CLIPPED,
    APPLY_OPERANDS
};

static int64_t part_count(int64_t elements)
{
    return min_i64(divide_up(elements, PART_ELEMENTS), MOST_PARTS);
}

static void emit_squares(struct kb *b, const void *spec)
{
    kb_block_size(b, THREADS, 1, 1);
    struct gpu_tensor tensors[SQUARES_OPERANDS];
    gpu_declare(b, spec, tensors);
    kb_val count = kb_param_i64(b, "elements");
    int pack = gpu_pack(spec, 0);
    kb_val thread = kb_widen(b, kb_global_thread(b));
    kb_val in_packs = kb_andi(b, count, -pack);

    /* The first few threads start with the elements after the last whole pack. */
    kb_val odd = kb_add(b, in_packs, thread);
    struct gpu_tensor at_odd = gpu_at(b, tensors[SQUARES_GRADIENT], odd);
    kb_val extra = gpu_load(b, kb_lt(b, odd, count), at_odd, 0, 1, 0).v[0];
    kb_var sums[KB_VEC_MOST];
    for (int i = 0; i < pack; i++)
        sums[i] = kb_variable(b, i == 0 ? kb_mul(b, extra, extra) : kb_f32(b, 0));

    kb_val step = kb_widen(b, kb_muli(b, kb_grid_size(b, KB_X), THREADS * pack));
    kb_val first = kb_for(b, kb_muli(b, thread, pack), in_packs, step);
    kb_vec values = gpu_load(b, KB_NONE, gpu_at(b, tensors[SQUARES_GRADIENT], first), 0, pack, 0);
    for (int i = 0; i < pack; i++)
        gpu_add_product(b, sums[i], values.v[i], values.v[i]);
    kb_end_for(b);

    struct gpu_strip own = {pack};
    for (int i = 0; i < pack; i++)
        own.v[i] = kb_get(b, sums[i]);
    kb_val sum = gpu_reduce(b, THREADS, kb_add, gpu_fold(b, kb_add, own));
    gpu_store_one(b, kb_eqi(b, kb_thread_id(b, KB_X), 0),
                  gpu_at(b, tensors[SQUARES_PARTS], kb_block_id(b, KB_X)), sum);
}

static void bind_squares(struct gpu_arguments *arguments, const void *spec,
                         const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    arguments->grid[0] = part_count(call->rows);
    gpu_pass_operands(arguments, spec, call);
    gpu_pass_i64(arguments, call->rows);
}

static void emit_norm(struct kb *b, const void *spec)
{
    kb_block_size(b, THREADS, 1, 1);
    struct gpu_tensor tensors[NORM_OPERANDS];
    gpu_declare(b, spec, tensors);
    kb_val parts = kb_param_u32(b, "part_count");
    kb_val thread = kb_thread_id(b, KB_X);
    kb_var sum = kb_variable(b, kb_f32(b, 0));
    kb_val part = kb_for(b, thread, parts, kb_u32(b, THREADS));
    gpu_add_to(b, sum, gpu_load_one(b, gpu_at(b, tensors[NORM_PARTS], part)));
    kb_end_for(b);
    kb_val squares = gpu_reduce(b, THREADS, kb_add, kb_get(b, sum));
    kb_exit_if(b, kb_not(b, kb_eqi(b, thread, 0)));

    kb_val limit = gpu_load_one(b, tensors[NORM_LIMIT]);
    kb_val one = kb_f32(b, 1);
    kb_val divisor = one;
    if (gpu_present(tensors[NORM_COUNT]))
        divisor = gpu_divisor(b, gpu_load_index(b, KB_NONE, tensors[NORM_COUNT]));
    kb_val is_finite = gpu_is_finite(b, squares);
    kb_val norm = kb_select(b, is_finite, kb_div(b, kb_sqrt(b, squares), divisor), squares);
    kb_val guarded = kb_addf(b, norm, CLIP_NORM_GUARD);
    kb_val is_over = kb_and(b, kb_gt(b, limit, kb_f32(b, 0)), kb_gt(b, guarded, limit));
    kb_val scale = kb_div(b, kb_select(b, is_over, kb_div(b, limit, guarded), one), divisor);
    gpu_store_one(b, KB_NONE, tensors[NORM_NORM], norm);
    gpu_store_one(b, KB_NONE, tensors[NORM_SCALE], kb_select(b, is_finite, scale, kb_f32(b, NAN)));
}

static void bind_norm(struct gpu_arguments *arguments, const void *spec,
                      const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    gpu_pass_operands(arguments, spec, call);
    gpu_pass_u32(arguments, part_count(call->rows));
}

static void scale_pack(struct kb *b, const void *context, kb_val first, int pack)
{
    const struct gpu_tensor *tensors = context;
    kb_vec values = gpu_load(b, KB_NONE, gpu_at(b, tensors[APPLY_GRADIENT], first), 0, pack, 0);
    kb_val scale = gpu_load_one(b, tensors[APPLY_SCALE]);
    kb_val factor = kb_select(b, gpu_is_finite(b, scale), scale, kb_f32(b, 1));
    for (int i = 0; i < pack; i++)
        values.v[i] = kb_mul(b, values.v[i], factor);
    gpu_store(b, KB_NONE, gpu_at(b, tensors[APPLY_CLIPPED], first), 0, values);
}

static void emit_apply(struct kb *b, const void *spec)
{
    struct gpu_tensor tensors[APPLY_OPERANDS];
    gpu_declare(b, spec, tensors);
    kb_val count = kb_param_i64(b, "elements");
    gpu_spread_run(b, count, gpu_pack(spec, 0), scale_pack, tensors);
}

static void bind_apply(struct gpu_arguments *arguments, const void *spec,
                       const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    arguments->grid[0] = gpu_run_blocks(call->rows, gpu_pack(spec, 0));
    gpu_pass_operands(arguments, spec, call);
    gpu_pass_i64(arguments, call->rows);
}

void clip_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    size_t parts = gpu_reserve(planner, part_count(problem->extents.rows) * sizeof(float));
    struct gpu_operands operands = {0};
    gpu_list_input(&operands, problem, CLIP_GRADIENT, "gradient", GPU_DENSE);
    gpu_list_workspace(&operands, parts, 1, "parts", GPU_FIXED);
    struct gpu_launch launch = {emit_squares,    bind_squares,          &operands,
                                sizeof operands, .reduction_passes = 1, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "clip-squares", &operands, 0, NULL);

    operands.count = 0;
    gpu_list_workspace(&operands, parts, 1, "parts", GPU_FIXED);
    gpu_list_input(&operands, problem, CLIP_MAX_NORM, "max_norm", GPU_FIXED);
    gpu_list_input(&operands, problem, CLIP_COUNT, "count", GPU_FIXED);
    gpu_list_output(&operands, problem, CLIP_NORM, "norm", GPU_FIXED);
    gpu_list_output(&operands, problem, CLIP_SCALE, "scale", GPU_FIXED);
    launch.emit = emit_norm;
    launch.bind = bind_norm;
    gpu_add_variant(planner, &launch, "clip-norm", &operands, 0, NULL);

    if (!operand_present(&problem->outputs[CLIP_CLIPPED]))
        return;
    operands.count = 0;
    gpu_list_input(&operands, problem, CLIP_GRADIENT, "gradient", GPU_DENSE);
    gpu_list_output(&operands, problem, CLIP_SCALE, "scale", GPU_FIXED);
    gpu_list_output(&operands, problem, CLIP_CLIPPED, "clipped", GPU_DENSE);
    launch.emit = emit_apply;
    launch.bind = bind_apply;
    launch.reduction_passes = 0;
    gpu_add_variant(planner, &launch, "clip-apply", &operands, 0, NULL);
}
