/* References and cases for linear_cross_entropy. The logits and their gradients are rounded to the
 * type of x. */
#include "ops/trial.h"

#include <stdlib.h>

/* Gives the loss, and the logits' gradients for a d_sum of `factor`, which the caller frees. */
static real *solve_loss(struct trial *trial, real factor)
{
    int64_t rows = trial_size(trial, 'R');
    int64_t classes = trial_size(trial, 'V');
    int64_t depth = trial_size(trial, 'K');
    const sm86t_attributes *attributes = &trial->declared.attributes;
    double ignored = attributes->has_ignore_label ? (double)attributes->ignore_label : -100;
    const real *bias = trial_values(trial, "bias");
    real *lse = trial_values(trial, "lse");
    real *losses = trial_values(trial, "losses");
    real *logits = calloc((size_t)(rows * classes) + 1, sizeof *logits);
    double count = 0;
    for (int64_t r = 0; r < rows; r++) {
        real *row = logits + r * classes;
        for (int64_t v = 0; v < classes; v++) {
            real terms[] = {dot(trial_values(trial, "x") + r * depth, 1,
                                trial_values(trial, "weight") + v * depth, 1, depth),
                            bias ? bias[v] : exact(0)};
            row[v] = rounded(trial->dtype, total_of(terms, 1, LENGTH(terms)));
        }
        real label = trial_values(trial, "labels")[r];
        bool is_counted = label.value != ignored && trial_index_fits(trial, label, classes);
        count += is_counted;
        lse[r] = log_sum_exp(row, classes);
        losses[r] = is_counted ? minus(lse[r], row[(int64_t)label.value]) : exact(0);
        for (int64_t v = 0; v < classes; v++) {
            real share = exponential_of_difference(row[v], lse[r]);
            real gradient = times(factor, minus(share, exact((double)v == label.value)));
            row[v] = is_counted ? rounded(trial->dtype, gradient) : exact(0);
        }
    }
    *trial_values(trial, "sum") = total_of(losses, 1, rows);
    *trial_values(trial, "count") = exact(count);
    return logits;
}

static void forward(struct trial *trial)
{
    free(solve_loss(trial, exact(1)));
}

static void backward(struct trial *trial)
{
    int64_t rows = trial_size(trial, 'R');
    int64_t classes = trial_size(trial, 'V');
    int64_t depth = trial_size(trial, 'K');
    const real *d_sum = trial_values(trial, "d_sum");
    const real *divisor = trial_values(trial, "divisor");
    real factor = d_sum ? *d_sum : exact(1);
    real *d_logits =
        solve_loss(trial, divisor && divisor->value > 0 ? over(factor, *divisor) : factor);
    const real *x = trial_values(trial, "x");
    const real *weight = trial_values(trial, "weight");
    real *d_x = trial_values(trial, "d_x");
    real *d_weight = trial_values(trial, "d_weight");
    for (int64_t k = 0; k < depth; k++) {
        for (int64_t r = 0; r < rows; r++)
            d_x[r * depth + k] = dot(d_logits + r * classes, 1, weight + k, depth, classes);
        for (int64_t v = 0; v < classes; v++)
            d_weight[v * depth + k] = dot(d_logits + v, classes, x + k, depth, rows);
    }
    for (int64_t v = 0; v < classes; v++)
        trial_values(trial, "d_bias")[v] = total_of(d_logits + v, classes, rows);
    free(d_logits);
}

static double label(struct draw draw)
{
    return draw.index % 5 == 2 ? -100 : draw_index(draw, trial_size(draw.trial, 'V'), false);
}

static double stray_label(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'V'), true);
}

/* None is counted in the first chunk. */
static double late_label(struct draw draw)
{
    return draw.index < 6 ? 0 : draw_index(draw, trial_size(draw.trial, 'V'), false);
}

static double some_count(struct draw draw)
{
    return (double)random_between(draw.seed, 2, 9);
}

static double small(struct draw draw)
{
    return random_uniform(draw.seed, -0.5, 0.5);
}

/* clang-format off */
#define INPUTS {"x", "RK", SHARED_FLOAT}, {"weight", "VK", SHARED_FLOAT, 0, small}, \
    {"labels", "R", ANY_INDEX, 0, label}, {"bias", "V", ANY_FLOAT, OPTIONAL}
#define LOSS(sum_traits) {"sum", "", ONLY_F32, OUT | ADDS | (sum_traits)}, \
    {"count", "", ONLY_I64, OUT | OPTIONAL | ADDS, some_count}, \
    {"lse", "R", ONLY_F32, OUT | OPTIONAL}, {"losses", "R", ONLY_F32, OUT | OPTIONAL}

static const struct op_rule rules[] = {
    {"linear_cross_entropy", forward, {INPUTS, LOSS(0)}},
    {"linear_cross_entropy_backward", backward,
     {{"d_sum", "", ONLY_F32, OPTIONAL}, INPUTS, {"divisor", "", ONLY_I64, OPTIONAL, some_count},
      {"d_x", "RK", ANY_FLOAT, GRADIENT}, {"d_weight", "VK", ANY_FLOAT, GRADIENT},
      {"d_bias", "V", ANY_FLOAT, GRADIENT}, LOSS(OPTIONAL)}},
};

/* Rows, classes, depth. */
static const struct op_case cases[] = {
    {"linear_cross_entropy", {10, 16, 8}, THOROUGH, "chunks", .attributes.chunk_rows = 4,
     .given = {{"d_sum"}, {"divisor"}, {"bias"}}},
    {"linear_cross_entropy", {7, 13, 5}},
    {"linear_cross_entropy", {3, 5, 0}, .given = {{"bias"}}},
    {"linear_cross_entropy", {3, 7, 3}, .note = "single-rows", .attributes.chunk_rows = 1},
    {"linear_cross_entropy", {11, 8, 8}, .note = "ignore-0", .given = {{"labels", late_label}},
     .attributes = {.has_ignore_label = 1, .chunk_rows = 6}},
    {"linear_cross_entropy", {8, 8, 8}, .note = "out-of-range", .given = {{"labels", stray_label}}},
    {"linear_cross_entropy", {300, 24, 8}, LARGE, "chunks", .attributes.chunk_rows = 200},
    {"linear_cross_entropy", {6, 2056, 8}, LARGE, "cut-depth", .attributes.chunk_rows = 4},
};
/* clang-format on */

const struct op_family head_family = {"RVK", rules,         LENGTH(rules),
                                      cases, LENGTH(cases), {20, 60, 20}};
