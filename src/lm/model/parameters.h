/* A pretrained model's weights as the parameters of a store. */
#ifndef LM_PARAMETERS_H
#define LM_PARAMETERS_H

#include "pretrained.h"

enum lm_use {
    LM_USE_FROZEN,    /* to score or generate, with any adapter merged in */
    LM_USE_TRAINED,   /* every weight is trained, from the folder's values */
    LM_USE_UNTRAINED, /* likewise, from random ones */
    LM_USE_ADAPTED    /* only `lora` is trained: from the folder's adapter, if it is one */
};

struct lm_parameters {
    const struct lm_pretrained *pretrained;
    enum lm_use use;
    struct lm_lora lora;
    sm86t_dtype dtype;
};

/* bf16 on a card, where it is twice as fast, and otherwise f32. */
sm86t_dtype lm_default_dtype(const sm86t_device_info *device);

sm86t_status lm_parameters_add(sm86t_store *store, const struct lm_parameters *parameters);

/* Gives them the folder's values, and folds those into `*fingerprint` unless it is NULL. */
sm86t_status lm_parameters_load(sm86t_store *store, const struct lm_parameters *parameters,
                                uint64_t *fingerprint);

#endif
