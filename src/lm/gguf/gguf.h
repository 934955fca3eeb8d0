/* The GGUF container, version 3: its constants, and a parser that trusts nothing in a file. */
#ifndef LM_GGUF_H
#define LM_GGUF_H

#include <sm86train/status.h>

#include <stdbool.h>

#define GGUF_MAGIC "GGUF"
#define GGUF_KEY_ARCHITECTURE "general.architecture"
#define GGUF_KEY_HEAD_SIZE "attention.key_length" /* after the architecture and a dot */
#define GGUF_KEY_TOKENS "tokenizer.ggml.tokens"
#define GGUF_KEY_MERGES "tokenizer.ggml.merges"

enum {
    GGUF_MAGIC_BYTES = 4,
    GGUF_VERSION = 3,
    GGUF_HEADER_BYTES = 24,
    GGUF_MOST_ENTRIES = 1 << 16, /* of keys, and of tensors */
    GGUF_DEFAULT_ALIGNMENT = 32,
    GGUF_MAX_RANK = 4,
    GGUF_TENSOR_F32 = 0
};

enum gguf_type {
    GGUF_U8,
    GGUF_I8,
    GGUF_U16,
    GGUF_I16,
    GGUF_U32,
    GGUF_I32,
    GGUF_F32,
    GGUF_BOOL,
    GGUF_STRING,
    GGUF_ARRAY,
    GGUF_U64,
    GGUF_I64,
    GGUF_F64,
    GGUF_TYPES
};

/* A run of a file's bytes. Taking more than is left gives zeros, and sets `overran` for good. */
struct gguf_span {
    const uint8_t *bytes;
    uint64_t size;
    bool overran;
};

uint32_t gguf_take_u32(struct gguf_span *span);
float gguf_take_f32(struct gguf_span *span);
struct gguf_span gguf_take_string(struct gguf_span *span);
bool gguf_span_is(struct gguf_span span, const char *text);

struct gguf_key {
    struct gguf_span name;
    enum gguf_type type; /* of each element, for an array */
    bool is_array;
    uint64_t count;
    struct gguf_span values;
};

struct gguf_tensor {
    struct gguf_span name;
    uint32_t type;
    uint32_t rank;
    uint64_t shape[GGUF_MAX_RANK]; /* the slowest dimension first, as in a store */
    uint64_t offset;
};

/* It points into the file's bytes. */
struct gguf {
    uint64_t key_count;
    uint64_t tensor_count;
    struct gguf_key *keys;
    struct gguf_tensor *tensors; /* sorted by name */
    uint32_t alignment;
    struct gguf_span data;
};

/* Checks the first GGUF_HEADER_BYTES, or as many as there are, before a whole file is read. */
sm86t_status gguf_check_header(const uint8_t *bytes, size_t size);

/* Call gguf_free afterwards, whether or not it succeeds. */
sm86t_status gguf_parse(struct gguf *file, const uint8_t *bytes, size_t size);
void gguf_free(struct gguf *file);

/* Whether the key is there, of any type. */
bool gguf_has_key(const struct gguf *file, const char *name);

/* Fails unless the key is there, with this type. */
sm86t_status gguf_key(const struct gguf *file, struct gguf_key *key, const char *name,
                      enum gguf_type type, bool is_array);

/* NULL if there is none. */
const struct gguf_tensor *gguf_tensor(const struct gguf *file, const char *name);

#endif
