/* Chains and walks on the CPU, for the ops that are made of them. */
#ifndef OPS_ELEMENTWISE_CPU_CHAIN_H
#define OPS_ELEMENTWISE_CPU_CHAIN_H

#include "ops/cpu/job.h"
#include "ops/elementwise/chain.h"

#define cpu_run_chain SIMD_NAME(cpu_run_chain)
void cpu_run_chain(const struct job *job, const struct chain_pass *pass, struct pool *pool);

/* The span as a row: where it lies, or else in the buffer, which is filled if `is_read`. */
static inline struct row span_row(const struct walk_span *span, float *buffer, bool is_read)
{
    bool is_float = TYPE_BIT(span->dtype) & TYPE_FLOAT;
    char *found = walk_find(span);
    if (!found && is_read)
        walk_gather(span, buffer);
    return (struct row){found ? found : (char *)buffer, span->count,
                        is_float ? span->dtype : SM86T_F32};
}

/* Ends the writing of a row that span_row gave. */
static inline void span_finish(const struct walk_span *span, const float *buffer, struct row row)
{
    if (row.data == (const char *)buffer)
        walk_scatter(span, buffer);
}

#endif
