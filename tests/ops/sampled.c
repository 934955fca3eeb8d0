/* References and cases for the ops of a sampled softmax: draw_classes, row_dot, sampled_logits. */
#include "ops/random.h"

/* ---- draw_classes ---- */

static void draw_classes(struct trial *trial)
{
    const sm86t_attributes *attributes = &trial->declared.attributes;
    double classes = (double)attributes->classes;
    for (uint64_t i = 0; i < (uint64_t)trial_size(trial, 'S'); i++) {
        double u = reference_random_word(trial, 4 * i) * 0x1p-64 +
                   reference_random_word(trial, 4 * i + 1) * 0x1p-32;
        double drawn = floor(u * classes);
        real log_chance = negated(logarithm(nearly(classes)));
        if (attributes->distribution == SM86T_DRAW_LOG_UNIFORM) {
            drawn = floor(pow(classes + 1, u)) - 1;
            log_chance = minus(logarithm(inexact(log1p(1 / (drawn + 1)), 0, 2 * FUNCTION_ULPS)),
                               logarithm(nearly(log(classes + 1))));
        }
        trial_values(trial, "classes")[i] = exact(drawn);
        trial_values(trial, "log_expected")[i] =
            plus(log_chance, logarithm(exact((double)trial_size(trial, 'S'))));
    }
}

static const struct op_rule draw_rules[] = {
    {"draw_classes",
     draw_classes,
     {{"random", "2", ONLY_I64, 0, random_state},
      {"classes", "S", ANY_INDEX, OUT},
      {"log_expected", "S", ONLY_F32, OUT | OPTIONAL}}},
};

#define LOG_UNIFORM .distribution = SM86T_DRAW_LOG_UNIFORM

/* The one row, draws. */
static const struct op_case draw_cases[] = {
    {"draw_classes", {1, 40}, THOROUGH, .attributes = {LOG_UNIFORM, .classes = 99, .count = 40}},
    {"draw_classes", {1, 1}, LARGE, "one-class", {LOG_UNIFORM, .classes = 1}},
    {"draw_classes", {1, 900}, LARGE, "most", {LOG_UNIFORM, .classes = INT32_MAX, .count = 900}},
    {"draw_classes", {1, 130}, LARGE, "uniform", {.salt = 3, .classes = INT32_MAX, .count = 130}},
};

static void finish_draw(struct op_case *drawn, uint64_t *seed)
{
    drawn->attributes.count = drawn->sizes[1];
    drawn->attributes.classes = random_between(seed, 1, 200000);
    drawn->attributes.salt = (uint32_t)random_bits(seed);
    drawn->attributes.distribution = random_bits(seed) & 1;
}

const struct op_family draw_family = {
    "nS", draw_rules, LENGTH(draw_rules), draw_cases, LENGTH(draw_cases), {1, 300}, finish_draw};

/* ---- row_dot ---- */

static void row_dot(struct trial *trial)
{
    int64_t width = trial_size(trial, 'C');
    for (int64_t r = 0; r < trial_size(trial, 'R'); r++)
        trial_values(trial, "y")[r] = dot(trial_values(trial, "a") + r * width, 1,
                                          trial_values(trial, "b") + r * width, 1, width);
}

static void row_dot_backward(struct trial *trial)
{
    for (int64_t i = 0; i < trial_array(trial, "a")->count; i++) {
        real d_y = trial_values(trial, "d_y")[i / trial_size(trial, 'C')];
        trial_values(trial, "d_a")[i] = times(d_y, trial_values(trial, "b")[i]);
        trial_values(trial, "d_b")[i] = times(d_y, trial_values(trial, "a")[i]);
    }
}

static const struct op_rule dot_rules[] = {
    {"row_dot",
     row_dot,
     {{"a", "RC", ANY_FLOAT}, {"b", "RC", ANY_FLOAT}, {"y", "R", ANY_FLOAT, OUT}}},
    {"row_dot_backward",
     row_dot_backward,
     {{"d_y", "R", ANY_FLOAT},
      {"a", "RC", ANY_FLOAT},
      {"b", "RC", ANY_FLOAT},
      {"d_a", "RC", ANY_FLOAT, GRADIENT},
      {"d_b", "RC", ANY_FLOAT, GRADIENT}}},
};

static const struct op_case dot_cases[] = {
    {"row_dot", {6, 24}, THOROUGH},
    {"row_dot", {2, 12400}, LARGE},
};

const struct op_family row_dot_family = {"RC",      dot_rules,         LENGTH(dot_rules),
                                         dot_cases, LENGTH(dot_cases), {20, 300}};

/* ---- sampled_logits ---- */

static bool is_hit(struct trial *trial, int64_t row, int64_t draw)
{
    return trial_values(trial, "labels")[row].value == trial_values(trial, "classes")[draw].value;
}

static void sampled_logits(struct trial *trial)
{
    const sm86t_attributes *attributes = &trial->declared.attributes;
    double ignored = attributes->has_ignore_label ? (double)attributes->ignore_label : -100;
    int64_t draws = trial_size(trial, 'S');
    const real *log_expected = trial_values(trial, "log_expected");
    for (int64_t r = 0; r < trial_size(trial, 'R'); r++) {
        real *logits = trial_values(trial, "logits") + r * (draws + 1);
        logits[0] = trial_values(trial, "positive")[r];
        for (int64_t s = 0; s < draws; s++) {
            real logit = trial_values(trial, "negative")[r * draws + s];
            logits[1 + s] = is_hit(trial, r, s) ? exact(-INFINITY)
                            : log_expected      ? minus(logit, log_expected[s])
                                                : logit;
        }
        trial_values(trial, "targets")[r] =
            exact(trial_values(trial, "labels")[r].value == ignored ? -100 : 0);
    }
}

static void sampled_logits_backward(struct trial *trial)
{
    int64_t draws = trial_size(trial, 'S');
    for (int64_t r = 0; r < trial_size(trial, 'R'); r++) {
        const real *d_logits = trial_values(trial, "d_logits") + r * (draws + 1);
        trial_values(trial, "d_positive")[r] = d_logits[0];
        for (int64_t s = 0; s < draws; s++)
            trial_values(trial, "d_negative")[r * draws + s] =
                is_hit(trial, r, s) ? exact(0) : d_logits[1 + s];
    }
}

static double few_classes(struct draw draw)
{
    return draw_index(draw, 4, false);
}

/* None is drawn, so that every logit is finite, and has a finite difference. */
static double other_labels(struct draw draw)
{
    return draw.index % 3 ? 4 + few_classes(draw) : -100;
}

/* clang-format off */
#define IDS {"labels", "R", ANY_INDEX, 0, other_labels}, {"classes", "S", ANY_INDEX, 0, few_classes}

static const struct op_rule logits_rules[] = {
    {"sampled_logits", sampled_logits,
     {{"positive", "R", ANY_FLOAT}, {"negative", "RS", ANY_FLOAT}, IDS,
      {"log_expected", "S", ONLY_F32, OPTIONAL},
      {"logits", "RW", ANY_FLOAT, OUT}, {"targets", "R", ANY_INDEX, OUT}}},
    {"sampled_logits_backward", sampled_logits_backward,
     {{"d_logits", "RW", ANY_FLOAT}, IDS,
      {"d_positive", "R", ANY_FLOAT, GRADIENT}, {"d_negative", "RS", ANY_FLOAT, GRADIENT}}},
};
/* clang-format on */

/* Rows, negatives, candidates. */
static const struct op_case logits_cases[] = {
    {"sampled_logits", {6, 8, 9}, THOROUGH, .given = {{"log_expected"}}},
    {"sampled_logits", {3, 0, 1}, LARGE},
    {"sampled_logits",
     {12, 37, 38},
     .note = "hits",
     .attributes = {.has_ignore_label = 1, .ignore_label = 0},
     .given = {{"labels", few_classes}, {"log_expected"}},
     .not_smooth = true},
};

static void finish_logits(struct op_case *drawn, uint64_t *seed)
{
    (void)seed;
    drawn->sizes[2] = drawn->sizes[1] + 1;
}

const struct op_family sampled_logits_family = {
    "RSW",       logits_rules, LENGTH(logits_rules), logits_cases, LENGTH(logits_cases),
    {20, 70, 1}, finish_logits};
