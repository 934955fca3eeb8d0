/* The contracts of RMSNorm and LayerNorm. */
#include "ops/contract.h"
#include "ops/norm/norm.h"

enum {
    UNCENTRED,
    CENTRED
};

bool norm_is_centred(const struct op_problem *problem)
{
    return problem->contract->variation == CENTRED;
}

static const struct op_sample samples[] = {
    {".=6144 C=64 bias:* -d_x"},
    {".=6144 C=64 bias:* -d_weight -d_bias"},
    {".=6144 C=256 bias:* -d_x"},
    {".=6144 C=256 bias:* -d_weight -d_bias"},
    {".=6144 C=512 bias:* -d_x"},
    {".=6144 C=512 bias:* -d_weight -d_bias"},
    {".=6144 C=1024 bias:* -d_x"},
    {".=6144 C=1024 bias:* -d_weight -d_bias"},
    {".=8192 C=896"},
    {".=512 C=8192 +d_x"},
    {".=768 C=128 weight:f32 d_weight:f32 +d_x -d_bias"},
    {".=7 C=33 -mean -rstd"},
    {".=7 C=4096 ~x -d_weight +d_bias"},
    {".=16 C=50000 bias:*"},
    {0},
};

/* clang-format off */
#define ROWS(name, flags) {name, ".C", TYPE_FLOAT, flags}
#define COLUMNS(name, flags) {name, "C", TYPE_FLOAT, flags}
#define STATISTIC(name, flags) {name, ".", TYPE_F32, flags, LAYOUT_DENSE}

#define NORM(centring, epsilon) \
    .version = 1, \
    .extents = {.rows = '.', .width = 'C'}, \
    .attributes = ATTRIBUTE_EPSILON, \
    .default_epsilon = (epsilon), \
    .refine = contract_require_width, \
    .variation = (centring)
/* clang-format on */

#define RMS_NORM NORM(UNCENTRED, 1e-6f)
#define LAYER_NORM NORM(CENTRED, 1e-5f)

const struct op_contract rms_norm_backward_contract = {
    .name = "rms_norm_backward",
    .op_type = "rms-norm-backward",
    RMS_NORM,
    .inputs = {ROWS("d_y", 0), ROWS("x", 0), COLUMNS("weight", 0), STATISTIC("rstd", 0)},
    .outputs = {ROWS("d_x", OPERAND_GRADIENT), COLUMNS("d_weight", OPERAND_GRADIENT)},
    .is_backward = true,
    .plan_gpu = norm_backward_plan_gpu,
    .cpu = CPU_KERNELS(norm_backward_cpu),
};

const struct op_contract rms_norm_contract = {
    .name = "rms_norm",
    .op_type = "rms-norm",
    RMS_NORM,
    .providers = SM86T_PROVIDER_RESIDUAL_NORM,
    .inputs = {ROWS("x", 0), COLUMNS("weight", 0)},
    .outputs = {ROWS("y", 0), STATISTIC("rstd", OPERAND_OPTIONAL)},
    .backward = &rms_norm_backward_contract,
    .plan_gpu = norm_plan_gpu,
    .cpu = CPU_KERNELS(norm_cpu),
    .samples = samples,
};

const struct op_contract layer_norm_backward_contract = {
    .name = "layer_norm_backward",
    .op_type = "layer-norm-backward",
    LAYER_NORM,
    .inputs = {ROWS("d_y", 0), ROWS("x", 0), COLUMNS("weight", 0), STATISTIC("mean", 0),
               STATISTIC("rstd", 0)},
    .outputs = {ROWS("d_x", OPERAND_GRADIENT), COLUMNS("d_weight", OPERAND_GRADIENT),
                COLUMNS("d_bias", OPERAND_GRADIENT)},
    .is_backward = true,
    .plan_gpu = norm_backward_plan_gpu,
    .cpu = CPU_KERNELS(norm_backward_cpu),
};

const struct op_contract layer_norm_contract = {
    .name = "layer_norm",
    .op_type = "layer-norm",
    LAYER_NORM,
    .providers = SM86T_PROVIDER_RESIDUAL_NORM,
    .inputs = {ROWS("x", 0), COLUMNS("weight", 0), COLUMNS("bias", OPERAND_OPTIONAL)},
    .outputs = {ROWS("y", 0), STATISTIC("mean", OPERAND_OPTIONAL),
                STATISTIC("rstd", OPERAND_OPTIONAL)},
    .backward = &layer_norm_backward_contract,
    .plan_gpu = norm_plan_gpu,
    .cpu = CPU_KERNELS(norm_cpu),
    .samples = samples,
};

static const struct op_sample residual_samples[] = {
    {".=768 C=128 weight:f32 bias:f32"},
    {".=7 C=33 -sum -mean -rstd"},
    {".=16 C=50000"},
    {0},
};

const struct op_contract add_rms_norm_contract = {
    .name = "add_rms_norm",
    .op_type = "residual-norm",
    RMS_NORM,
    .providers = SM86T_PROVIDER_RESIDUAL_NORM,
    .inputs = {ROWS("a", OPERAND_SAME_TYPE), ROWS("b", 0), COLUMNS("weight", 0)},
    .outputs = {ROWS("y", 0), ROWS("sum", OPERAND_OPTIONAL | OPERAND_SAME_TYPE),
                STATISTIC("rstd", OPERAND_OPTIONAL)},
    .fused_by = SM86T_PROVIDER_RESIDUAL_NORM,
    .parts = {{"add", "a b", "sum"}, {"rms_norm", "sum weight", "y rstd"}},
    .plan_gpu = norm_plan_gpu,
    .cpu = CPU_KERNELS(norm_cpu),
    .samples = residual_samples,
};

const struct op_contract add_layer_norm_contract = {
    .name = "add_layer_norm",
    .op_type = "residual-norm",
    LAYER_NORM,
    .providers = SM86T_PROVIDER_RESIDUAL_NORM,
    .inputs = {ROWS("a", OPERAND_SAME_TYPE), ROWS("b", 0), COLUMNS("weight", 0),
               COLUMNS("bias", OPERAND_OPTIONAL)},
    .outputs = {ROWS("y", 0), ROWS("sum", OPERAND_OPTIONAL | OPERAND_SAME_TYPE),
                STATISTIC("mean", OPERAND_OPTIONAL), STATISTIC("rstd", OPERAND_OPTIONAL)},
    .fused_by = SM86T_PROVIDER_RESIDUAL_NORM,
    .parts = {{"add", "a b", "sum"}, {"layer_norm", "sum weight bias", "y mean rstd"}},
    .plan_gpu = norm_plan_gpu,
    .cpu = CPU_KERNELS(norm_cpu),
    .samples = residual_samples,
};
