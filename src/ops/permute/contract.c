/* The contract of permute, and the copy that it comes to. */
#include "ops/permute/permute.h"

#include "ops/elementwise/gpu.h"
#include "ops/operand.h"
#include "ops/shapes.h"

#include <string.h>

static sm86t_status check_permutation(sm86t_attributes *attributes, const struct operand *tensor)
{
    static const uint8_t unset[SM86T_MAX_RANK];
    uint8_t *permutation = attributes->permutation;
    bool reverses = memcmp(permutation, unset, sizeof unset) == 0;
    int64_t given[SM86T_MAX_RANK];
    int length = tensor->rank;
    uint32_t named = 0;
    for (int i = 0; i < SM86T_MAX_RANK; i++) {
        if (reverses && i < tensor->rank)
            permutation[i] = (uint8_t)(tensor->rank - 1 - i);
        given[i] = permutation[i];
        if (i < tensor->rank && permutation[i] < tensor->rank)
            named |= 1U << permutation[i];
        else if (i >= tensor->rank && permutation[i])
            length = i + 1;
    }
    REQUIRE(length == tensor->rank && __builtin_popcount(named) == tensor->rank,
            "the attribute permutation is %s, and must name each dimension of %s once",
            shape_text(given, length).text, shape_text(tensor->shape, tensor->rank).text);
    return SM86T_OK;
}

static sm86t_status shape_rule(struct op_problem *problem, sm86t_tensor *result)
{
    const struct operand *given = &problem->inputs[0];
    const uint8_t *permutation = problem->attributes.permutation;
    bool is_backward = problem->contract->is_backward;
    TRY(check_permutation(&problem->attributes, given));
    result->rank = given->rank;
    for (int i = 0; i < given->rank; i++)
        result->shape[is_backward ? permutation[i] : i] =
            given->shape[is_backward ? i : permutation[i]];
    shapes_set_rows_first(&problem->extents, is_backward ? given->shape : result->shape,
                          given->rank);
    return SM86T_OK;
}

bool permute_pass(struct chain_pass *pass, const struct op_problem *problem)
{
    if (!operand_present(problem->outputs) || problem->extents.elements == 0)
        return false;
    bool is_backward = problem->contract->is_backward;
    const struct operand *x = is_backward ? problem->outputs : problem->inputs;
    const struct operand *y = is_backward ? problem->inputs : problem->outputs;
    struct operand x_as_y = *y;
    for (int i = 0; i < x->rank; i++)
        x_as_y.strides[i] = x->strides[problem->attributes.permutation[i]];

    chain_of_copy(&pass->chain, problem, 0, 0);
    walk_begin(&pass->walk, y);
    walk_add(&pass->walk, 0, is_backward ? y : &x_as_y);
    walk_add(&pass->walk, WALK_FIRST_OUTPUT, is_backward ? &x_as_y : y);
    walk_simplify(&pass->walk);
    pass->first_row = 0;
    pass->rows = problem->extents.rows;
    pass->width = problem->extents.width;
    return true;
}

static void plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct chain_pass pass;
    if (permute_pass(&pass, problem))
        gpu_add_chain(planner, problem, &pass);
}

static const struct op_sample samples[] = {
    {"x=2x32x4x64 y=2x4x32x64", {.permutation = {0, 2, 1, 3}}},
    {0},
};

/* The rows of a run may lie anywhere in x, so its pattern is one that does not follow them. */
/* clang-format off */
#define X(name, flags) {name, "X", TYPE_FLOAT, flags, LAYOUT_ANY}
#define Y(name) {name, ".", TYPE_FLOAT, 0, LAYOUT_ANY}

#define PERMUTE \
    .version = 1, \
    .extents = {.rows = '*'}, \
    .attributes = ATTRIBUTE_PERMUTATION, \
    .shape_rule = shape_rule, \
    .plan_gpu = plan_gpu, \
    .cpu = CPU_KERNELS(permute_cpu)
/* clang-format on */

const struct op_contract permute_backward_contract = {
    .name = "permute_backward",
    .op_type = "permute-backward",
    PERMUTE,
    .inputs = {Y("d_y")},
    .outputs = {X("d_x", OPERAND_GRADIENT)},
    .is_backward = true,
};

const struct op_contract permute_contract = {
    .name = "permute",
    .op_type = "permute",
    PERMUTE,
    .inputs = {X("x", 0)},
    .outputs = {Y("y")},
    .backward = &permute_backward_contract,
    .samples = samples,
};
