/* What the ops layer keeps with each device: its kernels, and the plans and workspaces of
 * one-call ops. */
#ifndef OPS_DEVICE_CACHE_H
#define OPS_DEVICE_CACHE_H

#include "ops/check.h"

struct kernel_cache;

/* They last as long as the device. */
sm86t_status device_cache_kernels(sm86t_device *device, struct kernel_cache **out);

/* What was found as the device was opened. Each is NULL, or one block of memory that is freed when
 * the device closes. */
struct device_records {
    struct sm86t_verdict *verdict; /* its findings only */
    sm86t_evidence *evidence;
};

sm86t_status device_cache_records(sm86t_device *device, struct device_records **out);

/* Queues the request through a cached plan, with the stream's own workspace. */
sm86t_status device_cache_run(sm86t_device *device, const struct op_request *request,
                              struct op_call *call, sm86t_stream stream);

#endif
