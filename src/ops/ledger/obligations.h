/* What a training step owes, and the ops that pay each debt. */
#ifndef OPS_LEDGER_OBLIGATIONS_H
#define OPS_LEDGER_OBLIGATIONS_H

#include "ops/contract.h"

enum {
    OBLIGATION_COUNT = 60,
    OBLIGATION_MAX_OPS = 2
};

struct obligation {
    const char *name;
    const char *stage;
    const char *contracts[OBLIGATION_MAX_OPS];
    sm86t_dtype float_type;
    struct op_sample sample; /* the shape that it is checked and timed at */
    bool is_transfer;        /* a copy from the host, which has no op */
};

extern const struct obligation obligations[OBLIGATION_COUNT];

static inline uint32_t obligation_op_count(const struct obligation *obligation)
{
    uint32_t count = 0;
    while (count < OBLIGATION_MAX_OPS && obligation->contracts[count])
        count++;
    return count;
}

#endif
