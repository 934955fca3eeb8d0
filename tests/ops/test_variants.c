/* The variant names that are promised, and how names are spelled. */
#include "ops/direct.h"

#include <stdio.h>

static void assert_variant(const sm86t_op *op, const char *wanted)
{
    sm86t_plan *plan;
    sm86t_plan_result result = {sizeof result};
    assert_ok(sm86t_plan_create(&plan, op, NULL, NULL));
    assert_ok(sm86t_plan_manifest(plan, 0, &result));
    assert_string_equal(result.manifest->variant->name, wanted);
    sm86t_plan_free(plan);
}

static void check_layer_norm_names(int64_t rows, int width)
{
    sm86t_tensor x = tensor_shaped(SM86T_F32, SHAPE(rows, width));
    sm86t_tensor column = tensor_shaped(SM86T_F32, SHAPE(width));
    sm86t_tensor row = tensor_shaped(SM86T_F32, SHAPE(rows));
    struct tensors inputs = TENSORS(&x, &column, &column);
    struct tensors saved = TENSORS(&x, &x, &column, &row, &row);
    sm86t_op forward = op_of("layer_norm", &inputs, NULL, NULL);
    struct tensors d_x = TENSORS(&x);
    struct tensors parameters = TENSORS(NULL, &column, &column);
    sm86t_op backward = op_of("layer_norm_backward", &saved, &d_x, NULL);
    sm86t_op gradient = op_of("layer_norm_backward", &saved, &parameters, NULL);
    char name[SM86T_VARIANT_BYTES];
    snprintf(name, sizeof name, "sm86-layer-norm-forward-f32-%d-v1", width);
    assert_variant(&forward, name);
    snprintf(name, sizeof name, "sm86-layer-norm-input-backward-f32-%d-v1", width);
    assert_variant(&backward, name);
    snprintf(name, sizeof name, "sm86-layer-norm-parameter-gradient-f32-%d-v1", width);
    assert_variant(&gradient, name);
}

static void layer_norm_has_its_twelve_names_at_any_row_count(void **state)
{
    (void)state;
    static const int widths[] = {64, 256, 512, 1024};
    for (int i = 0; i < LENGTH(widths); i++) {
        check_layer_norm_names(7, widths[i]);
        check_layer_norm_names(6144, widths[i]);
    }
}

static void a_name_spells_each_departure(void **state)
{
    (void)state;
    sm86t_tensor x = tensor_shaped(SM86T_BF16, SHAPE(8, 896));
    sm86t_tensor weight = tensor_shaped(SM86T_F32, SHAPE(896));
    sm86t_tensor rstd = tensor_shaped(SM86T_F32, SHAPE(8));
    struct tensors inputs = TENSORS(&x, &weight);
    struct tensors outputs = TENSORS(&x);
    sm86t_op op = op_of("rms_norm", &inputs, &outputs, NULL);
    assert_variant(&op, "sm86-rms-norm-forward-bf16-f32-bf16-896-no-rstd-v1");

    weight.dtype = SM86T_BF16;
    weight.data = (void *)4;
    inputs = TENSORS(&x, &x, &weight, &rstd);
    op = op_of("rms_norm_backward", &inputs, &outputs, NULL);
    op.accumulate = 1;
    assert_variant(&op, "sm86-rms-norm-input-backward-bf16-896-x2-add-d-x-v1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layer_norm_has_its_twelve_names_at_any_row_count),
        cmocka_unit_test(a_name_spells_each_departure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
