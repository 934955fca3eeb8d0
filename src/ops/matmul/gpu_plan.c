/* matmul_nt, linear and their gradients, as three layouts of one GEMM. */
#include "ops/matmul/matmul.h"

#include "ops/matmul/gemm.h"

enum {
    RESULT, /* the extras of the plain epilogue */
    BIAS
};

static void add_bias_and_store(struct kb *b, const struct gemm_result *result, int variation)
{
    (void)variation;
    if (tile_present(result->extras[BIAS].format))
        tile_sums_add(b, result->sums, result->extras[BIAS]);
    tile_sums_store(b, result->sums, result->extras[RESULT], result->scratch);
}

struct gemm_request gemm_for_y(int members, int x, int weight, int bias, int y)
{
    return (struct gemm_request){
        .layout = GEMM_NT,
        .members = members,
        .operands[GEMM_LEFT] = {"x", x},
        .operands[GEMM_RIGHT] = {"weight", weight, GEMM_OWN},
        .operands[GEMM_EXTRA + RESULT] = {"y", y, GEMM_OUTPUT | GEMM_OWN},
        .operands[GEMM_EXTRA + BIAS] = {"bias", bias, GEMM_VECTOR | GEMM_OWN},
        .epilogue.finish = add_bias_and_store,
    };
}

struct gemm_request gemm_for_d_x(int members, int d_y, int weight, int d_x)
{
    return (struct gemm_request){
        .layout = GEMM_NN,
        .members = members,
        .operands[GEMM_LEFT] = {"d_y", d_y, GEMM_OWN},
        .operands[GEMM_RIGHT] = {"weight", weight, GEMM_OWN},
        .operands[GEMM_EXTRA + RESULT] = {"d_x", d_x, GEMM_OUTPUT},
        .epilogue.finish = add_bias_and_store,
    };
}

struct gemm_request gemm_for_d_weight(int members, int d_y, int x, int d_weight, int d_bias)
{
    return (struct gemm_request){
        .layout = GEMM_TN,
        .members = members,
        .operands[GEMM_LEFT] = {"d_y", d_y, GEMM_OWN},
        .operands[GEMM_RIGHT] = {"x", x},
        .operands[GEMM_ROW_SUMS] = {"d_bias", d_bias, GEMM_OUTPUT | GEMM_VECTOR | GEMM_OWN},
        .operands[GEMM_EXTRA + RESULT] = {"d_weight", d_weight, GEMM_OUTPUT | GEMM_OWN},
        .epilogue.finish = add_bias_and_store,
    };
}

void matmul_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gemm_request y = gemm_for_y(1, MATMUL_X, MATMUL_WEIGHT, MATMUL_BIAS, MATMUL_Y);
    gemm_add(planner, problem, &y);
}

void matmul_backward_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gemm_request d_x =
        gemm_for_d_x(1, MATMUL_BACKWARD_D_Y, MATMUL_BACKWARD_WEIGHT, MATMUL_D_X);
    struct gemm_request d_weight = gemm_for_d_weight(1, MATMUL_BACKWARD_D_Y, MATMUL_BACKWARD_X,
                                                     MATMUL_D_WEIGHT, MATMUL_D_BIAS);
    gemm_add(planner, problem, &d_x);
    gemm_add(planner, problem, &d_weight);
}
