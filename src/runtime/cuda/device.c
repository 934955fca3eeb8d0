/* Opens a GPU, and moves its memory. */
#include "base/error.h"
#include "base/memory.h"
#include "base/system.h"
#include "runtime/cuda/gpu.h"

#include <stdio.h>
#include <string.h>

enum {
    OLDEST_CAPABILITY = 80, /* bf16, cp.async and our PTX's target */
    MEBIBYTE = 1 << 20
};

static CUdeviceptr address_of(const void *memory)
{
    return (uintptr_t)memory;
}

static sm86t_status allocate(sm86t_device *device, void **out, uint64_t bytes)
{
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    CUdeviceptr address = 0;
    sm86t_status status = CUDA_CALL(visit.driver, cuMemAlloc_v2, &address, bytes);
    *out = (void *)(uintptr_t)address;
    size_t free_bytes;
    size_t total_bytes;
    if (status == SM86T_ERROR_OUT_OF_MEMORY &&
        visit.driver->cuMemGetInfo_v2(&free_bytes, &total_bytes) == CUDA_SUCCESS)
        error_set("only %zu MiB of its %zu are free: close other programs on it, or use a smaller "
                  "model or batch",
                  free_bytes / MEBIBYTE, total_bytes / MEBIBYTE);
    return cuda_leave(&visit, status);
}

static void release(sm86t_device *device, void *memory)
{
    struct cuda_visit visit;
    if (!cuda_enter_quietly(&visit, device))
        return;
    visit.driver->cuMemFree_v2(address_of(memory));
    cuda_leave(&visit, SM86T_OK);
}

static sm86t_status upload(sm86t_device *device, void *destination, const void *source,
                           uint64_t bytes, sm86t_stream stream)
{
    /* A graph would keep the source's address, and read it long after it has gone. */
    TRY(device_refuse_capture(device, stream, "a copy from the host"));
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    return cuda_leave(&visit, CUDA_CALL(visit.driver, cuMemcpyHtoDAsync_v2, address_of(destination),
                                        source, bytes, stream));
}

static sm86t_status download(sm86t_device *device, void *destination, const void *source,
                             uint64_t bytes, sm86t_stream stream)
{
    TRY(device_refuse_capture(device, stream, "waiting for a stream"));
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    sm86t_status status = CUDA_CALL(visit.driver, cuMemcpyDtoHAsync_v2, destination,
                                    address_of(source), bytes, stream);
    if (status != SM86T_OK)
        return cuda_leave(&visit, status);
    status = CUDA_CALL(visit.driver, cuStreamSynchronize, stream);
    if (status != SM86T_OK) /* the copy must not land after the caller has reused its memory */
        cuda_wait_for_context(visit.driver);
    return cuda_leave(&visit, status);
}

static sm86t_status copy(sm86t_device *device, void *destination, const void *source,
                         uint64_t bytes, sm86t_stream stream)
{
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    return cuda_leave(&visit, CUDA_CALL(visit.driver, cuMemcpyDtoDAsync_v2, address_of(destination),
                                        address_of(source), bytes, stream));
}

static sm86t_status clear(sm86t_device *device, void *memory, uint64_t bytes, sm86t_stream stream)
{
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    return cuda_leave(
        &visit, CUDA_CALL(visit.driver, cuMemsetD8Async, address_of(memory), 0, bytes, stream));
}

static sm86t_status wait_idle(sm86t_device *device)
{
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    return cuda_leave(&visit, cuda_check(cuda_wait_for_context(visit.driver), "cuCtxSynchronize"));
}

static sm86t_status ask(const struct cuda_device *gpu, uint32_t *out, CUdevice_attribute attribute)
{
    int value = 0;
    TRY(CUDA_CALL(gpu->driver, cuDeviceGetAttribute, &value, attribute, gpu->handle));
    *out = (uint32_t)value;
    return SM86T_OK;
}

static sm86t_status observe(sm86t_device *device, struct device_facts *facts)
{
    const struct cuda_device *gpu = (const struct cuda_device *)device;
    TRY(ask(gpu, &facts->largest_grid_x, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X));
    TRY(ask(gpu, &facts->has_unified_addressing, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING));
    struct cuda_visit visit;
    size_t free_bytes;
    size_t total_bytes;
    TRY(cuda_enter(&visit, device));
    TRY(cuda_leave(&visit, CUDA_CALL(gpu->driver, cuMemGetInfo_v2, &free_bytes, &total_bytes)));
    facts->free_bytes = free_bytes;
    return SM86T_OK;
}

static void close_gpu(sm86t_device *device)
{
    struct cuda_device *gpu = (struct cuda_device *)device;
    cuda_unload_all(gpu);
    lt_detach(device);
    gpu->driver->cuDevicePrimaryCtxRelease_v2(gpu->handle);
    lock_destroy(&gpu->functions_lock);
}

const struct device_kind cuda_kind = {
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .copy = copy,
    .clear = clear,
    .wait_idle = wait_idle,
    .observe = observe,
    .close = close_gpu,
};

static sm86t_status identify(struct cuda_device *gpu, int ordinal)
{
    sm86t_target *target = &gpu->common.target;
    uint32_t major;
    uint32_t minor;
    size_t memory_bytes;
    TRY(CUDA_CALL(gpu->driver, cuDeviceGet, &gpu->handle, ordinal));
    TRY(CUDA_CALL(gpu->driver, cuDeviceGetName, gpu->card, sizeof gpu->card - 1, gpu->handle));
    TRY(CUDA_CALL(gpu->driver, cuDeviceTotalMem_v2, &memory_bytes, gpu->handle));
    TRY(ask(gpu, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
    TRY(ask(gpu, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    TRY(ask(gpu, &target->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
    TRY(ask(gpu, &target->shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
    target->compute_capability = 10 * major + minor;
    target->tensor_rate = cuda_tensor_rate(gpu);
    target->threads = 1;
    gpu->common.memory_bytes = memory_bytes;
    return SM86T_OK;
}

/* A cubin runs on its own major at an equal or higher minor, except on Tegra's 8.7. */
static bool runs_our_cubins(uint32_t capability)
{
    return capability == 86 || capability == 89;
}

static sm86t_status choose_backends(sm86t_target *target)
{
    const char *codegen = system_environment("SM86TRAIN_CODEGEN");
    REQUIRE(!codegen || strcmp(codegen, "ptx") == 0,
            "SM86TRAIN_CODEGEN is \"%s\", but must be ptx or unset", codegen);
    if (target->compute_capability >= OLDEST_CAPABILITY)
        target->backends = SM86T_BACKEND_PTX;
    if (!codegen && runs_our_cubins(target->compute_capability))
        target->backends |= SM86T_BACKEND_SM86;
    return SM86T_OK;
}

static void describe(struct cuda_device *gpu)
{
    const sm86t_target *target = &gpu->common.target;
    const char *running = target->backends & SM86T_BACKEND_PTX ? ", running PTX" : "";
    if (target->backends & SM86T_BACKEND_SM86)
        running = ", running SM86 machine code";
    snprintf(gpu->common.description, sizeof gpu->common.description, "%s, compute %u.%u%s",
             gpu->card, target->compute_capability / 10, target->compute_capability % 10, running);
}

void device_give_up_cubins(sm86t_device *device)
{
    device->target.backends &= ~(sm86t_backend)SM86T_BACKEND_SM86;
    describe((struct cuda_device *)device);
}

/* A GPU that cannot be asked, or has no room for a context, is as good as none. */
static sm86t_status attach(struct cuda_device *gpu, int ordinal)
{
    sm86t_device *device = &gpu->common;
    if (identify(gpu, ordinal) != SM86T_OK)
        return SM86T_ERROR_NO_DEVICE;
    TRY(choose_backends(&device->target));
    describe(gpu);
    device->driver_version = (uint32_t)gpu->driver->version;
    device->is_emulated = gpu->driver->is_emulator;
    if (device->is_emulated && ordinal == 0)
        snprintf(device->name, sizeof device->name, "emu");
    else
        snprintf(device->name, sizeof device->name, "%s:%d", device->is_emulated ? "emu" : "cuda",
                 ordinal);
    if (CUDA_CALL(gpu->driver, cuDevicePrimaryCtxRetain, &gpu->context, gpu->handle) != SM86T_OK)
        return SM86T_ERROR_NO_DEVICE;
    return SM86T_OK;
}

sm86t_status cuda_open(sm86t_device **out, const struct cuda_driver *driver, int ordinal)
{
    if (ordinal >= driver->device_count)
        return failure(SM86T_ERROR_NO_DEVICE, "the driver finds %d GPU%s, numbered from 0",
                       driver->device_count, driver->device_count == 1 ? "" : "s");
    struct cuda_device *gpu = MEMORY_NEW(struct cuda_device, 1);
    if (!gpu)
        return failure_out_of_memory();
    gpu->common.kind = &cuda_kind;
    gpu->driver = driver;
    sm86t_status status = attach(gpu, ordinal);
    if (status != SM86T_OK) {
        memory_free(gpu);
        return status;
    }
    lock_init(&gpu->functions_lock);
    sm86t_device *device;
    TRY(device_finish_opening(&device, &gpu->common));
    status = lt_attach(device);
    if (status == SM86T_OK)
        *out = device;
    else
        sm86t_device_free(device);
    return status;
}
