/* Finding cuBLASLt, and making a device's handle to it. */
#include "base/error.h"
#include "base/system.h"
#include "runtime/cuda/gpu.h"

#include <stdio.h>
#include <string.h>

enum {
    NEWEST_MAJOR = 13,
    OLDEST_MAJOR = 11,
    OLDEST_MINOR = 8, /* before 11.8 the backward epilogues are not dependable */
    DRIVER_VERSION_MAJOR = 1000,
};

sm86t_status lt_bind(struct lt_api *api, void *library)
{
#define BIND(name, parameters)                                                                     \
    system_library_symbol(library, #name, &api->name);                                             \
    if (!api->name)                                                                                \
        return failure(SM86T_ERROR_UNSUPPORTED, "it has no function " #name);
    LT_FUNCTIONS(BIND)
#undef BIND
    int major = 0;
    int minor = 0;
    api->cublasLtGetProperty(LT_PROPERTY_MAJOR, &major);
    api->cublasLtGetProperty(LT_PROPERTY_MINOR, &minor);
    if (major < OLDEST_MAJOR || (major == OLDEST_MAJOR && minor < OLDEST_MINOR))
        return failure(SM86T_ERROR_UNSUPPORTED, "it is version %d.%d, and %d.%d or later is needed",
                       major, minor, OLDEST_MAJOR, OLDEST_MINOR);
    return SM86T_OK;
}

static bool start(struct lt_link *link, void *library, const char *name)
{
    if (!library)
        return false;
    sm86t_status status = lt_bind(&link->api, library);
    int result = status == SM86T_OK ? link->api.cublasLtCreate(&link->handle) : LT_SUCCESS;
    if (result != LT_SUCCESS)
        status = failure(SM86T_ERROR_UNSUPPORTED, "cublasLtCreate gave status %d", result);
    if (status == SM86T_OK)
        return true;
    link->handle = NULL;
    snprintf(link->absence, sizeof link->absence, "%.100s cannot be used: %.120s", name,
             sm86t_last_error());
    return false;
}

/* A copy that the process has already is preferred: each is hundreds of megabytes. A major version
 * needs a driver of at least that major. */
static void search(struct lt_link *link, int driver_major)
{
    void *(*const ways[])(const char *) = {system_library_loaded, system_library_open};
    int newest = driver_major < NEWEST_MAJOR ? driver_major : NEWEST_MAJOR;
    snprintf(link->absence, sizeof link->absence, "no libcublasLt.so.%d to .%d was found",
             OLDEST_MAJOR, newest);
    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        for (int major = newest; major >= OLDEST_MAJOR; major--) {
            char name[32];
            snprintf(name, sizeof name, "libcublasLt.so.%d", major);
            if (start(link, ways[way](name), name))
                return;
        }
    }
}

static sm86t_status find(struct cuda_device *gpu, const char *named)
{
    struct lt_link *link = &gpu->lt;
    int version = 0;
    if (named) {
        void *library = system_library_open(named);
        if (!library)
            return failure_within(SM86T_ERROR_INVALID, "SM86TRAIN_CUBLASLT");
        start(link, library, named);
    } else if (gpu->common.is_emulated) {
        snprintf(link->absence, sizeof link->absence, "cuBLASLt runs only on NVIDIA's driver");
    } else {
        TRY(CUDA_CALL(gpu->driver, cuDriverGetVersion, &version));
        search(link, version / DRIVER_VERSION_MAJOR);
    }
    return SM86T_OK;
}

sm86t_status lt_attach(sm86t_device *device)
{
    struct cuda_device *gpu = (struct cuda_device *)device;
    const char *choice = system_environment("SM86TRAIN_MATMUL");
    REQUIRE(!choice || strcmp(choice, "own") == 0 || strcmp(choice, "cublaslt") == 0,
            "SM86TRAIN_MATMUL is \"%s\", but must be own, cublaslt or unset", choice);
    if (choice && strcmp(choice, "own") == 0) {
        snprintf(gpu->lt.absence, sizeof gpu->lt.absence, "SM86TRAIN_MATMUL is own");
        return SM86T_OK;
    }
    char message[ERROR_MESSAGE_BYTES];
    error_save(message);
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    TRY(cuda_leave(&visit, find(gpu, system_environment("SM86TRAIN_CUBLASLT"))));
    if (gpu->lt.handle) {
        device->target.backends |= SM86T_BACKEND_CUBLASLT;
        device->target.preferred_backends |= choice ? SM86T_BACKEND_CUBLASLT : 0;
    }
    error_restore(message);
    return SM86T_OK;
}

void lt_detach(sm86t_device *device)
{
    struct lt_link *link = &((struct cuda_device *)device)->lt;
    struct cuda_visit visit;
    if (link->handle && cuda_enter_quietly(&visit, device)) {
        link->api.cublasLtDestroy(link->handle);
        cuda_leave(&visit, SM86T_OK);
    }
}

const char *lt_absence(const sm86t_device *device)
{
    const struct lt_link *link = &((const struct cuda_device *)device)->lt;
    return device->kind != &cuda_kind || link->handle ? NULL : link->absence;
}
