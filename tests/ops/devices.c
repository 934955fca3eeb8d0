/* Opens the devices that the filter admits, once for the whole process. */
#include "ops/devices.h"

#include "support/test.h"

#include <sm86train/emu.h>

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATTERN_BYTES = 128,
    MOST_DEVICES = 8,
    SEVERAL_THREADS = 3
};

static struct test_device devices[MOST_DEVICES + 1];
static int device_count;
static bool are_open;

static void read_pattern(enum filter_part part, char pattern[PATTERN_BYTES])
{
    const char *text = getenv("SM86TRAIN_TEST_FILTER");
    for (int i = 0; text && i < (int)part; i++) {
        text = strchr(text, '/');
        text = text ? text + 1 : NULL;
    }
    text = text ? text : "";
    snprintf(pattern, PATTERN_BYTES, "%.*s", (int)strcspn(text, "/"), text);
}

bool filter_admits(enum filter_part part, const char *name)
{
    char pattern[PATTERN_BYTES];
    read_pattern(part, pattern);
    return !pattern[0] || fnmatch(pattern, name, 0) == 0;
}

bool filter_is_set(void)
{
    const char *text = getenv("SM86TRAIN_TEST_FILTER");
    return text && *text;
}

bool cublaslt_is_allowed(void)
{
    const char *text = getenv("SM86TRAIN_TEST_CUBLASLT");
    return text && strcmp(text, "1") == 0;
}

int sweep_factor(void)
{
    const char *text = getenv("SM86TRAIN_TEST_SWEEP");
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static void open_device(struct test_device *device, const char *name, uint32_t threads)
{
    sm86t_device_options options = {sizeof options, threads};
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_device_open(&device->handle, name, &options));
    assert_ok(sm86t_device_describe(device->handle, &info));
    device->target = info.target;
}

static void add_cpu(sm86t_vector_set set, const char *set_name, uint32_t threads)
{
    struct test_device device = {.is_cpu = true};
    snprintf(device.name, sizeof device.name, "cpu-%s-%u", set_name, threads);
    if (!filter_admits(FILTER_DEVICE, device.name) && !filter_admits(FILTER_DEVICE, "cpu"))
        return;
    setenv("SM86TRAIN_VECTOR", set_name, 1);
    open_device(&device, "cpu", threads);
    unsetenv("SM86TRAIN_VECTOR");
    assert_int_equal(device.target->threads, threads);
    assert_true(device.target->vector_set <= set);
    if (device.target->vector_set < set) {
        sm86t_device_free(device.handle);
        return;
    }
    device.repeats_previous = device_count && devices[device_count - 1].target->vector_set == set;
    devices[device_count++] = device;
}

static void add_gpu(const char *name)
{
    struct test_device *device = &devices[device_count];
    snprintf(device->name, sizeof device->name, "%.*s", (int)sizeof device->name - 1, name);
    open_device(device, name, 0);
    device_count++;
}

void test_devices_close(void)
{
    while (device_count) {
        sm86t_device_free(devices[--device_count].handle);
        devices[device_count] = (struct test_device){0};
    }
    are_open = false;
}

struct test_device *test_devices(void)
{
    static const char *const vector_sets[] = {"portable", "avx2", "avx512", "avx512bf16"};
    if (are_open)
        return devices;
    test_devices_close(); /* any that a failed attempt left */
    const char *only = getenv("SM86TRAIN_TEST_DEVICE");
    bool on_cpu = !only || !*only || strcmp(only, "cpu") == 0;
    const char *gpu = only && *only ? only : "emu";
    for (sm86t_vector_set set = 0; on_cpu && set <= SM86T_VECTOR_AVX512; set++) {
        add_cpu(set, vector_sets[set], 1);
        add_cpu(set, vector_sets[set], SEVERAL_THREADS);
    }
    if (on_cpu) /* It differs from the set before it only in products. */
        add_cpu(SM86T_VECTOR_AVX512_BF16, vector_sets[SM86T_VECTOR_AVX512_BF16], SEVERAL_THREADS);
    if (strcmp(gpu, "cpu") != 0 && filter_admits(FILTER_DEVICE, gpu))
        add_gpu(gpu);
    if (!device_count)
        fail_msg("SM86TRAIN_TEST_FILTER matches no device");
    are_open = true;
    atexit(test_devices_close);
    return devices;
}

/* Stores the address of one of the emulator's own functions, if the device is the emulator. */
static bool find_in_emulator(const struct test_device *device, const char *name, void *function)
{
    if (strcmp(device->name, "emu") != 0)
        return false;
    void *emulator = dlopen("libsm86emu.so.1", RTLD_NOW | RTLD_NOLOAD);
    assert_non_null(emulator);
    void *address = dlsym(emulator, name);
    memcpy(function, &address, sizeof address);
    dlclose(emulator);
    return true;
}

void test_device_shuffle(const struct test_device *device, bool shuffled)
{
    __typeof__(sm86emu_set) *set;
    if (find_in_emulator(device, "sm86emu_set", &set))
        set(SM86EMU_BLOCK_ORDER, shuffled ? SM86EMU_ORDER_SCATTERED : SM86EMU_ORDER_FORWARD);
}

void test_device_reopen(struct test_device *device)
{
    __typeof__(sm86emu_clear_fault) *clear_fault;
    if (find_in_emulator(device, "sm86emu_clear_fault", &clear_fault))
        clear_fault(); /* a failed test may still hold the context */
    sm86t_device_free(device->handle);
    open_device(device, device->name, 0);
}

struct test_device *test_device_emulator(void)
{
    struct test_device *device = test_devices();
    while (device->handle && device->is_cpu)
        device++;
    if (!device->handle || strcmp(device->name, "emu") != 0)
        skip();
    test_device_reopen(device);
    return device;
}
