/* Scaled dot-product attention. */
#ifndef OPS_ATTENTION_ATTENTION_H
#define OPS_ATTENTION_ATTENTION_H

#include "ops/step.h"

/* Extents: rows is B, heads H, queries Tq, keys Tk and depth D. B, Tq and Tk may be 0. A mask has
 * a stride of 0 in each dimension of size 1. */
enum {
    SDPA_Q,
    SDPA_K,
    SDPA_V,
    SDPA_MASK,
    SDPA_DOCUMENTS
};
enum {
    SDPA_Y,
    SDPA_LSE
};
enum {
    SDPA_BACKWARD_D_Y,
    SDPA_BACKWARD_Q,
    SDPA_BACKWARD_K,
    SDPA_BACKWARD_V,
    SDPA_BACKWARD_Y,
    SDPA_BACKWARD_LSE,
    SDPA_BACKWARD_MASK,
    SDPA_BACKWARD_DOCUMENTS
};
enum {
    SDPA_D_Q,
    SDPA_D_K,
    SDPA_D_V
};

/* The dimensions of q, k, v and y. */
enum {
    SDPA_BATCH,
    SDPA_TOKEN,
    SDPA_HEAD,
    SDPA_ELEMENT
};

enum {
    SDPA_MAX_HEAD_SIZE = 256
};

/* A float mask may lower all of a query's scores, say by 1e9, and lse then rounds away the log of
 * their sum. From here down, the backward op divides the query's weights by their sum. */
#define SDPA_SUNKEN_LSE (-1024.0f)

/* Under a causal mask, query i sees keys 0 .. i + this. It may be negative. */
static inline int64_t sdpa_causal_offset(const struct op_problem *problem)
{
    bool at_end = problem->attributes.causal == SM86T_CAUSAL_END;
    return at_end ? problem->extents.keys - problem->extents.queries : 0;
}

int sdpa_documents_input(const struct op_problem *problem);

/* The keys from `first` to before `end`, which is never the lower. Neither falls as the query
 * rises. */
struct sdpa_span {
    int32_t first, end;
};

/* What the causal mask, the window and the documents leave to each of `count` queries in a row of
 * the batch. It takes time for those queries and for their documents. The call is on the CPU. */
void sdpa_keys_seen_by(const struct op_problem *problem, const struct op_call *call, int64_t batch,
                       int64_t first_query, int64_t count, struct sdpa_span *spans);

/* Checks the heads against the key heads, and fills in the default scale. */
sm86t_status attention_refine_heads(struct op_problem *problem, int64_t key_heads);

/* rope_sdpa and its backward op have the operands of sdpa and of its, and then more: the table and
 * the positions, and these outputs. */
enum {
    ROPE_SDPA_Y_Q = SDPA_LSE + 1,
    ROPE_SDPA_Y_K
};

int rope_sdpa_table_input(const struct op_problem *problem);

/* Each is a step_list's `walk`: of all the op's parts, or of the one that gives y_k. */
sm86t_status rope_sdpa_walk(const struct step_list *list, struct step_visitor visitor);
sm86t_status rope_sdpa_walk_keys(const struct step_list *list, struct step_visitor visitor);

gpu_plan_function rope_sdpa_plan_gpu;
CPU_DECLARE(rope_sdpa_cpu);
gpu_plan_function sdpa_plan_gpu;
gpu_plan_function sdpa_backward_plan_gpu;
CPU_DECLARE(sdpa_cpu);
CPU_DECLARE(sdpa_backward_cpu);

#endif
