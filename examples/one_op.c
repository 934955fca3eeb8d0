/* Runs one op on buffers and a stream that the program owns: one_op [DEVICE]
 *
 * A CUDA program passes memory from cudaMalloc and its cudaStream_t in the same way. This one takes
 * them straight from the driver, so that it needs no toolkit to build. */
#include <sm86train/sm86train.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS = 2,
    WIDTH = 4
};

struct buffers {
    float x[ROWS][WIDTH], weight[WIDTH], y[ROWS][WIDTH];
};

static void check(sm86t_status status)
{
    if (status != SM86T_OK) {
        fprintf(stderr, "one_op: %s\n", sm86t_last_error());
        exit(EXIT_FAILURE);
    }
}

/* `buffers` is where the device can reach it. The op is only queued. */
static void normalise(sm86t_device *device, struct buffers *buffers, sm86t_stream stream)
{
    sm86t_tensor x = {sizeof x, SM86T_F32, buffers->x, .rank = 2, .shape = {ROWS, WIDTH}};
    sm86t_tensor y = {sizeof y, SM86T_F32, buffers->y, .rank = 2, .shape = {ROWS, WIDTH}};
    sm86t_tensor weight = {sizeof weight, SM86T_F32, buffers->weight, .rank = 1, .shape = {WIDTH}};
    check(sm86t_rms_norm(device, &y, &x, &weight, NULL, stream));
}

/* ---- On a GPU: what a CUDA program has already. ---------------------------------------------- */

static void *driver;

/* Calls a function of the driver, whose parameters have these types. */
#define DRIVER(name, types, ...)                                                                   \
    if (((int(*) types)dlsym(driver, #name))(__VA_ARGS__) != 0)                                    \
    check(sm86t_set_last_error(SM86T_ERROR_DEVICE, #name " failed"))

static void normalise_on_gpu(sm86t_device *device, const sm86t_device_info *info,
                             struct buffers *host)
{
    void *context;
    void *stream;
    void *memory;
    const char *colon = strchr(info->name, ':');
    int ordinal = colon ? (int)strtol(colon + 1, NULL, 10) : 0;
    driver = dlopen(info->is_emulated ? "libsm86emu.so.1" : "libcuda.so.1", RTLD_NOW);
    DRIVER(cuDevicePrimaryCtxRetain, (void **, int), &context, ordinal);
    DRIVER(cuCtxSetCurrent, (void *), context);
    DRIVER(cuStreamCreate, (void **, unsigned), &stream, 0);
    DRIVER(cuMemAlloc_v2, (void **, size_t), &memory, sizeof *host);

    check(sm86t_device_upload(device, memory, host, sizeof *host, stream));
    normalise(device, memory, stream);
    check(sm86t_device_download(device, host, memory, sizeof *host, stream));

    DRIVER(cuMemFree_v2, (void *), memory);
    DRIVER(cuStreamDestroy_v2, (void *), stream);
    DRIVER(cuDevicePrimaryCtxRelease_v2, (int), ordinal);
}

int main(int argc, char **argv)
{
    struct buffers host = {.x = {{1, -1, 1, -1}, {0, 0, 6, 0}}, .weight = {1, 2, 3, 4}};
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    sm86t_device *device;
    check(sm86t_device_open(&device, argc > 1 ? argv[1] : "auto", NULL));
    check(sm86t_device_describe(device, &info));
    if (strcmp(info.name, "cpu") == 0)
        normalise(device, &host, NULL);
    else
        normalise_on_gpu(device, &info, &host);

    printf("device: %s\n", info.name);
    for (int row = 0; row < ROWS; row++)
        printf("%.3f %.3f %.3f %.3f\n", host.y[row][0], host.y[row][1], host.y[row][2],
               host.y[row][3]);
    sm86t_device_free(device);
    return EXIT_SUCCESS;
}
