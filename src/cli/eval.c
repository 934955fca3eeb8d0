/* sm86train eval: a model's loss on files, or a run's on the data that it holds out. */
#include "settings.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void show_note(void *context, const char *line)
{
    (void)context;
    puts(line);
    fflush(stdout);
}

/* A list in YAML, whose quoted strings spell a quote as two. */
static char *list_of(const char *const *paths, uint32_t count)
{
    size_t bytes = sizeof "[]";
    for (uint32_t at = 0; at < count; at++)
        bytes += 2 * strlen(paths[at]) + sizeof "'',";
    char *list = cli_allocate(bytes, 1);
    char *end = stpcpy(list, "[");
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
    return list;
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
    struct cli_settings settings = {0};
    sm86t_lm_run run = {sizeof run, .note = show_note};
    if (is_run_file(arguments->operand)) {
        run.file = arguments->operand;
        cli_settings_add_operands(&settings, arguments);
    } else {
        if (!arguments->more_count)
            cli_fail(CLI_EXIT_USAGE, "eval needs a file to score %s on", arguments->operand);
        char *files = list_of(arguments->more, arguments->more_count);
        cli_settings_add(&settings, "model", arguments->operand);
        cli_settings_add(&settings, "data", files);
        free(files);
    }
    cli_settings_add_options(&settings, arguments);
    run.settings = (const char *const *)settings.texts;
    run.setting_count = settings.count;

    sm86t_lm_score score = SM86T_INIT(sm86t_lm_score);
    cli_check(sm86t_lm_evaluate(&run, &score));
    printf("tokens %lld\nperplexity %.4f\nloss %.6f\n", (long long)score.tokens, exp(score.loss),
           score.loss);
    cli_settings_free(&settings);
}

const struct cli_command cli_eval = {
    .name = "eval",
    .operand = "MODEL",
    .more = "FILE..., or RUN.yaml [KEY=VALUE...]",
    .summary = "Prints a model's loss on files, or a run's on its held-out data.",
    .options =
        {
            {"context", "N", "tokens in a row; default: the model's, up to 512", .key = "context",
             .least = 2, .most = INT32_MAX},
            {"rows", "N", "score only this many rows", .key = "eval_rows", .least = 1,
             .most = INT32_MAX},
            CLI_BASE_OPTION,
            CLI_DEVICE_OPTION,
            CLI_THREADS_OPTION,
            CLI_DTYPE_OPTION,
        },
    .run = run,
};
