/* The contracts of sum and mean. Their backward ops are elementwise: each broadcasts d_y. */
#include "ops/contract.h"
#include "ops/operand.h"
#include "ops/reduce/reduce.h"
#include "ops/shapes.h"

enum {
    BACKWARD_D_Y,
    BACKWARD_X
};

static sm86t_status reduced_shape(struct op_problem *problem, const struct operand *x,
                                  sm86t_tensor *y)
{
    sm86t_attributes *attributes = &problem->attributes;
    TRY(attributes_resolve_axes(attributes, x, (1U << x->rank) - 1));
    for (int axis = 0; axis < x->rank; axis++) {
        bool is_summed = attributes->axes >> axis & 1;
        if (!is_summed || attributes->keep_axes)
            y->shape[y->rank++] = is_summed ? 1 : x->shape[axis];
    }
    shapes_set_rows_first(&problem->extents, x->shape, x->rank);
    return SM86T_OK;
}

static sm86t_status forward_rule(struct op_problem *problem, sm86t_tensor *outputs)
{
    outputs->dtype = problem->attributes.dtype;
    return reduced_shape(problem, &problem->inputs[0], outputs);
}

/* It gives d_y the summed axes back, with size 1. */
static sm86t_status backward_rule(struct op_problem *problem, sm86t_tensor *outputs)
{
    const struct operand *x = &problem->inputs[BACKWARD_X];
    struct operand *d_y = &problem->inputs[BACKWARD_D_Y];
    sm86t_tensor y = {0};
    TRY(reduced_shape(problem, x, &y));
    TRY(shapes_require(d_y, "d_y", &y));
    shapes_take(outputs, x);
    if (problem->attributes.keep_axes)
        return SM86T_OK;
    for (int axis = x->rank - 1, old = (int)y.rank; axis >= 0; axis--) {
        bool is_summed = problem->attributes.axes >> axis & 1;
        d_y->shape[axis] = is_summed ? 1 : x->shape[axis];
        d_y->strides[axis] = is_summed ? 1 : d_y->strides[--old];
    }
    d_y->rank = x->rank;
    problem->attributes.keep_axes = 1;
    return SM86T_OK;
}

static const struct op_sample sum_samples[] = {
    {"x=2048x32 y=32", {.axes = SM86T_AXIS(0)}},
    {0},
};
static const struct op_sample mean_samples[] = {
    {"x=24x128 y=24", {.axes = SM86T_AXIS(-1)}},
    {0},
};

/* clang-format off */
#define VALUE(name, shape, flags) {name, shape, TYPE_FLOAT, flags, LAYOUT_ANY}

#define CONTRACTS(op, formula) \
    const struct op_contract op##_backward_contract = { \
        .name = #op "_backward", .op_type = #op "-backward", .version = 1, \
        .inputs = {VALUE("d_y", "Y", 0), VALUE("x", ".", OPERAND_SHAPE_ONLY)}, \
        .outputs = {VALUE("d_x", ".", OPERAND_GRADIENT)}, \
        .extents = {.rows = '*'}, \
        .attributes = ATTRIBUTE_AXES | ATTRIBUTE_KEEP_AXES | ATTRIBUTE_DTYPE, \
        .shape_rule = backward_rule, .is_backward = true, ELEMENTWISE_KERNELS(formula)}; \
    const struct op_contract op##_contract = { \
        .name = #op, .op_type = #op, .version = 1, \
        .inputs = {VALUE("x", ".", 0)}, .outputs = {VALUE("y", "Y", OPERAND_ACCUMULATES)}, \
        .extents = {.rows = '*'}, \
        .attributes = ATTRIBUTE_AXES | ATTRIBUTE_KEEP_AXES | ATTRIBUTE_DTYPE, \
        .shape_rule = forward_rule, .backward = &op##_backward_contract, \
        REDUCE_KERNELS(formula), .samples = op##_samples}
/* clang-format on */

CONTRACTS(sum, ELEMENTWISE_COPY);
CONTRACTS(mean, ELEMENTWISE_SCALE);
