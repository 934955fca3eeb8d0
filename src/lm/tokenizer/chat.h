/* Conversations. The model's own template renders them; its form says where the turns are. */
#ifndef LM_CHAT_H
#define LM_CHAT_H

#include "jinja.h"

#include <sm86train/lm_text.h>

#define LM_WEIGHT "weight"
#define LM_ASSISTANT "assistant"

/* A turn is: start, the role, after_role, the content, end, after_end. `start` and `end` are added
 * tokens. */
struct lm_chat_form {
    const char *start, *after_role, *end, *after_end;
};

struct lm_chat {
    char *source;      /* NULL if there is no template */
    json_t *variables; /* the special tokens, by the names that templates know */
    struct jinja_template template;
    const struct lm_chat_form *form; /* NULL if conversations are refused */
    char *refusal;                   /* why, if there is a template */
    int32_t end_of_turn;
};

/* Parses the template and finds its form. One that we cannot use fails only a later conversation,
 * since plain text does not need it. */
sm86t_status lm_chat_prepare(sm86t_lm_tokenizer *tokenizer);
void lm_chat_free(struct lm_chat *chat);

/* The local date and time, as seconds since 1970 with no zone. Kept, it gives a template the same
 * date wherever it is rendered. */
int64_t lm_chat_now(void);

struct lm_conversation {
    json_t *messages; /* objects, each with a "role" that is a string */
    json_t *tools;    /* may be NULL */
    int64_t now;
    bool asks_for_reply;
};

/* Appends the text to `out`. */
sm86t_status lm_chat_render(const struct lm_chat *chat, const struct lm_conversation *conversation,
                            struct lm_bytes *out);

/* Appends the ids to `ids`, and for each a bool to `learned`. It is true within the assistant's
 * turns, the end of the turn included, after the first `given` messages, but for those whose
 * LM_WEIGHT is the integer 0. */
sm86t_status lm_chat_tokenize(const sm86t_lm_tokenizer *tokenizer,
                              const struct lm_conversation *conversation, size_t given,
                              struct lm_bytes *ids, struct lm_bytes *learned);

#endif
