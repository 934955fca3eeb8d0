/* The contract of top_k. */
#include "ops/contract.h"
#include "ops/shapes.h"
#include "ops/top_k/top_k.h"

#include <inttypes.h>

static sm86t_status shape_rule(struct op_problem *problem, sm86t_tensor *outputs)
{
    const struct operand *x = &problem->inputs[TOP_K_X];
    TRY(shapes_bind_inputs(problem));
    problem->extents.rows = x->rows;
    problem->extents.width = x->width;
    problem->extents.depth = problem->attributes.count;
    for (int i = TOP_K_VALUES; i <= TOP_K_INDICES; i++) {
        shapes_take(&outputs[i], x);
        outputs[i].shape[x->rank - 1] = problem->attributes.count;
    }
    return SM86T_OK;
}

static sm86t_status refine(struct op_problem *problem)
{
    REQUIRE(problem->extents.depth >= 1 && problem->extents.depth <= problem->extents.width,
            "%" PRId64 " elements cannot be chosen from a row of %" PRId64, problem->extents.depth,
            problem->extents.width);
    return SM86T_OK;
}

static const struct op_sample samples[] = {
    {".=96 V=64 K=2", {.count = 2}},
    {0},
};

/* clang-format off */
#define INDICES {"indices", ".K", TYPE_INDEX, 0, LAYOUT_DENSE}

#define TOP_K \
    .version = 1, \
    .extents = {.rows = '.', .width = 'V', .depth = 'K'}, \
    .attributes = ATTRIBUTE_COUNT, \
    .refine = refine
/* clang-format on */

const struct op_contract top_k_backward_contract = {
    .name = "top_k_backward",
    .op_type = "top-k-backward",
    TOP_K,
    .inputs = {{"d_values", ".K", TYPE_FLOAT},
               {"x", ".V", TYPE_FLOAT, OPERAND_SHAPE_ONLY},
               INDICES},
    .outputs = {{"d_x", ".V", TYPE_FLOAT, OPERAND_GRADIENT}},
    .is_backward = true,
    .plan_gpu = top_k_backward_plan_gpu,
    .cpu = CPU_KERNELS(top_k_backward_cpu),
};

const struct op_contract top_k_contract = {
    .name = "top_k",
    .op_type = "top-k",
    TOP_K,
    .inputs = {{"x", ".V", TYPE_FLOAT}},
    .outputs = {{"values", ".K", TYPE_FLOAT}, INDICES},
    .shape_rule = shape_rule,
    .backward = &top_k_backward_contract,
    .plan_gpu = top_k_plan_gpu,
    .cpu = CPU_KERNELS(top_k_cpu),
    .samples = samples,
};
