/* A graph that takes a few tokens after those whose keys and values are cached.
 *
 * The cache is a frozen parameter for each layer's keys, and one for its values, so that graphs of
 * every size share it. A graph sees a fixed number of its first rows, and masks those that are not
 * filled yet. */
#ifndef LM_DECODER_H
#define LM_DECODER_H

#include "model/record.h"

struct lm_decoder {
    /* The owner sets these, and zeroes the rest. */
    sm86t_device *device;
    sm86t_store *store;
    const sm86t_lm_model *model;
    int64_t context;
    int64_t width;     /* tokens at a time */
    bool gives_logits; /* otherwise it only fills the cache */

    int64_t past; /* rows of the cache that the graph sees */
    sm86t_graph *graph;
    struct lm_pass pass;
    sm86t_value logits;
    int32_t *numbers; /* ids, and then positions */
    uint8_t *mask;
};

sm86t_status lm_decoder_add_cache(sm86t_store *store, const sm86t_lm_model *model, int64_t context,
                                  sm86t_dtype dtype);

/* Runs `count` tokens, at most its width, at the positions from `first`, and caches them. It makes
 * a larger graph when the cache has outgrown the one that it has. */
sm86t_status lm_decoder_run(struct lm_decoder *decoder, const int32_t *ids, int64_t first,
                            int64_t count);

/* Those of the latest run, as f32: width * vocabulary of them. */
sm86t_status lm_decoder_logits(struct lm_decoder *decoder, float *logits);

void lm_decoder_close(struct lm_decoder *decoder);

#endif
