/* Functions of an F32. */
#include "ops/gpu/functions.h"

#include "base/numbers.h"

#include <math.h>

#define SQRT_HALF 0.707106781186547524f
#define NORMAL_PEAK 0.398942280401432678f /* 1 / sqrt(2 pi) */
#define TWO_TO_THE_32 4294967296.0f

enum {
    FRACTION_BITS = 23,
    FRACTION_MASK = (1 << FRACTION_BITS) - 1
};

/* The terms start with the constant one. */
static kb_val polynomial(struct kb *b, kb_val x, const float *terms, int count)
{
    kb_val sum = kb_f32(b, terms[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = kb_mad(b, sum, x, kb_f32(b, terms[i]));
    return sum;
}

#define POLYNOMIAL(b, x, terms) polynomial(b, x, terms, sizeof(terms) / sizeof *(terms))

kb_val gpu_exp(struct kb *b, kb_val x)
{
    return kb_ex2(b, kb_mulf(b, x, GPU_LOG2_E));
}

kb_val gpu_expm1(struct kb *b, kb_val x)
{
    /* Taylor's series, until e^x is small enough that taking 1 from it loses nothing. */
    static const float series[] = {
        1,          1.0f / 2,    1.0f / 6,     1.0f / 24,     1.0f / 120,
        1.0f / 720, 1.0f / 5040, 1.0f / 40320, 1.0f / 362880, 1.0f / 3628800};
    kb_val near_zero = kb_mul(b, x, POLYNOMIAL(b, x, series));
    return kb_select(b, kb_gt(b, x, kb_f32(b, -1)), near_zero, kb_addf(b, gpu_exp(b, x), -1));
}

kb_val gpu_log(struct kb *b, kb_val x)
{
    /* x = m 2^e with m within sqrt(2) of 1, and ln m = 2 atanh((m - 1) / (m + 1)). */
    static const float series[] = {2, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9};
    kb_val above = kb_sub(b, kb_as_i32(b, x), kb_u32(b, f32_bits(SQRT_HALF)));
    kb_val e = kb_s32_to_f32(b, kb_shr_signed(b, above, kb_u32(b, FRACTION_BITS)));
    kb_val m = kb_as_f32(b, kb_addi(b, kb_andi(b, above, FRACTION_MASK), f32_bits(SQRT_HALF)));
    kb_val ratio = kb_div(b, kb_addf(b, m, -1), kb_addf(b, m, 1));
    kb_val log_m = kb_mul(b, ratio, POLYNOMIAL(b, kb_mul(b, ratio, ratio), series));

    /* The hardware's logarithm is right for all that has no such m and e. */
    kb_val rough = kb_lg2(b, x);
    return kb_select(b, gpu_is_finite(b, rough), kb_mad(b, e, kb_f32(b, GPU_LN_2), log_m), rough);
}

kb_val gpu_sigmoid(struct kb *b, kb_val x)
{
    return kb_rcp(b, kb_addf(b, kb_ex2(b, kb_mulf(b, x, -GPU_LOG2_E)), 1));
}

kb_val gpu_normal_pdf(struct kb *b, kb_val x)
{
    kb_val power = kb_mul(b, x, kb_mulf(b, x, -GPU_LOG2_E / 2));
    return kb_mulf(b, kb_ex2(b, power), NORMAL_PEAK);
}

kb_val gpu_normal_cdf(struct kb *b, kb_val x)
{
    /* The tail beyond |x| is pdf(x) t P(t), where t = 1 / (1 + slope |x|). P is the minimax fit for
     * |x| up to 14, past which the tail underflows. Its relative error is 2.1e-7. */
    static const float slope = 0.3125f;
    static const float fit[] = {0.312484741f,   0.313048661f, 0.2751306f,    0.26350674f,
                                -0.0100863213f, 0.35052973f,  -0.339689314f, 0.0883895457f};
    kb_val t = kb_rcp(b, kb_mad(b, kb_abs(b, x), kb_f32(b, slope), kb_f32(b, 1)));
    kb_val tail = kb_mul(b, gpu_normal_pdf(b, x), kb_mul(b, t, POLYNOMIAL(b, t, fit)));
    return kb_select(b, kb_lt(b, x, kb_f32(b, 0)), tail, kb_sub(b, kb_f32(b, 1), tail));
}

kb_val gpu_is_finite(struct kb *b, kb_val x)
{
    return kb_lt(b, kb_abs(b, x), kb_f32(b, INFINITY));
}

kb_val gpu_u64_to_f32(struct kb *b, kb_val x)
{
    return kb_mad(b, kb_u32_to_f32(b, kb_high(b, x)), kb_f32(b, TWO_TO_THE_32),
                  kb_u32_to_f32(b, kb_low(b, x)));
}

kb_val gpu_divisor(struct kb *b, kb_val count)
{
    return kb_select(b, kb_gt_signed(b, count, kb_i64(b, 0)), gpu_u64_to_f32(b, count),
                     kb_f32(b, 1));
}
