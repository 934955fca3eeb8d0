/* The emitted kernels of SGD with momentum: one thread advances the step count, and then every
 * element is updated in one pass. */
#include "ops/update/gpu_decay.h"
#include "ops/update/update.h"

#include "ops/gpu/functions.h"
#include "ops/gpu/operands.h"
#include "ops/gpu/spread.h"

enum {
    SCALE,
    STEP,
    COUNT_OPERANDS
};
enum {
    RATE = SCALE + 1,
    GRADIENT,
    MASTER,
    VELOCITY,
    WEIGHT,
    OPERANDS
};

static kb_val load_scale(struct kb *b, struct gpu_tensor scale)
{
    return gpu_present(scale) ? gpu_load_one(b, scale) : kb_f32(b, 1);
}

static void emit_count(struct kb *b, const void *spec)
{
    kb_block_size(b, 1, 1, 1);
    struct gpu_tensor tensors[COUNT_OPERANDS];
    gpu_declare(b, spec, tensors);
    kb_val step = kb_addi(b, gpu_load_index(b, KB_NONE, tensors[STEP]), 1);
    kb_val is_taken = gpu_is_finite(b, load_scale(b, tensors[SCALE]));
    kb_store_if(b, is_taken, KB_MEM_I64, tensors[STEP].address, 0, step);
}

static void bind_count(struct gpu_arguments *arguments, const void *spec,
                       const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    gpu_pass_operands(arguments, spec, call);
}

struct sgd {
    struct gpu_tensor tensors[OPERANDS];
    kb_val decayed; /* the elements before this one get weight decay */
    kb_val weight_decay;
    kb_val momentum;
    kb_val is_nesterov;
};

static void update_pack(struct kb *b, const void *context, kb_val first, int pack)
{
    const struct sgd *sgd = context;
    kb_val descent = kb_neg(b, gpu_load_one(b, sgd->tensors[RATE]));
    kb_val scale = load_scale(b, sgd->tensors[SCALE]);
    struct gpu_tensor tensors[OPERANDS];
    kb_vec packs[OPERANDS];
    for (int t = GRADIENT; t < OPERANDS; t++) {
        tensors[t] = gpu_at(b, sgd->tensors[t], first);
        if (t != WEIGHT)
            packs[t] = gpu_load(b, KB_NONE, tensors[t], 0, pack, 0);
    }
    kb_val decayed = gpu_decayed_from(b, sgd->decayed, first);
    for (int i = 0; i < pack; i++) {
        kb_val weight = packs[MASTER].v[i];
        kb_val decay =
            kb_select(b, kb_gt(b, decayed, kb_u32(b, i)), sgd->weight_decay, kb_f32(b, 0));
        kb_val g = kb_mad(b, weight, decay, kb_mul(b, packs[GRADIENT].v[i], scale));
        kb_val velocity = kb_mad(b, packs[VELOCITY].v[i], sgd->momentum, g);
        kb_val ahead = kb_mad(b, velocity, sgd->momentum, g);
        packs[MASTER].v[i] =
            kb_mad(b, kb_select(b, sgd->is_nesterov, ahead, velocity), descent, weight);
        packs[VELOCITY].v[i] = velocity;
    }
    packs[WEIGHT] = packs[MASTER];
    for (int t = MASTER; t < OPERANDS; t++) {
        if (gpu_present(tensors[t]))
            gpu_overwrite(b, gpu_is_finite(b, scale), tensors[t], 0, packs[t]);
    }
}

static void emit_sgd(struct kb *b, const void *spec)
{
    struct sgd sgd;
    gpu_declare(b, spec, sgd.tensors);
    kb_val count = kb_param_i64(b, "elements");
    sgd.decayed = kb_param_i64(b, "decayed");
    sgd.weight_decay = kb_param_f32(b, "weight_decay");
    sgd.momentum = kb_param_f32(b, "momentum");
    sgd.is_nesterov = kb_eqi(b, kb_param_u32(b, "nesterov"), 1);
    gpu_spread_run(b, count, gpu_pack(spec, 0), update_pack, &sgd);
}

static void bind_sgd(struct gpu_arguments *arguments, const void *spec,
                     const struct op_problem *problem, const struct op_call *call)
{
    const sm86t_attributes *attributes = &problem->attributes;
    arguments->grid[0] = gpu_run_blocks(call->rows, gpu_pack(spec, 0));
    gpu_pass_operands(arguments, spec, call);
    gpu_pass_i64(arguments, call->rows);
    gpu_pass_i64(arguments, problem->extents.rows - attributes->undecayed);
    gpu_pass_f32(arguments, attributes->weight_decay);
    gpu_pass_f32(arguments, attributes->momentum);
    gpu_pass_u32(arguments, attributes->nesterov);
}

void sgd_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gpu_operands operands = {0};
    gpu_list_input(&operands, problem, SGD_SCALE, "scale", GPU_FIXED);
    gpu_list_output(&operands, problem, SGD_STEP, "step", GPU_FIXED);
    struct gpu_launch launch = {emit_count, bind_count, &operands, sizeof operands,
                                .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "sgd-count", &operands, 0, NULL);

    operands.count = SCALE + 1;
    gpu_list_input(&operands, problem, SGD_RATE, "rate", GPU_FIXED);
    gpu_list_input(&operands, problem, SGD_GRADIENT, "gradient", GPU_DENSE);
    gpu_list_output(&operands, problem, SGD_MASTER, "master", GPU_DENSE);
    gpu_list_output(&operands, problem, SGD_VELOCITY, "velocity", GPU_DENSE);
    gpu_list_output(&operands, problem, SGD_WEIGHT, "weight", GPU_DENSE);
    launch.emit = emit_sgd;
    launch.bind = bind_sgd;
    gpu_add_variant(planner, &launch, "sgd", &operands, 0, NULL);
}
