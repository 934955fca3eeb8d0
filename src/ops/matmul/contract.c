/* The contracts of matmul_nt and linear. */
#include "ops/contract.h"
#include "ops/matmul/matmul.h"

static const struct op_sample samples[] = {
    {".=52 N=32 K=16 bias:f32 d_weight:f32 d_bias:f32"},
    {".=768 N=384 K=128 bias:f32 d_weight:f32 d_bias:f32"},
    {".=8192 N=4864 K=896 +y +d_x +d_weight +d_bias"},
    {".=512 N=1280 K=576 y:f32 d_x:f32"},
    {".=64 N=64 K=16384 +y"},
    {".=37 N=29 K=19"},
    {".=70 N=36 K=66"},
    {0},
};

/* clang-format off */
#define X {"x", ".K", TYPE_FLOAT, OPERAND_SAME_TYPE}
#define WEIGHT {"weight", "NK", TYPE_FLOAT, OPERAND_SAME_TYPE}

#define PROVIDERS \
    (SM86T_PROVIDER_BLASLT_EPILOGUE | SM86T_PROVIDER_QKV_PROJECTION_GROUP | SM86T_PROVIDER_GATED_FFN)

#define PRODUCT \
    .version = 1, \
    .op_type = "matmul", \
    .providers = PROVIDERS, \
    .outputs = {{"y", ".N", TYPE_FLOAT, OPERAND_ACCUMULATES}}, \
    .extents = {.rows = '.', .width = 'N', .depth = 'K'}, \
    .plan_gpu = matmul_plan_gpu, \
    .plan_cublaslt = matmul_plan_cublaslt, \
    .cpu = CPU_KERNELS(matmul_cpu), \
    .samples = samples

#define PRODUCT_BACKWARD \
    .version = 1, \
    .op_type = "matmul-backward", \
    .providers = PROVIDERS, \
    .inputs = {{"d_y", ".N", TYPE_FLOAT, OPERAND_SAME_TYPE}, X, WEIGHT}, \
    .outputs[MATMUL_D_X] = {"d_x", ".K", TYPE_FLOAT, OPERAND_GRADIENT}, \
    .outputs[MATMUL_D_WEIGHT] = {"d_weight", "NK", TYPE_FLOAT, OPERAND_GRADIENT}, \
    .extents = {.rows = '.', .width = 'N', .depth = 'K'}, \
    .is_backward = true, \
    .plan_gpu = matmul_backward_plan_gpu, \
    .plan_cublaslt = matmul_backward_plan_cublaslt, \
    .cpu = CPU_KERNELS(matmul_backward_cpu)
/* clang-format on */

const struct op_contract matmul_nt_backward_contract = {
    .name = "matmul_nt_backward",
    PRODUCT_BACKWARD,
};

const struct op_contract matmul_nt_contract = {
    .name = "matmul_nt",
    PRODUCT,
    .inputs = {X, WEIGHT},
    .backward = &matmul_nt_backward_contract,
};

const struct op_contract linear_backward_contract = {
    .name = "linear_backward",
    PRODUCT_BACKWARD,
    .outputs[MATMUL_D_BIAS] = {"d_bias", "N", TYPE_FLOAT, OPERAND_GRADIENT},
};

const struct op_contract linear_contract = {
    .name = "linear",
    PRODUCT,
    .epilogue = "bias",
    .inputs = {X, WEIGHT, {"bias", "N", TYPE_FLOAT}},
    .backward = &linear_backward_contract,
};
