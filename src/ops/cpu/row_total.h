/* A running total of many short rows. It is taken in blocks, which keeps its error small. */
#ifndef OPS_CPU_ROW_TOTAL_H
#define OPS_CPU_ROW_TOTAL_H

#include "ops/cpu/row.h"

enum {
    ROW_TOTAL_WIDTH = 128, /* the most */
    ROW_TOTAL_BLOCK = 64,
};

/* A zeroed struct is a total of none. */
struct row_total {
    vec blocks[ROW_TOTAL_WIDTH / VEC_LANES];
    vec latest[ROW_TOTAL_WIDTH / VEC_LANES];
    int64_t rows;
};

VEC_INLINE void row_total_add(struct row_total *total, struct row row)
{
    FOR_EACH_VECTOR(at, row.width)
        total->latest[at / VEC_LANES] += row_load(row, at);
    if (++total->rows % ROW_TOTAL_BLOCK != 0)
        return;
    FOR_EACH_VECTOR(at, row.width) {
        total->blocks[at / VEC_LANES] += total->latest[at / VEC_LANES];
        total->latest[at / VEC_LANES] = vec_zero();
    }
}

/* Adds up a vector of columns over some rows, in chains that run side by side. */
VEC_INLINE vec row_sum_down(struct row first, int64_t stride, int64_t rows, int64_t at)
{
    vec sums[ROW_CHAINS] = {0};
    int64_t i = 0;
    for (; i + ROW_CHAINS <= rows; i += ROW_CHAINS) {
        VEC_UNROLL
        for (int chain = 0; chain < ROW_CHAINS; chain++)
            sums[chain] += row_load(row_slice(first, (i + chain) * stride, first.width), at);
    }
    for (; i < rows; i++)
        sums[0] += row_load(row_slice(first, i * stride, first.width), at);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Adds a few rows like `first`, which are `stride` elements apart. */
VEC_INLINE void row_total_add_band(struct row_total *total, struct row first, int64_t stride,
                                   int64_t rows)
{
    float band[ROW_TOTAL_WIDTH];
    FOR_EACH_VECTOR(at, first.width)
        vec_store(band + at, first.dtype == SM86T_F32
                                 ? row_sum_down(row_as(first, SM86T_F32), stride, rows, at)
                                 : row_sum_down(first, stride, rows, at));
    row_total_add(total, row_of_floats(band, first.width));
}

VEC_INLINE void row_total_store(const struct row_total *total, struct row to)
{
    FOR_EACH_VECTOR(at, to.width)
        row_store(to, at, total->blocks[at / VEC_LANES] + total->latest[at / VEC_LANES]);
}

#endif
