/* The text side of libsm86train-lm: tokenizers, conversations, and batches from files of text.
 * lm.h includes it. It follows the rules in status.h. */
#ifndef SM86TRAIN_LM_TEXT_H
#define SM86TRAIN_LM_TEXT_H

#include <sm86train/ops.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Tokenizers. One never changes, so several threads may use it at once. */

typedef struct sm86t_lm_tokenizer sm86t_lm_tokenizer;

enum {
    SM86T_LM_NO_TOKEN = -1
};

/* 256 tokens: a byte's id is its value. */
SM86T_API sm86t_status sm86t_lm_tokenizer_of_bytes(sm86t_lm_tokenizer **out);

/* A token for each byte that occurs in `text`, in order of value, and then "<|endoftext|>". */
SM86T_API sm86t_status sm86t_lm_tokenizer_of_characters(sm86t_lm_tokenizer **out, const char *text,
                                                        uint64_t bytes);

/* The byte-level BPE of a Hugging Face folder's tokenizer.json, with the special tokens and chat
 * template that the files beside it give. A folder with no tokenizer.json, whose config.json has a
 * vocabulary of 256, gives raw bytes. Fails with SM86T_ERROR_IO, SM86T_ERROR_FORMAT, or
 * SM86T_ERROR_UNSUPPORTED and the name of the feature. */
SM86T_API sm86t_status sm86t_lm_tokenizer_load(sm86t_lm_tokenizer **out, const char *folder);

/* The tokens' texts go with it. */
SM86T_API void sm86t_lm_tokenizer_free(sm86t_lm_tokenizer *tokenizer);

/* One more than its highest id, which a model's vocabulary may exceed; 0 for NULL. */
SM86T_API int64_t sm86t_lm_tokenizer_size(const sm86t_lm_tokenizer *tokenizer);

/* The token that goes before every text, or SM86T_LM_NO_TOKEN. */
SM86T_API int32_t sm86t_lm_tokenizer_start(const sm86t_lm_tokenizer *tokenizer);

/* The tokens that end a text or a reply, the end of text first; SM86T_LM_NO_TOKEN past the last. */
SM86T_API int32_t sm86t_lm_tokenizer_stop(const sm86t_lm_tokenizer *tokenizer, uint32_t index);

/* Text to ids, without the start token. An added token that the text spells becomes that token.
 * There are at most three ids for each byte, and one unless the tokenizer normalizes. If `ids` is
 * NULL it only counts. A tokenizer from a folder drops a byte that has no token, as the
 * `tokenizers` library does. Fails with SM86T_ERROR_INVALID if `capacity` is too small, if split
 * rules meet text that is not UTF-8, or if a tokenizer of characters lacks one. */
SM86T_API sm86t_status sm86t_lm_tokenizer_encode(const sm86t_lm_tokenizer *tokenizer,
                                                 const char *text, uint64_t bytes, int32_t *ids,
                                                 uint64_t capacity, uint64_t *count);

/* The bytes that a token stands for, which may be part of a character and may hold a NUL. They
 * belong to the tokenizer. Joined, they decode a text. */
SM86T_API sm86t_status sm86t_lm_tokenizer_decode(const sm86t_lm_tokenizer *tokenizer, int32_t id,
                                                 const char **text, uint64_t *bytes);

/* A conversation to ids, by the tokenizer's chat template, ending where the assistant's reply
 * starts. Message i has roles[i], such as "system", "user" or "assistant", and contents[i]. If
 * `ids` is NULL it only counts. Fails with SM86T_ERROR_UNSUPPORTED if there is no template or it
 * cannot be reproduced, and SM86T_ERROR_INVALID if it rejects the messages or `capacity` is too
 * small. A template that prints the date gets today's. */
SM86T_API sm86t_status sm86t_lm_tokenizer_encode_chat(const sm86t_lm_tokenizer *tokenizer,
                                                      const char *const *roles,
                                                      const char *const *contents,
                                                      uint32_t messages, int32_t *ids,
                                                      uint64_t capacity, uint64_t *count);

/* Data: files of plain text or JSON Lines, tokenized once and packed into rows. The tokens are
 * kept on disk. Data never changes once open, so several threads may read it at once. */

typedef struct sm86t_lm_data sm86t_lm_data;

typedef struct sm86t_lm_data_options {
    uint32_t size;
    uint32_t path_count;
    const char *const *paths;
    const sm86t_lm_tokenizer *tokenizer; /* needed only while the data is opened */
    int64_t context;                     /* positions in a row */
    uint64_t seed;
    double validation_share;    /* of the examples, below 1; if above 0, at least one of several */
    const char *scratch_folder; /* for files that have no name; default $TMPDIR, or /var/tmp */
    /* The date that a chat template sees, in seconds since 1970 and with no time zone. Rows never
     * depend on the clock, so 0 is 1 January 1970. */
    int64_t time;
} sm86t_lm_data_options;

typedef uint32_t sm86t_lm_split;
enum {
    SM86T_LM_SPLIT_TRAINING = 0,
    SM86T_LM_SPLIT_VALIDATION = 1
};

typedef struct sm86t_lm_data_info {
    uint32_t size;
    uint32_t reserved;
    int64_t documents;    /* records, and files of plain text */
    int64_t cut_short;    /* conversations and completions that lost their end to the context */
    int64_t left_out;     /* documents with nothing to learn within the context */
    int64_t rows[2];      /* of each split: one epoch */
    int64_t positions[2]; /* of those rows, less padding */
    int64_t counted[2];   /* positions that have a label */
    uint64_t fingerprint; /* of every row of every epoch: it changes if any of them would */
} sm86t_lm_data_info;

/* Reads every file. Fails with SM86T_ERROR_FORMAT and the file, line and cause; with
 * SM86T_ERROR_INVALID if nothing is left to learn; or as sm86t_lm_tokenizer_encode_chat does. */
SM86T_API sm86t_status sm86t_lm_data_open(sm86t_lm_data **out,
                                          const sm86t_lm_data_options *options);

/* Also gives back the disk that held its tokens. */
SM86T_API void sm86t_lm_data_free(sm86t_lm_data *data);

/* What was read, and how many rows it makes. */
SM86T_API sm86t_status sm86t_lm_data_describe(const sm86t_lm_data *data, sm86t_lm_data_info *info);

/* Fills `ids`, `labels` and `positions`, each [count, context], with the rows from `first`, and
 * sets `*counted` to how many labels are not SM86T_IGNORE_LABEL. Any of the four may be NULL.
 *
 * A row depends only on the files, the options and its number. Training rows go on without end,
 * each epoch in an order of its own. Validation rows past the last are all padding.
 *
 * labels[t] is the token that follows ids[t]. Positions start again from 0 with each document, so
 * position t may attend to t - positions[t] .. t. Padding has id 0, no label and position 0. */
SM86T_API sm86t_status sm86t_lm_data_rows(const sm86t_lm_data *data, sm86t_lm_split split,
                                          int64_t first, int64_t count, int32_t *ids,
                                          int32_t *labels, int32_t *positions, int64_t *counted);

#ifdef __cplusplus
}
#endif

#endif
