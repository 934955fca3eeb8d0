/* Working memory that is freed all at once. A failed allocation is remembered, so that a pass asks
 * for all its arrays and checks once. A zeroed struct is ready for use. */
#ifndef EMIT_SCRATCH_H
#define EMIT_SCRATCH_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

struct scratch {
    struct scratch_block *newest;
    bool failed;
};

/* Zeroed, or NULL. */
void *scratch_allocate(struct scratch *scratch, size_t count, size_t element_bytes);
void scratch_free(struct scratch *scratch);

#define SCRATCH_NEW(scratch, type, count) ((type *)scratch_allocate(scratch, count, sizeof(type)))

#endif
