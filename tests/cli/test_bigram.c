/* train_bigram, as a user runs it. */
#include "cli/programs.h"
#include "lm/subject.h"
#include "support/test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    TEXT_BYTES = 50000,
    LETTERS = 6
};

static uint8_t text[TEXT_BYTES];

/* After each letter comes the next one half of the time, and otherwise any. */
static int write_text(void **state)
{
    (void)state;
    uint64_t seed = 3;
    int64_t letter = 0;
    for (int at = 0; at < TEXT_BYTES; at++) {
        letter =
            random_bits(&seed) % 2 ? (letter + 1) % LETTERS : random_between(&seed, 0, LETTERS - 1);
        text[at] = (uint8_t)('a' + letter);
    }
    write_whole_file(subject_path("text"), text, sizeof text);
    return 0;
}

/* Of the last tenth, by the counts in the rest. */
static double loss_of_counts(void)
{
    const int trained = TEXT_BYTES * 9 / 10;
    double pairs[LETTERS][LETTERS] = {{0}};
    double firsts[LETTERS] = {0};
    double loss = 0;
    for (int at = 0; at + 1 < trained; at++) {
        pairs[text[at] - 'a'][text[at + 1] - 'a']++;
        firsts[text[at] - 'a']++;
    }
    for (int at = trained; at + 1 < TEXT_BYTES; at++)
        loss -= log(pairs[text[at] - 'a'][text[at + 1] - 'a'] / firsts[text[at] - 'a']);
    return loss / (TEXT_BYTES - trained - 1);
}

static void it_learns_what_counting_would_and_continues_a_prompt(void **state)
{
    (void)state;
    char *output = program_output("train_bigram text --device cpu --prompt fd", 0);
    assert_contains(output, "admitted");
    assert_contains(output, "continuation: fdefabcdefa");
    assert_contains(output, "of 16777216 bytes");
    assert_true(fabs(last_line_number(output, "val_loss ") - loss_of_counts()) < 0.003);
    free(output);
}

static double resume_on(const char *device)
{
    setenv("DEVICE", device, 1);
    char *whole = program_output("train_bigram text --device $DEVICE --steps 3 --save whole", 0);
    free(program_output("train_bigram text --device $DEVICE --steps 1 --save part", 0));
    free(program_output("train_bigram text --device $DEVICE --steps 3 --resume part --save resumed",
                        0));
    free(program_output("cmp whole resumed && ! cmp -s whole part", 0));
    assert_contains(whole, device);
    double loss = last_line_number(whole, "val_loss ");
    free(whole);
    return loss;
}

static void it_resumes_bit_for_bit_and_the_devices_agree(void **state)
{
    (void)state;
    assert_true(fabs(resume_on("emu") - resume_on("cpu")) < 2e-4);
}

static void its_build_plan_tells_one_device_from_another(void **state)
{
    (void)state;
    free(program_output("train_bigram text --device emu --steps 0 --plan plan.yaml", 0));
    char *plan = read_whole_file(subject_path("plan.yaml"), NULL);
    assert_contains(plan, "grid-x: 256");
    assert_contains(plan, "sm86-greedy-argmax-256-v1: {op: 'argmax', steps: ['sm86-argmax-");
    free(plan);
    free(program_output("train_bigram text --device emu --steps 0 --check-plan plan.yaml", 0));
    char *output = program_output("train_bigram text --device cpu --check-plan plan.yaml", 1);
    assert_contains(output, "physical-lane.device: the plan has emu, and this run cpu");
    free(output);
}

static void mistakes_are_one_line(void **state)
{
    (void)state;
    write_whole_file(subject_path("short"), text, 10);
    assert_program_refuses("train_bigram", 2, "one TEXT");
    assert_program_refuses("train_bigram text --steps many", 2, "whole number");
    assert_program_refuses("train_bigram text --prompt ''", 2, "needs a value");
    assert_program_refuses("train_bigram absent", 1, "cannot read absent");
    assert_program_refuses("train_bigram short", 1, "at least 11");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_learns_what_counting_would_and_continues_a_prompt),
        cmocka_unit_test(it_resumes_bit_for_bit_and_the_devices_agree),
        cmocka_unit_test(its_build_plan_tells_one_device_from_another),
        cmocka_unit_test(mistakes_are_one_line),
    };
    return cmocka_run_group_tests(tests, write_text, NULL);
}
