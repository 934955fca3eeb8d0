/* The register tile: elements of a are broadcast, and multiply whole vectors of b. */
#include "ops/cpu/tile.h"

enum {
    SHORT_TILE_ROWS = 4 /* the fewest that keep two FMA units busy */
};

/* A tile's sums, and where it has got to in the factors. */
struct tile {
    vec sums[TILE_ROWS][TILE_VECTORS];
    const float *a;
    const float *b;
};

VEC_INLINE void take_step(int rows, bool is_paired, const struct tile_product *product,
                          struct tile *tile)
{
    vec b[TILE_VECTORS];
    VEC_UNROLL
    for (int j = 0; j < TILE_VECTORS; j++)
        b[j] = vec_load(tile->b + j * VEC_LANES);
    VEC_UNROLL
    for (int i = 0; i < rows; i++) {
        vec a = vec_splat(tile->a[i * product->a_row_stride]);
        VEC_UNROLL
        for (int j = 0; j < TILE_VECTORS; j++)
            tile->sums[i][j] = is_paired ? vec_dot_pairs(a, b[j], tile->sums[i][j])
                                         : (vec)vec_fma(a, b[j], tile->sums[i][j]);
    }
    tile->a += product->a_depth_stride;
    tile->b += product->b_depth_stride;
}

VEC_INLINE void multiply_tile(int rows, bool is_paired, const struct tile_product *product,
                              int64_t first, int64_t panel)
{
    struct tile tile;
    tile.a = product->a + first * product->a_row_stride;
    tile.b = product->b + panel * product->b_panel_stride;
    float *c = product->c + first * product->c_row_stride + panel * TILE_COLUMNS;
    VEC_UNROLL
    for (int i = 0; i < rows; i++) {
        VEC_UNROLL
        for (int j = 0; j < TILE_VECTORS; j++)
            tile.sums[i][j] = vec_zero();
    }

    /* Short tiles are rare, and not worth the code of an unrolled loop. */
    int64_t left = product->depth;
    for (; rows == TILE_ROWS && left >= TILE_TURN_STEPS; left -= TILE_TURN_STEPS) {
        if (product->lookahead)
            lookahead_turn(product->lookahead);
        _Pragma("GCC unroll 4") for (int step = 0; step < TILE_TURN_STEPS; step++)
            take_step(rows, is_paired, product, &tile);
    }
    for (; left > 0; left--)
        take_step(rows, is_paired, product, &tile);

    if (product->accumulate || product->bias) {
        const float *addend = product->accumulate ? c : product->bias + panel * TILE_COLUMNS;
        VEC_UNROLL
        for (int i = 0; i < rows; i++) {
            VEC_UNROLL
            for (int j = 0; j < TILE_VECTORS; j++)
                tile.sums[i][j] += vec_load(addend + j * VEC_LANES);
            addend += product->accumulate ? product->c_row_stride : 0;
        }
    }
    VEC_UNROLL
    for (int i = 0; i < rows; i++) {
        VEC_UNROLL
        for (int j = 0; j < TILE_VECTORS; j++)
            vec_store(c + j * VEC_LANES, tile.sums[i][j]);
        c += product->c_row_stride;
    }
}

/* Does `rows` rows, from `first`, of every panel. Returns `rows`. */
VEC_INLINE int multiply_strip(int rows, bool is_paired, const struct tile_product *product,
                              int64_t first)
{
    for (int64_t panel = 0; panel < product->panels; panel++)
        multiply_tile(rows, is_paired, product, first, panel);
    return rows;
}

VEC_INLINE void multiply(bool is_paired, const struct tile_product *restrict product)
{
    for (int64_t done = 0; done < product->rows;) {
        int64_t left = product->rows - done;
        bool would_leave_too_few = left == TILE_ROWS + 2;
        if (left >= TILE_ROWS && !would_leave_too_few)
            done += multiply_strip(TILE_ROWS, is_paired, product, done);
        else if (left >= SHORT_TILE_ROWS)
            done += multiply_strip(SHORT_TILE_ROWS, is_paired, product, done);
        else if (left >= 2)
            done += multiply_strip(2, is_paired, product, done);
        else
            done += multiply_strip(1, is_paired, product, done);
    }
}

void tile_multiply(const struct tile_product *product)
{
    if (VEC_HAS_PAIRS && product->is_paired)
        multiply(true, product);
    else
        multiply(false, product);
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
