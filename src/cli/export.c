/* sm86train export: a Hugging Face folder, or a PEFT adapter, to GGUF. */
#include "cli.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    OPTION_OUT,
    OPTION_TYPE,
    OPTION_MERGE,
    OPTION_BASE
};

#define TYPES "auto (as they are saved; the default), f32, f16, bf16, q8_0 or q4_0"

static sm86t_lm_gguf_type type_named(const char *name)
{
    for (sm86t_lm_gguf_type type = 0; sm86t_lm_gguf_type_name(type); type++) {
        if (strcasecmp(name, sm86t_lm_gguf_type_name(type)) == 0)
            return type;
    }
    cli_fail(CLI_EXIT_USAGE, "--type is \"%s\", but must be " TYPES, name);
}

static void run(const struct cli_arguments *arguments)
{
    const char *const *values = arguments->values;
    const char *path = values[OPTION_OUT];
    if (!path)
        cli_fail(CLI_EXIT_USAGE, "export needs -o FILE.gguf: see sm86train export --help");
    sm86t_lm_convert_options options = {
        .size = sizeof options,
        .type = values[OPTION_TYPE] ? type_named(values[OPTION_TYPE]) : SM86T_LM_GGUF_AUTO,
        .flags = values[OPTION_MERGE] ? SM86T_LM_CONVERT_MERGE : 0,
        .base = values[OPTION_BASE],
    };
    const char *modelfile;
    cli_check(sm86t_lm_convert(arguments->operand, path, &options, &modelfile));
    int folder_length = strrchr(path, '/') ? (int)(strrchr(path, '/') + 1 - path) : 0;
    printf("wrote %s, and %.*s%s for Ollama\n", path, folder_length, path, modelfile);
}

const struct cli_command cli_export = {
    .name = "export",
    .operand = "DIR",
    .summary = "Converts a model's folder, or an adapter's, to GGUF for llama.cpp and Ollama.",
    .options =
        {
            [OPTION_OUT] = {"out", "FILE", "the GGUF file to write", 'o'},
            [OPTION_TYPE] = {"type", "T", "of the matrices: " TYPES},
            [OPTION_MERGE] = {"merge", NULL,
                              "add an adapter to its base, and write the whole model"},
            [OPTION_BASE] = CLI_BASE_OPTION,
        },
    .run = run,
};
