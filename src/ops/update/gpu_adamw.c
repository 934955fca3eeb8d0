/* The emitted kernels of AdamW. One thread advances the step count and works out the step's
 * factors, and then every element is updated in one pass. Apart, no block can see a count that
 * another has advanced. */
#include "ops/update/update.h"

#include "ops/gpu/functions.h"
#include "ops/gpu/operands.h"
#include "ops/gpu/spread.h"
#include "ops/update/gpu_decay.h"

#include <math.h>

/* In the workspace, to be read in one access. */
enum factor {
    GRADIENT_SCALE, /* not finite if the step is skipped */
    STEP_SIZE,      /* -rate / (1 - beta1^step) */
    ROOT_SCALE,     /* 1 / sqrt(1 - beta2^step) */
    DECAY,          /* -rate weight_decay */
    FACTOR_COUNT
};

enum {
    FACTORS,
    RATE,
    SCALE,
    STEP,
    BEGIN_OPERANDS
};
enum {
    GRADIENT = FACTORS + 1,
    MASTER,
    FIRST_MOMENT,
    SECOND_MOMENT,
    WEIGHT,
    UPDATE_OPERANDS
};

/* 1 - beta^step. Subtracting the power from 1 would lose three digits at the first step. */
static kb_val bias_correction(struct kb *b, kb_val log_beta, kb_val step)
{
    return kb_neg(b, gpu_expm1(b, kb_mul(b, log_beta, gpu_u64_to_f32(b, step))));
}

static void emit_begin(struct kb *b, const void *spec)
{
    kb_block_size(b, 1, 1, 1);
    struct gpu_tensor tensors[BEGIN_OPERANDS];
    gpu_declare(b, spec, tensors);
    kb_val log_beta1 = kb_param_f32(b, "log_beta1");
    kb_val log_beta2 = kb_param_f32(b, "log_beta2");
    kb_val weight_decay = kb_param_f32(b, "weight_decay");

    kb_val descent = kb_neg(b, gpu_load_one(b, tensors[RATE]));
    kb_val scale = gpu_present(tensors[SCALE]) ? gpu_load_one(b, tensors[SCALE]) : kb_f32(b, 1);
    kb_val step = kb_addi(b, gpu_load_index(b, KB_NONE, tensors[STEP]), 1);
    kb_vec factors = {FACTOR_COUNT};
    factors.v[GRADIENT_SCALE] = scale;
    factors.v[STEP_SIZE] = kb_div(b, descent, bias_correction(b, log_beta1, step));
    factors.v[ROOT_SCALE] = kb_rsqrt(b, bias_correction(b, log_beta2, step));
    factors.v[DECAY] = kb_mul(b, descent, weight_decay);
    gpu_store(b, KB_NONE, tensors[FACTORS], 0, factors);
    kb_store_if(b, gpu_is_finite(b, scale), KB_MEM_I64, tensors[STEP].address, 0, step);
}

static void bind_begin(struct gpu_arguments *arguments, const void *spec,
                       const struct op_problem *problem, const struct op_call *call)
{
    gpu_pass_operands(arguments, spec, call);
    gpu_pass_f32(arguments, (float)log((double)problem->attributes.beta1));
    gpu_pass_f32(arguments, (float)log((double)problem->attributes.beta2));
    gpu_pass_f32(arguments, problem->attributes.weight_decay);
}

/* An average keeps `beta` of itself, and takes `rest` = 1 - beta of each new term. */
struct average {
    kb_val beta;
    kb_val rest;
};

struct update {
    struct gpu_tensor tensors[UPDATE_OPERANDS];
    struct average first;
    struct average second;
    kb_val epsilon;
    kb_val decayed; /* the elements before this one get weight decay */
};

static void update_pack(struct kb *b, const void *context, kb_val first, int pack)
{
    const struct update *update = context;
    kb_vec factors = gpu_load(b, KB_NONE, update->tensors[FACTORS], 0, FACTOR_COUNT, 0);
    struct gpu_tensor tensors[UPDATE_OPERANDS];
    kb_vec packs[UPDATE_OPERANDS];
    for (int t = GRADIENT; t < UPDATE_OPERANDS; t++)
        tensors[t] = gpu_at(b, update->tensors[t], first);
    for (int t = GRADIENT; t < WEIGHT; t++)
        packs[t] = gpu_load(b, KB_NONE, tensors[t], 0, pack, 0);

    kb_val decayed = gpu_decayed_from(b, update->decayed, first);
    for (int i = 0; i < pack; i++) {
        kb_val g = kb_mul(b, packs[GRADIENT].v[i], factors.v[GRADIENT_SCALE]);
        kb_val m = kb_mad(b, packs[FIRST_MOMENT].v[i], update->first.beta,
                          kb_mul(b, g, update->first.rest));
        kb_val v = kb_mad(b, kb_mul(b, g, update->second.rest), g,
                          kb_mul(b, packs[SECOND_MOMENT].v[i], update->second.beta));
        kb_val spread = kb_mad(b, kb_sqrt(b, v), factors.v[ROOT_SCALE], update->epsilon);
        kb_val descent = kb_mul(b, kb_mul(b, m, kb_rcp(b, spread)), factors.v[STEP_SIZE]);
        kb_val decay =
            kb_select(b, kb_gt(b, decayed, kb_u32(b, i)), factors.v[DECAY], kb_f32(b, 0));
        /* The two small changes are added first, so the weight is rounded once. */
        kb_val weight = packs[MASTER].v[i];
        packs[MASTER].v[i] = kb_add(b, weight, kb_mad(b, weight, decay, descent));
        packs[FIRST_MOMENT].v[i] = m;
        packs[SECOND_MOMENT].v[i] = v;
    }
    packs[WEIGHT] = packs[MASTER];

    kb_val is_taken = gpu_is_finite(b, factors.v[GRADIENT_SCALE]);
    for (int t = MASTER; t < UPDATE_OPERANDS; t++) {
        if (gpu_present(tensors[t]))
            gpu_overwrite(b, is_taken, tensors[t], 0, packs[t]);
    }
}

static void emit_update(struct kb *b, const void *spec)
{
    struct update update;
    gpu_declare(b, spec, update.tensors);
    kb_val count = kb_param_i64(b, "elements");
    update.decayed = kb_param_i64(b, "decayed");
    update.first.beta = kb_param_f32(b, "beta1");
    update.first.rest = kb_param_f32(b, "one_less_beta1");
    update.second.beta = kb_param_f32(b, "beta2");
    update.second.rest = kb_param_f32(b, "one_less_beta2");
    update.epsilon = kb_param_f32(b, "epsilon");
    gpu_spread_run(b, count, gpu_pack(spec, 0), update_pack, &update);
}

static void bind_update(struct gpu_arguments *arguments, const void *spec,
                        const struct op_problem *problem, const struct op_call *call)
{
    const sm86t_attributes *attributes = &problem->attributes;
    arguments->grid[0] = gpu_run_blocks(call->rows, gpu_pack(spec, 0));
    gpu_pass_operands(arguments, spec, call);
    gpu_pass_i64(arguments, call->rows);
    gpu_pass_i64(arguments, problem->extents.rows - attributes->undecayed);
    gpu_pass_f32(arguments, attributes->beta1);
    gpu_pass_f32(arguments, 1 - attributes->beta1);
    gpu_pass_f32(arguments, attributes->beta2);
    gpu_pass_f32(arguments, 1 - attributes->beta2);
    gpu_pass_f32(arguments, attributes->epsilon);
}

void adamw_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    size_t factors = gpu_reserve(planner, FACTOR_COUNT * sizeof(float));
    struct gpu_operands operands = {0};
    gpu_list_workspace(&operands, factors, FACTOR_COUNT, "factors", GPU_FIXED);
    gpu_list_input(&operands, problem, ADAMW_RATE, "rate", GPU_FIXED);
    gpu_list_input(&operands, problem, ADAMW_SCALE, "scale", GPU_FIXED);
    gpu_list_output(&operands, problem, ADAMW_STEP, "step", GPU_FIXED);
    struct gpu_launch launch = {emit_begin, bind_begin, &operands, sizeof operands,
                                .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "adamw-begin", &operands, 0, NULL);

    operands.count = FACTORS + 1;
    gpu_list_input(&operands, problem, ADAMW_GRADIENT, "gradient", GPU_DENSE);
    gpu_list_output(&operands, problem, ADAMW_MASTER, "master", GPU_DENSE);
    gpu_list_output(&operands, problem, ADAMW_FIRST_MOMENT, "first_moment", GPU_DENSE);
    gpu_list_output(&operands, problem, ADAMW_SECOND_MOMENT, "second_moment", GPU_DENSE);
    gpu_list_output(&operands, problem, ADAMW_WEIGHT, "weight", GPU_DENSE);
    launch.emit = emit_update;
    launch.bind = bind_update;
    gpu_add_variant(planner, &launch, "adamw", &operands, 0, NULL);
}
