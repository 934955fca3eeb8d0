/* Stream capture and graphs in the emulator, and the cards and failures that it can pose as. */
#include "emu/driver_api.h"
#include "support/test.h"

#include <pthread.h>

#define assert_result(call, result) assert_int_equal((call), (result))
#define assert_done(call) assert_result(call, CUDA_SUCCESS)

static CUcontext context;
static CUstream stream, other;
static CUdeviceptr first, second;

static int set_up(void **state)
{
    (void)state;
    sm86emu_set(SM86EMU_QUIET, 1);
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
           cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) || cuStreamCreate(&other, 0) ||
           cuMemAlloc_v2(&first, 4) || cuMemAlloc_v2(&second, 4);
}

static int tear_down(void **state)
{
    (void)state;
    sm86emu_clear_fault();
    return cuCtxSetCurrent(NULL) || cuDevicePrimaryCtxRelease_v2(0);
}

static uint32_t word_at(CUdeviceptr address)
{
    uint32_t word;
    assert_done(cuCtxSynchronize());
    assert_done(cuMemcpyDtoH_v2(&word, address, sizeof word));
    return word;
}

static CUgraphExec end_and_instantiate(size_t nodes)
{
    CUgraph graph;
    CUgraphExec executable;
    size_t count;
    assert_done(cuStreamEndCapture(stream, &graph));
    assert_done(cuGraphGetNodes(graph, NULL, &count));
    assert_int_equal(count, nodes);
    assert_done(cuGraphInstantiateWithFlags(&executable, graph, 0));
    assert_done(cuGraphDestroy(graph));
    return executable;
}

static void assert_spoiled(CUstream captured, CUresult result)
{
    CUgraph graph = (CUgraph)&graph;
    assert_result(cuStreamEndCapture(captured, &graph), result);
    assert_null(graph);
}

static void captured_work_runs_only_when_launched_and_reads_memory_then(void **state)
{
    (void)state;
    assert_done(cuMemsetD32_v2(second, 1, 1));
    assert_done(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_done(cuMemcpyDtoDAsync_v2(second, first, 4, stream));
    CUgraphExec executable = end_and_instantiate(1);
    assert_int_equal(word_at(second), 1);
    for (uint32_t value = 7; value < 9; value++) {
        assert_done(cuMemsetD32Async(first, value, 1, stream));
        assert_done(cuGraphLaunch(executable, stream));
        if (value == 8)
            assert_done(cuGraphExecDestroy(executable)); /* its launch is still queued */
        assert_int_equal(word_at(second), value);
    }
}

static CUresult forbidden_call(int which)
{
    CUdeviceptr memory;
    CUmodule module;
    uint32_t word;
    if (which == 0)
        return cuMemAlloc_v2(&memory, 4);
    if (which == 1)
        return cuStreamSynchronize(stream);
    if (which == 2)
        return cuCtxSynchronize();
    if (which == 3)
        return cuMemcpyDtoH_v2(&word, first, 4);
    return which == 4 ? cuStreamQuery(stream) : cuModuleLoad(&module, "/dev/null");
}

static void a_forbidden_call_spoils_the_capture(void **state)
{
    (void)state;
    for (int which = 0; which < 6; which++) {
        assert_done(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        assert_result(forbidden_call(which), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        assert_result(cuMemsetD32Async(first, 0, 1, stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        assert_spoiled(stream, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    }
    assert_result(cuStreamBeginCapture_v2(NULL, 0), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    assert_done(cuStreamBeginCapture_v2(other, CU_STREAM_CAPTURE_MODE_RELAXED));
    assert_result(cuMemsetD32Async(first, 0, 1, NULL), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    assert_spoiled(other, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static void *allocate_elsewhere(void *result)
{
    cuCtxSetCurrent(context);
    *(CUresult *)result = forbidden_call(0);
    return NULL;
}

static void only_global_mode_binds_other_threads(void **state)
{
    (void)state;
    for (unsigned mode = 0; mode <= CU_STREAM_CAPTURE_MODE_THREAD_LOCAL; mode++) {
        bool is_global = mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        pthread_t thread;
        CUresult result = CUDA_ERROR_UNKNOWN;
        assert_done(cuStreamBeginCapture_v2(stream, mode));
        assert_int_equal(pthread_create(&thread, NULL, allocate_elsewhere, &result), 0);
        pthread_join(thread, NULL);
        assert_result(result, is_global ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS);
        if (is_global)
            assert_spoiled(stream, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        else
            assert_done(cuGraphExecDestroy(end_and_instantiate(0)));
    }
}

static void a_fork_must_be_joined(void **state)
{
    (void)state;
    CUevent event;
    assert_done(cuEventCreate(&event, 0));
    for (int joins = 0; joins < 2; joins++) {
        assert_done(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        assert_done(cuMemsetD32Async(first, 5, 1, stream));
        assert_done(cuEventRecord(event, stream));
        assert_done(cuStreamWaitEvent(other, event, 0));
        assert_done(cuMemcpyDtoDAsync_v2(second, first, 4, other));
        if (!joins)
            assert_spoiled(stream, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    }
    assert_done(cuEventRecord(event, other));
    assert_done(cuStreamWaitEvent(stream, event, 0));
    CUgraphExec executable = end_and_instantiate(2);
    assert_done(cuGraphLaunch(executable, NULL));
    assert_int_equal(word_at(second), 5);

    assert_done(cuMemFree_v2(first));
    assert_done(cuGraphLaunch(executable, NULL));
    assert_result(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_done(cuGraphExecDestroy(executable));
}

static int add_to_first(const void *amount, sm86emu_move *move)
{
    uint32_t word = 0;
    int result = move(&word, first, sizeof word, 0);
    word += *(const uint32_t *)amount;
    return result ? result : move(&word, first, sizeof word, 1);
}

static void a_task_is_captured_with_a_copy_of_its_data(void **state)
{
    (void)state;
    uint32_t amount = 3;
    assert_done(cuMemsetD32Async(first, 10, 1, stream));
    assert_done(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_done(sm86emu_queue_task(stream, add_to_first, &amount, sizeof amount));
    CUgraphExec executable = end_and_instantiate(1);
    amount = 100;
    assert_done(cuGraphLaunch(executable, stream));
    assert_done(cuGraphLaunch(executable, stream));
    assert_int_equal(word_at(first), 16);
    assert_done(cuGraphExecDestroy(executable));
}

static void the_chosen_call_fails_and_a_kernels_error_sticks(void **state)
{
    (void)state;
    sm86emu_fail_call("cuMemset", 2, CUDA_ERROR_UNKNOWN);
    assert_done(cuMemsetD32_v2(first, 1, 1));
    assert_done(cuCtxSynchronize());
    assert_result(cuMemsetD32_v2(first, 2, 1), CUDA_ERROR_UNKNOWN);
    assert_int_equal(word_at(first), 1);
    sm86emu_fail_call(NULL, 1, CUDA_ERROR_LAUNCH_FAILED);
    assert_result(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED);
    assert_result(cuMemsetD32_v2(first, 2, 1), CUDA_ERROR_LAUNCH_FAILED);
}

static void it_poses_as_other_cards_and_drivers(void **state)
{
    (void)state;
    int major;
    int minor;
    CUcontext second_context;
    CUdevice device;
    CUevent event;
    assert_result(cuDevicePrimaryCtxRetain(&second_context, 1), CUDA_ERROR_INVALID_DEVICE);
    sm86emu_set(SM86EMU_DEVICES, 2);
    sm86emu_set(SM86EMU_CAPABILITY, 75);
    assert_done(cuDeviceComputeCapability(&major, &minor, 1));
    assert_int_equal(10 * major + minor, 75);
    assert_done(cuDevicePrimaryCtxRetain(&second_context, 1));
    assert_done(cuEventCreate(&event, 0));
    assert_done(cuCtxSetCurrent(second_context));
    assert_done(cuCtxGetDevice(&device));
    assert_int_equal(device, 1);
    assert_result(cuEventRecord(event, NULL), CUDA_ERROR_INVALID_HANDLE);
    assert_done(cuDevicePrimaryCtxRelease_v2(1));

    sm86emu_set(SM86EMU_CAPABILITY, 86);
    sm86emu_set(SM86EMU_DEVICES, 0);
    assert_result(cuInit(0), CUDA_ERROR_NO_DEVICE);
    sm86emu_set(SM86EMU_DEVICES, 1);
    sm86emu_set(SM86EMU_DRIVER_ERROR, CUDA_ERROR_STUB_LIBRARY);
    assert_result(cuDriverGetVersion(&major), CUDA_ERROR_STUB_LIBRARY);
    sm86emu_set(SM86EMU_DRIVER_ERROR, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(captured_work_runs_only_when_launched_and_reads_memory_then),
        TEST(a_forbidden_call_spoils_the_capture),
        TEST(only_global_mode_binds_other_threads),
        TEST(a_fork_must_be_joined),
        TEST(a_task_is_captured_with_a_copy_of_its_data),
        TEST(the_chosen_call_fails_and_a_kernels_error_sticks),
        TEST(it_poses_as_other_cards_and_drivers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
