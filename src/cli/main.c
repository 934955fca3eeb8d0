/* Finds the command that was asked for, and runs it. */
#include "cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct cli_command *const commands[] = {
    &cli_devices,    &cli_ops,   &cli_emit, &cli_disasm,   &cli_qualify, &cli_ledger,
    &cli_bench_step, &cli_train, &cli_eval, &cli_generate, &cli_export};

static void print_commands(void)
{
    puts("Usage: sm86train COMMAND [OPTION...]\n");
    for (size_t at = 0; at < COUNT_OF(commands); at++)
        printf("  %-14s%s\n", commands[at]->name, commands[at]->summary);
    printf("  %-14s%s\n", "--version", "Prints the library's version.");
    puts("\nsm86train COMMAND --help lists a command's options.");
}

static void print_version(void)
{
    uint32_t version = sm86t_version();
    printf("sm86train %u.%u.%u\n", version / 1000000, version / 1000 % 1000, version % 1000);
}

/* The words after the command's name, or NULL if they do not start with it. */
static char **after_name(const char *name, char **words)
{
    for (; *name; words++) {
        size_t length = strcspn(name, " ");
        if (!*words || strlen(*words) != length || strncmp(*words, name, length) != 0)
            return NULL;
        name += length + (name[length] == ' ');
    }
    return words;
}

static void run_command(char **words)
{
    const char *nearest = "--help";
    for (size_t at = 0; at < COUNT_OF(commands); at++) {
        char **rest = after_name(commands[at]->name, words);
        if (rest) {
            struct cli_arguments arguments = cli_parse(commands[at], rest);
            commands[at]->run(&arguments);
            return;
        }
        if (*words[0] && strncmp(commands[at]->name, words[0], strlen(words[0])) == 0)
            nearest = commands[at]->name;
    }
    cli_fail(CLI_EXIT_USAGE, "unknown command \"%s\": try sm86train %s", words[0], nearest);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        cli_fail(CLI_EXIT_USAGE, "no command was given: try sm86train --help");
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        print_commands();
    else if (strcmp(argv[1], "--version") == 0)
        print_version();
    else
        run_command(argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        cli_fail(CLI_EXIT_FAILED, "cannot write the output: %s", strerror(errno));
    return EXIT_SUCCESS;
}
