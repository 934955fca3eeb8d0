#include "sample.h"

#include "abi.h"
#include "hash.h"

#include <math.h>
#include <stdlib.h>

/* A token this much less likely than the best is left out, which spares most of the sorting. */
static const double LEAST_WEIGHT = 1e-10;

static int likeliest_first(const void *left, const void *right)
{
    const struct lm_candidate *a = left;
    const struct lm_candidate *b = right;
    return a->weight != b->weight ? (a->weight < b->weight) - (a->weight > b->weight)
                                  : a->id - b->id;
}

static double total_weight(const struct lm_candidate *candidates, int64_t count)
{
    double total = 0;
    for (int64_t at = 0; at < count; at++)
        total += candidates[at].weight;
    return total;
}

/* The fewest candidates, and at least one, that have this share of the weight. */
static int64_t count_holding(const struct lm_candidate *candidates, int64_t count, double share)
{
    double wanted = share * total_weight(candidates, count);
    int64_t taken = 1;
    for (double held = candidates[0].weight; taken < count && held < wanted; taken++)
        held += candidates[taken].weight;
    return taken;
}

sm86t_status lm_sample(int32_t *id, const float *logits, int64_t count,
                       struct lm_candidate *scratch, const sm86t_lm_generator_options *options,
                       int64_t position)
{
    int32_t best = 0;
    for (int32_t at = 0; at < count; at++) {
        LM_REQUIRE(isfinite(logits[at]),
                   "the model's logits are not finite: its weights are damaged");
        best = logits[at] > logits[best] ? at : best;
    }
    *id = best;
    if (options->temperature == 0)
        return SM86T_OK;

    int64_t kept = 0;
    for (int32_t at = 0; at < count; at++) {
        double weight = exp(((double)logits[at] - logits[best]) / options->temperature);
        if (weight >= LEAST_WEIGHT)
            scratch[kept++] = (struct lm_candidate){(float)weight, at};
    }
    qsort(scratch, kept, sizeof *scratch, likeliest_first);
    if (options->top_k && options->top_k < kept)
        kept = options->top_k;
    if (options->top_p > 0)
        kept = count_holding(scratch, kept, options->top_p);
    double draw = (double)(lm_hash(lm_hash(0, options->seed), position) >> 11) * 0x1p-53;
    *id = scratch[count_holding(scratch, kept, draw) - 1].id;
    return SM86T_OK;
}
