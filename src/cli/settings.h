/* The KEY=VALUE settings of a run, as a command line gives them. */
#ifndef CLI_SETTINGS_H
#define CLI_SETTINGS_H

#include "cli.h"

/* Starts zeroed. Of two for one key, the later wins. */
struct cli_settings {
    char **texts;
    uint32_t count;
};

void cli_settings_add(struct cli_settings *settings, const char *key, const char *value);

/* The operands after the run file. */
void cli_settings_add_operands(struct cli_settings *settings,
                               const struct cli_arguments *arguments);

/* Each option that was given, and has a key. */
void cli_settings_add_options(struct cli_settings *settings, const struct cli_arguments *arguments);

void cli_settings_free(struct cli_settings *settings);

#endif
