/* Host memory. Every allocation goes through here, so that tests can make any of them fail. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

enum {
    MEMORY_ALIGNMENT = 256 /* what a GPU's allocator gives, so that layouts suit every device */
};

/* Zeroed, or NULL. A count of zero still gives a block. */
void *memory_allocate(size_t count, size_t element_bytes);

/* Aligned to MEMORY_ALIGNMENT and not cleared, or NULL. */
void *memory_allocate_aligned(size_t bytes);

void *memory_duplicate(const void *source, size_t bytes);
char *memory_duplicate_string(const char *source);
void memory_free(void *block);

/* Makes room for `count` elements in the array that `array_pointer` points to, zeroing the new
 * ones. False leaves the array as it was. */
bool memory_reserve(void *array_pointer, size_t *capacity, size_t count, size_t element_bytes);

#define MEMORY_NEW(type, count) ((type *)memory_allocate((count), sizeof(type)))
#define MEMORY_RESERVE(array, capacity, count)                                                     \
    memory_reserve(&(array), &(capacity), (count), sizeof(__typeof__(*(array))))

#endif
