/* Planning with no device: resolution, policies, targets and inferred outputs. */
#include "ops/direct.h"

#include <string.h>

static const sm86t_target cpu_target = {sizeof cpu_target, SM86T_BACKEND_CPU};

static sm86t_status plan_unary(sm86t_plan **plan, const char *contract, const sm86t_target *target,
                               sm86t_policy policy)
{
    sm86t_tensor x = tensor_shaped(SM86T_BF16, SHAPE(3, 5, 16));
    struct tensors inputs = TENSORS(&x);
    sm86t_op op = op_of(contract, &inputs, NULL, NULL);
    policy.size = sizeof policy;
    op.policy = &policy;
    return sm86t_plan_create(plan, &op, target, NULL);
}

static sm86t_plan_info info_of(const sm86t_plan *plan)
{
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    assert_ok(sm86t_plan_describe(plan, &info));
    return info;
}

/* "" if the candidate was not declined. */
static const char *reason_against(const sm86t_plan *plan, sm86t_backend backend,
                                  sm86t_provider provider)
{
    for (uint32_t i = 0; i < info_of(plan).declined_count; i++) {
        sm86t_declined declined = SM86T_INIT(sm86t_declined);
        assert_ok(sm86t_plan_declined(plan, i, &declined));
        if (declined.backend == backend && declined.provider == provider)
            return declined.reason;
    }
    return "";
}

static void the_default_target_gets_machine_code(void **state)
{
    (void)state;
    sm86t_plan *plan;
    assert_ok(plan_unary(&plan, "silu", NULL, (sm86t_policy){0}));
    sm86t_plan_info info = info_of(plan);
    assert_int_equal(info.backend, SM86T_BACKEND_SM86);
    assert_int_equal(info.rows, 15);
    assert_int_equal(info.launch_count, 1);
    assert_string_equal(info.contract, "silu");
    assert_non_null(
        strstr(reason_against(plan, 0, SM86T_PROVIDER_BLASLT_EPILOGUE), "no SiLU epilogue"));
    assert_non_null(strstr(reason_against(plan, SM86T_BACKEND_CPU, 0), "never moves"));
    assert_string_equal(reason_against(plan, SM86T_BACKEND_SM86, 0), "");

    sm86t_declined declined = SM86T_INIT(sm86t_declined);
    assert_refused(sm86t_plan_declined(plan, info.declined_count, &declined), SM86T_ERROR_INVALID,
                   "no declined");
    assert_refused(sm86t_plan_run(plan, NULL, NULL, 0, NULL, NULL), SM86T_ERROR_INVALID,
                   "prepared");
    sm86t_plan_free(plan);
}

static void a_cpu_plan_has_no_image(void **state)
{
    (void)state;
    sm86t_plan *plan;
    sm86t_image_result image = SM86T_INIT(sm86t_image_result);
    assert_ok(plan_unary(&plan, "relu", &cpu_target, (sm86t_policy){0}));
    assert_int_equal(info_of(plan).backend, SM86T_BACKEND_CPU);
    assert_int_equal(info_of(plan).launch_count, 0);
    assert_refused(sm86t_plan_image(plan, 0, &image), SM86T_ERROR_INVALID, "cpu");
    sm86t_plan_free(plan);
}

static void a_policy_narrows_the_choice(void **state)
{
    (void)state;
    sm86t_plan *plan;
    sm86t_policy policy = {.forbidden_backends = SM86T_BACKEND_SM86,
                           .forbidden_providers = SM86T_PROVIDER_GATED_FFN};
    assert_ok(plan_unary(&plan, "silu", NULL, policy));
    assert_int_equal(info_of(plan).backend, SM86T_BACKEND_PTX);
    assert_non_null(strstr(reason_against(plan, SM86T_BACKEND_SM86, 0), "policy"));
    assert_non_null(strstr(reason_against(plan, 0, SM86T_PROVIDER_GATED_FFN), "policy"));
    sm86t_plan_free(plan);

    policy.forbidden_backends |= SM86T_BACKEND_PTX;
    assert_refused(plan_unary(&plan, "silu", NULL, policy), SM86T_ERROR_UNSUPPORTED, "no backend");
}

static void the_target_decides_the_backend(void **state)
{
    (void)state;
    const uint32_t choices[][2] = {{80, SM86T_BACKEND_PTX},
                                   {86, SM86T_BACKEND_SM86},
                                   {89, SM86T_BACKEND_SM86},
                                   {90, SM86T_BACKEND_PTX}};
    sm86t_plan *plan;
    sm86t_target target = SM86T_INIT(sm86t_target);
    for (int i = 0; i < LENGTH(choices); i++) {
        target.compute_capability = choices[i][0];
        assert_ok(plan_unary(&plan, "relu", &target, (sm86t_policy){0}));
        assert_int_equal(info_of(plan).backend, choices[i][1]);
        sm86t_plan_free(plan);
    }
    target.compute_capability = 75;
    assert_refused(plan_unary(&plan, "relu", &target, (sm86t_policy){0}), SM86T_ERROR_UNSUPPORTED,
                   "75");
    target = cpu_target;
    target.vector_set = 9;
    assert_refused(plan_unary(&plan, "relu", &target, (sm86t_policy){0}), SM86T_ERROR_UNSUPPORTED,
                   "vector_set");
}

static void assert_output(const sm86t_plan *plan, uint32_t index, sm86t_dtype dtype,
                          struct shape shape)
{
    sm86t_tensor output = SM86T_INIT(sm86t_tensor);
    assert_ok(sm86t_plan_output(plan, index, &output));
    assert_int_equal(output.dtype, dtype);
    assert_int_equal(output.rank, shape.rank);
    assert_memory_equal(output.shape, shape.sizes, shape.rank * sizeof(int64_t));
    assert_int_equal(output.flags, 0);
}

static void outputs_take_the_contracts_types_and_shapes(void **state)
{
    (void)state;
    sm86t_tensor x = tensor_shaped(SM86T_BF16, SHAPE(2, 3, 8));
    sm86t_tensor weight = tensor_shaped(SM86T_F32, SHAPE(8));
    sm86t_tensor rstd = tensor_shaped(SM86T_F32, SHAPE(2, 3));
    sm86t_tensor inferred = SM86T_INIT(sm86t_tensor);
    sm86t_plan *plan;
    sm86t_op op = op_of("layer_norm", &(struct tensors){2, {&x, &weight}},
                        &(struct tensors){3, {&inferred, NULL, &inferred}}, NULL);
    assert_ok(sm86t_plan_create(&plan, &op, &cpu_target, NULL));
    assert_output(plan, 0, SM86T_BF16, SHAPE(2, 3, 8));
    assert_output(plan, 1, SM86T_DTYPE_DEFAULT, SCALAR);
    assert_output(plan, 2, SM86T_F32, SHAPE(2, 3));
    assert_refused(sm86t_plan_output(plan, 3, &inferred), SM86T_ERROR_INVALID, "no output 3");
    sm86t_plan_free(plan);

    op = op_of("rms_norm_backward", &(struct tensors){4, {&x, &x, &weight, &rstd}}, NULL, NULL);
    assert_ok(sm86t_plan_create(&plan, &op, &cpu_target, NULL));
    assert_output(plan, 0, SM86T_BF16, SHAPE(2, 3, 8));
    assert_output(plan, 1, SM86T_F32, SHAPE(8));
    sm86t_plan_free(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_target_gets_machine_code),
        cmocka_unit_test(a_cpu_plan_has_no_image),
        cmocka_unit_test(a_policy_narrows_the_choice),
        cmocka_unit_test(the_target_decides_the_backend),
        cmocka_unit_test(outputs_take_the_contracts_types_and_shapes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
