/* Rounding, sums and comparison for the references' numbers. */
#include "ops/real.h"

enum {
    BF16_PRECISION = 8,
    LEAST_NORMAL_EXPONENT = -125 /* as frexp counts */
};

/* Hardware functions flush results near the subnormal range, which a later factor may magnify. */
#define UNDERFLOW_SLACK 0x1p-110

double round_to(sm86t_dtype dtype, double value)
{
    if (dtype == SM86T_F32)
        return (float)value;
    if (dtype != SM86T_BF16 || !isfinite(value))
        return value;
    int exponent;
    frexp(value, &exponent);
    int last_place = (exponent < LEAST_NORMAL_EXPONENT ? LEAST_NORMAL_EXPONENT : exponent);
    last_place -= BF16_PRECISION;
    return (float)ldexp(nearbyint(ldexp(value, -last_place)), last_place);
}

real total_of(const real *terms, int64_t stride, int64_t count)
{
    struct sum sum = {0};
    for (int64_t i = 0; i < count; i++)
        sum_add(&sum, terms[i * stride]);
    return sum_total(sum);
}

real dot(const real *a, int64_t a_stride, const real *b, int64_t b_stride, int64_t count)
{
    struct sum sum = {0};
    for (int64_t i = 0; i < count; i++)
        sum_add(&sum, times(a[i * a_stride], b[i * b_stride]));
    return sum_total(sum);
}

real log_sum_exp(const real *terms, int64_t count)
{
    real greatest = exact(-INFINITY);
    for (int64_t i = 0; i < count; i++)
        greatest.value = fmax(greatest.value, terms[i].value);
    if (greatest.value == -INFINITY)
        return greatest;
    struct sum sum = {0};
    for (int64_t i = 0; i < count; i++)
        sum_add(&sum, exponential_of_difference(terms[i], greatest));
    return plus(greatest, logarithm(sum_total(sum)));
}

int real_admits(real wanted, sm86t_dtype dtype, double got)
{
    if (isnan(wanted.value))
        return isnan(got);
    double slack = wanted.slack + UNDERFLOW_SLACK;
    if (fabs(got - wanted.value) <= slack)
        return 1;
    return round_to(dtype, wanted.value - slack) <= got &&
           got <= round_to(dtype, wanted.value + slack);
}
