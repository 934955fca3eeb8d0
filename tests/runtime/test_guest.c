/* The library as a guest in a process that uses the driver itself. */
#include "emu/driver_api.h"
#include "runtime/pose.h"
#include "support/test.h"

#include <pthread.h>
#include <string.h>

static bool is_in_use(CUdevice device)
{
    unsigned flags;
    int is_active = 1;
    assert_int_equal(cuDevicePrimaryCtxGetState(device, &flags, &is_active), CUDA_SUCCESS);
    return is_active;
}

struct visitor {
    sm86t_device *device;
    CUcontext arrives_with;
    CUcontext leaves_with;
    sm86t_status status;
};

/* cmocka's checks are for the main thread, so this only reports. */
static void *run_an_op(void *context)
{
    struct visitor *visitor = context;
    cuCtxSetCurrent(visitor->arrives_with);
    visitor->status = pose_add_vectors(visitor->device, 100);
    cuCtxGetCurrent(&visitor->leaves_with);
    cuCtxSetCurrent(NULL);
    return NULL;
}

static void an_op_runs_from_any_thread_and_leaves_its_context(void **state)
{
    (void)state;
    sm86t_device *device = NULL;
    CUcontext primary = NULL;
    CUcontext foreign = NULL;
    sm86t_device *second = NULL;
    sm86emu_set(SM86EMU_DEVICES, 2);
    assert_ok(sm86t_device_open(&device, "emu", NULL));
    assert_ok(sm86t_device_open(&second, "emu:1", NULL));
    assert_ok(pose_add_vectors(device, 100));
    assert_int_equal(cuDevicePrimaryCtxRetain(&primary, 0), CUDA_SUCCESS);
    assert_int_equal(cuDevicePrimaryCtxRetain(&foreign, 1), CUDA_SUCCESS);

    enum {
        THREADS = 4
    };
    struct visitor visitors[THREADS] = {
        {device, NULL}, {device, foreign}, {device, primary}, {second, primary}};
    pthread_t threads[THREADS];
    for (int at = 0; at < THREADS; at++)
        assert_int_equal(pthread_create(&threads[at], NULL, run_an_op, &visitors[at]), 0);
    for (int at = 0; at < THREADS; at++) {
        pthread_join(threads[at], NULL);
        assert_int_equal(visitors[at].status, SM86T_OK);
        assert_ptr_equal(visitors[at].leaves_with, visitors[at].arrives_with);
    }
    sm86t_device_free(device);
    sm86t_device_free(second);
    assert_int_equal(cuDevicePrimaryCtxRelease_v2(1), CUDA_SUCCESS);
    assert_int_equal(cuDevicePrimaryCtxRelease_v2(0), CUDA_SUCCESS);
}

static void the_hosts_memory_is_usable_and_outlives_the_device(void **state)
{
    (void)state;
    CUcontext primary = NULL;
    CUdeviceptr memory = 0;
    assert_int_equal(cuInit(0), CUDA_SUCCESS);
    assert_int_equal(cuDevicePrimaryCtxRetain(&primary, 0), CUDA_SUCCESS);
    assert_int_equal(cuCtxSetCurrent(primary), CUDA_SUCCESS);
    assert_int_equal(cuMemAlloc_v2(&memory, sizeof "guest"), CUDA_SUCCESS);

    sm86t_device *device = NULL;
    assert_ok(sm86t_device_open(&device, "emu", NULL));
    assert_ok(
        sm86t_device_upload(device, (void *)(uintptr_t)memory, "guest", sizeof "guest", NULL));
    sm86t_device_free(device);

    char found[sizeof "guest"];
    assert_int_equal(cuMemcpyDtoH_v2(found, memory, sizeof found), CUDA_SUCCESS);
    assert_string_equal(found, "guest");
    assert_int_equal(cuMemFree_v2(memory), CUDA_SUCCESS);
    assert_int_equal(cuDevicePrimaryCtxRelease_v2(0), CUDA_SUCCESS);
    assert_int_equal(cuCtxSetCurrent(NULL), CUDA_SUCCESS);
    assert_false(is_in_use(0));
}

static void a_failed_call_while_opening_is_reported_and_leaves_nothing(void **state)
{
    (void)state;
    static const char *const calls[] = {"cuDeviceGet",  "cuDevicePrimaryCtxRetain",
                                        "cuCtxPush",    "cuMemAlloc",
                                        "cuMemGetInfo", "cuMemset",
                                        "cuMemcpy",     "cuModuleLoad",
                                        "cuModuleGet",  "cuLaunchKernel",
                                        "cuStreamSync", "cuEventCreate",
                                        "cuEventRecord"};
    sm86emu_set(SM86EMU_QUIET, true);
    for (size_t at = 0; at < sizeof calls / sizeof calls[0]; at++) {
        sm86t_device *device = NULL;
        CUcontext current = NULL;
        sm86emu_fail_call(calls[at], 1, CUDA_ERROR_UNKNOWN);
        if (sm86t_device_open(&device, "emu", NULL) == SM86T_OK ||
            !strstr(sm86t_last_error(), "CUDA_ERROR_UNKNOWN"))
            fail_msg("after %s failed: %s", calls[at], sm86t_last_error());
        assert_int_equal(cuCtxGetCurrent(&current), CUDA_SUCCESS);
        assert_true(!device && !current && !is_in_use(0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_op_runs_from_any_thread_and_leaves_its_context),
        cmocka_unit_test(the_hosts_memory_is_usable_and_outlives_the_device),
        cmocka_unit_test(a_failed_call_while_opening_is_reported_and_leaves_nothing),
    };
    return cmocka_run_group_tests_name("a guest in the process", tests, NULL, NULL);
}
