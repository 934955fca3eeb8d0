/* The draws of random.h in an emitted kernel. */
#ifndef OPS_RANDOM_GPU_H
#define OPS_RANDOM_GPU_H

#include "emit/kb.h"
#include "ops/random/random.h"

struct gpu_random {
    kb_val key; /* both are I64 */
    kb_val counter;
};

/* From the address of a `random` operand, and an I32. Ordered. */
struct gpu_random gpu_random_open(struct kb *b, kb_val random, kb_val salt);

/* The four I32 words of a block, whose number is an I32 or I64. */
kb_vec gpu_random_block(struct kb *b, struct gpu_random stream, kb_val block);

#endif
