/* Tokenizers of single bytes, and how model files spell their tokens. */
#ifndef LM_TOKENIZER_H
#define LM_TOKENIZER_H

#include <sm86train/lm.h>

#include <stdbool.h>

#define LM_END_OF_TEXT "<|endoftext|>"

enum {
    LM_BYTE_VALUES = 256,
    LM_NO_TOKEN = -1,
    LM_SPELLING_BYTES = sizeof LM_END_OF_TEXT
};

struct sm86t_lm_tokenizer {
    int32_t size;
    int32_t end_of_text; /* the last id, or LM_NO_TOKEN for raw bytes */
    int32_t id_of[LM_BYTE_VALUES];
    char byte_of[LM_BYTE_VALUES];
};

/* A token as tokenizer.json and GGUF spell it: in GPT-2's alphabet of visible characters. */
void lm_token_spelling(char spelling[LM_SPELLING_BYTES], const sm86t_lm_tokenizer *tokenizer,
                       int32_t id);

/* The byte that is spelled so, or LM_NO_TOKEN. */
int lm_byte_spelled(const char *spelling, size_t bytes);

#endif
