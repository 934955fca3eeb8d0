/* References and cases for top_k. */
#include "ops/trial.h"

static bool is_before(const real *x, int64_t one, int64_t other)
{
    double a = x[one].value;
    double b = x[other].value;
    if (a == b || (isnan(a) && isnan(b)))
        return one < other;
    return isnan(a) || a > b;
}

static void forward(struct trial *trial)
{
    int64_t width = trial_size(trial, 'V');
    int64_t count = trial_size(trial, 'K');
    for (int64_t r = 0; r < trial_size(trial, 'R'); r++) {
        const real *x = trial_values(trial, "x") + r * width;
        for (int64_t v = 0; v < width; v++) {
            int64_t rank = 0;
            for (int64_t other = 0; other < width && rank < count; other++)
                rank += is_before(x, other, v);
            if (rank < count) {
                trial_values(trial, "values")[r * count + rank] = x[v];
                trial_values(trial, "indices")[r * count + rank] = exact((double)v);
            }
        }
    }
}

static void backward(struct trial *trial)
{
    int64_t width = trial_size(trial, 'V');
    real *d_x = trial_zeros(trial, "d_x");
    for (int64_t i = 0; i < trial_array(trial, "indices")->count; i++) {
        real index = trial_values(trial, "indices")[i];
        if (trial_index_fits(trial, index, width))
            d_x[i / trial_size(trial, 'K') * width + (int64_t)index.value] =
                trial_values(trial, "d_values")[i];
    }
}

/* Far enough apart that a finite difference does not change their order. */
static double spaced(struct draw draw)
{
    int64_t width = trial_size(draw.trial, 'V');
    return (double)((draw.index * 101 + draw.index / width) % width) / 4 - 2;
}

static double special(struct draw draw)
{
    static const double values[] = {0.0, -0.0, NAN, -NAN, INFINITY, -1, -1, -INFINITY, -INFINITY};
    int64_t row = draw.index / trial_size(draw.trial, 'V');
    return values[random_between(draw.seed, row % LENGTH(values), LENGTH(values) - 1)];
}

static const struct op_rule rules[] = {
    {"top_k",
     forward,
     {{"x", "RV", ANY_FLOAT}, {"values", "RK", ANY_FLOAT, OUT}, {"indices", "RK", ANY_INDEX, OUT}}},
    {"top_k_backward",
     backward,
     {{"d_values", "RK", ANY_FLOAT},
      {"x", "RV", ANY_FLOAT},
      {"indices", "RK", ANY_INDEX, SAVED},
      {"d_x", "RV", ANY_FLOAT, GRADIENT}}},
};

/* Rows, width, choices. */
static const struct op_case cases[] = {
    {"top_k", {6, 16, 2}, THOROUGH, .attributes.count = 2, .given = {{"x", spaced}}},
    {"top_k", {18, 7, 7}, SAMPLED, "special", {.count = 7}, {{"x", special}}, .not_smooth = true},
    {"top_k", {2, 12400, 3}, LARGE, .attributes.count = 3},
};

static void finish_random(struct op_case *drawn, uint64_t *seed)
{
    (void)seed;
    drawn->sizes[1] += drawn->sizes[2];
    drawn->attributes.count = drawn->sizes[2];
}

const struct op_family top_k_family = {"RVK",         rules,        LENGTH(rules), cases,
                                       LENGTH(cases), {20, 100, 4}, finish_random};
