/* Products with an activation through cuBLASLt: as its epilogue, or else as their two parts. */
#include "ops/projection/projection.h"
#include "ops/routes/routes.h"

#include <limits.h>

enum {
    AUX_MULTIPLE = 8,    /* of elements, in the row stride of GELU's saved input */
    MASK_MULTIPLE = 128, /* of bits, in the row stride of ReLU's mask */
};

static const struct {
    const char *forward, *backward;
} activations[] = {
    [SM86T_ACTIVATION_RELU] = {"relu", "relu_backward"},
    [SM86T_ACTIVATION_GELU] = {"gelu", "gelu_backward"},
    [SM86T_ACTIVATION_SILU] = {"silu", "silu_backward"},
};

static bool is_relu(const struct op_problem *problem)
{
    return problem->attributes.activation == SM86T_ACTIVATION_RELU;
}

static void require_epilogue(struct router *router, const struct op_problem *problem)
{
    const char *objection =
        lt_activation_objection(problem->attributes.activation, problem->attributes.gelu_form);
    router_require(router, !objection, objection);
}

static void require_gelu_aux(struct router *router, struct place pre, struct place result)
{
    router_require(
        router, pre.dtype == result.dtype && pre.row_stride % AUX_MULTIPLE == 0,
        "GELU's input must have the result's type, and a row stride that is a multiple of 8");
}

void linear_activation_plan_cublaslt(struct router *router, const struct op_problem *problem)
{
    static const enum lt_epilogue epilogues[][2] = {
        {LT_GELU, LT_GELU_BIAS}, {LT_GELU_AUX, LT_GELU_AUX_BIAS}, {LT_RELU, LT_RELU_BIAS}};
    struct place x = place_input(problem, PROJECTION_X);
    struct place weight = place_input(problem, PROJECTION_FIRST_WEIGHT);
    struct place bias = place_input(problem, PROJECTION_FIRST_WEIGHT + 1);
    struct place y = place_output(problem, PROJECTION_Y);
    struct place pre = place_output(problem, PROJECTION_FIRST_PRE);

    router_route(router);
    require_epilogue(router, problem);
    if (pre.kind) {
        router_require(router, !is_relu(problem),
                       "cuBLASLt's ReLU saves a mask, and not its input");
        require_gelu_aux(router, pre, y);
    }
    enum lt_epilogue epilogue =
        epilogues[is_relu(problem) ? 2 : pre.kind != PLACE_NONE][bias.kind != PLACE_NONE];
    router_product(router,
                   &(struct route_product){PRODUCT_FORWARD, x, weight, y, epilogue, bias, pre});

    if (!pre.kind)
        pre = place_scratch(x.dtype, y.rows, y.width);
    router_route(router);
    router_op(router, &(struct route_op){bias.kind ? "linear" : "matmul_nt",
                                         {x, weight, bias},
                                         {pre},
                                         .may_use_cublaslt = true});
    router_op(router, &(struct route_op){activations[problem->attributes.activation].forward,
                                         {pre},
                                         {y},
                                         {.gelu_form = problem->attributes.gelu_form}});
}

/* Packing the mask reads `pre` once, where a separate ReLU would also read and write d_pre. */
static struct place pack_mask(struct router *router, struct place pre)
{
    router_require(router, pre.width % MASK_MULTIPLE == 0 && pre.row_stride == pre.width,
                   "ReLU's mask needs dense rows whose width is a multiple of 128");
    struct place mask = place_scratch(SM86T_U8, pre.rows, pre.width / CHAR_BIT);
    struct place bytes = mask;
    bytes.rank = 1;
    bytes.rows = mask.rows * mask.width;
    bytes.width = 0;
    pre.rows = bytes.rows;
    pre.width = CHAR_BIT;
    pre.row_stride = CHAR_BIT;
    router_op(router, &(struct route_op){"pack_signs", {pre}, {bytes}});
    return mask;
}

void activation_linear_backward_plan_cublaslt(struct router *router,
                                              const struct op_problem *problem)
{
    struct place d_y = place_input(problem, FOLDED_D_Y);
    struct place x = place_input(problem, FOLDED_X);
    struct place weight = place_input(problem, FOLDED_WEIGHT);
    struct place pre = place_input(problem, FOLDED_FIRST_PRE);
    struct place d_pre = place_output(problem, 0);
    struct place d_weight = place_output(problem, 1);
    struct place d_bias = place_output(problem, 2);

    if (d_pre.kind) {
        router_route(router);
        require_epilogue(router, problem);
        router_require(router, !d_pre.accumulate,
                       "cuBLASLt would apply the derivative to what it adds to");
        if (!is_relu(problem))
            require_gelu_aux(router, pre, d_pre);
        struct place aux = is_relu(problem) ? pack_mask(router, pre) : pre;
        router_product(router,
                       &(struct route_product){PRODUCT_D_X, d_y, weight, d_pre,
                                               is_relu(problem) ? LT_DRELU : LT_DGELU, .aux = aux});

        struct place d_x = place_scratch(x.dtype, x.rows, x.width);
        router_route(router);
        router_op(router,
                  &(struct route_op){
                      "linear_backward", {d_y, x, weight}, {d_x}, .may_use_cublaslt = true});
        router_op(router, &(struct route_op){activations[problem->attributes.activation].backward,
                                             {d_x, pre},
                                             {d_pre},
                                             {.gelu_form = problem->attributes.gelu_form}});
    }
    if (d_weight.kind || d_bias.kind) {
        router_stage(router);
        router_route(router);
        router_op(router, &(struct route_op){"linear_backward",
                                             {d_y, x, weight},
                                             {{PLACE_NONE}, d_weight, d_bias},
                                             .may_use_cublaslt = true});
    }
}
