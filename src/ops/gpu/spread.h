/* Spreading work over threads that do not cooperate. */
#ifndef OPS_GPU_SPREAD_H
#define OPS_GPU_SPREAD_H

#include "ops/gpu/access.h"

enum {
    GPU_SPREAD_BLOCK = 256
};

/* ---- A run of elements, of any length, a pack to a thread ---- */

/* Does the work on `pack` elements from `first`, an I64. */
typedef void gpu_pack_work(struct kb *b, const void *context, kb_val first, int pack);

/* Declares the block, and does the work on each of `count` elements, an I64. Those after the last
 * whole pack are done one at a time. */
void gpu_spread_run(struct kb *b, kb_val count, int pack, gpu_pack_work *work, const void *context);
int64_t gpu_run_blocks(int64_t count, int pack);

/* ---- Rows of `units` pieces of work, one to a thread ---- */

struct gpu_place {
    kb_val row;
    kb_val unit;
};

/* Declares the block, and ends the threads that have no work. */
struct gpu_place gpu_spread_rows(struct kb *b, kb_val rows, int64_t units);
int64_t gpu_row_blocks(int64_t rows, int64_t units);

#endif
