/* References and cases for matmul_nt and linear. */
#include "ops/trial.h"

static void forward(struct trial *trial)
{
    int64_t rows = trial_size(trial, 'R'), width = trial_size(trial, 'N'),
            depth = trial_size(trial, 'K');
    const real *x = trial_values(trial, "x");
    const real *weight = trial_values(trial, "weight");
    const real *bias = trial_values(trial, "bias");
    real *y = trial_values(trial, "y");
    for (int64_t r = 0; r < rows; r++) {
        for (int64_t n = 0; n < width; n++) {
            struct sum sum = {0};
            if (bias)
                sum_add(&sum, bias[n]);
            for (int64_t k = 0; k < depth; k++)
                sum_add(&sum, times(x[r * depth + k], weight[n * depth + k]));
            y[r * width + n] = sum_total(sum);
        }
    }
}

static void backward(struct trial *trial)
{
    int64_t rows = trial_size(trial, 'R'), width = trial_size(trial, 'N'),
            depth = trial_size(trial, 'K');
    const real *d_y = trial_values(trial, "d_y");
    const real *x = trial_values(trial, "x");
    const real *weight = trial_values(trial, "weight");
    real *d_x = trial_values(trial, "d_x");
    real *d_weight = trial_values(trial, "d_weight");
    real *d_bias = trial_values(trial, "d_bias");
    for (int64_t k = 0; k < depth; k++) {
        for (int64_t r = 0; r < rows; r++)
            d_x[r * depth + k] = dot(d_y + r * width, 1, weight + k, depth, width);
        for (int64_t n = 0; n < width; n++)
            d_weight[n * depth + k] = dot(d_y + n, width, x + k, depth, rows);
    }
    for (int64_t n = 0; d_bias && n < width; n++)
        d_bias[n] = total_of(d_y + n, width, rows);
}

/* clang-format off */
#define FACTORS {"x", "RK", SHARED_FLOAT}, {"weight", "NK", SHARED_FLOAT}
#define Y {"y", "RN", ANY_FLOAT, OUT | ADDS}
#define BACKWARD {"d_y", "RN", SHARED_FLOAT}, FACTORS, \
    {"d_x", "RK", ANY_FLOAT, GRADIENT}, {"d_weight", "NK", ANY_FLOAT, GRADIENT}
/* clang-format on */

static const struct op_rule rules[] = {
    {"matmul_nt", forward, {FACTORS, Y}},
    {"matmul_nt_backward", backward, {BACKWARD}},
    {"linear", forward, {FACTORS, {"bias", "N", ANY_FLOAT}, Y}},
    {"linear_backward", backward, {BACKWARD, {"d_bias", "N", ANY_FLOAT, GRADIENT}}},
};

/* Rows, N, K. */
static const struct op_case cases[] = {
    {"matmul_nt", {16, 8, 16}},
    {"matmul_nt", {1, 1, 1}},
    {"matmul_nt", {7, 13, 19}, THOROUGH},
    {"matmul_nt", {64, 64, 32}},
    {"matmul_nt", {63, 65, 31}},
    {"matmul_nt", {1, 130, 72}},
    {"matmul_nt", {5, 0, 8}},
    {"matmul_nt", {5, 8, 0}},
    {"matmul_nt", {128, 128, 128}, LARGE},
    {"matmul_nt", {9, 24, 1100}, LARGE, "deep"},
    {"matmul_nt", {9, 1100, 24}, LARGE, "wide"},
    {"linear", {18, 24, 40}, THOROUGH},
    {"linear", {3, 5, 2}},
    {"linear", {33, 1, 65}},
    {"linear", {65, 17, 1}},
    {"linear", {4, 9, 0}},
    {"linear", {129, 136, 72}, LARGE},
    {"linear", {257, 127, 33}, LARGE},
    {"linear", {2100, 16, 24}, LARGE, "tall"},
    {"linear", {7, 150, 768}, LARGE, "deep-and-wide"},
    {"linear", {390, 55, 32}, LARGE},
    {"linear", {55, 32, 390}, LARGE},
};

const struct op_family matmul_family = {"RNK", rules,         LENGTH(rules),
                                        cases, LENGTH(cases), {70, 70, 70}};
