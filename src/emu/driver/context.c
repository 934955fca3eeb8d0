/* Contexts, and each thread's stack of them. */
#include "base/memory.h"
#include "emu/driver/capture.h"

enum {
    DEEPEST_STACK = 64,
    DEFAULT_STACK_BYTES = 1024,
    MOST_STACK_BYTES = 512 * 1024
};

static _Thread_local struct {
    CUcontext contexts[DEEPEST_STACK];
    int depth;
} stack;

CUcontext context_current(void)
{
    return stack.depth ? stack.contexts[stack.depth - 1] : NULL;
}

static CUresult push(CUcontext context)
{
    if (stack.depth == DEEPEST_STACK)
        return refusal(CUDA_ERROR_OUT_OF_MEMORY, "a thread has pushed %d contexts and popped none",
                       DEEPEST_STACK);
    stack.contexts[stack.depth++] = context;
    return CUDA_SUCCESS;
}

static bool is_primary(CUcontext context)
{
    return (uintptr_t)context - (uintptr_t)emu.primaries < sizeof emu.primaries;
}

static CUresult activate(CUcontext context, CUdevice device)
{
    context->device = device;
    context->default_stream = stream_create(context, 0);
    if (!context->default_stream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    context->active = true;
    context->sticky_error = CUDA_SUCCESS;
    context->stack_bytes = DEFAULT_STACK_BYTES;
    list_add(&emu.contexts, &context->link);
    return CUDA_SUCCESS;
}

static void deactivate(CUcontext context)
{
    if (!context->active)
        return;
    queue_run_context(context);
    graphs_notice_free(context, sizeof *context);
    while (context->streams)
        stream_free((CUstream)context->streams);
    while (context->modules)
        module_free((CUmodule)context->modules);
    while (context->events) {
        struct link *event = context->events;
        context->events = event->next;
        memory_free(event);
    }
    address_space_remove_owned(&emu.machine.memory, context);
    list_remove(&emu.contexts, &context->link);
    context->active = false;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(device_check(device));
    if (!context)
        return CUDA_ERROR_INVALID_VALUE;
    if (!emu.primaries[device].active)
        TRY_DRIVER(activate(&emu.primaries[device], device));
    emu.primaries[device].references++;
    *context = &emu.primaries[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(device_check(device));
    if (emu.primaries[device].references == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--emu.primaries[device].references == 0)
        deactivate(&emu.primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(device_check(device));
    deactivate(&emu.primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(device_check(device));
    emu.primaries[device].flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(device_check(device));
    if (!flags || !active)
        return CUDA_ERROR_INVALID_VALUE;
    *flags = emu.primaries[device].flags;
    *active = emu.primaries[device].active;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(device_check(device));
    if (!context)
        return CUDA_ERROR_INVALID_VALUE;
    CUcontext made = MEMORY_NEW(struct CUctx_st, 1);
    if (!made)
        return CUDA_ERROR_OUT_OF_MEMORY;
    made->flags = flags;
    CUresult result = activate(made, device);
    if (result == CUDA_SUCCESS)
        result = push(made);
    if (result != CUDA_SUCCESS) {
        deactivate(made);
        memory_free(made);
        return result;
    }
    *context = made;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags,
                        CUdevice device)
{
    (void)parameters; /* they share out SMs and graphics queues, and we have neither */
    return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    ENTER(NEED_INIT);
    if (!context)
        return CUDA_ERROR_INVALID_VALUE;
    if (is_primary(context) || !list_holds(emu.contexts, context))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context_current() == context)
        stack.depth--;
    deactivate(context);
    memory_free(context);
    return CUDA_SUCCESS;
}

static bool is_context(CUcontext context)
{
    return is_primary(context) || list_holds(emu.contexts, context);
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    ENTER(NEED_INIT);
    if (!context)
        return CUDA_ERROR_INVALID_VALUE;
    return is_context(context) ? push(context) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    ENTER(NEED_INIT);
    if (stack.depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context)
        *context = context_current();
    stack.depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER(NEED_INIT);
    if (context && !is_context(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (stack.depth > 0)
        stack.depth--;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER(NEED_INIT);
    if (!context)
        return CUDA_ERROR_INVALID_VALUE;
    *context = context_current();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(NEED_INIT);
    if (!device)
        return CUDA_ERROR_INVALID_VALUE;
    if (!context_current())
        return CUDA_ERROR_INVALID_CONTEXT;
    *device = context_current()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit)
{
    ENTER(NEED_CONTEXT);
    if (limit != CU_LIMIT_STACK_SIZE)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    if (!value)
        return CUDA_ERROR_INVALID_VALUE;
    *value = context_current()->stack_bytes;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value)
{
    ENTER(NEED_CONTEXT);
    if (limit != CU_LIMIT_STACK_SIZE)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    if (value > MOST_STACK_BYTES)
        return CUDA_ERROR_INVALID_VALUE;
    context_current()->stack_bytes = value;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(capture_forbid_context(context_current(), __func__));
    emu.machine.counters.waits++;
    return queue_run_context(context_current());
}
