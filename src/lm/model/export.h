/* What the writers of every format share. */
#ifndef LM_EXPORT_H
#define LM_EXPORT_H

#include "file.h"
#include "model.h"
#include "tokenizer/tokenizer.h"

/* A store, model and tokenizer that have been found to fit one another. */
struct lm_export {
    sm86t_store *store;
    sm86t_lm_model model;
    const sm86t_lm_tokenizer *tokenizer;
    const char *name;
    sm86t_stream stream;
};

sm86t_status lm_export_read(struct lm_export *source, const sm86t_lm_source *theirs,
                            sm86t_stream stream);

#endif
