/* A Hugging Face folder that is open for reading: a model, or a PEFT adapter and its base. */
#ifndef LM_PRETRAINED_H
#define LM_PRETRAINED_H

#include "config.h"
#include "lora.h"
#include "safetensors.h"

#define LM_MODEL_STEM "model"

enum lm_wanted {
    LM_WANT_WEIGHTS,
    LM_WANT_NO_WEIGHTS /* those of the model; an adapter's own are still opened */
};

struct lm_pretrained {
    char folder[PATH_MAX];      /* has config.json: for an adapter, it is the base */
    char text_folder[PATH_MAX]; /* has the tokenizer's files, if there are any */
    struct lm_config config;
    struct lm_tensors weights;
    struct lm_lora lora; /* its rank is 0 unless this is an adapter */
    struct lm_tensors adapter;
};

/* `path` is a folder, or the name of a model in the Hugging Face cache. `base` may be NULL; else it
 * stands for the one that an adapter names. Every tensor is checked against the model: none may be
 * missing, misshapen or left over. Close it even after a failure. */
sm86t_status lm_pretrained_open(struct lm_pretrained *pretrained, const char *path,
                                const char *base, enum lm_wanted wanted);
void lm_pretrained_close(struct lm_pretrained *pretrained);

/* Fails if it has a token that the model has no embedding for. Free it even after a failure. */
sm86t_status lm_pretrained_tokenizer(const struct lm_pretrained *pretrained,
                                     sm86t_lm_tokenizer **tokenizer);

/* A weight's elements as f32, with the adapter, if there is one, merged in. */
sm86t_status lm_pretrained_read(const struct lm_pretrained *pretrained,
                                const struct lm_weight *weight, float *values);

/* Likewise, with nothing merged. */
sm86t_status lm_pretrained_read_base(const struct lm_pretrained *pretrained,
                                     const struct lm_weight *weight, float *values);

/* One of the adapter's two matrices for a weight that lm_lora_adapts. */
sm86t_status lm_pretrained_read_lora(const struct lm_pretrained *pretrained,
                                     const struct lm_weight *weight, enum lm_lora_half half,
                                     float *values);

#endif
