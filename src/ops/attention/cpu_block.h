/* What forward and backward attention share on the CPU: a block of queries against a block of keys.
 *
 * Scores are held transposed, with a row for each key and a column for each query. A softmax then
 * runs down the columns, with a query in each lane, and keys and values need no transposing. The
 * heads that share keys are interleaved: column c is token c / group of the group's head c % group.
 */
#ifndef OPS_ATTENTION_CPU_BLOCK_H
#define OPS_ATTENTION_CPU_BLOCK_H

#include "ops/attention/attention.h"
#include "ops/cpu/job.h"
#include "ops/cpu/tile.h"

enum {
    SDPA_COLUMNS = 128,             /* of a block */
    SDPA_KEYS = 96,                 /* of a block */
    SDPA_PITCH = SDPA_COLUMNS + 16, /* an odd number of cache lines, so that rows do not collide */
    SDPA_PANELS = SDPA_COLUMNS / TILE_COLUMNS,
};

struct sdpa_tensor {
    const struct operand *operand;
    const void *data;
};

struct sdpa {
    struct job job;
    struct sdpa_tensor q;
    struct sdpa_tensor k;
    struct sdpa_tensor v;
    struct sdpa_tensor mask;
    int64_t key_heads;
    int64_t group;   /* the query heads of each key head */
    int64_t columns; /* of each key head */
    int64_t column_blocks;
    int64_t keys;
    int64_t depth;
    int64_t padded_depth; /* in whole panels */
};

/* A block's keys or values as floats: where they lie if that will do, and otherwise in `buffer`. */
struct sdpa_keys {
    const float *rows;
    int64_t stride;
    float *buffer;
};

/* A block of columns of a key head. `unit` numbers the key heads of the whole batch. */
struct sdpa_place {
    int64_t unit;
    int64_t column_block;
};

/* Buffers of `rows` have a stride of padded_depth, and `transposed` ones a stride of SDPA_PITCH. */
struct sdpa_block {
    const struct sdpa *sdpa;
    int64_t batch;
    int64_t key_head;
    int64_t columns;
    int64_t panels;
    int32_t tokens[SDPA_COLUMNS];
    int32_t heads[SDPA_COLUMNS];
    int32_t first_keys[SDPA_COLUMNS];
    int32_t last_keys[SDPA_COLUMNS]; /* the last that each column may see */
    int64_t first_key;
    int64_t keys;
    float *q_rows; /* scaled */
    float *q_transposed;
    struct sdpa_keys k;
    struct sdpa_keys v;
    float *scores; /* transposed */
    struct lookahead *ahead;
};

static inline struct sdpa_tensor sdpa_input(const struct job *job, int input)
{
    return (struct sdpa_tensor){&job->problem->inputs[input], job->call->inputs[input]};
}

static inline struct sdpa_tensor sdpa_output(const struct job *job, int output)
{
    return (struct sdpa_tensor){&job->problem->outputs[output], job->call->outputs[output]};
}

VEC_INLINE struct row sdpa_row(struct sdpa_tensor tensor, int64_t batch, int64_t token,
                               int64_t head)
{
    const int64_t *strides = tensor.operand->strides;
    int64_t offset =
        batch * strides[SDPA_BATCH] + token * strides[SDPA_TOKEN] + head * strides[SDPA_HEAD];
    return row_within(tensor.operand, tensor.data, offset, tensor.operand->width);
}

VEC_INLINE struct row sdpa_column_row(const struct sdpa_block *block, struct sdpa_tensor tensor,
                                      int64_t column)
{
    return sdpa_row(tensor, block->batch, block->tokens[column], block->heads[column]);
}

/* Where a column is in lse or the mask, whose dimensions start [B, H, Tq]. */
static inline int64_t sdpa_column_offset(const struct sdpa_block *block,
                                         const struct operand *operand, int64_t column)
{
    const int64_t *strides = operand->strides;
    return block->batch * strides[0] + block->heads[column] * strides[1] +
           block->tokens[column] * strides[2];
}

static inline int64_t sdpa_rows_floats(const struct sdpa *sdpa, int64_t rows)
{
    return rows * sdpa->padded_depth;
}

static inline int64_t sdpa_transposed_floats(const struct sdpa *sdpa)
{
    return sdpa->padded_depth * SDPA_PITCH;
}

/* `q` is the number of that input, which k and v follow. */
#define sdpa_describe SIMD_NAME(sdpa_describe)
struct sdpa sdpa_describe(const struct op_problem *problem, const struct op_call *call, int q,
                          int mask);

/* The work of one product of queries and keys, for cpu_run_tasks. */
#define sdpa_product_cost SIMD_NAME(sdpa_product_cost)
double sdpa_product_cost(const struct sdpa *sdpa);

/* What sdpa_block_start takes from the scratch. */
#define sdpa_block_floats SIMD_NAME(sdpa_block_floats)
int64_t sdpa_block_floats(const struct sdpa *sdpa);

#define sdpa_block_start SIMD_NAME(sdpa_block_start)
void sdpa_block_start(struct sdpa_block *block, const struct sdpa *sdpa, int64_t unit,
                      float **scratch, struct lookahead *ahead);

/* Moves to a block of columns, before its first block of keys, and empties the lookahead. */
#define sdpa_load_queries SIMD_NAME(sdpa_load_queries)
void sdpa_load_queries(struct sdpa_block *block, int64_t column_block);

/* These add to the block's lookahead: the columns' rows of a tensor, and the first rows of a key
 * head. A unit past the last adds nothing. */
#define sdpa_fetch_columns SIMD_NAME(sdpa_fetch_columns)
void sdpa_fetch_columns(const struct sdpa_block *block, enum lookahead_use use,
                        struct sdpa_tensor tensor, struct sdpa_place place);
#define sdpa_fetch_keys SIMD_NAME(sdpa_fetch_keys)
void sdpa_fetch_keys(const struct sdpa_block *block, enum lookahead_use use,
                     struct sdpa_tensor tensor, int64_t unit);

/* Spreads those over the block's work, which is this many products of its columns and keys. */
#define sdpa_start_fetching SIMD_NAME(sdpa_start_fetching)
void sdpa_start_fetching(const struct sdpa_block *block, int products);

/* Moves to the next block of keys. False if the columns see no more. */
#define sdpa_load_next_keys SIMD_NAME(sdpa_load_next_keys)
bool sdpa_load_next_keys(struct sdpa_block *block);

/* Reads the columns' rows of a tensor, times `factor`, in both forms. */
#define sdpa_load_columns SIMD_NAME(sdpa_load_columns)
void sdpa_load_columns(const struct sdpa_block *block, struct sdpa_tensor tensor, float factor,
                       float *rows, float *transposed);

/* Writes the columns' rows of a tensor, times `factor`. It overwrites q_rows. */
#define sdpa_store_columns SIMD_NAME(sdpa_store_columns)
void sdpa_store_columns(const struct sdpa_block *block, struct sdpa_tensor tensor, float factor,
                        const float *transposed);

/* How many of the block's keys a panel works on: at least those it sees, and no fewer than the
 * panel before. */
#define sdpa_panel_keys SIMD_NAME(sdpa_panel_keys)
int64_t sdpa_panel_keys(const struct sdpa_block *block, int64_t panel);

/* A panel of `to` [keys] = rows [keys, depth] times that panel of `transposed` [depth]. */
#define sdpa_multiply_by_keys SIMD_NAME(sdpa_multiply_by_keys)
void sdpa_multiply_by_keys(const struct sdpa_block *block, int64_t panel, float *to,
                           const struct sdpa_keys *rows, const float *transposed);

/* A panel of `to` [depth] += the transpose of rows [keys, depth] times that of `weights` [keys]. */
#define sdpa_add_over_keys SIMD_NAME(sdpa_add_over_keys)
void sdpa_add_over_keys(const struct sdpa_block *block, int64_t panel, float *to,
                        const struct sdpa_keys *rows, const float *weights);

/* Fills a panel of the scores, with -infinity where a key is not seen. */
#define sdpa_score_panel SIMD_NAME(sdpa_score_panel)
void sdpa_score_panel(const struct sdpa_block *block, int64_t panel);

#endif
