/* The vector layer against the C library in double precision, for each set that can run here. */
#include "base/error.h"
#include "base/numbers.h"
#include "cpu/vector_probe.h"
#include "runtime/cpu/cpu.h"
#include "support/test.h"

#include <float.h>
#include <math.h>

enum {
    SAMPLES = 200003,     /* which leaves a tail */
    VECTOR_AND_TAIL = 18, /* the tail takes the scalar path */
    SIGN = 0x8000,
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

static bool is_same(float got, float wanted)
{
    return isnan(wanted) ? isnan(got) : f32_bits(got) == f32_bits(wanted);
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
            if (!is_same(y[i], wanted))
                fail_msg("%s(%g) is %g, not %g", claim->name, x[i], y[i], wanted);
        }
    }
}

static const struct format {
    sm86t_dtype dtype;
    int mantissa_bits;
    int exponent_bias;
} formats[] = {{SM86T_BF16, 7, 127}, {SM86T_F16, 10, 15}};

/* By the definition of the format, but with infinity as if it were the next number. */
static double value_of(const struct format *format, int bits)
{
    int exponent = bits >> format->mantissa_bits;
    int mantissa =
        bits % (1 << format->mantissa_bits) + (exponent ? 1 << format->mantissa_bits : 0);
    return ldexp(mantissa,
                 (exponent ? exponent : 1) - format->exponent_bias - format->mantissa_bits);
}

static void check_narrowing(const struct vector_probe *probe, sm86t_dtype dtype, float x,
                            int wanted)
{
    float wide[VECTOR_AND_TAIL];
    uint16_t narrow[VECTOR_AND_TAIL];
    for (int i = 0; i < VECTOR_AND_TAIL; i++)
        wide[i] = i % 2 ? -x : x;
    probe->narrow(dtype, narrow, wide, VECTOR_AND_TAIL);
    for (int i = 0; i < VECTOR_AND_TAIL; i++) {
        if (narrow[i] != (i % 2 && !isnan(x) ? wanted | SIGN : wanted))
            fail_msg("%a became %#x in %s", wide[i], narrow[i], sm86t_dtype_name(dtype));
    }
}

static void check_widening(const struct vector_probe *probe, sm86t_dtype dtype, int bits,
                           float wanted)
{
    uint16_t narrow[VECTOR_AND_TAIL];
    float wide[VECTOR_AND_TAIL];
    for (int i = 0; i < VECTOR_AND_TAIL; i++)
        narrow[i] = (uint16_t)(i % 2 ? bits | SIGN : bits);
    probe->widen(dtype, wide, narrow, VECTOR_AND_TAIL);
    for (int i = 0; i < VECTOR_AND_TAIL; i++) {
        if (!is_same(wide[i], i % 2 ? -wanted : wanted))
            fail_msg("%#x in %s became %a", narrow[i], sm86t_dtype_name(dtype), wide[i]);
    }
}

static void every_16_bit_value_converts_and_ties_go_to_even(void **state)
{
    const struct vector_probe *probe = probe_for(state);
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++) {
        int infinity = (2 * format->exponent_bias + 1) << format->mantissa_bits;
        for (int bits = 0; bits < infinity; bits++) {
            float value = (float)value_of(format, bits);
            float tie = (float)((value + value_of(format, bits + 1)) / 2);
            check_widening(probe, format->dtype, bits, value);
            check_narrowing(probe, format->dtype, value, bits);
            check_narrowing(probe, format->dtype, nextafterf(tie, 0), bits);
            check_narrowing(probe, format->dtype, tie, bits + bits % 2);
            check_narrowing(probe, format->dtype, nextafterf(tie, INFINITY), bits + 1);
        }
        check_widening(probe, format->dtype, infinity, INFINITY);
        check_widening(probe, format->dtype, infinity + 1, NAN);
        check_narrowing(probe, format->dtype, FLT_MAX, infinity);
        check_narrowing(probe, format->dtype, INFINITY, infinity);
        check_narrowing(probe, format->dtype, NAN, SIGN - 1);
        check_narrowing(probe, format->dtype, f32_from_bits(f32_bits(INFINITY) + 1), SIGN - 1);
    }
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
        ON_EACH_SET(every_16_bit_value_converts_and_ties_go_to_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
