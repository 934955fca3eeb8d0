/* The known faults on the backends that need outside tools: the cuBLASLt stand-in, and PTX that
 * ptxas compiles. Also the one that is too slow for every run, on every backend. */
#include "cublaslt/use.h"
#include "graph/known_faults.h"
#include "ops/direct.h"
#include "ops/known_faults.h"
#include "runtime/pose.h"

#include <stdlib.h>
#include <string.h>

static bool has_switched;

static void attention_has_more_batches_or_heads_than_a_grid_has_rows(void **state)
{
    (void)state;
    const struct shape shapes[] = {SHAPE(65536, 1, 1, 1), SHAPE(1, 1, 65536, 1)};
    struct values values = VALUES(1, 2, 3, 4, 5, 6, 7);
    for (int i = 0; i < LENGTH(shapes); i++) {
        sm86t_tensor *v = f32(shapes[i], values);
        sm86t_tensor *y = f32(shapes[i], UNWRITTEN);
        assert_ok(call_op("sdpa", TENSORS(v, v, v), TENSORS(y), NULL));
        assert_holds(y, values, 1e-5);
    }
}

static sm86t_device_info emulator_info(void)
{
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_device_describe(test_devices()->handle, &info));
    return info;
}

static void switch_to_cublaslt(void **state)
{
    (void)state;
    stand_in_use();
    test_devices_close();
    has_switched = true;
}

static void cublaslt_served_and_no_rule_was_broken(void **state)
{
    (void)state;
    assert_true(emulator_info().cublaslt_calls > 0);
    assert_null(*stand_in_broken_rule);
}

static void switch_to_ptx(void **state)
{
    (void)state;
    pose_as((struct pose){.ptxas = require_tool("cuda", "ptxas")});
    setenv("SM86TRAIN_CODEGEN", "ptx", true);
    test_devices_close();
    has_switched = true;
}

static void only_ptx_was_launched(void **state)
{
    (void)state;
    assert_true(emulator_info().ptx_launches > 0 && emulator_info().cubin_launches == 0);
}

static int run_one(struct CMUnitTest test)
{
    return _cmocka_run_group_tests(test.name, &test, 1, NULL, NULL);
}

static int run_grids(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_has_more_batches_or_heads_than_a_grid_has_rows)};
    return run_on_each_device(tests, LENGTH(tests));
}

/* They take this process's backend from the environment. `make test-backends` asks for them. */
static void the_tests_of_edges_pass(void **state)
{
    (void)state;
    static const char *const programs[] = {"ops/test_extremes", "ops/test_edges",
                                           "graph/test_ties"};
    for (int i = 0; i < LENGTH(programs); i++) {
        int status;
        char *output = run_command(&status, "SM86TRAIN_TEST_SWEEP=0 build/tests/%s", programs[i]);
        if (status != 0 || strstr(output, "rule is broken"))
            fail_msg("%s", output);
        free(output);
    }
}

/* A switch that lacks its tool is skipped, and so is what follows it. */
static int run_after(const char *program, struct CMUnitTest change, struct CMUnitTest check)
{
    has_switched = false;
    int failed = run_one(change);
    if (!has_switched)
        return failed;
    failed += known_faults_run();
    failed += far_offsets_run();
    failed += step_faults_run(program);
    if (sweep_factor())
        failed += run_one((struct CMUnitTest)cmocka_unit_test(the_tests_of_edges_pass));
    return failed + run_one(check);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return step_faults_resume(argv[1]);
    int failed = run_grids();
    setenv("SM86TRAIN_TEST_DEVICE", "emu", true);
    failed +=
        run_after(argv[0], (struct CMUnitTest)cmocka_unit_test(switch_to_cublaslt),
                  (struct CMUnitTest)cmocka_unit_test(cublaslt_served_and_no_rule_was_broken));
    unsetenv("SM86TRAIN_MATMUL");
    failed += run_after(argv[0], (struct CMUnitTest)cmocka_unit_test(switch_to_ptx),
                        (struct CMUnitTest)cmocka_unit_test(only_ptx_was_launched));
    if (has_switched)
        failed += run_grids();
    return failed;
}
