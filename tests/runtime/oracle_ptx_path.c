/* Each way that a GPU comes to run PTX, with ptxas as the driver's compiler. */
#include "runtime/pose.h"
#include "support/test.h"

#include <sm86train/plan.h>

#include <stdlib.h>
#include <string.h>

/* `note` is what the device's note must contain, or NULL if it must have none. */
static void assert_works_through_ptx(struct pose pose, const char *note)
{
    pose.ptxas = require_tool("cuda", "ptxas");
    pose_as(pose);
    sm86t_device *device = NULL;
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_device_open(&device, "emu", NULL));
    assert_ok(pose_add_vectors(device, 100));
    assert_ok(sm86t_device_describe(device, &info));
    assert_true(info.ptx_launches == 1 && info.cubin_launches == 0);
    assert_non_null(strstr(info.description, "running PTX"));
    assert_true(note ? info.note && strstr(info.note, note) : !info.note);
    sm86t_device_free(device);
}

static void other_cards_run_ptx(void **state)
{
    (void)state;
    assert_works_through_ptx((struct pose){.compute_capability = 80}, NULL);
    assert_works_through_ptx((struct pose){.compute_capability = 90}, NULL);
}

static void ptx_can_be_asked_for(void **state)
{
    (void)state;
    setenv("SM86TRAIN_CODEGEN", "ptx", true);
    assert_works_through_ptx((struct pose){0}, NULL);
}

static void refused_cubins_go_over_to_ptx(void **state)
{
    (void)state;
    assert_works_through_ptx((struct pose){.cubins = CUBINS_ARE_REFUSED},
                             "CUDA_ERROR_INVALID_IMAGE");
}

static void wrong_cubins_go_over_to_ptx(void **state)
{
    (void)state;
    assert_works_through_ptx((struct pose){.cubins = CUBINS_MISS_A_BLOCK},
                             "failed its self-check: rms_norm in f32 gave");
}

static sm86t_status prepare_silu(sm86t_plan **plan, sm86t_device *device, sm86t_backend forbidden)
{
    sm86t_tensor x = {sizeof x, SM86T_F32, .rank = 1, .shape = {8}};
    sm86t_policy policy = {sizeof policy, forbidden};
    sm86t_op op = {sizeof op, .contract = "silu", .input_count = 1,
                   .inputs = (const sm86t_tensor *[]){&x}, .policy = &policy};
    assert_ok(sm86t_plan_create(plan, &op, NULL, NULL));
    return sm86t_plan_prepare(*plan, device);
}

static void a_plan_whose_cubin_is_refused_says_why(void **state)
{
    (void)state;
    const char *ptxas = require_tool("cuda", "ptxas");
    sm86t_device *device = NULL;
    sm86t_plan *plan = NULL;
    assert_ok(sm86t_device_open(&device, "emu", NULL));
    pose_as((struct pose){.cubins = CUBINS_ARE_REFUSED, .ptxas = ptxas});
    assert_refused(prepare_silu(&plan, device, SM86T_BACKEND_PTX), SM86T_ERROR_DEVICE, "refused");
    sm86t_plan_free(plan);

    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    assert_ok(prepare_silu(&plan, device, 0));
    assert_ok(sm86t_plan_describe(plan, &info));
    assert_int_equal(info.backend, SM86T_BACKEND_PTX);
    int explained = 0;
    for (uint32_t at = 0; at < info.declined_count; at++) {
        sm86t_declined declined = SM86T_INIT(sm86t_declined);
        assert_ok(sm86t_plan_declined(plan, at, &declined));
        assert_int_not_equal(declined.backend, SM86T_BACKEND_PTX);
        explained += declined.backend == SM86T_BACKEND_SM86 &&
                     strstr(declined.reason, "the driver refused the kernel's image");
    }
    assert_int_equal(explained, 1);
    assert_ok(pose_add_vectors(device, 100));
    sm86t_plan_free(plan);
    sm86t_device_free(device);
}

static int restore(void **state)
{
    unsetenv("SM86TRAIN_CODEGEN");
    return pose_end(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(other_cards_run_ptx, restore),
        cmocka_unit_test_teardown(ptx_can_be_asked_for, restore),
        cmocka_unit_test_teardown(refused_cubins_go_over_to_ptx, restore),
        cmocka_unit_test_teardown(wrong_cubins_go_over_to_ptx, restore),
        cmocka_unit_test_teardown(a_plan_whose_cubin_is_refused_says_why, restore),
    };
    return cmocka_run_group_tests_name("the PTX path", tests, restore, NULL);
}
