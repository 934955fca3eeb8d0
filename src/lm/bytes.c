#include "bytes.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAST_CAPACITY = 64
};

void *lm_bytes_room(struct lm_bytes *bytes, size_t count)
{
    if (bytes->out_of_memory)
        return NULL;
    if (count >= bytes->capacity - bytes->size) {
        size_t capacity = bytes->size + bytes->size / 2 + count + LEAST_CAPACITY;
        char *grown = count < SIZE_MAX / 4 ? realloc(bytes->data, capacity) : NULL;
        if (!grown) {
            bytes->out_of_memory = true;
            return NULL;
        }
        bytes->data = grown;
        bytes->capacity = capacity;
    }
    return bytes->data + bytes->size;
}

void lm_bytes_append(struct lm_bytes *bytes, const void *source, size_t count)
{
    char *place = lm_bytes_room(bytes, count);
    if (!place)
        return;
    if (count)
        memcpy(place, source, count);
    place[count] = '\0';
    bytes->size += count;
}

void lm_bytes_append_text(struct lm_bytes *bytes, const char *text)
{
    lm_bytes_append(bytes, text, strlen(text));
}

void lm_bytes_drop(struct lm_bytes *bytes, size_t count)
{
    if (count == 0)
        return;
    bytes->size -= count;
    memmove(bytes->data, bytes->data + count, bytes->size);
    bytes->data[bytes->size] = '\0';
}

void lm_bytes_free(struct lm_bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct lm_bytes){0};
}
