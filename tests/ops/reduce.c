/* References and cases for sum, mean and concat. */
#include "ops/trial.h"

#include <stdio.h>
#include <stdlib.h>

static bool is_summed(const struct trial *trial, int axis)
{
    uint32_t axes = trial->declared.attributes.axes;
    return !axes || axes & (SM86T_AXIS(axis) | SM86T_AXIS(axis - ARRAY_RANK));
}

/* The element of y that an element of x goes to. */
static int64_t sum_of(const struct trial *trial, const struct array *x, int64_t index)
{
    int64_t result = 0;
    int64_t weight = 1;
    for (int axis = ARRAY_RANK - 1; axis >= 0; axis--) {
        if (!is_summed(trial, axis)) {
            result += index % x->shape[axis] * weight;
            weight *= x->shape[axis];
        }
        index /= x->shape[axis];
    }
    return result;
}

static real averaged(real total, const struct array *x, const struct array *y)
{
    return x->count ? over(total, exact((double)x->count / (double)y->count)) : total;
}

static void sum(struct trial *trial)
{
    const struct array *x = trial_array(trial, "x");
    const struct array *y = trial_array(trial, "y");
    struct sum *sums = calloc((size_t)y->count + 1, sizeof *sums);
    for (int64_t i = 0; i < x->count; i++)
        sum_add(&sums[sum_of(trial, x, i)], x->values[i]);
    for (int64_t i = 0; i < y->count; i++)
        y->values[i] = sum_total(sums[i]);
    free(sums);
}

static void mean(struct trial *trial)
{
    const struct array *y = trial_array(trial, "y");
    sum(trial);
    for (int64_t i = 0; i < y->count; i++)
        y->values[i] = averaged(y->values[i], trial_array(trial, "x"), y);
}

static void sum_backward(struct trial *trial)
{
    const struct array *d_x = trial_array(trial, "d_x");
    for (int64_t i = 0; i < d_x->count; i++)
        d_x->values[i] = trial_values(trial, "d_y")[sum_of(trial, d_x, i)];
}

static void mean_backward(struct trial *trial)
{
    const struct array *d_x = trial_array(trial, "d_x");
    sum_backward(trial);
    for (int64_t i = 0; i < d_x->count; i++)
        d_x->values[i] = averaged(d_x->values[i], d_x, trial_array(trial, "d_y"));
}

/* clang-format off */
#define X {"x", "BTHC", ANY_FLOAT, ANY_STRIDES}
#define FORWARD {X, {"y", "", ANY_FLOAT, OUT | ADDS}}
#define BACKWARD {{"d_y", "", ANY_FLOAT}, X, {"d_x", "BTHC", ANY_FLOAT, GRADIENT | ANY_STRIDES}}

/* The axes that are summed, and the shape that this leaves. */
#define OVER(bits, left) .attributes.axes = (bits), .given = {{"y", NULL, left}, {"d_y", NULL, left}}
/* clang-format on */

static const struct op_rule reduce_rules[] = {
    {"sum", sum, FORWARD},
    {"sum_backward", sum_backward, BACKWARD},
    {"mean", mean, FORWARD},
    {"mean_backward", mean_backward, BACKWARD},
};

static const struct op_case reduce_cases[] = {
    {"sum", {3, 5, 2, 8}, THOROUGH, "middle", OVER(SM86T_AXIS(1), "BHC")},
    {"sum", {2, 3, 2, 40}, .note = "last", OVER(SM86T_AXIS(-1), "BTH")},
    {"sum",
     {2, 3, 4, 3},
     .note = "apart",
     OVER(SM86T_AXIS(1) | SM86T_AXIS(3), "B1H1"),
     .attributes.keep_axes = 1},
    {"sum", {3, 0, 2, 4}, .note = "nothing", OVER(SM86T_AXIS(1), "BHC")},
    {"sum", {70, 9, 1, 136}, LARGE, "columns", OVER(SM86T_AXIS(0) | SM86T_AXIS(1), "HC")},
    {"sum",
     {2, 5, 8, 1024},
     LARGE,
     "long",
     OVER(SM86T_AXIS(1) | SM86T_AXIS(2) | SM86T_AXIS(3), "B")},
    {"mean", {4, 3, 2, 8}, THOROUGH, "first", OVER(SM86T_AXIS(0) | SM86T_AXIS(-2), "TC")},
    {"mean", {1, 1, 1, 1}},
    {"mean", {9, 5, 4, 3}, .note = "short-runs", OVER(SM86T_AXIS(-1), "BTH")},
    {"mean",
     {9, 5, 4, 3},
     .note = "few-columns",
     OVER(SM86T_AXIS(0) | SM86T_AXIS(1) | SM86T_AXIS(2), "C")},
    {"mean", {2, 40, 1, 20}, .note = "pooled", OVER(SM86T_AXIS(1), "BHC")},
    {"mean", {5, 7, 11, 101}, LARGE},
};

const struct op_family reduce_family = {"BTHC",       reduce_rules,         LENGTH(reduce_rules),
                                        reduce_cases, LENGTH(reduce_cases), {4, 5, 3, 40}};

/* ---- concat, along the last axis. The tests of graphs take the others. ---- */

enum {
    PIECES = 8
};

static void move_pieces(struct trial *trial, const char *prefix)
{
    char name[8];
    snprintf(name, sizeof name, "%sy", prefix);
    const struct array *whole = trial_array(trial, name);
    int64_t lines = whole->shape[0] * whole->shape[1];
    for (int64_t line = 0, at = 0; line < lines; line++) {
        for (int i = 0; i < PIECES; i++) {
            snprintf(name, sizeof name, "%sx%d", prefix, i);
            const struct array *piece = trial_array(trial, name);
            int64_t length = piece->count / lines;
            for (real *own = piece->values + line * length; length > 0; length--, own++, at++) {
                if (*prefix)
                    *own = whole->values[at];
                else
                    whole->values[at] = *own;
            }
        }
    }
}

static void concat(struct trial *trial)
{
    move_pieces(trial, "");
}

static void concat_backward(struct trial *trial)
{
    move_pieces(trial, "d_");
}

/* clang-format off */
#define EMPTY(name, traits) {name, "BT0", ANY_FLOAT, OPTIONAL | (traits)}
#define EACH_PIECE(prefix, traits) \
    {prefix "x0", "BTM", ANY_FLOAT, traits}, {prefix "x1", "BTN", ANY_FLOAT, traits}, \
    EMPTY(prefix "x2", traits), EMPTY(prefix "x3", traits), EMPTY(prefix "x4", traits), \
    EMPTY(prefix "x5", traits), EMPTY(prefix "x6", traits), EMPTY(prefix "x7", traits)

static const struct op_rule concat_rules[] = {
    {"concat", concat, {EACH_PIECE("", 0), {"y", "BTC", ANY_FLOAT, OUT}}},
    {"concat_backward", concat_backward,
     {{"d_y", "BTC", ANY_FLOAT}, EACH_PIECE("", 0), EACH_PIECE("d_", GRADIENT)}},
};
/* clang-format on */

static const struct op_case concat_cases[] = {
    {"concat", {3, 2, 8, 16, 24}, THOROUGH},
    {"concat", {2, 3, 0, 5, 5}},
    {"concat",
     {2, 1, 3, 136, 141},
     .note = "three",
     .given = {{"x7", NULL, "BT2"}, {"d_x7", NULL, "BT2"}}},
};

static void finish_random_concat(struct op_case *drawn, uint64_t *seed)
{
    (void)seed;
    drawn->sizes[4] = drawn->sizes[2] + drawn->sizes[3];
}

const struct op_family concat_family = {"BTMNC",
                                        concat_rules,
                                        LENGTH(concat_rules),
                                        concat_cases,
                                        LENGTH(concat_cases),
                                        {4, 3, 40, 40, 1},
                                        finish_random_concat};
