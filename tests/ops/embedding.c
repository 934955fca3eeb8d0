/* References and cases for embedding. */
#include "ops/trial.h"

#include <stdlib.h>

static bool is_ignored(const struct trial *trial, real id)
{
    const sm86t_attributes *attributes = &trial->declared.attributes;
    return attributes->has_ignore_label && id.value == (double)attributes->ignore_label;
}

static void forward(struct trial *trial)
{
    int64_t width = trial_size(trial, 'C');
    const real *table = trial_values(trial, "table");
    const real *ids = trial_values(trial, "ids");
    real *y = trial_values(trial, "y");
    for (int64_t r = 0; r < trial_size(trial, 'R'); r++) {
        bool is_padding = is_ignored(trial, ids[r]) && ids[r].value < 0;
        bool fits = !is_padding && trial_index_fits(trial, ids[r], trial_size(trial, 'V'));
        for (int64_t c = 0; c < width; c++)
            y[r * width + c] = fits ? table[(int64_t)ids[r].value * width + c] : exact(0);
    }
}

static void backward(struct trial *trial)
{
    int64_t width = trial_size(trial, 'C');
    const real *d_y = trial_values(trial, "d_y");
    const real *ids = trial_values(trial, "ids");
    struct array *d_table = trial_array(trial, "d_table");
    struct sum *sums = calloc((size_t)d_table->count + 1, sizeof *sums);
    for (int64_t r = 0; r < trial_size(trial, 'R'); r++) {
        bool counts =
            !is_ignored(trial, ids[r]) && trial_index_fits(trial, ids[r], trial_size(trial, 'V'));
        for (int64_t c = 0; counts && c < width; c++)
            sum_add(&sums[(int64_t)ids[r].value * width + c], d_y[r * width + c]);
    }
    for (int64_t i = 0; i < d_table->count; i++)
        d_table->values[i] = sum_total(sums[i]);
    free(sums);
}

static double id(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'V'), false);
}

static double stray_id(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'V'), true);
}

static double padded_id(struct draw draw)
{
    return draw.index % 3 ? id(draw) : SM86T_IGNORE_LABEL;
}

static double last_id(struct draw draw)
{
    return (double)trial_size(draw.trial, 'V') - 1;
}

/* clang-format off */
#define INPUTS {"table", "VC", ANY_FLOAT}, {"ids", "R", ANY_INDEX, 0, id}
/* clang-format on */

static const struct op_rule rules[] = {
    {"embedding", forward, {INPUTS, {"y", "RC", ANY_FLOAT, OUT}}},
    {"embedding_backward",
     backward,
     {{"d_y", "RC", ANY_FLOAT}, INPUTS, {"d_table", "VC", ANY_FLOAT, GRADIENT}}},
};

#define PADDING .has_ignore_label = 1, .ignore_label = SM86T_IGNORE_LABEL

/* Ids, width, the table's rows. */
static const struct op_case cases[] = {
    {"embedding", {12, 32, 7}, THOROUGH},
    {"embedding", {1, 1, 1}},
    {"embedding", {33, 13, 40}},
    {"embedding", {5, 257, 3}},
    {"embedding", {4, 1024, 6}},
    {"embedding", {300, 8, 5}, .note = "one-id", .given = {{"ids", last_id}}},
    {"embedding", {14, 16, 6}, .note = "out-of-range", .given = {{"ids", stray_id}}},
    {"embedding_backward",
     {30, 8, 3},
     .note = "ignored",
     .attributes = {.has_ignore_label = 1, .ignore_label = 2}},
    {"embedding_backward", {2100, 4, 601}, LARGE, "ignored", .attributes.has_ignore_label = 1},
    {"embedding", {14, 16, 6}, LARGE, "padding", {PADDING}, {{"ids", padded_id}}},
    {"embedding", {200, 2, 5000}, LARGE, "padding", {PADDING}, {{"ids", padded_id}}},
    {"embedding", {5, 16, 6}, LARGE, "unasked-padding", .given = {{"ids", padded_id}}},
    {"embedding", {1025, 64, 256}, LARGE},
    {"embedding", {9, 1030, 4}, LARGE},
    {"embedding", {40, 2, 70000}, LARGE},
    {"embedding", {2100, 4, 601}, LARGE, "one-id", .given = {{"ids", last_id}}},
    {"embedding", {2100, 264, 301}, LARGE, "out-of-range", .given = {{"ids", stray_id}}},
};

const struct op_family embedding_family = {"RCV", rules,         LENGTH(rules),
                                           cases, LENGTH(cases), {70, 140, 50}};
