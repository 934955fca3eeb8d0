/* Variant names: the ones that are promised, and that a name has only one image. */
#include "ops/direct.h"
#include "ops/stage.h"
#include "ops/variations.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_KERNELS = 4096
};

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

static struct {
    char name[SM86T_VARIANT_BYTES];
    uint8_t hash[SM86T_SHA256_BYTES];
} kernels[MOST_KERNELS];
static int kernel_count;
static int repeats;

static void meet_kernel(const sm86t_image_result *image)
{
    const char *name = image->manifest->variant->name;
    for (int i = 0; i < kernel_count; i++) {
        if (strcmp(kernels[i].name, name) != 0)
            continue;
        if (memcmp(kernels[i].hash, image->sha256, SM86T_SHA256_BYTES) != 0)
            fail_msg("%s has two images", name);
        repeats++;
        return;
    }
    assert_true(kernel_count < MOST_KERNELS);
    snprintf(kernels[kernel_count].name, SM86T_VARIANT_BYTES, "%s", name);
    memcpy(kernels[kernel_count++].hash, image->sha256, SM86T_SHA256_BYTES);
}

/* A plan made without a device shares no cache, so each kernel is emitted afresh. */
static void meet_kernels_of(const struct trial *trial)
{
    struct description description;
    trial_describe(trial, &description);
    for (int i = 0; i < trial->count; i++) {
        sm86t_tensor *tensor = &description.tensors[i];
        if (has(trial->variation.misaligned, i))
            tensor->data = (void *)(uintptr_t)sm86t_dtype_bytes(tensor->dtype);
    }
    sm86t_plan *plan;
    sm86t_plan_info info = {sizeof info};
    assert_ok(sm86t_plan_create(&plan, &description.op, NULL, NULL));
    assert_ok(sm86t_plan_describe(plan, &info));
    for (uint32_t launch = 0; launch < info.launch_count; launch++) {
        sm86t_image_result image = {sizeof image};
        if (sm86t_plan_image(plan, launch, &image) == SM86T_OK)
            meet_kernel(&image);
        else
            assert_int_equal(image.failure, SM86T_FAILURE_ROWS_ZERO);
    }
    sm86t_plan_free(plan);
}

static void meet_variations(const struct op_rule *rule, const struct op_case *declared,
                            sm86t_dtype dtype)
{
    struct variations variations = {0};
    if (rule)
        variations_list(&variations, rule, declared, dtype);
    for (int i = 0; i < variations.count; i++) {
        struct trial trial;
        trial_draw(&trial, rule, declared, dtype, &variations.list[i]);
        meet_kernels_of(&trial);
        trial_free(&trial);
    }
}

/* Kernels are cached by name, so one that left something out would run in another's place. */
static void a_name_has_one_image(void **state)
{
    (void)state;
    for (const struct op_family *const *family = op_families; *family; family++) {
        for (int i = 0; i < (*family)->case_count; i++) {
            const struct op_case *declared = &(*family)->cases[i];
            if (declared->effort != THOROUGH)
                continue;
            const struct op_rule *forward = rule_named(declared->contract);
            /* The f32 products and attention are long, so only a sweep emits each type. */
            sm86t_dtype first = sweep_factor() ? SM86T_F32 : SM86T_BF16;
            for (sm86t_dtype dtype = first; dtype <= SM86T_BF16; dtype++) {
                meet_variations(forward, declared, dtype);
                meet_variations(rule_backward(forward), declared, dtype);
            }
        }
    }
    assert_true(repeats > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layer_norm_has_its_twelve_names_at_any_row_count),
        cmocka_unit_test(a_name_spells_each_departure),
        cmocka_unit_test(a_name_has_one_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
