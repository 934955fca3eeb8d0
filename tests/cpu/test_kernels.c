/* What the CPU kernels promise besides right answers, which tests/ops checks. */
#include "base/numbers.h"
#include "ops/stage.h"

#include <fenv.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    SHARED_ELEMENTS = 1 << 20, /* enough for every thread to get some */
    LONGER_THAN_A_SPIN_US = 2000,
};

/* Each is large enough to be shared among threads. */
static const struct op_case shared_cases[] = {
    {"linear", {103, 72, 130}},
    {"sdpa", {1, 100, 100, 4, 1, 16}, .attributes.causal = SM86T_CAUSAL_END},
    {"layer_norm", {700, 100}},
    {"gelu", {700, 100}},
    {"cross_entropy", {700, 100}},
    {"embedding", {700, 100, 50}},
    {"clip_gradients", {70001}},
    {"adamw", {70001}},
};

static const struct op_case small_cases[] = {
    {"linear", {8, 32, 32}},      {"sdpa", {2, 8, 8, 4, 2, 16}},
    {"layer_norm", {16, 128}},    {"gelu", {16, 128}},
    {"cross_entropy", {16, 128}}, {"embedding", {16, 32, 64}},
    {"clip_gradients", {4000}},   {"adamw", {4000}},
};

static struct test_device open_cpu(uint32_t threads)
{
    struct test_device device = {.is_cpu = true};
    sm86t_device_options options = {sizeof options, threads};
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_device_open(&device.handle, "cpu", &options));
    assert_ok(sm86t_device_describe(device.handle, &info));
    device.target = info.target;
    return device;
}

/* Checks each case's op, and its backward op if it has one. */
static void for_each_trial(const struct op_case *cases, int count, void (*check)(struct trial *))
{
    for (int i = 0; i < count; i++) {
        const struct op_rule *forward = rule_named(cases[i].contract);
        const struct op_rule *rules[] = {forward, rule_backward(forward)};
        for (int j = 0; j < LENGTH(rules) && rules[j]; j++) {
            struct trial trial;
            trial_make(&trial, rules[j], &cases[i], SM86T_F32, &(struct variation){0});
            check(&trial);
            trial_free(&trial);
        }
    }
}

static uint64_t digest_on(struct trial *trial, uint32_t threads)
{
    struct test_device device = open_cpu(threads);
    struct stage stage;
    if (!stage_perform(&stage, trial, &device))
        fail_msg("%s on %u threads: %s", trial->rule->contract, threads, stage.fault);
    sm86t_device_free(device.handle);
    return stage.digest;
}

static void check_thread_counts(struct trial *trial)
{
    static const uint32_t thread_counts[] = {2, 5, 8, 33};
    uint64_t alone = digest_on(trial, 1);
    for (int i = 0; i < LENGTH(thread_counts); i++) {
        if (digest_on(trial, thread_counts[i]) != alone)
            fail_msg("%s differs on %u threads", trial->rule->contract, thread_counts[i]);
    }
}

static void bits_do_not_depend_on_the_threads(void **state)
{
    (void)state;
    for_each_trial(shared_cases, LENGTH(shared_cases), check_thread_counts);
}

/* How often threads other than this one have gone to sleep. */
static long sleeps_of_others(void)
{
    struct rusage all;
    struct rusage mine;
    usleep(10 * LONGER_THAN_A_SPIN_US);
    getrusage(RUSAGE_SELF, &all);
    getrusage(RUSAGE_THREAD, &mine);
    return all.ru_nvcsw - mine.ru_nvcsw;
}

/* On a busy machine, the new worker may take its first sleep late. Hence the runs, and the 1. */
static bool wakes_the_pool(struct trial *trial, int runs)
{
    struct test_device device = open_cpu(2);
    struct stage stage;
    assert_true(stage_open(&stage, trial, &device));
    long before = sleeps_of_others();
    for (int i = 0; i < runs; i++) {
        assert_true(stage_run(&stage));
        usleep(LONGER_THAN_A_SPIN_US);
    }
    bool woken = sleeps_of_others() - before > 1;
    stage_close(&stage);
    sm86t_device_free(device.handle);
    return woken;
}

static void check_left_asleep(struct trial *trial)
{
    if (wakes_the_pool(trial, 8))
        fail_msg("a small %s woke the pool", trial->rule->contract);
}

static void check_woken(struct trial *trial)
{
    assert_true(wakes_the_pool(trial, 50));
}

static void only_large_problems_wake_the_pool(void **state)
{
    (void)state;
    for_each_trial(small_cases, LENGTH(small_cases), check_left_asleep);
    for_each_trial(shared_cases, 1, check_woken);
}

/* Multiplies many copies of a by b, and counts the products that have the wanted bits. Workers
 * start with the floating-point state that the caller has now. */
static int count_products(float a, float b, float wanted)
{
    static float data[3][SHARED_ELEMENTS];
    sm86t_tensor tensors[3];
    for (int i = 0; i < LENGTH(tensors); i++)
        tensors[i] =
            (sm86t_tensor){sizeof(sm86t_tensor), SM86T_F32, data[i], 1, .shape = {SHARED_ELEMENTS}};
    for (int i = 0; i < SHARED_ELEMENTS; i++) {
        data[1][i] = a;
        data[2][i] = b;
    }
    struct test_device device = open_cpu(3);
    assert_ok(sm86t_mul(device.handle, &tensors[0], &tensors[1], &tensors[2], NULL));
    sm86t_device_free(device.handle);
    int count = 0;
    for (int i = 0; i < SHARED_ELEMENTS; i++)
        count += f32_bits(data[0][i]) == f32_bits(wanted);
    return count;
}

static void denormals_count_as_zero_only_inside_kernels(void **state)
{
    (void)state;
#if !defined(__x86_64__) && !defined(__aarch64__)
    skip();
#endif
    assert_int_equal(count_products(FLT_MIN, 0.5f, 0), SHARED_ELEMENTS);
    assert_int_equal(count_products(FLT_MIN / 2, 4, 0), SHARED_ELEMENTS);
    volatile float least = FLT_MIN;
    volatile float denormal = least / 2;
    assert_true(denormal * 2 == FLT_MIN);
}

static void the_callers_rounding_and_traps_are_ignored_and_kept(void **state)
{
    (void)state;
    const int traps = FE_INVALID | FE_OVERFLOW;
    fenv_t saved;
    fegetenv(&saved);
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_UPWARD);
    feenableexcept(traps);
    int nearest = count_products(1 + FLT_EPSILON, 1 + FLT_EPSILON, 1 + 2 * FLT_EPSILON);
    int overflowed = count_products(FLT_MAX, 2, INFINITY);
    int raised = fetestexcept(traps);
    volatile float one = 1;
    volatile float above_one = one + FLT_MIN;
    fesetenv(&saved);
    assert_int_equal(nearest, SHARED_ELEMENTS);
    assert_int_equal(overflowed, SHARED_ELEMENTS);
    assert_int_equal(raised, 0);
    assert_true(above_one > 1);
}

static uint64_t attention_workspace(const char *contract, int64_t context)
{
    const sm86t_tensor x = {sizeof x, SM86T_F32, .rank = 4, .shape = {1, context, 2, 64}};
    const sm86t_tensor lse = {sizeof x, SM86T_F32, .rank = 3, .shape = {1, 2, context}};
    const sm86t_tensor *inputs[] = {&x, &x, &x, &x, &x, &lse};
    uint32_t input_count = strstr(contract, "backward") ? LENGTH(inputs) : 3;
    sm86t_op op = {sizeof op, .contract = contract, .input_count = input_count, .inputs = inputs};
    sm86t_target target = {sizeof target, SM86T_BACKEND_CPU, .threads = 4};
    sm86t_plan *plan;
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    assert_ok(sm86t_plan_create(&plan, &op, &target, NULL));
    assert_ok(sm86t_plan_describe(plan, &info));
    sm86t_plan_free(plan);
    return info.workspace_bytes;
}

static void attention_memory_is_linear_in_context(void **state)
{
    (void)state;
    assert_int_equal(attention_workspace("sdpa", 40960), attention_workspace("sdpa", 4096));
    assert_in_range(attention_workspace("sdpa_backward", 40960), 1,
                    10 * attention_workspace("sdpa_backward", 4096));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bits_do_not_depend_on_the_threads),
        cmocka_unit_test(only_large_problems_wake_the_pool),
        cmocka_unit_test(denormals_count_as_zero_only_inside_kernels),
        cmocka_unit_test(the_callers_rounding_and_traps_are_ignored_and_kept),
        cmocka_unit_test(attention_memory_is_linear_in_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
