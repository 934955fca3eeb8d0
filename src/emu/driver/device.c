/* Starting the driver, and what the one device says of itself. */
#include "base/system.h"
#include "emu/driver/driver.h"

#include <stdio.h>
#include <string.h>

#define ATTRIBUTE_VALUE(name, number, value) [number] = (value),
const struct profile profile_rtx3090 = {
    .name = "sm86emu (software emulator, not a GPU)",
    .driver_version = 13000,
    .memory_bytes = UINT64_C(24) << 30,
    .attributes = {EMU_DEVICE_ATTRIBUTES(ATTRIBUTE_VALUE)},
};

uint64_t device_memory_bytes(void)
{
    uint64_t chosen = emu.machine.settings[SM86EMU_MEMORY_BYTES];
    return chosen ? chosen : emu.profile->memory_bytes;
}

static CUresult check_query(CUdevice device, bool arguments_valid)
{
    if (device != 0)
        return CUDA_ERROR_INVALID_DEVICE;
    return arguments_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags)
{
    ENTER(NEED_NOTHING);
    if (flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (!emu.process)
        emu.process = system_process_id();
    /* The child of a process that has started the driver cannot use it. */
    return emu.process == system_process_id() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDriverGetVersion(int *version)
{
    ENTER(NEED_NOTHING);
    if (!version)
        return CUDA_ERROR_INVALID_VALUE;
    *version = emu.profile->driver_version;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(check_query(ordinal, device));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(check_query(0, count));
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(check_query(device, name && capacity > 0));
    snprintf(name, capacity, "%s", emu.profile->name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(check_query(device, uuid));
    *uuid = (CUuuid){"sm86emu"};
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(check_query(device, value && attribute > 0 && attribute < DEVICE_ATTRIBUTE_COUNT));
    *value = emu.profile->attributes[attribute];
    return CUDA_SUCCESS;
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device)
{
    TRY_DRIVER(cuDeviceGetAttribute(major, DEVICE_COMPUTE_CAPABILITY_MAJOR, device));
    return cuDeviceGetAttribute(minor, DEVICE_COMPUTE_CAPABILITY_MINOR, device);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(check_query(device, bytes));
    *bytes = device_memory_bytes();
    return CUDA_SUCCESS;
}
