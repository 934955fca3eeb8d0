/* Uploads that cross the bus while the stream's earlier work runs.
 *
 *     source -memcpy-> pinned slot -our stream-> device slot -caller's stream-> destination
 *
 * Only the last copy waits for earlier work, which may still be reading the destination. */
#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "runtime/cuda/gpu.h"

enum {
    SLOTS = 4 /* how many uploads the host may be ahead of the device */
};

struct slot {
    CUevent arrived;  /* in its device half */
    CUevent consumed; /* by the caller's stream */
};

/* On the CPU it has only its device and its size. */
struct device_stage {
    sm86t_device *device;
    uint64_t bytes;
    uint64_t slot_stride;
    CUstream stream;
    void *pinned;
    void *landing;
    struct slot slots[SLOTS];
    unsigned next;
};

/* The driver may write to an output even when it fails, so each is kept only on success. */
static sm86t_status create_event(const struct cuda_driver *driver, CUevent *out)
{
    CUevent event;
    TRY(CUDA_CALL(driver, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
    *out = event;
    return SM86T_OK;
}

static sm86t_status create_parts(const struct cuda_driver *driver, struct device_stage *stage)
{
    CUstream stream;
    void *pinned;
    TRY(device_allocate(stage->device, &stage->landing, SLOTS * stage->slot_stride));
    TRY(CUDA_CALL(driver, cuMemHostAlloc, &pinned, SLOTS * stage->slot_stride, 0));
    stage->pinned = pinned;
    TRY(CUDA_CALL(driver, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    stage->stream = stream;
    for (struct slot *slot = stage->slots; slot < stage->slots + SLOTS; slot++) {
        TRY(create_event(driver, &slot->arrived));
        TRY(create_event(driver, &slot->consumed));
    }
    return SM86T_OK;
}

static sm86t_status create_on_gpu(struct device_stage *stage)
{
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, stage->device));
    stage->slot_stride = round_up((int64_t)stage->bytes, MEMORY_ALIGNMENT);
    return cuda_leave(&visit, create_parts(visit.driver, stage));
}

sm86t_status device_stage_create(sm86t_device *device, struct device_stage **out, uint64_t bytes)
{
    REQUIRE(bytes < INT64_MAX / 2 / SLOTS, "%llu bytes are too many to stage",
            (unsigned long long)bytes);
    struct device_stage *stage = MEMORY_NEW(struct device_stage, 1);
    if (!stage)
        return failure_out_of_memory();
    *stage = (struct device_stage){device, bytes};
    sm86t_status status = bytes && device->kind == &cuda_kind ? create_on_gpu(stage) : SM86T_OK;
    if (status == SM86T_OK)
        *out = stage;
    else
        device_stage_free(stage);
    return status;
}

static sm86t_status pass_through(const struct cuda_driver *driver, struct device_stage *stage,
                                 void *destination, const void *source, uint64_t bytes,
                                 CUstream stream)
{
    const struct slot *slot = &stage->slots[stage->next];
    char *pinned = (char *)stage->pinned + stage->next * stage->slot_stride;
    CUdeviceptr landing = (uintptr_t)stage->landing + stage->next * stage->slot_stride;
    stage->next = (stage->next + 1) % SLOTS;

    /* An event never recorded is complete. The second matters if an upload failed halfway. */
    TRY(CUDA_CALL(driver, cuEventSynchronize, slot->consumed));
    TRY(CUDA_CALL(driver, cuEventSynchronize, slot->arrived));
    memcpy(pinned, source, bytes);
    TRY(CUDA_CALL(driver, cuMemcpyHtoDAsync_v2, landing, pinned, bytes, stage->stream));
    TRY(CUDA_CALL(driver, cuEventRecord, slot->arrived, stage->stream));
    TRY(CUDA_CALL(driver, cuStreamWaitEvent, stream, slot->arrived, 0));
    TRY(CUDA_CALL(driver, cuMemcpyDtoDAsync_v2, (uintptr_t)destination, landing, bytes, stream));
    return CUDA_CALL(driver, cuEventRecord, slot->consumed, stream);
}

sm86t_status device_stage_upload(struct device_stage *stage, void *destination, const void *source,
                                 uint64_t bytes, sm86t_stream stream)
{
    REQUIRE(bytes <= stage->bytes, "%llu bytes do not fit a stage of %llu",
            (unsigned long long)bytes, (unsigned long long)stage->bytes);
    if (!stage->stream || !bytes)
        return sm86t_device_upload(stage->device, destination, source, bytes, stream);
    TRY(device_refuse_capture(stage->device, stream, "a copy from the host"));
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, stage->device));
    return cuda_leave(&visit,
                      pass_through(visit.driver, stage, destination, source, bytes, stream));
}

static void finish_event(const struct cuda_driver *driver, CUevent event)
{
    if (!event)
        return;
    driver->cuEventSynchronize(event);
    driver->cuEventDestroy_v2(event);
}

void device_stage_free(struct device_stage *stage)
{
    struct cuda_visit visit;
    if (stage && stage->landing && cuda_enter_quietly(&visit, stage->device)) {
        for (struct slot *slot = stage->slots; slot < stage->slots + SLOTS; slot++) {
            finish_event(visit.driver, slot->arrived);
            finish_event(visit.driver, slot->consumed);
        }
        if (stage->stream) {
            visit.driver->cuStreamSynchronize(stage->stream);
            visit.driver->cuStreamDestroy_v2(stage->stream);
        }
        if (stage->pinned)
            visit.driver->cuMemFreeHost(stage->pinned);
        device_release(stage->device, stage->landing);
        cuda_leave(&visit, SM86T_OK);
    }
    memory_free(stage);
}
