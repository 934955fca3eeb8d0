/* config.json, with the stop tokens of generation_config.json. */
#ifndef LM_CONFIG_H
#define LM_CONFIG_H

#include "model.h"

#include <jansson.h>

#define LM_CONFIG_FILE "config.json"

enum {
    LM_MOST_STOP_TOKENS = 16
};

struct lm_config {
    sm86t_lm_model model;
    int32_t begin_token;   /* -1 if there is none */
    int32_t padding_token; /* -1, or a token whose lookups leave its embedding untrained */
    /* Every eos_token_id, each once: config.json's first. */
    int32_t stop_tokens[LM_MOST_STOP_TOKENS];
    size_t stop_count;
    json_t *document; /* config.json as it was read */
};

/* Refuses by name what would make the model compute anything else than ours does. The caller frees
 * the document, even after a failure. */
sm86t_status lm_config_read(struct lm_config *config, const char *folder);

/* The keys that describe a model, or NULL if memory ran out. */
json_t *lm_config_of(const sm86t_lm_model *model);

#endif
