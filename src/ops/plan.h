/* Plans from the inside, for the files that make, run and describe them, and for graphs. */
#ifndef OPS_PLAN_H
#define OPS_PLAN_H

#include "ops/check.h"

struct plan_launch {
    struct gpu_launch launch; /* its spec is the plan's own copy */
    struct kernel *kernel;
    const struct device_function *function; /* once prepared */
    uint32_t grid[3];                       /* at the planned rows */
    struct launch_report *report;           /* made on first use; one block of memory */
};

enum {
    EVIDENCE_BACKENDS = 3 /* SM86, PTX and cuBLASLt, by their bit */
};

/* What `sm86train qualify` found of an op's kernels on this card. */
struct evidence_finding {
    double nanoseconds[EVIDENCE_BACKENDS]; /* 0 for one that was not timed */
    sm86t_backend failed;
};

struct sm86t_plan {
    struct op_request request;
    sm86t_target target;
    sm86t_backend backend;     /* cuBLASLt if there is a routing, and otherwise `own_backend` */
    sm86t_backend own_backend; /* what runs our own kernels; 0 if nothing may */
    struct evidence_finding finding;
    struct routing *routing;
    char cublaslt_objection[256]; /* why there is no routing */
    char *cubin_refusal;          /* why preparing went over to PTX, if it did */
    size_t workspace_bytes;

    struct kernel_cache *kernels;
    struct plan_launch *launches;
    size_t launch_count, launch_capacity;

    sm86t_device *device; /* once prepared */
    bool holds_device;
};

struct declined_list {
    uint32_t count;
    sm86t_declined at[24];
};

#define RESOLVE_NO_CUBLASLT "the target does not have cuBLASLt"

/* 0 if none of our own backends can serve the request. */
sm86t_backend resolve_own_backend(const struct op_request *request, const sm86t_target *target);

/* Once its kernels are known, moves a plan to the PTX twins if those were found better. */
void resolve_by_evidence(sm86t_plan *plan);

/* NULL if cuBLASLt should be tried first. */
const char *resolve_cublaslt_objection(const struct op_request *request, const sm86t_target *target,
                                       const struct evidence_finding *finding);

sm86t_provider resolve_provider(const sm86t_plan *plan);
void resolve_list_declined(const sm86t_plan *plan, struct declined_list *list);

/* One of the launches that the plan makes, which may belong to a plan within it. */
sm86t_status plan_find_launch(const sm86t_plan *plan, uint32_t index, const sm86t_plan **owner,
                              struct plan_launch **launch);

/* The manifest of one of the plan's own launches, whatever its telemetry says. */
sm86t_status plan_launch_manifest(const sm86t_plan *plan, struct plan_launch *launch,
                                  const sm86t_manifest **out);

/* If SM86TRAIN_DUMP is set, writes the files of a kernel that no launch has used before. */
sm86t_status plan_dump_launch(const sm86t_plan *plan, struct plan_launch *launch);

/* A plan for a part of another's work, which is prepared with it. */
sm86t_status plan_create_within(const sm86t_plan *parent, sm86t_plan **out,
                                const struct op_request *request);
sm86t_status plan_prepare(sm86t_plan *plan, sm86t_device *device);

/* Asks the op's family for its launches. On failure `variant` names the one at fault, if any. */
sm86t_status plan_add_launches(sm86t_plan *plan, char variant[SM86T_VARIANT_BYTES]);

sm86t_status plan_run_launches(const sm86t_plan *plan, const struct op_call *call,
                               sm86t_stream stream);

/* Only plans, with the kernels that the device has already. It and the target may be NULL. */
sm86t_status plan_create_for(sm86t_device *device, const sm86t_target *target, sm86t_plan **out,
                             const struct op_request *request);

/* Plans and prepares, with the kernels that the device has already. The caller keeps the device
 * open for as long as it keeps the plan. */
sm86t_status plan_create_on(sm86t_device *device, sm86t_plan **out,
                            const struct op_request *request);

/* Queues a call that is known to be right. This sets its index flag. */
sm86t_status plan_queue(const sm86t_plan *plan, struct op_call *call, sm86t_stream stream);

#endif
