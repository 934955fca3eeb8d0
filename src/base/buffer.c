#include "base/buffer.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Adds `count` zero bytes and returns the first, or NULL. */
static char *extend(struct buffer *buffer, size_t count)
{
    if (count >= SIZE_MAX - buffer->size ||
        !MEMORY_RESERVE(buffer->data, buffer->capacity, buffer->size + count + 1))
        buffer->out_of_memory = true;
    if (buffer->out_of_memory)
        return NULL;
    char *added = buffer->data + buffer->size;
    memset(added, 0, count + 1);
    buffer->size += count;
    return added;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t count)
{
    char *added = extend(buffer, count);
    if (added && bytes)
        memcpy(added, bytes, count);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int length = vsnprintf(NULL, 0, format, values);
    va_end(values);
    char *added = extend(buffer, length < 0 ? SIZE_MAX : (size_t)length);
    if (!added)
        return;
    va_start(values, format);
    vsnprintf(added, (size_t)length + 1, format, values);
    va_end(values);
}

void buffer_align(struct buffer *buffer, size_t alignment)
{
    extend(buffer, (alignment - buffer->size % alignment) % alignment);
}

sm86t_status buffer_status(const struct buffer *buffer)
{
    return buffer->out_of_memory ? failure_out_of_memory() : SM86T_OK;
}

void buffer_free(struct buffer *buffer)
{
    memory_free(buffer->data);
    *buffer = (struct buffer){0};
}
