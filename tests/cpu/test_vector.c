/* The vector layer against the C library in double precision, for each set that can run here. */
#include "base/error.h"
#include "base/numbers.h"
#include "cpu/vector_probe.h"
#include "runtime/cpu/cpu.h"
#include "support/test.h"

#include <float.h>
#include <math.h>

enum {
    SAMPLES = 200003, /* which leaves a tail */
    BF16_VALUES = 1 << 16,
};

static const struct vector_probe *const probes[] = {
    [SM86T_VECTOR_PORTABLE] = &vector_probe_portable,
#if defined(__x86_64__)
    [SM86T_VECTOR_AVX2] = &vector_probe_avx2,
    [SM86T_VECTOR_AVX512] = &vector_probe_avx512,
#endif
};

static const struct vector_probe *probe_for(void **state)
{
    sm86t_vector_set set = *(const sm86t_vector_set *)*state;
    if (set > cpu_widest_vector_set())
        skip();
    return probes[set];
}

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static double logistic_of_minus(double x)
{
    return logistic(-x);
}

static double scaled_erfc(double x)
{
    return erfc(x) * exp(x * x);
}

/* The bounds that vector_math.h states. */
static const struct claim {
    const char *name;
    enum probe_function function;
    double (*reference)(double);
    double least;
    double most;
    double ulps;
} claims[] = {
    {"exp", PROBE_EXP, exp, -87.3, 88.3, 2},
    {"log", PROBE_LOG, log, FLT_MIN, FLT_MAX, 2},
    {"log", PROBE_LOG, log, 0.25, 4, 2},
    {"logistic", PROBE_LOGISTIC, logistic, -87, 87, 4},
    {"logistic of -x", PROBE_LOGISTIC_OF_MINUS, logistic_of_minus, -20, 20, 4},
    {"tanh", PROBE_TANH, tanh, -10, 10, 3},
    {"scaled erfc", PROBE_SCALED_ERFC, scaled_erfc, 0, 9.5, 8},
    {"erf", PROBE_ERF, erf, -4.5, 4.5, 3},
};

/* Half of the samples are spread evenly over the range, and half evenly over its exponents. */
static float sample(const struct claim *claim, int index, uint64_t *seed)
{
    for (;;) {
        float x = index % 2 ? f32_from_bits((uint32_t)random_bits(seed))
                            : (float)random_uniform(seed, claim->least, claim->most);
        if (x >= claim->least && x <= claim->most && isnormal(x))
            return x;
        index += claim->least > 0; /* a narrow range is seldom hit by random bits */
    }
}

static void functions_are_as_accurate_as_they_claim(void **state)
{
    const struct vector_probe *probe = probe_for(state);
    static float x[SAMPLES];
    static float y[SAMPLES];
    uint64_t seed = 1;
    for (const struct claim *claim = claims; claim < claims + COUNT_OF(claims); claim++) {
        for (int i = 0; i < SAMPLES; i++)
            x[i] = sample(claim, i, &seed);
        probe->evaluate(claim->function, y, x, SAMPLES);
        for (int i = 0; i < SAMPLES; i++) {
            double wanted = claim->reference(x[i]);
            double ulp = wanted == 0 ? 0 : ldexp(FLT_EPSILON, ilogb(wanted));
            if (!(fabs(y[i] - wanted) <= claim->ulps * ulp))
                fail_msg("%s(%.9g) is %.9g, %.1f ulps from %.9g", claim->name, x[i], y[i],
                         fabs(y[i] - wanted) / ulp, wanted);
        }
    }
}

static void functions_are_exact_at_their_limits(void **state)
{
    const struct vector_probe *probe = probe_for(state);
    const float x[] = {NAN, -INFINITY, -FLT_MAX, -1000, -0.0f, 0, INFINITY};
    for (const struct claim *claim = claims; claim < claims + COUNT_OF(claims); claim++) {
        if (claim->function == PROBE_SCALED_ERFC)
            continue;
        float y[COUNT_OF(x)];
        probe->evaluate(claim->function, y, x, COUNT_OF(x));
        for (size_t i = 0; i < COUNT_OF(x); i++) {
            float wanted = (float)claim->reference(x[i]);
            if (isnan(wanted) ? !isnan(y[i]) : f32_bits(y[i]) != f32_bits(wanted))
                fail_msg("%s(%g) is %g, not %g", claim->name, x[i], y[i], wanted);
        }
    }
}

static void bf16_converts_as_the_scalar_code_does(void **state)
{
    const struct vector_probe *probe = probe_for(state);
    static const uint32_t low_halves[] = {0, 1, 0x7fff, 0x8000, 0x8001, 0xffff};
    static float wide[BF16_VALUES];
    static uint16_t narrow[BF16_VALUES];
    for (size_t low = 0; low < COUNT_OF(low_halves); low++) {
        for (uint32_t i = 0; i < BF16_VALUES; i++)
            wide[i] = f32_from_bits(i * BF16_VALUES + low_halves[low]);
        probe->narrow(narrow, wide, BF16_VALUES);
        for (uint32_t i = 0; i < BF16_VALUES; i++)
            assert_int_equal(narrow[i], bf16_from_f32(wide[i]));
    }
    for (uint32_t i = 0; i < BF16_VALUES; i++)
        narrow[i] = (uint16_t)i;
    probe->widen(wide, narrow, BF16_VALUES);
    for (uint32_t i = 0; i < BF16_VALUES; i++)
        assert_int_equal(f32_bits(wide[i]), i * BF16_VALUES);
}

/* clang-format off */
#define ON_SET(test, set) \
    {#test " " #set, test, .initial_state = &(sm86t_vector_set){SM86T_VECTOR_##set}}
#define ON_EACH_SET(test) ON_SET(test, PORTABLE), ON_SET(test, AVX2), ON_SET(test, AVX512)
/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH_SET(functions_are_as_accurate_as_they_claim),
        ON_EACH_SET(functions_are_exact_at_their_limits),
        ON_EACH_SET(bf16_converts_as_the_scalar_code_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
