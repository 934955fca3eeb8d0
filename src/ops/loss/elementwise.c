/* The contracts of the losses that are sums of an elementwise formula. */
#include "ops/contract.h"
#include "ops/operand.h"
#include "ops/reduce/reduce.h"
#include "ops/shapes.h"

/* They do not broadcast: [N, 1] against [N] is a mistake, which would otherwise train quietly. */
static sm86t_status compare_shapes(struct op_problem *problem, int first)
{
    const struct operand *prediction = &problem->inputs[first];
    if (!shapes_are_equal(prediction, prediction + 1))
        return shapes_refuse(problem, first, first + 1, "a loss needs them to have the same shape");
    problem->extents.rows = prediction->rows;
    problem->extents.width = prediction->width;
    return SM86T_OK;
}

static sm86t_status forward_rule(struct op_problem *problem, sm86t_tensor *outputs)
{
    (void)outputs; /* both are scalars */
    return compare_shapes(problem, 0);
}

static sm86t_status backward_rule(struct op_problem *problem, sm86t_tensor *outputs)
{
    TRY(shapes_require(&problem->inputs[0], "d_sum", &(sm86t_tensor){0}));
    shapes_take(&outputs[0], &problem->inputs[1]);
    outputs[1] = outputs[0];
    return compare_shapes(problem, 1);
}

static const struct op_sample samples[] = {{".=24x128"}, {0}};

/* clang-format off */
#define VALUE(name, flags) {name, ".", TYPE_FLOAT, OPERAND_IN_PLACE | (flags), LAYOUT_ANY}

#define CONTRACTS(op, type, formula, first, groups) \
    const struct op_contract op##_backward_contract = { \
        .name = #op "_backward", .op_type = type "-backward", .version = 1, \
        .inputs = {{"d_sum", "", TYPE_F32}, VALUE(first, 0), VALUE("target", 0)}, \
        .outputs = {VALUE("d_" first, OPERAND_GRADIENT), VALUE("d_target", OPERAND_GRADIENT)}, \
        .extents = {.rows = '*'}, .attributes = (groups), .shape_rule = backward_rule, \
        .is_backward = true, ELEMENTWISE_KERNELS(formula##_BACKWARD)}; \
    const struct op_contract op##_contract = { \
        .name = #op, .op_type = (type), .version = 1, \
        .inputs = {VALUE(first, 0), VALUE("target", 0)}, \
        .outputs = {{"sum", "", TYPE_F32, OPERAND_ACCUMULATES}, \
                    {"count", "", TYPE_I64, OPERAND_OPTIONAL | OPERAND_ACCUMULATES}}, \
        .extents = {.rows = '*'}, .attributes = (groups), .shape_rule = forward_rule, \
        .backward = &op##_backward_contract, REDUCE_KERNELS(formula), .samples = samples}
/* clang-format on */

CONTRACTS(mse, "mse", ELEMENTWISE_MSE, "prediction", 0);
CONTRACTS(huber, "huber", ELEMENTWISE_HUBER, "prediction", ATTRIBUTE_DELTA);
CONTRACTS(binary_cross_entropy, "binary-cross-entropy", ELEMENTWISE_BINARY_CROSS_ENTROPY, "logits",
          0);
