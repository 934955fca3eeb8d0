/* The calls that every device answers, on the CPU and on the emulator, and how one is chosen. */
#include "base/error.h"
#include "base/pool.h"
#include "runtime/open.h"
#include "support/test.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static sm86t_device *open_device(const char *name)
{
    sm86t_device *device = NULL;
    sm86t_device_options options = {sizeof options, .threads = 2};
    assert_ok(sm86t_device_open(&device, name, &options));
    return device;
}

static sm86t_device_info info_of(const sm86t_device *device)
{
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_device_describe(device, &info));
    return info;
}

static void memory_follows_a_host_model(void **state)
{
    enum {
        HALF = 500
    };
    sm86t_device *device = open_device(*state);
    uint8_t *memory = NULL;
    uint8_t model[2 * HALF] = {0};
    assert_ok(sm86t_device_allocate(device, (void **)&memory, sizeof model));
    assert_int_equal((uintptr_t)memory % 256, 0);
    assert_ok(device_clear(device, memory, sizeof model, NULL));

    uint64_t seed = 1;
    for (int turn = 0; turn < 300; turn++) {
        int64_t bytes = random_between(&seed, 0, HALF);
        int64_t low = random_between(&seed, 0, HALF - bytes);
        int64_t high = HALF + random_between(&seed, 0, HALF - bytes);
        if (turn % 3 == 0) {
            /* The next turn overwrites this source while the upload may still be queued. */
            for (int64_t at = 0; at < bytes; at++)
                model[low + at] = (uint8_t)random_bits(&seed);
            assert_ok(sm86t_device_upload(device, memory + low, model + low, bytes, NULL));
        } else if (turn % 3 == 1) {
            memcpy(model + high, model + low, bytes);
            assert_ok(device_copy(device, memory + high, memory + low, bytes, NULL));
        } else {
            memset(model + low, 0, bytes / 4);
            assert_ok(device_clear(device, memory + low, bytes / 4, NULL));
        }
    }
    uint8_t found[sizeof model];
    assert_ok(device_wait_idle(device));
    assert_ok(sm86t_device_download(device, found, memory, sizeof found, NULL));
    assert_memory_equal(found, model, sizeof model);
    sm86t_device_release(device, memory);
    sm86t_device_free(device);
}

/* Each upload is copied on before the next replaces it, and the source changes at once. */
static void staged_uploads_keep_their_order(void **state)
{
    enum {
        UPLOADS = 23
    };
    sm86t_device *device = open_device(*state);
    struct device_stage *stage = NULL;
    int64_t *memory = NULL;
    int64_t values[UPLOADS + 1];
    assert_ok(sm86t_device_allocate(device, (void **)&memory, sizeof values));
    assert_ok(device_stage_create(device, &stage, sizeof *memory));
    for (int64_t at = 0; at < UPLOADS; at++) {
        assert_ok(device_stage_upload(stage, memory + UPLOADS, &at, sizeof at, NULL));
        assert_ok(device_copy(device, memory + at, memory + UPLOADS, sizeof at, NULL));
    }
    assert_refused(device_stage_upload(stage, memory, values, sizeof values, NULL),
                   SM86T_ERROR_INVALID, "do not fit");
    device_stage_free(stage);
    assert_ok(sm86t_device_download(device, values, memory, sizeof values, NULL));
    for (int64_t at = 0; at < UPLOADS; at++)
        assert_int_equal(values[at], at);
    sm86t_device_release(device, memory);
    sm86t_device_free(device);
}

static void bad_requests_leave_it_usable(void **state)
{
    sm86t_device *device = open_device(*state);
    void *memory = device;
    assert_refused(sm86t_device_allocate(device, &memory, UINT64_MAX - 8),
                   SM86T_ERROR_OUT_OF_MEMORY, "cannot allocate 18446744073709551607 bytes");
    assert_null(memory);
    assert_ok(sm86t_device_allocate(device, &memory, 0));
    assert_null(memory);
    assert_ok(sm86t_device_upload(device, NULL, NULL, 0, NULL));
    assert_refused(sm86t_device_upload(device, NULL, "x", 1, NULL), SM86T_ERROR_INVALID,
                   "destination");
    assert_refused(sm86t_device_download(device, &memory, NULL, 1, NULL), SM86T_ERROR_INVALID,
                   "source");
    assert_ok(sm86t_device_synchronize(device, NULL));
    sm86t_device_release(device, NULL);
    sm86t_device_free(device);
}

static void *synchronize_for_thread(void *device)
{
    return (void *)(intptr_t)sm86t_device_synchronize(device, NULL);
}

static void the_index_flag_is_reported_once(void **state)
{
    sm86t_device *device = open_device(*state);
    const uint32_t set = 1;
    assert_ok(sm86t_device_upload(device, device_index_flag(device), &set, sizeof set, NULL));
    assert_refused(sm86t_device_synchronize(device, NULL), SM86T_ERROR_INDEX, "out of range");
    assert_ok(sm86t_device_synchronize(device, NULL));

    pthread_t threads[4];
    assert_ok(sm86t_device_upload(device, device_index_flag(device), &set, sizeof set, NULL));
    for (size_t at = 0; at < COUNT_OF(threads); at++)
        assert_int_equal(pthread_create(&threads[at], NULL, synchronize_for_thread, device), 0);
    intptr_t sum_of_statuses = 0;
    for (size_t at = 0; at < COUNT_OF(threads); at++) {
        void *status;
        pthread_join(threads[at], &status);
        sum_of_statuses += (intptr_t)status;
    }
    assert_int_equal(sum_of_statuses, SM86T_ERROR_INDEX);
    sm86t_device_free(device);
}

static int attachments_alive;

static void *create_attachment(void)
{
    attachments_alive++;
    return &attachments_alive;
}

static void destroy_attachment(void *attachment, sm86t_device *device)
{
    assert_ok(sm86t_device_synchronize(device, NULL));
    --*(int *)attachment;
}

static void the_last_holder_closes_it(void **state)
{
    sm86t_device *device; /* opened below the ops layer, which has an attachment of its own */
    assert_ok(device_open(&device, *state, 0));
    for (int turn = 0; turn < 2; turn++) {
        void *attachment;
        assert_ok(device_attachment(device, &attachment, create_attachment, destroy_attachment));
        assert_ptr_equal(attachment, &attachments_alive);
    }
    sm86t_device_free(device_retain(device));
    assert_int_equal(attachments_alive, 1);
    sm86t_device_free(device);
    assert_int_equal(attachments_alive, 0);
}

static void note_threads(void *threads, struct pool *pool)
{
    *(int *)threads = pool_threads(pool);
}

static bool refused_for_fork(sm86t_status status)
{
    return status == SM86T_ERROR_NO_DEVICE && strstr(sm86t_last_error(), "fork");
}

static bool child_is_refused(sm86t_device *inherited)
{
    int threads;
    sm86t_device *fresh = NULL;
    bool refused = info_of(inherited).is_emulated
                       ? refused_for_fork(sm86t_device_synchronize(inherited, NULL)) &&
                             refused_for_fork(sm86t_device_open(&fresh, "emu", NULL))
                       : refused_for_fork(device_run_on_cpu(inherited, note_threads, &threads));
    sm86t_device_free(inherited);
    return refused && sm86t_device_open(&fresh, "cpu", NULL) == SM86T_OK &&
           device_run_on_cpu(fresh, note_threads, &threads) == SM86T_OK;
}

static void a_forked_child_is_refused_and_does_not_hang(void **state)
{
    sm86t_device *device = open_device(*state);
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        _exit(child_is_refused(device) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_ok(sm86t_device_synchronize(device, NULL));
    sm86t_device_free(device);
}

static void each_device_runs_only_its_own_kernels(void **state)
{
    (void)state;
    sm86t_device *cpu = open_device("cpu");
    sm86t_device *emu = open_device("emu");
    int threads = 0;
    const struct device_function *function;
    struct device_image image = {SM86T_BACKEND_SM86, "", "kernel"};
    assert_refused(device_run_on_cpu(emu, note_threads, &threads), SM86T_ERROR_INVALID, "emu");
    assert_refused(device_load(cpu, &function, &image), SM86T_ERROR_INVALID, "cpu");
    assert_ok(device_run_on_cpu(cpu, note_threads, &threads));
    assert_int_equal(threads, 2);
    assert_int_equal(info_of(cpu).cpu_kernels, 1);
    assert_int_equal(info_of(emu).cpu_kernels, 0);
    assert_int_equal(info_of(cpu).target->backends, SM86T_BACKEND_CPU);
    assert_int_equal(info_of(emu).target->backends, SM86T_BACKEND_SM86 | SM86T_BACKEND_PTX);
    assert_true(info_of(emu).is_emulated && !info_of(cpu).is_emulated);
    sm86t_device_free(cpu);
    sm86t_device_free(emu);
}

static void bad_names_and_options_are_refused(void **state)
{
    (void)state;
    static const char *const names[] = {
        "", "gpu", "CPU", "cuda:", "cuda:-1", "cuda:1x", "cuda: 1", "cuda:99999999999"};
    sm86t_device *device = NULL;
    for (size_t at = 0; at < COUNT_OF(names); at++)
        assert_refused(sm86t_device_open(&device, names[at], NULL), SM86T_ERROR_INVALID,
                       "unknown device");
    assert_refused(sm86t_device_open(&device, "cuda:999", NULL), SM86T_ERROR_NO_DEVICE,
                   "cannot open cuda:999");
    sm86t_device_options options = {sizeof options, .threads = UINT32_MAX};
    assert_refused(sm86t_device_open(&device, "cpu", &options), SM86T_ERROR_INVALID, "threads");
    assert_null(device);

    options.size = offsetof(sm86t_device_options, threads); /* an older struct ends here */
    assert_ok(sm86t_device_open(&device, "cpu", &options));
    assert_int_equal(info_of(device).target->threads, pool_available_cores());
    sm86t_device_free(device);
}

static void assert_opens_as(const char *asked, const char *name)
{
    sm86t_device *device = open_device(asked);
    assert_string_equal(info_of(device).name, name);
    sm86t_device_free(device);
}

static void the_environment_overrides_only_auto(void **state)
{
    (void)state;
    sm86t_device *device = NULL;
    setenv("SM86TRAIN_DEVICE", "emu", true);
    assert_opens_as(NULL, "emu");
    assert_opens_as("auto", "emu");
    assert_opens_as("cpu", "cpu");
    setenv("SM86TRAIN_DEVICE", "tpu", true);
    assert_refused(sm86t_device_open(&device, NULL, NULL), SM86T_ERROR_INVALID,
                   "SM86TRAIN_DEVICE: unknown device \"tpu\"");
    unsetenv("SM86TRAIN_DEVICE");

    sm86t_set_last_error(SM86T_ERROR_IO, "an earlier failure");
    assert_opens_as("auto", "cpu");
    assert_string_equal(sm86t_last_error(), "an earlier failure");
}

static sm86t_vector_set widest_by_the_compiler(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return __builtin_cpu_supports("avx512bf16") ? SM86T_VECTOR_AVX512_BF16
                                                    : SM86T_VECTOR_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return SM86T_VECTOR_AVX2;
#endif
    return SM86T_VECTOR_PORTABLE;
}

static void a_named_cublaslt_must_open(void **state)
{
    (void)state;
    sm86t_device *device = NULL;
    setenv("SM86TRAIN_CUBLASLT", "/nowhere/libcublasLt.so", true);
    assert_refused(sm86t_device_open(&device, "emu", NULL), SM86T_ERROR_INVALID,
                   "/nowhere/libcublasLt.so");
    unsetenv("SM86TRAIN_CUBLASLT");
    assert_null(device);
}

static void the_vector_set_can_only_be_narrowed(void **state)
{
    (void)state;
    static const char *const settings[] = {"portable", "avx2", "avx512", "avx512bf16", ""};
    sm86t_vector_set widest = widest_by_the_compiler();
    sm86t_device *device = NULL;
    for (sm86t_vector_set set = 0; set < COUNT_OF(settings); set++) {
        setenv("SM86TRAIN_VECTOR", settings[set], true);
        device = open_device("cpu");
        assert_int_equal(info_of(device).target->vector_set, set < widest ? set : widest);
        sm86t_device_free(device);
    }
    setenv("SM86TRAIN_VECTOR", "neon", true);
    assert_refused(sm86t_device_open(&device, "cpu", NULL), SM86T_ERROR_INVALID, "\"neon\"");
    unsetenv("SM86TRAIN_VECTOR");
}

static void only_single_backends_have_names(void **state)
{
    (void)state;
    assert_string_equal(sm86t_backend_name(SM86T_BACKEND_SM86), "sm86");
    assert_string_equal(sm86t_backend_name(SM86T_BACKEND_CALLER), "caller");
    assert_null(sm86t_backend_name(0));
    assert_null(sm86t_backend_name(SM86T_BACKEND_SM86 | SM86T_BACKEND_PTX));
    assert_null(sm86t_backend_name(UINT32_MAX));
}

/* clang-format off */
#define ON_EACH_DEVICE(test) {#test " on cpu", test, NULL, NULL, "cpu"}, \
                             {#test " on emu", test, NULL, NULL, "emu"}
/* clang-format on */

int main(void)
{
    setenv("CUDA_VISIBLE_DEVICES", "", true); /* the same results on a machine with a GPU */
    const struct CMUnitTest tests[] = {
        ON_EACH_DEVICE(memory_follows_a_host_model),
        ON_EACH_DEVICE(staged_uploads_keep_their_order),
        ON_EACH_DEVICE(bad_requests_leave_it_usable),
        ON_EACH_DEVICE(the_index_flag_is_reported_once),
        ON_EACH_DEVICE(the_last_holder_closes_it),
        ON_EACH_DEVICE(a_forked_child_is_refused_and_does_not_hang),
        cmocka_unit_test(each_device_runs_only_its_own_kernels),
        cmocka_unit_test(bad_names_and_options_are_refused),
        cmocka_unit_test(the_environment_overrides_only_auto),
        cmocka_unit_test(a_named_cublaslt_must_open),
        cmocka_unit_test(the_vector_set_can_only_be_narrowed),
        cmocka_unit_test(only_single_backends_have_names),
    };
    return cmocka_run_group_tests_name("devices", tests, NULL, NULL);
}
