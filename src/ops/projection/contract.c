/* The contracts of the fused products. */
#include "ops/contract.h"
#include "ops/projection/projection.h"

int projection_count(const struct op_problem *problem)
{
    return problem->contract->variation;
}

int projection_pre_count(const struct op_problem *problem)
{
    return contract_input_count(problem->contract) - FOLDED_FIRST_PRE;
}

enum elementwise_formula projection_formula(const struct op_problem *problem)
{
    /* Forward, then backward. The gated ops do not have the attribute. */
    static const enum elementwise_formula formulas[][2] = {
        [0] = {ELEMENTWISE_SWIGLU, ELEMENTWISE_SWIGLU_BACKWARD},
        [SM86T_ACTIVATION_RELU] = {ELEMENTWISE_RELU, ELEMENTWISE_RELU_BACKWARD},
        [SM86T_ACTIVATION_GELU] = {ELEMENTWISE_GELU_ERF, ELEMENTWISE_GELU_ERF_BACKWARD},
        [SM86T_ACTIVATION_SILU] = {ELEMENTWISE_SILU, ELEMENTWISE_SILU_BACKWARD},
    };
    bool is_backward = problem->contract->is_backward;
    if (problem->attributes.gelu_form == SM86T_GELU_TANH)
        return is_backward ? ELEMENTWISE_GELU_TANH_BACKWARD : ELEMENTWISE_GELU_TANH;
    return formulas[problem->attributes.activation][is_backward];
}

static sm86t_status require_activation(struct op_problem *problem)
{
    const sm86t_attributes *attributes = &problem->attributes;
    REQUIRE(attributes->activation, "the attribute activation is not set, and has no default");
    REQUIRE(attributes->activation == SM86T_ACTIVATION_GELU || !attributes->gelu_form,
            "the attribute gelu_form is set, but the activation is not GELU");
    return SM86T_OK;
}

static const struct op_sample group_samples[] = {
    {".=768 K=128 N=128 O=64 P=64 q_bias:f32 k_bias:f32 v_bias:f32 d_q_weight:f32 d_k_weight:f32 "
     "d_v_weight:f32 d_q_bias:f32 d_k_bias:f32 d_v_bias:f32"},
    {".=8192 K=896 N=896 O=128 P=128 q_bias:f32 k_bias:f32 v_bias:f32 d_q_weight:f32 "
     "d_k_weight:f32 "
     "d_v_weight:f32 d_q_bias:f32 d_k_bias:f32 d_v_bias:f32"},
    {".=37 K=19 N=29 O=7 P=11 +d_x"},
    {0},
};

static const struct op_sample gated_samples[] = {
    {".=768 K=128 N=384 d_weight:f32 d_gate_weight:f32 d_up_weight:f32 -d_bias -d_gate_bias "
     "-d_up_bias"},
    {".=4096 K=1280 N=5120 d_weight:f32 d_gate_weight:f32 d_up_weight:f32 -d_bias -d_gate_bias "
     "-d_up_bias"},
    {".=37 K=19 N=29 gate_bias:* up_bias:* -gate -up"},
    {0},
};

static const struct op_sample activation_samples[] = {
    {".=768 K=128 N=384 bias:f32 d_weight:f32 d_bias:f32", {.activation = SM86T_ACTIVATION_GELU}},
    {".=52 K=16 N=32", {.activation = SM86T_ACTIVATION_GELU, .gelu_form = SM86T_GELU_TANH}},
    {".=52 K=16 N=32 -pre", {.activation = SM86T_ACTIVATION_SILU}},
    {".=37 K=19 N=29 bias:*", {.activation = SM86T_ACTIVATION_RELU}},
    {0},
};

static const struct op_sample residual_samples[] = {
    {".=8192 K=4864 N=896 -pre"},
    {".=37 K=19 N=29 bias:* residual:f32 y:f32"},
    {0},
};

/* clang-format off */
#define FACTOR(name, shape) {name, shape, TYPE_FLOAT, OPERAND_SAME_TYPE}
#define RESULT(name, shape) {name, shape, TYPE_FLOAT}
#define BIAS(name, shape) {name, shape, TYPE_FLOAT, OPERAND_OPTIONAL}
#define PRE(name) {name, ".N", TYPE_FLOAT, OPERAND_OPTIONAL | OPERAND_SAME_TYPE}
#define GRADIENT(name, shape) {GRADIENT_PREFIX name, shape, TYPE_FLOAT, OPERAND_GRADIENT}

#define FUSED(op_name, provider, weights) \
    .name = (op_name), \
    .version = 1, \
    .providers = SM86T_PROVIDER_##provider, \
    .fused_by = SM86T_PROVIDER_##provider, \
    .extents = {.rows = '.', .width = 'N', .depth = 'K'}, \
    .variation = (weights)
/* clang-format on */

#define PRODUCT "linear matmul_nt"
#define PRODUCT_BACKWARD "linear_backward matmul_nt_backward"

const struct op_contract qkv_projection_contract = {
    FUSED("qkv_projection", QKV_PROJECTION_GROUP, 3),
    .op_type = "matmul-group",
    .plan_gpu = projection_group_plan_gpu,
    .inputs = {FACTOR("x", ".K"), FACTOR("q_weight", "NK"), FACTOR("k_weight", "OK"),
               FACTOR("v_weight", "PK"), BIAS("q_bias", "N"), BIAS("k_bias", "O"),
               BIAS("v_bias", "P")},
    .outputs = {RESULT("q", ".N"), RESULT("k", ".O"), RESULT("v", ".P")},
    .parts = {{PRODUCT, "x q_weight q_bias", "q"},
              {PRODUCT, "x k_weight k_bias", "k"},
              {PRODUCT, "x v_weight v_bias", "v"}},
    .cpu = CPU_KERNELS(projection_group_cpu),
    .samples = group_samples,
};

const struct op_contract qkv_projection_backward_contract = {
    FUSED("qkv_projection_backward", QKV_PROJECTION_GROUP, 3),
    .op_type = "matmul-group-backward",
    .plan_gpu = projection_group_backward_plan_gpu,
    .inputs = {FACTOR("d_q", ".N"), FACTOR("d_k", ".O"), FACTOR("d_v", ".P"), FACTOR("x", ".K"),
               FACTOR("q_weight", "NK"), FACTOR("k_weight", "OK"), FACTOR("v_weight", "PK")},
    .outputs = {GRADIENT("x", ".K"), GRADIENT("q_weight", "NK"), GRADIENT("k_weight", "OK"),
                GRADIENT("v_weight", "PK"), GRADIENT("q_bias", "N"), GRADIENT("k_bias", "O"),
                GRADIENT("v_bias", "P")},
    .is_backward = true,
    .parts = {{PRODUCT_BACKWARD, "d_v x v_weight", "d_x d_v_weight d_v_bias"},
              {PRODUCT_BACKWARD, "d_k x k_weight", "d_x d_k_weight d_k_bias"},
              {PRODUCT_BACKWARD, "d_q x q_weight", "d_x d_q_weight d_q_bias"}},
    .cpu = CPU_KERNELS(projection_group_backward_cpu),
    .samples = group_samples,
};

const struct op_contract gated_linear_contract = {
    FUSED("gated_linear", GATED_FFN, 2),
    .op_type = "gated-matmul",
    .plan_gpu = projection_activated_plan_gpu,
    .inputs = {FACTOR("x", ".K"), FACTOR("gate_weight", "NK"), FACTOR("up_weight", "NK"),
               BIAS("gate_bias", "N"), BIAS("up_bias", "N")},
    .outputs = {RESULT("y", ".N"), PRE("gate"), PRE("up")},
    .parts = {{PRODUCT, "x gate_weight gate_bias", "gate"},
              {PRODUCT, "x up_weight up_bias", "up"},
              {"swiglu", "gate up", "y"}},
    .cpu = CPU_KERNELS(projection_activated_cpu),
    .samples = gated_samples,
};

const struct op_contract gate_up_backward_contract = {
    FUSED("gate_up_backward", GATED_FFN, 2),
    .op_type = "matmul-group-backward",
    .plan_gpu = projection_group_backward_plan_gpu,
    .inputs = {FACTOR("d_gate", ".N"), FACTOR("d_up", ".N"), FACTOR("x", ".K"),
               FACTOR("gate_weight", "NK"), FACTOR("up_weight", "NK")},
    .outputs = {GRADIENT("x", ".K"), GRADIENT("gate_weight", "NK"), GRADIENT("up_weight", "NK"),
                GRADIENT("gate_bias", "N"), GRADIENT("up_bias", "N")},
    .is_backward = true,
    .parts = {{PRODUCT_BACKWARD, "d_up x up_weight", "d_x d_up_weight d_up_bias"},
              {PRODUCT_BACKWARD, "d_gate x gate_weight", "d_x d_gate_weight d_gate_bias"}},
    .cpu = CPU_KERNELS(projection_group_backward_cpu),
    .samples = gated_samples,
};

const struct op_contract swiglu_linear_backward_contract = {
    FUSED("swiglu_linear_backward", GATED_FFN, 1),
    .op_type = "gated-matmul-backward",
    .plan_gpu = projection_folded_plan_gpu,
    .inputs = {FACTOR("d_y", ".N"), FACTOR("x", ".K"), FACTOR("weight", "NK"), FACTOR("gate", ".K"),
               FACTOR("up", ".K")},
    .outputs = {GRADIENT("gate", ".K"), GRADIENT("up", ".K"), GRADIENT("weight", "NK"),
                GRADIENT("bias", "N")},
    .is_backward = true,
    .parts = {{PRODUCT_BACKWARD, "d_y x weight", "d_x d_weight d_bias"},
              {"swiglu_backward", "d_x gate up", "d_gate d_up"}},
    .cpu = CPU_KERNELS(projection_folded_cpu),
    .samples = gated_samples,
};

const struct op_contract linear_activation_contract = {
    FUSED("linear_activation", BLASLT_EPILOGUE, 1),
    .plan_cublaslt = linear_activation_plan_cublaslt,
    .op_type = "activated-matmul",
    .plan_gpu = projection_activated_plan_gpu,
    .epilogue = "bias",
    .inputs = {FACTOR("x", ".K"), FACTOR("weight", "NK"), BIAS("bias", "N")},
    .outputs = {RESULT("y", ".N"), PRE("pre")},
    .attributes = ATTRIBUTE_ACTIVATION | ATTRIBUTE_GELU,
    .refine = require_activation,
    .parts = {{PRODUCT, "x weight bias", "pre"}, {"gelu silu relu", "pre", "y"}},
    .cpu = CPU_KERNELS(projection_activated_cpu),
    .samples = activation_samples,
};

const struct op_contract linear_residual_contract = {
    FUSED("linear_residual", BLASLT_EPILOGUE, 1),
    .op_type = "residual-matmul",
    .plan_gpu = projection_residual_plan_gpu,
    .epilogue = "bias",
    .inputs = {FACTOR("x", ".K"),
               FACTOR("weight", "NK"),
               BIAS("bias", "N"),
               {"residual", ".N", TYPE_FLOAT, OPERAND_IN_PLACE}},
    .outputs = {{"y", ".N", TYPE_FLOAT, OPERAND_IN_PLACE}, PRE("pre")},
    .parts = {{PRODUCT, "x weight bias", "pre"}, {"add", "residual pre", "y"}},
    .cpu = CPU_KERNELS(projection_residual_cpu),
    .samples = residual_samples,
};

const struct op_contract activation_linear_backward_contract = {
    FUSED("activation_linear_backward", BLASLT_EPILOGUE, 1),
    .plan_cublaslt = activation_linear_backward_plan_cublaslt,
    .op_type = "activated-matmul-backward",
    .plan_gpu = projection_folded_plan_gpu,
    .inputs = {FACTOR("d_y", ".N"), FACTOR("x", ".K"), FACTOR("weight", "NK"), FACTOR("pre", ".K")},
    .outputs = {GRADIENT("pre", ".K"), GRADIENT("weight", "NK"), GRADIENT("bias", "N")},
    .attributes = ATTRIBUTE_ACTIVATION | ATTRIBUTE_GELU,
    .refine = require_activation,
    .is_backward = true,
    .parts = {{PRODUCT_BACKWARD, "d_y x weight", "d_x d_weight d_bias"},
              {"gelu_backward silu_backward relu_backward", "d_x pre", "d_pre"}},
    .cpu = CPU_KERNELS(projection_folded_cpu),
    .samples = activation_samples,
};
