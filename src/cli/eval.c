/* sm86train eval: a model's loss on files, or a run's on the data that it holds out. */
#include "cli.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Each option sets the run's key of the same index. */
static const char *const option_keys[] = {"device",  "threads",   "dtype",
                                          "context", "eval_rows", "base"};

static void show_note(void *context, const char *line)
{
    (void)context;
    puts(line);
    fflush(stdout);
}

static char *setting_of(const char *key, const char *value)
{
    size_t bytes = strlen(key) + strlen(value) + sizeof "=";
    char *setting = cli_allocate(bytes, 1);
    snprintf(setting, bytes, "%s=%s", key, value);
    return setting;
}

/* A list in YAML, whose quoted strings spell a quote as two. */
static char *data_setting(const char *const *paths, uint32_t count)
{
    size_t bytes = sizeof "data=[]";
    for (uint32_t at = 0; at < count; at++)
        bytes += 2 * strlen(paths[at]) + sizeof "'',";
    char *setting = cli_allocate(bytes, 1);
    char *end = stpcpy(setting, "data=[");
    for (uint32_t at = 0; at < count; at++) {
        end = stpcpy(end, at ? ",'" : "'");
        for (const char *byte = paths[at]; *byte; byte++) {
            if (*byte == '\'')
                *end++ = *byte;
            *end++ = *byte;
        }
        *end++ = '\'';
    }
    *end = ']';
    return setting;
}

static bool is_run_file(const char *path)
{
    struct stat facts;
    const char *dot = strrchr(path, '.');
    if (dot && (strcmp(dot, ".yaml") == 0 || strcmp(dot, ".yml") == 0))
        return true;
    bool holds_weights = dot && (strcmp(dot, ".gguf") == 0 || strcmp(dot, ".safetensors") == 0);
    return !holds_weights && stat(path, &facts) == 0 && !S_ISDIR(facts.st_mode);
}

static void run(const struct cli_arguments *arguments)
{
    char **settings =
        cli_allocate(arguments->more_count + COUNT_OF(option_keys) + 2, sizeof *settings);
    sm86t_lm_run run = {sizeof run, .settings = (const char *const *)settings, .note = show_note};
    if (is_run_file(arguments->operand)) {
        run.file = arguments->operand;
        for (uint32_t at = 0; at < arguments->more_count; at++)
            settings[run.setting_count++] = strdup(arguments->more[at]);
    } else {
        if (!arguments->more_count)
            cli_fail(CLI_EXIT_USAGE, "eval needs a file to score %s on", arguments->operand);
        settings[run.setting_count++] = setting_of("model", arguments->operand);
        settings[run.setting_count++] = data_setting(arguments->more, arguments->more_count);
    }
    for (size_t at = 0; at < COUNT_OF(option_keys); at++) {
        if (arguments->values[at])
            settings[run.setting_count++] = setting_of(option_keys[at], arguments->values[at]);
    }

    sm86t_lm_score score = SM86T_INIT(sm86t_lm_score);
    cli_check(sm86t_lm_evaluate(&run, &score));
    printf("tokens %lld\nperplexity %.4f\nloss %.6f\n", (long long)score.tokens, exp(score.loss),
           score.loss);
    while (run.setting_count)
        free(settings[--run.setting_count]);
    free(settings);
}

const struct cli_command cli_eval = {
    .name = "eval",
    .operand = "MODEL",
    .more = "FILE..., or RUN.yaml [KEY=VALUE...]",
    .summary = "Prints a model's loss on files, or a run's on its held-out data.",
    .options =
        {
            {"device", "D", "auto (the default), cpu, emu or cuda:N"},
            {"threads", "N", "for the cpu device; default: every core"},
            {"dtype", "T", "f32 or bf16; default: bf16 on a card, and otherwise f32"},
            {"context", "N", "tokens in a row; default: the model's, up to 512"},
            {"rows", "N", "score only this many rows"},
            {"base", "DIR", "for an adapter, in place of the base that it names"},
        },
    .run = run,
};
