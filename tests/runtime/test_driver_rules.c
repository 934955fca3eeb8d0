/* The GPU device on a scripted driver, which can be any card and can fail any call. It holds the
 * device to the rules of sharing a process with other CUDA code. */
#include "base/error.h"
#include "runtime/cuda/gpu.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char handles[3];
#define OUR_CONTEXT ((CUcontext)&handles[0])
#define OTHER_CONTEXT ((CUcontext)&handles[1])
#define STREAM ((CUstream)&handles[2])

static struct script {
    int capability;
    int calls_until_failure; /* 0 for never */
    CUcontext stack[4];
    int depth;
    int retains, allocations, modules, loads, queued_launches;
    unsigned allowed_shared_bytes;
    CUstream stream; /* of the latest queued work */
} script;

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
    (void)stream;
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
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
    assert_true(function && arguments && !extra && stream == STREAM);
    assert_int_equal(shared_bytes, script.allowed_shared_bytes);
    return in_context(&script.queued_launches);
}

static const struct cuda_driver driver = {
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
    .device_count = 2,
};

static const uint32_t GRID[] = {1, 2, 3};
static const uint32_t BLOCK[] = {4, 5, 6};

static sm86t_device *open_card(int capability)
{
    sm86t_device *device = NULL;
    script = (struct script){capability};
    assert_ok(cuda_open(&device, &driver, 1));
    return device;
}

static void the_card_decides_the_backends(void **state)
{
    (void)state;
    static const int capabilities[] = {80, 86, 87, 89, 90, 100, 120};
    for (size_t at = 0; at < COUNT_OF(capabilities); at++) {
        sm86t_device *device = open_card(capabilities[at]);
        bool has_cubins = capabilities[at] == 86 || capabilities[at] == 89;
        assert_int_equal(device->target.backends,
                         SM86T_BACKEND_PTX | (has_cubins ? SM86T_BACKEND_SM86 : 0));
        assert_int_equal(device->target.compute_capability, capabilities[at]);
        assert_int_equal(device->target.multiprocessors, 29);
        assert_int_equal(device->target.shared_bytes, 101376);
        assert_int_equal(device->memory_bytes, (uint64_t)9 << 30);
        assert_string_equal(device->name, "cuda:1");
        sm86t_device_free(device);
    }
    sm86t_device *device = open_card(75);
    assert_int_equal(device->target.backends, 0);
    sm86t_device_free(device);
    assert_refused(cuda_open(&device, &driver, 2), SM86T_ERROR_NO_DEVICE, "finds 2 GPUs");
    assert_int_equal(script.retains, 0);
}

static void ptx_can_be_forced(void **state)
{
    (void)state;
    setenv("SM86TRAIN_CODEGEN", "ptx", true);
    sm86t_device *device = open_card(86);
    assert_int_equal(device->target.backends, SM86T_BACKEND_PTX);
    assert_string_equal(device->description, "Card 1, compute 8.6, running PTX");
    sm86t_device_free(device);
    setenv("SM86TRAIN_CODEGEN", "PTX", true);
    assert_refused(cuda_open(&device, &driver, 0), SM86T_ERROR_INVALID, "SM86TRAIN_CODEGEN");
    unsetenv("SM86TRAIN_CODEGEN");
}

static sm86t_status on_the_stream(sm86t_status status)
{
    assert_true(status != SM86T_OK || script.stream == STREAM);
    script.stream = NULL;
    return status;
}

static sm86t_status use_every_call(sm86t_device *device, void **memory)
{
    char host[8] = "";
    const struct device_function *function;
    struct device_image image = {SM86T_BACKEND_SM86, "code", "kernel", 60000};
    TRY(sm86t_device_allocate(device, memory, sizeof host));
    TRY(on_the_stream(sm86t_device_upload(device, *memory, host, sizeof host, STREAM)));
    TRY(on_the_stream(device_clear(device, *memory, sizeof host, STREAM)));
    TRY(on_the_stream(device_copy(device, *memory, *memory, sizeof host, STREAM)));
    TRY(device_load(device, &function, &image));
    TRY(device_launch(device, function, GRID, BLOCK, memory, STREAM));
    TRY(on_the_stream(sm86t_device_download(device, host, *memory, sizeof host, STREAM)));
    return on_the_stream(sm86t_device_synchronize(device, STREAM));
}

/* Gives whether the driver's call of that number was reached, and so failed. */
static bool run_with_failure(int call, CUcontext arriving)
{
    script = (struct script){86, call, {arriving}};
    sm86t_device *device = NULL;
    void *memory = NULL;
    sm86t_status status = cuda_open(&device, &driver, 0);
    if (status == SM86T_OK)
        status = use_every_call(device, &memory);
    assert_int_equal(script.depth, 0);
    sm86t_device_release(device, memory);
    sm86t_device_free(device);

    bool failed = script.calls_until_failure == 0;
    assert_int_equal(status != SM86T_OK, failed);
    assert_true(!failed || strstr(sm86t_last_error(), "CUDA_ERROR_UNKNOWN"));
    assert_true(script.depth == 0 && script.stack[0] == arriving);
    assert_true(script.retains == 0 && script.allocations == 0 && script.modules == 0);
    return failed;
}

static void every_way_out_restores_the_context_and_leaks_nothing(void **state)
{
    (void)state;
    const CUcontext arrivals[] = {NULL, OTHER_CONTEXT, OUR_CONTEXT};
    for (size_t at = 0; at < COUNT_OF(arrivals); at++) {
        int call = 1;
        while (run_with_failure(call, arrivals[at]))
            call++;
        assert_true(call > 20);
    }
}

static void an_image_loads_once_and_launches_are_counted(void **state)
{
    (void)state;
    sm86t_device *device = open_card(86);
    struct device_image images[] = {{SM86T_BACKEND_SM86, "code", "a"},
                                    {SM86T_BACKEND_PTX, "code", "a"},
                                    {SM86T_BACKEND_SM86, "code", "b"},
                                    {SM86T_BACKEND_SM86, "code", "a"}};
    const struct device_function *function = NULL;
    void *arguments[] = {NULL};
    for (size_t at = 0; at < COUNT_OF(images); at++) {
        assert_ok(device_load(device, &function, &images[at]));
        assert_ok(device_launch(device, function, GRID, BLOCK, arguments, STREAM));
    }
    assert_ok(device_launch(device, function, (uint32_t[]){1, 0, 1}, BLOCK, arguments, STREAM));
    assert_int_equal(script.loads, 3);
    assert_int_equal(device->counts[DEVICE_CUBIN_LAUNCHES], 3);
    assert_int_equal(device->counts[DEVICE_PTX_LAUNCHES], 1);
    sm86t_device_free(device);
}

static void a_refused_image_is_explained_in_one_line(void **state)
{
    (void)state;
    sm86t_device *device = open_card(90);
    const struct device_function *function;
    struct device_image image = {SM86T_BACKEND_PTX, "error on line 3\nfatal\n", "kernel"};
    assert_int_equal(device_load(device, &function, &image), SM86T_ERROR_DEVICE);
    assert_string_equal(sm86t_last_error(),
                        "cannot load kernel as ptx: the driver could not compile the PTX "
                        "(cuModuleLoadDataEx gave CUDA_ERROR_INVALID_PTX): error on line 3 fatal");
    sm86t_device_free(device);
    assert_refused(cuda_check(12345, "cuNew"), SM86T_ERROR_DEVICE, "cuNew gave CUDA error 12345");
}

int main(void)
{
    unsetenv("SM86TRAIN_CODEGEN");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_card_decides_the_backends),
        cmocka_unit_test(ptx_can_be_forced),
        cmocka_unit_test(every_way_out_restores_the_context_and_leaks_nothing),
        cmocka_unit_test(an_image_loads_once_and_launches_are_counted),
        cmocka_unit_test(a_refused_image_is_explained_in_one_line),
    };
    return cmocka_run_group_tests_name("the driver's rules", tests, NULL, NULL);
}
