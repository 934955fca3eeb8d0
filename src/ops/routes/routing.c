/* Choosing among a plan's routes, and running them. */
#include "ops/routes/routing.h"

#include <stdio.h>

const char *route_objection(const struct route *route)
{
    if (route->objection[0])
        return route->objection;
    return atomic_load(&route->refused_running) ? "cublasLtMatmul refused it when it ran" : NULL;
}

bool route_is_chosen(const struct routing *routing, int index)
{
    const struct route *routes = routing->routes;
    for (int earlier = 0; earlier < index; earlier++) {
        if (routes[earlier].stage == routes[index].stage && !route_objection(&routes[earlier]))
            return false;
    }
    return !route_objection(&routes[index]);
}

bool route_has_epilogue(const struct route *route)
{
    return route->has_product && route->product.epilogue != LT_DEFAULT;
}

bool routing_has_epilogue(const struct routing *routing)
{
    for (int i = 0; i < routing->count; i++) {
        if (route_is_chosen(routing, i) && route_has_epilogue(&routing->routes[i]))
            return true;
    }
    return false;
}

static bool uses_cublaslt(const struct route *route)
{
    bool uses = route->has_product;
    for (int op = 0; op < route->op_count; op++)
        uses |= route->ops[op].plan->backend == SM86T_BACKEND_CUBLASLT;
    return uses;
}

const char *routing_objection(const struct routing *routing)
{
    const char *first = NULL;
    bool is_used = false;
    bool is_served = false;
    for (int i = 0; i < routing->count; i++) {
        const struct route *route = &routing->routes[i];
        first = first ? first : route_objection(route);
        if (route_is_chosen(routing, i)) {
            is_served = true;
            is_used |= uses_cublaslt(route);
        }
        if (i + 1 == routing->count || route[1].stage != route->stage) {
            if (!is_served)
                return route_objection(route);
            is_served = false;
        }
    }
    if (is_used)
        return NULL;
    return first ? first : "no product is asked for";
}

sm86t_status routing_prepare(struct routing *routing, sm86t_device *device)
{
    for (int i = 0; i < routing->count; i++) {
        struct route *route = &routing->routes[i];
        if (route->objection[0])
            continue;
        sm86t_status status =
            route->has_product ? lt_choose(device, &route->product, &route->algorithm) : SM86T_OK;
        for (int op = 0; status == SM86T_OK && op < route->op_count; op++)
            status = plan_prepare(route->ops[op].plan, device);
        if (status == SM86T_ERROR_UNSUPPORTED)
            snprintf(route->objection, sizeof route->objection, "%.191s", sm86t_last_error());
        else
            TRY(status);
    }
    return SM86T_OK;
}

/* One run of a plan. */
struct journey {
    const sm86t_plan *plan;
    const struct op_call *call;
    char *step_workspace;
    sm86t_stream stream;
};

static void *address_of(const struct op_call *call, const struct place *place)
{
    if (place->kind == PLACE_INPUT)
        return (void *)call->inputs[place->index];
    if (place->kind == PLACE_OUTPUT)
        return call->outputs[place->index];
    return place->kind == PLACE_SCRATCH ? call->workspace : NULL;
}

static sm86t_status run_op(const struct journey *journey, const struct routed_op *routed)
{
    int64_t rows_for_each =
        routed->plan->request.problem.extents.rows / journey->plan->request.problem.extents.rows;
    struct op_call call = {.rows = journey->call->rows * rows_for_each,
                           .workspace = journey->step_workspace};
    for (int i = 0; i < ROUTE_OP_OPERANDS; i++) {
        call.inputs[i] = address_of(journey->call, &routed->op.inputs[i]);
        call.outputs[i] = address_of(journey->call, &routed->op.outputs[i]);
    }
    return plan_queue(routed->plan, &call, journey->stream);
}

static sm86t_status run_product(const struct journey *journey, struct route *route)
{
    int64_t rows = journey->call->rows;
    struct lt_product product = route->product;
    *(route->form == PRODUCT_D_WEIGHT ? &product.k : &product.n) = rows;
    if (product.epilogue == LT_BGRADB && rows == 1)
        return failure(SM86T_ERROR_UNSUPPORTED,
                       "before 12.3.4, cuBLASLt's sum of one row is wrong");

    void *operands[LT_OPERANDS];
    for (int i = 0; i < LT_OPERANDS; i++)
        operands[i] = address_of(journey->call, &route->places[i]);
    sm86t_status status = lt_multiply(journey->plan->device, &product, &route->algorithm, operands,
                                      journey->step_workspace, journey->stream);
    if (status == SM86T_ERROR_UNSUPPORTED && rows == journey->plan->request.problem.extents.rows)
        atomic_store(&route->refused_running, true);
    return status;
}

static sm86t_status run_route(const struct journey *journey, struct route *route)
{
    for (int op = 0; op < route->ops_before_product; op++)
        TRY(run_op(journey, &route->ops[op]));
    if (route->has_product)
        TRY(run_product(journey, route));
    for (int op = route->ops_before_product; op < route->op_count; op++)
        TRY(run_op(journey, &route->ops[op]));
    return SM86T_OK;
}

sm86t_status routing_run(struct routing *routing, const sm86t_plan *plan,
                         const struct op_call *call, sm86t_stream stream)
{
    struct journey journey = {plan, call, call->workspace + routing->scratch_bytes, stream};
    char message[ERROR_MESSAGE_BYTES];
    error_save(message);
    for (int i = 0; i < routing->count;) {
        int stage = routing->routes[i].stage;
        sm86t_status status = SM86T_ERROR_UNSUPPORTED;
        for (; i < routing->count && routing->routes[i].stage == stage; i++) {
            if (status == SM86T_ERROR_UNSUPPORTED && !route_objection(&routing->routes[i]))
                status = run_route(&journey, &routing->routes[i]);
        }
        if (status == SM86T_ERROR_UNSUPPORTED)
            return failure(status,
                           "cuBLASLt refused a product, and the policy forbids our own kernels");
        TRY(status);
    }
    error_restore(message);
    return SM86T_OK;
}
