/* The GPU device, on any driver. */
#ifndef RUNTIME_CUDA_GPU_H
#define RUNTIME_CUDA_GPU_H

#include "runtime/cuda/driver.h"
#include "runtime/cuda/lt_api.h"
#include "runtime/kind.h"

struct cuda_device {
    sm86t_device common;
    const struct cuda_driver *driver;
    CUdevice handle;
    char card[128];    /* its name */
    CUcontext context; /* the primary one, which the CUDA runtime and PyTorch share */
    struct lock functions_lock;
    struct device_function *functions;
    struct lt_link lt;
};

extern const struct device_kind cuda_kind;

/* Fails with SM86T_ERROR_NO_DEVICE if there is no such GPU, or if it gives us no context. */
sm86t_status cuda_open(sm86t_device **out, const struct cuda_driver *driver, int ordinal);

/* A stay in the device's context. A thread may arrive with any context or none, and must leave
 * with the same: every cuda_enter that succeeds is paired with cuda_leave, which gives `status`. */
struct cuda_visit {
    const struct cuda_driver *driver;
    bool pushed;
};

sm86t_status cuda_enter(struct cuda_visit *visit, const sm86t_device *device);
sm86t_status cuda_leave(const struct cuda_visit *visit, sm86t_status status);

/* As cuda_enter, for giving things up: that cannot fail, so the message is left alone. */
bool cuda_enter_quietly(struct cuda_visit *visit, const sm86t_device *device);

/* cuCtxSynchronize, once other threads' recordings have ended: a capture forbids it. */
CUresult cuda_wait_for_context(const struct cuda_driver *driver);

/* Waits for every launch, then unloads every image. */
void cuda_unload_all(struct cuda_device *gpu);

/* The target's `tensor_rate`, from the card's name and compute capability. */
uint32_t cuda_tensor_rate(const struct cuda_device *gpu);

#endif
