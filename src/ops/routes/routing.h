/* A plan's routes through cuBLASLt, from the inside. */
#ifndef OPS_ROUTES_ROUTING_H
#define OPS_ROUTES_ROUTING_H

#include "ops/plan.h"
#include "ops/routes/routes.h"

#include <stdatomic.h>

enum {
    ROUTING_MAX_ROUTES = 6,
    ROUTE_MAX_OPS = 2,
    ROUTE_REASON_BYTES = 192,
};

struct routed_op {
    struct route_op op;
    sm86t_plan *plan;
};

struct route {
    int stage;
    struct routed_op ops[ROUTE_MAX_OPS];
    int op_count;
    int ops_before_product;

    bool has_product;
    enum product_form form;
    struct lt_product product;
    struct place places[LT_OPERANDS];
    struct lt_algorithm algorithm; /* once prepared */

    char objection[ROUTE_REASON_BYTES]; /* empty if it can be taken */
    atomic_bool refused_running;        /* at the planned rows, so it is not tried again */
};

struct routing {
    struct route routes[ROUTING_MAX_ROUTES];
    int count;
    size_t scratch_bytes; /* the workspace starts with the scratch; the steps share the rest */
    size_t step_bytes;
};

/* Asks the op's family for its routes. `*out` is NULL if it fails. */
sm86t_status routing_create(struct routing **out, const sm86t_plan *plan);
void routing_free(struct routing *routing);

/* Loads our kernels, and asks cuBLASLt for its algorithms. */
sm86t_status routing_prepare(struct routing *routing, sm86t_device *device);

/* NULL if every stage has a route and cuBLASLt has a part in them; otherwise, why not. */
const char *routing_objection(const struct routing *routing);

/* Whether the route is the first of its stage that can be taken. */
bool route_is_chosen(const struct routing *routing, int index);

/* The second is of the routes that are chosen. */
bool route_has_epilogue(const struct route *route);
bool routing_has_epilogue(const struct routing *routing);

/* Why it cannot be taken, or NULL. */
const char *route_objection(const struct route *route);

sm86t_status routing_run(struct routing *routing, const sm86t_plan *plan,
                         const struct op_call *call, sm86t_stream stream);

#endif
