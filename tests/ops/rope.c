/* References and cases for rope. The table holds any numbers, so that no mix-up can cancel out. */
#include "ops/trial.h"

static void turn_head(const struct trial *trial, const real *x, const real *angles, double sign,
                      real *y)
{
    int64_t pairs = trial_size(trial, 'D') / 2;
    bool adjacent = trial->declared.attributes.rope_pairing == SM86T_ROPE_ADJACENT;
    for (int64_t i = 0; i < pairs; i++) {
        int64_t a = adjacent ? 2 * i : i;
        int64_t b = adjacent ? a + 1 : a + pairs;
        y[a] = y[b] = exact(0);
        if (!angles)
            continue;
        real sine = exact(sign * angles[pairs + i].value);
        y[a] = minus(times(x[a], angles[i]), times(x[b], sine));
        y[b] = plus(times(x[b], angles[i]), times(x[a], sine));
    }
}

static void turn(struct trial *trial, const real *x, double sign, real *y)
{
    int64_t tokens = trial_size(trial, 'T'), heads = trial_size(trial, 'H'),
            depth = trial_size(trial, 'D');
    const real *table = trial_values(trial, "table");
    const real *positions = trial_values(trial, "positions");
    for (int64_t t = 0; t < trial_size(trial, 'B') * tokens; t++) {
        real position = positions ? positions[t] : exact((double)(t % tokens));
        bool fits = trial_index_fits(trial, position, trial_size(trial, 'P'));
        const real *angles = fits ? table + (int64_t)position.value * depth : NULL;
        for (int64_t at = t * heads * depth; at < (t + 1) * heads * depth; at += depth)
            turn_head(trial, x + at, angles, sign, y + at);
    }
}

static void forward(struct trial *trial)
{
    turn(trial, trial_values(trial, "x"), 1, trial_values(trial, "y"));
}

static void backward(struct trial *trial)
{
    turn(trial, trial_values(trial, "d_y"), -1, trial_values(trial, "d_x"));
}

static double position(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'P'), false);
}

static double stray_position(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'P'), true);
}

/* clang-format off */
#define HEADS(name, traits) {name, "BTHD", ANY_FLOAT, IN_PLACE | (traits)}
#define ANGLES {"table", "PD", ONLY_F32}, {"positions", "BT", ANY_INDEX, OPTIONAL, position}
/* clang-format on */

static const struct op_rule rules[] = {
    {"rope", forward, {HEADS("x", 0), ANGLES, HEADS("y", OUT)}},
    {"rope_backward", backward, {HEADS("d_y", 0), ANGLES, HEADS("d_x", GRADIENT)}},
};

#define ADJACENT .attributes.rope_pairing = SM86T_ROPE_ADJACENT

/* Batch, tokens, heads, head size, the table's positions. */
static const struct op_case cases[] = {
    {"rope", {2, 5, 3, 32, 5}, THOROUGH},
    {"rope", {2, 3, 2, 16, 9}, THOROUGH, "adjacent", ADJACENT, .given = {{"positions"}}},
    {"rope", {1, 1, 1, 2, 1}},
    {"rope", {3, 7, 1, 6, 11}, .given = {{"positions"}}},
    {"rope", {1, 9, 2, 10, 12}, .note = "adjacent", ADJACENT},
    {"rope", {1, 4, 2, 72, 4}},
    {"rope", {1, 3, 5, 256, 3}},
    {"rope", {2, 0, 2, 8, 3}},
    {"rope", {2, 7, 2, 16, 5}, .note = "out-of-range", .given = {{"positions", stray_position}}},
    {"rope", {5, 65, 4, 64, 70}, LARGE},
};

static void finish_random(struct op_case *drawn, uint64_t *seed)
{
    drawn->sizes[3] *= 2;
    drawn->sizes[4] += drawn->sizes[1];
    drawn->attributes.rope_pairing = random_bits(seed) & 1;
    drawn->given[0].name = random_bits(seed) & 1 ? "positions" : NULL;
}

const struct op_family rope_family = {
    "BTHDP", rules, LENGTH(rules), cases, LENGTH(cases), {3, 20, 4, 40, 5}, finish_random};
