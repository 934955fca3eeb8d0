/* For random kernels, our cubin and ptxas's of the twin give the same bits: those of the host. */
#include "emit/script.h"

#include "base/numbers.h"

#include <stdlib.h>

enum {
    BATCH = 50
};

/* Returns how many runs disagreed. */
static int check_batch(const char *ptxas, uint64_t first_seed, int count)
{
    static struct script_memory expected;
    struct script *scripts[BATCH];
    struct program *programs[BATCH];
    for (int i = 0; i < count; i++) {
        scripts[i] = script_generate(first_seed + i);
        programs[i] = script_compile(scripts[i]);
    }
    char *cubin = emitted_assemble(ptxas, programs, count);
    void *twins = emitted_load(cubin);
    int wrong = 0;
    for (int i = 0; i < count; i++) {
        script_interpret(scripts[i], &expected);
        wrong += !script_agrees(scripts[i], programs[i], NULL, &expected);
        wrong += !script_agrees(scripts[i], programs[i], twins, &expected);
        program_free(programs[i]);
        free(scripts[i]);
    }
    emitted_unload(twins);
    free(cubin);
    return wrong;
}

static void random_kernels_agree_with_their_twins(void **state)
{
    (void)state;
    const char *ptxas = require_tool("cuda12", "ptxas");
    int64_t count = (int64_t)script_count(300);
    int wrong = 0;
    for (int64_t done = 0; done < count; done += BATCH)
        wrong += check_batch(ptxas, script_first_seed() + done, (int)min_i64(BATCH, count - done));
    assert_int_equal(wrong, 0);
}

/* In these, ptxas carries an HMMA's sum round a loop in 23 and 22 cycles, and not the usual 24. */
static void short_loops_of_ptxas_raise_no_hazard(void **state)
{
    (void)state;
    const char *ptxas = require_tool("cuda12", "ptxas");
    assert_int_equal(check_batch(ptxas, 2410, 1) + check_batch(ptxas, 2993, 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_kernels_agree_with_their_twins),
        cmocka_unit_test(short_loops_of_ptxas_raise_no_hazard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
