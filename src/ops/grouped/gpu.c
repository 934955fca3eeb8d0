/* Grouped products are the GEMM's three layouts, with groups: see matmul/gpu_groups.c. */
#include "ops/grouped/grouped.h"

#include "ops/matmul/gemm.h"

enum {
    NO_BIAS = OP_MAX_OUTPUTS - 1 /* an input or output that these ops do not have */
};

static void add_grouped(struct gpu_planner *planner, const struct op_problem *problem,
                        struct gemm_request gemm, int counts)
{
    gemm.groups = (struct gemm_groups){problem->inputs[counts].dtype, counts};
    gemm_add(planner, problem, &gemm);
}

void grouped_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    add_grouped(planner, problem, gemm_for_y(1, GROUPED_X, GROUPED_WEIGHT, NO_BIAS, GROUPED_Y),
                GROUPED_COUNTS);
}

void grouped_backward_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gemm_request d_x =
        gemm_for_d_x(1, GROUPED_BACKWARD_D_Y, GROUPED_BACKWARD_WEIGHT, GROUPED_D_X);
    struct gemm_request d_weight =
        gemm_for_d_weight(1, GROUPED_BACKWARD_D_Y, GROUPED_BACKWARD_X, GROUPED_D_WEIGHT, NO_BIAS);
    add_grouped(planner, problem, d_x, GROUPED_BACKWARD_COUNTS);
    add_grouped(planner, problem, d_weight, GROUPED_BACKWARD_COUNTS);
}
