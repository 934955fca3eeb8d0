/* The sm86train program: its commands, and what they share. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <sm86train/lm.h>
#include <sm86train/sm86train.h>

#include <stdbool.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define CLI_EVIDENCE_FILE "sm86train-evidence.yaml"

enum {
    CLI_EXIT_FAILED = 1,
    CLI_EXIT_USAGE = 2,
    CLI_MOST_OPTIONS = 12
};

struct cli_option {
    const char *name;  /* without its dashes */
    const char *value; /* what help calls the value; NULL if it takes none */
    const char *help;
    char letter;         /* of its short form, such as -o; or 0 */
    const char *key;     /* of a run, which it sets in the commands that take a run file */
    int64_t least, most; /* of a whole number; both 0 for any other value */
};

/* Options that mean the same in every command. */
/* clang-format off */
#define CLI_DEVICE_OPTION {"device", "D", "auto (the default), cpu, emu or cuda:N", .key = "device"}
#define CLI_THREADS_OPTION \
    {"threads", "N", "for the cpu device; default: every core", .key = "threads", .least = 1, \
     .most = 1024}
#define CLI_DTYPE_OPTION \
    {"dtype", "T", "f32 or bf16; default: bf16 on a card, and otherwise f32", .key = "dtype"}
#define CLI_BASE_OPTION \
    {"base", "DIR", "for an adapter, in place of the base that it names", .key = "base"}
/* clang-format on */

struct cli_arguments {
    const struct cli_command *command;
    const char *operand;
    const char *const *more; /* the operands after the first */
    uint32_t more_count;
    /* In the order of the command's options: NULL if not given, and "" for one with no value. */
    const char *values[CLI_MOST_OPTIONS];
};

struct cli_command {
    const char *name;    /* one word, or two */
    const char *operand; /* what help calls it; NULL if the command takes none */
    const char *summary;
    struct cli_option options[CLI_MOST_OPTIONS];
    void (*run)(const struct cli_arguments *arguments); /* it returns only if all went well */
    const char *more; /* what help calls any further operands; NULL if it takes none */
};

extern const struct cli_command cli_devices, cli_ops, cli_emit, cli_qualify, cli_ledger,
    cli_bench_step, cli_train, cli_eval, cli_generate, cli_export, cli_disasm;

/* Prints one line on stderr, and exits. */
_Noreturn void cli_fail(int exit_status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Exits with the library's message, unless the call succeeded. */
void cli_check(sm86t_status status);

/* Stores the address of one of the emulator's functions, or exits. */
void cli_emulator_function(const char *name, void *function_pointer);

/* `words` are those after the command's name, and end in NULL. On --help, prints it and exits. */
struct cli_arguments cli_parse(const struct cli_command *command, char **words);

/* An option's value as a whole number, or `otherwise` if it was not given. */
int64_t cli_number(const struct cli_arguments *arguments, int option, int64_t otherwise);

/* Likewise, for any number in a range. */
double cli_real(const struct cli_arguments *arguments, int option, double least, double most,
                double otherwise);

/* An option's value, f32 or bf16, or `otherwise` if it was not given. */
sm86t_dtype cli_dtype(const struct cli_arguments *arguments, int option, sm86t_dtype otherwise);

/* Opens a device, with the default for a NULL name or 0 threads, and describes it. */
sm86t_device *cli_open_device(const char *name, int64_t threads, sm86t_device_info *info);

/* Never NULL. The memory is zeroed. */
void *cli_allocate(size_t count, size_t bytes);

#endif
