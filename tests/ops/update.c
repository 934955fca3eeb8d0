/* References and cases for clip_gradients, adamw, sgd, clear and tally. */
#include "ops/trial.h"

static void clip(struct trial *trial)
{
    int64_t elements = trial_size(trial, 'n');
    const real *gradient = trial_values(trial, "gradient");
    const real *count = trial_values(trial, "count");
    real max_norm = *trial_values(trial, "max_norm");
    real divisor = nearly(count ? fmax(count->value, 1) : 1);
    real norm = over(root(dot(gradient, 1, gradient, 1, elements)), divisor);
    real limit = over(max_norm, plus(norm, nearly(1e-6)));
    real scale = over(max_norm.value > 0 && limit.value < 1 ? limit : exact(1), divisor);
    *trial_values(trial, "norm") = norm;
    *trial_values(trial, "scale") = isfinite(norm.value) ? scale : exact(NAN);
    real *clipped = trial_values(trial, "clipped");
    for (int64_t i = 0; i < elements; i++)
        clipped[i] = isfinite(norm.value) ? times(gradient[i], scale) : gradient[i];
}

static void clear(struct trial *trial)
{
    for (int64_t i = 0; i < trial_size(trial, 'n'); i++)
        trial_values(trial, "y")[i] = exact(0);
}

static real blend(real beta, real old, real new)
{
    return plus(times(beta, old), times(minus(exact(1), beta), new));
}

/* 1 - beta^step. */
static real correction(real beta, double step)
{
    return beta.value == 0 ? exact(1)
                           : minus(exact(1), exponential(nearly(step * log(beta.value))));
}

static void adamw(struct trial *trial)
{
    const sm86t_attributes *attributes = &trial->declared.attributes;
    const real *scale = trial_values(trial, "scale");
    if (scale && !isfinite(scale->value))
        return;
    real beta1 = attribute_or(attributes->beta1, 0.9F);
    real beta2 = attribute_or(attributes->beta2, 0.999F);
    real epsilon = attribute_or(attributes->epsilon, 1e-8F);
    real rate = *trial_values(trial, "rate");
    double step = ++trial_values(trial, "step")->value;
    real first_correction = correction(beta1, step);
    real second_correction = correction(beta2, step);
    real decay = minus(exact(1), times(rate, exact(attributes->weight_decay)));
    int64_t elements = trial_size(trial, 'n');
    int64_t decayed = elements + trial->variation.spare_rows - attributes->undecayed;
    const real *gradient = trial_values(trial, "gradient");
    real *master = trial_values(trial, "master");
    real *first = trial_values(trial, "first_moment");
    real *second = trial_values(trial, "second_moment");
    real *weight = trial_values(trial, "weight");
    for (int64_t i = 0; i < elements; i++) {
        real scaled = scale ? times(gradient[i], *scale) : gradient[i];
        first[i] = blend(beta1, first[i], scaled);
        second[i] = blend(beta2, second[i], times(scaled, scaled));
        real spread = plus(root(over(second[i], second_correction)), epsilon);
        real change = times(rate, over(over(first[i], first_correction), spread));
        master[i] = minus(i < decayed ? times(master[i], decay) : master[i], change);
        weight[i] = master[i];
    }
}

static void sgd(struct trial *trial)
{
    const sm86t_attributes *attributes = &trial->declared.attributes;
    const real *scale = trial_values(trial, "scale");
    if (scale && !isfinite(scale->value))
        return;
    trial_values(trial, "step")->value++;
    int64_t elements = trial_size(trial, 'n');
    int64_t decayed = elements + trial->variation.spare_rows - attributes->undecayed;
    real momentum = exact(attributes->momentum);
    real *master = trial_values(trial, "master");
    real *velocity = trial_values(trial, "velocity");
    for (int64_t i = 0; i < elements; i++) {
        real slope = times(trial_values(trial, "gradient")[i], scale ? *scale : exact(1));
        if (i < decayed)
            slope = plus(slope, times(exact(attributes->weight_decay), master[i]));
        velocity[i] = plus(times(momentum, velocity[i]), slope);
        real way = attributes->nesterov ? plus(slope, times(momentum, velocity[i])) : velocity[i];
        master[i] = minus(master[i], times(*trial_values(trial, "rate"), way));
        trial_values(trial, "weight")[i] = master[i];
    }
}

static void tally(struct trial *trial)
{
    const real *count = trial_values(trial, "count");
    bool has_row = trial_size(trial, 'n') > 0;
    *trial_values(trial, "total_sum") = has_row ? *trial_values(trial, "sum") : exact(0);
    *trial_values(trial, "total_count") = has_row && count ? *count : exact(has_row);
}

#define CONSTANT(name, value)                                                                      \
    static double name(struct draw draw)                                                           \
    {                                                                                              \
        (void)draw;                                                                                \
        return value;                                                                              \
    }

CONSTANT(zero, 0)
CONSTANT(tenth, 0.1)
CONSTANT(seven, 7)
CONSTANT(million, 1e6)
CONSTANT(past_32_bits, 0x1p32 + 2)
CONSTANT(not_a_number, NAN)
CONSTANT(infinity, INFINITY)

static double positive(struct draw draw)
{
    return random_uniform(draw.seed, 0, 2);
}

/* Small enough that epsilon, and the guard on the norm, decide the result. */
static double tiny(struct draw draw)
{
    return random_uniform(draw.seed, -3e-8, 3e-8);
}

static double one_infinity(struct draw draw)
{
    return draw.index == trial_size(draw.trial, 'n') - 1 ? INFINITY : 3;
}

static double one_nan(struct draw draw)
{
    return draw.index == trial_size(draw.trial, 'n') / 2 ? NAN : 3;
}

/* clang-format off */
static const struct op_rule rules[] = {
    {"clip_gradients", clip, {{"gradient", "n", ONLY_F32, IN_PLACE},
                              {"max_norm", "", ONLY_F32, 0, tenth},
                              {"count", "", ONLY_I64, OPTIONAL, seven},
                              {"clipped", "n", ONLY_F32, OUT | OPTIONAL | IN_PLACE},
                              {"norm", "", ONLY_F32, OUT},
                              {"scale", "", ONLY_F32, OUT}}},
    {"adamw", adamw, {{"gradient", "n", ONLY_F32},
                      {"rate", "", ONLY_F32, 0, tenth},
                      {"scale", "", ONLY_F32, OPTIONAL, positive},
                      {"master", "n", ONLY_F32, OUT | UPDATED},
                      {"first_moment", "n", ONLY_F32, OUT | UPDATED},
                      {"second_moment", "n", ONLY_F32, OUT | UPDATED, positive},
                      {"step", "", ONLY_I64, OUT | UPDATED, seven},
                      {"weight", "n", ANY_HALF, OUT | OPTIONAL | UPDATED}}},
    {"sgd", sgd, {{"gradient", "n", ONLY_F32},
                  {"rate", "", ONLY_F32, 0, tenth},
                  {"scale", "", ONLY_F32, OPTIONAL, positive},
                  {"master", "n", ONLY_F32, OUT | UPDATED},
                  {"velocity", "n", ONLY_F32, OUT | UPDATED},
                  {"step", "", ONLY_I64, OUT | UPDATED, seven},
                  {"weight", "n", ANY_HALF, OUT | OPTIONAL | UPDATED}}},
    {"clear", clear, {{"x", "n", ANY_FLOAT, IN_PLACE}, {"y", "n", ANY_FLOAT, OUT | IN_PLACE}}},
    {"tally", tally, {{"sum", "", ONLY_F32},
                      {"count", "", ONLY_I64, OPTIONAL, past_32_bits},
                      {"total_sum", "", ONLY_F32, OUT | ADDS},
                      {"total_count", "", ONLY_I64, OUT | ADDS, seven}}},
};
/* clang-format on */

#define FRESH                                                                                      \
    {"step", zero}, {"first_moment", zero},                                                        \
    {                                                                                              \
        "second_moment", zero                                                                      \
    }

static const struct op_case cases[] = {
    {"clip_gradients", {100}, THOROUGH, .given = {{"count"}}},
    {"clip_gradients", {1}},
    {"clip_gradients", {1023}},
    {"clip_gradients", {4096}, .note = "within-limit", .given = {{"max_norm", million}, {"count"}}},
    {"clip_gradients", {33}, .note = "no-limit", .given = {{"max_norm", zero}, {"count"}}},
    {"clip_gradients", {33}, .note = "zero-count", .given = {{"count", zero}}},
    {"clip_gradients", {33}, .note = "huge-count", .given = {{"count", past_32_bits}}},
    {"clip_gradients", {33}, .note = "zeros", .given = {{"gradient", zero}}},
    {"clip_gradients", {70}, .note = "infinity", .given = {{"gradient", one_infinity}}},
    {"clip_gradients", {70}, .note = "nan", .given = {{"gradient", one_nan}, {"max_norm", zero}}},
    {"clip_gradients", {400003}, LARGE},
    {"adamw", {100}, THOROUGH, .attributes.weight_decay = 0.5F, .given = {{"scale"}}},
    {"adamw", {1}},
    {"adamw", {1025}, .note = "first-step", .given = {FRESH}},
    {"adamw", {64}, .note = "tiny", .given = {FRESH, {"gradient", tiny}}},
    {"adamw", {64}, .note = "zeros", .given = {FRESH, {"gradient", zero}}},
    {"adamw", {40}, .note = "late-step", .given = {{"step", past_32_bits}}},
    {"adamw",
     {40},
     .note = "betas",
     .attributes = {.beta1 = 0.5F, .beta2 = 0.75F, .epsilon = 0.125F}},
    {"adamw", {40}, .note = "no-momentum", .attributes.beta1 = SM86T_ZERO},
    {"adamw", {203}, .note = "undecayed", .attributes = {.weight_decay = 0.5F, .undecayed = 70}},
    {"adamw", {40}, .note = "nan-scale", .given = {{"scale", not_a_number}}},
    {"adamw", {40}, .note = "infinite-scale", .given = {{"scale", infinity}}},
    {"adamw", {150001}, LARGE, .attributes = {.weight_decay = 0.5F, .undecayed = 50000}},
    {"sgd",
     {100},
     THOROUGH,
     .attributes = {.momentum = 0.9F, .weight_decay = 0.5F},
     .given = {{"scale"}}},
    {"sgd", {1}, .note = "plain"},
    {"sgd", {1025}, .note = "nesterov", .attributes = {.momentum = 0.75F, .nesterov = 1}},
    {"sgd", {203}, .note = "undecayed", .attributes = {.weight_decay = 0.5F, .undecayed = 70}},
    {"sgd", {40}, .note = "nan-scale", .given = {{"scale", not_a_number}}},
    {"sgd",
     {150001},
     LARGE,
     .attributes = {.momentum = 0.5F, .weight_decay = 0.5F, .undecayed = 50000}},
    {"clear", {100}, THOROUGH},
    {"clear", {40003}, LARGE, .given = {{"x", one_nan}}},
    {"tally", {1}, THOROUGH, .given = {{"count"}}},
    {"tally", {1}, .note = "no-count"},
};

const struct op_family update_family = {"n", rules, LENGTH(rules), cases, LENGTH(cases), {5000}};
