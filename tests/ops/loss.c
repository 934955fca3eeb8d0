/* References and cases for cross_entropy. */
#include "ops/trial.h"

static double ignored_label(const struct trial *trial)
{
    const sm86t_attributes *attributes = &trial->declared.attributes;
    return attributes->has_ignore_label ? (double)attributes->ignore_label : -100;
}

/* The row's label, or -1 if it is not counted. */
static int64_t counted_label(struct trial *trial, int64_t row)
{
    real label = trial_values(trial, "labels")[row];
    if (label.value == ignored_label(trial) ||
        !trial_index_fits(trial, label, trial_size(trial, 'V')))
        return -1;
    return (int64_t)label.value;
}

static real target_of(const struct trial *trial, int64_t class, int64_t label)
{
    real smoothing = exact(trial->declared.attributes.label_smoothing);
    if (smoothing.value == 0)
        return exact(class == label);
    real spread = over(smoothing, exact((double)trial_size(trial, 'V')));
    return class == label ? plus(minus(exact(1), smoothing), spread) : spread;
}

static real row_loss(const struct trial *trial, const real *logits, real lse, int64_t label)
{
    if (trial->declared.attributes.label_smoothing == 0)
        return minus(lse, logits[label]);
    struct sum loss = {0};
    for (int64_t v = 0; v < trial_size(trial, 'V'); v++)
        sum_add(&loss, times(target_of(trial, v, label), minus(lse, logits[v])));
    return sum_total(loss);
}

static void forward(struct trial *trial)
{
    int64_t rows = trial_size(trial, 'R');
    int64_t width = trial_size(trial, 'V');
    const real *logits = trial_values(trial, "logits");
    real *lse = trial_values(trial, "lse");
    real *losses = trial_values(trial, "losses");
    double count = 0;
    for (int64_t r = 0; r < rows; r++) {
        int64_t label = counted_label(trial, r);
        lse[r] = log_sum_exp(logits + r * width, width);
        losses[r] = label < 0 ? exact(0) : row_loss(trial, logits + r * width, lse[r], label);
        count += label >= 0;
    }
    *trial_values(trial, "sum") = total_of(losses, 1, rows);
    *trial_values(trial, "count") = exact(count);
}

static void backward(struct trial *trial)
{
    int64_t width = trial_size(trial, 'V');
    const real *d_sum = trial_values(trial, "d_sum");
    const real *divisor = trial_values(trial, "divisor");
    const real *logits = trial_values(trial, "logits");
    const real *lse = trial_values(trial, "lse");
    real *d_logits = trial_values(trial, "d_logits");
    real factor = d_sum ? *d_sum : exact(1);
    if (divisor && divisor->value > 0)
        factor = over(factor, *divisor);
    for (int64_t r = 0; r < trial_size(trial, 'R'); r++) {
        int64_t label = counted_label(trial, r);
        for (int64_t v = 0, i = r * width; v < width; v++, i++) {
            real share = exponential_of_difference(logits[i], lse[r]);
            d_logits[i] =
                label < 0 ? exact(0) : times(factor, minus(share, target_of(trial, v, label)));
        }
    }
}

/* The last class and an ignored label are always among them. */
static double label(struct draw draw)
{
    int64_t classes = trial_size(draw.trial, 'V');
    if (draw.index % 5 == 2)
        return ignored_label(draw.trial);
    return draw.index ? draw_index(draw, classes, false) : (double)classes - 1;
}

static double stray_label(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'V'), true);
}

static double ignored(struct draw draw)
{
    return ignored_label(draw.trial);
}

static double some_count(struct draw draw)
{
    return (double)random_between(draw.seed, 2, 9);
}

static double no_count(struct draw draw)
{
    (void)draw;
    return 0;
}

static double extreme(struct draw draw)
{
    return random_uniform(draw.seed, -300, 300);
}

static double very_negative(struct draw draw)
{
    return random_uniform(draw.seed, -1004, -996);
}

/* Only the last class and a few near it are possible, as when a vocabulary is masked. */
static double mostly_impossible(struct draw draw)
{
    int64_t classes = trial_size(draw.trial, 'V');
    return draw.index % classes < classes - 3 ? -INFINITY : random_uniform(draw.seed, -2, 2);
}

/* clang-format off */
#define LABELS {"labels", "R", ANY_INDEX, 0, label}

static const struct op_rule rules[] = {
    {"cross_entropy", forward, {{"logits", "RV", ANY_FLOAT}, LABELS,
                                {"sum", "", ONLY_F32, OUT | ADDS},
                                {"count", "", ONLY_I64, OUT | OPTIONAL | ADDS, some_count},
                                {"lse", "R", ONLY_F32, OUT | OPTIONAL},
                                {"losses", "R", ONLY_F32, OUT | OPTIONAL}}},
    {"cross_entropy_backward", backward, {{"d_sum", "", ONLY_F32, OPTIONAL},
                                          {"logits", "RV", ANY_FLOAT, IN_PLACE}, LABELS,
                                          {"lse", "R", ONLY_F32, SAVED},
                                          {"divisor", "", ONLY_I64, OPTIONAL, some_count},
                                          {"d_logits", "RV", ANY_FLOAT, GRADIENT | IN_PLACE}}},
};
/* clang-format on */

static const struct op_case cases[] = {
    {"cross_entropy", {6, 40}, THOROUGH, .given = {{"d_sum"}, {"divisor"}}},
    {"cross_entropy", {1, 1}},
    {"cross_entropy", {33, 5}, .given = {{"d_sum"}}},
    {"cross_entropy", {9, 256}, .given = {{"divisor"}}},
    {"cross_entropy", {4, 255}, .note = "zero-divisor", .given = {{"divisor", no_count}}},
    {"cross_entropy", {3, 1025}},
    {"cross_entropy", {7, 37}, .note = "smoothed", .attributes.label_smoothing = 0.1F},
    {"cross_entropy", {2, 13000}, LARGE, "smoothed", .attributes.label_smoothing = 0.3F},
    {"cross_entropy", {8, 4}, .note = "ignore-0", .attributes.has_ignore_label = 1},
    {"cross_entropy",
     {8, 4},
     .note = "ignore-9",
     .attributes = {.has_ignore_label = 1, .ignore_label = 9}},
    {"cross_entropy", {4, 5}, .note = "all-ignored", .given = {{"labels", ignored}}},
    {"cross_entropy", {14, 24}, .note = "out-of-range", .given = {{"labels", stray_label}}},
    {"cross_entropy",
     {5, 300},
     .note = "extreme",
     .given = {{"logits", extreme}},
     .not_smooth = true},
    {"cross_entropy",
     {5, 37},
     .note = "negative",
     .given = {{"logits", very_negative}},
     .not_smooth = true},
    {"cross_entropy",
     {1, 2600},
     .note = "masked",
     .given = {{"logits", mostly_impossible}},
     .not_smooth = true},
    {"cross_entropy", {2, 50257}, LARGE},
    {"cross_entropy", {2, 16384}, LARGE},
    {"cross_entropy", {2051, 24}, LARGE},
};

const struct op_family loss_family = {"RV", rules, LENGTH(rules), cases, LENGTH(cases), {20, 600}};
