/* The calls of the scripted driver. */
#include "runtime/scripted_driver.h"

#include "base/error.h"
#include "support/test.h"

#include <stdio.h>
#include <string.h>

struct script script;

static char handles[4096]; /* what every handle points to, and the pinned memory */

static CUresult next_result(void)
{
    bool fails = script.calls_until_failure && --script.calls_until_failure == 0;
    return fails ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

static void require_our_context(void)
{
    assert_ptr_equal(script.stack[script.depth], OUR_CONTEXT);
}

/* The result of a call that needs our context, and that adds one to `count` if it succeeds. */
static CUresult in_context(int *count)
{
    require_our_context();
    CUresult result = next_result();
    if (count)
        *count += result == CUDA_SUCCESS;
    return result;
}

static CUresult get_device(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return next_result();
}

static CUresult get_name(char *name, int bytes, CUdevice device)
{
    snprintf(name, bytes, "Card %d", device);
    return next_result();
}

static CUresult get_memory(size_t *bytes, CUdevice device)
{
    *bytes = (size_t)(device + 8) << 30;
    return next_result();
}

static CUresult get_attribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    const int values[] = {
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 28 + device,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = script.capability / 10,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = script.capability % 10,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 101376,
    };
    *value = values[attribute];
    return next_result();
}

static CUresult retain_context(CUcontext *context, CUdevice device)
{
    (void)device;
    *context = OUR_CONTEXT;
    CUresult result = next_result();
    script.retains += result == CUDA_SUCCESS;
    return result;
}

static CUresult release_context(CUdevice device)
{
    (void)device;
    script.retains--;
    return CUDA_SUCCESS;
}

static CUresult get_current(CUcontext *context)
{
    *context = script.stack[script.depth];
    return CUDA_SUCCESS;
}

static CUresult push_context(CUcontext context)
{
    assert_true(script.retains > 0 && script.depth + 1 < (int)COUNT_OF(script.stack));
    script.stack[++script.depth] = context;
    return CUDA_SUCCESS;
}

static CUresult pop_context(CUcontext *context)
{
    assert_true(script.depth > 0);
    *context = script.stack[script.depth--];
    return CUDA_SUCCESS;
}

static CUresult synchronize_context(void)
{
    require_our_context();
    script.queued_launches = 0;
    return CUDA_SUCCESS;
}

static CUresult queue_on(CUstream stream)
{
    script.stream = stream;
    return in_context(NULL);
}

static CUresult ask_capturing(CUstream stream, CUstreamCaptureStatus *status)
{
    *status = stream && stream == script.capturing;
    return in_context(NULL);
}

static CUresult allocate(CUdeviceptr *address, size_t bytes)
{
    *address = 256 * bytes;
    return in_context(&script.allocations);
}

static CUresult release(CUdeviceptr address)
{
    (void)address;
    require_our_context();
    script.allocations--;
    return CUDA_ERROR_DEINITIALIZED; /* as at exit */
}

static CUresult upload(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    assert_true(to && from && bytes);
    return queue_on(stream);
}

static CUresult download(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    assert_true(from);
    memset(to, 0, bytes);
    return queue_on(stream);
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return upload(to, (void *)(uintptr_t)from, bytes, stream);
}

static CUresult fill(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    return upload(to, &value, bytes, stream);
}

/* An image that starts with "error" is refused, with itself as the log. */
static CUresult load_module(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    assert_true(count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER &&
                options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
    script.loads++;
    if (strncmp(image, "error", strlen("error")) == 0) {
        snprintf(values[0], (size_t)values[1], "%s", (const char *)image);
        return CUDA_ERROR_INVALID_PTX;
    }
    *module = (CUmodule)handles;
    return in_context(&script.modules);
}

static CUresult unload_module(CUmodule module)
{
    assert_non_null(module);
    assert_int_equal(script.queued_launches, 0);
    require_our_context();
    script.modules--;
    return CUDA_SUCCESS;
}

static CUresult get_function(CUfunction *function, CUmodule module, const char *name)
{
    assert_true(*name);
    *function = (CUfunction)module;
    return in_context(NULL);
}

static CUresult set_attribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    assert_true(function && attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    script.allowed_shared_bytes = value;
    return in_context(NULL);
}

static CUresult launch(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                       CUstream stream, void **arguments, void **extra)
{
    const unsigned sizes[] = {grid_x, grid_y, grid_z, block_x, block_y, block_z};
    assert_memory_equal(sizes, ((unsigned[]){1, 2, 3, 4, 5, 6}), sizeof sizes);
    assert_true(function && arguments && !extra &&
                stream == (script.capturing ? script.capturing : CALLERS_STREAM));
    assert_int_equal(shared_bytes, script.allowed_shared_bytes);
    return in_context(&script.queued_launches);
}

static CUresult create_stream(CUstream *stream, unsigned flags)
{
    assert_int_equal(flags, CU_STREAM_NON_BLOCKING);
    *stream = (CUstream)handles;
    return in_context(&script.streams);
}

static CUresult give_up(const void *handle, int *count)
{
    assert_ptr_equal(handle, handles);
    require_our_context();
    --*count;
    return CUDA_SUCCESS;
}

static CUresult destroy_stream(CUstream stream)
{
    assert_null(script.capturing);
    return give_up(stream, &script.streams);
}

static CUresult create_event(CUevent *event, unsigned flags)
{
    (void)flags;
    *event = (CUevent)handles;
    return in_context(&script.events);
}

static CUresult destroy_event(CUevent event)
{
    return give_up(event, &script.events);
}

static CUresult record_event(CUevent event, CUstream stream)
{
    assert_non_null(event);
    return queue_on(stream);
}

static CUresult wait_for_event(CUstream stream, CUevent event, unsigned flags)
{
    (void)flags;
    return record_event(event, stream);
}

static CUresult synchronize_event(CUevent event)
{
    assert_non_null(event);
    return in_context(NULL);
}

static CUresult time_events(float *milliseconds, CUevent start, CUevent end)
{
    assert_true(start && end);
    *milliseconds = 250;
    return in_context(NULL);
}

static CUresult pin(void **memory, size_t bytes, unsigned flags)
{
    assert_true(bytes <= sizeof handles && !flags);
    *memory = handles;
    return in_context(&script.allocations);
}

static CUresult unpin(void *memory)
{
    return give_up(memory, &script.allocations);
}

static CUresult begin_capture(CUstream stream, CUstreamCaptureMode mode)
{
    assert_true(stream == (CUstream)handles && mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    CUresult result = in_context(NULL);
    script.capturing = result == CUDA_SUCCESS ? stream : NULL;
    return result;
}

static CUresult end_capture(CUstream stream, CUgraph *graph)
{
    assert_ptr_equal(stream, script.capturing);
    script.capturing = NULL;
    CUresult result = in_context(&script.graphs);
    *graph = result == CUDA_SUCCESS ? (CUgraph)handles : NULL;
    return result;
}

static CUresult instantiate(CUgraphExec *executable, CUgraph graph, unsigned long long flags)
{
    (void)flags;
    *executable = (CUgraphExec)graph;
    return in_context(&script.graphs);
}

static CUresult launch_graph(CUgraphExec executable, CUstream stream)
{
    assert_non_null(executable);
    return queue_on(stream);
}

static CUresult destroy_graph(CUgraph graph)
{
    return give_up(graph, &script.graphs);
}

static CUresult destroy_executable(CUgraphExec executable)
{
    return give_up(executable, &script.graphs);
}

const struct cuda_driver scripted_driver = {
    .cuDeviceGet = get_device,
    .cuDeviceGetName = get_name,
    .cuDeviceGetAttribute = get_attribute,
    .cuDeviceTotalMem_v2 = get_memory,
    .cuDevicePrimaryCtxRetain = retain_context,
    .cuDevicePrimaryCtxRelease_v2 = release_context,
    .cuCtxGetCurrent = get_current,
    .cuCtxPushCurrent_v2 = push_context,
    .cuCtxPopCurrent_v2 = pop_context,
    .cuCtxSynchronize = synchronize_context,
    .cuStreamSynchronize = queue_on,
    .cuStreamIsCapturing = ask_capturing,
    .cuMemAlloc_v2 = allocate,
    .cuMemFree_v2 = release,
    .cuMemcpyHtoDAsync_v2 = upload,
    .cuMemcpyDtoHAsync_v2 = download,
    .cuMemcpyDtoDAsync_v2 = copy,
    .cuMemsetD8Async = fill,
    .cuModuleLoadDataEx = load_module,
    .cuModuleUnload = unload_module,
    .cuModuleGetFunction = get_function,
    .cuFuncSetAttribute = set_attribute,
    .cuLaunchKernel = launch,
    .cuStreamCreate = create_stream,
    .cuStreamDestroy_v2 = destroy_stream,
    .cuStreamWaitEvent = wait_for_event,
    .cuEventCreate = create_event,
    .cuEventDestroy_v2 = destroy_event,
    .cuEventRecord = record_event,
    .cuEventSynchronize = synchronize_event,
    .cuEventElapsedTime = time_events,
    .cuMemHostAlloc = pin,
    .cuMemFreeHost = unpin,
    .cuStreamBeginCapture_v2 = begin_capture,
    .cuStreamEndCapture = end_capture,
    .cuGraphInstantiateWithFlags = instantiate,
    .cuGraphLaunch = launch_graph,
    .cuGraphDestroy = destroy_graph,
    .cuGraphExecDestroy = destroy_executable,
    .has_graphs = true,
    .device_count = 2,
};
