/* The syntax of run files and of KEY=VALUE words. Its only key is format_version. */
#ifndef LM_RUN_FILE_H
#define LM_RUN_FILE_H

#include "json.h"

/* `value` is a string, an array of strings, null for none, or an empty object for anything deeper.
 * It stays the reader's. A failure's message gets `place` before it. */
typedef sm86t_status lm_entry_visitor(void *context, const char *place, const char *key,
                                      const json_t *value);

sm86t_status lm_run_file_read(const char *path, lm_entry_visitor *visit, void *context);

/* The value is taken as it is, unless it starts with "[", which makes it a YAML list. */
sm86t_status lm_run_word_read(const char *word, lm_entry_visitor *visit, void *context);

#endif
