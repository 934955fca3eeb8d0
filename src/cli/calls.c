/* Calls that end the program with one line if they fail. */
#include "cli.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void cli_fail(int exit_status, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fflush(stdout);
    fputs("sm86train: ", stderr);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    exit(exit_status);
}

void cli_check(sm86t_status status)
{
    if (status != SM86T_OK)
        cli_fail(CLI_EXIT_FAILED, "%s", sm86t_last_error());
}

sm86t_device *cli_open_device(const char *name, int64_t threads, sm86t_device_info *info)
{
    sm86t_device_options options = {sizeof options, .threads = (uint32_t)threads};
    sm86t_device *device;
    cli_check(sm86t_device_open(&device, name, &options));
    cli_check(sm86t_device_describe(device, info));
    return device;
}

void *cli_allocate(size_t count, size_t bytes)
{
    void *memory = calloc(count + 1, bytes);
    if (!memory)
        cli_fail(CLI_EXIT_FAILED, "out of memory");
    return memory;
}
