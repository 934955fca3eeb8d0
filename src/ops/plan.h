/* Plans from the inside, for the files that make, run and describe them, and for graphs. */
#ifndef OPS_PLAN_H
#define OPS_PLAN_H

#include "ops/check.h"

enum {
    PLAN_MAX_DECLINED = 12
};

struct plan_launch {
    struct gpu_launch launch; /* its spec is the plan's own copy */
    struct kernel *kernel;
    const struct device_function *function; /* once prepared */
    uint32_t grid[3];                       /* at the planned rows */
    struct launch_report *report;           /* made on first use; one block of memory */
};

struct sm86t_plan {
    struct op_request request;
    sm86t_target target;
    sm86t_backend backend;
    sm86t_provider provider;
    sm86t_declined declined[PLAN_MAX_DECLINED];
    uint32_t declined_count;
    size_t workspace_bytes;

    struct kernel_cache *kernels;
    struct plan_launch *launches;
    size_t launch_count, launch_capacity;

    sm86t_device *device; /* once prepared */
    bool holds_device;
};

/* Chooses the plan's backend, and notes why each other candidate was declined. */
sm86t_status plan_resolve(sm86t_plan *plan);

/* Asks the op's family for its launches. On failure `variant` names the one at fault, if any. */
sm86t_status plan_add_launches(sm86t_plan *plan, char variant[SM86T_VARIANT_BYTES]);

sm86t_status plan_run_launches(const sm86t_plan *plan, const struct op_call *call,
                               sm86t_stream stream);

/* Plans and prepares, with the kernels that the device has already. The caller keeps the device
 * open for as long as it keeps the plan. */
sm86t_status plan_create_on(sm86t_device *device, sm86t_plan **out,
                            const struct op_request *request);

/* Queues a call that is known to be right. This sets its index flag. */
sm86t_status plan_queue(const sm86t_plan *plan, struct op_call *call, sm86t_stream stream);

#endif
