/* The part of Jinja that chat templates use, set up as transformers sets it up. Values are JSON,
 * and NULL is Jinja's "undefined". Anything else is refused by name: a statement when the template
 * is parsed, and a filter, test or function when it is reached. */
#ifndef LM_JINJA_H
#define LM_JINJA_H

#include "bytes.h"

#include <jansson.h>

enum {
    JINJA_MOST_SOURCE_BYTES = 1 << 20,
    JINJA_MOST_NAME_BYTES = 256
};

struct jinja_template {
    struct jinja_node *body;
    struct jinja_node *nodes; /* all of them, to be freed */
    json_t *tokens;           /* owns the nodes' values */
};

/* Call jinja_free afterwards, whether or not it succeeds. */
sm86t_status jinja_parse(struct jinja_template *template, const char *source);
void jinja_free(struct jinja_template *template);

/* Appends to `out`. `now` is in seconds since 1970. Fails with SM86T_ERROR_INVALID where Jinja
 * would raise an exception. */
sm86t_status jinja_render(const struct jinja_template *template, json_t *variables, int64_t now,
                          struct lm_bytes *out);

/* Between the stages. */

/* A token is the array [kind, value]. */
enum jinja_token_kind {
    JINJA_END,
    JINJA_TEXT,
    JINJA_LITERAL,
    JINJA_WORD /* a name, an operator, "{{", "{%", or the "}}" or "%}" that ends a tag */
};

sm86t_status jinja_tokenize(json_t *tokens, const char *source);

enum jinja_node_kind {
    JINJA_CONSTANT, /* value */
    JINJA_VARIABLE, /* name */
    JINJA_CALL,     /* a builtin's name, and its arguments from `first` */
    JINJA_KEYWORD,  /* an argument: name = first */
    JINJA_AND,      /* first and second */
    JINJA_OR,       /* first or second */
    JINJA_CHOICE,   /* second if first else third */
    JINJA_PRINT,    /* {{ first }} */
    JINJA_IF,       /* if first: the list from second, else that from third */
    JINJA_FOR,      /* for name, and perhaps third, in first: the list from second */
    JINJA_SET       /* set name = first, or set second.name = first */
};

struct jinja_node {
    enum jinja_node_kind kind;
    char prefix; /* of a builtin's name: '|' for a filter, '?' a test, '.' a method, else 0 */
    const char *name;
    json_t *value;
    struct jinja_node *first, *second, *third;
    struct jinja_node *next;      /* in a list of statements or arguments */
    struct jinja_node *made_next; /* in the list of all nodes */
};

/* The first failure is kept, and every value after it is undefined. */
struct jinja_run {
    json_t *made;       /* owns each value that the run makes */
    json_t *namespaces; /* those of them that may be changed, keyed by their address */
    int64_t now;
    uint64_t allowance; /* of work, in bytes made or read */
    sm86t_status status;
};

struct jinja_call {
    struct jinja_run *run;
    const struct jinja_node *node;
    json_t **values; /* one for each argument with no keyword, and then NULLs */
    size_t count;
    json_t *keywords; /* an object, or NULL */
};

enum {
    JINJA_MOST_ARGUMENTS = 32
};

json_t *jinja_call(const struct jinja_call *call);

/* Each takes from the run's allowance, which bounds its memory and its time, and is false once the
 * run has failed. The second pays for reading all of a value, and refuses one that holds itself. */
bool jinja_spend(struct jinja_run *run, uint64_t bytes);
bool jinja_spend_on_all(struct jinja_run *run, json_t *value);

/* Takes over a new value, which is NULL if memory ran out. */
json_t *jinja_keep(struct jinja_run *run, json_t *value);

json_t *jinja_fail(struct jinja_run *run, sm86t_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

bool jinja_is_true(const json_t *value);

/* As Python's str() would give it. */
json_t *jinja_string(struct jinja_run *run, json_t *value);

enum {
    JINJA_ONE_LINE = -1
};

/* As Python's json.dumps() would give it, with so many spaces of indent, or on one line. */
json_t *jinja_to_json(struct jinja_run *run, json_t *value, int indent);

/* What a loop visits, as an array. */
json_t *jinja_items(struct jinja_run *run, json_t *value);

/* Narrows [*begin, *end) of a UTF-8 text past any of `characters`, or white space if that is NULL.
 * `sides` has 'l', 'r' or both. */
void jinja_strip(const char **begin, const char **end, const char *characters, const char *sides);

#endif
