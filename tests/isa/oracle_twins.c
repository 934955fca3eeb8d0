/* Runs the catalogue's ops in the emulator, as our cubins and as ptxas compiles their twins. Both
 * must give the CPU device's results and raise no hazard. By default it takes a sample, and with
 * SM86TRAIN_TEST_SWEEP=1 every entry. */
#include "isa/tools.h"
#include "support/test.h"

#include <sm86train/qualify.h>

#include <stdlib.h>

enum {
    ENTRIES_PER_SAMPLE = 5 /* no multiple of 3, so that the three types take turns */
};

static void assert_passes(sm86t_device *device, uint32_t entry, sm86t_backend backend)
{
    sm86t_trial trial = SM86T_INIT(sm86t_trial);
    assert_ok(sm86t_trial_run(device, entry, backend, &trial));
    if (trial.outcome != SM86T_OUTCOME_PASSED)
        fail_msg("%s on %s, as %s: %s", trial.contract, trial.operands, sm86t_backend_name(backend),
                 trial.message);
}

static void cubins_and_twins_agree_with_the_cpu(void **state)
{
    (void)state;
    setenv("SM86EMU_PTXAS", require_ptxas(false), true);
    sm86t_device *device = NULL;
    assert_ok(sm86t_device_open(&device, "emu", NULL));
    uint32_t stride = getenv("SM86TRAIN_TEST_SWEEP") ? 1 : ENTRIES_PER_SAMPLE;
    assert_true(sm86t_catalogue_count() > 0);
    for (uint32_t entry = 0; entry < sm86t_catalogue_count(); entry += stride) {
        assert_passes(device, entry, SM86T_BACKEND_SM86);
        assert_passes(device, entry, SM86T_BACKEND_PTX);
    }
    sm86t_device_free(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(cubins_and_twins_agree_with_the_cpu)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
