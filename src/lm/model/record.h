/* Recording a model's forward pass, for training, scoring or decoding. */
#ifndef LM_RECORD_H
#define LM_RECORD_H

#include "lora.h"

enum {
    LM_KEYS,
    LM_VALUES,
    LM_CACHED_KINDS
};

/* One layer's keys or values, each [B, tokens, kv_heads, head_size]. */
struct lm_cached {
    sm86t_value past;  /* given by the caller */
    sm86t_value fresh; /* those of the pass's own tokens, which recording gives */
};

/* All but `model` and `ids` may be left zero. */
struct lm_pass {
    const sm86t_lm_model *model;
    sm86t_value ids;       /* [B, T] */
    sm86t_value positions; /* [B, T], each below position_count; default 0 .. T-1 */
    int64_t position_count;
    sm86t_value documents; /* [B, T], as sdpa takes them */
    struct lm_lora lora;
    const int32_t *padding_token; /* whose lookups leave its embedding untrained */
    /* For each layer. A token then also sees those of the past that `mask` lets it. */
    struct lm_cached (*cache)[LM_CACHED_KINDS];
    sm86t_value mask; /* bool [1, 1, 1, past + T] */
};

/* Gives the logits, [B, T, vocabulary]. */
sm86t_status lm_record(sm86t_graph *graph, sm86t_value *logits, const struct lm_pass *pass);

#endif
