/* From a name to a device. */
#include "base/error.h"
#include "base/sized.h"
#include "base/system.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ORDINAL_DIGITS = 6
};

/* The N of "cuda:N", 0 for "cuda", and -1 for any other name. */
static int cuda_ordinal(const char *name)
{
    static const char prefix[] = "cuda:";
    if (strcmp(name, "cuda") == 0)
        return 0;
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return -1;
    const char *number = name + strlen(prefix);
    size_t digits = strspn(number, "0123456789");
    if (digits == 0 || digits > MOST_ORDINAL_DIGITS || number[digits])
        return -1;
    return (int)strtol(number, NULL, 10);
}

static sm86t_status open_gpu(sm86t_device **out, enum cuda_library library, int ordinal)
{
    const struct cuda_driver *driver;
    TRY(cuda_driver_open(&driver, library));
    return cuda_open(out, driver, ordinal);
}

/* Only SM86T_ERROR_NO_DEVICE means that there is none: any other failure is the caller's to see. */
static sm86t_status open_first_gpu(sm86t_device **out)
{
    const struct cuda_driver *driver;
    TRY(cuda_driver_open(&driver, CUDA_LIBRARY_NVIDIA));
    sm86t_status status = SM86T_ERROR_NO_DEVICE;
    for (int at = 0; at < driver->device_count && status == SM86T_ERROR_NO_DEVICE; at++)
        status = cuda_open(out, driver, at);
    return status;
}

static sm86t_status open_best(sm86t_device **out, const sm86t_device_options *options)
{
    char earlier[ERROR_MESSAGE_BYTES]; /* a call that succeeds leaves the message alone */
    snprintf(earlier, sizeof earlier, "%s", sm86t_last_error());
    sm86t_status status = open_first_gpu(out);
    if (status == SM86T_ERROR_NO_DEVICE)
        status = cpu_open(out, options->threads);
    if (status == SM86T_OK)
        error_set("%s", earlier);
    return status;
}

static sm86t_status open_named(sm86t_device **out, const char *name,
                               const sm86t_device_options *options)
{
    sm86t_status status;
    if (strcmp(name, "auto") == 0)
        status = open_best(out, options);
    else if (strcmp(name, "cpu") == 0)
        status = cpu_open(out, options->threads);
    else if (strcmp(name, "emu") == 0)
        status = open_gpu(out, CUDA_LIBRARY_EMULATOR, 0);
    else if (cuda_ordinal(name) >= 0)
        status = open_gpu(out, CUDA_LIBRARY_NVIDIA, cuda_ordinal(name));
    else
        return failure(SM86T_ERROR_INVALID,
                       "unknown device \"%s\": the devices are auto, cpu, emu and cuda:N", name);
    return status == SM86T_OK ? status : failure_within(status, "cannot open %s", name);
}

sm86t_status sm86t_device_open(sm86t_device **out, const char *name,
                               const sm86t_device_options *options)
{
    REQUIRE(out, "out is NULL");
    sm86t_device_options ours;
    TRY(SIZED_READ(ours, options));
    if (name && strcmp(name, "auto") != 0)
        return open_named(out, name, &ours);

    const char *chosen = system_environment("SM86TRAIN_DEVICE");
    sm86t_status status = open_named(out, chosen ? chosen : "auto", &ours);
    return status != SM86T_OK && chosen ? failure_within(status, "SM86TRAIN_DEVICE") : status;
}
