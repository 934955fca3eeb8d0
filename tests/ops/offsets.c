/* Offsets past 32 bits, and more rows than a grid's y or z can count. */
#include "ops/direct.h"
#include "ops/elements.h"
#include "ops/known_faults.h"
#include "ops/stage.h"

#include <inttypes.h>
#include <string.h>

/* Three rows of bf16, 2^30 elements apart: the last starts at element 2^31 and at byte 2^32. Only a
 * window at the start of each is touched, and the operands lie side by side in the windows. Then
 * the same with a stride that is itself past 32 bits. */
#define FAR_STRIDE (INT64_C(1) << 30)
#define FARTHER_STRIDE (INT64_C(1) << 32)
enum {
    ELEMENT_BYTES = 2,
    FAR_ROWS = 3,
    SLOT_BYTES = 1024,
    GUARD_BYTE = 0x3c,
    GRID_Y_LIMIT = 65535
};

typedef uint8_t windows[FAR_ROWS][MOST_OPERANDS][SLOT_BYTES];

static const struct op_case far_cases[] = {
    {"swiglu", {FAR_ROWS, 24}},
    {"linear", {FAR_ROWS, FAR_ROWS, 16}},
    {"rms_norm", {FAR_ROWS, 24}},
    {"layer_norm", {FAR_ROWS, 13}},
    {"sdpa", {FAR_ROWS, 4, 5, 2, 1, 16}, .given = {{"mask"}}},
    {"sdpa", {1, FAR_ROWS, FAR_ROWS, 1, 1, 16}},
    {"rope", {FAR_ROWS, 2, 2, 16, 2}},
    {"embedding", {FAR_ROWS, 16, FAR_ROWS}},
    {"cross_entropy", {FAR_ROWS, 24}, .attributes = {.has_ignore_label = 1, .ignore_label = 23}},
    {"argmax", {FAR_ROWS, 24}},
    {"top_k", {FAR_ROWS, 24, 2}, .attributes.count = 2},
    {"route_gather", {FAR_ROWS, 1, 16}},
    {"route_combine", {FAR_ROWS, 1, 16}, .given = {{"gates"}}},
    {"grouped_matmul_nt", {FAR_ROWS, FAR_ROWS, 1, 16}},
    {"row_dot", {FAR_ROWS, 24}},
    {"sampled_logits", {FAR_ROWS, 8, 9}},
    {"permute", {FAR_ROWS, 2, 2, 8}, .attributes.permutation = {0, 2, 1, 3}},
    {"add_layer_norm", {FAR_ROWS, 24}},
    {"rope_qk", {FAR_ROWS, 2, 2, 1, 16}},
    {"qkv_projection", {FAR_ROWS, FAR_ROWS, FAR_ROWS, FAR_ROWS, 16}},
    {"gated_linear", {FAR_ROWS, FAR_ROWS, 16}},
    {"swiglu_linear_backward", {FAR_ROWS, FAR_ROWS, 16}},
    {"gate_up_backward", {FAR_ROWS, FAR_ROWS, 16}},
    {"linear_residual", {FAR_ROWS, FAR_ROWS, 16}},
    {"linear_activation", {FAR_ROWS, FAR_ROWS, 16}, .attributes.activation = SM86T_ACTIVATION_SILU},
    {"linear_cross_entropy", {FAR_ROWS, FAR_ROWS, 16}},
    {"dropout", {FAR_ROWS, 24}, .attributes.dropout = 0.5F, .given = {{"random"}}},
    {"mse", {FAR_ROWS, 24}},
    {"mean", {FAR_ROWS, 2, 2, 8}},
    {"concat", {FAR_ROWS, 2, 8, 3, 11}},
    {"softmax", {FAR_ROWS, 1, 24}},
    {"attention_scores", {FAR_ROWS, 4, 5, 2, 1, 8}},
    {"attention_values", {FAR_ROWS, 4, 5, 2, 1, 8}},
    {"rope_sdpa", {FAR_ROWS, 2, 2, 1, 32}, .given = {{"mask"}}},
    {"pack_signs", {FAR_ROWS, 8}},
};

static int64_t elements_in_window(const struct array *array)
{
    return array->rank > 1 && array->dtype == SM86T_BF16 ? array->count / FAR_ROWS : array->count;
}

static void spread_out(sm86t_tensor *tensor, int64_t far_stride)
{
    tensor->flags = SM86T_TENSOR_STRIDED;
    int64_t stride = 1;
    for (uint32_t axis = tensor->rank - 1; axis > 0; axis--) {
        tensor->strides[axis] = stride;
        stride *= tensor->shape[axis];
    }
    tensor->strides[0] = far_stride;
    if (tensor->shape[0] == 1)
        tensor->strides[1] = far_stride;
}

static void run_in_windows(const sm86t_op *op, char *memory, int64_t far_bytes, windows host)
{
    sm86t_device *device = this_device->handle;
    for (int row = 0; row < FAR_ROWS; row++)
        assert_ok(sm86t_device_upload(device, memory + row * far_bytes, host[row], sizeof host[row],
                                      NULL));
    assert_ok(sm86t_call(device, op, NULL));
    for (int row = 0; row < FAR_ROWS; row++)
        assert_ok(sm86t_device_download(device, host[row], memory + row * far_bytes,
                                        sizeof host[row], NULL));
}

static void run_far_apart(const struct op_rule *rule, const struct op_case *declared, char *memory,
                          int64_t far_stride)
{
    static windows host;
    static windows before;
    struct trial trial;
    struct description description;
    memset(host, GUARD_BYTE, sizeof host);
    trial_make(&trial, rule, declared, SM86T_BF16, NULL);
    trial_describe(&trial, &description);
    for (int i = 0; i < trial.count; i++) {
        const struct array *array = &trial.arrays[i];
        int64_t each = elements_in_window(array);
        description.tensors[i].data = memory + i * SLOT_BYTES;
        if (each < array->count)
            spread_out(&description.tensors[i], far_stride);
        for (int64_t j = 0; j < array->count; j++)
            element_put(host[j / each][i], array->dtype, j % each, array->before[j]);
    }
    memcpy(before, host, sizeof before);
    run_in_windows(&description.op, memory, far_stride * ELEMENT_BYTES, host);
    for (int i = 0; i < trial.count; i++) {
        const struct array *array = &trial.arrays[i];
        int64_t each = elements_in_window(array);
        for (int64_t j = 0; array->present && j < array->count; j++) {
            double got = element_get(host[j / each][i], array->dtype, j % each);
            if (!real_admits(array->values[j], array->dtype, got))
                fail_msg("%s: %s[%" PRId64 "] is %g, wanted %g", rule->contract, array->rule->name,
                         j, got, array->values[j].value);
            element_put(host[j / each][i], array->dtype, j % each, array->before[j]);
        }
    }
    if (memcmp(before, host, sizeof before) != 0)
        fail_msg("%s wrote beside its outputs", rule->contract);
    trial_free(&trial);
}

static void run_cases_apart(int64_t far_stride)
{
    void *memory;
    assert_ok(sm86t_device_allocate(this_device->handle, &memory,
                                    (FAR_ROWS - 1) * far_stride * ELEMENT_BYTES + sizeof(windows)));
    for (int i = 0; i < LENGTH(far_cases); i++) {
        const struct op_rule *rule = rule_named(far_cases[i].contract);
        for (; rule; rule = rule_backward(rule))
            run_far_apart(rule, &far_cases[i], memory, far_stride);
    }
    sm86t_device_release(this_device->handle, memory);
}

static void rows_may_start_past_32_bits(void **state)
{
    (void)state;
    run_cases_apart(FAR_STRIDE);
}

/* It takes 16 GiB of address space, which costs the emulator nothing and which a card may lack. */
static void a_stride_may_be_past_32_bits(void **state)
{
    (void)state;
    if (strcmp(this_device->name, "emu") == 0)
        run_cases_apart(FARTHER_STRIDE);
    else
        skip();
}

/* Only planned: the operands would take hundreds of gigabytes. */
static void check_grids(const struct op_rule *rule, const struct op_case *declared,
                        sm86t_dtype dtype, int spare_rows)
{
    struct trial trial;
    struct description description;
    sm86t_plan *plan;
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    trial_draw(&trial, rule, declared, dtype, &(struct variation){.spare_rows = spare_rows});
    trial_describe(&trial, &description);
    assert_ok(sm86t_plan_create(&plan, &description.op, this_device->target, NULL));
    assert_ok(sm86t_plan_describe(plan, &info));
    assert_int_equal(info.rows, spare_rows + declared->sizes[0]);
    for (uint32_t launch = 0; launch < info.launch_count; launch++) {
        sm86t_plan_result result = SM86T_INIT(sm86t_plan_result);
        assert_ok(sm86t_plan_manifest(plan, launch, &result));
        assert_in_range(result.manifest->grid[0], 1, INT32_MAX);
        assert_in_range(result.manifest->grid[1], 1, GRID_Y_LIMIT);
        assert_in_range(result.manifest->grid[2], 1, GRID_Y_LIMIT);
    }
    sm86t_plan_free(plan);
    trial_free(&trial);
}

static void a_hundred_million_rows_fit_the_grid(void **state)
{
    (void)state;
    for (int i = 0; i < LENGTH(far_cases); i++) {
        for (const struct op_rule *rule = rule_named(far_cases[i].contract); rule;
             rule = rule_backward(rule)) {
            check_grids(rule, &far_cases[i], SM86T_F32, 100000000);
            check_grids(rule, &far_cases[i], SM86T_BF16, 100000000);
        }
    }
}

static void many_heads_fit_the_grid(void **state)
{
    (void)state;
    const struct op_case heads = {"sdpa", {1, 1, 1, GRID_Y_LIMIT + 1, GRID_Y_LIMIT + 1, 1}};
    check_grids(rule_named("sdpa"), &heads, SM86T_F32, 0);
    check_grids(rule_named("sdpa_backward"), &heads, SM86T_BF16, 0);
}

int far_offsets_run(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_may_start_past_32_bits),
        cmocka_unit_test(a_stride_may_be_past_32_bits),
        cmocka_unit_test(a_hundred_million_rows_fit_the_grid),
        cmocka_unit_test(many_heads_fit_the_grid),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
