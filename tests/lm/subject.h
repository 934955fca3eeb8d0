/* A small model on the CPU, for the model library's tests. */
#ifndef LM_SUBJECT_H
#define LM_SUBJECT_H

#include <sm86train/lm.h>

struct subject {
    sm86t_lm_model model;
    sm86t_lm_tokenizer *tokenizer;
    sm86t_store *store;
};

sm86t_store *subject_empty_store(void);

/* Its sizes, its tying and its kind of tokenizer follow from the seed. Every weight is random. */
struct subject subject_create(uint64_t seed);
void subject_free(struct subject *subject);

sm86t_lm_source subject_export(const struct subject *subject);

/* The caller frees the values. */
float *subject_values(sm86t_store *store, const char *name, int64_t *count);

/* In the scratch folder. It lasts for the next three calls too. */
const char *subject_path(const char *name);

#endif
