/* The rules that cut a text into words. Each cuts the pieces that the one before it left, before
 * and after every match of its pattern. */
#ifndef LM_TOKENIZER_SPLIT_H
#define LM_TOKENIZER_SPLIT_H

#include "abi.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdbool.h>

#define LM_PATTERN_DIGIT "\\p{N}"
#define LM_PATTERN_GPT2                                                                            \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

enum {
    LM_MOST_SPLIT_RULES = 8
};

struct lm_split_rules {
    size_t count;
    char *patterns[LM_MOST_SPLIT_RULES]; /* as tokenizer.json has them, in Oniguruma's syntax */
    pcre2_code *codes[LM_MOST_SPLIT_RULES];
};

/* Refuses a pattern that PCRE2 might read otherwise than Oniguruma does. */
sm86t_status lm_split_rules_add(struct lm_split_rules *rules, const char *pattern);
void lm_split_rules_free(struct lm_split_rules *rules);

struct lm_splitter {
    const struct lm_split_rules *rules;
    sm86t_status (*take)(void *context, const char *word, size_t size);
    void *context;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    uint64_t spare_steps; /* for backtracking, beyond those that each place has */
};

/* Given the first three fields, readies it for a text of this size. Close it even after a failure.
 */
sm86t_status lm_splitter_open(struct lm_splitter *splitter, size_t size);
void lm_splitter_close(struct lm_splitter *splitter);

/* Gives each word to `take`, in order. If there is any rule, the text must be valid UTF-8. */
sm86t_status lm_split(struct lm_splitter *splitter, const char *text, size_t size);

/* The last place in valid UTF-8 where a cut does not change the words on either side, under the
 * patterns of GPT-2, SmolLM, Qwen and Llama 3; or 0. Only places beyond `from` are tried. */
size_t lm_split_safe_end(const char *text, size_t from, size_t size);

#endif
