/* Shows that the op harness can fail: each test plants a fault that it must report. */
#include "ops/differences.h"
#include "ops/direct.h"
#include "ops/elements.h"
#include "ops/stage.h"

#include <string.h>

static void assert_fault(struct stage *stage, bool passed, const char *words)
{
    assert_false(passed);
    if (!strstr(stage->fault, words))
        fail_msg("wanted \"%s\" in: %s", words, stage->fault);
}

static void rounding_is_to_nearest_even(void **state)
{
    (void)state;
    assert_near(round_to(SM86T_BF16, 1 + 0x1p-8), 1, 0);
    assert_near(round_to(SM86T_BF16, 1 + 0x3p-8), 1 + 0x1p-6, 0);
    assert_near(round_to(SM86T_BF16, 1 + 0x1p-8 + 0x1p-40), 1 + 0x1p-7, 0);
    assert_near(round_to(SM86T_BF16, 0x1.ffp127), INFINITY, 0);
    assert_near(round_to(SM86T_BF16, 0x1.8p-133), 0x1p-132, 0);

    const double f16[][2] = {{1, 0x3c00},  {-2.5, 0xc100}, {65519, 0x7bff},  {65520, 0x7c00},
                             {0x1p-25, 0}, {0x1.8p-24, 2}, {0x1p-14, 0x400}, {1 + 0x3p-11, 0x3c02}};
    for (int i = 0; i < LENGTH(f16); i++) {
        uint16_t bits;
        element_put(&bits, SM86T_F16, 0, f16[i][0]);
        assert_int_equal(bits, f16[i][1]);
        assert_near(element_get(&bits, SM86T_F16, 0), round_to(SM86T_F16, f16[i][0]), 0);
    }
}

static void only_one_rounding_is_admitted(void **state)
{
    (void)state;
    real wanted = nearly(1.003);
    assert_true(real_admits(wanted, SM86T_BF16, 1));
    assert_false(real_admits(wanted, SM86T_BF16, 1 + 0x1p-7));
    assert_false(real_admits(wanted, SM86T_F32, 1.003 + 3 * F32_ULP));
    assert_false(real_admits(wanted, SM86T_F32, NAN));
    assert_false(real_admits(exact(NAN), SM86T_F32, 0));
    assert_false(real_admits(exact(-INFINITY), SM86T_F32, -1e38));
    assert_false(real_admits((real){1, NAN}, SM86T_F32, 1));
}

static void check_tightness(const struct op_rule *rule, const struct op_case *declared)
{
    struct trial trial;
    trial_make(&trial, rule, declared, SM86T_F32, NULL);
    for (int i = 0; i < trial.count; i++) {
        double slack = 0;
        double size = 0;
        for (int64_t j = 0; j < trial.arrays[i].count; j++) {
            real value = trial.arrays[i].values[j];
            slack += value.slack;
            size += isfinite(value.value) ? fabs(value.value) : 0;
        }
        if (!(slack <= 1e-4 * size))
            fail_msg("%s: %s has a relative slack of %g", rule->contract,
                     trial.arrays[i].rule->name, slack / size);
    }
    trial_free(&trial);
}

static void no_tolerance_is_vacuous(void **state)
{
    (void)state;
    for (const struct op_family *const *family = op_families; *family; family++) {
        for (const struct op_case *each = (*family)->cases;
             each < (*family)->cases + (*family)->case_count; each++) {
            const struct op_rule *rule =
                each->effort == THOROUGH ? rule_named(each->contract) : NULL;
            for (; rule; rule = rule_backward(rule))
                check_tightness(rule, each);
        }
    }
}

/* The reference is worked out with the default attributes, and the device is given these. */
static void a_slightly_different_op_is_caught(void **state)
{
    (void)state;
    static const struct op_case cases[] = {
        {"gelu", {8, 32}, .attributes.gelu_form = SM86T_GELU_TANH},
        {"rms_norm", {8, 64}, .attributes.epsilon = 1e-4F},
        {"sdpa", {1, 8, 8, 1, 1, 16}, .attributes.scale = 0.26F},
        {"adamw", {64}, .attributes.beta2 = 0.9991F},
    };
    for (int i = 0; i < 2 * LENGTH(cases); i++) {
        struct op_case plain = cases[i / 2];
        struct trial trial;
        struct stage stage;
        plain.attributes = (sm86t_attributes){0};
        trial_make(&trial, rule_named(plain.contract), &plain, i % 2 ? SM86T_BF16 : SM86T_F32,
                   NULL);
        trial.declared.attributes = cases[i / 2].attributes;
        trial.declared.attributes.size = sizeof(sm86t_attributes);
        assert_fault(&stage, stage_perform(&stage, &trial, this_device), "wanted");
        trial_free(&trial);
    }
}

static void a_changed_byte_is_caught_wherever_it_is(void **state)
{
    (void)state;
    enum {
        X,
        Y,
        WIDTH = 5,
        ROW_BYTES = WIDTH * 2,
        PADDING = 3,
        STRIDE_BYTES = ROW_BYTES + PADDING * 2
    };
    static const struct {
        int block;
        int byte;
        const char *words;
    } faults[] = {
        {Y, STRIDE_BYTES + 4, "y[1][2] is"},
        {Y, -1, "byte -1 from the start of y"},
        {Y, ROW_BYTES, "byte 10 from the start of y"},
        {Y, STRIDE_BYTES + ROW_BYTES, "byte 26 from the start of y"},
        {X, 0, "byte 0 from the start of x"},
        {MOST_OPERANDS, 0, "byte 0 from the start of the workspace"},
    };
    struct trial trial;
    struct stage stage;
    trial_make(&trial, rule_named("copy"), &(struct op_case){"copy", {2, WIDTH}}, SM86T_BF16,
               &(struct variation){.padded = 1 << Y, .padding = PADDING, .spare_rows = 1});
    assert_true(stage_open(&stage, &trial, this_device));
    for (int i = 0; i < LENGTH(faults); i++) {
        const struct block *block = &stage.blocks[faults[i].block];
        assert_true(stage_run(&stage));
        (block->after + block->start)[faults[i].byte] ^= 1;
        assert_fault(&stage, stage_check(&stage), faults[i].words);
    }
    assert_true(stage_run(&stage) && stage_check(&stage));
    stage_close(&stage);
    trial_free(&trial);
}

static void an_unreported_index_is_caught(void **state)
{
    (void)state;
    struct trial trial;
    struct stage stage;
    trial_make(&trial, rule_named("embedding"), &(struct op_case){"embedding", {2, 2, 2}},
               SM86T_F32, NULL);
    trial.bad_index = true;
    assert_fault(&stage, stage_perform(&stage, &trial, this_device), "not reported");
    trial_free(&trial);
}

static double on_the_kink(struct draw draw)
{
    return draw.index ? 1 : 0;
}

static void a_gradient_that_is_not_the_slope_is_caught(void **state)
{
    (void)state;
    char fault[256];
    struct op_case kinked = {"relu", {4, 64}, .given = {{"x", on_the_kink}}};
    assert_false(differences_match_reference(&kinked, fault, sizeof fault));
    assert_non_null(strstr(fault, "d_x misses"));
}

int main(void)
{
    const struct CMUnitTest on_the_host[] = {
        cmocka_unit_test(rounding_is_to_nearest_even),
        cmocka_unit_test(only_one_rounding_is_admitted),
        cmocka_unit_test(no_tolerance_is_vacuous),
        cmocka_unit_test(a_gradient_that_is_not_the_slope_is_caught),
    };
    const struct CMUnitTest on_devices[] = {
        cmocka_unit_test(a_slightly_different_op_is_caught),
        cmocka_unit_test(a_changed_byte_is_caught_wherever_it_is),
        cmocka_unit_test(an_unreported_index_is_caught),
    };
    int failed = cmocka_run_group_tests(on_the_host, NULL, NULL);
    return failed + run_on_each_device(on_devices, LENGTH(on_devices));
}
