/* Starting the driver, and what each device says of itself. */
#include "base/system.h"
#include "emu/driver/driver.h"
#include "emu/model/card.h"

#include <stdio.h>
#include <string.h>

#define BY_CARD 0
#define ATTRIBUTE_VALUE(name, number, value) [number] = (value),

int device_attribute(int attribute)
{
    const struct card *card = card_of(&emu.machine);
    int capability = (int)emu.machine.settings[SM86EMU_CAPABILITY];
    int values[DEVICE_ATTRIBUTE_COUNT] = {EMU_DEVICE_ATTRIBUTES(ATTRIBUTE_VALUE)};
    values[DEVICE_CLOCK_RATE] = card->clock_khz;
    values[DEVICE_MULTIPROCESSOR_COUNT] = card->multiprocessors;
    values[DEVICE_MEMORY_CLOCK_RATE] = card->memory_clock_khz;
    values[DEVICE_GLOBAL_MEMORY_BUS_WIDTH] = card->bus_bits;
    values[DEVICE_L2_CACHE_SIZE] = card->l2_bytes;
    values[DEVICE_COMPUTE_CAPABILITY_MAJOR] = capability / 10;
    values[DEVICE_COMPUTE_CAPABILITY_MINOR] = capability % 10;
    return values[attribute];
}

uint64_t device_memory_bytes(void)
{
    uint64_t chosen = emu.machine.settings[SM86EMU_MEMORY_BYTES];
    return chosen ? chosen : card_ratings(card_of(&emu.machine)).memory_bytes;
}

void sm86emu_describe_card(sm86emu_card *out)
{
    CUresult entered = driver_enter(NEED_NOTHING, NULL);
    if (out) {
        *out = card_ratings(card_of(&emu.machine));
        out->allocated_bytes = emu.machine.memory.device_bytes;
    }
    driver_leave(&entered);
}

static int device_count(void)
{
    uint64_t count = emu.machine.settings[SM86EMU_DEVICES];
    return count < MOST_DEVICES ? (int)count : MOST_DEVICES;
}

CUresult device_check(CUdevice device)
{
    return device >= 0 && device < device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult check_query(CUdevice device, bool arguments_valid)
{
    TRY_DRIVER(device_check(device));
    return arguments_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags)
{
    ENTER(NEED_NOTHING);
    if (flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (device_count() == 0)
        return CUDA_ERROR_NO_DEVICE;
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
    *version = (int)emu.machine.settings[SM86EMU_DRIVER_VERSION];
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
    if (!count)
        return CUDA_ERROR_INVALID_VALUE;
    *count = device_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(check_query(device, name && capacity > 0));
    snprintf(name, capacity, "sm86emu as %s (software emulator, not a GPU)",
             card_of(&emu.machine)->name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(check_query(device, uuid));
    *uuid = (CUuuid){"sm86emu"};
    uuid->bytes[sizeof uuid->bytes - 1] = (char)device;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(check_query(device, value && attribute > 0 && attribute < DEVICE_ATTRIBUTE_COUNT));
    *value = device_attribute(attribute);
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
