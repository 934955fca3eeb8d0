/* The library as a guest in a process that uses the driver itself. */
#include "emu/driver_api.h"
#include "runtime/pose.h"
#include "support/test.h"

#include <sm86train/sm86train.h>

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

/* An application with a stream and memory of its own. */
static struct {
    sm86t_device *device;
    CUstream stream;
    char *memory;
} host;

enum {
    HOST_BYTES = 1 << 16
};

static int open_host(void **state)
{
    (void)state;
    CUcontext context;
    return sm86t_device_open(&host.device, "emu", NULL) || cuDevicePrimaryCtxRetain(&context, 0) ||
           cuCtxSetCurrent(context) || cuStreamCreate(&host.stream, CU_STREAM_NON_BLOCKING) ||
           sm86t_device_allocate(host.device, (void **)&host.memory, HOST_BYTES);
}

static int close_host(void **state)
{
    (void)state;
    sm86t_device_release(host.device, host.memory);
    sm86t_device_free(host.device);
    return cuStreamDestroy_v2(host.stream) || cuDevicePrimaryCtxRelease_v2(0);
}

static void queue_a_fill(unsigned char byte)
{
    assert_int_equal(cuMemsetD8Async((uintptr_t)host.memory, byte, HOST_BYTES, host.stream),
                     CUDA_SUCCESS);
}

static void one_call_never_spoils_a_capture_nor_lends_it_a_workspace(void **state)
{
    (void)state;
    sm86t_tensor x = {sizeof x, SM86T_F32, host.memory, .rank = 2, .shape = {64, 8}};
    sm86t_tensor y = {sizeof y, SM86T_F32, host.memory + 4096, .rank = 2, .shape = {64, 8}};
    sm86t_tensor labels = {sizeof labels, SM86T_I32, y.data, .rank = 1, .shape = {64}};
    sm86t_tensor sum = {sizeof sum, SM86T_F32, host.memory + 8192};
    sm86t_tensor count = {sizeof count, SM86T_I64, host.memory + 8208};
    CUgraph captured;
    queue_a_fill(0);
    assert_ok(sm86t_relu(host.device, &y, &x, host.stream));
    assert_ok(sm86t_cross_entropy(host.device, &sum, &count, &x, &labels, NULL, host.stream));

    assert_int_equal(cuStreamBeginCapture_v2(host.stream, CU_STREAM_CAPTURE_MODE_GLOBAL), 0);
    assert_ok(sm86t_relu(host.device, &y, &x, host.stream));
    assert_refused(sm86t_silu(host.device, &y, &x, host.stream), SM86T_ERROR_INVALID, "first call");
    assert_refused(sm86t_cross_entropy(host.device, &sum, &count, &x, &labels, NULL, host.stream),
                   SM86T_ERROR_INVALID, "run a plan");
    assert_int_equal(cuStreamEndCapture(host.stream, &captured), CUDA_SUCCESS);
    assert_int_equal(cuGraphDestroy(captured), CUDA_SUCCESS);
    assert_ok(sm86t_device_synchronize(host.device, host.stream));
}

static void *lend_busy_memory(void *context, uint64_t bytes)
{
    (void)context;
    queue_a_fill(0xff);
    return bytes <= HOST_BYTES ? host.memory : NULL;
}

static void take_back(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static void lent_memory_is_not_written_until_the_hosts_work_on_it_is_done(void **state)
{
    (void)state;
    sm86t_allocator allocator = {sizeof allocator, .allocate = lend_busy_memory,
                                 .release = take_back};
    sm86t_store_options options = {sizeof options, .allocator = &allocator};
    sm86t_store_report report = SM86T_INIT(sm86t_store_report);
    sm86t_store *store;
    assert_ok(sm86t_store_create(&store, host.device, &options));
    assert_ok(sm86t_store_observe(store, &report, host.stream));
    assert_int_equal(report.steps, 0);
    sm86t_store_free(store);

    sm86t_graph *graph;
    sm86t_value constant;
    int32_t given = 7;
    int32_t found = 0;
    assert_ok(sm86t_store_create(&store, host.device, NULL));
    assert_ok(sm86t_graph_create(&graph, store));
    assert_ok(sm86t_graph_constant(graph, &constant,
                                   &(sm86t_tensor){sizeof(sm86t_tensor), SM86T_I32, &given}));
    assert_ok(sm86t_graph_compile(
        graph, &(sm86t_graph_options){sizeof(sm86t_graph_options), SM86T_GRAPH_OWN_ARENA}));
    queue_a_fill(0xff);
    assert_ok(sm86t_graph_set_arena(graph, host.memory, HOST_BYTES));
    assert_ok(sm86t_graph_read(graph, constant, &found, sizeof found, host.stream));
    assert_int_equal(found, given);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_op_runs_from_any_thread_and_leaves_its_context),
        cmocka_unit_test(the_hosts_memory_is_usable_and_outlives_the_device),
        cmocka_unit_test(a_failed_call_while_opening_is_reported_and_leaves_nothing),
        cmocka_unit_test_setup_teardown(one_call_never_spoils_a_capture_nor_lends_it_a_workspace,
                                        open_host, close_host),
        cmocka_unit_test_setup_teardown(
            lent_memory_is_not_written_until_the_hosts_work_on_it_is_done, open_host, close_host),
    };
    return cmocka_run_group_tests_name("a guest in the process", tests, NULL, NULL);
}
