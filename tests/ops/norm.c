/* References and cases for rms_norm and layer_norm. */
#include "ops/trial.h"

static real mean_of(struct sum sum)
{
    return over(sum_total(sum), exact(sum.terms));
}

/* `mean` is NULL for RMSNorm. */
static real centred(real x, const real *mean, int64_t row)
{
    return mean ? minus(x, mean[row]) : x;
}

static void forward(struct trial *trial)
{
    int64_t width = trial_size(trial, 'C');
    const real *weight = trial_values(trial, "weight");
    const real *bias = trial_values(trial, "bias");
    real *mean = trial_values(trial, "mean");
    real *rstd = trial_values(trial, "rstd");
    real epsilon = attribute_or(trial->declared.attributes.epsilon, mean ? 1e-5F : 1e-6F);
    for (int64_t r = 0; r < trial_size(trial, 'R'); r++) {
        const real *x = trial_values(trial, "x") + r * width;
        real *y = trial_values(trial, "y") + r * width;
        if (mean)
            mean[r] = over(total_of(x, 1, width), exact((double)width));
        struct sum squares = {0};
        for (int64_t c = 0; c < width; c++)
            sum_add(&squares, times(centred(x[c], mean, r), centred(x[c], mean, r)));
        rstd[r] = over(exact(1), root(plus(mean_of(squares), epsilon)));
        for (int64_t c = 0; c < width; c++) {
            y[c] = times(times(centred(x[c], mean, r), rstd[r]), weight[c]);
            if (bias)
                y[c] = plus(y[c], bias[c]);
        }
    }
}

static void backward(struct trial *trial)
{
    int64_t rows = trial_size(trial, 'R');
    int64_t width = trial_size(trial, 'C');
    const real *weight = trial_values(trial, "weight");
    const real *mean = trial_values(trial, "mean");
    const real *rstd = trial_values(trial, "rstd");
    const real *x = trial_values(trial, "x");
    const real *d_y = trial_values(trial, "d_y");
    real *d_x = trial_values(trial, "d_x");
    real *d_weight = trial_values(trial, "d_weight");
    real *d_bias = trial_values(trial, "d_bias");

    real *normal = d_x; /* until each row's gradient takes its place */
    for (int64_t i = 0; i < rows * width; i++)
        normal[i] = times(centred(x[i], mean, i / width), rstd[i / width]);
    for (int64_t c = 0; c < width; c++) {
        d_weight[c] = dot(d_y + c, width, normal + c, width, rows);
        if (d_bias)
            d_bias[c] = total_of(d_y + c, width, rows);
    }
    for (int64_t r = 0; r < rows; r++) {
        struct sum shift = {0};
        struct sum stretch = {0};
        for (int64_t c = 0, i = r * width; c < width; c++, i++) {
            sum_add(&shift, mean ? times(d_y[i], weight[c]) : exact(0));
            sum_add(&stretch, times(times(d_y[i], weight[c]), normal[i]));
        }
        real mean_shift = mean_of(shift);
        real mean_stretch = mean_of(stretch);
        for (int64_t c = 0, i = r * width; c < width; c++, i++) {
            real along = plus(mean_shift, times(normal[i], mean_stretch));
            d_x[i] = times(rstd[r], minus(times(d_y[i], weight[c]), along));
        }
    }
}

/* clang-format off */
#define INPUTS {"x", "RC", ANY_FLOAT}, {"weight", "C", ANY_FLOAT}
#define Y {"y", "RC", ANY_FLOAT, OUT}
#define D_Y {"d_y", "RC", ANY_FLOAT}
#define STATISTIC(name, traits) {name, "R", ONLY_F32, traits}
#define GRADIENTS {"d_x", "RC", ANY_FLOAT, GRADIENT}, {"d_weight", "C", ANY_FLOAT, GRADIENT}

static const struct op_rule rules[] = {
    {"rms_norm", forward, {INPUTS, Y, STATISTIC("rstd", OUT | OPTIONAL)}},
    {"rms_norm_backward", backward, {D_Y, INPUTS, STATISTIC("rstd", SAVED), GRADIENTS}},
    {"layer_norm", forward, {INPUTS, {"bias", "C", ANY_FLOAT, OPTIONAL}, Y,
                             STATISTIC("mean", OUT | OPTIONAL), STATISTIC("rstd", OUT | OPTIONAL)}},
    {"layer_norm_backward", backward, {D_Y, INPUTS, STATISTIC("mean", SAVED),
                                       STATISTIC("rstd", SAVED), GRADIENTS,
                                       {"d_bias", "C", ANY_FLOAT, GRADIENT}}},
};
/* clang-format on */

/* Small enough that epsilon decides the result. */
static double tiny(struct draw draw)
{
    return random_uniform(draw.seed, -1e-3, 1e-3);
}

static double far_from_zero(struct draw draw)
{
    return 1000 + random_uniform(draw.seed, -8, 8);
}

static double constant_rows(struct draw draw)
{
    int64_t row = draw.index / trial_size(draw.trial, 'C');
    return (double)row;
}

#define BIAS .given = {{"bias"}}

static const struct op_case cases[] = {
    {"rms_norm", {6, 64}, THOROUGH},
    {"rms_norm", {1, 1}},
    {"rms_norm", {9, 16}},
    {"rms_norm", {33, 31}},
    {"rms_norm", {5, 128}},
    {"rms_norm", {3, 257}},
    {"rms_norm", {3, 896}},
    {"rms_norm", {2, 4096}},
    {"rms_norm", {4, 40}, .note = "tiny", .given = {{"x", tiny}}, .not_smooth = true},
    {"rms_norm", {4, 40}, .note = "epsilon", .attributes.epsilon = 0.25F},
    {"rms_norm",
     {4, 40},
     .note = "no-epsilon",
     .attributes.epsilon = SM86T_ZERO,
     .given = {{"x", tiny}},
     .not_smooth = true},
    {"rms_norm", {3, 24}, .note = "constant", .given = {{"x", constant_rows}}, .not_smooth = true},
    {"rms_norm", {2, 20011}, LARGE},
    {"rms_norm", {515, 128}, LARGE},
    {"rms_norm", {65, 264}, LARGE},
    {"layer_norm", {13, 1540}, LARGE, BIAS},
    {"layer_norm", {5, 8192}, LARGE, BIAS},
    {"rms_norm", {8300, 4}, LARGE},
    {"layer_norm", {1, 16384}, LARGE, BIAS},
    {"layer_norm", {6, 64}, THOROUGH, BIAS},
    {"layer_norm", {5, 37}, THOROUGH},
    {"layer_norm", {3, 1}, BIAS},
    {"layer_norm", {7, 256}, BIAS},
    {"layer_norm", {5, 512}, BIAS},
    {"layer_norm", {3, 1024}, BIAS},
    {"layer_norm", {2, 1025}, BIAS},
    {"layer_norm", {4, 40}, .note = "tiny", .given = {{"x", tiny}}, .not_smooth = true},
    {"layer_norm", {4, 40}, .note = "epsilon", .attributes.epsilon = 0.25F},
    {"layer_norm",
     {4, 96},
     .note = "large-mean",
     .given = {{"x", far_from_zero}},
     .not_smooth = true},
    {"layer_norm",
     {3, 24},
     .note = "constant",
     .given = {{"x", constant_rows}},
     .not_smooth = true},
    {"layer_norm", {2, 16392}, LARGE, BIAS},
    {"layer_norm", {6145, 8}, LARGE, BIAS},
    {"layer_norm", {256, 256}, LARGE, BIAS},
};

const struct op_family norm_family = {"RC", rules, LENGTH(rules), cases, LENGTH(cases), {24, 600}};
