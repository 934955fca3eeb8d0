/* From a name to a device. */
#include "runtime/open.h"

#include "base/error.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/gpu.h"

#include <sm86train/admission.h>

#include <stdlib.h>
#include <string.h>

enum {
    MOST_ORDINAL_DIGITS = 6
};

/* The N of "KIND:N", 0 for "KIND", and -1 for any other name. */
static int ordinal_in(const char *name, const char *kind)
{
    if (strncmp(name, kind, strlen(kind)) != 0)
        return -1;
    const char *rest = name + strlen(kind);
    if (*rest != ':')
        return *rest ? -1 : 0;
    size_t digits = strspn(++rest, "0123456789");
    if (digits == 0 || digits > MOST_ORDINAL_DIGITS || rest[digits])
        return -1;
    return (int)strtol(rest, NULL, 10);
}

static sm86t_status open_gpu(sm86t_device **out, enum cuda_library library, int ordinal)
{
    const struct cuda_driver *driver;
    TRY(cuda_driver_open(&driver, library));
    return cuda_open(out, driver, ordinal);
}

sm86t_status device_open(sm86t_device **out, const char *name, uint32_t threads)
{
    sm86t_status status;
    if (strcmp(name, "cpu") == 0)
        status = cpu_open(out, threads);
    else if (ordinal_in(name, "emu") >= 0)
        status = open_gpu(out, CUDA_LIBRARY_EMULATOR, ordinal_in(name, "emu"));
    else if (ordinal_in(name, "cuda") >= 0)
        status = open_gpu(out, CUDA_LIBRARY_NVIDIA, ordinal_in(name, "cuda"));
    else
        return failure(SM86T_ERROR_INVALID,
                       "unknown device \"%s\": the devices are auto, cpu, emu and cuda:N", name);
    return status == SM86T_OK ? status : failure_within(status, "cannot open %s", name);
}

sm86t_status sm86t_gpu_count(uint32_t *count)
{
    REQUIRE(count, "count is NULL");
    const struct cuda_driver *driver;
    TRY(cuda_driver_open(&driver, CUDA_LIBRARY_NVIDIA));
    *count = (uint32_t)driver->device_count;
    return SM86T_OK;
}
