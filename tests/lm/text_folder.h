/* A folder with a small tokenizer, for the tests of tokenizers, chat and data. */
#ifndef LM_TEXT_FOLDER_H
#define LM_TEXT_FOLDER_H

#include <sm86train/lm.h>

#include <jansson.h>

/* A byte's id is its value. These follow, and then the tokens that merges make. */
enum {
    END_OF_TEXT = 256,
    TURN_START,
    TURN_END,
    HEADER_START,
    HEADER_END,
    END_OF_TURN,
    FIRST_MERGED
};

#define CHATML_TEMPLATE                                                                            \
    "{% for m in messages %}"                                                                      \
    "{% if loop.first and m.role != 'system' %}<|im_start|>system\nBe kind.<|im_end|>\n{% endif "  \
    "%}"                                                                                           \
    "{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}"                \
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"

/* A tokenizer.json with GPT-2's split rule, and no merges. */
json_t *text_document(void);

/* Both are spelled as tokenizer.json spells them. Gives the id of the token that they make. */
int32_t text_add_merge(json_t *document, const char *left, const char *right);

/* Takes over the document, writes it with the template, which may be NULL, and reads them. */
sm86t_status text_tokenizer(sm86t_lm_tokenizer **out, json_t *document, const char *template);

/* What the ids stand for. It lasts until the next call. */
const char *text_decoded(const sm86t_lm_tokenizer *tokenizer, const int32_t *ids, size_t count);

/* Writes a file in the scratch folder, and gives its path as subject_path does. */
const char *text_file(const char *name, const char *contents);

#endif
