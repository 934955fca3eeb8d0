/* Working memory, as a chain of blocks. */
#include "emit/scratch.h"

#include "base/memory.h"

struct scratch_block {
    struct scratch_block *older;
    max_align_t bytes[];
};

void *scratch_allocate(struct scratch *scratch, size_t count, size_t element_bytes)
{
    struct scratch_block *block = memory_allocate(1, sizeof *block + count * element_bytes);
    if (!block) {
        scratch->failed = true;
        return NULL;
    }
    block->older = scratch->newest;
    scratch->newest = block;
    return block->bytes;
}

void scratch_free(struct scratch *scratch)
{
    while (scratch->newest) {
        struct scratch_block *block = scratch->newest;
        scratch->newest = block->older;
        memory_free(block);
    }
    scratch->failed = false;
}
