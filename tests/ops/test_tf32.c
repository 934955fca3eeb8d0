/* Products under SM86T_ALLOW_TF32, on the emulator. The reference multiplies factors that the host
 * has rounded, so it keeps FP32's slack: a kernel that cut them instead, or kept them, would fail.
 */
#include "ops/stage.h"
#include "ops/variations.h"

#include <sm86train/emu.h>

#include <fnmatch.h>
#include <string.h>

enum {
    TF32_DIGITS = 11,
    ONE_SM = 1,
    MANY_SMS = 82,
    FAST = 4096 /* a tensor rate that leaves L2 the limit, and so favours large tiles */
};

struct tf32_case {
    const char *name;
    uint32_t multiprocessors;
    const char *expected; /* a shell pattern that some launch meets */
    struct op_case declared;
};

/* Ties, a carry into the exponent, the least below a tie, and what is not finite. */
static double awkward(struct draw draw)
{
    static const double values[] = {1 + 0x1p-11, -1 - 0x1p-11, 2 - 0x1p-23, 1 + 0x1p-11 - 0x1p-23,
                                    INFINITY,    -INFINITY,    NAN};
    return values[draw.index % LENGTH(values)];
}

/* clang-format off */
static const struct tf32_case cases[] = {
    {"largest-tile", ONE_SM, "*-tf32-*-128x128x*", {"matmul_nt", {121, 120, 112}, LARGE}},
    {"middle-tile", ONE_SM, "*-tf32-*-128x64x*", {"matmul_nt", {121, 120, 56}, LARGE}},
    {"square-tile", MANY_SMS, "*-tf32-*-64x64x16-s3-*", {"matmul_nt", {121, 120, 72}, LARGE}},
    {"small-tiles", MANY_SMS, "*-tf32-*-16x*", {"matmul_nt", {7, 29, 19}, LARGE}},
    {"shared-depth", MANY_SMS, "*-nt-tf32-*-32x32x*", {"matmul_nt", {20, 264, 264}, LARGE}},
    {"shared-depth-tall", MANY_SMS, "*-tn-tf32-*-32x32x*", {"matmul_nt", {300, 40, 24}, LARGE}},
    {"cut-depth", MANY_SMS, "*-tf32-*-to-parts-*", {"matmul_nt", {19, 21, 3001}, LARGE}},
    {"awkward", MANY_SMS, "*-tf32-*", {"matmul_nt", {7, 3, 1}, LARGE, .given = {{"x", awkward}}}},
    {"group", MANY_SMS, "*-nt3-tf32-*", {"qkv_projection", {37, 20, 40, 8, 12}, LARGE}},
    {"pair", ONE_SM, "*-tf32-*-swiglu-*", {"gated_linear", {121, 120, 40}, LARGE}},
    {"folded", MANY_SMS, "*-tf32-*-swiglu-backward-*",
     {"swiglu_linear_backward", {33, 40, 72}, LARGE}},
};
/* clang-format on */

/* Ties go away from zero, as with PTX's cvt.rna. */
static double round_to_tf32(double value)
{
    int exponent;
    double fraction = frexp(value, &exponent);
    return ldexp(round(ldexp(fraction, TF32_DIGITS)), exponent - TF32_DIGITS);
}

/* Where an input is more than a factor, as d_y is to d_bias, memory holds it rounded too. */
static void round_factors(struct trial *trial)
{
    bool only_factors = strcmp(trial->declared.contract, "matmul_nt") == 0;
    for (struct array *array = trial->arrays; array < trial->arrays + trial->count; array++) {
        for (int64_t i = 0; !(array->rule->traits & OUT) && array->present && i < array->count;
             i++) {
            double value = round_to_tf32(array->values[i].value);
            if (!only_factors)
                array_set(array, i, value);
            array->values[i] = exact(value);
        }
    }
}

static bool has_launch_like(const sm86t_plan *plan, const char *pattern)
{
    sm86t_step step = SM86T_INIT(sm86t_step);
    for (uint32_t i = 0; sm86t_plan_step(plan, i, &step) == SM86T_OK; i++)
        if (fnmatch(pattern, step.name, 0) == 0)
            return true;
    return false;
}

static bool run_rule(const struct tf32_case *tf32_case, const struct op_rule *rule,
                     struct test_device *device)
{
    struct trial trial;
    struct stage stage;
    trial_draw(&trial, rule, &tf32_case->declared, SM86T_F32,
               &(struct variation){.allows_tf32 = true});
    round_factors(&trial);
    trial_solve(&trial);
    sm86emu_reset_counters();
    if (!stage_open(&stage, &trial, device) || !stage_run(&stage) || !stage_check(&stage))
        fail_msg("%s: %s", rule->contract, stage.fault);

    sm86emu_counters counters;
    sm86emu_read_counters(&counters);
    assert_true(counters.hmmas > 0);
    assert_int_equal(counters.bank_conflicts, 0);
    bool met = has_launch_like(stage.plan, tf32_case->expected);
    stage_close(&stage);
    trial_free(&trial);
    return met;
}

static void run_case(void **state)
{
    const struct tf32_case *tf32_case = *state;
    struct test_device device = *test_device_emulator();
    sm86t_target target = *device.target;
    target.multiprocessors = tf32_case->multiprocessors;
    target.tensor_rate = target.multiprocessors == ONE_SM ? FAST : 0;
    device.target = &target;

    const struct op_rule *forward = rule_named(tf32_case->declared.contract);
    bool met = run_rule(tf32_case, forward, &device);
    if (rule_backward(forward))
        met |= run_rule(tf32_case, rule_backward(forward), &device);
    if (!met)
        fail_msg("no variant is like %s", tf32_case->expected);
}

static void it_is_never_used_unasked_nor_for_other_types(void **state)
{
    (void)state;
    sm86t_tensor x = {.size = sizeof x, .dtype = SM86T_F32, .rank = 2, .shape = {64, 64}};
    sm86t_policy policy = SM86T_INIT(sm86t_policy);
    sm86t_op op = {.size = sizeof op,
                   .contract = "matmul_nt",
                   .input_count = 2,
                   .inputs = (const sm86t_tensor *[]){&x, &x},
                   .policy = &policy};
    sm86t_plan *plan;
    for (int is_allowed = 0; is_allowed <= 1; is_allowed++) {
        policy.allowed = is_allowed ? SM86T_ALLOW_TF32 : 0;
        for (x.dtype = SM86T_F32; x.dtype <= SM86T_F16; x.dtype++) {
            assert_ok(sm86t_plan_create(&plan, &op, NULL, NULL));
            assert_int_equal(has_launch_like(plan, "*tf32*"), is_allowed && x.dtype == SM86T_F32);
            sm86t_plan_free(plan);
        }
    }
    policy.allowed = SM86T_ALLOW_TF32 << 1;
    assert_int_equal(sm86t_plan_create(&plan, &op, NULL, NULL), SM86T_ERROR_UNSUPPORTED);
    assert_non_null(strstr(sm86t_last_error(), "allowed field has 0x2 set"));
}

int main(void)
{
    struct CMUnitTest tests[LENGTH(cases) + 1] = {
        cmocka_unit_test(it_is_never_used_unasked_nor_for_other_types)};
    size_t count = 1;
    for (int i = 0; i < LENGTH(cases); i++)
        if (filter_admits(FILTER_CASE, cases[i].name))
            tests[count++] =
                (struct CMUnitTest){cases[i].name, run_case, .initial_state = (void *)&cases[i]};
    return _cmocka_run_group_tests("tf32", tests, count, NULL, NULL);
}
