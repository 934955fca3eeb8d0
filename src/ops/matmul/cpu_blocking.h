/* How a product is cut up. A task makes a block of each sum, in passes over the depth. In a pass,
 * a block of b is packed and stays in the second-level cache, while bands of a's rows go by.
 *
 * Only the passes decide the order of additions, and they do not depend on the blocks. */
#ifndef OPS_MATMUL_CPU_BLOCKING_H
#define OPS_MATMUL_CPU_BLOCKING_H

#include "ops/cpu/tile.h"
#include "ops/matmul/cpu_gemm.h"

enum {
    GEMM_BAND_ROWS = 48, /* whole strips, and whole cache lines of a transposed a */
    GEMM_THIN_ROWS = 4,  /* up to here, packing b would take longer than the product */
};

_Static_assert(GEMM_BAND_ROWS % TILE_ROWS == 0 && GEMM_BAND_ROWS % VEC_LANES == 0,
               "a band must be whole");

struct gemm_span {
    int64_t first;
    int64_t count;
};

/* A block, or a slice of one. */
struct gemm_block {
    struct gemm_span rows;
    struct gemm_span columns;
    int64_t whole_rows; /* of the block */
};

enum gemm_method {
    GEMM_FLOATS, /* tiles of words, as in tile.h */
    GEMM_PAIRS,
    GEMM_THIN, /* a dot product for each element, with b where it lies */
};

struct gemm_pass {
    const struct gemm_term *term;
    struct gemm_span depth; /* a sum with no depth has one pass, of none */
    enum gemm_method method;
    bool is_first;
    bool is_last;
};

/* The parts of a task's scratch, in floats. */
struct gemm_buffers {
    int64_t packed_a;
    int64_t packed_b;
    int64_t bias;
    int64_t staged[GEMM_MOST_SUMS];
};

static inline int64_t gemm_pass_words(const struct gemm_pass *pass)
{
    return pass->method == GEMM_PAIRS ? (pass->depth.count + 1) / 2 : pass->depth.count;
}

/* Whether a sum is added up in whole panels of f32 in the scratch, and not in c itself. */
static inline bool gemm_is_staged(const struct gemm_sum *sum, int64_t columns)
{
    return sum->is_transient || sum->c.first.dtype != SM86T_F32 || columns % TILE_COLUMNS != 0;
}

/* Whether a band of a sum is done with before the next starts, so that staging needs only one. */
#define gemm_is_done_by_band SIMD_NAME(gemm_is_done_by_band)
bool gemm_is_done_by_band(const struct gemm *gemm, int sum);

#define gemm_buffers_of SIMD_NAME(gemm_buffers_of)
struct gemm_buffers gemm_buffers_of(const struct gemm *gemm);

#define gemm_block_of SIMD_NAME(gemm_block_of)
struct gemm_block gemm_block_of(const struct gemm *gemm, int64_t task);

#define gemm_pass_of SIMD_NAME(gemm_pass_of)
struct gemm_pass gemm_pass_of(const struct gemm *gemm, int sum, int64_t index);

#endif
