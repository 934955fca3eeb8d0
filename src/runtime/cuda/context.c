/* Makes the device's context current for the length of one call. */
#include "base/error.h"
#include "runtime/cuda/gpu.h"

static CUresult make_current(struct cuda_visit *visit, const struct cuda_device *gpu)
{
    CUcontext current = NULL;
    visit->driver = gpu->driver;
    CUresult result = gpu->driver->cuCtxGetCurrent(&current);
    visit->pushed = current != gpu->context;
    if (result == CUDA_SUCCESS && visit->pushed)
        result = gpu->driver->cuCtxPushCurrent_v2(gpu->context);
    return result;
}

sm86t_status cuda_enter(struct cuda_visit *visit, const sm86t_device *device)
{
    TRY(device_check_process(device));
    return cuda_check(make_current(visit, (const struct cuda_device *)device),
                      "making the context current");
}

bool cuda_enter_quietly(struct cuda_visit *visit, const sm86t_device *device)
{
    return !device_is_inherited(device) &&
           make_current(visit, (const struct cuda_device *)device) == CUDA_SUCCESS;
}

sm86t_status cuda_leave(const struct cuda_visit *visit, sm86t_status status)
{
    CUcontext ours;
    if (visit->pushed)
        visit->driver->cuCtxPopCurrent_v2(&ours);
    return status;
}
