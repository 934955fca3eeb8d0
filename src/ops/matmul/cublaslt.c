/* Products through cuBLASLt: with its epilogue, else plain and then our kernel, else our GEMM. */
#include "ops/matmul/matmul.h"
#include "ops/routes/routes.h"

/* The sums wait in FP32, so that y is rounded only once. */
static void route_through_sums(struct router *router, struct route_product product)
{
    struct place y = product.result;
    struct place sums = place_scratch(SM86T_F32, y.rows, y.width);
    struct place bias = product.bias;
    bias.rank = 2;
    bias.rows = y.rows;
    bias.row_stride = 0;

    router_route(router);
    router_product(router,
                   &(struct route_product){PRODUCT_FORWARD, product.left, product.right, sums});
    router_op(router, &(struct route_op){"add", {sums, bias}, {y.accumulate ? sums : y}});
    if (y.accumulate)
        router_op(router, &(struct route_op){"copy", {sums}, {y}});
}

void matmul_plan_cublaslt(struct router *router, const struct op_problem *problem)
{
    struct place x = place_input(problem, MATMUL_X);
    struct place weight = place_input(problem, MATMUL_WEIGHT);
    struct place bias = place_input(problem, MATMUL_BIAS);
    struct place y = place_output(problem, MATMUL_Y);
    struct route_product product = {
        PRODUCT_FORWARD, x, weight, y, bias.kind ? LT_BIAS : LT_DEFAULT, bias};

    router_route(router);
    router_product(router, &product);
    if (bias.kind)
        route_through_sums(router, product);
    router_route(router);
    router_op(router,
              &(struct route_op){bias.kind ? "linear" : "matmul_nt", {x, weight, bias}, {y}});
}

void matmul_backward_plan_cublaslt(struct router *router, const struct op_problem *problem)
{
    struct place d_y = place_input(problem, MATMUL_BACKWARD_D_Y);
    struct place x = place_input(problem, MATMUL_BACKWARD_X);
    struct place weight = place_input(problem, MATMUL_BACKWARD_WEIGHT);
    struct place d_x = place_output(problem, MATMUL_D_X);
    struct place d_weight = place_output(problem, MATMUL_D_WEIGHT);
    struct place d_bias = place_output(problem, MATMUL_D_BIAS);
    const struct route_op own = {"linear_backward", {d_y, x, weight}};

    if (d_x.kind) {
        struct route_op own_d_x = own;
        own_d_x.outputs[MATMUL_D_X] = d_x;
        router_route(router);
        router_product(router, &(struct route_product){PRODUCT_D_X, d_y, weight, d_x});
        router_route(router);
        router_op(router, &own_d_x);
    }

    router_stage(router);
    struct route_op own_parameters = own;
    own_parameters.outputs[MATMUL_D_BIAS] = d_bias;
    if (d_weight.kind && d_bias.kind) {
        router_route(router);
        router_require(router, !d_bias.accumulate,
                       "cuBLASLt overwrites a bias gradient, and cannot add to one");
        router_product(
            router, &(struct route_product){PRODUCT_D_WEIGHT, d_y, x, d_weight, LT_BGRADB, d_bias});
    }
    if (d_weight.kind) {
        router_route(router);
        router_product(router, &(struct route_product){PRODUCT_D_WEIGHT, d_y, x, d_weight});
        if (d_bias.kind)
            router_op(router, &own_parameters);
    }
    if (d_weight.kind || d_bias.kind) {
        own_parameters.outputs[MATMUL_D_WEIGHT] = d_weight;
        router_route(router);
        router_op(router, &own_parameters);
    }
}
