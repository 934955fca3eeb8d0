/* Writing a model, or an adapter, as a GGUF file. */
#ifndef LM_GGUF_WRITE_H
#define LM_GGUF_WRITE_H

#include "file.h"
#include "gguf_tensors.h"
#include "model/lora.h"
#include "tokenizer/tokenizer.h"

enum gguf_content {
    GGUF_LORA_A = LM_LORA_A,
    GGUF_LORA_B = LM_LORA_B,
    GGUF_WEIGHT,
    GGUF_DIVISORS
};

/* One tensor of the file. */
struct gguf_entry {
    enum gguf_content content;
    struct lm_weight weight; /* the model's, which this is or adapts */
    struct lm_weight tensor;
    const struct gguf_encoding *encoding;
    uint64_t offset;
};

struct gguf_source {
    const sm86t_lm_model *model;
    const sm86t_lm_tokenizer *tokenizer; /* an adapter needs none */
    const struct lm_lora *lora;          /* NULL for a whole model */
    const char *name;
    sm86t_lm_gguf_type type;
    /* Gives a weight, or half of its adapter, in Hugging Face's order. */
    sm86t_status (*fetch)(const void *context, const struct gguf_entry *entry, float *values);
    const void *context;
};

sm86t_status gguf_write(struct lm_output *output, const struct gguf_source *source);

sm86t_status gguf_write_header(struct lm_output *output, const struct gguf_source *source,
                               const struct gguf_entry *entries, size_t count);

/* Opens and writes the Modelfile for the GGUF file at `path`, and gives its name. `base` is an
 * adapter's model, or else NULL. */
sm86t_status lm_modelfile_write(struct lm_output *output, const char **name, const char *path,
                                const sm86t_lm_tokenizer *tokenizer, const char *base);

#endif
