/* Every op, with values at the ends of the range in each of its float inputs in turn. What is not
 * finite must reach the results that depend on it and no others, and what is merely large or small
 * must give what FP32 arithmetic does. A plain run takes each case in one type, and a sweep in all
 * three. */
#include "ops/stage.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_STAGES = 8
};

static const struct extreme {
    const char *name;
    double value;
    double in_f16;
    enum {
        PLANTED,     /* in one or two elements */
        AT_THE_EDGE, /* likewise, but only where the order of the steps cannot decide an overflow */
        SCALES       /* every element */
    } use;
} extremes[] = {
    {"nan", NAN, NAN},
    {"infinity", INFINITY, INFINITY},
    {"minus-infinity", -INFINITY, -INFINITY},
    {"huge", 1e30, 6e4},
    {"minus-huge", -1e30, -6e4},
    {"greatest", 3.3e38, 65504, AT_THE_EDGE},
    {"least", -3.3e38, -65504, AT_THE_EDGE},
    {"log-of-greatest", 88.5, 11},
    {"all-huge", 1e30, 1e4, SCALES},
    {"all-large", 1e3, 1e2, SCALES},
    {"all-tiny", 1e-30, 1e-6, SCALES},
    {"all-zero", 0, 0, SCALES},
};

/* These may subtract an infinity from itself, or multiply it by 0, where the reference does not. */
static const char blurring_ops[] =
    " layer_norm add_layer_norm layer_norm_backward rms_norm_backward binary_cross_entropy"
    " cross_entropy_backward sdpa_backward rope_sdpa_backward adamw ";

/* Besides the thorough cases: those with kernels or rules of their own. */
static const char other_cases[] =
    " softmax-3x5x24-columns sdpa-2x7x19x2x1x16-bool-mask linear_activation-9x16x8-relu"
    " activation_linear_backward-9x16x8-relu softmax-2x9x5-no-key softmax-2x4x7-masked-columns"
    " rope-2x7x2x16x5-out-of-range rope_sdpa-1x7x1x1x32-out-of-range ";

static int failures;
static long trials_run;

static bool is_among(const char *words, const char *word)
{
    char spaced[CASE_NAME_BYTES + 2];
    snprintf(spaced, sizeof spaced, " %s ", word);
    return strstr(words, spaced) != NULL;
}

static bool takes(const struct trial *trial, const struct array *array,
                  const struct extreme *extreme)
{
    const char *name = array->rule->name;
    unsigned traits = array->rule->traits;
    if (!array->present || !array->count || array->dtype > SM86T_F16 || traits & SAVED ||
        (traits & (OUT | UPDATED)) == OUT)
        return false;
    if (extreme->use == AT_THE_EDGE)
        return is_among(" logits mask ", name) ||
               (!rule_has_forward(trial->rule) && is_among(" x a b bias gate gradient ", name));
    bool has_angles = strcmp(name, "table") == 0 && array->rule->kind == ONLY_F32;
    return !has_angles || !isfinite(extreme->value) || fabs(extreme->value) < 1;
}

/* The last element is the one that a kernel may repeat to fill a tile. */
static void make_extreme(struct array *array, const struct extreme *extreme)
{
    double value = array->dtype == SM86T_F16 ? extreme->in_f16 : extreme->value;
    for (int64_t i = 0; i < array->count; i++) {
        if (extreme->use == SCALES && isfinite(array->before[i]))
            array_set(array, i, value * array->before[i]);
        if (extreme->use != SCALES && (i == array->count / 3 || i == array->count - 1))
            array_set(array, i, value);
    }
}

static void report(const struct stage *stage, const char *variation)
{
    char name[CASE_NAME_BYTES];
    case_name(name, &stage->trial->declared);
    print_error("SM86TRAIN_TEST_FILTER=%s/%s/%s/%s\n    %s\n", stage->device->name, name,
                sm86t_dtype_name(stage->trial->dtype), variation, stage->fault);
    failures++;
}

static void run_extreme(struct stage *stages, const struct trial *plain, int operand,
                        const struct extreme *extreme)
{
    char name[96];
    snprintf(name, sizeof name, "%s%s-%s", rule_has_forward(plain->rule) ? "backward-" : "",
             extreme->name, plain->arrays[operand].rule->name);
    if (!filter_admits(FILTER_VARIATION, name))
        return;
    struct trial trial;
    trial_draw(&trial, plain->rule, &plain->declared, plain->dtype, NULL);
    make_extreme(&trial.arrays[operand], extreme);
    trial.blurs_infinity = isinf(extreme->value) && is_among(blurring_ops, plain->rule->contract);
    trial_save_forward(&trial, true);
    trial_solve(&trial);
    for (struct stage *stage = stages; stage->device; stage++) {
        stage_load(stage, &trial);
        if (!stage_run(stage) || !stage_check(stage))
            report(stage, name);
        trials_run++;
    }
    trial_free(&trial);
}

/* Each device plans the op once, for all the values. */
static void run_rule(const struct op_rule *rule, const struct op_case *declared, sm86t_dtype dtype)
{
    static struct stage stages[MOST_STAGES + 1];
    struct trial plain;
    trial_make(&plain, rule, declared, dtype, NULL);
    struct stage *stage = stages;
    for (struct test_device *device = test_devices(); device->handle; device++) {
        if (!device->repeats_previous && !stage_open(stage++, &plain, device))
            fail_msg("%s", stage[-1].fault);
    }
    stage->device = NULL;
    for (int operand = 0; operand < plain.count; operand++) {
        for (int i = 0; i < LENGTH(extremes); i++) {
            if (takes(&plain, &plain.arrays[operand], &extremes[i]))
                run_extreme(stages, &plain, operand, &extremes[i]);
        }
    }
    for (stage = stages; stage->device; stage++)
        stage_close(stage);
    trial_free(&plain);
}

static void run_case(const struct op_case *declared)
{
    char name[CASE_NAME_BYTES];
    case_name(name, declared);
    bool takes_all = sweep_factor() || filter_is_set();
    if (!(declared->effort == THOROUGH || is_among(other_cases, name)) ||
        !filter_admits(FILTER_CASE, name))
        return;
    uint64_t seed = seed_of(0, name);
    int64_t turn = random_between(&seed, SM86T_F32, SM86T_F16);
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_F16; dtype++) {
        if (takes_all ? !filter_admits(FILTER_TYPE, sm86t_dtype_name(dtype)) : dtype != turn)
            continue;
        for (const struct op_rule *rule = rule_named(declared->contract); rule;
             rule = rule_backward(rule))
            run_rule(rule, declared, dtype);
    }
}

static void every_op_takes_extreme_values(void **state)
{
    (void)state;
    for (const struct op_family *const *family = op_families; *family; family++) {
        for (int i = 0; i < (*family)->case_count; i++)
            run_case(&(*family)->cases[i]);
    }
    print_message("%ld trials\n", trials_run);
    assert_true(trials_run > 0);
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_op_takes_extreme_values)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
