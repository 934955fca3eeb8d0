/* Training runs: their steps, their checkpoints, their results and their memory. */
#include "cli/programs.h"
#include "lm/runs.h"
#include "lm/text_folder.h"
#include "support/test.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    STEPS = 6
};

static struct outcome outcome;

static void shell(const char *command)
{
    int status;
    free(run_command(&status, "%s", command));
    assert_int_equal(status, 0);
}

static int start_afresh(void **state)
{
    (void)state;
    outcome = (struct outcome){0};
    shell("rm -rf out other");
    return 0;
}

static void stop_at(int64_t step, const char *words)
{
    outcome.stop_at = step;
    assert_ok(run_train(&outcome, words));
    assert_int_equal(outcome.last.step, step);
    outcome.stop_at = 0;
}

static void a_run_learns_and_its_result_scores_the_same(void **state)
{
    static const char *const ways[] = {"", "lora_rank=2", "lora_rank=2 merge=true",
                                       "from_scratch=true"};
    for (size_t at = 0; at < sizeof ways / sizeof ways[0]; at++) {
        double losses[2];
        start_afresh(state);
        assert_ok(run_evaluate(&outcome, ways[at]));
        double before = outcome.score.loss;
        assert_contains(outcome.notes, "before training");
        assert_ok(run_train(&outcome, ways[at]));
        assert_int_equal(run_logged("out", "val_loss", losses, 2), 2);
        assert_float_equal(losses[0], before, 1e-5);
        assert_true(losses[1] < before - 0.05);
        assert_ok(run_evaluate(&outcome, ways[at]));
        assert_float_equal(outcome.score.loss, losses[1], 1e-5);
        assert_int_equal(access("out/adapter_config.json", F_OK) == 0, at == 1);
        assert_int_equal(access("out/config.json", F_OK) == 0, at != 1);
        shell("grep -c '<polyline' out/loss.svg | grep -qx 2 && tail -n 1 out/loss.svg | grep -qx "
              "'</svg>'");
    }
}

/* The rows count unequal numbers of tokens, so a mean of means would be far off. */
static void accumulation_weighs_every_token_alike(void **state)
{
    (void)state;
    static const char *const keys[] = {"tokens", "loss", "grad_norm"};
    assert_ok(run_train(&outcome, "batch=5"));
    assert_ok(run_train(&outcome, "batch=5 micro_batch=2 out=other"));
    for (size_t key = 0; key < sizeof keys / sizeof keys[0]; key++) {
        double whole[STEPS];
        double in_parts[STEPS];
        assert_int_equal(run_logged("out", keys[key], whole, STEPS), STEPS);
        assert_int_equal(run_logged("other", keys[key], in_parts, STEPS), STEPS);
        assert_true(whole[0] != whole[1]);
        for (int step = 0; step < STEPS; step++)
            assert_float_equal(whole[step], in_parts[step], 2e-5);
    }
}

static void recomputation_and_threads_change_no_bit(void **state)
{
    (void)state;
    assert_ok(run_train(&outcome, "lora_rank=2"));
    assert_ok(run_train(&outcome, "lora_rank=2 recompute=true threads=3 out=other"));
    assert_same_runs("out", "other");
}

static void the_rate_follows_its_schedule(void **state)
{
    static const struct {
        const char *words;
        double rates[STEPS];
    } cases[] = {
        {"lr=0.04 warmup=2 schedule=linear", {0.02, 0.04, 0.04, 0.03, 0.02, 0.01}},
        {"lr=0.05 min_lr=0.01 warmup=0.5", {0.05 / 3, 0.1 / 3, 0.05, 0.05, 0.04, 0.02}},
        {"warmup=0 schedule=constant", {0.01, 0.01, 0.01, 0.01, 0.01, 0.01}},
        {"warmup=10", {0.001, 0.002, 0.003, 0.004, 0.005, 0.006}},
    };
    for (size_t at = 0; at < sizeof cases / sizeof cases[0]; at++) {
        double rates[STEPS];
        start_afresh(state);
        assert_ok(run_train(&outcome, cases[at].words));
        assert_int_equal(run_logged("out", "lr", rates, STEPS), STEPS);
        for (int step = 0; step < STEPS; step++)
            assert_float_equal(rates[step], cases[at].rates[step], 1e-8);
    }
}

static void two_epochs_count_every_token_twice(void **state)
{
    (void)state;
    double tokens[200];
    double total = 0;
    assert_ok(run_train(&outcome, "epochs=2 batch=2 validation=0"));
    for (int step = run_logged("out", "tokens", tokens, 200); step > 0; step--)
        total += tokens[step - 1];
    assert_float_equal(outcome.last.epoch, 2, 0);
    assert_ok(run_evaluate(&outcome, "out="));
    assert_int_equal(total, 2 * outcome.score.tokens);
}

static void a_stopped_run_resumes_with_the_same_bits(void **state)
{
    static const char *const ways[] = {"eval_every=2", "dtype=bf16 micro_batch=3", "lora_rank=2",
                                       "from_scratch=true", "device=emu batch=1"};
    for (size_t at = 0; at < sizeof ways / sizeof ways[0]; at++) {
        start_afresh(state);
        assert_ok(run_train(&outcome, ways[at]));
        shell("mv out other");
        stop_at(1, ways[at]);
        stop_at(4, ways[at]);
        assert_int_not_equal(access("out/config.json", F_OK), 0);
        shell("printf '{\"version\": 1, \"step\": 5, \"loss\": 9}\\n{\"vers' >>out/log.jsonl");
        assert_ok(run_train(&outcome, ways[at]));
        assert_contains(outcome.notes, "resuming after step 4 of 6");
        assert_null(strstr(outcome.notes, "note:"));
        assert_same_runs("out", "other");

        double loss = outcome.last.validation_loss;
        assert_ok(run_train(&outcome, ways[at]));
        assert_float_equal(outcome.last.validation_loss, loss, 1e-7);
        assert_same_runs("out", "other");
    }
}

static void a_checkpoint_refuses_another_run(void **state)
{
    (void)state;
    static const char *const changes[][2] = {
        {"lr=2e-2", "\"lr=2e-2\": lr is 0.02, but was 0.01 in the checkpoint"},
        {"seed=1", "seed is 1, but was 0"},
        {"dtype=bf16", "dtype is \"bf16\", but was \"f32\""},
        {"lora_rank=4", "lora_rank is 4, but was 2"},
        {"lora_targets=q_proj", "lora_targets is [\"q_proj\"]"},
        {"data=fewer.jsonl", "the data is not what the checkpoint was made with"},
        {"model=wider", "the model is not what"},
        {"model=retrained", "the model's weights are not those"},
        {"steps=2", "its checkpoint is at step 3"},
    };
    shell("sed 1d data.jsonl >fewer.jsonl && cp -r model moved && cp -r model wider && sed -i "
          "'s/10000/500/' wider/config.json");
    assert_ok(run_train(&outcome, "out=retrained"));
    stop_at(3, "lora_rank=2");
    shell("cp -r out other");
    for (size_t at = 0; at < sizeof changes / sizeof changes[0]; at++) {
        char words[64];
        snprintf(words, sizeof words, "lora_rank=2 %s", changes[at][0]);
        assert_refused(run_train(&outcome, words), SM86T_ERROR_INVALID, changes[at][1]);
        shell("diff -r out other");
    }
    assert_ok(run_train(&outcome, "lora_rank=2 model=moved steps=8"));
    assert_contains(outcome.notes, "steps is 8, but was 6 in the checkpoint");
}

static void a_damaged_or_newer_checkpoint_is_named(void **state)
{
    (void)state;
    stop_at(3, "");
    shell("truncate -s -100 out/checkpoint/step-3.store");
    assert_refused(run_train(&outcome, ""), SM86T_ERROR_FORMAT, "step-3.store is damaged");
    shell("sed -i 's/\"format_version\": 1/\"format_version\": 2/' out/checkpoint/state.json");
    assert_refused(run_train(&outcome, ""), SM86T_ERROR_FORMAT, "has format version 2");
    run_write("out/checkpoint/state.json",
              "{\"format\": \"sm86train-checkpoint\", \"format_version\": 1}");
    assert_refused(run_train(&outcome, ""), SM86T_ERROR_FORMAT, "state.json: it is damaged");
    assert_int_equal(access("out/checkpoint/step-3.store", F_OK), 0);
}

static void a_state_that_names_another_step_costs_no_weights(void **state)
{
    (void)state;
    stop_at(3, "");
    shell("sed -i 's/\"step\": 3/\"step\": 4/' out/checkpoint/state.json");
    assert_refused(run_train(&outcome, ""), SM86T_ERROR_IO, "step-4.store");
    assert_int_equal(access("out/checkpoint/step-3.store", F_OK), 0);
}

static void a_run_that_is_refused_removes_no_store(void **state)
{
    (void)state;
    stop_at(2, "");
    shell("cp out/checkpoint/step-2.store earlier");
    stop_at(3, "");
    shell("cd out/checkpoint && cp step-3.store step-3.store.bak && cp step-3.store "
          "step-3-best.store && "
          "cp ../../earlier step-2.store && cp step-2.store step-3.store && cp -r .. ../../other");
    assert_refused(run_train(&outcome, ""), SM86T_ERROR_FORMAT,
                   "step-3.store is not the store that");
    shell("diff -r out other && mv out/checkpoint/state.json .");
    assert_refused(run_train(&outcome, "data=absent"), SM86T_ERROR_IO, "absent");
    shell("mv state.json out/checkpoint && diff -r out other");
    shell("cp out/checkpoint/step-3.store.bak out/checkpoint/step-3.store");
    assert_ok(run_train(&outcome, ""));
    shell("cd out/checkpoint && test \"$(echo step-*)\" = 'step-3-best.store step-3.store.bak "
          "step-6.store'");
}

static void a_trace_has_each_step_once_and_replaces_no_data(void **state)
{
    (void)state;
    assert_ok(run_train(&outcome, "trace=other"));
    shell("rm -r out && cp other/rows.jsonl whole");
    stop_at(3, "");
    assert_ok(run_train(&outcome, "trace=other")); /* as if a kill had left it ahead */
    shell("cmp other/rows.jsonl whole && rm -r out && cp data.jsonl other/rows.jsonl");
    assert_refused(run_train(&outcome, "trace=other"), SM86T_ERROR_INVALID, "is not a trace's");
    shell("cmp other/rows.jsonl data.jsonl");
}

static void a_weight_is_never_saved_as_an_infinity(void **state)
{
    (void)state;
    shell("cp -r model other && sed -i 's/\"initializer_range\": [0-9.]*/\"initializer_range\": "
          "1e5/' other/config.json");
    assert_refused(run_train(&outcome, "model=other from_scratch=true steps=2 save_dtype=f16"),
                   SM86T_ERROR_INVALID, "too large for f16");
    assert_ok(run_train(&outcome, "model=other from_scratch=true steps=2 save_dtype=bf16"));
}

static void a_damaged_log_loses_only_its_damaged_lines(void **state)
{
    (void)state;
    double steps[STEPS + 2];
    stop_at(3, "");
    shell("printf '%s\\n' '{\"step\": 1' '{\"step\": -9e18}' '{\"step\": -9, \"loss\": 1}' "
          "'{\"version\": 1, \"step\": 3, \"loss\": -1.7e308}' >>out/log.jsonl");
    assert_ok(run_train(&outcome, ""));
    assert_int_equal(run_logged("out", "step", steps, STEPS + 2), STEPS + 2);
    assert_contains(outcome.notes, "out/log.jsonl that are no step's were dropped: 3");
    shell("! grep -e '[\" ,>]-[0-9]' -e nan -e inf out/loss.svg");
}

static void a_log_that_an_editor_saved_is_kept(void **state)
{
    (void)state;
    double steps[STEPS + 1];
    stop_at(3, "");
    shell("printf '\\357\\273\\277%s' \"$(cat out/log.jsonl)\" | tr '\\n' '\\r' >saved && "
          "mv saved out/log.jsonl");
    assert_ok(run_train(&outcome, ""));
    assert_int_equal(run_logged("out", "step", steps, STEPS + 1), STEPS + 1);
    assert_null(strstr(outcome.notes, "dropped"));
}

static void a_resolution_that_cannot_be_kept_is_told(void **state)
{
    (void)state;
    stop_at(3, "batch=1");
    assert_ok(run_train(&outcome, "batch=1 device=emu"));
    assert_contains(outcome.notes, "resolutions cannot be kept");
    assert_contains(outcome.notes, "was \"embedding: cpu ");
    assert_contains(outcome.notes, "is now \"embedding: sm86 ");
}

static void out_never_replaces_a_model_that_it_did_not_write(void **state)
{
    (void)state;
    shell("cp -r model other");
    assert_refused(run_train(&outcome, "out=model"), SM86T_ERROR_INVALID,
                   "model has a config.json but no checkpoint");
    assert_refused(run_train(&outcome, "out=run.yaml"), SM86T_ERROR_IO, "run.yaml");
    shell("diff -r model other && mkdir out && echo mine >out/loss.svg");
    assert_refused(run_train(&outcome, ""), SM86T_ERROR_INVALID, "out has a loss.svg");
    shell("grep -qx mine out/loss.svg");
}

static void an_adapter_is_written_whatever_the_path_of_its_base(void **state)
{
    (void)state;
    shell("cp -r model caf\xe9");
    assert_ok(run_train(&outcome, "model=caf\xe9 lora_rank=2 steps=1"));
    assert_contains(outcome.notes, "give --base");
    assert_ok(run_evaluate(&outcome, "base=model"));
}

static void the_result_stops_at_the_end_of_a_turn(void **state)
{
    (void)state;
    sm86t_lm_tokenizer *tokenizer;
    assert_ok(text_tokenizer(&tokenizer, text_document(), CHATML_TEMPLATE));
    sm86t_lm_tokenizer_free(tokenizer);
    shell("mkdir other && mv tokenizer.json *.jinja other && "
          "sed 's/\\(vocab_size.:\\) 256/\\1 262/' model/config.json >other/config.json");
    run_write("other/generation_config.json", "{\"eos_token_id\": 256, \"top_k\": 7}");
    assert_ok(run_train(&outcome, "model=other from_scratch=true steps=1"));
    json_t *written = json_load_file("out/generation_config.json", 0, NULL);
    int text_end, turn_end, top_k;
    assert_int_equal(
        json_unpack(written, "{s[ii!] si}", "eos_token_id", &text_end, &turn_end, "top_k", &top_k),
        0);
    assert_true(text_end == END_OF_TEXT && turn_end == TURN_END && top_k == 7);
    json_decref(written);
}

static void a_dry_run_checks_out(void **state)
{
    (void)state;
    assert_refused(run_dry(&outcome, "out=run.yaml"), SM86T_ERROR_IO, "run.yaml: Not a directory");
    assert_refused(run_dry(&outcome, "out=run.yaml/a/b"), SM86T_ERROR_IO, "Not a directory");
    assert_ok(run_dry(&outcome, "out=out/a/b/"));
    assert_int_not_equal(access("out", F_OK), 0);
}

static void scoring_rows_that_were_not_held_out_is_told(void **state)
{
    (void)state;
    assert_ok(run_train(&outcome, "steps=1"));
    assert_ok(run_evaluate(&outcome, ""));
    assert_null(strstr(outcome.notes, "note:"));
    assert_ok(run_evaluate(&outcome, "seed=1"));
    assert_contains(outcome.notes, "may have trained on these rows");
}

static void a_stopped_run_can_be_ended_where_it_is(void **state)
{
    (void)state;
    stop_at(3, "");
    assert_ok(run_train(&outcome, "steps=3"));
    assert_contains(outcome.notes, "out holds the model");
    assert_ok(run_train(&outcome, ""));
    assert_ok(run_train(&outcome, "out=other"));
    assert_same_runs("out", "other");
}

static void gradients_that_are_never_finite_end_the_run(void **state)
{
    (void)state;
    shell("cp -r model other && truncate -s -4 other/model.safetensors && printf "
          "'\\377\\377\\377\\177' >>other/model.safetensors");
    assert_refused(run_train(&outcome, "model=other"), SM86T_ERROR_INVALID,
                   "6 gradients in a row were not finite");
    assert_contains(outcome.notes, "step 1 changed nothing");
    assert_int_not_equal(access("out/config.json", F_OK), 0);
}

/* The model's weights would take 30 GiB, which is never allocated. */
static void a_dry_run_gives_advice_that_works(void **state)
{
    (void)state;
    shell("mkdir other");
    run_write(
        "other/config.json",
        "{\"model_type\": \"llama\", \"vocab_size\": 256, \"hidden_size\": 8192, "
        "\"intermediate_size\": 28672, \"num_hidden_layers\": 8, \"num_attention_heads\": 64}");
    const char *large = "model=other from_scratch=true context=2048 batch=16";
    char words[256];
    snprintf(words, sizeof words, "%s memory=130", large);
    assert_ok(run_dry(&outcome, words));
    assert_int_equal(outcome.needs.free_bytes, 130ULL << 30);
    assert_true(outcome.needs.bytes > outcome.needs.free_bytes);
    assert_contains(outcome.notes, "116.06 GiB for 7788961792 trained parameters");
    assert_contains(outcome.notes, "896.0 MiB to read and write the largest weight");
    assert_contains(outcome.notes, "with micro_batch=");
    assert_int_not_equal(access("out", F_OK), 0);

    struct outcome advised = outcome;
    for (const char *line = advised.notes; (line = strstr(line, ", with ")); line++) {
        const char *advice = line + strlen(", with ");
        snprintf(words, sizeof words, "%s memory=130 %.*s", large, (int)strcspn(advice, "\n"),
                 advice);
        assert_ok(run_dry(&outcome, words));
        assert_true(outcome.needs.bytes <= outcome.needs.free_bytes);
    }
    snprintf(words, sizeof words, "%s memory=24", large);
    assert_refused(run_train(&outcome, words), SM86T_ERROR_OUT_OF_MEMORY, "24576 MiB is free");
    assert_contains(outcome.notes, "nothing makes it fit");
}

#define RUN_TEST(test) cmocka_unit_test_setup(test, start_afresh)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN_TEST(a_run_learns_and_its_result_scores_the_same),
        RUN_TEST(accumulation_weighs_every_token_alike),
        RUN_TEST(recomputation_and_threads_change_no_bit),
        RUN_TEST(the_rate_follows_its_schedule),
        RUN_TEST(two_epochs_count_every_token_twice),
        RUN_TEST(a_stopped_run_resumes_with_the_same_bits),
        RUN_TEST(a_checkpoint_refuses_another_run),
        RUN_TEST(a_damaged_or_newer_checkpoint_is_named),
        RUN_TEST(a_state_that_names_another_step_costs_no_weights),
        RUN_TEST(a_run_that_is_refused_removes_no_store),
        RUN_TEST(a_trace_has_each_step_once_and_replaces_no_data),
        RUN_TEST(a_weight_is_never_saved_as_an_infinity),
        RUN_TEST(a_damaged_log_loses_only_its_damaged_lines),
        RUN_TEST(a_log_that_an_editor_saved_is_kept),
        RUN_TEST(a_resolution_that_cannot_be_kept_is_told),
        RUN_TEST(out_never_replaces_a_model_that_it_did_not_write),
        RUN_TEST(an_adapter_is_written_whatever_the_path_of_its_base),
        RUN_TEST(the_result_stops_at_the_end_of_a_turn),
        RUN_TEST(a_dry_run_checks_out),
        RUN_TEST(scoring_rows_that_were_not_held_out_is_told),
        RUN_TEST(a_stopped_run_can_be_ended_where_it_is),
        RUN_TEST(gradients_that_are_never_finite_end_the_run),
        RUN_TEST(a_dry_run_gives_advice_that_works),
    };
    return cmocka_run_group_tests_name("training runs", tests, runs_enter, NULL);
}
