/* JSON files, through Jansson.
 *
 * Its setters take a NULL value, or object, as a failure, so a failed allocation anywhere in a
 * document comes out as a NULL document. json_unpack is for arrays only: on an object it allocates,
 * and a failure of that looks like a wrong shape. */
#ifndef LM_JSON_H
#define LM_JSON_H

#include "file.h"

#include <jansson.h>

enum {
    LM_JSON_MOST_BYTES = 128 << 20,
    LM_JSON_MOST_VALUES = 1 << 22, /* each may take 200 bytes, and 3 of the file */
    LM_JSON_MOST_DEPTH = 100
};

/* An object or an array, within those limits. A whole number beyond 64 bits is read as a real:
 * transformers writes one for "no limit". The message of a failure is its cause alone, and `error`
 * says where it is. */
sm86t_status lm_json_parse(json_t **document, const char *text, size_t size, size_t flags,
                           json_error_t *error);

/* A member of a folder that holds one object, in any encoding of text_file.h. A fault is named with
 * its line. */
sm86t_status lm_json_read(json_t **document, const char *folder, const char *name);

/* Takes over `value`. On failure the object is dropped, and NULL comes back. */
json_t *lm_json_with(json_t *object, const char *key, json_t *value);

/* Likewise, for an array. */
json_t *lm_json_and(json_t *array, json_t *value);

/* NULL for a key that is absent or null. */
json_t *lm_json_given(const json_t *object, const char *key);

/* A whole number, spelled as 2 or as 2.0; for anything else, `otherwise`. */
json_int_t lm_json_whole(const json_t *value, json_int_t otherwise);

/* NULL unless it is a string, and one with no NUL, at which a name or a path would silently end. */
const char *lm_json_name(const json_t *value);
bool lm_json_is_named(const json_t *value, const char *name);

/* Whether `text` spells the value. It is a word, {}, [], digits, or a string with no escapes. 1 and
 * 1.0 are equal. */
bool lm_json_is(const json_t *value, const char *text);

/* Takes over `document`. The caller frees the text, which is NULL if memory ran out. */
char *lm_json_text(json_t *document, size_t flags);

/* Takes over `document`, and writes it for people to read to an output that it opens. */
sm86t_status lm_json_write(struct lm_output *output, const char *folder, const char *name,
                           json_t *document);

/* A value as a message quotes it. */
struct lm_quotation {
    char text[80];
};

struct lm_quotation lm_json_quote(const json_t *value);

#endif
