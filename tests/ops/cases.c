/* Runs every case of every op family: on each device, in each type and variation, forward and
 * backward. devices.h says how to run only some, or more. */
#include "ops/cases.h"

#include "ops/differences.h"
#include "ops/stage.h"
#include "ops/variations.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANDOM_CASES = 2, /* for each forward op */
    MOST_REPORTS = 6  /* for each case */
};

struct entry {
    struct op_case declared;
    char name[CASE_NAME_BYTES];
    int failures;
};

static struct entry *entries;
static size_t entry_count;
static long trials_run;

static void report(struct entry *entry, const char *device, sm86t_dtype dtype,
                   const char *variation, const char *explanation, const char *fault)
{
    if (entry->failures++ < MOST_REPORTS)
        print_error("SM86TRAIN_TEST_FILTER=%s/%s/%s/%s\n    (%s)\n    %s\n", device, entry->name,
                    sm86t_dtype_name(dtype), variation, explanation, fault);
}

static bool has_a_choice_of_types(const struct op_rule *rule)
{
    for (int i = 0; i < rule_operand_count(rule); i++) {
        if (rule->operands[i].kind <= ANY_INDEX)
            return true;
    }
    return false;
}

enum reach {
    NOWHERE,
    ON_THE_CPU,
    EVERYWHERE
};

/* Each trial on a GPU emits its kernels afresh, and the references of large cases are slow. So an
 * unfiltered run takes a fixed sample, in which the types take turns, and leaves the rest to the
 * sweep. Number 0 is the plain variation. */
static enum reach reach_of(const struct entry *entry, const struct op_rule *rule, sm86t_dtype dtype,
                           const struct variations *variations, int number)
{
    enum effort effort = entry->declared.effort;
    uint64_t seed = seed_of(seed_of(0, entry->name), variations->list[number].name);
    bool has_turn =
        random_between(&seed, SM86T_F32, SM86T_F16) == dtype || !has_a_choice_of_types(rule);
    if (sweep_factor() || filter_is_set() ||
        (number == 0 && (dtype != SM86T_F16 || effort == THOROUGH)))
        return EVERYWHERE;
    if (has_turn && (effort != SAMPLED || number == variations->count - 1))
        return EVERYWHERE;
    return effort == LARGE ? NOWHERE : ON_THE_CPU;
}

static void run_variation(struct entry *entry, const struct op_rule *rule, sm86t_dtype dtype,
                          const struct variation *variation, enum reach reach)
{
    struct trial trial;
    char explanation[512];
    trial_make(&trial, rule, &entry->declared, dtype, variation);
    variation_explain(explanation, sizeof explanation, rule, variation);
    uint64_t previous = 0;
    for (struct test_device *device = test_devices(); device->handle; device++) {
        if (reach == ON_THE_CPU && !device->is_cpu)
            continue;
        struct stage stage;
        if (!stage_perform(&stage, &trial, device))
            report(entry, device->name, dtype, variation->name, explanation, stage.fault);
        else if (device->repeats_previous && stage.digest != previous)
            report(entry, "cpu", dtype, variation->name, explanation,
                   "the bits depend on the threads");
        previous = stage.digest;
        trials_run++;
    }
    trial_free(&trial);
}

static void run_rule(struct entry *entry, const struct op_rule *rule)
{
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_F16; dtype++) {
        if (!filter_admits(FILTER_TYPE, sm86t_dtype_name(dtype)) ||
            (dtype != SM86T_F32 && !has_a_choice_of_types(rule)))
            continue;
        struct variations variations;
        variations_list(&variations, rule, &entry->declared, dtype);
        for (int i = 0; i < variations.count; i++) {
            enum reach reach = reach_of(entry, rule, dtype, &variations, i);
            if (reach != NOWHERE && filter_admits(FILTER_VARIATION, variations.list[i].name))
                run_variation(entry, rule, dtype, &variations.list[i], reach);
        }
    }
}

static void run_differences(struct entry *entry)
{
    static const char name[] = "backward-differences";
    const struct op_case *declared = &entry->declared;
    char fault[2048];
    if (declared->not_smooth || declared->effort == LARGE || !filter_admits(FILTER_TYPE, "f32") ||
        !filter_admits(FILTER_VARIATION, name))
        return;
    if (!differences_match_reference(declared, fault, sizeof fault))
        report(entry, "", SM86T_F32, name, "the reference", fault);
    if (declared->effort != THOROUGH && !sweep_factor())
        return;
    for (struct test_device *device = test_devices(); device->handle; device++) {
        if (!differences_match_device(declared, device, fault, sizeof fault))
            report(entry, device->name, SM86T_F32, name, "the device", fault);
        trials_run++;
    }
}

static void run_case(void **state)
{
    struct entry *entry = *state;
    const struct op_rule *forward = rule_named(entry->declared.contract);
    const struct op_rule *backward = rule_backward(forward);
    run_rule(entry, forward);
    if (backward) {
        run_rule(entry, backward);
        run_differences(entry);
    }
    if (entry->failures)
        fail_msg("%d trials failed", entry->failures);
}

static void add_entry(const struct op_case *declared)
{
    struct entry entry = {*declared};
    case_name(entry.name, declared);
    if (!filter_admits(FILTER_CASE, entry.name))
        return;
    struct entry *grown = realloc(entries, (entry_count + 1) * sizeof *entries);
    if (!grown)
        abort();
    entries = grown;
    entries[entry_count++] = entry;
}

/* Half of the sizes are multiples of 8, which is where the vector paths are. */
static void add_random_entries(const struct op_family *family, const struct op_rule *rule)
{
    uint64_t seed = seed_of(0, rule->contract);
    for (int i = 0; i < RANDOM_CASES * (sweep_factor() ? sweep_factor() : 1); i++) {
        struct op_case drawn = {rule->contract, .note = "random"};
        for (int axis = 0; family->letters[axis]; axis++) {
            int64_t size = random_between(&seed, 1, family->largest_random[axis]);
            drawn.sizes[axis] = size > 8 && random_bits(&seed) & 1 ? size / 8 * 8 : size;
        }
        if (family->finish_random)
            family->finish_random(&drawn, &seed);
        add_entry(&drawn);
    }
}

int cases_run(int share, int shares)
{
    for (const struct op_family *const *family = op_families; *family; family++) {
        for (int i = 0; i < (*family)->case_count; i++)
            add_entry(&(*family)->cases[i]);
        for (int i = 0; i < (*family)->rule_count; i++) {
            const struct op_rule *rule = &(*family)->rules[i];
            if (!rule_has_forward(rule) && *rule->operands[0].shape)
                add_random_entries(*family, rule);
        }
    }
    struct CMUnitTest *tests = calloc(entry_count + 1, sizeof *tests);
    size_t count = 0;
    for (size_t i = (size_t)share; i < entry_count; i += (size_t)shares)
        tests[count++] =
            (struct CMUnitTest){entries[i].name, run_case, .initial_state = &entries[i]};
    int failed = _cmocka_run_group_tests("ops", tests, count, NULL, NULL);
    printf("%ld trials of %zu cases\n", trials_run, count);
    free(tests);
    free(entries);
    return failed || !trials_run;
}
