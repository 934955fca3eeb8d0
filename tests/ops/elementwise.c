/* References and cases for the elementwise ops, and for the losses that are sums of one. */
#include "ops/devices.h"
#include "ops/random.h"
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

/* Where an operand that may be broadcast has element `index` of the whole. */
static int64_t broadcast_index(const struct trial *trial, const struct array *array, int64_t index)
{
    int64_t width = trial_size(trial, 'C');
    int64_t row = array->letters[0] == 'R' ? index / width : 0;
    bool has_columns = array->rank && array->letters[array->rank - 1] == 'C';
    return has_columns ? row * width + index % width : row;
}

static void for_each_element(struct trial *trial, void (*formula)(const struct trial *, real *))
{
    for (int64_t i = 0; i < trial_size(trial, 'R') * trial_size(trial, 'C'); i++) {
        real elements[MOST_ELEMENT_OPERANDS] = {{0}};
        const struct array *arrays = trial->arrays;
        for (int operand = 0; operand < trial->count; operand++)
            elements[operand] = arrays[operand].values[broadcast_index(trial, &arrays[operand], i)];
        formula(trial, elements);
        for (int operand = 0; operand < trial->count; operand++) {
            if (arrays[operand].rule->traits & OUT)
                arrays[operand].values[i] = elements[operand];
        }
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
    bool is_flat =
        trial->declared.attributes.gelu_form == SM86T_GELU_TANH && fabs(e[1].value) > 100;
    e[2] = times(e[0], is_flat ? exact(e[1].value > 0) : plus(gate, times(e[1], slope)));
    if (isinf(e[1].value) && cublaslt_is_allowed()) /* which does not say what its epilogue gives */
        e[2] = unspecified();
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
    e[2] = e[1].value <= 0 ? exact(0) : e[0];
    if (fabs(e[1].value) < e[1].slack) /* the device may have x on either side of 0 */
        e[2].slack = fabs(e[0].value) + e[0].slack;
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

FORMULA(cast)
{
    e[1] = e[0];
    if (round_to(SM86T_F32, e[0].value) != e[0].value) /* an integer with too many digits */
        e[1] = nearly(e[0].value);
}

FORMULA(scale)
{
    e[1] = times(e[0], exact(trial->declared.attributes.scale));
}

FORMULA(subtract)
{
    e[2] = minus(e[0], e[1]);
}

FORMULA(subtract_backward)
{
    e[1] = e[0];
    e[2] = negated(e[0]);
}

FORMULA(divide)
{
    e[2] = over(e[0], e[1]);
}

FORMULA(divide_backward)
{
    e[3] = over(e[0], e[2]);
    e[4] = negated(over(times(e[3], e[1]), e[2]));
}

FORMULA(exp_of)
{
    e[1] = exponential(e[0]);
}

FORMULA(exp_backward)
{
    e[2] = times(e[0], exponential(e[1]));
}

FORMULA(log_of)
{
    e[1] = logarithm(e[0]);
}

FORMULA(log_backward)
{
    e[2] = over(e[0], e[1]);
}

FORMULA(sqrt_of)
{
    e[1] = root(e[0]);
}

FORMULA(sqrt_backward)
{
    e[2] = over(e[0], times(exact(2), root(e[1])));
}

/* Its error is relative, even near 0. */
FORMULA(tanh_of)
{
    e[1] = inexact(tanh(e[0].value), e[0].slack, 2 * FUNCTION_ULPS);
}

FORMULA(tanh_backward)
{
    real twice = times(exact(2), e[1]);
    e[2] = times(e[0], times(exact(4), times(sigmoid(twice), sigmoid(negated(twice)))));
}

FORMULA(sigmoid_of)
{
    e[1] = sigmoid(e[0]);
}

FORMULA(sigmoid_backward)
{
    e[2] = times(e[0], times(sigmoid(e[1]), sigmoid(negated(e[1]))));
}

static void dropout(struct trial *trial)
{
    const struct array *x = &trial->arrays[0];
    real *y = trial->arrays[2].values;
    real share = exact(trial->declared.attributes.dropout);
    for (int64_t i = 0; i < x->count; i++) {
        if (!trial_values(trial, "random"))
            y[i] = x->values[i];
        else if ((reference_random_word(trial, (uint64_t)i) >> 8) * 0x1p-24 < share.value)
            y[i] = exact(0);
        else
            y[i] = over(x->values[i], minus(exact(1), share));
    }
}

/* ---- Losses: each gives its term, and the term's slopes by the prediction and the target ---- */

typedef real loss_function(const struct trial *trial, real prediction, real target, real *slopes);

static real squared_error(const struct trial *trial, real prediction, real target, real *slopes)
{
    (void)trial;
    real error = minus(prediction, target);
    slopes[0] = times(exact(2), error);
    slopes[1] = negated(slopes[0]);
    return times(error, error);
}

static real huber_error(const struct trial *trial, real prediction, real target, real *slopes)
{
    real delta = attribute_or(trial->declared.attributes.delta, 1);
    real error = minus(prediction, target);
    real size = {fabs(error.value), error.slack};
    bool is_near = !(size.value > delta.value);
    slopes[0] = (real){is_near ? error.value : copysign(delta.value, error.value), error.slack};
    slopes[1] = negated(slopes[0]);
    return is_near ? times(exact(0.5), times(error, error))
                   : times(delta, minus(size, times(exact(0.5), delta)));
}

/* -log sigmoid(x), with an error that is relative however small it is. */
static real surprise(real x)
{
    double value = fmax(-x.value, 0) + log1p(exp(-fabs(x.value)));
    return inexact(value, x.slack, 2 * FUNCTION_ULPS + fabs(x.value));
}

static real logistic_error(const struct trial *trial, real logit, real target, real *slopes)
{
    (void)trial;
    slopes[0] = minus(sigmoid(logit), target);
    slopes[1] = negated(logit);
    return plus(times(target, surprise(logit)),
                times(minus(exact(1), target), surprise(negated(logit))));
}

static void take_loss(struct trial *trial, loss_function *loss)
{
    const struct array *arrays = trial->arrays;
    const real *d_sum = trial_values(trial, "d_sum");
    const struct array *inputs = arrays + (d_sum != NULL);
    struct sum total = {0};
    for (int64_t i = 0; i < inputs->count; i++) {
        real slopes[2];
        sum_add(&total, loss(trial, inputs[0].values[i], inputs[1].values[i], slopes));
        for (int side = 0; d_sum && side < LENGTH(slopes); side++)
            inputs[2 + side].values[i] = times(*d_sum, slopes[side]);
    }
    if (!d_sum) {
        *trial_values(trial, "sum") = sum_total(total);
        *trial_values(trial, "count") = exact((double)inputs->count);
    }
}

static void mse(struct trial *trial)
{
    take_loss(trial, squared_error);
}

static void huber(struct trial *trial)
{
    take_loss(trial, huber_error);
}

static void binary_cross_entropy(struct trial *trial)
{
    take_loss(trial, logistic_error);
}

static double positive(struct draw draw)
{
    return random_uniform(draw.seed, 0.25, 4);
}

static double coin(struct draw draw)
{
    return (double)(random_bits(draw.seed) & 1);
}

static double probability(struct draw draw)
{
    return draw.index % 3 ? coin(draw) : random_uniform(draw.seed, 0, 1);
}

static double small_count(struct draw draw)
{
    return (double)random_between(draw.seed, 0, 200);
}

/* clang-format off */
#define IN(name) {name, "RC", ANY_FLOAT, IN_PLACE}
#define Y {"y", "RC", ANY_FLOAT, OUT | IN_PLACE}
#define D(name) {"d_" name, "RC", ANY_FLOAT, GRADIENT | IN_PLACE}
#define POSITIVE(name) {name, "RC", ANY_FLOAT, IN_PLACE, positive}
#define RANDOM {"random", "2", ONLY_I64, OPTIONAL, random_state}
#define LOSS(name, first, fill) \
    {#name, name, {{first, "RC", ANY_FLOAT}, {"target", "RC", ANY_FLOAT, 0, fill}, \
                   {"sum", "", ONLY_F32, OUT | ADDS}, \
                   {"count", "", ONLY_I64, OUT | OPTIONAL | ADDS, small_count}}}, \
    {#name "_backward", name, {{"d_sum", "", ONLY_F32}, IN(first), \
                               {"target", "RC", ANY_FLOAT, IN_PLACE, fill}, D(first), D("target")}}
/* clang-format on */

static const struct op_rule rules[] = {
    {"cast", cast, {IN("x"), Y}},
    {"cast_backward", copy, {IN("d_y"), D("x")}},
    {"scale", scale, {IN("x"), Y}},
    {"scale_backward", scale, {IN("d_y"), D("x")}},
    {"sub", subtract, {IN("a"), IN("b"), Y}},
    {"sub_backward", subtract_backward, {IN("d_y"), D("a"), D("b")}},
    {"div", divide, {IN("a"), POSITIVE("b"), Y}},
    {"div_backward", divide_backward, {IN("d_y"), IN("a"), POSITIVE("b"), D("a"), D("b")}},
    {"exp", exp_of, {IN("x"), Y}},
    {"exp_backward", exp_backward, {IN("d_y"), IN("x"), D("x")}},
    {"log", log_of, {POSITIVE("x"), Y}},
    {"log_backward", log_backward, {IN("d_y"), POSITIVE("x"), D("x")}},
    {"sqrt", sqrt_of, {POSITIVE("x"), Y}},
    {"sqrt_backward", sqrt_backward, {IN("d_y"), POSITIVE("x"), D("x")}},
    {"tanh", tanh_of, {IN("x"), Y}},
    {"tanh_backward", tanh_backward, {IN("d_y"), IN("x"), D("x")}},
    {"sigmoid", sigmoid_of, {IN("x"), Y}},
    {"sigmoid_backward", sigmoid_backward, {IN("d_y"), IN("x"), D("x")}},
    {"dropout", dropout, {IN("x"), RANDOM, Y}},
    {"dropout_backward", dropout, {IN("d_y"), RANDOM, D("x")}},
    LOSS(mse, "prediction", NULL),
    LOSS(huber, "prediction", NULL),
    LOSS(binary_cross_entropy, "logits", probability),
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

/* Some have more digits than an f32, and some more than an i32. */
static double any_integer(struct draw draw)
{
    double size = floor(exp2(random_uniform(draw.seed, 0, draw.index % 2 ? 12 : 40)));
    return draw.index % 4 == 1 ? -size : size;
}

/* The gradients have the shape of y, so differences do not apply. */
#define BROADCAST(name, shape)                                                                     \
    .note = name "-" shape, .given = {{name, NULL, shape}}, .not_smooth = true
#define EDGES(name, fill) .note = #fill, .given = {{name, fill}}, .not_smooth = true
#define CAST_FROM(kind, fill) .note = #kind, .given = {{"x", fill, NULL, kind}}, .not_smooth = true
#define DROPS(share) .attributes = {.dropout = (share), .salt = 7}, .given = {{"random"}}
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
    {"cast", {2, 8}, THOROUGH},
    {"cast", {3, 20}, CAST_FROM(ANY_INDEX, any_integer)},
    {"cast", {3, 21}, CAST_FROM(ONLY_U8, small_count)},
    {"cast", {3, 8}, CAST_FROM(ONLY_BOOL, coin)},
    {"scale", {3, 16}, THOROUGH, .attributes.scale = -0.3F},
    {"sub", {3, 16}, THOROUGH},
    {"sub", {5, 24}, BROADCAST("a", "C")},
    {"sub", {3, 136}, BROADCAST("b", "R1")},
    {"mul", {50, 3}, BROADCAST("b", "1C")},
    {"mul", {700, 3}, LARGE, BROADCAST("b", "C")},
    {"mul", {3, 520}, LARGE, BROADCAST("b", "R1")},
    {"mul", {9, 16}, BROADCAST("a", "R1")},
    {"div", {3, 16}, THOROUGH},
    {"div", {7, 9}, BROADCAST("b", "")},
    {"div", {2, 7}, EDGES("b", not_all_finite)},
    {"exp", {3, 16}, THOROUGH},
    {"exp", {2, 7}, EDGES("x", not_all_finite)},
    {"log", {3, 16}, THOROUGH},
    {"log", {2, 7}, EDGES("x", not_all_finite)},
    {"log", {2, 64}, EDGES("x", any_scale)},
    {"sqrt", {3, 16}, THOROUGH},
    {"sqrt", {2, 7}, EDGES("x", not_all_finite)},
    {"tanh", {3, 16}, THOROUGH},
    {"tanh", {2, 7}, EDGES("x", not_all_finite)},
    {"tanh", {4, 64}, EDGES("x", any_scale)},
    {"sigmoid", {3, 16}, THOROUGH},
    {"sigmoid", {4, 64}, EDGES("x", any_scale)},
    {"dropout", {5, 24}, THOROUGH, DROPS(0.4F)},
    {"dropout", {7, 6}, DROPS(0.9F)},
    {"dropout", {9, 257}, LARGE, DROPS(0.1F)},
    {"mse", {5, 8}, THOROUGH},
    {"mse", {33, 1}},
    {"mse", {3, 0}},
    {"mse", {130, 264}, LARGE},
    {"huber", {5, 8}, THOROUGH},
    {"huber", {3, 701}, .note = "delta", .attributes.delta = 0.25F},
    {"binary_cross_entropy", {5, 8}, THOROUGH},
    {"binary_cross_entropy", {1, 64}, EDGES("logits", any_scale)},
};

const struct op_family elementwise_family = {"RC",  rules,         LENGTH(rules),
                                             cases, LENGTH(cases), {20, 200}};
