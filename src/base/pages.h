/* Memory in whole pages, and reading memory that may not be there. */
#ifndef BASE_PAGES_H
#define BASE_PAGES_H

#include <stdbool.h>
#include <stddef.h>

/* Zeroed, or NULL. A page costs nothing until it is written. */
void *pages_map(size_t bytes);
void pages_unmap(void *pages, size_t bytes);

/* Copies as memcpy does, but gives false where that would crash for want of a readable source. */
bool pages_copy_if_readable(void *target, const void *source, size_t bytes);

#endif
