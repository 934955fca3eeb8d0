/* sm86train qualify and ledger, on the emulator. */
#include "cli/programs.h"
#include "lm/subject.h"
#include "support/test.h"

#include <sm86train/sm86train.h>

#include <stdlib.h>
#include <string.h>

static void its_evidence_is_for_this_card_and_opens(void **state)
{
    (void)state;
    char *output =
        program_output("sm86train qualify --device emu --only 'tally' --out found.yaml", 0);
    assert_contains(output, "say nothing of a card");
    assert_contains(output, "PASS  tally");
    assert_contains(output, "0 failed");
    free(output);

    sm86t_device *device;
    sm86t_device_options options = {sizeof options, .evidence = subject_path("found.yaml")};
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_device_open(&device, "emu", &options));
    assert_ok(sm86t_device_describe(device, &info));
    assert_non_null(info.target->evidence);
    sm86t_device_free(device);
}

/* The limit lets the self-check and the narrow rows through, and times out the widest rows. */
static void a_fault_fails_its_own_trial_and_the_rest_go_on(void **state)
{
    (void)state;
    setenv("SM86EMU_INSTRUCTION_LIMIT", "20000", 1);
    char *output =
        program_output("sm86train qualify --device emu --only argmax --out faults.yaml", 1);
    unsetenv("SM86EMU_INSTRUCTION_LIMIT");
    const char *failed = strstr(output, "FAIL  argmax");
    assert_non_null(failed);
    assert_contains(failed, "TIMEOUT");
    assert_contains(failed, "PASS  argmax");
    free(output);

    char *evidence = read_whole_file(subject_path("faults.yaml"), NULL);
    assert_contains(evidence, "failed");
    free(evidence);
}

static void an_interrupted_run_keeps_the_old_evidence_and_what_it_found(void **state)
{
    (void)state;
    write_whole_file(subject_path("cut.yaml"), "old", strlen("old"));
    free(program_output("sm86train qualify --device emu --out cut.yaml >table & "
                        "while kill -0 $! && ! grep -qs PASS table; do sleep 0.05; done; "
                        "kill $!; wait $!",
                        1));
    char *old = read_whole_file(subject_path("cut.yaml"), NULL);
    char *found = read_whole_file(subject_path("cut.yaml.partial"), NULL);
    assert_string_equal(old, "old");
    assert_contains(found, "outcome: passed");
    assert_null(strstr(found, "outcome: failed"));
    free(old);
    free(found);
}

static void the_ledger_rises_with_its_evidence_and_falls_with_a_changed_image(void **state)
{
    (void)state;
    char *output = program_output("sm86train ledger", 0);
    assert_contains(output, "\n60 of 60 emitter present\n");
    free(output);
    output =
        program_output("sm86train qualify --device emu --ledger >table && sm86train ledger", 0);
    assert_contains(output, "\n60 of 60 emulator correct\n");
    free(output);
    output = program_output("sed \"/contract: adamw/,/images:/s/images: .*/images: older/\" "
                            "sm86train-evidence.yaml >older.yaml && "
                            "sm86train ledger --evidence older.yaml --yaml | grep -B1 present",
                            0);
    assert_string_equal(output, "- name: AdamW\n  readiness: emitter present\n");
    free(output);
}

static void mistakes_are_one_line(void **state)
{
    (void)state;
    assert_program_refuses("sm86train qualify --device cpu", 1, "cpu is not a GPU");
    assert_program_refuses("sm86train qualify --device emu --only nothing", 2, "no op matches");
    assert_program_refuses("sm86train qualify --device emu --out absent/x.yaml", 1,
                           "cannot write absent/x.yaml");
    assert_program_refuses("sm86train qualify --device emu --out .", 1, "a regular file");
    assert_program_refuses("sm86train ledger --evidence absent.yaml", 1, "cannot read absent.yaml");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(its_evidence_is_for_this_card_and_opens),
        cmocka_unit_test(a_fault_fails_its_own_trial_and_the_rest_go_on),
        cmocka_unit_test(an_interrupted_run_keeps_the_old_evidence_and_what_it_found),
        cmocka_unit_test(the_ledger_rises_with_its_evidence_and_falls_with_a_changed_image),
        cmocka_unit_test(mistakes_are_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
