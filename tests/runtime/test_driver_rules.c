/* Holds the GPU device to the rules of sharing a process with other CUDA code. */
#include "base/error.h"
#include "runtime/cuda/gpu.h"
#include "runtime/scripted_driver.h"
#include "support/test.h"

#include <stdlib.h>
#include <string.h>

static const uint32_t GRID[] = {1, 2, 3};
static const uint32_t BLOCK[] = {4, 5, 6};

static sm86t_device *open_card(int capability)
{
    sm86t_device *device = NULL;
    script = (struct script){capability};
    assert_ok(cuda_open(&device, &scripted_driver, 1));
    return device;
}

static void the_card_decides_the_backends(void **state)
{
    (void)state;
    static const int capabilities[] = {80, 86, 87, 89, 90, 100, 120};
    for (size_t at = 0; at < COUNT_OF(capabilities); at++) {
        sm86t_device *device = open_card(capabilities[at]);
        bool has_cubins = capabilities[at] == 86 || capabilities[at] == 89;
        assert_int_equal(device->target.backends,
                         SM86T_BACKEND_PTX | (has_cubins ? SM86T_BACKEND_SM86 : 0));
        assert_int_equal(device->target.compute_capability, capabilities[at]);
        assert_int_equal(device->target.multiprocessors, 29);
        assert_int_equal(device->target.shared_bytes, 101376);
        assert_int_equal(device->memory_bytes, (uint64_t)9 << 30);
        assert_string_equal(device->name, "cuda:1");
        sm86t_device_free(device);
    }
    sm86t_device *device = open_card(75);
    assert_int_equal(device->target.backends, 0);
    sm86t_device_free(device);
    assert_refused(cuda_open(&device, &scripted_driver, 2), SM86T_ERROR_NO_DEVICE, "finds 2 GPUs");
    assert_int_equal(script.retains, 0);
}

static void ptx_can_be_forced(void **state)
{
    (void)state;
    setenv("SM86TRAIN_CODEGEN", "ptx", true);
    sm86t_device *device = open_card(86);
    assert_int_equal(device->target.backends, SM86T_BACKEND_PTX);
    assert_string_equal(device->description, "Card 1, compute 8.6, running PTX");
    sm86t_device_free(device);
    setenv("SM86TRAIN_CODEGEN", "PTX", true);
    assert_refused(cuda_open(&device, &scripted_driver, 0), SM86T_ERROR_INVALID,
                   "SM86TRAIN_CODEGEN");
    unsetenv("SM86TRAIN_CODEGEN");
}

static sm86t_status on_the_stream(sm86t_status status)
{
    assert_true(status != SM86T_OK || script.stream == CALLERS_STREAM);
    script.stream = NULL;
    return status;
}

/* What a run holds, and must give back however far it got. */
struct holdings {
    sm86t_device *device;
    void *memory;
    const struct device_function *function;
    struct device_replay *replay;
    struct device_stage *stage;
};

static sm86t_status queue_two_launches(void *context, sm86t_stream stream)
{
    struct holdings *held = context;
    TRY(device_launch(held->device, held->function, GRID, BLOCK, &held->memory, stream));
    return device_launch(held->device, held->function, GRID, BLOCK, &held->memory, stream);
}

static sm86t_status use_every_call(struct holdings *held)
{
    sm86t_device *device = held->device;
    sm86t_stream stream = CALLERS_STREAM;
    char host[8] = "";
    double seconds;
    struct device_image image = {SM86T_BACKEND_SM86, "code", "kernel", 60000};
    TRY(sm86t_device_allocate(device, &held->memory, sizeof host));
    TRY(on_the_stream(sm86t_device_upload(device, held->memory, host, sizeof host, stream)));
    TRY(on_the_stream(device_clear(device, held->memory, sizeof host, stream)));
    TRY(on_the_stream(device_copy(device, held->memory, held->memory, sizeof host, stream)));
    TRY(device_stage_create(device, &held->stage, sizeof host));
    TRY(on_the_stream(device_stage_upload(held->stage, held->memory, host, sizeof host, stream)));
    TRY(device_load(device, &held->function, &image));
    TRY(on_the_stream(device_time(device, &seconds, queue_two_launches, held, stream)));
    assert_true(seconds == 0.25);
    TRY(device_record(device, &held->replay, queue_two_launches, held));
    assert_int_equal(device->counts[DEVICE_CUBIN_LAUNCHES], 2);
    TRY(on_the_stream(device_replay(device, held->replay, stream)));
    TRY(on_the_stream(device_replay(device, held->replay, stream)));
    assert_true(device->counts[DEVICE_CUBIN_LAUNCHES] == 6 && device->counts[DEVICE_REPLAYS] == 2);
    TRY(on_the_stream(sm86t_device_download(device, host, held->memory, sizeof host, stream)));
    return on_the_stream(sm86t_device_synchronize(device, stream));
}

/* Gives whether the driver's call of that number was reached, and so failed. */
static bool run_with_failure(int call, CUcontext arriving)
{
    script = (struct script){86, call, {arriving}};
    struct holdings held = {0};
    sm86t_status status = cuda_open(&held.device, &scripted_driver, 0);
    if (status == SM86T_OK)
        status = use_every_call(&held);
    bool failed = script.calls_until_failure == 0;
    assert_int_equal(script.depth, 0);
    device_replay_free(held.device, held.replay);
    device_stage_free(held.stage);
    sm86t_device_release(held.device, held.memory);
    sm86t_device_free(held.device);

    assert_int_equal(status != SM86T_OK, failed);
    assert_true(!failed || strstr(sm86t_last_error(), "CUDA_ERROR_UNKNOWN"));
    assert_true(script.depth == 0 && script.stack[0] == arriving);
    assert_true(script.retains == 0 && script.allocations == 0 && script.modules == 0);
    assert_true(script.streams == 0 && script.events == 0 && script.graphs == 0);
    return failed;
}

static void every_way_out_restores_the_context_and_leaks_nothing(void **state)
{
    (void)state;
    const CUcontext arrivals[] = {NULL, OTHER_CONTEXT, OUR_CONTEXT};
    for (size_t at = 0; at < COUNT_OF(arrivals); at++) {
        int call = 1;
        while (run_with_failure(call, arrivals[at]))
            call++;
        assert_true(call > 50);
    }
}

static void an_image_loads_once_and_launches_are_counted(void **state)
{
    (void)state;
    sm86t_device *device = open_card(86);
    struct device_image images[] = {{SM86T_BACKEND_SM86, "code", "a"},
                                    {SM86T_BACKEND_PTX, "code", "a"},
                                    {SM86T_BACKEND_SM86, "code", "b"},
                                    {SM86T_BACKEND_SM86, "code", "a"}};
    const struct device_function *function = NULL;
    void *arguments[] = {NULL};
    for (size_t at = 0; at < COUNT_OF(images); at++) {
        assert_ok(device_load(device, &function, &images[at]));
        assert_ok(device_launch(device, function, GRID, BLOCK, arguments, CALLERS_STREAM));
    }
    assert_ok(
        device_launch(device, function, (uint32_t[]){1, 0, 1}, BLOCK, arguments, CALLERS_STREAM));
    assert_int_equal(script.loads, 3);
    assert_int_equal(device->counts[DEVICE_CUBIN_LAUNCHES], 3);
    assert_int_equal(device->counts[DEVICE_PTX_LAUNCHES], 1);
    sm86t_device_free(device);
}

static void a_refused_image_is_explained_in_one_line(void **state)
{
    (void)state;
    sm86t_device *device = open_card(90);
    const struct device_function *function;
    struct device_image image = {SM86T_BACKEND_PTX, "error on line 3\nfatal\n", "kernel"};
    assert_int_equal(device_load(device, &function, &image), SM86T_ERROR_DEVICE);
    assert_string_equal(sm86t_last_error(),
                        "cannot load kernel as ptx: the driver could not compile the PTX "
                        "(cuModuleLoadDataEx gave CUDA_ERROR_INVALID_PTX): error on line 3 fatal");
    sm86t_device_free(device);
    assert_refused(cuda_check(12345, "cuNew"), SM86T_ERROR_DEVICE, "cuNew gave CUDA error 12345");
}

static void a_callers_capture_is_left_unspoiled(void **state)
{
    (void)state;
    sm86t_device *device = open_card(86);
    struct device_stage *stage = NULL;
    char bytes[4];
    assert_ok(device_stage_create(device, &stage, sizeof bytes));
    script.capturing = CALLERS_STREAM;
    script.stream = NULL;
    assert_refused(sm86t_device_upload(device, bytes, bytes, 1, CALLERS_STREAM),
                   SM86T_ERROR_INVALID, "a copy from the host cannot be captured");
    assert_refused(device_stage_upload(stage, bytes, bytes, 1, CALLERS_STREAM), SM86T_ERROR_INVALID,
                   "a copy from the host cannot be captured");
    assert_refused(sm86t_device_synchronize(device, CALLERS_STREAM), SM86T_ERROR_INVALID,
                   "waiting for a stream cannot be captured");
    assert_null(script.stream);
    script.capturing = NULL;
    device_stage_free(stage);
    sm86t_device_free(device);
}

int main(void)
{
    unsetenv("SM86TRAIN_CODEGEN");
    setenv("SM86TRAIN_MATMUL", "own", true); /* the real cuBLASLt needs the real driver */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_card_decides_the_backends),
        cmocka_unit_test(ptx_can_be_forced),
        cmocka_unit_test(every_way_out_restores_the_context_and_leaks_nothing),
        cmocka_unit_test(an_image_loads_once_and_launches_are_counted),
        cmocka_unit_test(a_callers_capture_is_left_unspoiled),
        cmocka_unit_test(a_refused_image_is_explained_in_one_line),
    };
    return cmocka_run_group_tests_name("the driver's rules", tests, NULL, NULL);
}
