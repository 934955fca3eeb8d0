#include "settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Takes over `text`, which is NULL if there was no memory for it. */
static void add_text(struct cli_settings *settings, char *text)
{
    char **texts = realloc(settings->texts, (settings->count + 1) * sizeof *texts);
    if (!text || !texts)
        cli_fail(CLI_EXIT_FAILED, "out of memory");
    texts[settings->count++] = text;
    settings->texts = texts;
}

void cli_settings_add(struct cli_settings *settings, const char *key, const char *value)
{
    char *text;
    add_text(settings, asprintf(&text, "%s=%s", key, value) < 0 ? NULL : text);
}

void cli_settings_add_operands(struct cli_settings *settings, const struct cli_arguments *arguments)
{
    for (uint32_t at = 0; at < arguments->more_count; at++)
        add_text(settings, strdup(arguments->more[at]));
}

void cli_settings_add_options(struct cli_settings *settings, const struct cli_arguments *arguments)
{
    for (int at = 0; at < CLI_MOST_OPTIONS; at++) {
        const char *key = arguments->command->options[at].key;
        if (!key || !arguments->values[at])
            continue;
        if (strcmp(key, "dtype") == 0) /* so that every command refuses a wrong one alike */
            cli_dtype(arguments, at, SM86T_DTYPE_DEFAULT);
        cli_settings_add(settings, key, arguments->values[at]);
    }
}

void cli_settings_free(struct cli_settings *settings)
{
    while (settings->count)
        free(settings->texts[--settings->count]);
    free(settings->texts);
}
