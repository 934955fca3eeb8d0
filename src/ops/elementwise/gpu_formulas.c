/* The rows of formulas.h, as functions that build a kernel's arithmetic. */
#include "ops/elementwise/gpu.h"

#include "ops/gpu/functions.h"

static kb_val sigmoid_slope(struct kb *kb, kb_val x)
{
    kb_val sigmoid = gpu_sigmoid(kb, x);
    return kb_mad(kb, kb_neg(kb, sigmoid), sigmoid, sigmoid);
}

/* The hardware's own has only 11 bits. With t = e^(-2|x|) - 1, tanh |x| = -t / (t + 2). */
static kb_val hyperbolic_tangent(struct kb *kb, kb_val x)
{
    kb_val t = gpu_expm1(kb, kb_mulf(kb, kb_abs(kb, x), -2));
    kb_val size = kb_abs(kb, kb_mul(kb, t, kb_rcp(kb, kb_addf(kb, t, 2))));
    return kb_select(kb, kb_lt(kb, x, kb_f32(kb, 0)), kb_neg(kb, size), size);
}

/* kb_div needs a divisor whose inverse is normal. */
static kb_val quotient(struct kb *kb, kb_val x, kb_val y)
{
    kb_val is_vast = kb_gt(kb, kb_abs(kb, y), kb_f32(kb, 0x1p126f));
    kb_val factor = kb_select(kb, is_vast, kb_f32(kb, 0.25f), kb_f32(kb, 1));
    return kb_div(kb, kb_mul(kb, x, factor), kb_mul(kb, y, factor));
}

#define NUMBER(value) kb_f32(kb, value)
#define ADD(x, y) kb_add(kb, x, y)
#define SUB(x, y) kb_sub(kb, x, y)
#define MUL(x, y) kb_mul(kb, x, y)
#define DIV(x, y) quotient(kb, x, y)
#define FMA(x, y, z) kb_mad(kb, x, y, z)
#define NEG(x) kb_neg(kb, x)
#define ABS(x) kb_abs(kb, x)
#define LESS(x, y) kb_lt(kb, x, y)
#define AT_MOST(x, y) kb_le(kb, x, y)
#define CHOOSE(condition, x, y) kb_select(kb, condition, x, y)
#define EXP(x) gpu_exp(kb, x)
#define LOG(x) gpu_log(kb, x)
#define SQRT(x) kb_sqrt(kb, x)
#define TANH(x) hyperbolic_tangent(kb, x)
#define SIGMOID(x) gpu_sigmoid(kb, x)
#define SIGMOID_SLOPE(x) sigmoid_slope(kb, x)
#define NORMAL_CDF(x) gpu_normal_cdf(kb, x)
#define NORMAL_PDF(x) gpu_normal_pdf(kb, x)

typedef void formula_builder(struct kb *kb, const kb_val *in, kb_val *out);

#define FORMULA(name, kernel, inputs, owners, prefix, ...)                                         \
    static void build_##name(__attribute__((unused)) struct kb *kb, const kb_val *in, kb_val *out) \
    {                                                                                              \
        FORMULA_BODY(kb_val, inputs, __VA_ARGS__)                                                  \
    }
EACH_FORMULA
#undef FORMULA

#define FORMULA(name, ...) build_##name,
static formula_builder *const builders[ELEMENTWISE_FORMULAS] = {EACH_FORMULA};

void elementwise_apply(struct kb *b, enum elementwise_formula formula, const kb_val *in,
                       kb_val *out)
{
    builders[formula](b, in, out);
}

const char *elementwise_formula_name(enum elementwise_formula formula)
{
    return formula_names[formula].kernel;
}
