/* What the emulator cannot pose as, it is made to by replacing entries in the library's table of
 * its functions. */
#include "runtime/pose.h"

#include "base/error.h"
#include "runtime/cuda/driver.h"
#include "support/test.h"

#include <sm86train/call.h>
#include <sm86train/emu.h>

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_CUBINS = 64,
    MOST_ELEMENTS = 256
};

static struct pose pose;
static struct cuda_driver real;
static struct cuda_driver *table;

/* The library loads a module and takes its function in one go. */
static bool latest_was_cubin;
static CUfunction cubin_functions[MOST_CUBINS];
static size_t cubin_count;

static CUresult get_attribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    CUresult result = real.cuDeviceGetAttribute(value, attribute, device);
    if (attribute == CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X && pose.largest_grid_x)
        *value = pose.largest_grid_x;
    if (attribute == CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING && pose.lacks_unified_addressing)
        *value = 0;
    return result;
}

static CUresult time_events(float *milliseconds, CUevent start, CUevent end)
{
    return pose.lacks_timestamps ? CUDA_ERROR_NOT_SUPPORTED
                                 : real.cuEventElapsedTime(milliseconds, start, end);
}

static CUresult load_module(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    latest_was_cubin = strncmp(image, ELFMAG, SELFMAG) == 0;
    return real.cuModuleLoadDataEx(module, image, count, options, values);
}

static CUresult get_function(CUfunction *function, CUmodule module, const char *name)
{
    CUresult result = real.cuModuleGetFunction(function, module, name);
    if (latest_was_cubin && cubin_count < MOST_CUBINS)
        cubin_functions[cubin_count++] = *function;
    return result;
}

static CUresult launch(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                       CUstream stream, void **arguments, void **extra)
{
    static const CUdeviceptr nowhere = 4096;
    bool is_cubin = false;
    for (size_t at = 0; at < cubin_count; at++)
        is_cubin |= cubin_functions[at] == function;
    if (is_cubin && pose.cubins == CUBINS_FAULT)
        arguments[0] = (void *)&nowhere;
    if (is_cubin && pose.cubins == CUBINS_MISS_A_BLOCK && --grid_x == 0)
        return CUDA_SUCCESS;
    return real.cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                               shared_bytes, stream, arguments, extra);
}

void pose_as(struct pose wanted)
{
    if (!table) {
        assert_ok(cuda_driver_open((const struct cuda_driver **)&table, CUDA_LIBRARY_EMULATOR));
        real = *table;
    }
    pose = wanted;
    table->cuDeviceGetAttribute = get_attribute;
    table->cuEventElapsedTime = time_events;
    table->cuModuleLoadDataEx = load_module;
    table->cuModuleGetFunction = get_function;
    table->cuLaunchKernel = launch;
    sm86emu_set(SM86EMU_CAPABILITY, pose.compute_capability ? pose.compute_capability : 86);
    sm86emu_set(SM86EMU_REFUSE_CUBINS, pose.cubins == CUBINS_ARE_REFUSED);
    sm86emu_set(SM86EMU_QUIET, pose.cubins != CUBINS_WORK);
    setenv("SM86EMU_PTXAS", pose.ptxas ? pose.ptxas : "", true);
}

int pose_end(void **state)
{
    (void)state;
    pose_as((struct pose){0});
    *table = real;
    cubin_count = 0;
    sm86emu_clear_fault();
    return 0;
}

static sm86t_status double_in_place(sm86t_device *device, float *values, int64_t count,
                                    void *memory)
{
    sm86t_tensor x = {sizeof x, SM86T_F32, memory, 1, .shape = {count}};
    TRY(sm86t_device_upload(device, memory, values, count * sizeof *values, NULL));
    TRY(sm86t_add(device, &x, &x, &x, NULL));
    TRY(sm86t_device_synchronize(device, NULL));
    return sm86t_device_download(device, values, memory, count * sizeof *values, NULL);
}

sm86t_status pose_add_vectors(sm86t_device *device, int64_t count)
{
    float values[MOST_ELEMENTS];
    for (int at = 0; at < MOST_ELEMENTS; at++)
        values[at] = (float)at;
    void *memory;
    TRY(sm86t_device_allocate(device, &memory, sizeof values));
    sm86t_status status = double_in_place(device, values, count, memory);
    sm86t_device_release(device, memory);
    for (int at = 0; at < count && status == SM86T_OK; at++) {
        if (values[at] != (float)(2 * at))
            return failure(SM86T_ERROR_INTERNAL, "element %d of the sum is %g", at, values[at]);
    }
    return status;
}
