/* What the embedding's kernels know of ids. */
#ifndef OPS_EMBEDDING_GPU_H
#define OPS_EMBEDDING_GPU_H

#include "emit/kb.h"
#include "ops/embedding/embedding.h"

struct embedding_bounds {
    kb_val table_rows; /* I64, as `ignored` is */
    kb_val ignored;
    kb_val has_ignored;
};

/* Declares the parameters that the second passes. */
struct embedding_bounds embedding_declare_bounds(struct kb *b);
void embedding_pass_bounds(struct gpu_arguments *arguments, const struct op_problem *problem);

/* Whether an id, an I64, is neither a row nor ignored. */
kb_val embedding_is_stray(struct kb *b, const struct embedding_bounds *bounds, kb_val id);

#endif
