/* The trainer's files of version 1 open whole, and those of a later version are refused. */
#include "lm/runs.h"
#include "support/test.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    STEPS = 4
};

/* Another CPU may round differently from the one that wrote them. */
static const double TOLERANCE = 2e-5;

static struct outcome outcome;

static void shell(const char *command)
{
    int status;
    free(run_command(&status, "%s", command));
    assert_int_equal(status, 0);
}

static int enter_a_copy(void **state)
{
    (void)state;
    int status;
    free(run_command(&status, "cp -r tests/fixtures/1/. '%s'", scratch_folder()));
    return status || chdir(scratch_folder());
}

static void assert_logs_agree(const char *key, int count)
{
    double ours[STEPS];
    double theirs[STEPS];
    assert_int_equal(run_logged("out", key, ours, STEPS), count);
    assert_int_equal(run_logged("finished", key, theirs, STEPS), count);
    for (int at = 0; at < count; at++)
        assert_float_equal(ours[at], theirs[at], TOLERANCE);
}

static void a_checkpoint_goes_on_as_its_run_did(void **state)
{
    (void)state;
    shell("rm -rf out && cp -r stopped out");
    assert_ok(run_train(&outcome, ""));
    assert_non_null(strstr(outcome.notes, "resuming after step 2 of 4"));
    assert_logs_agree("loss", STEPS);
    assert_logs_agree("grad_norm", STEPS);
    assert_logs_agree("val_loss", 2);
}

static void a_result_scores_as_it_did(void **state)
{
    (void)state;
    double logged[2];
    assert_int_equal(run_logged("finished", "val_loss", logged, 2), 2);
    assert_ok(run_evaluate(&outcome, "out=finished"));
    assert_float_equal(outcome.score.loss, logged[1], TOLERANCE);
    assert_float_not_equal(outcome.score.loss, logged[0], TOLERANCE);
}

static void a_later_version_is_refused_and_left_alone(void **state)
{
    (void)state;
    static const char *const changes[] = {
        "sed -i 's/version: 1/version: 2/' it.yaml",
        "sed -i 's/format_version\": 1/format_version\": 2/' out/checkpoint/state.json",
        "sed -i 's/version\": 1/version\": 2/' out/log.jsonl",
    };
    struct outcome later = {"it.yaml"};
    for (size_t at = 0; at < sizeof changes / sizeof changes[0]; at++) {
        shell("rm -rf out before && cp -r stopped out && cp run.yaml it.yaml");
        shell(changes[at]);
        shell("cp -r out before");
        assert_refused(run_train(&later, ""), SM86T_ERROR_FORMAT,
                       "format version 2, and this library reads 1");
        shell("diff -r before out");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_checkpoint_goes_on_as_its_run_did),
        cmocka_unit_test(a_result_scores_as_it_did),
        cmocka_unit_test(a_later_version_is_refused_and_left_alone),
    };
    return cmocka_run_group_tests_name("the trainer's files", tests, enter_a_copy, NULL);
}
