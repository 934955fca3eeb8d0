/* Products of f32 blocks that are in cache, a tile of registers at a time. Matmul and attention are
 * built from these. */
#ifndef OPS_CPU_TILE_H
#define OPS_CPU_TILE_H

#include "ops/cpu/row.h"

enum {
    TILE_ROWS = VEC_REGISTERS > 16 ? 8 : 6,
    TILE_VECTORS = 2,
    TILE_COLUMNS = TILE_VECTORS * VEC_LANES, /* the width of a panel */
};

/* c = a b, or c += a b. Strides are in floats. */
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
};

/* Each element is summed in order of depth and then added to c, wherever it falls in a tile. */
#define tile_multiply SIMD_NAME(tile_multiply)
void tile_multiply(const struct tile_product *product);

/* to[j][i] = from[i][j], where `rows` is a whole number of vectors. */
#define tile_transpose SIMD_NAME(tile_transpose)
void tile_transpose(float *to, int64_t to_stride, const float *from, int64_t stride, int64_t rows,
                    int64_t columns);

#endif
