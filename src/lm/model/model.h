/* What a model is made of, and what each file format calls its parts. */
#ifndef LM_MODEL_H
#define LM_MODEL_H

#include <sm86train/lm.h>

#include <stdbool.h>

enum {
    LM_NAME_BYTES = 96
};

/* The ways in which models differ. A weight or an op names the one that it needs. */
enum lm_feature {
    LM_QKV_BIAS = 1,
    LM_OWN_HEAD = 2, /* the embeddings are not tied */
    LM_QK_NORM = 4,
    LM_OWN_HEAD_SIZE = 8,      /* which need not be width / heads */
    LM_GGUF_ADJACENT_ROPE = 16 /* GGUF holds the rows of Q and K with each RoPE pair together */
};

struct lm_family {
    const char *model_type; /* in config.json */
    const char *class_name; /* in config.json's "architectures" */
    const char *gguf_architecture;
    unsigned features;
    int64_t context, kv_heads, head_size; /* where config.json is silent; 0 for our default */
};

/* NULL past the last. */
const struct lm_family *lm_family(sm86t_lm_family family);

/* A number of sm86t_lm_model. */
struct lm_setting {
    const char *name;
    const char *config_key;
    const char *gguf_key; /* after the architecture and a dot; NULL if GGUF has none */
    size_t offset;
    int64_t most; /* of an int64_t, which is at least 1; 0 for a double, which is positive */
};

/* NULL past the last. */
const struct lm_setting *lm_setting(size_t index);
double lm_setting_get(const sm86t_lm_model *model, const struct lm_setting *setting);
void lm_setting_set(sm86t_lm_model *model, const struct lm_setting *setting, double value);

/* Copies the caller's description, fills in its defaults and checks it. All that follows takes a
 * model that has come through here. */
sm86t_status lm_model_read(sm86t_lm_model *model, const sm86t_lm_model *theirs);

bool lm_model_has(const sm86t_lm_model *model, enum lm_feature feature);

/* What Llama 3's scaling divides the frequency of a RoPE pair by: 1 if the model has none. */
double lm_rope_divisor(const sm86t_lm_model *model, int64_t pair);

/* In the order of the forward pass. */
enum lm_weight_kind {
    LM_EMBEDDING,
    LM_ATTENTION_NORM,
    LM_Q,
    LM_Q_BIAS,
    LM_K,
    LM_K_BIAS,
    LM_V,
    LM_V_BIAS,
    LM_Q_NORM,
    LM_K_NORM,
    LM_ATTENTION_OUTPUT,
    LM_FFN_NORM,
    LM_GATE,
    LM_UP,
    LM_DOWN,
    LM_FINAL_NORM,
    LM_HEAD,
    LM_WEIGHT_KINDS
};

struct lm_weight {
    enum lm_weight_kind kind;
    int64_t layer;
    char name[LM_NAME_BYTES];
    char gguf_name[LM_NAME_BYTES];
    uint32_t rank; /* 0 before the first */
    int64_t shape[2];
    int64_t elements;
    bool is_norm;
};

/* False if the model has none of this kind. `layer` matters only to a layer's weights. */
bool lm_weight_describe(struct lm_weight *weight, const sm86t_lm_model *model,
                        enum lm_weight_kind kind, int64_t layer);

/* for (struct lm_weight weight = {0}; lm_weight_next(&weight, model);) visits them all. */
bool lm_weight_next(struct lm_weight *weight, const sm86t_lm_model *model);

/* A weight as a trained parameter, with the first values of an untrained model. */
sm86t_parameter lm_weight_parameter(const struct lm_weight *weight, const sm86t_lm_model *model,
                                    sm86t_dtype dtype);

#endif
