/* Copies and fills. Freeing memory runs the queues first, so work may hold plain pointers. */
#include "base/memory.h"
#include "emu/driver/capture.h"
#include "emu/driver/observe.h"

#include <string.h>

enum side {
    SIDE_HOST,
    SIDE_DEVICE,
    SIDE_EITHER
};

/* Whether a call returns only once its work is done. */
enum completion {
    QUEUED,
    COMPLETED
};

struct place {
    uint8_t *storage;
    uint32_t flip;
    bool pageable;
};

struct copy {
    struct work work;
    struct place target, source;
    size_t bytes;
    uint8_t staged[];
};

struct fill {
    struct work work;
    uint8_t *target;
    size_t bytes;
    uint32_t pattern;
};

static CUresult locate(struct place *place, uint64_t address, size_t bytes, enum side side)
{
    const struct address_space *memory = &emu.machine.memory;
    const struct region *region = address_space_find_range(memory, address, bytes);
    if (region && side == SIDE_HOST && region->flip)
        return refusal(CUDA_ERROR_INVALID_VALUE, "a copy was given device memory as its host side");
    if (region) {
        *place = (struct place){region_at(region, address), region->flip, false};
        return CUDA_SUCCESS;
    }
    if (side != SIDE_DEVICE && address && address < SHARED_WINDOW &&
        !address_space_find(memory, address)) {
        *place = (struct place){(uint8_t *)(uintptr_t)address, 0, true};
        return CUDA_SUCCESS;
    }
    char where[FAULT_MESSAGE_BYTES / 2];
    address_space_describe(memory, address, where, sizeof where);
    return refusal(CUDA_ERROR_INVALID_VALUE, "a copy or fill of %zu bytes is out of bounds at %s",
                   bytes, where);
}

static CUresult run_copy(struct work *work, CUcontext context)
{
    (void)context;
    const struct copy *copy = (struct copy *)work;
    if (copy->target.flip && copy->source.flip && !observe_transfer("copy", copy->bytes, 2))
        return CUDA_SUCCESS;
    copy_flipped(copy->target.storage, copy->source.storage, copy->bytes,
                 copy->target.flip ^ copy->source.flip);
    return CUDA_SUCCESS;
}

static CUresult transfer(const char *call, uint64_t target_address, enum side target_side,
                         uint64_t source_address, enum side source_side, size_t bytes,
                         CUstream stream, enum completion completion)
{
    ENTER_AS(NEED_CONTEXT, call);
    TRY_DRIVER(stream_resolve(&stream));
    if (completion == COMPLETED)
        TRY_DRIVER(capture_forbid_stream(stream, call));
    if (bytes == 0)
        return CUDA_SUCCESS;
    struct place target, source;
    TRY_DRIVER(locate(&target, target_address, bytes, target_side));
    TRY_DRIVER(locate(&source, source_address, bytes, source_side));
    /* The host does not wait for a copy within the device. It may reuse a pageable source as soon
     * as the call returns, but a pinned one only when the copy has run. */
    if (target.flip && source.flip)
        completion = QUEUED;
    bool stage = completion == QUEUED && source.pageable && !stream->capture;
    struct copy *copy = memory_allocate(1, sizeof *copy + (stage ? bytes : 0));
    if (!copy)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (stage)
        source.storage = memcpy(copy->staged, source.storage, bytes);
    copy->work = (struct work){.run = run_copy, .needs = {target.storage, source.storage}};
    copy->target = target;
    copy->source = source;
    copy->bytes = bytes;
    TRY_DRIVER(queue_add(stream, &copy->work));
    return completion == QUEUED ? CUDA_SUCCESS
                                : queue_run_until(stream->context, stream_end(stream));
}

CUresult cuMemcpy(CUdeviceptr target, CUdeviceptr source, size_t bytes)
{
    return transfer(__func__, target, SIDE_EITHER, source, SIDE_EITHER, bytes, NULL, COMPLETED);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr target, const void *source, size_t bytes)
{
    return transfer(__func__, target, SIDE_DEVICE, (uintptr_t)source, SIDE_HOST, bytes, NULL,
                    COMPLETED);
}

CUresult cuMemcpyDtoH_v2(void *target, CUdeviceptr source, size_t bytes)
{
    return transfer(__func__, (uintptr_t)target, SIDE_HOST, source, SIDE_DEVICE, bytes, NULL,
                    COMPLETED);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr target, CUdeviceptr source, size_t bytes)
{
    return transfer(__func__, target, SIDE_DEVICE, source, SIDE_DEVICE, bytes, NULL, COMPLETED);
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream)
{
    return transfer(__func__, target, SIDE_EITHER, source, SIDE_EITHER, bytes, stream, QUEUED);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr target, const void *source, size_t bytes, CUstream stream)
{
    return transfer(__func__, target, SIDE_DEVICE, (uintptr_t)source, SIDE_HOST, bytes, stream,
                    QUEUED);
}

CUresult cuMemcpyDtoHAsync_v2(void *target, CUdeviceptr source, size_t bytes, CUstream stream)
{
    return transfer(__func__, (uintptr_t)target, SIDE_HOST, source, SIDE_DEVICE, bytes, stream,
                    QUEUED);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream)
{
    return transfer(__func__, target, SIDE_DEVICE, source, SIDE_DEVICE, bytes, stream, QUEUED);
}

static CUresult run_fill(struct work *work, CUcontext context)
{
    (void)context;
    const struct fill *fill = (struct fill *)work;
    if (!observe_transfer("fill", fill->bytes, 1))
        return CUDA_SUCCESS;
    uint32_t patterns[64];
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        patterns[i] = fill->pattern;
    size_t at = 0;
    for (; at + sizeof patterns <= fill->bytes; at += sizeof patterns)
        memcpy(fill->target + at, patterns, sizeof patterns);
    memcpy(fill->target + at, patterns, fill->bytes - at);
    return CUDA_SUCCESS;
}

/* Even the forms without Async only queue their work, unless it is on pinned memory. */
static CUresult set(const char *call, CUdeviceptr address, uint32_t pattern, size_t width,
                    size_t count, CUstream stream, enum completion completion)
{
    ENTER_AS(NEED_CONTEXT, call);
    TRY_DRIVER(stream_resolve(&stream));
    if (completion == COMPLETED)
        TRY_DRIVER(capture_forbid_stream(stream, call));
    if (count == 0)
        return CUDA_SUCCESS;
    if (address % width != 0 || count > SIZE_MAX / width)
        return CUDA_ERROR_INVALID_VALUE;
    struct place target;
    TRY_DRIVER(locate(&target, address, count * width, SIDE_DEVICE));
    struct fill *fill = MEMORY_NEW(struct fill, 1);
    if (!fill)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *fill = (struct fill){{.run = run_fill, .needs = {target.storage}},
                          target.storage,
                          count * width,
                          pattern ^ target.flip};
    TRY_DRIVER(queue_add(stream, &fill->work));
    if (completion == QUEUED || target.flip)
        return CUDA_SUCCESS;
    return queue_run_until(stream->context, stream_end(stream));
}

#define IN_EVERY_BYTE 0x01010101U
#define IN_BOTH_HALVES 0x00010001U

CUresult cuMemsetD8_v2(CUdeviceptr target, unsigned char value, size_t count)
{
    return set(__func__, target, value * IN_EVERY_BYTE, sizeof value, count, NULL, COMPLETED);
}

CUresult cuMemsetD16_v2(CUdeviceptr target, unsigned short value, size_t count)
{
    return set(__func__, target, value * IN_BOTH_HALVES, sizeof value, count, NULL, COMPLETED);
}

CUresult cuMemsetD32_v2(CUdeviceptr target, unsigned value, size_t count)
{
    return set(__func__, target, value, sizeof value, count, NULL, COMPLETED);
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t count, CUstream stream)
{
    return set(__func__, target, value * IN_EVERY_BYTE, sizeof value, count, stream, QUEUED);
}

CUresult cuMemsetD16Async(CUdeviceptr target, unsigned short value, size_t count, CUstream stream)
{
    return set(__func__, target, value * IN_BOTH_HALVES, sizeof value, count, stream, QUEUED);
}

CUresult cuMemsetD32Async(CUdeviceptr target, unsigned value, size_t count, CUstream stream)
{
    return set(__func__, target, value, sizeof value, count, stream, QUEUED);
}
