/* Records queued work as a CUDA graph, and launches it again in one call. */
#include "base/error.h"
#include "base/memory.h"
#include "base/system.h"
#include "runtime/cuda/gpu.h"

#include <sched.h>

/* A recording runs the application's callbacks, which might be waiting for the one who waits. */
#define PATIENCE_SECONDS 10.0

struct device_replay {
    CUgraphExec executable;
    uint64_t counts[DEVICE_COUNTERS]; /* what one replay adds */
};

/* Of the whole process, since two devices may share a context. */
static atomic_uint recordings_begun, recordings_ended;
static _Thread_local int own_recordings;

CUresult cuda_wait_for_context(const struct cuda_driver *driver)
{
    double deadline = system_seconds() + PATIENCE_SECONDS;
    while (!own_recordings && system_seconds() < deadline) {
        unsigned ended = recordings_ended;
        if (recordings_begun == ended) {
            CUresult result = driver->cuCtxSynchronize();
            if (result != CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED || recordings_begun == ended)
                return result;
        }
        sched_yield();
    }
    return driver->cuCtxSynchronize();
}

sm86t_status device_visit(sm86t_device *device, device_work *work, void *context,
                          sm86t_stream stream)
{
    if (device->kind != &cuda_kind)
        return work(context, stream);
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    return cuda_leave(&visit, work(context, stream));
}

/* A capture must be ended even if the work failed, and then the work's message is the one kept. */
static sm86t_status capture(const struct cuda_driver *driver, struct device_replay *replay,
                            CUstream stream, device_work *queue, void *context)
{
    TRY(CUDA_CALL(driver, cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    device_divert_counts(replay->counts);
    sm86t_status status = queue(context, stream);
    device_divert_counts(NULL);

    CUgraph graph = NULL;
    CUresult ended = driver->cuStreamEndCapture(stream, &graph);
    if (status == SM86T_OK)
        status = cuda_check(ended, "cuStreamEndCapture");
    if (status == SM86T_OK)
        status = CUDA_CALL(driver, cuGraphInstantiateWithFlags, &replay->executable, graph, 0);
    if (graph)
        driver->cuGraphDestroy(graph);
    return status;
}

/* The stream is our own, since the caller's may be the default one, which cannot capture. */
static sm86t_status record(sm86t_device *device, struct device_replay *replay, device_work *queue,
                           void *context)
{
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    CUstream stream;
    sm86t_status status = CUDA_CALL(visit.driver, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    if (status == SM86T_OK) {
        own_recordings++;
        recordings_begun++;
        status = capture(visit.driver, replay, stream, queue, context);
        recordings_ended++;
        own_recordings--;
        visit.driver->cuStreamDestroy_v2(stream);
    }
    return cuda_leave(&visit, status);
}

sm86t_status device_record(sm86t_device *device, struct device_replay **out, device_work *queue,
                           void *context)
{
    *out = NULL;
    if (device->kind != &cuda_kind || !((struct cuda_device *)device)->driver->has_graphs)
        return SM86T_OK;
    struct device_replay *replay = MEMORY_NEW(struct device_replay, 1);
    if (!replay)
        return failure_out_of_memory();
    sm86t_status status = record(device, replay, queue, context);
    if (status != SM86T_OK) {
        memory_free(replay);
        return status;
    }
    replay->counts[DEVICE_REPLAYS] = 1;
    *out = replay;
    return SM86T_OK;
}

sm86t_status device_replay(sm86t_device *device, const struct device_replay *replay,
                           sm86t_stream stream)
{
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    TRY(cuda_leave(&visit, CUDA_CALL(visit.driver, cuGraphLaunch, replay->executable, stream)));
    for (int counter = 0; counter < DEVICE_COUNTERS; counter++)
        device_count(device, counter, replay->counts[counter]);
    return SM86T_OK;
}

/* The driver keeps a graph until its launches have run. */
void device_replay_free(sm86t_device *device, struct device_replay *replay)
{
    struct cuda_visit visit;
    if (replay && cuda_enter_quietly(&visit, device)) {
        visit.driver->cuGraphExecDestroy(replay->executable);
        cuda_leave(&visit, SM86T_OK);
    }
    memory_free(replay);
}

sm86t_status device_is_capturing(sm86t_device *device, sm86t_stream stream, bool *is_capturing)
{
    *is_capturing = false;
    if (device->kind != &cuda_kind)
        return SM86T_OK;
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    CUstreamCaptureStatus state;
    TRY(cuda_leave(&visit, CUDA_CALL(visit.driver, cuStreamIsCapturing, stream, &state)));
    *is_capturing = state != CU_STREAM_CAPTURE_STATUS_NONE;
    return SM86T_OK;
}

sm86t_status device_refuse_capture(sm86t_device *device, sm86t_stream stream, const char *action)
{
    bool is_capturing;
    TRY(device_is_capturing(device, stream, &is_capturing));
    REQUIRE(!is_capturing, "%s cannot be captured: do it before the capture begins, or after it",
            action);
    return SM86T_OK;
}
