/* Byte-level BPE. Raw bytes and characters are the case with no split rules and no merges. */
#ifndef LM_TOKENIZER_H
#define LM_TOKENIZER_H

#include "bytes.h"
#include "chat.h"
#include "tokenizer_split.h"

#include <sm86train/lm_text.h>

#define LM_TOKENIZER_FILE "tokenizer.json"
#define LM_END_OF_TEXT "<|endoftext|>"

enum {
    LM_BYTE_VALUES = 256,
    LM_NO_TOKEN = SM86T_LM_NO_TOKEN,
    LM_MOST_TOKENS = 1 << 24,
    LM_MOST_ADDED_BYTES = 1024, /* of one token */
    LM_MOST_STOPS = 16
};

enum lm_token_kind {
    LM_TOKEN_UNUSED, /* an id that the files skip */
    LM_TOKEN_NORMAL,
    LM_TOKEN_ADDED,
    LM_TOKEN_SPECIAL /* added, and not part of any text */
};

struct lm_token {
    uint32_t offset; /* in the tokenizer's `texts` */
    uint32_t size;
    enum lm_token_kind kind;
};

struct lm_merge {
    int32_t left, right, joined;
};

/* Open addressing. A slot holds an index plus one, or 0. */
struct lm_index {
    uint32_t *slots;
    uint64_t mask;
};

/* Tokens that are looked for in a text before it is split. */
struct lm_added {
    struct lm_bytes ids; /* in the order of their texts, once they are indexed */
    bool starts_with[LM_BYTE_VALUES];
};

struct sm86t_lm_tokenizer {
    int32_t size;
    struct lm_token *tokens;
    struct lm_bytes texts;
    int32_t id_of[LM_BYTE_VALUES];
    struct lm_merge *merges; /* by rank */
    size_t merge_count;
    struct lm_index merge_index;
    struct lm_index word_index; /* if it has slots, a word that is a token is not merged */
    struct lm_added added[2];   /* those found before normalizing, and those found after */
    bool composes;              /* NFC */
    struct lm_split_rules rules;

    int32_t start;         /* goes before every text */
    int32_t begin_of_text; /* BOS, whether or not it is added */
    int32_t end_of_text;
    int32_t stops[LM_MOST_STOPS];
    uint32_t stop_count;
    struct lm_chat chat;
    bool is_from_file;
};

/* Building one. Tokens have ids below `size`; lm_tokenizer_index comes after the last change. */
sm86t_status lm_tokenizer_create(sm86t_lm_tokenizer **out, int32_t size);
sm86t_status lm_tokenizer_set(sm86t_lm_tokenizer *tokenizer, int32_t id, enum lm_token_kind kind,
                              const char *text, size_t size);
sm86t_status lm_tokenizer_find_whole(sm86t_lm_tokenizer *tokenizer, int32_t id,
                                     bool after_normalizing);
sm86t_status lm_tokenizer_index(sm86t_lm_tokenizer *tokenizer, bool takes_whole_words);
void lm_tokenizer_add_stop(sm86t_lm_tokenizer *tokenizer, int32_t id);

static inline const char *lm_token_bytes(const sm86t_lm_tokenizer *tokenizer, int32_t id)
{
    return tokenizer->texts.data + tokenizer->tokens[id].offset;
}

/* The token with this text, an added one for choice, or LM_NO_TOKEN. It searches them all. */
int32_t lm_token_named(const sm86t_lm_tokenizer *tokenizer, const char *text);

/* Appends the ids of a text to `ids`, as int32_t. */
sm86t_status lm_tokenize(const sm86t_lm_tokenizer *tokenizer, const char *text, size_t size,
                         struct lm_bytes *ids);

/* Fills `out`, which is empty, with the NFC of valid UTF-8. */
sm86t_status lm_compose(struct lm_bytes *out, const char *text, size_t size);

/* Copies what lm_tokenize made to a caller's array. */
sm86t_status lm_ids_give(const struct lm_bytes *ours, int32_t *ids, uint64_t capacity,
                         uint64_t *count);

/* tokenizer.json and GGUF spell a token's bytes in GPT-2's alphabet of visible characters, and an
 * added token as it is. Each appends to `out`; lm_unspell is false for other characters. */
void lm_spell(struct lm_bytes *out, const sm86t_lm_tokenizer *tokenizer, int32_t id);
bool lm_unspell(struct lm_bytes *out, const char *spelling, size_t size);

/* From tokenizer.json. `*out` is the caller's to free, even after a failure. */
sm86t_status lm_tokenizer_parse(sm86t_lm_tokenizer **out, const json_t *document);

/* The tokenizer.json of a tokenizer of characters, or NULL if memory ran out. */
json_t *lm_tokenizer_document(const sm86t_lm_tokenizer *tokenizer);

#endif
