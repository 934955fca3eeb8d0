/* How much more memory the host can give. */
#ifndef BASE_FREE_MEMORY_H
#define BASE_FREE_MEMORY_H

#include <stdint.h>

/* Without swapping, but counting caches that can be dropped. */
uint64_t free_memory_bytes(void);

#endif
