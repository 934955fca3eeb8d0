/* The fused products, as groups and epilogues of the emitted GEMM. */
#include "ops/projection/projection.h"

#include "ops/elementwise/gpu.h"
#include "ops/matmul/gemm.h"
#include "ops/tile/map.h"

/* The extras of the epilogues. */
enum {
    ACTIVATED_Y,
    ACTIVATED_PRE,
    ACTIVATED_BIAS = ACTIVATED_PRE + GEMM_PAIR,
    ACTIVATED_RESIDUAL = ACTIVATED_BIAS + 1 /* where a second weight's bias would be */
};
enum {
    FOLDED_D_PRE,
    FOLDED_PRE = FOLDED_D_PRE + GEMM_PAIR
};

/* Of the parameters that belong to each input of an activation, by how many it has. */
static const struct names {
    const char *weight;
    const char *bias;
    const char *pre;
    const char *d_pre;
} names[][GEMM_PAIR] = {
    [1] = {{"weight", "bias", "pre", "d_pre"}},
    [GEMM_PAIR] = {{"gate_weight", "gate_bias", "gate", "d_gate"},
                   {"up_weight", "up_bias", "up", "d_up"}},
};

static int pre_count(enum elementwise_formula formula)
{
    return formula == ELEMENTWISE_SWIGLU || formula == ELEMENTWISE_SWIGLU_BACKWARD ? GEMM_PAIR : 1;
}

/* ---- Groups ---- */

void projection_group_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    int count = projection_count(problem);
    struct gemm_request y = gemm_for_y(count, PROJECTION_X, PROJECTION_FIRST_WEIGHT,
                                       PROJECTION_FIRST_WEIGHT + count, PROJECTION_Y);
    gemm_add(planner, problem, &y);
}

void projection_group_backward_plan_gpu(struct gpu_planner *planner,
                                        const struct op_problem *problem)
{
    int count = projection_count(problem);
    int first_d_y = 0;
    int x = first_d_y + count;
    struct gemm_request d_x = gemm_for_d_x(count, first_d_y, x + 1, PROJECTION_D_X);
    struct gemm_request d_weight = gemm_for_d_weight(count, first_d_y, x, PROJECTION_FIRST_D_WEIGHT,
                                                     PROJECTION_FIRST_D_WEIGHT + count);
    gemm_add(planner, problem, &d_x);
    gemm_add(planner, problem, &d_weight);
}

/* ---- An activation or a residual after a product ---- */

static void activate(struct kb *b, int formula, const kb_val *in, kb_val *out)
{
    elementwise_apply(b, formula, in, &out[ACTIVATED_Y]);
    for (int i = 0; i < pre_count(formula); i++)
        out[ACTIVATED_PRE + i] = in[i];
}

static void finish_activated(struct kb *b, const struct gemm_result *result, int formula)
{
    int count = pre_count(formula);
    for (int i = 0; i < count; i++)
        if (tile_present(result->extras[ACTIVATED_BIAS + i].format))
            tile_sums_add(b, &result->sums[i], result->extras[ACTIVATED_BIAS + i]);
    struct tile_map map = {
        .sums = result->sums,
        .sums_count = count,
        .dtype = result->dtype,
        .inputs = &result->extras[ACTIVATED_RESIDUAL],
        .input_count = formula == ELEMENTWISE_ADD,
        .outputs = &result->extras[ACTIVATED_Y],
        .output_count = ACTIVATED_PRE + count,
        .apply = activate,
        .variation = formula,
    };
    tile_map_run(b, &map, result->scratch);
}

static struct gemm_request activated_request(enum elementwise_formula formula)
{
    int count = pre_count(formula);
    struct gemm_request gemm = {
        .layout = GEMM_NT,
        .members = 1,
        .operands[GEMM_LEFT] = {"x", PROJECTION_X},
        .operands[GEMM_EXTRA + ACTIVATED_Y] = {"y", PROJECTION_Y, GEMM_OUTPUT},
        .epilogue = {elementwise_formula_name(formula), finish_activated, formula,
                     .needs_scratch = true},
    };
    struct gemm_operand *extras = &gemm.operands[GEMM_EXTRA];
    for (int i = 0; i < count; i++) {
        int weight = PROJECTION_FIRST_WEIGHT + i;
        gemm.operands[GEMM_RIGHT + i] = (struct gemm_operand){names[count][i].weight, weight};
        extras[ACTIVATED_BIAS + i] =
            (struct gemm_operand){names[count][i].bias, weight + count, GEMM_VECTOR};
        extras[ACTIVATED_PRE + i] =
            (struct gemm_operand){names[count][i].pre, PROJECTION_FIRST_PRE + i, GEMM_OUTPUT};
    }
    return gemm;
}

void projection_activated_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gemm_request gemm = activated_request(projection_formula(problem));
    gemm_add(planner, problem, &gemm);
}

void projection_residual_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gemm_request gemm = activated_request(ELEMENTWISE_ADD);
    gemm.epilogue.name = "residual";
    gemm.operands[GEMM_EXTRA + ACTIVATED_RESIDUAL] =
        (struct gemm_operand){"residual", PROJECTION_RESIDUAL};
    gemm_add(planner, problem, &gemm);
}

/* ---- The gradient of an activation before a product ---- */

static void differentiate(struct kb *b, int formula, const kb_val *in, kb_val *out)
{
    elementwise_apply(b, formula, in, out);
}

static void finish_folded(struct kb *b, const struct gemm_result *result, int formula)
{
    struct tile_map map = {
        .sums = result->sums,
        .sums_count = 1,
        .dtype = result->dtype,
        .inputs = &result->extras[FOLDED_PRE],
        .input_count = pre_count(formula),
        .outputs = &result->extras[FOLDED_D_PRE],
        .output_count = pre_count(formula),
        .apply = differentiate,
        .variation = formula,
    };
    tile_map_run(b, &map, result->scratch);
}

void projection_folded_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    enum elementwise_formula formula = projection_formula(problem);
    int count = pre_count(formula);
    struct gemm_request d_pre = {
        .layout = GEMM_NN,
        .members = 1,
        .operands[GEMM_LEFT] = {"d_y", FOLDED_D_Y},
        .operands[GEMM_RIGHT] = {"weight", FOLDED_WEIGHT},
        .epilogue = {elementwise_formula_name(formula), finish_folded, formula,
                     .needs_scratch = true},
    };
    struct gemm_operand *extras = &d_pre.operands[GEMM_EXTRA];
    for (int i = 0; i < count; i++) {
        extras[FOLDED_PRE + i] = (struct gemm_operand){names[count][i].pre, FOLDED_FIRST_PRE + i};
        extras[FOLDED_D_PRE + i] = (struct gemm_operand){names[count][i].d_pre, i, GEMM_OUTPUT};
    }
    struct gemm_request d_weight = gemm_for_d_weight(1, FOLDED_D_Y, FOLDED_X, count, count + 1);
    gemm_add(planner, problem, &d_pre);
    gemm_add(planner, problem, &d_weight);
}
