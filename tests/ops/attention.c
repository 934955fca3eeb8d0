/* References and cases for sdpa.
 *
 * Tensor cores take 16-bit factors, so in those types the softmax weights and the scores' gradients
 * may be rounded on their way into the second product. Nothing else may be. */
#include "ops/parts.h"

#include <stdlib.h>

/* One head of one batch. Each `*_at` is its first element; tokens are `*_step` apart. */
struct head {
    struct trial *trial;
    int64_t batch, index, queries, keys, depth;
    int64_t query_at, query_step, key_at, key_step;
    real scale;
    const real *documents; /* NULL if there are none */
    bool is_backward;
    real *lse;
    real *scores; /* [queries, keys] */
};

static bool share_a_document(const struct head *head, int64_t query, int64_t key)
{
    const real *ids = head->documents;
    for (int64_t at = key; ids && at != query; at += key < query ? 1 : -1) {
        if (ids[at].value != ids[query].value)
            return false;
    }
    return true;
}

/* -infinity if the key is hidden. */
static real score_of(const struct head *head, const struct array *mask, int64_t query, int64_t key,
                     real product)
{
    uint32_t causal = head->trial->declared.attributes.causal;
    int64_t window = head->trial->declared.attributes.window;
    int64_t age = query + (causal == SM86T_CAUSAL_END ? head->keys - head->queries : 0) - key;
    if ((causal && age < 0) || (window && age >= window) || !share_a_document(head, query, key))
        return exact(-INFINITY);
    real score = times(head->scale, product);
    if (!mask->present)
        return plus(score, exact(0));
    const int64_t place[] = {head->batch, head->index, query, key};
    int64_t at = 0;
    for (int axis = 0; axis < LENGTH(place); axis++)
        at = at * mask->shape[axis] + place[axis] % mask->shape[axis];
    if (mask->dtype == SM86T_BOOL)
        return mask->values[at].value != 0 ? plus(score, exact(0)) : exact(-INFINITY);
    return plus(score, mask->values[at]);
}

static struct head head_open(struct trial *trial, int64_t number)
{
    int64_t heads = trial_size(trial, 'H');
    int64_t groups = trial_size(trial, 'G');
    struct head head = {trial,
                        number / heads,
                        number % heads,
                        trial_size(trial, 'Q'),
                        trial_size(trial, 'K'),
                        trial_size(trial, 'D')};
    head.is_backward = trial_array(trial, "d_y") != NULL;
    head.query_step = heads * head.depth;
    head.key_step = groups * head.depth;
    head.query_at = head.batch * head.queries * head.query_step + head.index * head.depth;
    head.key_at =
        head.batch * head.keys * head.key_step + head.index / (heads / groups) * head.depth;
    head.scale =
        attribute_or(trial->declared.attributes.scale, (float)(1 / sqrt((double)head.depth)));
    head.scale = nearly(head.scale.value);
    head.lse = trial_values(trial, "lse") + number * head.queries;
    if (trial_array(trial, "documents")->present)
        head.documents = trial_values(trial, "documents") + head.batch * head.queries;
    head.scores = calloc((size_t)(head.queries * head.keys) + 1, sizeof(real));
    const real *q = trial_values(trial, "q") + head.query_at;
    const real *k = trial_values(trial, "k") + head.key_at;
    const struct array *mask = trial_array(trial, "mask");
    for (int64_t i = 0; i < head.queries; i++) {
        for (int64_t j = 0; j < head.keys; j++) {
            real product = dot(q + i * head.query_step, 1, k + j * head.key_step, 1, head.depth);
            head.scores[i * head.keys + j] = score_of(&head, mask, i, j, product);
        }
    }
    return head;
}

/* It is unspecified where a score's last place is so large that rounding decides it. */
static real softmax_weight(const struct head *head, int64_t query, int64_t key)
{
    real score = head->scores[query * head->keys + key];
    real lse = head->lse[query];
    if (score.value == -INFINITY)
        return isnan(lse.value) ? unspecified() : exact(0);
    real excess = minus(inexact(score.value, score.slack, 1), inexact(lse.value, lse.slack, 1));
    bool is_lost = excess.slack > 1 && excess.value + excess.slack > -100;
    return is_lost && head->is_backward ? unspecified() : exponential(excess);
}

/* A kernel may skip a weight of 0, or may multiply by it. */
static real weighted(real weight, real value)
{
    return weight.value == 0 && !isfinite(value.value) ? unspecified() : times(weight, value);
}

static real weighted_sum(const real *weights, const real *values, int64_t stride, int64_t count)
{
    struct sum sum = {0};
    for (int64_t i = 0; i < count; i++)
        sum_add(&sum, weighted(weights[i], values[i * stride]));
    return sum_total(sum);
}

static void forward(struct trial *trial)
{
    for (int64_t number = 0; number < trial_size(trial, 'B') * trial_size(trial, 'H'); number++) {
        struct head head = head_open(trial, number);
        const real *v = trial_values(trial, "v") + head.key_at;
        for (int64_t i = 0; i < head.queries; i++) {
            real *row = head.scores + i * head.keys;
            real *y = trial_values(trial, "y") + head.query_at + i * head.query_step;
            head.lse[i] = log_sum_exp(row, head.keys);
            for (int64_t j = 0; j < head.keys; j++)
                row[j] = stored(trial->dtype, softmax_weight(&head, i, j));
            for (int64_t d = 0; d < head.depth; d++)
                y[d] = weighted_sum(row, v + d, head.key_step, head.keys);
        }
        free(head.scores);
    }
}

/* Several query heads add to one key head's gradients, so those are kept as open sums. */
static void backward_query(struct head *head, int64_t query, struct sum *d_k, struct sum *d_v)
{
    struct trial *trial = head->trial;
    int64_t at = head->query_at + query * head->query_step;
    const real *q = trial_values(trial, "q") + at;
    const real *d_y = trial_values(trial, "d_y") + at;
    const real *k = trial_values(trial, "k") + head->key_at;
    const real *v = trial_values(trial, "v") + head->key_at;
    real *d_q = trial_values(trial, "d_q") + at;
    real *d_scores = head->scores + query * head->keys;
    real shared = dot(d_y, 1, trial_values(trial, "y") + at, 1, head->depth);
    for (int64_t j = 0; j < head->keys; j++) {
        real weight = softmax_weight(head, query, j);
        real d_weight = dot(d_y, 1, v + j * head->key_step, 1, head->depth);
        d_scores[j] =
            stored(trial->dtype, times(head->scale, weighted(weight, minus(d_weight, shared))));
        for (int64_t d = 0, to = head->key_at + j * head->key_step; d < head->depth; d++, to++) {
            sum_add(&d_v[to], weighted(stored(trial->dtype, weight), d_y[d]));
            sum_add(&d_k[to], weighted(d_scores[j], q[d]));
        }
    }
    for (int64_t d = 0; d < head->depth; d++)
        d_q[d] = weighted_sum(d_scores, k + d, head->key_step, head->keys);
}

static void backward(struct trial *trial)
{
    struct array *d_k = trial_array(trial, "d_k");
    struct array *d_v = trial_array(trial, "d_v");
    struct sum *sums = calloc(2 * (size_t)d_k->count + 1, sizeof *sums);
    for (int64_t number = 0; number < trial_size(trial, 'B') * trial_size(trial, 'H'); number++) {
        struct head head = head_open(trial, number);
        for (int64_t i = 0; i < head.queries; i++)
            backward_query(&head, i, sums, sums + d_k->count);
        free(head.scores);
    }
    for (int64_t i = 0; i < d_k->count; i++) {
        d_k->values[i] = sum_total(sums[i]);
        d_v->values[i] = sum_total(sums[d_k->count + i]);
    }
    free(sums);
}

/* Ids come round again, and a row may start with the id that the one before ended on. */
static double short_documents(struct draw draw)
{
    int64_t run = draw.index / 5 + draw.index / 11 + draw.index / 12;
    return (double)(run % 3 - 1);
}

/* They end at a tile's edge, one token after it, and within a tile. */
static double long_documents(struct draw draw)
{
    int64_t id = (draw.index >= 64) + (draw.index >= 65) + (draw.index + 110) / 150;
    return (double)id;
}

/* clang-format off */
#define QUERIES(name, traits) {name, "BQHD", SHARED_FLOAT, traits}
#define KEYS(name, traits) {name, "BKGD", SHARED_FLOAT, traits}
#define QKV QUERIES("q", 0), KEYS("k", 0), KEYS("v", 0)
#define MASK {"mask", "BHQK", ANY_FLOAT, OPTIONAL | ANY_STRIDES}, \
             {"documents", "BQ", ANY_INDEX, OPTIONAL, short_documents}

static const struct op_rule rules[] = {
    {"sdpa", forward, {QKV, MASK, QUERIES("y", OUT), {"lse", "BHQ", ONLY_F32, OUT | OPTIONAL}}},
    {"sdpa_backward", backward, {QUERIES("d_y", 0), QKV, QUERIES("y", SAVED),
                                 {"lse", "BHQ", ONLY_F32, SAVED}, MASK, QUERIES("d_q", GRADIENT),
                                 KEYS("d_k", GRADIENT), KEYS("d_v", GRADIENT)}},
};
/* clang-format on */

/* Every fifth query sees no key, and the next one only the last key. */
static bool is_seen(struct draw draw)
{
    int64_t keys = trial_size(draw.trial, 'K');
    int64_t query = draw.index / keys % 5;
    return query == 2 ? draw.index % keys == keys - 1 : query != 1 && random_bits(draw.seed) % 3;
}

/* Any byte but zero is true. */
static double seen(struct draw draw)
{
    return is_seen(draw) ? 1 << draw.index % 8 : 0;
}

static double bias(struct draw draw)
{
    return is_seen(draw) ? random_uniform(draw.seed, -3, 3) : -INFINITY;
}

#define END .attributes.causal = SM86T_CAUSAL_END
#define START .attributes.causal = SM86T_CAUSAL_START
#define BOOL_MASK(shape) .given = {{"mask", seen, shape, ONLY_BOOL}}
#define DOCUMENTS(fill) .given = {{"documents", fill}}
#define FLOAT_MASK(shape) .given = {{"mask", bias, shape}}

/* Batch, queries, keys, heads, key heads, head size. */
static const struct op_case cases[] = {
    {"sdpa", {1, 16, 16, 1, 1, 16}},
    {"sdpa", {2, 9, 9, 4, 2, 32}, THOROUGH, "causal", END},
    {"sdpa", {2, 5, 7, 2, 1, 6}, THOROUGH, "float-mask", FLOAT_MASK("BHQK")},
    {"sdpa", {1, 1, 1, 1, 1, 1}},
    {"sdpa", {1, 1, 70, 3, 3, 64}, .note = "decode", END},
    {"sdpa", {1, 33, 15, 2, 2, 8}, .note = "end", END},
    {"sdpa", {1, 15, 33, 3, 1, 24}, .note = "end", END},
    {"sdpa", {1, 33, 15, 1, 1, 17}, .note = "start", START},
    {"sdpa", {1, 15, 70, 1, 1, 16}, .note = "start", START},
    {"sdpa", {2, 7, 19, 2, 1, 16}, .note = "bool-mask", BOOL_MASK("BHQK")},
    {"sdpa", {2, 6, 9, 2, 2, 8}, .note = "padding-mask", END, BOOL_MASK("B11K")},
    {"sdpa", {2, 6, 70, 2, 2, 8}, .note = "shared-mask", FLOAT_MASK("11QK")},
    {"sdpa", {2, 6, 5, 2, 2, 8}, .note = "query-mask", BOOL_MASK("1HQ1")},
    {"sdpa", {1, 5, 70, 1, 1, 16}, .note = "sharp", .attributes.scale = 12, .not_smooth = true},
    {"sdpa", {1, 5, 6, 1, 1, 8}, .note = "negative-scale", END, .attributes.scale = -0.5F},
    {"sdpa", {1, 5, 6, 1, 1, 8}, .note = "zero-scale", END, .attributes.scale = SM86T_ZERO},
    {"sdpa", {2, 13, 13, 2, 1, 8}, THOROUGH, "documents", END, DOCUMENTS(short_documents)},
    {"sdpa", {2, 37, 37, 2, 2, 4}, .note = "documents", DOCUMENTS(short_documents)},
    {"sdpa", {1, 1, 1, 1, 1, 4}, .note = "documents", DOCUMENTS(short_documents)},
    {"sdpa", {2, 0, 0, 1, 1, 4}, .note = "documents", DOCUMENTS(short_documents)},
    {"sdpa", {1, 270, 270, 2, 1, 4}, LARGE, "documents", END, DOCUMENTS(long_documents)},
    {"sdpa", {2, 170, 170, 1, 1, 4}, LARGE, "documents", DOCUMENTS(long_documents)},
    {"sdpa", {1, 9, 20, 2, 1, 8}, .note = "window", END, .attributes.window = 3},
    {"sdpa", {1, 30, 9, 1, 1, 8}, .note = "window", START, .attributes.window = 10},
    {"sdpa", {1, 6, 6, 1, 1, 8}, .note = "vast-window", END, .attributes.window = INT64_MAX},
    {"sdpa", {1, 150, 260, 1, 1, 4}, LARGE, "window", END, .attributes.window = 70},
    {"sdpa", {2, 3, 0, 2, 1, 8}},
    {"sdpa", {2, 0, 3, 2, 1, 8}},
    {"sdpa", {1, 10, 18, 1, 1, 80}},
    {"sdpa", {1, 17, 17, 2, 1, 128}, LARGE, "causal", END},
    {"sdpa", {1, 18, 35, 1, 1, 256}, LARGE},
    {"sdpa", {2, 64, 64, 4, 2, 32}, LARGE, "causal", END},
    {"sdpa", {1, 129, 129, 1, 1, 64}, LARGE, "causal", START},
    {"sdpa", {1, 65, 191, 2, 1, 16}, LARGE, "end", END},
    {"sdpa", {1, 140, 63, 1, 1, 16}, LARGE, "end", END},
    {"sdpa", {1, 67, 131, 1, 1, 32}, LARGE, "bool-mask", BOOL_MASK("11QK")},
    {"sdpa", {8, 70, 20, 4, 2, 4}, LARGE, "many-heads", START},
    {"sdpa", {4, 40, 100, 14, 2, 3}, LARGE, "wide-groups", END},
};

static void finish_random(struct op_case *drawn, uint64_t *seed)
{
    static const struct given masks[] = {
        {0}, {0}, {"mask", seen, "B1QK", ONLY_BOOL}, {"mask", bias, "1HQK"}};
    drawn->sizes[3] *= drawn->sizes[4];
    drawn->attributes.causal = (uint32_t)random_between(seed, 0, SM86T_CAUSAL_START);
    drawn->given[0] = masks[random_between(seed, 0, LENGTH(masks) - 1)];
    if (drawn->attributes.causal && random_bits(seed) % 3 == 0)
        drawn->attributes.window = random_between(seed, 1, drawn->sizes[2]);
    if (random_bits(seed) % 3 == 0) {
        drawn->sizes[1] = drawn->sizes[2];
        drawn->given[drawn->given[0].name != NULL] = (struct given){"documents"};
    }
}

const struct op_family attention_family = {
    "BQKHGD", rules, LENGTH(rules), cases, LENGTH(cases), {2, 40, 80, 2, 2, 48}, finish_random};

static double position(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'Q'), false);
}

static double stray_position(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'Q'), true);
}

static double cosine_or_sine(struct draw draw)
{
    return random_uniform(draw.seed, -0.7, 0.7);
}

/* clang-format off */
#define OWN_KEYS(name, traits) {name, "BQGD", SHARED_FLOAT, traits}
#define MASK_AND_ANGLES \
    {"mask", "BHQQ", ANY_FLOAT, OPTIONAL | ANY_STRIDES}, \
    {"documents", "BQ", ANY_INDEX, OPTIONAL, short_documents}, \
    {"table", "QD", ONLY_F32, 0, cosine_or_sine}, {"positions", "BQ", ANY_INDEX, OPTIONAL, position}

static const struct op_rule rope_rules[] = {
    {"rope_sdpa", compose_parts,
     {QUERIES("q", 0), OWN_KEYS("k", 0), OWN_KEYS("v", 0), MASK_AND_ANGLES, QUERIES("y", OUT),
      {"lse", "BHQ", ONLY_F32, OUT | OPTIONAL}, QUERIES("y_q", OUT), OWN_KEYS("y_k", OUT)},
     {{"rope", "q table positions y_q"}, {"rope", "k table positions y_k"},
      {"sdpa", "y_q y_k v mask documents y lse"}}},
    {"rope_sdpa_backward", compose_parts,
     {QUERIES("d_y", 0), QUERIES("y_q", SAVED), OWN_KEYS("y_k", SAVED), OWN_KEYS("v", 0),
      QUERIES("y", SAVED), {"lse", "BHQ", ONLY_F32, SAVED}, MASK_AND_ANGLES,
      QUERIES("d_q", OUT | OPTIONAL), OWN_KEYS("d_k", OUT | OPTIONAL), OWN_KEYS("d_v", GRADIENT)},
     {{"sdpa_backward", "d_y y_q y_k v y lse mask documents d_y_q d_y_k d_v"},
      {"rope_backward", "d_y_q table positions d_q"}, {"rope_backward", "d_y_k table positions d_k"}}},
};

#define ADJACENT .attributes.rope_pairing = SM86T_ROPE_ADJACENT

/* Batch, tokens, heads, key heads, head size. */
static const struct op_case rope_cases[] = {
    {"rope_sdpa", {2, 5, 2, 1, 32}, THOROUGH, "packed", END, .given = {{"documents"}, {"positions"}}},
    {"rope_sdpa", {1, 19, 1, 1, 64}, .note = "adjacent", ADJACENT, .given = {{"mask"}}},
    {"rope_sdpa", {2, 6, 2, 2, 6}, .note = "in-steps", END, .given = {{"positions"}}},
    {"rope_sdpa", {1, 7, 1, 1, 32}, .note = "out-of-range", .given = {{"positions", stray_position}}},
    {"rope_sdpa", {1, 70, 2, 1, 64}, LARGE, "causal", END},
    {"rope_sdpa", {1, 9, 1, 1, 96}, LARGE, "causal", END},
    {"rope_sdpa", {1, 9, 1, 1, 160}, LARGE, "adjacent", ADJACENT},
    {"rope_sdpa", {1, 40, 14, 1, 32}, LARGE, "wide-groups", END},
};
/* clang-format on */

static void finish_random_rope(struct op_case *drawn, uint64_t *seed)
{
    drawn->sizes[2] *= drawn->sizes[3];
    drawn->sizes[4] *= 16;
    drawn->attributes.causal = (uint32_t)random_between(seed, 0, SM86T_CAUSAL_START);
    drawn->attributes.rope_pairing = random_bits(seed) & 1;
}

const struct op_family rotated_attention_family = {
    "BQHGD",          rope_rules,        LENGTH(rope_rules), rope_cases, LENGTH(rope_cases),
    {2, 24, 2, 2, 4}, finish_random_rope};
