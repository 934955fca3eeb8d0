/* Dot products of a row of a with several stored rows of b at once. */
#include "ops/matmul/cpu_thin.h"

enum {
    GROUP = 4
};

/* `count` is at most GROUP. Below that the last row is repeated, so that the loop has one form. */
VEC_INLINE void add_dots(float *to, struct row a, struct row b, int64_t b_stride, int64_t count)
{
    struct row rows[GROUP];
    vec sums[GROUP];
    VEC_UNROLL
    for (int j = 0; j < GROUP; j++) {
        rows[j] = row_slice(b, min_i64(j, count - 1) * b_stride, a.width);
        sums[j] = vec_zero();
    }
    FOR_EACH_VECTOR(at, a.width) {
        vec factor = row_load(a, at);
        VEC_UNROLL
        for (int j = 0; j < GROUP; j++) {
            __builtin_prefetch(row_address(rows[j], at + 2 * GROUP * b_stride));
            sums[j] = vec_fma(factor, row_load(rows[j], at), sums[j]);
        }
    }
    VEC_UNROLL
    for (int j = 0; j < GROUP; j++) {
        if (j < count)
            to[j] += vec_sum(sums[j]);
    }
}

void gemm_add_thin(const struct gemm_term *term, struct gemm_block block, float *c,
                   int64_t c_stride)
{
    for (int64_t j = 0; j < block.columns.count; j += GROUP) {
        struct row b = gemm_stored_row(&term->b, block.columns.first + j, 0, term->depth);
        int64_t count = min_i64(GROUP, block.columns.count - j);
        for (int64_t i = 0; i < block.rows.count; i++) {
            struct row a = gemm_stored_row(&term->a, block.rows.first + i, 0, term->depth);
            float *to = c + i * c_stride + j;
            if (a.dtype == SM86T_F32 && b.dtype == SM86T_F32)
                add_dots(to, row_as(a, SM86T_F32), row_as(b, SM86T_F32), term->b.stride, count);
            else if (a.dtype == SM86T_BF16 && b.dtype == SM86T_BF16)
                add_dots(to, row_as(a, SM86T_BF16), row_as(b, SM86T_BF16), term->b.stride, count);
            else
                add_dots(to, a, b, term->b.stride, count);
        }
    }
}
