/* The emitted kernel of draw_classes: a thread for each draw. */
#include "ops/sampled/sampled.h"

#include "base/numbers.h"
#include "ops/gpu/functions.h"
#include "ops/gpu/operands.h"
#include "ops/random/gpu.h"

enum {
    RANDOM,
    CLASSES,
    LOG_EXPECTED,
    OPERANDS
};
enum {
    THREADS = 128
};

struct spec {
    struct gpu_operands operands;
    bool is_log_uniform;
};

static kb_val log_uniform_class(struct kb *b, kb_val fraction, kb_val log2_range, kb_val classes)
{
    kb_val t = kb_mul_high(b, fraction, log2_range);
    kb_val x =
        kb_mul_high(b, kb_shli(b, t, 64 - DRAW_EXPONENT_BITS), kb_i64(b, (int64_t)DRAW_LN_2));
    kb_val power = kb_i64(b, (int64_t)draw_series_term(DRAW_TERMS));
    for (int n = DRAW_TERMS - 1; n >= 0; n--)
        power = kb_addi(b, kb_mul_high(b, x, power), (int64_t)draw_series_term(n));
    kb_val whole = kb_low(b, kb_shri(b, t, DRAW_EXPONENT_BITS));
    power = kb_shr(b, power, kb_sub(b, kb_u32(b, DRAW_POWER_BITS), whole));
    return kb_addi(b, kb_min(b, kb_low(b, power), classes), -1);
}

/* ln(1 + x) with x = 1 / (class + 1). The last factor makes up for the rounding of 1 + x. */
static kb_val log_uniform_weight(struct kb *b, kb_val drawn)
{
    kb_val x = kb_div(b, kb_f32(b, 1), kb_u32_to_f32(b, kb_addi(b, drawn, 1)));
    kb_val sum = kb_addf(b, x, 1);
    kb_val weight = kb_mul(b, gpu_log(b, sum), kb_div(b, x, kb_addf(b, sum, -1)));
    return kb_select(b, kb_eq(b, sum, kb_f32(b, 1)), x, weight);
}

static void emit(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    struct gpu_tensor tensors[OPERANDS];
    kb_block_size(b, THREADS, 1, 1);
    gpu_declare(b, &spec->operands, tensors);
    kb_val count = kb_param_u32(b, "count");
    kb_val classes = kb_param_u32(b, "class_count");
    kb_val salt = kb_param_u32(b, "salt");
    kb_val log_expected = kb_param_f32(b, "log_scale");
    kb_val number = kb_global_thread(b);
    kb_exit_if(b, kb_ge(b, number, count));

    kb_vec words = gpu_random_block(b, gpu_random_open(b, tensors[RANDOM].address, salt), number);
    kb_val fraction = kb_join(b, words.v[0], words.v[1]);
    kb_val drawn = kb_low(b, kb_mul_high(b, fraction, kb_widen(b, classes)));
    if (spec->is_log_uniform) {
        drawn = log_uniform_class(b, fraction, kb_param_i64(b, "log2_range"), classes);
        log_expected = kb_add(b, log_expected, gpu_log(b, log_uniform_weight(b, drawn)));
    }
    gpu_store_index(b, KB_NONE, gpu_at(b, tensors[CLASSES], number), drawn);
    gpu_store_one(b, KB_NONE, gpu_at(b, tensors[LOG_EXPECTED], number), log_expected);
}

static void bind(struct gpu_arguments *arguments, const void *opaque,
                 const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = opaque;
    const sm86t_attributes *attributes = &problem->attributes;
    struct draw_constants constants = draw_constants_of(attributes);
    arguments->grid[0] = divide_up(attributes->count, THREADS);
    gpu_pass_operands(arguments, &spec->operands, call);
    gpu_pass_u32(arguments, attributes->count);
    gpu_pass_u32(arguments, attributes->classes);
    gpu_pass_u32(arguments, attributes->salt);
    gpu_pass_f32(arguments, constants.log_scale);
    if (spec->is_log_uniform)
        gpu_pass_i64(arguments, (int64_t)constants.log2_range);
}

void draw_classes_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct spec spec = {.is_log_uniform =
                            problem->attributes.distribution == SM86T_DRAW_LOG_UNIFORM};
    gpu_list_input(&spec.operands, problem, DRAW_RANDOM, "random", GPU_FIXED);
    gpu_list_output(&spec.operands, problem, DRAW_CLASSES, "classes", GPU_INDICES);
    gpu_list_output(&spec.operands, problem, DRAW_LOG_EXPECTED, "log_expected", GPU_FIXED);
    struct gpu_launch launch = {emit, bind, &spec, sizeof spec, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, spec.is_log_uniform ? "draw-log-uniform" : "draw-uniform",
                    &spec.operands, 0, NULL);
}
