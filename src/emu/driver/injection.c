/* Failing calls on purpose, and work that a test's stand-in for a library puts on a stream. */
#include "base/memory.h"
#include "emu/driver/queue.h"

#include <stdio.h>
#include <string.h>

static struct {
    char name[64]; /* empty for any call */
    uint64_t calls_left;
    CUresult result;
} planned;

void sm86emu_fail_call(const char *name, uint64_t number, int result)
{
    CUresult entered = driver_enter(NEED_NOTHING, NULL);
    snprintf(planned.name, sizeof planned.name, "%s", name ? name : "");
    planned.calls_left = number;
    planned.result = (CUresult)result;
    driver_leave(&entered);
}

static bool is_sticky(CUresult result)
{
    return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
           result == CUDA_ERROR_ASSERT ||
           (result >= CUDA_ERROR_ILLEGAL_INSTRUCTION && result <= CUDA_ERROR_LAUNCH_FAILED);
}

CUresult injection_check(const char *call)
{
    emu.machine.counters.driver_calls++;
    if (emu.machine.settings[SM86EMU_DRIVER_ERROR])
        return (CUresult)emu.machine.settings[SM86EMU_DRIVER_ERROR];
    if (!planned.calls_left || strncmp(call, planned.name, strlen(planned.name)) != 0 ||
        --planned.calls_left)
        return CUDA_SUCCESS;
    CUcontext context = context_current();
    if (is_sticky(planned.result) && list_holds(emu.contexts, context))
        context->sticky_error = planned.result;
    return refusal(planned.result, "%s fails, as was asked", call);
}

struct foreign_work {
    struct work work;
    sm86emu_task *task;
    _Alignas(max_align_t) uint8_t data[];
};

static int move_bytes(void *host, uint64_t address, uint64_t bytes, int to_device)
{
    const struct region *region = address_space_find_range(&emu.machine.memory, address, bytes);
    if (!region)
        return refusal(CUDA_ERROR_ILLEGAL_ADDRESS,
                       "a queued task used %llu bytes out of bounds at %#llx",
                       (unsigned long long)bytes, (unsigned long long)address);
    uint8_t *device = region_at(region, address);
    copy_flipped(to_device ? device : host, to_device ? host : device, bytes, region->flip);
    return CUDA_SUCCESS;
}

static CUresult run_foreign(struct work *work, CUcontext context)
{
    (void)context;
    struct foreign_work *foreign = (struct foreign_work *)work;
    return (CUresult)foreign->task(foreign->data, move_bytes);
}

int sm86emu_queue_task(void *stream_handle, sm86emu_task *task, const void *data, uint64_t bytes)
{
    ENTER(NEED_CONTEXT);
    CUstream stream = stream_handle;
    TRY_DRIVER(stream_resolve(&stream));
    if (!task || (bytes && !data) || bytes > UINT32_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    struct foreign_work *foreign = memory_allocate(1, sizeof *foreign + bytes);
    if (!foreign)
        return CUDA_ERROR_OUT_OF_MEMORY;
    foreign->work.run = run_foreign;
    foreign->task = task;
    if (bytes)
        memcpy(foreign->data, data, bytes);
    return queue_add(stream, &foreign->work);
}
