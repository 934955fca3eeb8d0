/* A growing run of bytes. A failed allocation is remembered, so that a writer appends freely and
 * checks once at the end. A zeroed struct is empty. */
#ifndef LM_BYTES_H
#define LM_BYTES_H

#include "abi.h"

#include <stdbool.h>

struct lm_bytes {
    char *data; /* followed by a NUL, once anything has been appended */
    size_t size;
    size_t capacity;
    bool out_of_memory;
};

/* Makes room for `count` more bytes and a NUL, and gives their place, or NULL. The size stays. */
void *lm_bytes_room(struct lm_bytes *bytes, size_t count);

void lm_bytes_append(struct lm_bytes *bytes, const void *source, size_t count);
void lm_bytes_append_text(struct lm_bytes *bytes, const char *text);

/* Removes the first `count` bytes. */
void lm_bytes_drop(struct lm_bytes *bytes, size_t count);

void lm_bytes_free(struct lm_bytes *bytes);

static inline sm86t_status lm_bytes_status(const struct lm_bytes *bytes)
{
    return bytes->out_of_memory ? lm_out_of_memory() : SM86T_OK;
}

#endif
