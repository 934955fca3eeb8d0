/* How GGUF holds a model's tensors: their types, and the order of their rows. */
#ifndef LM_GGUF_TENSORS_H
#define LM_GGUF_TENSORS_H

#include "model/model.h"

#define GGUF_ROPE_DIVISORS "rope_freqs.weight"

struct gguf_encoding {
    const char *name;
    uint32_t tensor_type, file_type; /* ggml's numbers for it */
    int64_t block_elements, block_bytes;
    float most; /* the largest magnitude that it can hold */
    void (*encode)(uint8_t *to, const float *from, int64_t count);
};

/* NULL past the last. */
const struct gguf_encoding *gguf_encoding(sm86t_lm_gguf_type type);

/* The row of a Hugging Face weight that GGUF holds as row `row`. */
int64_t gguf_source_row(const sm86t_lm_model *model, enum lm_weight_kind kind, int64_t row);

/* A key's full name, which starts with the architecture. */
void gguf_model_key(char name[LM_NAME_BYTES], const sm86t_lm_model *model, const char *key);

#endif
