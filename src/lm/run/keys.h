/* The table of a run's keys. docs/fine-tuning.md says what each means. */
#ifndef LM_KEYS_H
#define LM_KEYS_H

#include "settings.h"

enum lm_key_kind {
    LM_KEY_TEXT,  /* const char * */
    LM_KEY_PATH,  /* const char * */
    LM_KEY_PATHS, /* const json_t * */
    LM_KEY_NAMES, /* const json_t * */
    LM_KEY_TRUTH, /* bool */
    LM_KEY_WHOLE, /* int64_t */
    LM_KEY_REAL,  /* double */
    LM_KEY_CHOICE /* int64_t: an index of `choices` */
};

enum {
    LM_KEY_MOST_CHOICES = 4
};

struct lm_key {
    const char *name;
    size_t offset;
    enum lm_key_kind kind;
    enum lm_on_change on_change;
    const char *otherwise; /* the default as a run file would spell it, or NULL */
    double least, most;
    const char *range;       /* in words */
    const char *other_names; /* in other trainers, each followed by a space: only for suggestions */
    const char *choices[LM_KEY_MOST_CHOICES];
};

/* NULL past the last. */
const struct lm_key *lm_key(size_t index);

/* The key of that name, or else the one that was most likely meant. */
const struct lm_key *lm_key_nearest(const char *name);

#endif
