/* References and cases for argmax and pack_signs. */
#include "ops/trial.h"

static void argmax(struct trial *trial)
{
    int64_t width = trial_size(trial, 'V');
    for (int64_t r = 0; r < trial_size(trial, 'R'); r++) {
        const real *x = trial_values(trial, "x") + r * width;
        int64_t best = 0;
        for (int64_t v = 1; v < width && !isnan(x[best].value); v++) {
            if (isnan(x[v].value) || x[v].value > x[best].value)
                best = v;
        }
        trial_values(trial, "index")[r] = exact((double)best);
    }
}

static void pack_signs(struct trial *trial)
{
    const real *x = trial_values(trial, "x");
    real *mask = trial_values(trial, "mask");
    for (int64_t i = 0; i < trial_array(trial, "x")->count; i++)
        mask[i / 8].value += x[i].value <= 0 ? 0 : 1 << i % 8;
}

static const struct op_rule rules[] = {
    {"pack_signs", pack_signs, {{"x", "R8", ANY_FLOAT}, {"mask", "R", ONLY_U8, OUT}}},
    {"argmax", argmax, {{"x", "RV", ANY_FLOAT}, {"index", "R", ANY_INDEX, OUT}}},
};

static double ties(struct draw draw)
{
    return random_bits(draw.seed) % 40 ? -2 : -1;
}

/* The two zeros are equal, and NaN of either sign is greater than infinity. */
static double special(struct draw draw)
{
    static const double rare[][2] = {
        {0.0, -0.0}, {NAN, INFINITY}, {-NAN, NAN}, {-INFINITY, -INFINITY}};
    int64_t row = draw.index / trial_size(draw.trial, 'V');
    uint64_t choice = random_bits(draw.seed) % 30;
    return choice < 2 ? rare[row % LENGTH(rare)][choice] : -INFINITY;
}

static double hard_signs(struct draw draw)
{
    static const double values[] = {0.0,       -0.0,    NAN,      -NAN, INFINITY,
                                    -INFINITY, 0x1p-24, -0x1p-24, 1};
    return values[draw.index % LENGTH(values)];
}

static double rising(struct draw draw)
{
    return (double)(draw.index % trial_size(draw.trial, 'V'));
}

static const struct op_case cases[] = {
    {"pack_signs", {6, 8}, THOROUGH},
    {"pack_signs", {9, 8}, .note = "special", .given = {{"x", hard_signs}}},
    {"pack_signs", {9001, 8}, LARGE},
    {"argmax", {6, 40}, THOROUGH},
    {"argmax", {3, 1}},
    {"argmax", {33, 31}},
    {"argmax", {5, 256}},
    {"argmax", {2, 129}, .note = "last", .given = {{"x", rising}}},
    {"argmax", {9, 1025}, .note = "ties", .given = {{"x", ties}}},
    {"argmax", {24, 150}, .note = "special", .given = {{"x", special}}},
    {"argmax", {2, 70001}, LARGE, "last", .given = {{"x", rising}}},
    {"argmax", {700, 100}, LARGE},
};

const struct op_family select_family = {"RV",  rules,         LENGTH(rules),
                                        cases, LENGTH(cases), {20, 600}};
