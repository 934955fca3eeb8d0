/* Sums and other reductions, within a thread and across threads, always in the same order. */
#ifndef OPS_GPU_REDUCE_H
#define OPS_GPU_REDUCE_H

#include "emit/kb.h"

/* A commutative operation on I32 or F32, such as kb_add or kb_max. */
typedef kb_val gpu_combine(struct kb *b, kb_val x, kb_val y);

/* Combines each of the values across each run of `threads` threads, and gives all of them the same
 * bits. `threads` is a power of two. Above a warp it is the block's x, and a loop needs a barrier
 * before it repeats the call. Every thread takes part. Ordered. */
kb_vec gpu_reduce_each(struct kb *b, int threads, gpu_combine *combine, kb_vec values);
kb_val gpu_reduce(struct kb *b, int threads, gpu_combine *combine, kb_val value);

/* total += x * y, or += x. */
void gpu_add_product(struct kb *b, kb_var total, kb_val x, kb_val y);
void gpu_add_to(struct kb *b, kb_var total, kb_val x);

#endif
