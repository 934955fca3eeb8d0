/* Files of text, as examples. An example is 2 to context + 1 tokens, of which each but the first is
 * the label of the one before. A token that is not to be learned is held as ~id. */
#ifndef LM_EXAMPLES_H
#define LM_EXAMPLES_H

#include "tokenizer/tokenizer.h"

struct lm_examples {
    const sm86t_lm_data_options *options;
    sm86t_lm_data_info *info; /* its counts of documents go up */
    sm86t_status (*take)(void *receiver, const int32_t *tokens, size_t count);
    void *receiver;
    struct lm_bytes ids, learned; /* of the document in hand */
};

/* Gives each example of the options' files to `take`. */
sm86t_status lm_examples_read(struct lm_examples *examples);

/* A JSON Lines record's tokens go in `ids`. `learned` stays empty for plain text, and otherwise has
 * a bool for each token. */
sm86t_status lm_record_tokenize(struct lm_examples *examples, json_t *record);

/* Appends to `ids`, unless it is LM_NO_TOKEN. */
void lm_examples_put(struct lm_examples *examples, int32_t id);

#endif
