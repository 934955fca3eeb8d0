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

VEC_INLINE void row_total_store(const struct row_total *total, struct row to)
{
    FOR_EACH_VECTOR(at, to.width)
        row_store(to, at, total->blocks[at / VEC_LANES] + total->latest[at / VEC_LANES]);
}

#endif
