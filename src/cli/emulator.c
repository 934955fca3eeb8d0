/* The program does not link the emulator, so that it starts where that is not installed. */
#include "cli.h"

#include <dlfcn.h>
#include <string.h>

void cli_emulator_function(const char *name, void *function_pointer)
{
    void *library = dlopen("libsm86emu.so.1", RTLD_NOW);
    void *address = library ? dlsym(library, name) : NULL;
    if (!address)
        cli_fail(CLI_EXIT_FAILED, "this needs the emulator: %s", dlerror());
    memcpy(function_pointer, &address, sizeof address);
}
