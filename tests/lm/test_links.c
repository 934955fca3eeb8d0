/* Where the names and links in a model's folder may lead. */
#include "lm/runs.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    shell("rm -rf it out hub away && cp -r model it && mkdir away");
    return 0;
}

static double loss_of(const char *model)
{
    char words[128];
    snprintf(words, sizeof words, "model=%s out= eval_rows=2", model);
    assert_ok(run_evaluate(&outcome, words));
    return outcome.score.loss;
}

static void an_index_names_only_files_beside_it(void **state)
{
    (void)state;
    static const char *const names[] = {"../away/w", "sub/w", "/w", "./w", "", "w\\u0000x"};
    shell("mkdir it/sub && for to in away it/sub it; do cp it/model.safetensors $to/w; done && "
          "rm it/model.safetensors");
    for (size_t at = 0; at < sizeof names / sizeof names[0]; at++) {
        char index[128];
        snprintf(index, sizeof index, "{\"weight_map\": {\"x\": \"%s\"}}", names[at]);
        run_write("it/model.safetensors.index.json", index);
        assert_refused(run_dry(&outcome, "model=it"), SM86T_ERROR_FORMAT, "a file beside it");
    }
    run_write("it/model.safetensors.index.json", "{\"weight_map\": {\"x\": \"..\"}}");
    assert_refused(run_dry(&outcome, "model=it"), SM86T_ERROR_IO, "not a plain file");
}

/* The last two are never parsed, but would be copied into the result. */
static void a_link_to_some_other_file_is_not_read(void **state)
{
    static const char *const names[] = {"config.json",         "model.safetensors",
                                        "adapter_config.json", "tokenizer.json",
                                        "merges.txt",          "vocab.json"};
    for (size_t at = 0; at < sizeof names / sizeof names[0]; at++) {
        char command[256];
        start_afresh(state);
        snprintf(command, sizeof command,
                 "mkdir away/blobs && echo private >away/blobs/notes && "
                 "ln -sf ../away/blobs/notes it/%s",
                 names[at]);
        shell(command);
        assert_refused(run_train(&outcome, "model=it steps=1"), SM86T_ERROR_IO,
                       "outside its folder");
        shell("! grep -rs private out");
    }
}

static void a_pipe_in_a_folder_is_not_waited_for(void **state)
{
    (void)state;
    shell("rm it/config.json && mkfifo it/config.json");
    assert_refused(run_dry(&outcome, "model=it"), SM86T_ERROR_IO, "not a plain file");
}

static void links_to_the_models_own_files_are_followed(void **state)
{
    (void)state;
    double right = loss_of("it");
    shell("mv it/model.safetensors away && ln -s ../away/model.safetensors it && "
          "mv it/config.json it/v2.json && ln -s v2.json it/config.json");
    assert_true(loss_of("it") == right);
}

/* A blob may itself be a link into the store that a cache's models share. */
static void a_snapshot_of_links_is_read_by_name_and_by_path(void **state)
{
    (void)state;
    shell("m=hub/models--me--mine && mkdir -p $m/refs $m/blobs $m/snapshots/12ab hub/blobs/00 && "
          "printf 12ab >$m/refs/main && for f in config.json model.safetensors; do "
          "h=$(sha1sum <it/$f | cut -c 1-40) && cp it/$f $m/blobs/$h && "
          "ln -s ../../blobs/$h $m/snapshots/12ab/$f; done && "
          "mv $m/blobs/$h hub/blobs/00/00$h && ln -s ../../blobs/00/00$h $m/blobs/$h");
    setenv("HF_HUB_CACHE", "hub", 1);
    assert_true(loss_of("me/mine") == loss_of("it"));
    assert_true(loss_of("hub/models--me--mine/snapshots/12ab") == loss_of("it"));
    run_write("hub/models--me--mine/refs/main", "../../../it");
    assert_refused(run_dry(&outcome, "model=me/mine"), SM86T_ERROR_IO, "neither a folder nor");
}

static void an_adapters_base_must_be_a_model(void **state)
{
    (void)state;
    assert_ok(run_train(&outcome, "model=it lora_rank=2 steps=1"));
    shell("echo private >away/merges.txt && sed -i 's|/it\"|/away\"|' out/adapter_config.json");
    assert_refused(run_train(&outcome, "model=out out=second"), SM86T_ERROR_IO, "away/config.json");
    shell("! grep -rs private second");
}

static void a_checkpoints_members_stay_inside_it(void **state)
{
    static const char *const names[] = {"checkpoint/step-2.store", "checkpoint/state.json",
                                        "log.jsonl"};
    for (size_t at = 0; at < sizeof names / sizeof names[0]; at++) {
        char command[256];
        start_afresh(state);
        outcome.stop_at = 2;
        assert_ok(run_train(&outcome, ""));
        snprintf(command, sizeof command,
                 "f=out/%s && mv $f away/other && ln -s $PWD/away/other $f", names[at]);
        shell(command);
        assert_refused(run_train(&outcome, ""), SM86T_ERROR_IO, "outside its folder");
    }
}

static void a_result_replaces_a_link_and_not_its_target(void **state)
{
    (void)state;
    outcome.stop_at = 2;
    assert_ok(run_train(&outcome, ""));
    shell("echo mine >away/notes && ln -sf ../away/notes out/loss.svg && "
          "ln -s ../away/notes out/config.json");
    assert_ok(run_train(&outcome, ""));
    shell("grep -qx mine away/notes && grep -q hidden_size out/config.json");
}

int main(void)
{
#define AFRESH(test) cmocka_unit_test_setup(test, start_afresh)
    const struct CMUnitTest tests[] = {
        AFRESH(an_index_names_only_files_beside_it),
        AFRESH(a_link_to_some_other_file_is_not_read),
        AFRESH(a_pipe_in_a_folder_is_not_waited_for),
        AFRESH(links_to_the_models_own_files_are_followed),
        AFRESH(a_snapshot_of_links_is_read_by_name_and_by_path),
        AFRESH(an_adapters_base_must_be_a_model),
        AFRESH(a_checkpoints_members_stay_inside_it),
        AFRESH(a_result_replaces_a_link_and_not_its_target),
    };
    return cmocka_run_group_tests_name("links", tests, runs_enter, NULL);
}
