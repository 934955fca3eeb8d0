/* What the optimizers' kernels share. */
#ifndef OPS_UPDATE_GPU_DECAY_H
#define OPS_UPDATE_GPU_DECAY_H

#include "ops/gpu/access.h"

/* How many of the elements from `first` on get weight decay, or at least a pack's worth. */
static inline kb_val gpu_decayed_from(struct kb *b, kb_val decayed, kb_val first)
{
    kb_val left = kb_sub(b, decayed, first);
    kb_val is_near = kb_eqi(b, kb_high(b, left), 0);
    kb_val is_past = kb_lt_signed(b, kb_high(b, left), kb_u32(b, 0));
    kb_val far = kb_select(b, is_past, kb_u32(b, 0), kb_u32(b, KB_VEC_MOST));
    return kb_select(b, is_near, kb_low(b, left), far);
}

#endif
