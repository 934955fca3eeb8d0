/* References and cases for permute, as attention uses it. test_routed.c tries other orders. */
#include "ops/trial.h"

/* Where element `index` of x [B, T, H, D] is in y [B, H, T, D]. */
static int64_t head_major(const struct trial *trial, int64_t index)
{
    int64_t tokens = trial_size(trial, 'T');
    int64_t heads = trial_size(trial, 'H');
    int64_t depth = trial_size(trial, 'D');
    int64_t head = index / depth % heads;
    int64_t token = index / depth / heads % tokens;
    int64_t batch = index / depth / heads / tokens;
    return ((batch * heads + head) * tokens + token) * depth + index % depth;
}

static void forward(struct trial *trial)
{
    for (int64_t i = 0; i < trial_array(trial, "x")->count; i++)
        trial_values(trial, "y")[head_major(trial, i)] = trial_values(trial, "x")[i];
}

static void backward(struct trial *trial)
{
    for (int64_t i = 0; i < trial_array(trial, "d_x")->count; i++)
        trial_values(trial, "d_x")[i] = trial_values(trial, "d_y")[head_major(trial, i)];
}

static const struct op_rule rules[] = {
    {"permute", forward, {{"x", "BTHD", ANY_FLOAT, ANY_STRIDES}, {"y", "BHTD", ANY_FLOAT, OUT}}},
    {"permute_backward",
     backward,
     {{"d_y", "BHTD", ANY_FLOAT}, {"d_x", "BTHD", ANY_FLOAT, GRADIENT | ANY_STRIDES}}},
};

static const struct op_case cases[] = {
    {"permute", {2, 5, 3, 8}, THOROUGH, .attributes.permutation = {0, 2, 1, 3}},
};

static void finish_random(struct op_case *drawn, uint64_t *seed)
{
    (void)seed;
    drawn->attributes = cases[0].attributes;
}

const struct op_family permute_family = {"BTHD",        rules,         LENGTH(rules), cases,
                                         LENGTH(cases), {3, 9, 4, 40}, finish_random};
