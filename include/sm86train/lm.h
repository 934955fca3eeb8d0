/* libsm86train-lm: language models and their files. It is built on the core library's public
 * calls alone, and follows the rules in status.h. Link with -lsm86train-lm -lsm86train.
 *
 * A model's weights are parameters of a store, under their Hugging Face names, such as
 * "model.layers.0.self_attn.q_proj.weight". A model with tied embeddings has no "lm_head.weight".
 */
#ifndef SM86TRAIN_LM_H
#define SM86TRAIN_LM_H

#include <sm86train/graph.h>
#include <sm86train/lm_run.h>
#include <sm86train/lm_text.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Models. */

/* All have RMSNorm, RoPE, grouped causal attention and SwiGLU. */
typedef uint32_t sm86t_lm_family;
enum {
    SM86T_LM_FAMILY_QWEN2 = 0, /* and Qwen2.5: Q, K and V have biases */
    SM86T_LM_FAMILY_QWEN3 = 1, /* each head of Q and K has an RMSNorm */
    SM86T_LM_FAMILY_LLAMA = 2  /* and SmolLM2 */
};

enum {
    SM86T_LM_MODEL_TIED = 1 /* the embedding table also gives the logits */
};

typedef struct sm86t_lm_model {
    uint32_t size;
    sm86t_lm_family family;
    uint64_t flags; /* SM86T_LM_MODEL_* */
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

/* Files. Each appears whole or not at all, and a failure leaves the old ones as they were. Weights
 * are written in f32, from the master copies. These calls wait for the stream. */

typedef struct sm86t_lm_source {
    uint32_t size;
    uint32_t reserved;
    sm86t_store *store; /* holds the model's weights, and nothing else */
    const sm86t_lm_model *model;
    const sm86t_lm_tokenizer *tokenizer; /* of the model's vocabulary size */
    const char *name;                    /* what GGUF programs show; default: the family's */
} sm86t_lm_source;

/* Makes a folder and its parents, and proves that files can be written in it. Call it before
 * training, so that a bad path does not cost the run. */
SM86T_API sm86t_status sm86t_lm_prepare_folder(const char *path);

/* Writes a Hugging Face folder, making it if need be: config.json, model.safetensors and
 * tokenizer.json. A model of raw bytes has no tokenizer.json, so an earlier model's is removed.
 * The tokenizer must be one of bytes or of characters. */
SM86T_API sm86t_status sm86t_lm_save_folder(const sm86t_lm_source *source, const char *path,
                                            sm86t_stream stream);

/* Writes a GGUF file, with its tokenizer, that llama.cpp runs. */
SM86T_API sm86t_status sm86t_lm_save_gguf(const sm86t_lm_source *source, const char *path,
                                          sm86t_stream stream);

/* Writes one part of every parameter of any store, such as the gradients, as safetensors. A frozen
 * parameter has only a value, and a second name for a tied one is left out. */
SM86T_API sm86t_status sm86t_lm_save_safetensors(sm86t_store *store, sm86t_store_part part,
                                                 const char *path, sm86t_stream stream);

/* The type of a GGUF file's matrices. Norms and biases stay in f32, and a matrix whose rows do not
 * divide into blocks of 32 is written in f16 rather than quantized. */
typedef uint32_t sm86t_lm_gguf_type;
enum {
    SM86T_LM_GGUF_AUTO = 0, /* what rounds nothing: the type that they are saved in, or else f32 */
    SM86T_LM_GGUF_F32 = 1,
    SM86T_LM_GGUF_BF16 = 2,
    SM86T_LM_GGUF_F16 = 3,
    SM86T_LM_GGUF_Q8_0 = 4,
    SM86T_LM_GGUF_Q4_0 = 5
};

/* Such as "q8_0"; NULL past the last. Static. */
SM86T_API const char *sm86t_lm_gguf_type_name(sm86t_lm_gguf_type type);

enum {
    SM86T_LM_CONVERT_MERGE = 1 /* an adapter is added to its base, and written as a whole model */
};

typedef struct sm86t_lm_convert_options {
    uint32_t size;
    sm86t_lm_gguf_type type;
    uint64_t flags;   /* SM86T_LM_CONVERT_* */
    const char *base; /* an adapter's model; default: the one that it names */
} sm86t_lm_convert_options;

/* Converts a Hugging Face folder to a GGUF file with its tokenizer, stop tokens and chat template,
 * or a PEFT adapter to a GGUF adapter. It holds one tensor at a time, and replaces no file of
 * another kind. `options` may be NULL.
 *
 * Unless `modelfile` is NULL, it also writes a Modelfile for Ollama beside the file, and gives its
 * name, which is static: "Modelfile", or another if a user's own file has that one. */
SM86T_API sm86t_status sm86t_lm_convert(const char *folder, const char *path,
                                        const sm86t_lm_convert_options *options,
                                        const char **modelfile);

/* Reads a GGUF file of f32 tensors, with a tokenizer of bytes or characters, into an empty store.
 * The whole file is checked first, so only a lack of memory or a device fault can leave the store
 * part-filled. The caller frees `*tokenizer`. Fails with SM86T_ERROR_FORMAT if the file is damaged,
 * or SM86T_ERROR_UNSUPPORTED. */
SM86T_API sm86t_status sm86t_lm_load_gguf(sm86t_store *store, sm86t_lm_model *model,
                                          sm86t_lm_tokenizer **tokenizer, const char *path,
                                          sm86t_stream stream);

#ifdef __cplusplus
}
#endif

#endif
