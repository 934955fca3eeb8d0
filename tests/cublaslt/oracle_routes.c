/* Products through the cuBLASLt stand-in on the emulator: every epilogue and every refusal, against
 * the op tests' references. */
#include "cublaslt/use.h"
#include "ops/stage.h"
#include "runtime/cublaslt.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TEXT_BYTES = 4096
};

static sm86t_device_info info_of(const struct test_device *device)
{
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_device_describe(device->handle, &info));
    return info;
}

static struct test_device open_emulator(const char *refusal)
{
    stand_in_use();
    setenv("STAND_IN_REFUSAL", refusal, 1);
    *stand_in_broken_rule = NULL;
    struct test_device device = {"emu"};
    assert_ok(sm86t_device_open(&device.handle, "emu", NULL));
    device.target = info_of(&device).target;
    return device;
}

/* An op, how it is varied, and what must come of it. */
struct route {
    const char *contract; /* its sizes are rows, N and K */
    struct op_case declared;
    const char *epilogues; /* of its cuBLASLt steps, in order */
    const char *reason;    /* part of why some candidate was declined */
    const char *skipped;   /* these three are names of operands */
    const char *accumulated;
    const char *retyped;
    struct variation variation;
    bool falls_back_running; /* on these rows alone, so not every step is taken */
};

static uint32_t operands_named(const struct op_rule *rule, const char *names)
{
    uint32_t set = 0;
    for (int i = 0; names && i < rule_operand_count(rule); i++) {
        char padded[TEXT_BYTES];
        char word[TEXT_BYTES];
        snprintf(padded, sizeof padded, " %s ", names);
        snprintf(word, sizeof word, " %s ", rule->operands[i].name);
        set |= (uint32_t)(strstr(padded, word) != NULL) << i;
    }
    return set;
}

/* Writes the plan's cuBLASLt steps and its reasons as text, and counts the steps. */
static uint64_t account_for(const sm86t_plan *plan, char *epilogues, char *reasons)
{
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    uint64_t count = 0;
    assert_ok(sm86t_plan_describe(plan, &info));
    for (uint32_t i = 0; i < info.step_count; i++) {
        sm86t_step step = SM86T_INIT(sm86t_step);
        assert_ok(sm86t_plan_step(plan, i, &step));
        size_t used = strlen(epilogues);
        if (step.backend == SM86T_BACKEND_CUBLASLT)
            snprintf(epilogues + used, TEXT_BYTES - used, "%s%s", count++ ? " " : "", step.name);
    }
    for (uint32_t i = 0; i < info.declined_count; i++) {
        sm86t_declined declined = SM86T_INIT(sm86t_declined);
        assert_ok(sm86t_plan_declined(plan, i, &declined));
        size_t used = strlen(reasons);
        snprintf(reasons + used, TEXT_BYTES - used, "%s; ", declined.reason);
    }
    return count;
}

static bool takes_route(struct test_device *device, struct route route, sm86t_dtype dtype)
{
    const struct op_rule *rule = rule_named(route.contract);
    route.declared.contract = route.contract;
    route.variation.skipped = operands_named(rule, route.skipped);
    route.variation.accumulated = operands_named(rule, route.accumulated);
    route.variation.retyped = operands_named(rule, route.retyped);
    struct trial trial;
    struct stage stage;
    char epilogues[TEXT_BYTES] = "";
    char reasons[TEXT_BYTES] = "";
    trial_make(&trial, rule, &route.declared, dtype, &route.variation);
    uint64_t before = info_of(device).cublaslt_calls;
    bool good = stage_open(&stage, &trial, device) && stage_run(&stage) && stage_check(&stage);
    uint64_t steps = stage.plan ? account_for(stage.plan, epilogues, reasons) : 0;
    uint64_t calls = info_of(device).cublaslt_calls - before;
    good = good && !*stand_in_broken_rule && strcmp(epilogues, route.epilogues) == 0 &&
           (!route.reason || strstr(reasons, route.reason)) &&
           (route.falls_back_running || calls == steps);
    if (!good)
        print_error(
            "%s in %s should take \"%s\", and took \"%s\" in %d calls\n    %s\n    declined: %s\n",
            route.contract, sm86t_dtype_name(dtype), route.epilogues, epilogues, (int)calls,
            stage.fault, reasons);
    stage_close(&stage);
    trial_free(&trial);
    *stand_in_broken_rule = NULL;
    return good;
}

/* clang-format off */
#define SIZES {7, 24, 40}
#define MASKABLE {7, 24, 128}
#define BIASED .given = {{"bias"}}
#define RELU .attributes.activation = SM86T_ACTIVATION_RELU
#define SILU .attributes.activation = SM86T_ACTIVATION_SILU
#define GELU(form) .attributes = {.activation = SM86T_ACTIVATION_GELU, .gelu_form = SM86T_GELU_##form}
#define FORWARD "linear_activation"
#define BACKWARD "activation_linear_backward"

static const struct route epilogue_routes[] = {
    {"matmul_nt", {.sizes = SIZES}, "DEFAULT"},
    {"matmul_nt", {.sizes = {5, 13, 19}}, "DEFAULT", .accumulated = "y"},
    {"linear", {.sizes = SIZES}, "BIAS"},
    {"linear", {.sizes = {5, 13, 19}}, "BIAS", .accumulated = "y"},
    {"matmul_nt_backward", {.sizes = SIZES}, "DEFAULT DEFAULT", .accumulated = "d_x d_weight"},
    {"linear_backward", {.sizes = SIZES}, "DEFAULT BGRADB"},
    {"linear_backward", {.sizes = {5, 13, 19}}, "BGRADB", .skipped = "d_x", .accumulated = "d_weight"},
    {FORWARD, {.sizes = SIZES, RELU}, "RELU", .skipped = "pre"},
    {FORWARD, {.sizes = SIZES, RELU, BIASED}, "RELU_BIAS", .skipped = "pre"},
    {FORWARD, {.sizes = SIZES, GELU(TANH)}, "GELU", .skipped = "pre"},
    {FORWARD, {.sizes = SIZES, GELU(TANH), BIASED}, "GELU_BIAS", .skipped = "pre"},
    {FORWARD, {.sizes = SIZES, GELU(TANH)}, "GELU_AUX"},
    {FORWARD, {.sizes = SIZES, GELU(TANH), BIASED}, "GELU_AUX_BIAS"},
    {BACKWARD, {.sizes = SIZES, GELU(TANH)}, "DGELU BGRADB"},
    {BACKWARD, {.sizes = MASKABLE, RELU}, "DRELU DEFAULT", .skipped = "d_bias"},
};

/* In bf16, a retyped operand is f32. */
static const struct route detours[] = {
    {FORWARD, {.sizes = SIZES, GELU(ERF), BIASED}, "BIAS", "not the erf form"},
    {FORWARD, {.sizes = SIZES, SILU}, "DEFAULT", "no SiLU", .skipped = "pre"},
    {BACKWARD, {.sizes = SIZES, GELU(ERF)}, "DEFAULT BGRADB", "not the erf form"},
    {BACKWARD, {.sizes = SIZES, SILU}, "DEFAULT BGRADB", "no SiLU"},
    {FORWARD, {.sizes = SIZES, RELU}, "DEFAULT", "saves a mask"},
    {FORWARD, {.sizes = {7, 13, 40}, GELU(TANH)}, "DEFAULT", "multiple of 8"},
    {BACKWARD, {.sizes = SIZES, RELU}, "DEFAULT BGRADB", "multiple of 128"},
    {BACKWARD, {.sizes = SIZES, GELU(TANH)}, "DEFAULT BGRADB", "what it adds to", .accumulated = "d_pre"},
    {"linear", {.sizes = SIZES}, "DEFAULT", "type of its result", .retyped = "bias"},
    {"linear", {.sizes = SIZES}, "DEFAULT", "type of its result", .accumulated = "y", .retyped = "bias"},
    {"linear", {.sizes = SIZES}, "BIAS", .retyped = "bias y"},
    {"linear_backward", {.sizes = SIZES}, "DEFAULT BGRADB", .retyped = "d_weight d_bias"},
    {"linear_backward", {.sizes = SIZES}, "DEFAULT DEFAULT", "cannot add to one", .accumulated = "d_bias"},
    {"linear_backward", {.sizes = SIZES}, "", "no product", .skipped = "d_x d_weight"},
    {"matmul_nt", {.sizes = SIZES}, "", "row stride", .variation = {.repeated = 1}},
    {"matmul_nt", {.sizes = {7, 24, 0}}, "", "empty"},
    {"linear_backward", {.sizes = {1, 24, 40}}, "DEFAULT BGRADB", .variation = {.spare_rows = 6}, .falls_back_running = true},
    {"linear_backward", {.sizes = SIZES}, "DEFAULT BGRADB", .variation = {.no_rows = true, .spare_rows = 6}, .falls_back_running = true},
    {BACKWARD, {.sizes = MASKABLE, RELU}, "DRELU BGRADB", .variation = {.no_rows = true, .spare_rows = 6}, .falls_back_running = true},
};
/* clang-format on */

static void every_epilogue_is_right_in_every_type_and_layout(void **state)
{
    (void)state;
    static const struct {
        sm86t_dtype dtype;
        struct variation variation;
    } ways[] = {
        {SM86T_F32},
        {SM86T_BF16},
        {SM86T_F16},
        {SM86T_F32, {.misaligned = UINT32_MAX}},
        {SM86T_BF16, {.misaligned = UINT32_MAX, .spare_rows = 5}},
        {SM86T_F16, {.padded = 1, .padding = 3, .split_rows = true}},
    };
    struct test_device device = open_emulator("");
    int failures = 0;
    for (int i = 0; i < LENGTH(epilogue_routes); i++) {
        for (int way = 0; way < LENGTH(ways); way++) {
            struct route route = epilogue_routes[i];
            route.variation = ways[way].variation;
            failures += !takes_route(&device, route, ways[way].dtype);
        }
    }
    sm86t_device_free(device.handle);
    assert_int_equal(failures, 0);
}

static void what_an_epilogue_cannot_do_goes_another_way(void **state)
{
    (void)state;
    struct test_device device = open_emulator("");
    int failures = 0;
    for (int i = 0; i < LENGTH(detours); i++)
        failures += !takes_route(&device, detours[i], SM86T_BF16);
    sm86t_device_free(device.handle);
    assert_int_equal(failures, 0);
}

static void every_refusal_falls_back_and_says_why(void **state)
{
    (void)state;
    static const struct {
        const char *way;
        const char *reason;
    } refusals[] = {
        {"version", "version 11.7"},
        {"create", "cublasLtCreate gave status 1"},
        {"heuristic", "heuristic gave status 15"},
        {"none", "found no algorithm"},
        {"state", "has status 8"},
        {"workspace", "bytes of workspace"},
        {"matmul", "refused it when it ran"},
        {"epilogues", "heuristic gave status 15"},
    };
    /* Each has the steps that are left when only epilogues are refused. */
    static const struct route routes[] = {
        {"linear", {.sizes = SIZES}, "DEFAULT", .accumulated = "y"},
        {"linear_backward", {.sizes = SIZES}, "DEFAULT DEFAULT", .accumulated = "d_x d_weight"},
        {FORWARD, {.sizes = SIZES, GELU(TANH), BIASED}, "DEFAULT"},
        {BACKWARD, {.sizes = MASKABLE, RELU}, "DEFAULT DEFAULT"},
    };
    int failures = 0;
    for (int i = 0; i < LENGTH(refusals); i++) {
        struct test_device device = open_emulator(refusals[i].way);
        for (int j = 0; j < LENGTH(routes); j++) {
            struct route route = routes[j];
            route.reason = refusals[i].reason;
            route.epilogues = strcmp(refusals[i].way, "epilogues") == 0 ? route.epilogues : "";
            failures += !takes_route(&device, route, SM86T_BF16);
        }
        sm86t_device_free(device.handle);
    }
    assert_int_equal(failures, 0);
}

static void the_stand_in_catches_a_wrong_description(void **state)
{
    (void)state;
    const struct lt_product good = {
        .m = 24,
        .n = 7,
        .k = 40,
        .transpose_a = true,
        .input_type = SM86T_F32,
        .output_type = SM86T_F32,
        .epilogue = LT_GELU_AUX,
        .leading = {40, 40, 24, 0, 24},
        .alignment = {16, 16, 16, 0, 16},
    };
    struct lt_product bad[] = {good, good, good, good, good};
    bad[0].leading[LT_A] = 24;
    bad[1].leading[LT_AUX] = 28;
    bad[2].output_type = SM86T_BF16;
    bad[3].alignment[LT_BIAS_VECTOR] = 16;
    bad[4].epilogue = LT_GELU;
    struct test_device device = open_emulator("");
    struct lt_algorithm algorithm;
    assert_ok(lt_choose(device.handle, &good, &algorithm));
    for (int i = 0; i < LENGTH(bad); i++)
        assert_refused(lt_choose(device.handle, &bad[i], &algorithm), SM86T_ERROR_UNSUPPORTED,
                       "status 7");
    sm86t_device_free(device.handle);
}

/* The gate's steps are captured and replayed. */
static void the_gate_passes_with_it(void **state)
{
    (void)state;
    stand_in_use();
    int status;
    char *output =
        run_command(&status, "STAND_IN_REFUSAL= build/bin/train_qwen2_tiny --gate --device emu");
    if (status != 0 || !strstr(output, "cuBLASLt calls") || strstr(output, "rule is broken"))
        fail_msg("it exited with %d:\n%s", status, output);
    free(output);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_epilogue_is_right_in_every_type_and_layout),
        cmocka_unit_test(what_an_epilogue_cannot_do_goes_another_way),
        cmocka_unit_test(every_refusal_falls_back_and_says_why),
        cmocka_unit_test(the_stand_in_catches_a_wrong_description),
        cmocka_unit_test(the_gate_passes_with_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
