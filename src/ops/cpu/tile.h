/* Products of blocks that are in cache, a tile of registers at a time. Matmul and attention are
 * built from these.
 *
 * The factors are made of 32-bit words. A word is a float, or a pair of bf16 values that are
 * neighbours in depth, of which a step multiplies both. */
#ifndef OPS_CPU_TILE_H
#define OPS_CPU_TILE_H

#include "ops/cpu/lookahead.h"

enum {
    TILE_ROWS = VEC_REGISTERS > 16 ? 8 : 6,
    TILE_VECTORS = 2,
    TILE_COLUMNS = TILE_VECTORS * VEC_LANES, /* the width of a panel */
    TILE_TURN_STEPS = 16,                    /* from one turn of the lookahead to the next */
};

/* c = a b, plus c or a bias. Depth and strides are in words. */
struct tile_product {
    int64_t rows;
    int64_t panels;
    int64_t depth; /* at least 1 */
    const float *a;
    int64_t a_row_stride;
    int64_t a_depth_stride;
    const float *b;
    int64_t b_depth_stride;
    int64_t b_panel_stride;
    float *c;
    int64_t c_row_stride;
    bool accumulate;
    const float *bias;           /* if it does not accumulate: a row of whole panels, or NULL */
    bool is_paired;              /* only with SM86T_VECTOR_AVX512_BF16 */
    struct lookahead *lookahead; /* NULL, or one that has been started */
};

/* About how many turns the lookahead gets in a product of these sizes. */
static inline int64_t tile_turns(int64_t rows, int64_t panels, int64_t depth)
{
    return rows / TILE_ROWS * panels * (depth / TILE_TURN_STEPS);
}

/* Each element is summed in order of depth and then added to c, wherever it falls in a tile. */
#define tile_multiply SIMD_NAME(tile_multiply)
void tile_multiply(const struct tile_product *product);

/* to[j][i] = from[i][j], where `rows` is a whole number of vectors. */
#define tile_transpose SIMD_NAME(tile_transpose)
void tile_transpose(float *to, int64_t to_stride, const float *from, int64_t stride, int64_t rows,
                    int64_t columns);

#endif
