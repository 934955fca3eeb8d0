/* Reaches every tile and pipeline of the products and of attention, on the emulator. The large
 * tiles are for problems that fill a card, so those cases are planned for a card with one SM.
 * No launch may meet a bank conflict. A sweep adds f16, and more variations. */
#include "ops/stage.h"
#include "ops/variations.h"

#include <sm86train/emu.h>

#include <fnmatch.h>

enum {
    MOST_EXPECTED = 4,
    ONE_SM = 1,
    MANY_SMS = 82,
    FAST = 4096
};

struct tile_case {
    const char *name;
    uint32_t multiprocessors;
    const char *expected[MOST_EXPECTED]; /* shell patterns, each met by a variant of each type */
    struct op_case declared;
    uint32_t tensor_rate; /* a high one leaves L2 the limit, and so favours large tiles */
    bool is_for_halves;   /* f32 has no such tile */
    bool is_for_f32;
};

static double mostly_seen(struct draw draw)
{
    return random_bits(draw.seed) % 4 != 0;
}

#define QKV_BIASES .given = {{"q_bias"}, {"k_bias"}, {"v_bias"}}
#define END .attributes.causal = SM86T_CAUSAL_END
#define START .attributes.causal = SM86T_CAUSAL_START

/* clang-format off */
static const struct tile_case cases[] = {
    {"largest-tile", ONE_SM, {"*-nt-*-128x128x*", "*-nn-*-128x128x*", "*-tn-*-128x128x*"},
     {"linear", {241, 120, 112}, LARGE}, FAST, .is_for_halves = true},
    {"largest-tile-shallow", ONE_SM, {"*-nt-*-128x128x*"}, {"linear", {128, 248, 24}, LARGE}, FAST, .is_for_halves = true},
    {"middle-tile", ONE_SM, {"*-nn-*-128x64x*", "*-tn-*-128x64x*"},
     {"matmul_nt", {121, 120, 56}, LARGE}, FAST},
    {"middle-tile-forward", ONE_SM, {"*-nt-*-128x64x*"}, {"linear", {121, 184, 40}, LARGE}, FAST},
    {"two-stages", ONE_SM, {"*-nt-*-128x64x32-s2-*", "*-nn-*-128x64x32-s2-*"},
     {"linear", {121, 184, 168}, LARGE}, .is_for_halves = true},
    {"two-stages-tall", ONE_SM, {"*-tn-*-128x64x32-s2-*"},
     {"linear", {170, 120, 184}, LARGE}, .is_for_halves = true},
    {"wide-tile", ONE_SM, {"*-nt-*-64x128x*", "*-nn-*-64x128x*"},
     {"linear", {57, 120, 112}, LARGE}, FAST, .is_for_halves = true},
    {"square-tile", MANY_SMS, {"*-nt-*-64x64x32-s3-*", "*-nn-*-64x64x32-s3-*", "*-tn-*-64x64x32-s3-*"},
     {"linear", {121, 120, 136}, LARGE}, .is_for_halves = true},
    {"short-last-band", MANY_SMS, {"*-nt-*-64x*"}, {"matmul_nt", {1450, 72, 8}, LARGE}},
    {"many-bands", MANY_SMS, {"*-nt-*-64x16x16-*"}, {"matmul_nt", {700, 8, 8}, LARGE}},
    {"shared-depth", MANY_SMS, {"*-nn2-*-32x32x*-s3-*"},
     {"gate_up_backward", {20, 264, 40}, LARGE}},
    {"shared-depth-forward", MANY_SMS, {"*-nt-*-32x32x*-s3-*"}, {"linear", {35, 40, 520}, LARGE}},
    {"shared-depth-tall", MANY_SMS, {"*-tn-*-32x32x*-s3-*-sums-*"}, {"linear", {300, 40, 24}, LARGE}},
    {"cut-depth", MANY_SMS, {"*-nt-*-to-parts-*", "*-nt-*-parts-with-*"},
     {"linear", {19, 21, 3001}, LARGE}},
    {"cut-group", MANY_SMS, {"*-tn3-*-to-parts-sums-*"},
     {"qkv_projection", {3001, 7, 0, 5, 3}, LARGE, QKV_BIASES}},
    {"cut-joined-depths", MANY_SMS, {"*-nn3-*-to-parts-*"},
     {"qkv_projection", {3, 3001, 700, 5, 3}, LARGE}},
    {"cut-far-past-row-sums", MANY_SMS, {"*-tn-*-to-parts-v1", "*-column-sum-*"},
     {"linear", {9001, 3, 2}, LARGE}},
    {"cut-with-epilogue", MANY_SMS, {"*-nn-*-parts-swiglu-backward-*"},
     {"swiglu_linear_backward", {19, 3001, 5}, LARGE}},
    {"large-group", ONE_SM, {"*-nt3-*-128x*", "*-nn3-*-128x*", "*-tn3-*-128x*-sums-*"},
     {"qkv_projection", {121, 120, 104, 112, 104}, LARGE, QKV_BIASES}, FAST},
    {"large-pair", ONE_SM, {"*-nt-*-128x[63][42]x*-swiglu-*"},
     {"gated_linear", {121, 120, 40}, LARGE, .given = {{"up_bias"}}}},
    {"large-folded", ONE_SM, {"*-nn-*-128x*-swiglu-backward-*"},
     {"swiglu_linear_backward", {121, 104, 120}, LARGE}, FAST},
    {"large-experts", ONE_SM, {"*-nt-groups-*-128x*", "*-nn-groups-*-128x*", "*-tn-groups-*-128x*"},
     {"grouped_matmul_nt", {250, 3, 80, 56}, LARGE}, FAST},
    {"experts-that-share-depth", MANY_SMS, {"*-nt-groups-*-32x32x*"},
     {"grouped_matmul_nt", {35, 3, 40, 520}, LARGE}},
    {"narrow-copies", MANY_SMS, {"*-nt-*-a[48]-*"}, {"linear", {70, 66, 134}, LARGE}},
    {"element-copies", MANY_SMS, {"*-nt-*-a[24]-*-s[23]-*"}, {"matmul_nt", {40, 67, 197}, LARGE}},
    {"two-rows-a-warp", ONE_SM, {"*-forward-*-16-4x32x*"},
     {"sdpa", {1, 260, 270, 1, 1, 16}, LARGE, END}, .is_for_f32 = true},
    {"two-rows-a-warp-masked", ONE_SM, {"*-forward-*-64-4x32x*"},
     {"sdpa", {2, 131, 40, 1, 1, 64}, LARGE, .given = {{"mask", mostly_seen, "B1QK", ONLY_BOOL}}},
     .is_for_f32 = true},
    {"whole-groups", ONE_SM, {"*-keys-*-causal-to-[bf]*"},
     {"sdpa", {1, 260, 70, 3, 1, 8}, LARGE, START}},
    {"split-groups", MANY_SMS, {"*-keys-*-parts-*", "*-groups-*"},
     {"sdpa", {2, 130, 21, 10, 2, 6}, LARGE, END}},
    {"split-groups-wide", MANY_SMS, {"*-groups-*-none-v1", "*-groups-*-to-none-*"},
     {"sdpa", {1, 64, 3, 9, 1, 136}, LARGE}},
    {"teams", ONE_SM, {"*-keys-*-teams-*"}, {"sdpa", {1, 90, 90, 3, 1, 24}, LARGE, END,
     .given = {{"mask", mostly_seen, "1HQK", ONLY_BOOL}}}, .is_for_halves = true},
    {"teams-of-one-head", MANY_SMS, {"*-keys-*-128-*-teams-*"},
     {"sdpa", {1, 257, 19, 1, 1, 128}, LARGE}, .is_for_halves = true},
    {"teams-with-rope", ONE_SM, {"*-keys-*-teams-*-rope-*"},
     {"rope_sdpa", {1, 130, 2, 1, 32}, LARGE, END, .given = {{"documents"}, {"positions"}}},
     .is_for_halves = true},
    {"head-of-48", MANY_SMS, {"*-forward-*-48-*-s2-*"}, {"sdpa", {1, 70, 70, 1, 1, 48}, LARGE}},
    {"head-of-250", MANY_SMS, {"*-keys-*-250-*"}, {"sdpa", {1, 40, 40, 1, 1, 250}, LARGE, END}},
};
/* clang-format on */

/* A bit for each expected pattern that a launch of the plan meets. */
static unsigned patterns_met(const struct tile_case *tile_case, const sm86t_plan *plan)
{
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    assert_ok(sm86t_plan_describe(plan, &info));
    unsigned met = 0;
    for (uint32_t launch = 0; launch < info.launch_count; launch++) {
        sm86t_plan_result result = SM86T_INIT(sm86t_plan_result);
        assert_ok(sm86t_plan_manifest(plan, launch, &result));
        for (int i = 0; i < MOST_EXPECTED && tile_case->expected[i]; i++)
            if (fnmatch(tile_case->expected[i], result.manifest->variant->name, 0) == 0)
                met |= 1U << i;
    }
    return met;
}

static void assert_no_bank_conflicts(void)
{
    sm86emu_counters counters;
    sm86emu_read_counters(&counters);
    assert_int_equal(counters.bank_conflicts, 0);
}

static unsigned run_rule(const struct tile_case *tile_case, const struct op_rule *rule,
                         sm86t_dtype dtype, struct test_device *device)
{
    if (!rule)
        return 0;
    struct variations variations;
    variations_list(&variations, rule, &tile_case->declared, dtype);
    unsigned met = 0;
    int count = sweep_factor() || dtype == SM86T_BF16 ? variations.count : 1;
    for (int i = 0; i < count; i++) {
        sm86emu_reset_counters();
        struct trial trial;
        struct stage stage;
        trial_make(&trial, rule, &tile_case->declared, dtype, &variations.list[i]);
        if (!stage_open(&stage, &trial, device) || !stage_run(&stage) || !stage_check(&stage))
            fail_msg("%s, %s: %s", sm86t_dtype_name(dtype), variations.list[i].name, stage.fault);
        if (i == 0)
            met = patterns_met(tile_case, stage.plan);
        assert_no_bank_conflicts();
        stage_close(&stage);
        trial_free(&trial);
    }
    return met;
}

static void run_case(void **state)
{
    const struct tile_case *tile_case = *state;
    struct test_device *device = test_device_emulator();
    sm86t_target target = *device->target;
    target.multiprocessors = tile_case->multiprocessors;
    target.tensor_rate = tile_case->tensor_rate;
    struct test_device planned_for = *device;
    planned_for.target = &target;

    const struct op_rule *forward = rule_named(tile_case->declared.contract);
    sm86t_dtype first = tile_case->is_for_halves ? SM86T_BF16 : SM86T_F32;
    sm86t_dtype last = sweep_factor() ? SM86T_F16 : SM86T_BF16;
    for (sm86t_dtype dtype = first; dtype <= (tile_case->is_for_f32 ? first : last); dtype++) {
        unsigned met = run_rule(tile_case, forward, dtype, &planned_for);
        met |= run_rule(tile_case, rule_backward(forward), dtype, &planned_for);
        for (int i = 0; i < MOST_EXPECTED && tile_case->expected[i]; i++)
            if (!has(met, i))
                fail_msg("no %s variant is like %s", sm86t_dtype_name(dtype),
                         tile_case->expected[i]);
    }
}

int main(void)
{
    struct CMUnitTest tests[LENGTH(cases)];
    size_t count = 0;
    for (int i = 0; i < LENGTH(cases); i++)
        if (filter_admits(FILTER_CASE, cases[i].name))
            tests[count++] =
                (struct CMUnitTest){cases[i].name, run_case, .initial_state = (void *)&cases[i]};
    return _cmocka_run_group_tests("tiles", tests, count, NULL, NULL);
}
