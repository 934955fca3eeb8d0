/* Fused products: groups that share their x, and products with an activation on one side. */
#ifndef OPS_PROJECTION_PROJECTION_H
#define OPS_PROJECTION_PROJECTION_H

#include "ops/cpu.h"
#include "ops/elementwise/elementwise.h"
#include "ops/gpu.h"

/* Extents: rows is M, depth is K, and width is the first weight's N. Any size may be 0. */

route_function linear_activation_plan_cublaslt;
route_function activation_linear_backward_plan_cublaslt;

/* The weights of an op: 3 in a QKV group, 2 in a gated pair, and otherwise 1. */
int projection_count(const struct op_problem *problem);

/* The forward ops take x, the weights and then the biases. All but qkv_projection give y, and then
 * the products from which it was made. */
enum {
    PROJECTION_X,
    PROJECTION_FIRST_WEIGHT,
    PROJECTION_RESIDUAL = PROJECTION_FIRST_WEIGHT + 2 /* of linear_residual, after its bias */
};
enum {
    PROJECTION_Y,
    PROJECTION_FIRST_PRE
};

/* qkv_projection_backward and gate_up_backward take each product's gradient, x and then the
 * weights. They give d_x, the weights' gradients and then the biases'. */
enum {
    PROJECTION_D_X,
    PROJECTION_FIRST_D_WEIGHT
};

/* swiglu_linear_backward and activation_linear_backward take what linear_backward does, and then
 * (gate, up) or (pre). They give the gradients of those, and then d_weight and d_bias. */
enum {
    FOLDED_D_Y,
    FOLDED_X,
    FOLDED_WEIGHT,
    FOLDED_FIRST_PRE
};

/* 2 for swiglu_linear_backward, and 1 for activation_linear_backward. */
int projection_pre_count(const struct op_problem *problem);

/* The activation of an op that has one; of a backward op, its gradient. */
enum elementwise_formula projection_formula(const struct op_problem *problem);

gpu_plan_function projection_group_plan_gpu;
gpu_plan_function projection_group_backward_plan_gpu;
gpu_plan_function projection_activated_plan_gpu;
gpu_plan_function projection_residual_plan_gpu;
gpu_plan_function projection_folded_plan_gpu;
CPU_DECLARE(projection_group_cpu);
CPU_DECLARE(projection_group_backward_cpu);
CPU_DECLARE(projection_activated_cpu);
CPU_DECLARE(projection_residual_cpu);
CPU_DECLARE(projection_folded_cpu);

#endif
