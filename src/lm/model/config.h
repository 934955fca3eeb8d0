/* config.json. */
#ifndef LM_CONFIG_H
#define LM_CONFIG_H

#include "model.h"

#include <jansson.h>

#define LM_CONFIG_FILE "config.json"

struct lm_config {
    sm86t_lm_model model;
    /* SM86T_LM_NO_TOKEN, or one whose lookups leave its embedding untrained, as in transformers. */
    int32_t padding_token;
    json_t *document; /* config.json as it was read */
};

/* Refuses by name what would make the model compute anything else than ours does. The caller frees
 * the document, even after a failure. */
sm86t_status lm_config_read(struct lm_config *config, const char *folder);

/* The keys that describe a model, or NULL if memory ran out. */
json_t *lm_config_of(const sm86t_lm_model *model);

#endif
