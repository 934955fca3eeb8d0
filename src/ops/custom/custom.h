/* The application's own ops: contracts that are made at run time, and served by callbacks. */
#ifndef OPS_CUSTOM_CUSTOM_H
#define OPS_CUSTOM_CUSTOM_H

#include "ops/plan.h"

#include <sm86train/custom.h>

enum {
    CUSTOM_NAME_BYTES = 64,
    CUSTOM_OPERAND_NAME_BYTES = 16 /* so that the signature fits a role */
};

/* The backward op's inputs are the forward op's inputs, its outputs, and their gradients. */
struct custom_op {
    sm86t_custom_op callbacks;
    struct op_contract forward, backward;
    char backward_name[CUSTOM_NAME_BYTES + sizeof "_backward"];
    char name[CUSTOM_NAME_BYTES];
    char gradient_names[OP_MAX_INPUTS][sizeof GRADIENT_PREFIX + CUSTOM_OPERAND_NAME_BYTES];
    const struct custom_op *next;
};

/* NULL if none has been registered by that name. */
const struct op_contract *custom_find(const char *name);

sm86t_status custom_shape_rule(struct op_problem *problem, sm86t_tensor *outputs);

/* Sets the plan's workspace. */
sm86t_status custom_plan(sm86t_plan *plan);
sm86t_status custom_queue(const sm86t_plan *plan, const struct op_call *call, sm86t_stream stream);

/* In place of the device's cache, whose lock and workspace a callback's own calls need. */
sm86t_status custom_run_once(sm86t_device *device, const struct op_request *request,
                             struct op_call *call, sm86t_stream stream);

#endif
