/* Loads kernels onto a GPU, once each, and launches them. */
#include "base/error.h"
#include "base/memory.h"
#include "runtime/cuda/gpu.h"

#include <string.h>

enum {
    JIT_LOG_BYTES = 640 /* leaves room in a message for the kernel's name and the error's */
};

struct device_function {
    struct device_function *next;
    CUmodule module;
    CUfunction handle;
    sm86t_backend backend;
    uint32_t dynamic_shared_bytes;
    char entry[];
};

/* Messages are one line. */
static void join_lines(char *text)
{
    for (char *at = strchr(text, '\n'); at; at = strchr(at, '\n'))
        *at = at[1] ? ' ' : '\0';
}

static sm86t_status load_module(const struct cuda_driver *driver, CUmodule *out, const void *code)
{
    char log[JIT_LOG_BYTES] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1)};
    sm86t_status status =
        CUDA_CALL(driver, cuModuleLoadDataEx, out, code, COUNT_OF(options), options, values);
    if (status == SM86T_OK || !log[0])
        return status;
    join_lines(log);
    return failure(status, "%s: %s", sm86t_last_error(), log);
}

static sm86t_status load_function(const struct cuda_driver *driver,
                                  struct device_function *function, const void *code)
{
    TRY(load_module(driver, &function->module, code));
    sm86t_status status = CUDA_CALL(driver, cuModuleGetFunction, &function->handle,
                                    function->module, function->entry);
    /* The 48 KiB that need no asking include the static part, whose size we are not told. */
    if (status == SM86T_OK && function->dynamic_shared_bytes)
        status = CUDA_CALL(driver, cuFuncSetAttribute, function->handle,
                           CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                           (int)function->dynamic_shared_bytes);
    if (status != SM86T_OK)
        driver->cuModuleUnload(function->module);
    return status;
}

static sm86t_status find_or_load(struct cuda_device *gpu, const struct device_function **out,
                                 const struct device_image *image)
{
    for (const struct device_function *known = gpu->functions; known; known = known->next) {
        if (known->backend == image->backend && strcmp(known->entry, image->entry) == 0) {
            *out = known;
            return SM86T_OK;
        }
    }
    size_t entry_bytes = strlen(image->entry) + 1;
    struct device_function *function = memory_allocate(1, sizeof *function + entry_bytes);
    if (!function)
        return failure_out_of_memory();
    function->backend = image->backend;
    function->dynamic_shared_bytes = image->dynamic_shared_bytes;
    memcpy(function->entry, image->entry, entry_bytes);
    sm86t_status status = load_function(gpu->driver, function, image->code);
    if (status != SM86T_OK) {
        memory_free(function);
        return failure_within(status, "cannot load %s as %s", image->entry,
                              sm86t_backend_name(image->backend));
    }
    function->next = gpu->functions;
    gpu->functions = function;
    *out = function;
    return SM86T_OK;
}

sm86t_status device_load(sm86t_device *device, const struct device_function **out,
                         const struct device_image *image)
{
    REQUIRE(device->kind == &cuda_kind, "%s cannot load a GPU kernel", device->name);
    struct cuda_device *gpu = (struct cuda_device *)device;
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    lock_acquire(&gpu->functions_lock);
    sm86t_status status = find_or_load(gpu, out, image);
    lock_release(&gpu->functions_lock);
    return cuda_leave(&visit, status);
}

sm86t_status device_launch(sm86t_device *device, const struct device_function *function,
                           const uint32_t grid[3], const uint32_t block[3], void **arguments,
                           sm86t_stream stream)
{
    if (!grid[0] || !grid[1] || !grid[2])
        return SM86T_OK; /* there is nothing to do, and the driver would call it an error */
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    sm86t_status status = CUDA_CALL(visit.driver, cuLaunchKernel, function->handle, grid[0],
                                    grid[1], grid[2], block[0], block[1], block[2],
                                    function->dynamic_shared_bytes, stream, arguments, NULL);
    if (status != SM86T_OK)
        error_prefix("cannot launch %s", function->entry);
    else if (function->backend == SM86T_BACKEND_SM86)
        device_count(device, DEVICE_CUBIN_LAUNCHES, 1);
    else
        device_count(device, DEVICE_PTX_LAUNCHES, 1);
    return cuda_leave(&visit, status);
}

void cuda_unload_all(struct cuda_device *gpu)
{
    struct cuda_visit visit;
    bool entered = gpu->functions && cuda_enter_quietly(&visit, &gpu->common);
    if (entered)
        cuda_wait_for_context(gpu->driver);
    while (gpu->functions) {
        struct device_function *function = gpu->functions;
        gpu->functions = function->next;
        if (entered)
            gpu->driver->cuModuleUnload(function->module);
        memory_free(function);
    }
    if (entered)
        cuda_leave(&visit, SM86T_OK);
}
