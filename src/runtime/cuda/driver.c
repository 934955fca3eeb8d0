/* Loads and starts a driver, and words its errors. */
#include "runtime/cuda/driver.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/system.h"

#include <string.h>

enum {
    OLDEST_DRIVER = 11010 /* CUDA 11.1 brought sm_86 and PTX 7.1 */
};

static const struct {
    const char *file;
    void *(*open)(const char *name);
    const char *if_missing;
} libraries[] = {
    [CUDA_LIBRARY_NVIDIA] = {"libcuda.so.1", system_library_open,
                             "there is no NVIDIA driver, so install one or use the cpu device"},
    [CUDA_LIBRARY_EMULATOR] = {"libsm86emu.so.1", system_library_open_beside,
                               "the emulator is not installed"},
};

#define SYMBOL_ROW(symbol, type, parameters) {#symbol, offsetof(struct cuda_driver, symbol)},
static const struct symbol {
    const char *name;
    size_t offset;
} required[] = {CUDA_FUNCTIONS(SYMBOL_ROW)}, for_graphs[] = {CUDA_GRAPH_FUNCTIONS(SYMBOL_ROW)};

#define ERROR_ROW(name, value, meaning) {name, #name, meaning},
static const struct {
    CUresult value;
    const char *name;
    const char *meaning;
} errors[] = {CUDA_ERRORS(ERROR_ROW)};

sm86t_status cuda_check(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return SM86T_OK;
    sm86t_status status =
        result == CUDA_ERROR_OUT_OF_MEMORY ? SM86T_ERROR_OUT_OF_MEMORY : SM86T_ERROR_DEVICE;
    for (size_t at = 0; at < COUNT_OF(errors); at++) {
        if (errors[at].value == result)
            return failure(status, "%s (%s gave %s)", errors[at].meaning, call, errors[at].name);
    }
    return failure(status, "%s gave CUDA error %u", call, result);
}

/* Gives the name of the first symbol that is missing, or NULL. */
static const char *bind(struct cuda_driver *driver, void *handle, const struct symbol *symbols,
                        size_t count)
{
    for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++) {
        void (*address)(void);
        system_library_symbol(handle, symbol->name, &address);
        if (!address)
            return symbol->name;
        memcpy((char *)driver + symbol->offset, &address, sizeof address);
    }
    return NULL;
}

static sm86t_status load(struct cuda_driver *driver, enum cuda_library library)
{
    void *handle = libraries[library].open(libraries[library].file);
    if (!handle)
        return failure_within(SM86T_ERROR_NO_DEVICE, "%s", libraries[library].if_missing);
    const char *missing = bind(driver, handle, required, COUNT_OF(required));
    if (missing)
        return failure(SM86T_ERROR_NO_DEVICE, "%s lacks %s: it is too old, or not a driver",
                       libraries[library].file, missing);
    driver->has_graphs = !bind(driver, handle, for_graphs, COUNT_OF(for_graphs));
    driver->is_emulator = library == CUDA_LIBRARY_EMULATOR;
    return SM86T_OK;
}

static sm86t_status start(struct cuda_driver *driver, enum cuda_library library)
{
    TRY(load(driver, library));
    TRY(CUDA_CALL(driver, cuInit, 0));
    TRY(CUDA_CALL(driver, cuDriverGetVersion, &driver->version));
    if (driver->version < OLDEST_DRIVER)
        return failure(SM86T_ERROR_NO_DEVICE,
                       "the driver is for CUDA %d.%d, and 11.1 or later is needed: update it",
                       driver->version / 1000, driver->version % 1000 / 10);
    return CUDA_CALL(driver, cuDeviceGetCount, &driver->device_count);
}

sm86t_status cuda_driver_open(const struct cuda_driver **out, enum cuda_library library)
{
    static struct cuda_driver drivers[COUNT_OF(libraries)];
    struct cuda_driver *driver = &drivers[library];

    lock_acquire(fork_safe_lock());
    if (!driver->process) {
        /* This is set first, since a half-started driver is of no use to a child either. */
        driver->process = fork_process_id();
        if (start(driver, library) != SM86T_OK)
            driver->process = 0;
    }
    int64_t starter = driver->process;
    lock_release(fork_safe_lock());
    if (!starter)
        return SM86T_ERROR_NO_DEVICE;
    if (starter != fork_process_id())
        return failure(SM86T_ERROR_NO_DEVICE,
                       "the driver was started before a fork, and cannot be used in the child");
    *out = driver;
    return SM86T_OK;
}
