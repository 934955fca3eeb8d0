/* How an op family says that cuBLASLt can serve it.
 *
 * The op is a list of stages, and each stage a list of routes, the best first. A route is at most
 * one cuBLASLt product, with ops of ours around it. cuBLASLt may refuse a product when the plan is
 * prepared or when it runs, and then the stage takes its next route. So what comes before a route's
 * product may write only scratch. If no product is left, the op's own kernels serve it whole.
 *
 * Errors are kept until planning ends, so a family checks nothing. */
#ifndef OPS_ROUTES_ROUTES_H
#define OPS_ROUTES_ROUTES_H

#include "ops/gpu.h"
#include "runtime/cublaslt.h"

enum place_kind {
    PLACE_NONE,
    PLACE_INPUT,
    PLACE_OUTPUT,
    PLACE_SCRATCH
};

/* An operand of the op, or its stage's scratch, seen as a matrix. A rank of 1 makes it a vector of
 * `width`, or if that is 0, of `rows`. */
struct place {
    enum place_kind kind;
    int index;
    sm86t_dtype dtype;
    int rank;
    int64_t rows, width, row_stride;
    int alignment;
    bool accumulate;
};

/* An operand that was left out gives PLACE_NONE. */
struct place place_input(const struct op_problem *problem, int index);
struct place place_output(const struct op_problem *problem, int index);

/* Dense. There is one scratch, which lasts for a route. */
struct place place_scratch(sm86t_dtype dtype, int64_t rows, int64_t width);

/* The three row-major products of a layer. */
enum product_form {
    PRODUCT_FORWARD,  /* result [M, N] = left [M, K] right [N, K]^T */
    PRODUCT_D_X,      /* result [M, K] = left [M, N] right [N, K] */
    PRODUCT_D_WEIGHT, /* result [N, K] = left [M, N]^T right [M, K] */
};

struct route_product {
    enum product_form form;
    struct place left, right, result;
    enum lt_epilogue epilogue;
    struct place bias, aux;
};

enum {
    ROUTE_OP_OPERANDS = 5
};

struct route_op {
    const char *contract;
    struct place inputs[ROUTE_OP_OPERANDS];
    struct place outputs[ROUTE_OP_OPERANDS];
    sm86t_attributes attributes;
    bool may_use_cublaslt; /* it is planned with routes of its own */
};

void router_stage(struct router *router);

/* Starts the stage's next route, which the calls after it add to. */
void router_route(struct router *router);
void router_product(struct router *router, const struct route_product *product);
void router_op(struct router *router, const struct route_op *op);

/* Says why the route that was started cannot be taken, unless `rule` holds. */
void router_require(struct router *router, bool rule, const char *reason);

/* Why cuBLASLt has no epilogue for an activation; NULL if it has, or if that is 0. */
const char *lt_activation_objection(uint32_t activation, uint32_t gelu_form);

#endif
