/* Run files and KEY=VALUE words, as people write and save them. */
#include "cli/programs.h"
#include "lm/runs.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FOUR_KEYS "model: model\ndata: data.jsonl\nout: out\nsteps: 20\n"

static struct outcome outcome = {"it.yaml"};

/* The notes of a dry run tell all that was understood. */
static void assert_means(const char *text, size_t size, const char *words, const char *clean)
{
    static struct outcome right = {"clean.yaml"};
    char settings[256];
    run_write("clean.yaml", clean);
    write_whole_file("it.yaml", text, size);
    snprintf(settings, sizeof settings, "device=cpu threads=1 memory=1 %s", words);
    assert_ok(run_dry(&right, "device=cpu threads=1 memory=1"));
    assert_ok(run_dry(&outcome, settings));
    assert_string_equal(outcome.notes, right.notes);
}

static void assert_same(const char *text, const char *words, const char *clean)
{
    assert_means(text, strlen(text), words, clean);
}

static void every_spelling_of_a_number_is_read(void **state)
{
    (void)state;
    static const char *const spellings[] = {"1e-3", "1E-3",     "1.e-3", "1.0e-3",   "+1e-3",
                                            ".001", "\"1e-3\"", "1e-03", "0.000_1e1"};
    for (size_t at = 0; at < sizeof spellings / sizeof spellings[0]; at++) {
        char text[128];
        snprintf(text, sizeof text, FOUR_KEYS "lr: %s\n", spellings[at]);
        assert_same(text, "", FOUR_KEYS "lr: 0.001\n");
        assert_contains(outcome.notes, "at a rate of 0.001 ");
    }
    assert_same(FOUR_KEYS, "steps=2e1", FOUR_KEYS);
    assert_same(FOUR_KEYS, "steps=020", FOUR_KEYS);
}

static void a_file_may_be_saved_in_any_way(void **state)
{
    (void)state;
    assert_same("\xef\xbb\xbf" FOUR_KEYS, "", FOUR_KEYS);
    assert_same("model: model\r\ndata: data.jsonl\r\n\r\nout: out\r\nsteps: 20", "", FOUR_KEYS);
    assert_same("model: model\rdata: data.jsonl\rout: out\rsteps: 20\r", "", FOUR_KEYS);
    assert_same("# mine\n---\n\n" FOUR_KEYS "lr:\n\t\n \t# so\n...\n---\n", "", FOUR_KEYS);
    assert_same(
        "{\"model\": \"model\", \"data\": [\"data.jsonl\"], \"out\": \"out\", \"steps\": 20}", "",
        FOUR_KEYS);
    assert_same(FOUR_KEYS "recompute: Yes\ndtype: BF16\n", "",
                FOUR_KEYS "recompute: true\ndtype: bf16\n");
    for (int is_big_endian = 0; is_big_endian < 2; is_big_endian++) {
        char wide[2 * sizeof FOUR_KEYS] = {0};
        wide[is_big_endian] = '\xff';
        wide[!is_big_endian] = '\xfe';
        for (size_t at = 0; FOUR_KEYS[at]; at++)
            wide[2 + 2 * at + is_big_endian] = FOUR_KEYS[at];
        assert_means(wide, sizeof wide, "", FOUR_KEYS);
    }
}

static void paths_may_have_spaces_or_start_at_home(void **state)
{
    (void)state;
    int status;
    free(run_command(&status, "cp data.jsonl 'my d\xc3\xa5ta, 2.jsonl'"));
    setenv("HOME", scratch_folder(), 1);
    assert_same("model: model\ndata: my d\xc3\xa5ta, 2.jsonl  \nout: my out\nsteps: 20\n", "",
                FOUR_KEYS);
    assert_same(FOUR_KEYS, "data=~/data.jsonl", FOUR_KEYS);
}

static void words_win_over_the_file(void **state)
{
    (void)state;
    assert_same("", "model=model data=data.jsonl out=out steps=20", FOUR_KEYS);
    assert_same(FOUR_KEYS "lr: 1\n", "lr=", FOUR_KEYS);
    assert_same(FOUR_KEYS, "epochs=3", "model: model\ndata: data.jsonl\nout: out\nepochs: 3\n");
    assert_same(FOUR_KEYS, "lora_rank=2 lora_targets=q_proj,v_proj data=[data.jsonl,data.jsonl]",
                "model: model\ndata:\n- data.jsonl\n- data.jsonl\nout: out\nsteps: 20\nlora_rank: "
                "2\nlora_targets: [v_proj, q_proj]\n");
    assert_contains(outcome.notes, "120 documents");
    assert_contains(outcome.notes, "for 224 trained parameters");
}

static void a_mistake_is_told_with_its_line(void **state)
{
    (void)state;
    static const char *const mistakes[][2] = {
        {FOUR_KEYS "\nwieght_decay: 1",
         "it.yaml:6: unknown key \"wieght_decay\": did you mean \"weight_decay\"?"},
        {FOUR_KEYS "learning_rate: 1", "did you mean \"lr\"?"},
        {"Model: model", "it.yaml:1: unknown key \"Model\": did you mean \"model\"?"},
        {FOUR_KEYS "lora:\n  rank: 8",
         "it.yaml:5: unknown key \"lora\": did you mean \"lora_rank\"?"},
        {FOUR_KEYS "lr: 1e-3x", "it.yaml:5: lr is \"1e-3x\", but must be a number above 0"},
        {FOUR_KEYS "lr: 0,001", "written with no comma"},
        {FOUR_KEYS "lr: .nan", "it.yaml:5: lr is"},
        {FOUR_KEYS "lr: [1, 2]", "it.yaml:5: lr must be one value"},
        {FOUR_KEYS "batch: 2.5", "must be a whole number from 1"},
        {FOUR_KEYS "validation: 10", "from 0 to below 1"},
        {FOUR_KEYS "merge: maybe", "must be true or false"},
        {FOUR_KEYS "schedule: cos", "must be one of: cosine linear constant"},
        {FOUR_KEYS "steps: 30", "it.yaml:5: steps was given already, on line 4"},
        {FOUR_KEYS "epochs: 1", "it.yaml:5: steps and epochs are both given"},
        {FOUR_KEYS "context: 201", "it.yaml:5: context is 201, but the model's"},
        {FOUR_KEYS "micro_batch: 8", "it.yaml:5: micro_batch is 8"},
        {FOUR_KEYS "min_lr: 1", "it.yaml:5: min_lr is 1"},
        {FOUR_KEYS "lora_alpha: 8", "it.yaml:5: lora_alpha is for LoRA"},
        {FOUR_KEYS "lora_rank: 2\nlora_targets: lm_head", "it.yaml:6: the LoRA target \"lm_head\""},
        {FOUR_KEYS "lora_rank: 2\nfrom_scratch: true", "it.yaml:6: LoRA adapts trained weights"},
        {FOUR_KEYS "lr:1e-3\nbatch: 2\n", "it.yaml:5: this is not YAML"},
        {FOUR_KEYS "\tlr: 1\n", "(line 5 has a tab"},
        {"out: out\nmodel:\xc2\xa0model\nsteps: 1", "(line 2 has a no-break space)"},
        {FOUR_KEYS "lr: \"1\n", "it.yaml:5: this is not YAML"},
        {FOUR_KEYS "# caf\xe9\n", "it.yaml:5"},
        {FOUR_KEYS "lr: \x01\n", "it.yaml:5"},
        {FOUR_KEYS "---\nlr: 1\n", "it.yaml:6: a second document"},
        {FOUR_KEYS "trace: \"a\\0b\"", "it.yaml:5: trace must be one value"},
        {FOUR_KEYS "later: 1\nformat_version: 2", "it.yaml:6: it has format version 2"},
        {"model=model\n", "it.yaml:1: a run file is lines of `key: value`"},
        {"", "it.yaml: model is missing"},
        {"model: model\ndata: []", "it.yaml:2: data lists nothing"},
        {"model: model\ndata: data.jsonl\nsteps: 1", "it.yaml: out is missing"},
        {"model: model\ndata: data.jsonl\nout: out", "give steps or epochs"},
    };
    for (size_t at = 0; at < sizeof mistakes / sizeof mistakes[0]; at++) {
        run_write("it.yaml", mistakes[at][0]);
        assert_int_not_equal(run_dry(&outcome, "device=cpu threads=1"), SM86T_OK);
        assert_contains(sm86t_last_error(), mistakes[at][1]);
    }
    run_write("it.yaml", FOUR_KEYS "device: gpu");
    assert_int_not_equal(run_dry(&outcome, ""), SM86T_OK);
    assert_contains(sm86t_last_error(), "it.yaml:5: unknown device");
    run_write("it.yaml", FOUR_KEYS);
    assert_refused(run_dry(&outcome, "setps=1"), SM86T_ERROR_INVALID,
                   "\"setps=1\": unknown key \"setps\": did you mean \"steps\"?");
    assert_refused(run_dry(&outcome, "steps"), SM86T_ERROR_INVALID, "write KEY=VALUE");
}

static void any_changed_byte_is_read_or_refused(void **state)
{
    (void)state;
    static const char symbols[] = ":-#[]{}&*!|>'\"%@, \t\n0e.~?";
    uint64_t seed = 9;
    for (int trial = 0; trial < 300; trial++) {
        char text[] = "lora_targets: [q_proj]\nlr: &a 1e-3\nmin_lr: *a\ndata:\n  - a b\nsteps: 1\n";
        for (int change = 0; change < 2; change++)
            text[random_between(&seed, 0, sizeof text - 2)] =
                symbols[random_between(&seed, 0, sizeof symbols - 2)];
        run_write("it.yaml", text);
        assert_int_not_equal(run_dry(&outcome, ""), SM86T_OK); /* it has no model */
        assert_memory_equal(sm86t_last_error(), "it.yaml:", strlen("it.yaml:"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_number_is_read),
        cmocka_unit_test(a_file_may_be_saved_in_any_way),
        cmocka_unit_test(paths_may_have_spaces_or_start_at_home),
        cmocka_unit_test(words_win_over_the_file),
        cmocka_unit_test(a_mistake_is_told_with_its_line),
        cmocka_unit_test(any_changed_byte_is_read_or_refused),
    };
    return cmocka_run_group_tests_name("run files", tests, runs_enter, NULL);
}
