/* The rules of the Driver API: contexts, memory, streams, events, modules and launches. */
#include "emu/sass.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

CUresult cuMemAlloc(void);

/* Each thread adds one to its word. */
static struct buffer counting_image(void)
{
    const struct sass_line lines[] = {
        {SASS(LDG, .d = R(8), GLOBAL(0))},
        {SASS(IADD3, .d = R(8), .a = R(8), .b = IMM(1))},
        {SASS(STG, GLOBAL(0), .b = R(8))},
    };
    return sass_assemble(SASS_KERNEL(lines));
}

static CUfunction load_counting(void)
{
    struct buffer image = counting_image();
    CUmodule module;
    CUfunction function;
    assert_driver(cuModuleLoadData(&module, image.data));
    buffer_free(&image);
    assert_int_equal(cuModuleGetFunction(&function, module, "other"), CUDA_ERROR_NOT_FOUND);
    assert_driver(cuModuleGetFunction(&function, module, "probe"));
    return function;
}

static CUresult count_on(CUstream stream, CUfunction function, CUdeviceptr address)
{
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&address}, NULL);
}

static CUdeviceptr new_word(uint32_t value)
{
    CUdeviceptr address;
    assert_driver(cuMemAlloc_v2(&address, sizeof value));
    assert_driver(cuMemcpyHtoD_v2(address, &value, sizeof value));
    return address;
}

static uint32_t word_on(CUstream stream, CUdeviceptr address)
{
    uint32_t value = 0;
    assert_driver(cuMemcpyDtoHAsync_v2(&value, address, sizeof value, stream));
    assert_driver(cuStreamSynchronize(stream));
    return value;
}

static CUstream new_stream(unsigned flags)
{
    CUstream stream;
    assert_driver(cuStreamCreate(&stream, flags));
    return stream;
}

static int status_of_child(int (*body)(CUdeviceptr), CUdeviceptr argument)
{
    pid_t child = fork();
    if (child == 0)
        _exit(body(argument));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static int read_from_host(CUdeviceptr address)
{
    signal(SIGSEGV, SIG_DFL);
    signal(SIGBUS, SIG_DFL);
    return *(volatile char *)(uintptr_t)address & 0;
}

static int start_again(CUdeviceptr address)
{
    return cuInit(0) + cuMemFree_v2(address);
}

static void new_memory_is_poisoned_and_not_the_hosts(void **state)
{
    (void)state;
    CUdeviceptr address;
    assert_int_equal(cuMemAlloc_v2(&address, 0), CUDA_ERROR_INVALID_VALUE);
    assert_driver(cuMemAlloc_v2(&address, 1000));
    assert_int_equal(address % 256, 0);
    assert_int_equal(word_on(NULL, address + 996), UINT32_MAX);
    assert_int_not_equal(status_of_child(read_from_host, address), 0);
    assert_int_equal(cuMemsetD8_v2(address + 996, 0, 5), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemsetD32_v2(address + 2, 0, 1), CUDA_ERROR_INVALID_VALUE);
    assert_driver(cuMemsetD16_v2(address + 2, 0x1234, 499));
    assert_int_equal(word_on(NULL, address), 0x1234ffff);
    assert_int_equal(word_on(NULL, address + 996), 0x12341234);
    assert_int_equal(cuMemFree_v2(address + 4), CUDA_ERROR_INVALID_VALUE);
    assert_driver(cuMemFree_v2(address));
    assert_int_equal(cuMemFree_v2(address), CUDA_ERROR_INVALID_VALUE);
}

static void a_forked_child_cannot_use_the_driver(void **state)
{
    (void)state;
    assert_int_equal(WEXITSTATUS(status_of_child(start_again, new_word(0))),
                     2 * CUDA_ERROR_NOT_INITIALIZED);
}

static void a_huge_allocation_costs_only_what_is_touched(void **state)
{
    (void)state;
    const size_t bytes = (size_t)20 << 30;
    size_t before, after, total;
    CUdeviceptr address, second;
    assert_driver(cuMemGetInfo_v2(&before, &total));
    assert_driver(cuMemAlloc_v2(&address, bytes));
    assert_driver(cuMemGetInfo_v2(&after, &total));
    assert_int_equal(before - after, bytes);
    assert_int_equal(cuMemAlloc_v2(&second, bytes), CUDA_ERROR_OUT_OF_MEMORY);
    assert_driver(count_on(NULL, load_counting(), address + bytes - 4));
    assert_int_equal(word_on(NULL, address + bytes - 4), 0);
    assert_driver(cuMemFree_v2(address));
}

static void a_missing_wait_shows_and_an_event_mends_it(void **state)
{
    (void)state;
    CUstream first = new_stream(CU_STREAM_NON_BLOCKING),
             second = new_stream(CU_STREAM_NON_BLOCKING);
    CUfunction counting = load_counting();
    CUdeviceptr word = new_word(7);
    CUevent event;
    assert_driver(cuEventCreate(&event, 0));
    assert_driver(cuEventQuery(event));
    assert_driver(count_on(first, counting, word));
    assert_int_equal(word_on(second, word), 7);
    assert_int_equal(word_on(NULL, word), 7);
    assert_driver(cuEventRecord(event, first));
    assert_driver(cuStreamWaitEvent(second, event, 0));
    assert_driver(count_on(first, counting, word));
    assert_driver(cuEventRecord(event, first));
    assert_int_equal(word_on(second, word), 8);
    assert_int_equal(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    assert_driver(cuEventQuery(event));
    assert_int_equal(word_on(second, word), 9);
    assert_driver(cuEventDestroy_v2(event));
    assert_driver(cuStreamDestroy_v2(first));
    assert_int_equal(cuStreamSynchronize(first), CUDA_ERROR_INVALID_HANDLE);
}

static void the_default_stream_and_blocking_streams_wait_for_each_other(void **state)
{
    (void)state;
    CUstream blocking = new_stream(0);
    CUfunction counting = load_counting();
    CUdeviceptr word = new_word(0);
    assert_driver(count_on(blocking, counting, word));
    assert_int_equal(cuStreamQuery(blocking), CUDA_ERROR_NOT_READY);
    assert_int_equal(word_on(CU_STREAM_LEGACY, word), 1);
    assert_driver(count_on(NULL, counting, word));
    assert_int_equal(word_on(blocking, word), 2);
    assert_driver(count_on(CU_STREAM_PER_THREAD, counting, word));
    assert_int_equal(word_on(blocking, word), 2);
    assert_int_equal(word_on(NULL, word), 3);
}

static void only_a_pinned_source_is_read_late(void **state)
{
    (void)state;
    CUdeviceptr word = new_word(0);
    uint32_t pageable = 1, *pinned;
    assert_driver(cuMemAllocHost_v2((void **)&pinned, sizeof *pinned));
    assert_driver(cuMemcpyHtoDAsync_v2(word, &pageable, sizeof pageable, NULL));
    pageable = 2;
    assert_int_equal(word_on(NULL, word), 1);
    *pinned = 3;
    assert_driver(cuMemcpyHtoDAsync_v2(word, pinned, sizeof *pinned, NULL));
    *pinned = 4;
    assert_int_equal(word_on(NULL, word), 4);
    assert_driver(count_on(NULL, load_counting(), (uintptr_t)pinned));
    assert_driver(cuCtxSynchronize());
    assert_int_equal(*pinned, 5);
    assert_driver(cuMemFreeHost(pinned));
}

static void events_time_only_what_was_recorded_with_timing(void **state)
{
    (void)state;
    CUevent start, end, untimed;
    float milliseconds = -1;
    assert_driver(cuEventCreate(&start, 0));
    assert_driver(cuEventCreate(&end, 0));
    assert_driver(cuEventCreate(&untimed, CU_EVENT_DISABLE_TIMING));
    assert_driver(cuEventRecord(start, NULL));
    assert_driver(cuEventRecord(untimed, NULL));
    assert_driver(cuEventSynchronize(untimed));
    assert_int_equal(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_INVALID_HANDLE);
    assert_int_equal(cuEventElapsedTime(&milliseconds, start, untimed), CUDA_ERROR_INVALID_HANDLE);
    assert_driver(cuEventRecord(end, NULL));
    assert_int_equal(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_NOT_READY);
    assert_driver(cuEventSynchronize(end));
    assert_driver(cuEventElapsedTime(&milliseconds, start, end));
    assert_true(milliseconds >= 0);
}

static void *allocate_with_no_context(void *result)
{
    CUdeviceptr address;
    *(CUresult *)result = cuMemAlloc_v2(&address, 4);
    return NULL;
}

static void a_fault_sticks_to_its_context(void **state)
{
    (void)state;
    CUcontext primary, made, current;
    CUdeviceptr address;
    CUfunction of_primary = load_counting();
    assert_driver(cuCtxGetCurrent(&primary));
    assert_driver(cuCtxCreate_v2(&made, 0, 0));
    assert_int_equal(count_on(NULL, of_primary, 0), CUDA_ERROR_INVALID_HANDLE);
    assert_driver(count_on(NULL, load_counting(), 0));
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(cuMemAlloc_v2(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_driver(cuCtxDestroy_v2(made));
    assert_driver(cuCtxGetCurrent(&current));
    assert_ptr_equal(current, primary);
    assert_driver(cuCtxSynchronize());
    assert_int_equal(cuCtxPushCurrent_v2(made), CUDA_ERROR_INVALID_CONTEXT);

    pthread_t thread;
    CUresult result;
    assert_int_equal(pthread_create(&thread, NULL, allocate_with_no_context, &result), 0);
    pthread_join(thread, NULL);
    assert_int_equal(result, CUDA_ERROR_INVALID_CONTEXT);
}

static void a_launch_is_checked_against_the_limits(void **state)
{
    (void)state;
    CUfunction counting = load_counting();
    CUdeviceptr word = new_word(0);
    size_t size = sizeof word;
    void *parameters[] = {&word};
    void *extra[] = {(void *)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, &word,
                     (void *)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, &size, NULL};
    const unsigned refused[][4] = {{0, 1, 1, 0}, {1, 65536, 1, 0}, {1, 1, 33, 0}, {1, 1, 1, 49153}};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_int_equal(cuLaunchKernel(counting, refused[i][0], refused[i][1], 1, refused[i][2], 1,
                                        1, refused[i][3], NULL, parameters, NULL),
                         CUDA_ERROR_INVALID_VALUE);
    const CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    assert_int_equal(cuFuncSetAttribute(counting, limit, 101377), CUDA_ERROR_INVALID_VALUE);
    assert_driver(cuFuncSetAttribute(counting, limit, 101376));
    assert_int_equal(cuLaunchKernel(counting, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, extra),
                     CUDA_ERROR_INVALID_VALUE);
    assert_driver(cuLaunchKernel(counting, 1, 1, 1, 1, 1, 1, 101376, NULL, NULL, extra));
    assert_int_equal(word_on(NULL, word), 1);

    CUmodule module;
    CUfunction greedy = sass_load(&(struct sass_kernel){.threads = 1024, .registers = 65}, &module);
    assert_int_equal(cuLaunchKernel(greedy, 1, 1, 1, 1024, 1, 1, 0, NULL, parameters, NULL),
                     CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
}

/* The image ends at an unreadable page, so that a read past it would crash. */
static CUresult load_at_edge(CUmodule *module, const char *image, size_t size)
{
    size_t page = sysconf(_SC_PAGESIZE), room = (size / page + 1) * page;
    char *pages =
        mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + room, page, PROT_NONE), 0);
    CUresult result = cuModuleLoadData(module, memcpy(pages + room - size, image, size));
    munmap(pages, room + page);
    return result;
}

static void a_truncated_image_is_refused(void **state)
{
    (void)state;
    struct buffer image = counting_image();
    CUmodule module;
    char path[4096];
    snprintf(path, sizeof path, "%s/probe.cubin", scratch_folder());
    assert_int_equal(cuModuleLoad(&module, path), CUDA_ERROR_FILE_NOT_FOUND);
    for (size_t size = 0; size < image.size; size += 13) {
        write_whole_file(path, image.data, size);
        assert_int_equal(cuModuleLoad(&module, path), CUDA_ERROR_INVALID_IMAGE);
        assert_int_equal(load_at_edge(&module, image.data, size), CUDA_ERROR_INVALID_IMAGE);
    }
    assert_driver(load_at_edge(&module, image.data, image.size));
    buffer_free(&image);
}

/* Whatever loads is also launched. It may fault, but the process must live. */
static void a_corrupt_image_never_crashes(void **state)
{
    (void)state;
    struct buffer image = counting_image();
    CUdeviceptr word = new_word(0);
    uint64_t seed = 1, limit = sm86emu_set(SM86EMU_INSTRUCTION_LIMIT, 1000);
    char parameters[4096] = {0};
    size_t size = sizeof parameters;
    memcpy(parameters, &word, sizeof word);
    void *extra[] = {(void *)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, parameters,
                     (void *)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, &size, NULL};
    int refused = 0, faulted = 0;
    for (int round = 0; round < 4000; round++) {
        size_t at = random_between(&seed, 0, (int64_t)image.size - 1);
        char flip = (char)(1 << random_between(&seed, 0, 7));
        CUmodule module;
        CUfunction function;
        image.data[at] ^= flip;
        CUresult loaded = load_at_edge(&module, image.data, image.size);
        image.data[at] ^= flip;
        refused += loaded == CUDA_ERROR_INVALID_IMAGE;
        if (loaded != CUDA_SUCCESS)
            continue;
        if (cuModuleGetFunction(&function, module, "probe") == CUDA_SUCCESS)
            cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra);
        faulted += cuCtxSynchronize() != CUDA_SUCCESS;
        sm86emu_clear_fault();
        assert_driver(cuModuleUnload(module));
    }
    assert_true(refused > 100 && faulted > 100);
    sm86emu_set(SM86EMU_INSTRUCTION_LIMIT, limit);
    buffer_free(&image);
}

static void names_are_the_drivers(void **state)
{
    (void)state;
    const char *name;
    char device[64];
    void *function;
    assert_driver(cuGetErrorName(CUDA_ERROR_LAUNCH_TIMEOUT, &name));
    assert_string_equal(name, "CUDA_ERROR_LAUNCH_TIMEOUT");
    assert_int_equal(cuGetErrorString((CUresult)77, &name), CUDA_ERROR_INVALID_VALUE);
    assert_driver(cuDeviceGetName(device, sizeof device, 0));
    assert_non_null(strstr(device, "emulator"));
    assert_int_equal(cuMemAlloc(), CUDA_ERROR_NOT_SUPPORTED);
    assert_driver(cuGetProcAddress("cuMemAlloc", &function, 11000, 0));
    assert_ptr_equal(function, cuMemAlloc_v2);
    assert_driver(cuGetProcAddress("cuNothing", &function, 11000, 0));
    assert_null(function);
    assert_int_equal(cuGetProcAddress("cuInit", &function, 99000, 0), CUDA_ERROR_INVALID_VALUE);
}

static int set_up(void **state)
{
    int count;
    return cuDeviceGetCount(&count) != CUDA_ERROR_NOT_INITIALIZED || sass_set_up(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_memory_is_poisoned_and_not_the_hosts),
        cmocka_unit_test(a_forked_child_cannot_use_the_driver),
        cmocka_unit_test(a_huge_allocation_costs_only_what_is_touched),
        cmocka_unit_test(a_missing_wait_shows_and_an_event_mends_it),
        cmocka_unit_test(the_default_stream_and_blocking_streams_wait_for_each_other),
        cmocka_unit_test(only_a_pinned_source_is_read_late),
        cmocka_unit_test(events_time_only_what_was_recorded_with_timing),
        cmocka_unit_test(a_fault_sticks_to_its_context),
        cmocka_unit_test(a_launch_is_checked_against_the_limits),
        cmocka_unit_test(a_truncated_image_is_refused),
        cmocka_unit_test(a_corrupt_image_never_crashes),
        cmocka_unit_test(names_are_the_drivers),
    };
    return cmocka_run_group_tests(tests, set_up, sass_tear_down);
}
