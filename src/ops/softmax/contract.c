/* The contract of softmax. */
#include "ops/contract.h"
#include "ops/operand.h"
#include "ops/shapes.h"
#include "ops/softmax/softmax.h"

static sm86t_status shape_rule(struct op_problem *problem, sm86t_tensor *outputs)
{
    const struct operand *x = &problem->inputs[0];
    if (problem->contract->is_backward &&
        !shapes_are_equal(x, &problem->inputs[SOFTMAX_BACKWARD_Y]))
        return shapes_refuse(problem, SOFTMAX_BACKWARD_D_Y, SOFTMAX_BACKWARD_Y,
                             "they must have the same shape");
    TRY(attributes_resolve_axis(&problem->attributes, x));
    bool is_last = softmax_is_along_rows(problem);
    REQUIRE(!problem->attributes.causal || (is_last && x->rank >= 2),
            "x is %s, but a causal softmax is along the last of two axes or more",
            shape_text(x->shape, x->rank).text);
    shapes_take(outputs, x);

    sm86t_extents *extents = &problem->extents;
    int axis = __builtin_ctz(problem->attributes.axes);
    extents->width = extents->keys = x->shape[axis];
    extents->rows = shape_elements(x->shape, axis - is_last);
    if (is_last)
        extents->queries = axis ? x->shape[axis - 1] : 1;
    else
        extents->queries = shape_elements(x->shape + axis + 1, x->rank - axis - 2);
    return SM86T_OK;
}

static const struct op_sample samples[] = {
    {".=2x4 Q=256 K=256", {.causal = SM86T_CAUSAL_END}},
    {".=2 Q=33 K=47 +d_x"},
    {".=2 Q=3 K=20000", {.causal = SM86T_CAUSAL_START}},
    {".=2 Q=24 K=64", {.axes = SM86T_AXIS(-2)}},
    {0},
};

/* clang-format off */
#define MATRICES(name, flags) {name, ".QK", TYPE_FLOAT, flags}

#define SOFTMAX \
    .version = 1, \
    .providers = SM86T_PROVIDER_ATTENTION, \
    .extents = {.rows = '.'}, \
    .attributes = ATTRIBUTE_CAUSAL | ATTRIBUTE_AXES, \
    .shape_rule = shape_rule
/* clang-format on */

const struct op_contract softmax_backward_contract = {
    .name = "softmax_backward",
    .op_type = "softmax-backward",
    SOFTMAX,
    .inputs = {MATRICES("d_y", 0), MATRICES("y", 0)},
    .outputs = {MATRICES("d_x", OPERAND_GRADIENT)},
    .is_backward = true,
    .plan_gpu = softmax_backward_plan_gpu,
    .cpu = CPU_KERNELS(softmax_backward_cpu),
};

const struct op_contract softmax_contract = {
    .name = "softmax",
    .op_type = "softmax",
    SOFTMAX,
    .inputs = {MATRICES("x", 0)},
    .outputs = {MATRICES("y", 0)},
    .backward = &softmax_backward_contract,
    .plan_gpu = softmax_plan_gpu,
    .cpu = CPU_KERNELS(softmax_cpu),
    .samples = samples,
};
