/* A function's attributes, and checking and queuing its launches. */
#include "base/memory.h"
#include "base/numbers.h"
#include "emu/driver/observe.h"
#include "emu/driver/queue.h"
#include "emu/model/card.h"

#include <string.h>

enum {
    USER_CONSTANT_BANK = 3,
    BINARY_VERSION = 86,
    MOST_CARVEOUT = 100,
    CACHE_PREFERENCES = 4
};

struct queued_launch {
    struct work work;
    struct launch launch;
    uint8_t parameters[];
};

static CUresult check_function(CUfunction function)
{
    return function_is_valid(function) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static int64_t product(const uint32_t extents[3])
{
    return (int64_t)extents[0] * extents[1] * extents[2];
}

static int64_t most_threads(const struct cubin_kernel *header)
{
    int64_t most = device_attribute(DEVICE_MAX_THREADS_PER_BLOCK);
    if (header->max_threads[0])
        most = min_i64(most, product(header->max_threads));
    return min_i64(most, (int64_t)warps_that_registers_allow(header) * WARP_LANES);
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(check_function(function));
    const struct cubin_kernel *header = function->source.header;
    const int64_t answers[] = {
        [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = most_threads(header),
        [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = header->shared_bytes,
        [CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES] = function->source.banks[USER_CONSTANT_BANK].size,
        [CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = header->local_bytes,
        [CU_FUNC_ATTRIBUTE_NUM_REGS] = header->registers,
        [CU_FUNC_ATTRIBUTE_PTX_VERSION] = BINARY_VERSION,
        [CU_FUNC_ATTRIBUTE_BINARY_VERSION] = function->module->cubin.sm,
        [CU_FUNC_ATTRIBUTE_CACHE_MODE_CA] = 0,
        [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = function->dynamic_shared_limit,
        [CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = function->carveout,
    };
    if (!value || attribute >= COUNT_OF(answers))
        return CUDA_ERROR_INVALID_VALUE;
    *value = (int)answers[attribute];
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(check_function(function));
    int room = device_attribute(DEVICE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
               (int)function->source.header->shared_bytes;
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 && value <= room)
        function->dynamic_shared_limit = value;
    else if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 &&
             value <= MOST_CARVEOUT)
        function->carveout = value;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache preference)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(check_function(function));
    return preference < CACHE_PREFERENCES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared_bytes)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(check_function(function));
    if (!blocks || threads <= 0)
        return CUDA_ERROR_INVALID_VALUE;
    const struct cubin_kernel *header = function->source.header;
    *blocks = 0;
    if (threads > most_threads(header) || shared_bytes > (size_t)function->dynamic_shared_limit)
        return CUDA_SUCCESS;
    *blocks = resident_blocks(header, threads, (int64_t)shared_bytes);
    return CUDA_SUCCESS;
}

static CUresult check_extents(const char *kernel, const char *what, const uint32_t extents[3],
                              int first_limit)
{
    for (int axis = 0; axis < 3; axis++)
        if (extents[axis] == 0 || extents[axis] > (uint32_t)device_attribute(first_limit + axis))
            return refusal(CUDA_ERROR_INVALID_VALUE, "kernel %s: %s %c is %u, not from 1 to %d",
                           kernel, what, 'x' + axis, extents[axis],
                           device_attribute(first_limit + axis));
    return CUDA_SUCCESS;
}

static CUresult check_shape(CUfunction function, const struct launch *launch)
{
    const struct cubin_kernel *header = function->source.header;
    TRY_DRIVER(check_extents(header->name, "grid", launch->grid, DEVICE_MAX_GRID_DIM_X));
    TRY_DRIVER(check_extents(header->name, "block", launch->block, DEVICE_MAX_BLOCK_DIM_X));
    int64_t threads = product(launch->block);
    if (threads > device_attribute(DEVICE_MAX_THREADS_PER_BLOCK) ||
        (header->max_threads[0] && threads > product(header->max_threads)) ||
        (header->required_threads[0] &&
         memcmp(header->required_threads, launch->block, sizeof launch->block) != 0))
        return refusal(CUDA_ERROR_INVALID_VALUE, "kernel %s does not take a block of %u x %u x %u",
                       header->name, launch->block[0], launch->block[1], launch->block[2]);
    if (threads > most_threads(header))
        return refusal(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
                       "kernel %s: %d threads of %u registers do not fit in an SM", header->name,
                       (int)threads, header->registers);
    if (launch->dynamic_shared_bytes > (uint32_t)function->dynamic_shared_limit)
        return refusal(CUDA_ERROR_INVALID_VALUE,
                       "kernel %s: %u bytes of dynamic shared memory is over its limit of %d, "
                       "which cuFuncSetAttribute can raise",
                       header->name, launch->dynamic_shared_bytes, function->dynamic_shared_limit);
    return CUDA_SUCCESS;
}

static CUresult copy_packed(uint8_t *target, const struct cubin_kernel *header, void **extra)
{
    const void *buffer = NULL;
    const size_t *size = NULL;
    for (; (uintptr_t)extra[0] != CU_LAUNCH_PARAM_END_AS_INT; extra += 2) {
        if ((uintptr_t)extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)
            buffer = extra[1];
        else if ((uintptr_t)extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT)
            size = extra[1];
        else
            return CUDA_ERROR_INVALID_VALUE;
    }
    if (header->parameter_bytes == 0)
        return CUDA_SUCCESS;
    if (!buffer || !size || *size < header->parameter_bytes)
        return refusal(CUDA_ERROR_INVALID_VALUE, "kernel %s takes %u bytes of parameters, not %zu",
                       header->name, header->parameter_bytes, buffer && size ? *size : 0);
    memcpy(target, buffer, header->parameter_bytes);
    return CUDA_SUCCESS;
}

static CUresult copy_parameters(uint8_t *target, const struct cubin_kernel *header,
                                void **parameters, void **extra)
{
    if (extra)
        return parameters ? CUDA_ERROR_INVALID_VALUE : copy_packed(target, header, extra);
    for (uint32_t i = 0; i < header->parameter_count; i++) {
        if (!parameters || !parameters[i])
            return refusal(CUDA_ERROR_INVALID_VALUE, "kernel %s was not given parameter %u",
                           header->name, i);
        memcpy(target + header->parameters[i].offset, parameters[i], header->parameters[i].size);
    }
    return CUDA_SUCCESS;
}

static CUresult run_launch(struct work *work, CUcontext context)
{
    (void)context;
    struct fault fault;
    CUresult result = observe_launch(&((struct queued_launch *)work)->launch, &fault);
    if (result != CUDA_SUCCESS)
        driver_report("%s", fault.message);
    return result;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(check_function(function));
    TRY_DRIVER(stream_resolve(&stream));
    const struct cubin_kernel *header = function->source.header;
    struct launch launch = {
        .kernel = function->kernel,
        .grid = {grid_x, grid_y, grid_z},
        .block = {block_x, block_y, block_z},
        .dynamic_shared_bytes = shared_bytes,
        .stack_bytes = max_i64(header->local_bytes, stream->context->stack_bytes),
    };
    TRY_DRIVER(check_shape(function, &launch));
    struct queued_launch *queued = memory_allocate(1, sizeof *queued + header->parameter_bytes);
    if (!queued)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = copy_parameters(queued->parameters, header, parameters, extra);
    if (result != CUDA_SUCCESS) {
        memory_free(queued);
        return result;
    }
    launch.parameters = queued->parameters;
    queued->work = (struct work){.run = run_launch, .needs = {function->kernel}};
    queued->launch = launch;
    return queue_add(stream, &queued->work);
}
