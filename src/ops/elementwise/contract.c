/* The contracts of the elementwise ops. */
#include "ops/elementwise/chain.h"
#include "ops/operand.h"
#include "ops/random/random.h"
#include "ops/reduce/reduce.h"
#include "ops/shapes.h"

enum {
    DROPOUT_RANDOM = 1
};

enum elementwise_formula elementwise_formula(const struct op_problem *problem)
{
    enum elementwise_formula formula = problem->contract->variation;
    if (formula == ELEMENTWISE_DROPOUT && !operand_present(&problem->inputs[DROPOUT_RANDOM]))
        return ELEMENTWISE_COPY;
    if (problem->attributes.gelu_form != SM86T_GELU_TANH)
        return formula;
    return formula == ELEMENTWISE_GELU_ERF ? ELEMENTWISE_GELU_TANH : ELEMENTWISE_GELU_TANH_BACKWARD;
}

float elementwise_constant(const struct op_problem *problem, int64_t rows)
{
    uint32_t groups = problem->contract->attributes;
    if (groups & ATTRIBUTE_AXES)
        return reduce_mean_share(problem, rows);
    if (groups & ATTRIBUTE_DROPOUT)
        return problem->attributes.dropout;
    return groups & ATTRIBUTE_DELTA ? problem->attributes.delta : problem->attributes.scale;
}

/* Dimensions are counted from the last, which is 1. One that the operand lacks has size 1. */
static int64_t size_from_end(const struct operand *operand, int place)
{
    return place <= operand->rank ? operand->shape[operand->rank - place] : 1;
}

static sm86t_status broadcast(const struct op_problem *problem, sm86t_tensor *result)
{
    const struct operand *inputs = problem->inputs;
    int count = contract_input_count(problem->contract);
    bool is_tensor[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < count; i++) {
        is_tensor[i] = !chain_input_is_state(problem->contract, i);
        if (is_tensor[i] && inputs[i].rank > (int)result->rank)
            result->rank = inputs[i].rank;
    }
    for (int place = 1; place <= (int)result->rank; place++) {
        int64_t *size = &result->shape[result->rank - place];
        *size = 1;
        for (int i = 0, source = 0; i < count; i++) {
            int64_t own = is_tensor[i] ? size_from_end(&inputs[i], place) : 1;
            if (own == 1 || own == *size)
                continue;
            if (*size != 1)
                return shapes_refuse(problem, source, i,
                                     "to broadcast they must agree on each dimension, counted from "
                                     "the last, unless one of them has size 1 there");
            *size = own;
            source = i;
        }
    }
    return shape_check(result->shape, result->rank, "the result");
}

sm86t_status elementwise_shape_rule(struct op_problem *problem, sm86t_tensor *outputs)
{
    TRY(broadcast(problem, outputs));
    int rank = (int)outputs->rank;
    problem->extents.rows = shape_elements(outputs->shape, rank - 1);
    problem->extents.width = rank ? outputs->shape[rank - 1] : 1;
    for (int i = 1; i < OP_MAX_OUTPUTS; i++)
        outputs[i] = outputs[0];
    return SM86T_OK;
}

static sm86t_status cast_shape_rule(struct op_problem *problem, sm86t_tensor *outputs)
{
    outputs->dtype = problem->attributes.dtype ? problem->attributes.dtype : SM86T_F32;
    return elementwise_shape_rule(problem, outputs);
}

static sm86t_status refine_dropout(struct op_problem *problem)
{
    return random_check_state(problem, DROPOUT_RANDOM);
}

static const struct op_sample samples[] = {{".=768x384"}, {0}};
static const struct op_sample small_samples[] = {{".=24x128"}, {0}};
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
static const struct op_sample broadcast_samples[] = {{".=3x8x128 b=3x1x128 -d_b"}, {0}};
static const struct op_sample scale_samples[] = {{".=24x128", {.scale = 0.75f}}, {0}};
static const struct op_sample cast_samples[] = {{".=24x128 x:u8"}, {0}};
static const struct op_sample dropout_samples[] = {
    {".=24x128 Z=2 random:i64", {.dropout = 0.25f}},
    {0},
};

/* clang-format off */
#define OPERAND(name, types, flags) {name, ".", types, OPERAND_IN_PLACE | (flags), LAYOUT_ANY}
#define VALUE(name) OPERAND(name, TYPE_FLOAT, 0)
#define GRADIENT(name) OPERAND(GRADIENT_PREFIX name, TYPE_FLOAT, OPERAND_GRADIENT)

/* The backward op, and then the op, which ends with the fields that are left. `both` is fields that
 * they share. */
#define CONTRACTS(op, type, formula, backward_formula, given, saved, gradients, result, both, ...) \
    const struct op_contract op##_backward_contract = { \
        .name = #op "_backward", .op_type = type "-backward", .version = 1, \
        .inputs = {LIST_OPEN saved}, .outputs = {LIST_OPEN gradients}, .extents = {.rows = '*'}, \
        .shape_rule = elementwise_shape_rule, .is_backward = true, \
        ELEMENTWISE_KERNELS(ELEMENTWISE_##backward_formula), LIST_OPEN both}; \
    const struct op_contract op##_contract = { \
        .name = #op, .op_type = (type), .version = 1, \
        .inputs = {LIST_OPEN given}, .outputs = {LIST_OPEN result}, .extents = {.rows = '*'}, \
        .backward = &op##_backward_contract, \
        ELEMENTWISE_KERNELS(ELEMENTWISE_##formula), __VA_ARGS__, LIST_OPEN both}

#define BROADCASTS .shape_rule = elementwise_shape_rule

#define UNARY(op, formula, both, ...) \
    CONTRACTS(op, #op, formula, formula##_BACKWARD, (VALUE("x")), (VALUE("d_y"), VALUE("x")), \
              (GRADIENT("x")), (VALUE("y")), both, BROADCASTS, __VA_ARGS__)
#define BINARY(op, type, formula, a, b, both, ...) \
    CONTRACTS(op, type, formula, formula##_BACKWARD, (VALUE(a), VALUE(b)), \
              (VALUE("d_y"), VALUE(a), VALUE(b)), (GRADIENT(a), GRADIENT(b)), (VALUE("y")), both, \
              BROADCASTS, __VA_ARGS__)

/* These need no input of the op to find its gradients. */
#define ADDITIVE(op, type, formula, ...) \
    CONTRACTS(op, type, formula, formula##_BACKWARD, (VALUE("a"), VALUE("b")), (VALUE("d_y")), \
              (GRADIENT("a"), GRADIENT("b")), (VALUE("y")), (), BROADCASTS, __VA_ARGS__)
#define LINEAR(op, formula, x_types, y_flags, both, ...) \
    CONTRACTS(op, #op, formula, formula, (OPERAND("x", x_types, 0)), (VALUE("d_y")), \
              (GRADIENT("x")), (OPERAND("y", TYPE_FLOAT, y_flags)), both, __VA_ARGS__)

#define EPILOGUE SM86T_PROVIDER_BLASLT_EPILOGUE
#define GATED SM86T_PROVIDER_GATED_FFN

LINEAR(copy, COPY, TYPE_FLOAT, OPERAND_ACCUMULATES, (),
       BROADCASTS, .passes_gradient = true, .samples = edge_samples);
LINEAR(cast, COPY, TYPE_ANY, 0, (.attributes = ATTRIBUTE_DTYPE),
       .shape_rule = cast_shape_rule, .passes_gradient = true,
       .samples = cast_samples);
LINEAR(scale, SCALE, TYPE_FLOAT, 0, (.attributes = ATTRIBUTE_SCALE),
       BROADCASTS, .samples = scale_samples);
CONTRACTS(dropout, "dropout", DROPOUT, DROPOUT, (VALUE("x"), RANDOM_OPERAND(OPERAND_OPTIONAL)),
          (VALUE("d_y"), RANDOM_OPERAND(OPERAND_OPTIONAL)), (GRADIENT("x")), (VALUE("y")),
          (.attributes = ATTRIBUTE_DROPOUT | ATTRIBUTE_SALT, .refine = refine_dropout),
          BROADCASTS, .samples = dropout_samples);

ADDITIVE(add, "add", ADD,
         .providers = SM86T_PROVIDER_RESIDUAL_NORM, .passes_gradient = true, .samples = edge_samples);
ADDITIVE(sub, "subtract", SUB, .samples = broadcast_samples);
BINARY(mul, "multiply", MUL, "a", "b", (), .providers = GATED, .samples = edge_samples);
BINARY(div, "divide", DIV, "a", "b", (), .samples = small_samples);
BINARY(swiglu, "gated-multiply", SWIGLU, "gate", "up", (.providers = GATED),
       .fused_by = GATED, .parts = {{"silu", "gate", "activated"}, {"mul", "activated up", "y"}},
       .samples = samples);

UNARY(exp, EXP, (), .samples = small_samples);
UNARY(log, LOG, (), .samples = small_samples);
UNARY(sqrt, SQRT, (), .samples = small_samples);
UNARY(tanh, TANH, (), .samples = small_samples);
UNARY(sigmoid, SIGMOID, (), .samples = small_samples);
UNARY(relu, RELU, (.providers = EPILOGUE, .activation = SM86T_ACTIVATION_RELU), .samples = samples);
UNARY(gelu, GELU_ERF,
      (.providers = EPILOGUE, .activation = SM86T_ACTIVATION_GELU, .attributes = ATTRIBUTE_GELU),
      .samples = gelu_samples);
UNARY(silu, SILU, (.providers = EPILOGUE | GATED, .activation = SM86T_ACTIVATION_SILU),
      .samples = samples);
/* clang-format on */
