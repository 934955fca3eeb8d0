/* Random kernels with loops, divergence, shared memory and many live registers give, in the
 * emulator and with its hazard checks on, what the host gives. */
#include "emit/script.h"

#include <stdlib.h>

static void random_kernels_agree_with_the_host(void **state)
{
    (void)state;
    static struct script_memory expected;
    uint64_t end = script_first_seed() + script_count(300);
    for (uint64_t seed = script_first_seed(); seed < end; seed++) {
        struct script *script = script_generate(seed);
        struct program *program = script_compile(script);
        script_interpret(script, &expected);
        assert_true(script_agrees(script, program, NULL, &expected));
        program_free(program);
        free(script);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_kernels_agree_with_the_host)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
