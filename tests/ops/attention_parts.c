/* References and cases for attention_scores, softmax and attention_values. */
#include "ops/trial.h"

#include <stdlib.h>
#include <string.h>

enum {
    LETTERS = 6 /* of the family */
};

/* The index of an array's element, where `at` has a place for each of the family's letters. */
static int64_t index_in(const struct trial *trial, const struct array *array, const int64_t *at)
{
    int64_t index = 0;
    for (const char *letter = array->rule->shape; *letter; letter++) {
        const char *letters = trial->family->letters;
        index = index * trial_size(trial, *letter) + at[strchr(letters, *letter) - letters];
    }
    return index;
}

/* Einstein's sum over B, Q, K, H and D, with G following H. */
static void contract(struct trial *trial, const char *result, const char *first, const char *second,
                     real scale)
{
    const struct array *out = trial_array(trial, result);
    const struct array *left = trial_array(trial, first);
    const struct array *right = trial_array(trial, second);
    struct sum *sums = calloc((size_t)out->count + 1, sizeof *sums);
    int64_t queries = trial_size(trial, 'Q');
    int64_t keys = trial_size(trial, 'K');
    int64_t heads = trial_size(trial, 'H');
    int64_t size = trial_size(trial, 'D');
    for (int64_t n = 0; n < trial_size(trial, 'B') * heads * queries * keys; n++) {
        int64_t head = n / keys / queries % heads;
        int64_t at[LETTERS] = {n / keys / queries / heads, n / keys % queries, n % keys, head,
                               head / (heads / trial_size(trial, 'G'))};
        for (int64_t *d = &at[LETTERS - 1]; *d < size; ++*d)
            sum_add(&sums[index_in(trial, out, at)],
                    times(left->values[index_in(trial, left, at)],
                          right->values[index_in(trial, right, at)]));
    }
    for (int64_t i = 0; i < out->count; i++)
        out->values[i] = times(scale, sum_total(sums[i]));
    free(sums);
}

static real scale_of(const struct trial *trial)
{
    float usual = (float)(1 / sqrt((double)trial_size(trial, 'D')));
    return attribute_or(trial->declared.attributes.scale, usual);
}

static void scores(struct trial *trial)
{
    contract(trial, "scores", "q", "k", scale_of(trial));
}

static void scores_backward(struct trial *trial)
{
    contract(trial, "d_q", "d_scores", "k", scale_of(trial));
    contract(trial, "d_k", "d_scores", "q", scale_of(trial));
}

static void values(struct trial *trial)
{
    contract(trial, "y", "weights", "v", exact(1));
}

static void values_backward(struct trial *trial)
{
    contract(trial, "d_weights", "d_y", "v", exact(1));
    contract(trial, "d_v", "weights", "d_y", exact(1));
}

/* clang-format off */
#define SQUARES(name, traits) {name, "BHQK", SHARED_FLOAT, traits}
#define QUERIES(name, traits) {name, "BQHD", SHARED_FLOAT, traits}
#define KEYS(name, traits) {name, "BKGD", SHARED_FLOAT, traits}

static const struct op_rule product_rules[] = {
    {"attention_scores", scores, {QUERIES("q", 0), KEYS("k", 0), SQUARES("scores", OUT)}},
    {"attention_scores_backward", scores_backward,
     {SQUARES("d_scores", 0), QUERIES("q", 0), KEYS("k", 0), QUERIES("d_q", GRADIENT),
      KEYS("d_k", GRADIENT)}},
    {"attention_values", values, {SQUARES("weights", 0), KEYS("v", 0), QUERIES("y", OUT)}},
    {"attention_values_backward", values_backward,
     {QUERIES("d_y", 0), SQUARES("weights", 0), KEYS("v", 0), SQUARES("d_weights", GRADIENT),
      KEYS("d_v", GRADIENT)}},
};
/* clang-format on */

/* Batch, queries, keys, heads, key heads, head size. */
static const struct op_case product_cases[] = {
    {"attention_scores", {2, 5, 8, 4, 2, 8}, THOROUGH},
    {"attention_scores", {1, 3, 7, 3, 3, 5}, .note = "scale", .attributes.scale = -0.5F},
    {"attention_scores", {2, 3, 0, 2, 1, 8}},
    {"attention_scores", {1, 65, 72, 2, 1, 40}, LARGE},
    {"attention_values", {2, 3, 8, 2, 1, 8}, THOROUGH},
    {"attention_values", {1, 1, 1, 1, 1, 1}},
    {"attention_values", {2, 0, 3, 2, 1, 8}},
    {"attention_values", {1, 33, 67, 2, 1, 66}, LARGE},
    {"attention_values", {1, 130, 131, 2, 1, 4}, LARGE},
};

static void finish_random_product(struct op_case *drawn, uint64_t *seed)
{
    drawn->sizes[3] = drawn->sizes[4] * random_between(seed, 1, 3);
}

const struct op_family head_product_family = {"BQKHGD",
                                              product_rules,
                                              LENGTH(product_rules),
                                              product_cases,
                                              LENGTH(product_cases),
                                              {2, 12, 40, 1, 2, 20},
                                              finish_random_product};

/* One softmax: its elements are `step` apart, along the keys or, if `axes` says so, the queries. */
struct line {
    int64_t first, step, length;
};

/* False after the last. */
static bool line_at(const struct trial *trial, int64_t number, struct line *line)
{
    int64_t queries = trial_size(trial, 'Q');
    int64_t keys = trial_size(trial, 'K');
    *line = (struct line){number * keys, 1, keys};
    if (trial->declared.attributes.axes)
        *line = (struct line){number / keys * queries * keys + number % keys, keys, queries};
    return number < trial_size(trial, 'R') * (trial->declared.attributes.axes ? keys : queries);
}

static void softmax(struct trial *trial)
{
    int64_t queries = trial_size(trial, 'Q');
    uint32_t causal = trial->declared.attributes.causal;
    struct line line;
    for (int64_t number = 0; line_at(trial, number, &line); number++) {
        const real *x = trial_values(trial, "x") + line.first;
        real *seen = calloc((size_t)line.length + 1, sizeof *seen);
        int64_t last = number % queries + (causal == SM86T_CAUSAL_END ? line.length - queries : 0);
        for (int64_t j = 0; j < line.length; j++)
            seen[j] = causal && j > last ? exact(-INFINITY) : x[j * line.step];
        real lse = log_sum_exp(seen, line.length);
        for (int64_t j = 0; j < line.length; j++)
            trial_values(trial, "y")[line.first + j * line.step] =
                lse.value == -INFINITY ? exact(0) : exponential_of_difference(seen[j], lse);
        free(seen);
    }
}

static void softmax_backward(struct trial *trial)
{
    const real *y = trial_values(trial, "y");
    const real *d_y = trial_values(trial, "d_y");
    real *d_x = trial_values(trial, "d_x");
    struct line line;
    for (int64_t number = 0; line_at(trial, number, &line); number++) {
        real expected = dot(d_y + line.first, line.step, y + line.first, line.step, line.length);
        for (int64_t j = 0, i = line.first; j < line.length; j++, i += line.step)
            d_x[i] = times(y[i], minus(d_y[i], expected));
    }
}

static const struct op_rule softmax_rules[] = {
    {"softmax", softmax, {{"x", "RQK", ANY_FLOAT}, {"y", "RQK", ANY_FLOAT, OUT}}},
    {"softmax_backward",
     softmax_backward,
     {{"d_y", "RQK", ANY_FLOAT},
      {"y", "RQK", ANY_FLOAT, SAVED},
      {"d_x", "RQK", ANY_FLOAT, GRADIENT}}},
};

/* Too large for a plain exponential, with most keys hidden. */
static double sparse_and_large(struct draw draw)
{
    return random_bits(draw.seed) % 4 ? -INFINITY : random_uniform(draw.seed, 200, 220);
}

static const struct op_case softmax_cases[] = {
    {"softmax", {4, 5, 8}, THOROUGH, "end", .attributes.causal = SM86T_CAUSAL_END},
    {"softmax", {2, 9, 5}, .note = "no-key", .attributes.causal = SM86T_CAUSAL_END},
    {"softmax", {2, 7, 37}, .note = "start", .attributes.causal = SM86T_CAUSAL_START},
    {"softmax", {1, 1, 1}},
    {"softmax", {3, 5, 24}, .note = "columns", .attributes.axes = SM86T_AXIS(-2)},
    {"softmax",
     {2, 4, 7},
     .note = "masked-columns",
     .attributes.axes = SM86T_AXIS(-2),
     .given = {{"x", sparse_and_large}},
     .not_smooth = true},
    {"softmax", {2, 3, 0}},
    {"softmax",
     {3, 8, 6},
     .note = "masked",
     .given = {{"x", sparse_and_large}},
     .not_smooth = true},
    {"softmax", {1, 40, 256}, LARGE, "end", .attributes.causal = SM86T_CAUSAL_END},
    {"softmax", {1, 2, 12500}, LARGE, "end", .attributes.causal = SM86T_CAUSAL_END},
};

const struct op_family softmax_family = {
    "RQK", softmax_rules, LENGTH(softmax_rules), softmax_cases, LENGTH(softmax_cases), {3, 6, 200}};
