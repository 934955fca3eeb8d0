/* What the ops layer keeps with each device: its kernels, and the plans and workspaces of
 * one-call ops. */
#ifndef OPS_DEVICE_CACHE_H
#define OPS_DEVICE_CACHE_H

#include "ops/check.h"

struct kernel_cache;

/* They last as long as the device. */
sm86t_status device_cache_kernels(sm86t_device *device, struct kernel_cache **out);

/* Takes one block of memory, even if it fails, and frees it when the device closes. */
sm86t_status device_cache_keep_evidence(sm86t_device *device, sm86t_evidence *evidence);

/* Queues the request through a cached plan, with the stream's own workspace. */
sm86t_status device_cache_run(sm86t_device *device, const struct op_request *request,
                              struct op_call *call, sm86t_stream stream);

#endif
