/* The arithmetic of rotary positions, for every kernel that applies them. */
#ifndef OPS_ROPE_GPU_H
#define OPS_ROPE_GPU_H

#include "ops/gpu/access.h"

/* One element of a pair. The sine is negated for the first, or in a backward op for the second. */
static inline kb_val rope_turn(struct kb *b, kb_val own, kb_val other, kb_val cosine, kb_val sine)
{
    return kb_mad(b, own, cosine, kb_mul(b, other, sine));
}

#endif
