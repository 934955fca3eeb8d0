/* The regression example. Its targets have a variance of 0.63. */
#include "cli/programs.h"
#include "support/test.h"

#include <stdlib.h>

static void check_device(const char *command)
{
    require_tool("lint", "c++");
    char *output = program_output(command, 0);
    assert_true(last_line_number(output, "reloaded at batch 1000: mean squared error ") < 0.005);
    free(output);
}

static void it_fits_on_the_cpu(void **state)
{
    (void)state;
    check_device("fit_mlp cpu 'my model'");
    assert_program_refuses("fit_mlp gpu9", 1, "gpu9");
}

static void it_fits_on_the_emulator(void **state)
{
    (void)state;
    check_device("fit_mlp emu");
}

static void it_is_under_a_hundred_lines(void **state)
{
    (void)state;
    int status;
    char *lines = run_command(&status, "wc -l < examples/fit_mlp.cpp");
    assert_in_range(strtol(lines, NULL, 10), 1, 99);
    free(lines);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_fits_on_the_cpu),
        cmocka_unit_test(it_fits_on_the_emulator),
        cmocka_unit_test(it_is_under_a_hundred_lines),
    };
    return cmocka_run_group_tests_name("fit_mlp", tests, NULL, NULL);
}
