/* Running the programs, and checking what they print. */
#include "cli/programs.h"

#include "support/test.h"

#include <stdlib.h>
#include <string.h>

static char *latest_errors(void)
{
    int status;
    return run_command(&status, "cat '%s/stderr'", scratch_folder());
}

char *program_output(const char *command, int status)
{
    int found;
    char *output = run_command(&found,
                               "export PATH=\"$PWD/build/bin:$PATH\" CUDA_VISIBLE_DEVICES= && "
                               "unset SM86TRAIN_DEVICE && cd '%s' && (%s) 2>stderr",
                               scratch_folder(), command);
    if (found != status) {
        char *errors = latest_errors();
        print_error("%s%s", output, errors);
        free(errors);
        fail_msg("%s exited with %d, not %d", command, found, status);
    }
    return output;
}

void assert_contains(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("\"%s\" is not in:\n%s", words, text);
}

void assert_program_refuses(const char *command, int status, const char *words)
{
    char *output = program_output(command, status);
    char *errors = latest_errors();
    assert_string_equal(output, "");
    assert_contains(errors, words);
    assert_int_equal(strcspn(errors, "\n") + 1, strlen(errors));
    free(output);
    free(errors);
}

double last_line_number(const char *output, const char *prefix)
{
    const char *line = output + strlen(output) - 1;
    while (line > output && line[-1] != '\n')
        line--;
    assert_memory_equal(line, prefix, strlen(prefix));
    char *end;
    double number = strtod(line + strlen(prefix), &end);
    assert_string_equal(end, "\n");
    return number;
}
