/* LoRA: a frozen weight W [out, in] acts as W + alpha / rank * B A, where A is [rank, in] and B is
 * [out, rank]. Its files and names are PEFT's. */
#ifndef LM_LORA_H
#define LM_LORA_H

#include "model.h"

#include <jansson.h>

#define LM_ADAPTER_CONFIG "adapter_config.json"
#define LM_ADAPTER_STEM "adapter_model"
#define LM_LORA_ALL_TARGETS "all-linear"

enum {
    LM_LORA_MOST_RANK = 4096,
    LM_LORA_MOST_ALPHA = 1000000
};

struct lm_lora {
    int64_t rank; /* 0 for no adapter */
    double alpha;
    uint32_t targets;      /* a bit for each enum lm_weight_kind */
    bool asks_for_dropout; /* in training, which we do not apply */
};

enum lm_lora_half {
    LM_LORA_A,
    LM_LORA_B,
    LM_LORA_HALVES
};

static inline bool lm_lora_adapts(const struct lm_lora *lora, enum lm_weight_kind kind)
{
    return lora->rank && lora->targets >> kind & 1;
}

static inline float lm_lora_scale(const struct lm_lora *lora)
{
    return (float)(lora->alpha / (double)lora->rank);
}

/* A or B of a weight. Its GGUF name is that of llama.cpp's adapters. */
struct lm_weight lm_lora_weight(const struct lm_lora *lora, const struct lm_weight *weight,
                                enum lm_lora_half half);

/* Adds a module, such as "q_proj", or all of them, to a set of targets. */
sm86t_status lm_lora_add_target(uint32_t *targets, const char *module);

typedef sm86t_status lm_half_reader(const void *context, const struct lm_weight *half,
                                    float *values);

/* Adds its update to the weight's values, if the adapter has one. */
sm86t_status lm_lora_merge(const struct lm_lora *lora, const struct lm_weight *weight,
                           float *values, lm_half_reader *read_half, const void *context);

/* From adapter_config.json. What we do not implement is refused by name. */
sm86t_status lm_lora_read(struct lm_lora *lora, json_t *document);

/* NULL if memory ran out, or if `base` is not UTF-8. */
json_t *lm_lora_config(const struct lm_lora *lora, const char *base);

#endif
