/* References and cases for the elementwise ops. */
#include "ops/trial.h"

enum {
    MOST_ELEMENT_OPERANDS = 5
};

static real sigmoid(real x)
{
    real falling = exponential(exact(-fabs(x.value)));
    falling.slack += falling.value * x.slack;
    return over(x.value < 0 ? falling : exact(1), plus(exact(1), falling));
}

static real silu_slope(real x)
{
    real s = sigmoid(x);
    return times(s, plus(exact(1), times(x, minus(exact(1), s))));
}

/* erf or tanh. Their approximations have an absolute error, of twice a hardware function's. */
static real saturating(double value, double slope, real argument)
{
    return (real){value, slope * argument.slack + 2 * FUNCTION_ULPS * F32_ULP};
}

/* GELU is x times a gate. This gives the gate and its derivative. */
static real gelu_gate(const struct trial *trial, real x, real *slope)
{
    real half = exact(0.5);
    real square = times(x, x);
    if (trial->declared.attributes.gelu_form == SM86T_GELU_ERF) {
        real z = times(x, nearly(M_SQRT1_2));
        *slope = times(nearly(1 / sqrt(2 * M_PI)), exponential(negated(times(half, square))));
        real error_function = saturating(erf(z.value), M_2_SQRTPI * exp(-z.value * z.value), z);
        return times(half, plus(exact(1), error_function));
    }
    const double cubic = 0.044715;
    real factor = nearly(sqrt(2 / M_PI));
    real z = times(times(factor, x), plus(exact(1), times(nearly(cubic), square)));
    real t = saturating(tanh(z.value), 1 - tanh(z.value) * tanh(z.value), z);
    real z_slope = times(factor, plus(exact(1), times(nearly(3 * cubic), square)));
    *slope = times(times(half, minus(exact(1), times(t, t))), z_slope);
    return times(half, plus(exact(1), t));
}

/* Defines a reference from what it does to one element of each operand, which are in `e`. */
#define FORMULA(name)                                                                              \
    static void name##_element(const struct trial *trial, real *e);                                \
    static void name(struct trial *trial)                                                          \
    {                                                                                              \
        for_each_element(trial, name##_element);                                                   \
    }                                                                                              \
    static void name##_element(__attribute__((unused)) const struct trial *trial, real *e)

static void for_each_element(struct trial *trial, void (*formula)(const struct trial *, real *))
{
    for (int64_t i = 0; i < trial->arrays[0].count; i++) {
        real elements[MOST_ELEMENT_OPERANDS] = {{0}};
        for (int operand = 0; operand < trial->count; operand++)
            elements[operand] = trial->arrays[operand].values[i];
        formula(trial, elements);
        for (int operand = 0; operand < trial->count; operand++)
            trial->arrays[operand].values[i] = elements[operand];
    }
}

FORMULA(copy)
{
    e[1] = e[0];
}

FORMULA(add)
{
    e[2] = plus(e[0], e[1]);
}

FORMULA(add_backward)
{
    e[1] = e[2] = e[0];
}

FORMULA(mul)
{
    e[2] = times(e[0], e[1]);
}

FORMULA(mul_backward)
{
    e[3] = times(e[0], e[2]);
    e[4] = times(e[0], e[1]);
}

FORMULA(gelu)
{
    real slope;
    e[1] = times(e[0], gelu_gate(trial, e[0], &slope));
}

FORMULA(gelu_backward)
{
    real slope;
    real gate = gelu_gate(trial, e[1], &slope);
    e[2] = times(e[0], plus(gate, times(e[1], slope)));
}

FORMULA(silu)
{
    e[1] = times(e[0], sigmoid(e[0]));
}

FORMULA(silu_backward)
{
    e[2] = times(e[0], silu_slope(e[1]));
}

FORMULA(relu)
{
    e[1] = (real){e[0].value < 0 ? 0 : e[0].value, e[0].slack};
}

FORMULA(relu_backward)
{
    e[2] = e[1].value > 0 ? e[0] : exact(0);
    if (fabs(e[1].value) < e[1].slack) /* the device may have x on either side of 0 */
        e[2].slack = fabs(e[0].value) + e[0].slack;
    if (isnan(e[1].value)) /* the contract leaves this open */
        e[2].slack = INFINITY;
}

FORMULA(swiglu)
{
    e[2] = times(times(e[0], sigmoid(e[0])), e[1]);
}

FORMULA(swiglu_backward)
{
    e[3] = times(times(e[0], e[2]), silu_slope(e[1]));
    e[4] = times(e[0], times(e[1], sigmoid(e[1])));
}

/* clang-format off */
#define IN(name) {name, "RC", ANY_FLOAT, IN_PLACE}
#define Y {"y", "RC", ANY_FLOAT, OUT | IN_PLACE}
#define D(name) {"d_" name, "RC", ANY_FLOAT, GRADIENT | IN_PLACE}
/* clang-format on */

static const struct op_rule rules[] = {
    {"copy", copy, {IN("x"), {"y", "RC", ANY_FLOAT, OUT | ADDS | IN_PLACE}}},
    {"copy_backward", copy, {IN("d_y"), D("x")}},
    {"add", add, {IN("a"), IN("b"), Y}},
    {"add_backward", add_backward, {IN("d_y"), D("a"), D("b")}},
    {"mul", mul, {IN("a"), IN("b"), Y}},
    {"mul_backward", mul_backward, {IN("d_y"), IN("a"), IN("b"), D("a"), D("b")}},
    {"gelu", gelu, {IN("x"), Y}},
    {"gelu_backward", gelu_backward, {IN("d_y"), IN("x"), D("x")}},
    {"silu", silu, {IN("x"), Y}},
    {"silu_backward", silu_backward, {IN("d_y"), IN("x"), D("x")}},
    {"relu", relu, {IN("x"), Y}},
    {"relu_backward", relu_backward, {IN("d_y"), IN("x"), D("x")}},
    {"swiglu", swiglu, {IN("gate"), IN("up"), Y}},
    {"swiglu_backward", swiglu_backward, {IN("d_y"), IN("gate"), IN("up"), D("gate"), D("up")}},
};

/* Both signs, from 2^-20 to 2^12: past where an exponential overflows. */
static double any_scale(struct draw draw)
{
    double size =
        exp2(random_uniform(draw.seed, draw.index % 2 ? -20 : 0, draw.index % 2 ? 12 : 4));
    return draw.index % 64 == 0 ? 0 : random_bits(draw.seed) & 1 ? size : -size;
}

static double not_all_finite(struct draw draw)
{
    static const double values[] = {NAN, INFINITY, -INFINITY, -0.0, 0, 1, -1};
    return values[draw.index % LENGTH(values)];
}

/* Halfway between two bf16 numbers, so that only ties-to-even rounds them all rightly. */
static double bf16_ties(struct draw draw)
{
    return 1 + (double)(2 * draw.index + 1) * 0x1p-8;
}

#define TANH .attributes.gelu_form = SM86T_GELU_TANH

static const struct op_case cases[] = {
    {"copy", {5, 24}, THOROUGH},
    {"copy", {1, 1}},
    {"copy", {3, 0}},
    {"copy", {2, 64}, THOROUGH, "ties", .given = {{"x", bf16_ties}}},
    {"copy", {2, 21}, .note = "not-finite", .given = {{"x", not_all_finite}}, .not_smooth = true},
    {"add", {6, 40}, THOROUGH},
    {"add", {1, 7}},
    {"add", {1, 1023}},
    {"add", {2, 1024}},
    {"add", {1, 2049}},
    {"add", {300, 1}},
    {"add", {131, 520}, LARGE},
    {"mul", {5, 17}, THOROUGH},
    {"mul", {33, 64}},
    {"gelu", {4, 32}, THOROUGH},
    {"gelu", {7, 33}, THOROUGH, "tanh", TANH},
    {"gelu", {8, 256}, .note = "any-scale", .given = {{"x", any_scale}}},
    {"gelu", {8, 256}, .note = "tanh-any-scale", TANH, .given = {{"x", any_scale}}},
    {"silu", {3, 48}, THOROUGH},
    {"silu", {8, 255}, .note = "any-scale", .given = {{"x", any_scale}}},
    {"relu", {5, 16}, THOROUGH},
    {"relu", {3, 23}, .note = "not-finite", .given = {{"x", not_all_finite}}, .not_smooth = true},
    {"swiglu", {6, 32}, THOROUGH},
    {"swiglu", {3, 13}},
    {"swiglu", {8, 257}, .note = "any-scale", .given = {{"gate", any_scale}}},
    {"swiglu", {97, 384}, LARGE},
};

const struct op_family elementwise_family = {"RC",  rules,         LENGTH(rules),
                                             cases, LENGTH(cases), {20, 200}};
