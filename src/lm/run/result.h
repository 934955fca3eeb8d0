/* What a finished run leaves in `out`: a Hugging Face folder, or a PEFT adapter. */
#ifndef LM_RESULT_H
#define LM_RESULT_H

#include "network.h"

/* The name of a file in `folder` that writing a result would replace, or NULL. */
const char *lm_result_conflict(const char *folder);

/* Whether `folder` holds a whole one. */
bool lm_result_exists(const char *folder);

sm86t_status lm_result_write(const struct lm_network *network);

#endif
