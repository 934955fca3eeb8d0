#include "lm/runs.h"

#include "support/test.h"

#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_WORDS = 16,
    MOST_STEPS = 100000,
    RECORDS = 60
};

void run_write(const char *path, const char *text)
{
    write_whole_file(subject_path(path), text, strlen(text));
}

struct subject runs_model(void)
{
    struct subject subject = {{sizeof subject.model, SM86T_LM_FAMILY_LLAMA, .vocabulary = 256,
                               .width = 16, .layers = 2, .heads = 2, .kv_heads = 1, .ffn_width = 32,
                               .context = RUN_CONTEXT, .initial_deviation = 0.3}};
    subject.store = subject_empty_store();
    assert_ok(sm86t_lm_tokenizer_of_bytes(&subject.tokenizer));
    assert_ok(sm86t_lm_add_parameters(subject.store, &subject.model, SM86T_F32));
    return subject;
}

static void write_model(void)
{
    struct subject subject = runs_model();
    sm86t_lm_source source = subject_export(&subject);
    assert_ok(sm86t_lm_save_folder(&source, subject_path("model"), NULL));
    subject_free(&subject);
}

void runs_set_up(void)
{
    write_model();
    FILE *data = fopen(subject_path("data.jsonl"), "w");
    assert_non_null(data);
    for (int at = 0; at < RECORDS; at++) /* of unequal lengths */
        fprintf(data, "{\"prompt\": \"%d:\", \"completion\": \"%.*s\"}\n", at, 1 + at * 7 % 19,
                &"abcdefghijklmnopqrstuvwxyz"[at % 5]);
    fclose(data);
    run_write("run.yaml", "model: model\ndata: data.jsonl\nout: out\nsteps: 6\n"
                          "context: 24\nlr: 1e-2\nvalidation: 0.2\ndevice: cpu\nthreads: 1\n");
}

int runs_enter(void **state)
{
    (void)state;
    runs_set_up();
    return chdir(scratch_folder());
}

static void take_note(void *context, const char *line)
{
    struct outcome *outcome = context;
    size_t used = strlen(outcome->notes);
    snprintf(outcome->notes + used, sizeof outcome->notes - used, "%s\n", line);
}

static uint32_t take_progress(void *context, const sm86t_lm_progress *progress)
{
    const struct outcome *outcome = context;
    return progress->flags & SM86T_LM_PROGRESS_STEPPED && progress->step == outcome->stop_at;
}

/* It lasts until the next call. */
static const sm86t_lm_run *run_of(struct outcome *outcome, const char *words)
{
    static char text[1024];
    static const char *settings[MOST_WORDS];
    static sm86t_lm_run run;
    run = (sm86t_lm_run){sizeof run,   0,       outcome->file ? outcome->file : "run.yaml",
                         settings,     outcome, take_note,
                         take_progress};
    snprintf(text, sizeof text, "%s", words);
    for (char *word = strtok(text, " "); word; word = strtok(NULL, " "))
        settings[run.setting_count++] = word;
    outcome->notes[0] = '\0';
    outcome->last.size = sizeof outcome->last;
    outcome->needs.size = sizeof outcome->needs;
    outcome->score.size = sizeof outcome->score;
    return &run;
}

sm86t_status run_train(struct outcome *outcome, const char *words)
{
    return sm86t_lm_train(run_of(outcome, words), &outcome->last);
}

sm86t_status run_dry(struct outcome *outcome, const char *words)
{
    return sm86t_lm_dry_run(run_of(outcome, words), &outcome->needs);
}

sm86t_status run_evaluate(struct outcome *outcome, const char *words)
{
    return sm86t_lm_evaluate(run_of(outcome, words), &outcome->score);
}

int run_logged(const char *folder, const char *key, double *values, int most)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/log.jsonl", scratch_folder(), folder);
    char *text = read_whole_file(path, NULL);
    int count = 0;
    for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n")) {
        json_t *entry = json_loads(line, 0, NULL);
        assert_int_equal(json_integer_value(json_object_get(entry, "version")), 1);
        if (json_object_get(entry, key)) {
            assert_true(count < most);
            values[count++] = json_number_value(json_object_get(entry, key));
        }
        json_decref(entry);
    }
    free(text);
    return count;
}

void assert_same_runs(const char *folder, const char *other)
{
    int status;
    char *difference =
        run_command(&status, "cd '%s' && diff -r -x log.jsonl -x state.json '%s' '%s'",
                    scratch_folder(), folder, other);
    assert_string_equal(difference, "");
    assert_int_equal(status, 0);
    free(difference);
    static const char *const keys[] = {"step", "loss", "val_loss", "grad_norm"};
    for (size_t at = 0; at < sizeof keys / sizeof keys[0]; at++) {
        static double values[2][MOST_STEPS];
        int count = run_logged(folder, keys[at], values[0], MOST_STEPS);
        assert_true(count > 0);
        assert_int_equal(run_logged(other, keys[at], values[1], MOST_STEPS), count);
        assert_memory_equal(values[0], values[1], count * sizeof values[0][0]);
    }
}
