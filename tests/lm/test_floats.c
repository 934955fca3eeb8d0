/* The model library's 16-bit conversions, against the core's, which share no code with them. */
#include "base/numbers.h"
#include "lm/abi.h"
#include "support/test.h"

#include "lm/floats.c" /* NOLINT(bugprone-suspicious-include): the library does not export them */

static void assert_same_float(float found, float right)
{
    assert_true(isnan(right) ? isnan(found) : bits_of(found) == bits_of(right));
}

/* Every value, and the floats at and around each tie after it. */
static void every_value_and_every_tie_agrees(void **state)
{
    (void)state;
    for (sm86t_dtype dtype = SM86T_BF16; dtype <= SM86T_F16; dtype++) {
        float (*widen)(uint16_t) = dtype == SM86T_BF16 ? bf16_to_f32 : f16_to_f32;
        uint16_t (*narrow)(float) = dtype == SM86T_BF16 ? bf16_from_f32 : f16_from_f32;
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
            float wide;
            lm_widen(&wide, &(uint16_t){bits}, dtype, 1);
            assert_same_float(wide, widen(bits));
            float tie = wide + (wide - widen(bits - 1)) / 2;
            float probes[] = {wide, tie, nextafterf(tie, 0), nextafterf(tie, 2 * tie), wide * 3};
            uint16_t narrowed[COUNT_OF(probes)];
            lm_narrow(narrowed, probes, dtype, COUNT_OF(probes));
            for (size_t at = 0; at < COUNT_OF(probes); at++)
                assert_same_float(widen(narrowed[at]), widen(narrow(probes[at])));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_value_and_every_tie_agrees)};
    return cmocka_run_group_tests_name("floats in model files", tests, NULL, NULL);
}
