/* Libraries that are opened at run time, so that nothing needs them to build or to run alone. */
#ifndef LM_LIBRARY_H
#define LM_LIBRARY_H

#include <sm86train/status.h>

/* What turns the rows of a library's tables into declarations. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations. */
#define LM_TYPE_ROW(name, definition) typedef definition name;
#define LM_CONSTANT_ROW(name, value) name = value,
#define LM_FUNCTION_FIELD(result, name, parameters) result(*name) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

/* A pointer in a struct, and the symbol whose address it takes. */
struct lm_symbol {
    const char *name;
    size_t offset;
};

/* Opens `file` with these further dlopen flags, for good, and fills in the struct. */
sm86t_status lm_library_bind(void *pointers, const char *file, int flags,
                             const struct lm_symbol *symbols, size_t count);

/* The variable's value, or NULL if it is unset or empty. */
const char *lm_environment(const char *name);

#endif
