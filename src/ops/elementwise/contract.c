/* The contracts of the elementwise ops. */
#include "ops/contract.h"
#include "ops/elementwise/elementwise.h"

enum elementwise_formula elementwise_formula(const struct op_problem *problem)
{
    enum elementwise_formula formula = problem->contract->variation;
    if (problem->attributes.gelu_form != SM86T_GELU_TANH)
        return formula;
    return formula == ELEMENTWISE_GELU_ERF ? ELEMENTWISE_GELU_TANH : ELEMENTWISE_GELU_TANH_BACKWARD;
}

static const struct op_sample samples[] = {{".=768x384"}, {0}};
static const struct op_sample edge_samples[] = {
    {".=768x384"},
    {".=7x33 ~a ~x +d_a +d_x"},
    {".=768x384 y:f32 d_y:f32"},
    {".=768x384 _a _x _d_y"},
    {0},
};
static const struct op_sample gelu_samples[] = {
    {".=768x384"},
    {".=768x384", {.gelu_form = SM86T_GELU_TANH}},
    {0},
};

/* clang-format off */
#define VALUE(name) {name, ".", TYPE_FLOAT, OPERAND_IN_PLACE}
#define GRADIENT(name) {GRADIENT_PREFIX name, ".", TYPE_FLOAT, OPERAND_IN_PLACE | OPERAND_GRADIENT}

#define ELEMENTWISE(op_name, type, formula) \
    .name = (op_name), .version = 1, .op_type = (type), .extents = {.rows = '*'}, \
    .variation = ELEMENTWISE_##formula, .plan_gpu = elementwise_plan_gpu, \
    .cpu = CPU_KERNELS(elementwise_cpu)
/* clang-format on */

const struct op_contract copy_backward_contract = {
    ELEMENTWISE("copy_backward", "copy-backward", COPY),
    .inputs = {VALUE("d_y")},
    .outputs = {GRADIENT("x")},
    .is_backward = true,
};

const struct op_contract copy_contract = {
    ELEMENTWISE("copy", "copy", COPY),
    .inputs = {VALUE("x")},
    .outputs = {{"y", ".", TYPE_FLOAT, OPERAND_IN_PLACE | OPERAND_ACCUMULATES}},
    .backward = &copy_backward_contract,
    .passes_gradient = true,
    .samples = edge_samples,
};

const struct op_contract add_backward_contract = {
    ELEMENTWISE("add_backward", "add-backward", ADD_BACKWARD),
    .inputs = {VALUE("d_y")},
    .outputs = {GRADIENT("a"), GRADIENT("b")},
    .is_backward = true,
};

const struct op_contract add_contract = {
    ELEMENTWISE("add", "add", ADD),
    .providers = SM86T_PROVIDER_RESIDUAL_NORM,
    .inputs = {VALUE("a"), VALUE("b")},
    .outputs = {VALUE("y")},
    .backward = &add_backward_contract,
    .passes_gradient = true,
    .samples = edge_samples,
};

const struct op_contract mul_backward_contract = {
    ELEMENTWISE("mul_backward", "multiply-backward", MUL_BACKWARD),
    .inputs = {VALUE("d_y"), VALUE("a"), VALUE("b")},
    .outputs = {GRADIENT("a"), GRADIENT("b")},
    .is_backward = true,
};

const struct op_contract mul_contract = {
    ELEMENTWISE("mul", "multiply", MUL), .providers = SM86T_PROVIDER_GATED_FFN,
    .inputs = {VALUE("a"), VALUE("b")},  .outputs = {VALUE("y")},
    .backward = &mul_backward_contract,  .samples = edge_samples,
};

const struct op_contract gelu_backward_contract = {
    ELEMENTWISE("gelu_backward", "gelu-backward", GELU_ERF_BACKWARD),
    .providers = SM86T_PROVIDER_BLASLT_EPILOGUE,
    .inputs = {VALUE("d_y"), VALUE("x")},
    .outputs = {GRADIENT("x")},
    .attributes = ATTRIBUTE_GELU,
    .activation = SM86T_ACTIVATION_GELU,
    .is_backward = true,
};

const struct op_contract gelu_contract = {
    ELEMENTWISE("gelu", "gelu", GELU_ERF),
    .providers = SM86T_PROVIDER_BLASLT_EPILOGUE,
    .inputs = {VALUE("x")},
    .outputs = {VALUE("y")},
    .attributes = ATTRIBUTE_GELU,
    .backward = &gelu_backward_contract,
    .activation = SM86T_ACTIVATION_GELU,
    .samples = gelu_samples,
};

const struct op_contract silu_backward_contract = {
    ELEMENTWISE("silu_backward", "silu-backward", SILU_BACKWARD),
    .providers = SM86T_PROVIDER_BLASLT_EPILOGUE,
    .inputs = {VALUE("d_y"), VALUE("x")},
    .outputs = {GRADIENT("x")},
    .activation = SM86T_ACTIVATION_SILU,
    .is_backward = true,
};

const struct op_contract silu_contract = {
    ELEMENTWISE("silu", "silu", SILU),
    .providers = SM86T_PROVIDER_BLASLT_EPILOGUE | SM86T_PROVIDER_GATED_FFN,
    .inputs = {VALUE("x")},
    .outputs = {VALUE("y")},
    .backward = &silu_backward_contract,
    .activation = SM86T_ACTIVATION_SILU,
    .samples = samples,
};

const struct op_contract relu_backward_contract = {
    ELEMENTWISE("relu_backward", "relu-backward", RELU_BACKWARD),
    .providers = SM86T_PROVIDER_BLASLT_EPILOGUE,
    .inputs = {VALUE("d_y"), VALUE("x")},
    .outputs = {GRADIENT("x")},
    .activation = SM86T_ACTIVATION_RELU,
    .is_backward = true,
};

const struct op_contract relu_contract = {
    ELEMENTWISE("relu", "relu", RELU),
    .providers = SM86T_PROVIDER_BLASLT_EPILOGUE,
    .inputs = {VALUE("x")},
    .outputs = {VALUE("y")},
    .backward = &relu_backward_contract,
    .activation = SM86T_ACTIVATION_RELU,
    .samples = samples,
};

const struct op_contract swiglu_backward_contract = {
    ELEMENTWISE("swiglu_backward", "gated-multiply-backward", SWIGLU_BACKWARD),
    .providers = SM86T_PROVIDER_GATED_FFN,
    .inputs = {VALUE("d_y"), VALUE("gate"), VALUE("up")},
    .outputs = {GRADIENT("gate"), GRADIENT("up")},
    .is_backward = true,
};

const struct op_contract swiglu_contract = {
    ELEMENTWISE("swiglu", "gated-multiply", SWIGLU),
    .providers = SM86T_PROVIDER_GATED_FFN,
    .inputs = {VALUE("gate"), VALUE("up")},
    .outputs = {VALUE("y")},
    .backward = &swiglu_backward_contract,
    .fused_by = SM86T_PROVIDER_GATED_FFN,
    .parts = {{"silu", "gate", "activated"}, {"mul", "activated up", "y"}},
    .samples = samples,
};
