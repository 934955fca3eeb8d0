/* References and cases for grouped_matmul_nt. */
#include "ops/trial.h"

struct group {
    int64_t first;
    int64_t rows;
};

static struct group next_group(struct trial *trial, struct group previous, int64_t number)
{
    int64_t first = previous.first + previous.rows;
    int64_t left = trial_size(trial, 'R') - first;
    real count = trial_values(trial, "counts")[number];
    trial_index_fits(trial, count, left + 1);
    return (struct group){first, (int64_t)fmin(fmax(count.value, 0), (double)left)};
}

static void forward(struct trial *trial)
{
    int64_t n = trial_size(trial, 'N');
    int64_t k = trial_size(trial, 'K');
    const real *x = trial_values(trial, "x");
    real *y = trial_zeros(trial, "y");
    struct group group = {0};
    for (int64_t e = 0; e < trial_size(trial, 'E'); e++) {
        const real *weight = trial_values(trial, "weight") + e * n * k;
        group = next_group(trial, group, e);
        for (int64_t i = group.first * n; i < (group.first + group.rows) * n; i++)
            y[i] = dot(x + i / n * k, 1, weight + i % n * k, 1, k);
    }
}

static void backward(struct trial *trial)
{
    int64_t n = trial_size(trial, 'N');
    int64_t k = trial_size(trial, 'K');
    struct group group = {0};
    trial_zeros(trial, "d_x");
    for (int64_t e = 0; e < trial_size(trial, 'E'); e++) {
        group = next_group(trial, group, e);
        const real *weight = trial_values(trial, "weight") + e * n * k;
        const real *x = trial_values(trial, "x") + group.first * k;
        const real *d_y = trial_values(trial, "d_y") + group.first * n;
        real *d_x = trial_values(trial, "d_x") + group.first * k;
        real *d_weight = trial_values(trial, "d_weight") + e * n * k;
        for (int64_t i = 0; i < group.rows * k; i++)
            d_x[i] = dot(d_y + i / k * n, 1, weight + i % k, k, n);
        for (int64_t i = 0; i < n * k; i++)
            d_weight[i] = dot(d_y + i / k, n, x + i % k, k, group.rows);
    }
}

/* Every row is in a group. They grow, and every third is empty. */
static int64_t uneven_start(const struct trial *trial, int64_t group)
{
    int64_t groups = trial_size(trial, 'E');
    group -= group % 3 == 2 && group < groups;
    return trial_size(trial, 'R') * group * group / (groups * groups);
}

static double uneven(struct draw draw)
{
    return (double)(uneven_start(draw.trial, draw.index + 1) -
                    uneven_start(draw.trial, draw.index));
}

static double all_in_one(struct draw draw)
{
    return draw.index == 1 ? (double)trial_size(draw.trial, 'R') : 0;
}

static double some_rows(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'R') / trial_size(draw.trial, 'E') + 1, false);
}

static double too_many(struct draw draw)
{
    static const double counts[] = {3, -1, 5, 0x1p32, INT32_MAX, 2};
    return counts[draw.index];
}

/* clang-format off */
#define INPUTS {"x", "RK", SHARED_FLOAT}, {"weight", "ENK", SHARED_FLOAT}, {"counts", "E", ANY_INDEX, 0, uneven}
/* clang-format on */

static const struct op_rule rules[] = {
    {"grouped_matmul_nt", forward, {INPUTS, {"y", "RN", ANY_FLOAT, OUT | ADDS}}},
    {"grouped_matmul_nt_backward",
     backward,
     {{"d_y", "RN", SHARED_FLOAT},
      INPUTS,
      {"d_x", "RK", ANY_FLOAT, GRADIENT},
      {"d_weight", "ENK", ANY_FLOAT, GRADIENT}}},
};

/* Rows, groups, N, K. */
static const struct op_case cases[] = {
    {"grouped_matmul_nt", {20, 3, 16, 8}, THOROUGH},
    {"grouped_matmul_nt", {150, 4, 8, 8}, .note = "one-group", .given = {{"counts", all_in_one}}},
    {"grouped_matmul_nt", {90, 64, 5, 3}, .note = "rows-left", .given = {{"counts", some_rows}}},
    {"grouped_matmul_nt", {17, 6, 8, 8}, .note = "too-many", .given = {{"counts", too_many}}},
    {"grouped_matmul_nt", {300, 3, 72, 40}, LARGE},
};

const struct op_family grouped_family = {"RENK", rules,         LENGTH(rules),
                                         cases,  LENGTH(cases), {40, 5, 20, 20}};
