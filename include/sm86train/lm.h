/* libsm86train-lm: language models and their files. It is built on the core library's public
 * calls alone, and follows the rules in status.h. Link with -lsm86train-lm -lsm86train.
 *
 * A model's weights are parameters of a store, under their Hugging Face names, such as
 * "model.layers.0.self_attn.q_proj.weight". A model with tied embeddings has no "lm_head.weight".
 */
#ifndef SM86TRAIN_LM_H
#define SM86TRAIN_LM_H

#include <sm86train/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Models. */

/* All have RMSNorm, RoPE, grouped causal attention and SwiGLU. */
typedef uint32_t sm86t_lm_family;
enum {
    SM86T_LM_QWEN2 = 0, /* and Qwen2.5: Q, K and V have biases */
    SM86T_LM_QWEN3 = 1, /* each head of Q and K has an RMSNorm */
    SM86T_LM_LLAMA = 2  /* and SmolLM2 */
};

enum {
    SM86T_LM_TIED = 1 /* the embedding table also gives the logits */
};

typedef struct sm86t_lm_model {
    uint32_t size;
    sm86t_lm_family family;
    uint64_t flags; /* SM86T_LM_* */
    int64_t vocabulary;
    int64_t width;
    int64_t layers;
    int64_t heads;
    int64_t kv_heads; /* divides heads; default heads */
    int64_t ffn_width;
    int64_t context;          /* the longest sequence that it is meant for */
    double epsilon;           /* of the norms; default 1e-6 */
    double rope_theta;        /* default 10000 */
    int64_t head_size;        /* even; default width / heads, which Qwen2 must have */
    double initial_deviation; /* of an untrained matrix; default 0.02 */
    /* Llama 3's RoPE scaling, with all four set or none. A pair that makes fewer than the low
     * number of turns over the original context is slowed by the factor, one that makes more than
     * the high number is left alone, and those between are blended. */
    double rope_factor;
    double rope_low_turns;
    double rope_high_turns;
    int64_t rope_original_context;
} sm86t_lm_model;

/* The names of the standard shapes, from "tiny" up; NULL past the last. Static. */
SM86T_API const char *sm86t_lm_shape_name(uint32_t index);

/* A standard shape, and how many sequences of its context make a batch. `batch` may be NULL. */
SM86T_API sm86t_status sm86t_lm_shape(const char *name, sm86t_lm_model *model, int64_t *batch);

/* Adds the weights of an untrained model: matrices from a normal distribution, norms of 1 and
 * biases of 0, with weight decay on the matrices alone. A failure may leave some of them in the
 * store. */
SM86T_API sm86t_status sm86t_lm_add_parameters(sm86t_store *store, const sm86t_lm_model *model,
                                               sm86t_dtype dtype);

/* Records the model: ids [B, T] -> logits [B, T, vocabulary]. A failure may leave ops in the graph
 * that nothing uses, and which therefore never run. */
SM86T_API sm86t_status sm86t_lm_record(sm86t_graph *graph, sm86t_value *logits,
                                       const sm86t_lm_model *model, sm86t_value ids);

/* Tokenizers. One never changes, so several threads may use it at once. */

typedef struct sm86t_lm_tokenizer sm86t_lm_tokenizer;

/* 256 tokens: a byte's id is its value. */
SM86T_API sm86t_status sm86t_lm_tokenizer_of_bytes(sm86t_lm_tokenizer **out);

/* A token for each byte that occurs in `text`, in order of value, and then "<|endoftext|>". */
SM86T_API sm86t_status sm86t_lm_tokenizer_of_characters(sm86t_lm_tokenizer **out, const char *text,
                                                        uint64_t bytes);

SM86T_API void sm86t_lm_tokenizer_free(sm86t_lm_tokenizer *tokenizer);

/* How many tokens it has; 0 for NULL. */
SM86T_API int64_t sm86t_lm_tokenizer_size(const sm86t_lm_tokenizer *tokenizer);

/* Text to ids, as plain text: nothing in it becomes a special token. There are never more ids than
 * bytes. Fails with SM86T_ERROR_INVALID if a byte has no token, or if `capacity` is too small. */
SM86T_API sm86t_status sm86t_lm_encode(const sm86t_lm_tokenizer *tokenizer, const char *text,
                                       uint64_t bytes, int32_t *ids, uint64_t capacity,
                                       uint64_t *count);

/* The bytes that a token stands for. They belong to the tokenizer, and may hold a NUL. */
SM86T_API sm86t_status sm86t_lm_token_text(const sm86t_lm_tokenizer *tokenizer, int32_t id,
                                           const char **text, uint64_t *bytes);

/* Files. Each appears whole or not at all, and a failure leaves the old ones as they were. Weights
 * are written in f32, from the master copies. These calls wait for the stream. */

typedef struct sm86t_lm_export {
    uint32_t size;
    uint32_t reserved;  /* zero */
    sm86t_store *store; /* holds the model's weights, and nothing else */
    const sm86t_lm_model *model;
    const sm86t_lm_tokenizer *tokenizer; /* of the model's vocabulary size */
    const char *name;                    /* what GGUF programs show; default: the family's */
} sm86t_lm_export;

/* Makes a folder and its parents, and proves that files can be written in it. Call it before
 * training, so that a bad path does not cost the run. */
SM86T_API sm86t_status sm86t_lm_prepare_folder(const char *path);

/* Writes a Hugging Face folder, making it if need be: config.json, model.safetensors and
 * tokenizer.json. A model of raw bytes has no tokenizer.json, so an earlier model's is removed. */
SM86T_API sm86t_status sm86t_lm_write_folder(const char *path, const sm86t_lm_export *source,
                                             sm86t_stream stream);

/* Writes a GGUF file, with its tokenizer, that llama.cpp runs. */
SM86T_API sm86t_status sm86t_lm_write_gguf(const char *path, const sm86t_lm_export *source,
                                           sm86t_stream stream);

/* Writes one part of every parameter of any store, such as the gradients, as safetensors. A frozen
 * parameter has only a value, and a second name for a tied one is left out. */
SM86T_API sm86t_status sm86t_lm_write_safetensors(const char *path, sm86t_store *store,
                                                  sm86t_store_part part, sm86t_stream stream);

/* Reads a GGUF file of f32 tensors, with one of the tokenizers above, into an empty store. The
 * whole file is checked first, so only a lack of memory or a device fault can leave the store
 * part-filled. Fails with SM86T_ERROR_FORMAT if the file is damaged, or SM86T_ERROR_UNSUPPORTED. */
SM86T_API sm86t_status sm86t_lm_read_gguf(const char *path, sm86t_store *store,
                                          sm86t_lm_model *model, sm86t_lm_tokenizer **tokenizer,
                                          sm86t_stream stream);

#ifdef __cplusplus
}
#endif

#endif
