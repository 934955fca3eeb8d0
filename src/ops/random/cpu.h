/* The draws of random.h in bulk, for CPU kernels. */
#ifndef OPS_RANDOM_CPU_H
#define OPS_RANDOM_CPU_H

#include "ops/random/random.h"

/* Writes `count` of the stream's words, from number `first`. */
#define random_fill SIMD_NAME(random_fill)
void random_fill(struct random_stream stream, uint64_t first, int64_t count, uint32_t *words);

#endif
