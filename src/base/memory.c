#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void *memory_allocate(size_t count, size_t element_bytes)
{
    return calloc(count ? count : 1, element_bytes ? element_bytes : 1);
}

void *memory_allocate_aligned(size_t bytes)
{
    void *block = NULL;
    return posix_memalign(&block, MEMORY_ALIGNMENT, bytes ? bytes : 1) == 0 ? block : NULL;
}

void *memory_duplicate(const void *source, size_t bytes)
{
    void *copy = memory_allocate(bytes, 1);
    if (copy && bytes)
        memcpy(copy, source, bytes);
    return copy;
}

char *memory_duplicate_string(const char *source)
{
    return memory_duplicate(source, strlen(source) + 1);
}

void memory_free(void *block)
{
    free(block);
}

bool memory_reserve(void *array_pointer, size_t *capacity, size_t count, size_t element_bytes)
{
    if (count <= *capacity)
        return true;
    if (count > SIZE_MAX / 2 / element_bytes)
        return false;
    size_t wanted = count > 2 * *capacity ? count : 2 * *capacity;
    char *array;
    memcpy(&array, array_pointer, sizeof array);
    array = realloc(array, wanted * element_bytes);
    if (!array)
        return false;
    memset(array + *capacity * element_bytes, 0, (wanted - *capacity) * element_bytes);
    memcpy(array_pointer, &array, sizeof array);
    *capacity = wanted;
    return true;
}
