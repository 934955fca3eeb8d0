/* Elementary functions of vectors. NaN gives NaN, and a denormal counts as zero. Each polynomial is
 * a minimax fit of relative error, with its highest power first. */
#ifndef RUNTIME_CPU_VECTOR_MATH_H
#define RUNTIME_CPU_VECTOR_MATH_H

#include "runtime/cpu/vector.h"

#include <float.h>

/* ln 2 in two parts, the first so short that its product with any exponent is exact. */
#define VEC_LN2_HIGH 0.693359375f
#define VEC_LN2_LOW ((float)(M_LN2 - VEC_LN2_HIGH))

enum {
    VEC_MANTISSA_BITS = FLT_MANT_DIG - 1,
    VEC_EXPONENT_BIAS = FLT_MAX_EXP - 1,
};

VEC_INLINE vec vec_horner(vec x, const float *coefficients, int count)
{
    vec sum = vec_splat(coefficients[0]);
    VEC_UNROLL
    for (int i = 1; i < count; i++)
        sum = vec_fma(sum, x, vec_splat(coefficients[i]));
    return sum;
}

#define VEC_POLYNOMIAL(x, coefficients)                                                            \
    vec_horner(x, coefficients, sizeof(coefficients) / sizeof(float))

/* Within 2 ulps. It is 0 below 2^-126.5 and infinite above 2^127.5. */
VEC_INLINE vec vec_exp(vec x)
{
    static const float series[] = {0.00138198235f, 0.00836868677f, 0.0416682772f, 0.166665211f,
                                   0.49999994f,    1.0f,           1.0f};
    const float least = -VEC_EXPONENT_BIAS * (float)M_LN2;
    const float most = FLT_MAX_EXP * (float)M_LN2;
    x = vec_min(vec_splat(most), vec_max(vec_splat(least), x));

    /* Adding this rounds to a whole number n, and leaves 2^n's exponent field in the low bits. */
    const float rounder = 1.5f * (1 << VEC_MANTISSA_BITS) + VEC_EXPONENT_BIAS;
    vec rounded = vec_fma(x, vec_splat((float)M_LOG2E), vec_splat(rounder));
    vec n = rounded - rounder;
    vec rest = vec_fma(n, vec_splat(-VEC_LN2_HIGH), x);
    rest = vec_fma(n, vec_splat(-VEC_LN2_LOW), rest);
    return VEC_POLYNOMIAL(rest, series) * (vec)((uvec)rounded << VEC_MANTISSA_BITS);
}

/* Within 2 ulps. With x = 2^n m and m near 1, ln m = 2 atanh(s), where s = (m - 1) / (m + 1). */
VEC_INLINE vec vec_log(vec x)
{
    static const float series[] = {0.298721373f, 0.399775535f, 0.666667759f};
    ivec exponent = (ivec)((uvec)x - (uvec)vec_splat((float)M_SQRT1_2)) >> VEC_MANTISSA_BITS;
    vec n = __builtin_convertvector(exponent, vec);
    vec excess = (vec)((uvec)x - ((uvec)exponent << VEC_MANTISSA_BITS)) - 1.0f;
    vec s = excess / (excess + 2.0f);
    vec log = vec_fma(s, vec_fma(s * s, VEC_POLYNOMIAL(s * s, series), -excess), excess);
    log = vec_fma(n, vec_splat(VEC_LN2_HIGH), vec_fma(n, vec_splat(VEC_LN2_LOW), log));
    log = vec_select(x < FLT_MIN, vec_splat(-INFINITY), log);
    return vec_select(x <= -FLT_MIN, vec_splat(NAN), vec_select(x < INFINITY, log, x));
}

/* The logistic function of x and of -x. They add up to 1, and each is within 4 ulps even where it
 * is tiny, which 1 + tanh would not be. */
struct vec_logistic {
    vec of_x;
    vec of_minus_x;
};

VEC_INLINE struct vec_logistic vec_logistic(vec x)
{
    vec ratio = vec_exp(-vec_abs(x));
    vec greater = 1.0f / (1.0f + ratio);
    vec lesser = ratio * greater;
    ivec is_negative = x < 0.0f;
    return (struct vec_logistic){vec_select(is_negative, lesser, greater),
                                 vec_select(is_negative, greater, lesser)};
}

/* Within 3 ulps. */
VEC_INLINE vec vec_tanh(vec x)
{
    static const float series[] = {-0.00571620278f, 0.0206497088f, -0.0537431724f, 0.133314863f,
                                   -0.333332837f};
    const float series_limit = 0.625f;
    vec near_zero = vec_fma(x * x * VEC_POLYNOMIAL(x * x, series), x, x);
    vec elsewhere = 1.0f - 2.0f / (vec_exp(2.0f * vec_abs(x)) + 1.0f);
    return vec_copy_sign(vec_select(vec_abs(x) < series_limit, near_zero, elsewhere), x);
}

/* erfc(x) exp(x^2), within 8 ulps for x from 0 to 9.5, after which erfc is too small for a float.
 */
VEC_INLINE vec vec_scaled_erfc(vec x)
{
    static const float series[] = {-0.0588887297f, 0.283692479f,   -0.485365123f,
                                   0.27595818f,    -0.0251648743f, 0.202064842f,
                                   0.243262157f,   0.282353342f,   0.282087684f};
    vec t = 2.0f / (2.0f + x);
    return t * VEC_POLYNOMIAL(t, series);
}

/* Within 3 ulps. */
VEC_INLINE vec vec_erf(vec x)
{
    static const float series[] = {7.92036808e-05f, -0.000803076138f, 0.00519073382f, -0.026855126f,
                                   0.112836182f,    -0.376126289f,    0.128379166f};
    vec near_zero = vec_fma(VEC_POLYNOMIAL(x * x, series), x, x);
    vec elsewhere = 1.0f - vec_scaled_erfc(vec_abs(x)) * vec_exp(-x * x);
    return vec_copy_sign(vec_select(vec_abs(x) < 1.0f, near_zero, elsewhere), x);
}

#endif
