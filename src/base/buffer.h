/* A growing run of bytes or text. A failed allocation is remembered, so that a writer appends
 * freely and checks once at the end. A zeroed struct is an empty buffer. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H

#include "base/error.h"

#include <stdbool.h>

struct buffer {
    char *data; /* followed by a NUL, once anything has been appended */
    size_t size;
    size_t capacity;
    bool out_of_memory;
};

/* Appends zeros if `bytes` is NULL. */
void buffer_append(struct buffer *buffer, const void *bytes, size_t count);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Pads with zeros to a multiple of `alignment`. */
void buffer_align(struct buffer *buffer, size_t alignment);

sm86t_status buffer_status(const struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#endif
