/* Collecting a plan's routes from the op's family. */
#include "base/memory.h"
#include "base/numbers.h"
#include "ops/routes/routing.h"

#include <limits.h>
#include <stdio.h>

struct router {
    const sm86t_plan *plan;
    struct routing *routing;
    int stage;
    sm86t_status status; /* the first failure that is more than a route's objection */
};

static struct place place_of(enum place_kind kind, int index, const struct operand *operand,
                             const struct operand_rule *rule)
{
    if (!operand_present(operand))
        return (struct place){0};
    bool is_vector = strlen(rule->shape) == 1;
    return (struct place){kind,
                          index,
                          operand->dtype,
                          is_vector ? 1 : 2,
                          operand->rows,
                          operand->width,
                          operand->row_stride,
                          operand->alignment,
                          operand->accumulate};
}

struct place place_input(const struct op_problem *problem, int index)
{
    return place_of(PLACE_INPUT, index, &problem->inputs[index], &problem->contract->inputs[index]);
}

struct place place_output(const struct op_problem *problem, int index)
{
    return place_of(PLACE_OUTPUT, index, &problem->outputs[index],
                    &problem->contract->outputs[index]);
}

struct place place_scratch(sm86t_dtype dtype, int64_t rows, int64_t width)
{
    int64_t offsets = width * sm86t_dtype_bytes(dtype) | OP_VECTOR_BYTES;
    return (struct place){PLACE_SCRATCH, 0,     dtype, 2,
                          rows,          width, width, (int)(offsets & -offsets)};
}

static struct route *current(const struct router *router)
{
    return &router->routing->routes[router->routing->count - 1];
}

void router_stage(struct router *router)
{
    router->stage++;
}

void router_route(struct router *router)
{
    router->routing->routes[router->routing->count++].stage = router->stage;
}

void router_require(struct router *router, bool rule, const char *reason)
{
    struct route *route = current(router);
    if (!rule && !route->objection[0])
        snprintf(route->objection, sizeof route->objection, "%s", reason);
}

static void reserve(struct router *router, const struct place *places, int count, size_t step_bytes)
{
    struct routing *routing = router->routing;
    for (int i = 0; i < count; i++) {
        int64_t bytes =
            places[i].rows * max_i64(places[i].width, 1) * sm86t_dtype_bytes(places[i].dtype);
        if (places[i].kind == PLACE_SCRATCH)
            routing->scratch_bytes =
                max_i64((int64_t)routing->scratch_bytes, round_up(bytes, MEMORY_ALIGNMENT));
    }
    routing->step_bytes = max_i64((int64_t)routing->step_bytes, (int64_t)step_bytes);
}

static void check_product(struct router *router, const struct route_product *product)
{
    sm86t_dtype result = product->result.dtype;
    router_require(router, result == product->left.dtype || result == SM86T_F32,
                   "cuBLASLt gives only the type of its inputs, or f32");
    router_require(router, !product->bias.kind || product->bias.dtype == result,
                   "cuBLASLt's bias and bias gradient must have the type of its result");
    const struct place *matrices[] = {&product->left, &product->right, &product->result,
                                      &product->aux};
    for (size_t i = 0; i < COUNT_OF(matrices); i++)
        router_require(router,
                       matrices[i]->row_stride >= matrices[i]->width &&
                           matrices[i]->row_stride <= INT32_MAX,
                       "cuBLASLt needs a row stride from the width up to 2^31");
}

/* cuBLASLt's epilogues need column order, in which a row-major result is its own transpose. So the
 * factors change places: A is the right one, and B the left. */
void router_product(struct router *router, const struct route_product *product)
{
    struct route *route = current(router);
    bool is_d_weight = product->form == PRODUCT_D_WEIGHT;
    route->has_product = true;
    route->ops_before_product = route->op_count;
    route->form = product->form;
    route->places[LT_A] = product->right;
    route->places[LT_B] = product->left;
    route->places[LT_D] = product->result;
    route->places[LT_BIAS_VECTOR] = product->bias;
    route->places[LT_AUX] = product->aux;
    route->product = (struct lt_product){
        .m = product->result.width,
        .n = product->result.rows,
        .k = is_d_weight ? product->left.rows : product->left.width,
        .transpose_a = product->form == PRODUCT_FORWARD,
        .transpose_b = is_d_weight,
        .accumulate = product->result.accumulate,
        .allows_tf32 = product->left.dtype == SM86T_F32 &&
                       (router->plan->request.policy.allowed & SM86T_ALLOW_TF32),
        .input_type = product->left.dtype,
        .output_type = product->result.dtype,
        .epilogue = product->epilogue ? product->epilogue : LT_DEFAULT,
    };
    for (int i = 0; i < LT_OPERANDS; i++) {
        route->product.leading[i] = route->places[i].row_stride;
        route->product.alignment[i] = route->places[i].alignment;
    }
    if (product->epilogue == LT_DRELU)
        route->product.leading[LT_AUX] *= CHAR_BIT;
    check_product(router, product);
    if (!route->objection[0])
        reserve(router, route->places, LT_OPERANDS, lt_workspace_bytes(&router->plan->target));
}

/* Only as many as the last that is there. Their `data` stands for their alignment. */
static uint32_t list_tensors(const struct place *places, sm86t_tensor *tensors,
                             const sm86t_tensor **list)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < ROUTE_OP_OPERANDS; i++) {
        const struct place *place = &places[i];
        tensors[i] = (sm86t_tensor){sizeof(sm86t_tensor), place->dtype,
                                    (void *)(uintptr_t)place->alignment, place->rank};
        if (place->rank == 1) {
            tensors[i].shape[0] = place->width ? place->width : place->rows;
        } else {
            tensors[i].flags = SM86T_TENSOR_STRIDED;
            memcpy(tensors[i].shape, (int64_t[]){place->rows, place->width}, 2 * sizeof(int64_t));
            memcpy(tensors[i].strides, (int64_t[]){place->row_stride, 1}, 2 * sizeof(int64_t));
        }
        list[i] = place->kind ? &tensors[i] : NULL;
        count = place->kind ? i + 1 : count;
    }
    return count;
}

static sm86t_status plan_op(const sm86t_plan *parent, struct routed_op *routed)
{
    sm86t_tensor inputs[ROUTE_OP_OPERANDS];
    sm86t_tensor outputs[ROUTE_OP_OPERANDS];
    const sm86t_tensor *input_list[ROUTE_OP_OPERANDS];
    const sm86t_tensor *output_list[ROUTE_OP_OPERANDS];
    sm86t_policy policy = parent->request.policy;
    if (!routed->op.may_use_cublaslt)
        policy.forbidden_backends |= SM86T_BACKEND_CUBLASLT;
    routed->op.attributes.size = sizeof routed->op.attributes;
    sm86t_op op = {
        .size = sizeof op,
        .contract = routed->op.contract,
        .input_count = list_tensors(routed->op.inputs, inputs, input_list),
        .output_count = list_tensors(routed->op.outputs, outputs, output_list),
        .inputs = input_list,
        .outputs = output_list,
        .attributes = &routed->op.attributes,
        .policy = &policy,
    };
    for (uint32_t i = 0; i < op.output_count; i++)
        op.accumulate |= (uint32_t)routed->op.outputs[i].accumulate << i;
    struct op_request request;
    TRY(op_check(&request, &op, NULL));
    return plan_create_within(parent, &routed->plan, &request);
}

void router_op(struct router *router, const struct route_op *op)
{
    struct route *route = current(router);
    if (router->status != SM86T_OK || route->objection[0])
        return;
    struct routed_op *routed = &route->ops[route->op_count];
    routed->op = *op;
    sm86t_status status = plan_op(router->plan, routed);
    if (status == SM86T_OK) {
        route->op_count++;
        reserve(router, op->outputs, ROUTE_OP_OPERANDS, routed->plan->workspace_bytes);
    } else if (status == SM86T_ERROR_UNSUPPORTED) {
        router_require(router, false, sm86t_last_error());
    } else {
        router->status = status;
    }
}

sm86t_status routing_create(struct routing **out, const sm86t_plan *plan)
{
    struct router router = {plan, MEMORY_NEW(struct routing, 1)};
    *out = NULL;
    if (!router.routing)
        return failure_out_of_memory();
    plan->request.problem.contract->plan_cublaslt(&router, &plan->request.problem);
    if (router.status == SM86T_OK)
        *out = router.routing;
    else
        routing_free(router.routing);
    return router.status;
}

void routing_free(struct routing *routing)
{
    for (int i = 0; routing && i < routing->count; i++) {
        for (int op = 0; op < routing->routes[i].op_count; op++)
            sm86t_plan_free(routing->routes[i].ops[op].plan);
    }
    memory_free(routing);
}
