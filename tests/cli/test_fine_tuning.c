/* sm86train train, eval and generate as programs: kills, Ctrl-C, a full disk, and their output. */
#include "cli/programs.h"
#include "lm/runs.h"
#include "lm/text_folder.h"
#include "support/test.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILLED_RUN "sm86train train run.yaml steps=60 eval_every=7"

/* Its steps are the same however many it has, so it can be left running until it is signalled. */
#define ENDLESS_RUN "sm86train train run.yaml schedule=constant warmup=0 eval_every=0 steps=1e9"

enum {
    PATIENCE_MILLISECONDS = 60000
};

static void assert_prints(const char *command, const char *words)
{
    char *output = program_output(command, 0);
    assert_contains(output, words);
    free(output);
}

static int set_up(void **state)
{
    (void)state;
    runs_set_up();
    assert_prints(KILLED_RUN " out=unbroken", "step 60/60");
    return 0;
}

/* A run into "out", and the news of each change to its files. */
struct child {
    pid_t id;
    int changes;
};

static struct child start_run(const char *run)
{
    char programs[PATH_MAX];
    char command[2 * PATH_MAX];
    char path[PATH_MAX];
    assert_non_null(realpath("build/bin", programs));
    snprintf(command, sizeof command, "exec '%s'/%s save_every=3 >printed 2>&1", programs, run);
    free(program_output("mkdir -p out/checkpoint", 0));
    struct child child = {.changes = inotify_init1(IN_CLOEXEC)};
    for (int is_inner = 0; is_inner < 2; is_inner++) {
        snprintf(path, sizeof path, "%s/out%s", scratch_folder(), is_inner ? "/checkpoint" : "");
        assert_true(inotify_add_watch(child.changes, path,
                                      IN_CREATE | IN_MODIFY | IN_MOVED_TO | IN_DELETE) >= 0);
    }
    child.id = fork();
    if (child.id == 0) {
        if (chdir(scratch_folder()) == 0)
            execl("/bin/sh", "sh", "-c", command, NULL);
        _exit(EXIT_FAILURE);
    }
    return child;
}

/* Waits for `count` changes to files whose names have `part`, or for the result to be written. */
static void await_changes(struct child child, const char *part, int64_t count)
{
    while (count > 0) {
        _Alignas(struct inotify_event) char events[4096];
        assert_int_equal(poll(&(struct pollfd){child.changes, POLLIN}, 1, PATIENCE_MILLISECONDS),
                         1);
        ssize_t size = read(child.changes, events, sizeof events);
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            count -= event->len && strstr(event->name, part);
            count = event->len && strcmp(event->name, "config.json") == 0 ? 0 : count;
            at += sizeof *event + event->len;
        }
    }
}

static int end_run(struct child child, int signal_number)
{
    int status;
    kill(child.id, signal_number);
    assert_int_equal(waitpid(child.id, &status, 0), child.id);
    close(child.changes);
    return status;
}

/* The stopped run must have a checkpoint of its last step, and go on as an unbroken one does. */
static void extend_and_compare(void)
{
    assert_prints("step=$(sed -n 's/.*stopped after step \\([0-9]*\\) of .*, and saved.*/\\1/p' "
                  "printed) && " ENDLESS_RUN
                  " steps=$((step + 2)) | grep \"resuming after step $step \" && " ENDLESS_RUN
                  " steps=$((step + 2)) out=whole",
                  "val_loss");
    assert_same_runs("out", "whole");
    free(program_output("rm -r out whole", 0));
}

/* Each kill follows a change to a file, so most of them fall inside a save. */
static void a_killed_run_resumes_with_the_same_bits(void **state)
{
    (void)state;
    static const char *const moments[] = {"", ".store", "state.json", "log.jsonl", "loss.svg"};
    uint64_t seed = 11;
    int kills = 0;
    for (int round = 0; round < 3; round++) {
        for (int attempt = 0; attempt < 8; attempt++) {
            struct child child = start_run(KILLED_RUN);
            await_changes(child, moments[random_between(&seed, 0, 4)], random_between(&seed, 1, 9));
            int status = end_run(child, SIGKILL);
            assert_true(WIFSIGNALED(status) || WEXITSTATUS(status) == 0);
            kills += WIFSIGNALED(status);
        }
        struct child child = start_run(KILLED_RUN);
        await_changes(child, "model.safetensors", 1);
        end_run(child, SIGKILL);
        assert_prints(KILLED_RUN, "val_loss");
        assert_same_runs("out", "unbroken");
        free(program_output("rm -r out", 0));
    }
    assert_true(kills > 0);
}

static void an_interrupted_run_saves_and_keeps_others_out(void **state)
{
    (void)state;
    static const int signals[] = {SIGINT, SIGTERM};
    for (size_t at = 0; at < sizeof signals / sizeof signals[0]; at++) {
        struct child child = start_run(ENDLESS_RUN);
        await_changes(child, ".store", 1);
        char *refusal = program_output("sm86train train run.yaml 2>&1 || true", 0);
        int status = end_run(child, signals[at]);
        assert_contains(refusal, "another run is using out");
        free(refusal);
        assert_true(WIFEXITED(status));
        assert_int_equal(WEXITSTATUS(status), 128 + signals[at]);
        extend_and_compare();
    }
}

/* A limit on the size of files stands for the full disk. */
static void a_full_disk_keeps_the_last_checkpoint(void **state)
{
    (void)state;
    struct child child = start_run(ENDLESS_RUN);
    await_changes(child, "state.json", 1);
    end_run(child, SIGINT);
    assert_prints("cp -r out/checkpoint kept; ulimit -f 200; " ENDLESS_RUN
                  " save_every=1 2>&1; [ $? = 1 ]",
                  ": File too large; the checkpoint of step ");
    free(program_output("diff -r out/checkpoint kept", 0));
    extend_and_compare();
}

static void eval_scores_files_and_runs(void **state)
{
    (void)state;
    double held_out[16];
    int count = run_logged("unbroken", "val_loss", held_out, 16);
    char *output = program_output("sm86train eval run.yaml out=unbroken", 0);
    assert_float_equal(last_line_number(output, "loss "), held_out[count - 1], 1e-6);
    free(output);
    assert_prints("printf 0123456789 >\"it's [a] text\" && sm86train eval model \"it's [a] text\" "
                  "./*text --context 4 --device cpu",
                  "tokens 18\n");
    assert_program_refuses("sm86train eval model", 2, "needs a file");
    assert_program_refuses("sm86train eval nowhere data.jsonl", 1, "the model nowhere is neither");
}

static void options_win_over_keys(void **state)
{
    (void)state;
    static const char run[] =
        "sm86train train run.yaml --dry-run --device cpu --threads=1 --dtype bf16 device=emu";
    assert_prints(run, "1 thread");
    assert_prints(run, "in bf16");
}

static void generate_continues_what_was_learned(void **state)
{
    (void)state;
    assert_prints("sm86train generate unbroken 7:cd -n 4", "efgh\n");
    assert_prints("printf 7:cd | sm86train generate unbroken -n 4", "efgh\n");
    assert_prints("sm86train generate unbroken -n 2 -- -7:cde", "fg\n");
    assert_prints("sm86train generate unbroken hello --chat 2>&1 || true", "template");
    assert_program_refuses("sm86train generate unbroken a b", 2, "put it in quotes");
    assert_program_refuses("sm86train generate unbroken a --top-p 2", 2, "--top-p is \"2\"");
}

/* Half of an untrained model's tokens are bytes that are no character alone. */
static void a_chat_goes_on_after_a_reply_that_is_not_text(void **state)
{
    (void)state;
    sm86t_lm_tokenizer *tokenizer;
    assert_ok(text_tokenizer(&tokenizer, text_document(), CHATML_TEMPLATE));
    sm86t_lm_tokenizer_free(tokenizer);
    assert_prints("mkdir shape && mv tokenizer.json *.jinja shape && "
                  "sed 's/\\(vocab_size.:\\) 256/\\1 262/' model/config.json >shape/config.json && "
                  "sm86train train run.yaml model=shape from_scratch=true steps=1 out=chatty && "
                  "printf 'a\\nb\\nc\\n' | sm86train generate chatty --chat -n 8 --temperature 9 "
                  "--threads 1 >replies 2>&1 && ! iconv -f UTF-8 -t UTF-16 replies >wide 2>&1",
                  "holds the model");
}

/* The others name published models, which the checks of `make test-interop` have. */
static void every_recipe_is_understood(void **state)
{
    (void)state;
    char top[PATH_MAX];
    char command[2 * PATH_MAX];
    assert_non_null(getcwd(top, sizeof top));
    snprintf(command, sizeof command,
             "for recipe in '%s'/examples/*.yaml; do sm86train train \"$recipe\" --dry-run "
             "model=model data=data.jsonl context=24 || exit; done",
             top);
    assert_prints(command, "so it fits");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_run_resumes_with_the_same_bits),
        cmocka_unit_test(an_interrupted_run_saves_and_keeps_others_out),
        cmocka_unit_test(a_full_disk_keeps_the_last_checkpoint),
        cmocka_unit_test(eval_scores_files_and_runs),
        cmocka_unit_test(options_win_over_keys),
        cmocka_unit_test(generate_continues_what_was_learned),
        cmocka_unit_test(a_chat_goes_on_after_a_reply_that_is_not_text),
        cmocka_unit_test(every_recipe_is_understood),
    };
    return cmocka_run_group_tests_name("fine-tuning", tests, set_up, NULL);
}
