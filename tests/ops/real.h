/* Double-precision numbers that know how far FP32 arithmetic may stray from them.
 *
 * The references are written with these, so no tolerance is chosen by hand: each follows from the
 * formula, by a running error analysis. A step is allowed one unit in the last place, twice what
 * correct rounding needs, which leaves a kernel free to order its steps differently. */
#ifndef OPS_REAL_H
#define OPS_REAL_H

#include <sm86train/tensor.h>

#include <float.h>
#include <math.h>
#include <stdbool.h>

#define F32_ULP 0x1p-23
#define FUNCTION_ULPS 2 /* of a hardware reciprocal, square root, exponential or logarithm */

typedef struct {
    double value;
    double slack; /* the most that an FP32 evaluation may differ from `value` */
} real;

/* The nearest value of a storage type, with ties to even. */
double round_to(sm86t_dtype dtype, double value);

/* `a` if it may have been rounded to this type, at some scale that is not known. */
real stored(sm86t_dtype dtype, real a);

/* `a` if it must have been. That takes its slack away, unless it could have gone either way. */
real rounded(sm86t_dtype dtype, real a);

static inline real exact(double value)
{
    return (real){value, 0};
}

/* A result with the slack that it inherits, and `ulps` of its own. It has the range of FP32. */
static inline real inexact(double value, double inherited, double ulps)
{
    if (isinf((float)value))
        return exact((float)value);
    double underflow = fabs(value) < FLT_MIN ? fabs(value) : 0;
    return (real){value, isnan(value) ? 0 : inherited + ulps * F32_ULP * fabs(value) + underflow};
}

/* What the contract leaves open: any number will do, and so will NaN. Sums and products stay open.
 */
static inline real unspecified(void)
{
    return (real){0, INFINITY};
}

static inline bool is_unspecified(real a)
{
    return a.slack == INFINITY;
}

/* A constant that FP32 cannot hold exactly. */
static inline real nearly(double value)
{
    return inexact(value, 0, 1);
}

static inline real negated(real a)
{
    return (real){-a.value, a.slack};
}

static inline real plus(real a, real b)
{
    return inexact(a.value + b.value, a.slack + b.slack, 1);
}

static inline real minus(real a, real b)
{
    return plus(a, negated(b));
}

static inline real times(real a, real b)
{
    double inherited = fabs(a.value) * b.slack + (fabs(b.value) + b.slack) * a.slack;
    bool is_open = is_unspecified(a) || is_unspecified(b);
    return inexact(a.value * b.value, is_open ? INFINITY : inherited, 1);
}

static inline real over(real a, real b)
{
    double value = a.value / b.value;
    return inexact(value, (a.slack + fabs(value) * b.slack) / fabs(b.value), FUNCTION_ULPS);
}

static inline real root(real a)
{
    double value = sqrt(a.value);
    return inexact(value, fmin(a.slack / value, sqrt(a.slack)), FUNCTION_ULPS);
}

/* Hardware raises 2 to a rounded multiple of the argument, so the error grows with the argument. */
static inline real exponential(real a)
{
    double value = exp(a.value);
    return value == 0 ? exact(0) : inexact(value, value * a.slack, FUNCTION_ULPS + fabs(a.value));
}

/* exp(a - b), where each may be scaled to base 2 before they are subtracted. */
static inline real exponential_of_difference(real a, real b)
{
    return exponential(minus(inexact(a.value, a.slack, 1), inexact(b.value, b.slack, 1)));
}

/* Near 1, a hardware logarithm's error is absolute. */
static inline real logarithm(real a)
{
    return inexact(log(a.value), a.slack / a.value + FUNCTION_ULPS * F32_ULP, FUNCTION_ULPS);
}

/* A sum in any order. A zeroed struct is the empty sum. */
struct sum {
    double value;
    double inherited;
    double magnitude;
    double terms;
};

static inline void sum_add(struct sum *sum, real term)
{
    sum->value += term.value;
    sum->inherited += term.slack;
    sum->magnitude += fabs(term.value);
    sum->terms++;
}

/* Each addition rounds a partial sum no larger than the terms' magnitudes together. Roundings of
 * many additions are as good as independent, so they grow as the root of their number. */
static inline real sum_total(struct sum sum)
{
    double ulps = fmin(fmax(sum.terms - 1, 0), 1 + sqrt(sum.terms));
    return inexact(sum.value, sum.inherited + ulps * F32_ULP * sum.magnitude, 0);
}

real total_of(const real *terms, int64_t stride, int64_t count);
real dot(const real *a, int64_t a_stride, const real *b, int64_t b_stride, int64_t count);

/* log(sum(exp(terms))), which is -infinity if every term is. */
real log_sum_exp(const real *terms, int64_t count);

/* Whether `got` is the one rounding to this type of some number within the slack of `wanted`. */
int real_admits(real wanted, sm86t_dtype dtype, double got);

#endif
