/* Allocating device memory and pinning the host's. */
#include "emu/driver/capture.h"

#include <string.h>

static CUresult add_region(enum region_kind kind, size_t bytes, void *storage, CUdeviceptr *address)
{
    if (bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    TRY_DRIVER(capture_forbid_unsafe("allocating memory"));
    const struct region *region =
        address_space_add(&emu.machine.memory, kind, bytes, storage, context_current());
    if (!region)
        return CUDA_ERROR_OUT_OF_MEMORY;
    emu.machine.counters.allocations++;
    *address = region->address;
    return CUDA_SUCCESS;
}

/* Queued work may still use the memory, so it runs first. */
static CUresult remove_region(enum region_kind kind, CUdeviceptr address, CUresult if_unknown)
{
    const struct region *region = address_space_find(&emu.machine.memory, address);
    if (!region || region->address != address || region->kind != kind)
        return if_unknown;
    TRY_DRIVER(capture_forbid_unsafe("freeing memory"));
    for (struct link *context = emu.contexts; context; context = context->next)
        queue_run_context((CUcontext)context);
    graphs_notice_free(region->storage, region->size);
    address_space_remove(&emu.machine.memory, region);
    emu.machine.counters.releases++;
    return context_current()->sticky_error;
}

static uint64_t free_device_bytes(void)
{
    uint64_t used = emu.machine.memory.device_bytes;
    return used < device_memory_bytes() ? device_memory_bytes() - used : 0;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    ENTER(NEED_CONTEXT);
    if (free_bytes)
        *free_bytes = free_device_bytes();
    if (total_bytes)
        *total_bytes = device_memory_bytes();
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    ENTER(NEED_CONTEXT);
    if (!address)
        return CUDA_ERROR_INVALID_VALUE;
    if (bytes > free_device_bytes())
        return CUDA_ERROR_OUT_OF_MEMORY;
    return add_region(REGION_DEVICE, bytes, NULL, address);
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    ENTER(NEED_CONTEXT);
    return address ? remove_region(REGION_DEVICE, address, CUDA_ERROR_INVALID_VALUE) : CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *bytes, CUdeviceptr address)
{
    ENTER(NEED_CONTEXT);
    const struct region *region = address_space_find(&emu.machine.memory, address);
    if (!region)
        return CUDA_ERROR_NOT_FOUND;
    if (base)
        *base = region->address;
    if (bytes)
        *bytes = region->size;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    ENTER(NEED_INIT);
    const struct region *region = address_space_find(&emu.machine.memory, address);
    if (!region || !value)
        return CUDA_ERROR_INVALID_VALUE;
    const struct CUctx_st *context =
        region->kind == REGION_MODULE_DATA ? ((CUmodule)region->owner)->context : region->owner;
    const struct {
        uint64_t value;
        size_t bytes;
    } answers[] = {
        [CU_POINTER_ATTRIBUTE_CONTEXT] = {(uintptr_t)context, sizeof(CUcontext)},
        [CU_POINTER_ATTRIBUTE_MEMORY_TYPE] = {region->flip ? CU_MEMORYTYPE_DEVICE
                                                           : CU_MEMORYTYPE_HOST,
                                              sizeof(unsigned)},
        [CU_POINTER_ATTRIBUTE_DEVICE_POINTER] = {address, sizeof address},
        [CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL] = {context->device, sizeof(int)},
        [CU_POINTER_ATTRIBUTE_RANGE_START_ADDR] = {region->address, sizeof address},
        [CU_POINTER_ATTRIBUTE_RANGE_SIZE] = {region->size, sizeof(size_t)},
    };
    if (attribute >= COUNT_OF(answers) || answers[attribute].bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(value, &answers[attribute].value, answers[attribute].bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
    (void)flags; /* with unified addressing, all pinned memory is portable and mapped */
    ENTER(NEED_CONTEXT);
    if (!pointer)
        return CUDA_ERROR_INVALID_VALUE;
    CUdeviceptr address;
    TRY_DRIVER(add_region(REGION_PINNED, bytes, NULL, &address));
    *pointer = (void *)(uintptr_t)address;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost_v2(void **pointer, size_t bytes)
{
    return cuMemHostAlloc(pointer, bytes, 0);
}

CUresult cuMemFreeHost(void *pointer)
{
    ENTER(NEED_CONTEXT);
    if (!pointer)
        return CUDA_SUCCESS;
    return remove_region(REGION_PINNED, (uintptr_t)pointer, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemHostRegister_v2(void *pointer, size_t bytes, unsigned flags)
{
    (void)flags;
    ENTER(NEED_CONTEXT);
    const struct address_space *memory = &emu.machine.memory;
    CUdeviceptr address = (uintptr_t)pointer;
    if (!pointer || address >= SHARED_WINDOW)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < memory->pinned_count; i++) {
        const struct region *other = &memory->pinned[i];
        if (address - other->address < other->size || other->address - address < bytes)
            return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }
    return add_region(REGION_REGISTERED, bytes, pointer, &address);
}

CUresult cuMemHostUnregister(void *pointer)
{
    ENTER(NEED_CONTEXT);
    return remove_region(REGION_REGISTERED, (uintptr_t)pointer,
                         CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *pointer, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    const struct region *region = address_space_find(&emu.machine.memory, (uintptr_t)pointer);
    if (!address || flags || !region || region->flip)
        return CUDA_ERROR_INVALID_VALUE;
    *address = (uintptr_t)pointer;
    return CUDA_SUCCESS;
}
