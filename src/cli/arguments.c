/* Reads a command's arguments by its table. */
#include "cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int count_options(const struct cli_command *command)
{
    int count = 0;
    while (count < CLI_MOST_OPTIONS && command->options[count].name)
        count++;
    return count;
}

static void print_help(const struct cli_command *command)
{
    printf("Usage: sm86train %s [OPTION...]%s%s%s%s\n%s\n\n", command->name,
           command->operand ? " " : "", command->operand ? command->operand : "",
           command->more ? " " : "", command->more ? command->more : "", command->summary);
    for (int at = 0; at < count_options(command); at++) {
        const struct cli_option *option = &command->options[at];
        char usage[32];
        const char short_form[] = {'-', option->letter, ',', ' ', '\0'};
        snprintf(usage, sizeof usage, "%s--%s %s", option->letter ? short_form : "", option->name,
                 option->value ? option->value : "");
        printf("  %-18s%s\n", usage, option->help);
    }
}

static int find_option(const struct cli_command *command, const char *word)
{
    size_t length = strcspn(word, "=");
    for (int at = 0; at < count_options(command); at++) {
        const char *name = command->options[at].name;
        if (length == strlen(name) + 2 && word[1] == '-' && !strncmp(word + 2, name, length - 2))
            return at;
        if (length == 2 && word[1] == command->options[at].letter)
            return at;
    }
    cli_fail(CLI_EXIT_USAGE, "unknown option %.*s: see sm86train %s --help", (int)length, word,
             command->name);
}

static void check_number(const struct cli_option *option, const char *text)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || *end || number < option->least || number > option->most)
        cli_fail(CLI_EXIT_USAGE, "--%s is \"%s\", but must be a whole number from %lld to %lld",
                 option->name, text, (long long)option->least, (long long)option->most);
}

/* Reads --NAME, --NAME=VALUE or --NAME VALUE, and gives the last word that it used. */
static char **parse_option(struct cli_arguments *arguments, char **word)
{
    int index = find_option(arguments->command, *word);
    const struct cli_option *option = &arguments->command->options[index];
    const char *equals = strchr(*word, '=');
    const char *value = equals ? equals + 1 : "";
    if (!option->value && equals)
        cli_fail(CLI_EXIT_USAGE, "--%s takes no value", option->name);
    if (option->value && !equals && word[1] && strncmp(word[1], "--", 2) != 0)
        value = *++word;
    if (option->value && !*value)
        cli_fail(CLI_EXIT_USAGE, "--%s needs a value", option->name);
    if (option->most)
        check_number(option, value);
    arguments->values[index] = value;
    return word;
}

struct cli_arguments cli_parse(const struct cli_command *command, char **words)
{
    /* Further operands are gathered at the front of `words`, which has been read by then. */
    struct cli_arguments arguments = {command, .more = (const char *const *)words};
    bool has_options = true; /* until "--" */
    for (char **word = words; *word; word++) {
        if (has_options && (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0)) {
            print_help(command);
            exit(EXIT_SUCCESS);
        }
        if (has_options && strcmp(*word, "--") == 0)
            has_options = false;
        else if (has_options && **word == '-')
            word = parse_option(&arguments, word);
        else if (command->operand && !arguments.operand)
            arguments.operand = *word;
        else if (command->more)
            words[arguments.more_count++] = *word;
        else
            cli_fail(CLI_EXIT_USAGE, "unexpected argument \"%s\": see sm86train %s --help", *word,
                     command->name);
    }
    if (command->operand && !arguments.operand)
        cli_fail(CLI_EXIT_USAGE, "%s needs a %s: see sm86train %s --help", command->name,
                 command->operand, command->name);
    return arguments;
}

int64_t cli_number(const struct cli_arguments *arguments, int option, int64_t otherwise)
{
    const char *text = arguments->values[option];
    return text ? strtoll(text, NULL, 10) : otherwise;
}

double cli_real(const struct cli_arguments *arguments, int option, double least, double most,
                double otherwise)
{
    const char *text = arguments->values[option];
    if (!text)
        return otherwise;
    char *end;
    double number = strtod(text, &end);
    if (*end || !(number >= least && number <= most))
        cli_fail(CLI_EXIT_USAGE, "--%s is \"%s\", but must be a number from %g to %g",
                 arguments->command->options[option].name, text, least, most);
    return number;
}

sm86t_dtype cli_dtype(const struct cli_arguments *arguments, int option, sm86t_dtype otherwise)
{
    const char *name = arguments->values[option];
    if (!name)
        return otherwise;
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_BF16; dtype++) {
        if (strcmp(name, sm86t_dtype_name(dtype)) == 0)
            return dtype;
    }
    cli_fail(CLI_EXIT_USAGE, "--%s is \"%s\", but must be f32 or bf16",
             arguments->command->options[option].name, name);
}
