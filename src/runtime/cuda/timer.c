/* Times work by the GPU's own clock. */
#include "base/error.h"
#include "runtime/cuda/gpu.h"
#include "runtime/open.h"

static sm86t_status time_between(const struct cuda_driver *driver, CUevent start, CUevent end,
                                 double *seconds, device_work *queue, void *context,
                                 CUstream stream)
{
    float milliseconds;
    TRY(CUDA_CALL(driver, cuEventRecord, start, stream));
    TRY(queue(context, stream));
    TRY(CUDA_CALL(driver, cuEventRecord, end, stream));
    TRY(CUDA_CALL(driver, cuEventSynchronize, end));
    TRY(CUDA_CALL(driver, cuEventElapsedTime, &milliseconds, start, end));
    *seconds = milliseconds / 1e3;
    return SM86T_OK;
}

sm86t_status device_time(sm86t_device *device, double *seconds, device_work *queue, void *context,
                         sm86t_stream stream)
{
    REQUIRE(device->kind == &cuda_kind, "%s has no clock of its own", device->name);
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    CUevent start;
    CUevent end;
    sm86t_status status = CUDA_CALL(visit.driver, cuEventCreate, &start, 0);
    if (status != SM86T_OK)
        return cuda_leave(&visit, status);
    status = CUDA_CALL(visit.driver, cuEventCreate, &end, 0);
    if (status == SM86T_OK) {
        status = time_between(visit.driver, start, end, seconds, queue, context, stream);
        visit.driver->cuEventDestroy_v2(end);
    }
    visit.driver->cuEventDestroy_v2(start);
    return cuda_leave(&visit, status);
}
