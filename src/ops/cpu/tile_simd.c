/* The register tile: elements of a are broadcast, and multiply whole vectors of b. */
#include "ops/cpu/tile.h"

enum {
    SHORT_TILE_ROWS = 4 /* the fewest that keep two FMA units busy */
};

VEC_INLINE void multiply_tile(int rows, const struct tile_product *product, const float *a,
                              const float *b, float *c)
{
    vec sums[TILE_ROWS][TILE_VECTORS];
    VEC_UNROLL
    for (int i = 0; i < rows; i++) {
        VEC_UNROLL
        for (int j = 0; j < TILE_VECTORS; j++) {
            sums[i][j] = vec_zero();
            __builtin_prefetch(c + i * product->c_row_stride + j * VEC_LANES, true);
        }
    }
    _Pragma("GCC unroll 4") for (int64_t left = product->depth; left > 0; left--)
    {
        VEC_UNROLL
        for (int i = 0; i < rows; i++) {
            vec factor = vec_splat(a[i * product->a_row_stride]);
            VEC_UNROLL
            for (int j = 0; j < TILE_VECTORS; j++)
                sums[i][j] = vec_fma(factor, vec_load(b + j * VEC_LANES), sums[i][j]);
        }
        a += product->a_depth_stride;
        b += product->b_depth_stride;
    }
    VEC_UNROLL
    for (int i = 0; i < rows; i++) {
        VEC_UNROLL
        for (int j = 0; j < TILE_VECTORS; j++) {
            float *to = c + i * product->c_row_stride + j * VEC_LANES;
            vec_store(to, product->accumulate ? sums[i][j] + vec_load(to) : sums[i][j]);
        }
    }
}

/* Does `rows` rows, from `first`, of every panel. Returns `rows`. */
VEC_INLINE int multiply_strip(int rows, const struct tile_product *product, int64_t first)
{
    const float *a = product->a + first * product->a_row_stride;
    float *c = product->c + first * product->c_row_stride;
    for (int64_t panel = 0; panel < product->panels; panel++)
        multiply_tile(rows, product, a, product->b + panel * product->b_panel_stride,
                      c + panel * TILE_COLUMNS);
    return rows;
}

void tile_multiply(const struct tile_product *product)
{
    for (int64_t done = 0; done < product->rows;) {
        int64_t left = product->rows - done;
        bool would_leave_too_few = left == TILE_ROWS + 2;
        if (left >= TILE_ROWS && !would_leave_too_few)
            done += multiply_strip(TILE_ROWS, product, done);
        else if (left >= SHORT_TILE_ROWS)
            done += multiply_strip(SHORT_TILE_ROWS, product, done);
        else if (left >= 2)
            done += multiply_strip(2, product, done);
        else
            done += multiply_strip(1, product, done);
    }
}

void tile_transpose(float *to, int64_t to_stride, const float *from, int64_t stride, int64_t rows,
                    int64_t columns)
{
    int64_t whole = columns - columns % VEC_QUAD;
    FOR_EACH_VECTOR(i, rows) {
        for (int64_t j = 0; j < whole; j += VEC_QUAD)
            vec_transpose_quads(to + j * to_stride + i, to_stride, from + i * stride + j, stride);
    }
    for (int64_t j = whole; j < columns; j++) {
        for (int64_t i = 0; i < rows; i++)
            to[j * to_stride + i] = from[i * stride + j];
    }
}
