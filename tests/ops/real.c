/* Rounding, sums and comparison for the references' numbers. */
#include "ops/real.h"

#define DOUBLE_EXPONENT_BITS UINT64_C(0x7ff0000000000000)

static const struct format {
    double ulp;      /* of 1 */
    double least;    /* the smallest number above 0 */
    double overflow; /* the first power of two that it cannot hold */
} formats[] = {
    [SM86T_BF16] = {0x1p-7, 0x1p-133, 0x1p128}, [SM86T_F16] = {0x1p-10, 0x1p-24, 0x1p16}};

static int is_half(sm86t_dtype dtype)
{
    return dtype == SM86T_BF16 || dtype == SM86T_F16;
}

/* Hardware functions flush results near the subnormal range, which a later factor may magnify. */
#define UNDERFLOW_SLACK 0x1p-110

double round_to(sm86t_dtype dtype, double value)
{
    if (dtype == SM86T_F32)
        return (float)value;
    if (!is_half(dtype) || !isfinite(value))
        return value;
    const struct format *format = &formats[dtype];
    union {
        double value;
        uint64_t bits;
    } power = {value};
    power.bits &= DOUBLE_EXPONENT_BITS;
    double place = power.value * format->ulp;
    double shifter =
        0x1.8p52 * (place < format->least ? format->least : place); /* whose ulp that is */
    double nearest = copysign(value + shifter - shifter, value);
    return fabs(nearest) < format->overflow ? nearest : copysign(INFINITY, value);
}

real stored(sm86t_dtype dtype, real a)
{
    if (!is_half(dtype) || (a.value == 0 && a.slack == 0))
        return a;
    double relative = (fabs(a.value) + a.slack) * formats[dtype].ulp;
    return inexact(a.value, a.slack + fmax(relative, formats[dtype].least) / 2, 0);
}

real rounded(sm86t_dtype dtype, real a)
{
    if (!is_half(dtype))
        return a;
    double spread = round_to(dtype, a.value + a.slack) - round_to(dtype, a.value - a.slack);
    return inexact(round_to(dtype, a.value), spread, 0);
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
    for (int64_t i = 0; i < count; i++) {
        if (isnan(terms[i].value))
            return terms[i];
        greatest.value = fmax(greatest.value, terms[i].value);
    }
    if (greatest.value == -INFINITY)
        return greatest;
    struct sum sum = {0};
    for (int64_t i = 0; i < count; i++)
        sum_add(&sum, exponential_of_difference(terms[i], greatest));
    return plus(greatest, logarithm(sum_total(sum)));
}

int real_admits(real wanted, sm86t_dtype dtype, double got)
{
    if (is_unspecified(wanted))
        return 1;
    if (isnan(wanted.value))
        return isnan(got);
    double slack = wanted.slack + UNDERFLOW_SLACK;
    if (fabs(got - wanted.value) <= slack)
        return 1;
    return round_to(dtype, wanted.value - slack) <= got &&
           got <= round_to(dtype, wanted.value + slack);
}
