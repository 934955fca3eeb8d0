/* References and cases for the routing ops. */
#include "ops/random.h"

static int64_t assignments_of(const struct trial *trial)
{
    return trial_size(trial, 'R') * trial_size(trial, 'K');
}

static void hash_route(struct trial *trial)
{
    uint64_t experts = (uint64_t)trial_size(trial, 'E');
    int64_t choices = trial_size(trial, 'K');
    uint64_t key = trial->declared.attributes.salt * 0x9e3779b97f4a7c15U;
    for (int64_t a = 0; a < assignments_of(trial); a++) {
        uint64_t id = (uint64_t)(int64_t)trial_values(trial, "ids")[a / choices].value;
        uint32_t block[4] = {(uint32_t)id, (uint32_t)(id >> 32)};
        reference_philox(block, (uint32_t[]){(uint32_t)key, (uint32_t)(key >> 32)});
        uint64_t first = block[0] * experts >> 32;
        trial_values(trial, "experts")[a] = exact((double)((first + a % choices) % experts));
    }
}

static void route(struct trial *trial)
{
    int64_t experts = trial_size(trial, 'E');
    const real *chosen = trial_values(trial, "experts");
    real *counts = trial_zeros(trial, "counts");
    int64_t place = 0;
    double total = 0;
    double most = 0;
    for (int64_t e = 0; e <= experts; e++) {
        for (int64_t a = 0; a < assignments_of(trial); a++) {
            bool fits = trial_index_fits(trial, chosen[a], experts);
            if ((fits ? (int64_t)chosen[a].value : experts) != e)
                continue;
            trial_values(trial, "places")[a] = exact((double)place);
            trial_values(trial, "sources")[place++] = exact((double)a);
            if (fits) {
                most = fmax(most, ++counts[e].value);
                total++;
            }
        }
    }
    *trial_values(trial, "imbalance") =
        total ? over(times(exact(most), exact((double)experts)), exact(total)) : exact(0);
}

/* -1 if it is out of range. */
static int64_t entry(struct trial *trial, const char *table, int64_t at)
{
    real value = trial_values(trial, table)[at];
    return trial_index_fits(trial, value, assignments_of(trial)) ? (int64_t)value.value : -1;
}

static real gated(struct trial *trial, int64_t assignment, real value)
{
    const real *gates = trial_values(trial, "gates");
    return gates ? times(gates[assignment], value) : value;
}

static void to_experts(struct trial *trial, const char *to, const char *from)
{
    int64_t width = trial_size(trial, 'C');
    real *sorted = trial_zeros(trial, to);
    for (int64_t place = 0; trial_array(trial, to)->present && place < assignments_of(trial);
         place++) {
        int64_t source = entry(trial, "sources", place);
        int64_t token = source / trial_size(trial, 'K');
        for (int64_t c = 0; source >= 0 && c < width; c++)
            sorted[place * width + c] =
                gated(trial, source, trial_values(trial, from)[token * width + c]);
    }
}

static void to_tokens(struct trial *trial, const char *to, const char *from)
{
    int64_t width = trial_size(trial, 'C');
    int64_t choices = trial_size(trial, 'K');
    const real *sorted = trial_values(trial, from);
    for (int64_t i = 0; i < trial_array(trial, to)->count; i++) {
        struct sum sum = {0};
        for (int64_t a = i / width * choices; a < (i / width + 1) * choices; a++) {
            int64_t place = entry(trial, "places", a);
            if (place >= 0)
                sum_add(&sum, gated(trial, a, sorted[place * width + i % width]));
        }
        trial_values(trial, to)[i] = sum_total(sum);
    }
}

static void gather(struct trial *trial)
{
    to_experts(trial, "y", "x");
}

static void gather_backward(struct trial *trial)
{
    to_tokens(trial, "d_x", "d_y");
}

static void combine(struct trial *trial)
{
    to_tokens(trial, "y", "x");
}

static void combine_backward(struct trial *trial)
{
    int64_t width = trial_size(trial, 'C');
    real *d_gates = trial_zeros(trial, "d_gates");
    to_experts(trial, "d_x", "d_y");
    for (int64_t a = 0; trial_array(trial, "d_gates")->present && a < assignments_of(trial); a++) {
        int64_t place = entry(trial, "places", a);
        const real *d_y = trial_values(trial, "d_y") + a / trial_size(trial, 'K') * width;
        if (place >= 0)
            d_gates[a] = dot(d_y, 1, trial_values(trial, "x") + place * width, 1, width);
    }
}

static double any_id(struct draw draw)
{
    return (double)random_between(draw.seed, -(INT64_C(1) << 30), INT64_C(1) << 34);
}

static double expert(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'E'), false);
}

static double stray_expert(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'E'), true);
}

static double second_expert(struct draw draw)
{
    (void)draw;
    return 1;
}

/* The tables are inverses: choice k of every token goes to expert k, and all move on by one. */
static double place(struct draw draw)
{
    int64_t choices = trial_size(draw.trial, 'K');
    int64_t sorted = draw.index % choices * trial_size(draw.trial, 'R') + draw.index / choices;
    return (double)((sorted + 1) % assignments_of(draw.trial));
}

static double source(struct draw draw)
{
    int64_t tokens = trial_size(draw.trial, 'R');
    int64_t sorted = (draw.index + assignments_of(draw.trial) - 1) % assignments_of(draw.trial);
    int64_t assignment = sorted % tokens * trial_size(draw.trial, 'K') + sorted / tokens;
    return (double)assignment;
}

static double stray_entry(struct draw draw)
{
    return draw_index(draw, assignments_of(draw.trial), true);
}

/* clang-format off */
#define PLACES {"places", "RK", ANY_INDEX, 0, place}
#define TABLES PLACES, {"sources", "RK", ANY_INDEX, 0, source}
#define COMBINED {"x", "RKC", ANY_FLOAT}, TABLES, {"gates", "RK", ANY_FLOAT, OPTIONAL}
#define STRAYS {"places", stray_entry}, {"sources", stray_entry}

static const struct op_rule rules[] = {
    {"hash_route", hash_route, {{"ids", "R", ANY_INDEX, 0, any_id}, {"experts", "RK", ANY_INDEX, OUT}}},
    {"route", route, {{"experts", "RK", ANY_INDEX, 0, expert},
                      {"counts", "E", ANY_INDEX, OUT},
                      {"places", "RK", ANY_INDEX, OUT},
                      {"sources", "RK", ANY_INDEX, OUT},
                      {"imbalance", "", ONLY_F32, OUT | OPTIONAL}}},
};

static const struct op_rule move_rules[] = {
    {"route_gather", gather, {{"x", "RC", ANY_FLOAT}, TABLES, {"y", "RKC", ANY_FLOAT, OUT}}},
    {"route_gather_backward", gather_backward,
     {{"d_y", "RKC", ANY_FLOAT}, PLACES, {"d_x", "RC", ANY_FLOAT, GRADIENT}}},
    {"route_combine", combine, {COMBINED, {"y", "RC", ANY_FLOAT, OUT}}},
    {"route_combine_backward", combine_backward,
     {{"d_y", "RC", ANY_FLOAT}, COMBINED,
      {"d_x", "RKC", ANY_FLOAT, GRADIENT}, {"d_gates", "RK", ANY_FLOAT, GRADIENT}}},
};
/* clang-format on */

/* Tokens, choices, experts. */
static const struct op_case cases[] = {
    {"hash_route", {40, 2, 5}, THOROUGH, .attributes = {.salt = 7, .classes = 5, .count = 2}},
    {"hash_route", {300, 1, INT32_MAX}, .attributes.classes = INT32_MAX},
    {"route", {70, 2, 5}, THOROUGH, .attributes.classes = 5},
    {"route", {33, 1, 3}, LARGE, "one-expert", {.classes = 3}, {{"experts", second_expert}}},
    {"route", {50, 1, 4}, LARGE, "out-of-range", {.classes = 4}, {{"experts", stray_expert}}},
    {"route", {9, 1, 40}, LARGE, .attributes.classes = 40},
    {"route", {1500, 3, 3}, LARGE, .attributes.classes = 3},
};

static void finish_random(struct op_case *drawn, uint64_t *seed)
{
    drawn->sizes[2] += drawn->sizes[1];
    drawn->attributes.classes = drawn->sizes[2];
    if (rule_named(drawn->contract)->reference == hash_route) {
        drawn->attributes.count = drawn->sizes[1];
        drawn->attributes.salt = (uint32_t)random_bits(seed);
    }
}

/* Tokens, choices, width. */
static const struct op_case move_cases[] = {
    {"route_gather", {6, 2, 16}, THOROUGH},
    {"route_gather", {7, 1, 5}, .note = "out-of-range", .given = {STRAYS}, .not_smooth = true},
    {"route_combine", {6, 2, 16}, THOROUGH, .given = {{"gates"}}},
    {"route_combine",
     {5, 3, 8},
     .note = "out-of-range",
     .given = {STRAYS, {"gates"}},
     .not_smooth = true},
    {"route_combine", {9, 3, 1030}, LARGE, .given = {{"gates"}}},
};

const struct op_family routing_family = {"RKE",         rules,       LENGTH(rules), cases,
                                         LENGTH(cases), {200, 3, 6}, finish_random};
const struct op_family route_move_family = {"RKC",      move_rules,         LENGTH(move_rules),
                                            move_cases, LENGTH(move_cases), {20, 4, 70}};
