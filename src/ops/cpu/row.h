/* A row of floats of any type, read and written a vector at a time and never past its end. */
#ifndef OPS_CPU_ROW_H
#define OPS_CPU_ROW_H

#include "base/numbers.h"
#include "ops/cpu.h"
#include "runtime/cpu/vector.h"

enum {
    ROW_LINE_BYTES = 64,
    ROW_PREFETCH_DISTANCE = 8, /* in rows */
    ROW_CHAINS = 4,            /* sums that run side by side, to hide the latency of an addition */
    ROW_SUM_BLOCK = 64 * ROW_CHAINS * VEC_LANES, /* keeps the error of a long sum small */
};

struct row {
    char *data; /* NULL if the operand was left out */
    int64_t width;
    sm86t_dtype dtype;
    bool accumulate;
    bool has_no_tail; /* a hint from row_as_plain, which a slice does not keep */
};

/* `at` counts from the row's start, and is below its width in all that follows. */
#define FOR_EACH_VECTOR(at, width) for (int64_t at = 0; (at) < (width); (at) += VEC_LANES)

VEC_INLINE struct row row_of_floats(const float *data, int64_t width)
{
    return (struct row){(char *)data, width, SM86T_F32};
}

VEC_INLINE int64_t row_bytes(struct row row, int64_t elements)
{
    if (row.dtype == SM86T_F32)
        return elements * (int64_t)sizeof(float);
    return row.dtype == SM86T_DTYPE_DEFAULT ? 0 : elements * (int64_t)sizeof(uint16_t);
}

/* In integers, since an empty operand may be at NULL. One that was left out stays there. */
VEC_INLINE char *row_address(struct row row, int64_t at)
{
    return (char *)((uintptr_t)row.data + (uintptr_t)row_bytes(row, at));
}

VEC_INLINE struct row row_slice(struct row row, int64_t at, int64_t width)
{
    return (struct row){row_address(row, at), width, row.dtype, row.accumulate};
}

/* For a row that is known to have this type. As a constant, it takes the branches out of a loop. */
VEC_INLINE struct row row_as(struct row row, sm86t_dtype dtype)
{
    row.dtype = dtype;
    return row;
}

/* A plain row is whole vectors of floats, or was left out. Most are, so a hot loop is built twice,
 * once with its rows marked as plain, which leaves it no branch. */
VEC_INLINE bool row_is_plain(struct row row)
{
    return !row.data || (row.dtype == SM86T_F32 && row.width % VEC_LANES == 0);
}

/* `is_plain` should be a constant. */
VEC_INLINE struct row row_as_plain(struct row row, bool is_plain)
{
    return (struct row){row.data, row.width, is_plain ? SM86T_F32 : row.dtype, row.accumulate,
                        is_plain};
}

/* The `width` elements of an operand that start at element `offset`. */
VEC_INLINE struct row row_within(const struct operand *operand, const void *data, int64_t offset,
                                 int64_t width)
{
    struct row all = {(char *)data, 0, operand->dtype, operand->accumulate};
    return row_slice(all, offset, width);
}

VEC_INLINE struct row row_of(const struct operand *operand, const void *data, int64_t index)
{
    return row_within(operand, data, index * operand->row_stride, operand->width);
}

VEC_INLINE float row_element(struct row row, int64_t at)
{
    const void *address = row_address(row, at);
    if (row.dtype == SM86T_F32)
        return *(const float *)address;
    uint16_t bits = *(const uint16_t *)address;
    return row.dtype == SM86T_BF16 ? bf16_to_f32(bits) : f16_to_f32(bits);
}

#define row_load_tail SIMD_NAME(row_load_tail)
#define row_store_tail SIMD_NAME(row_store_tail)
__attribute__((cold, pure)) vec row_load_tail(const void *from, int64_t count, sm86t_dtype dtype);
__attribute__((cold)) void row_store_tail(void *to, int64_t count, sm86t_dtype dtype, vec value);

/* Tells the compiler that rows of this width have no tail. */
VEC_INLINE void row_assume_whole(int64_t width, int64_t at)
{
    if (at > width - VEC_LANES)
        __builtin_unreachable();
}

VEC_INLINE bool row_is_tail(int64_t width, int64_t at)
{
    return __builtin_expect(at > width - VEC_LANES, false);
}

/* Lanes past the end are zero. */
VEC_INLINE vec row_load(struct row row, int64_t at)
{
    if (!row.has_no_tail && row_is_tail(row.width, at))
        return row_load_tail(row_address(row, at), row.width - at, row.dtype);
    if (row.dtype == SM86T_F32)
        return vec_load((const float *)row.data + at);
    const uint16_t *from = (const uint16_t *)row.data + at;
    return row.dtype == SM86T_BF16 ? vec_load_bf16(from) : vec_load_f16(from);
}

/* Adds to what is there if the row accumulates, and then rounds. */
VEC_INLINE void row_store(struct row row, int64_t at, vec value)
{
    if (row.accumulate)
        value += row_load(row, at);
    if (!row.has_no_tail && row_is_tail(row.width, at))
        row_store_tail(row_address(row, at), row.width - at, row.dtype, value);
    else if (row.dtype == SM86T_F32)
        vec_store((float *)row.data + at, value);
    else if (row.dtype == SM86T_BF16)
        vec_store_bf16((uint16_t *)row.data + at, value);
    else
        vec_store_f16((uint16_t *)row.data + at, value);
}

/* The value as it would be after storing it in that type. */
VEC_INLINE vec row_round(sm86t_dtype dtype, vec value)
{
    float stored[VEC_LANES];
    struct row row = {(char *)stored, VEC_LANES, dtype};
    row_store(row, 0, value);
    return row_load(row, 0);
}

/* Puts `padding` in the lanes that are past the end. */
VEC_INLINE vec row_pad(int64_t width, int64_t at, vec value, float padding)
{
    if (row_is_tail(width, at))
        return vec_select(vec_lane_numbers() < (int32_t)(width - at), value, vec_splat(padding));
    return value;
}

/* As row_store(to, at, row_load(from, at)) over the width of `to`. */
#define row_copy SIMD_NAME(row_copy)
void row_copy(struct row to, struct row from);

/* Writes the row as floats, then zeros up to `padded`, which is a whole number of vectors. */
VEC_INLINE void row_unpack(float *to, int64_t padded, struct row from)
{
    FOR_EACH_VECTOR(at, padded)
        vec_store(to + at, at < from.width ? row_load(from, at) : vec_zero());
}

/* Starts to fetch a row that is about to be used. Processors do not foresee short rows that lie far
 * apart. */
VEC_INLINE void row_prefetch(struct row row)
{
    for (int64_t at = 0; at < row_bytes(row, row.width); at += ROW_LINE_BYTES)
        __builtin_prefetch(row.data + at);
}

/* Gives the row a result of zero, which leaves it alone if it accumulates. */
VEC_INLINE void row_clear(struct row row)
{
    if (!row.accumulate && row.width > 0)
        memset(row.data, 0, row_bytes(row, row.width));
}

/* Defines `float name(int64_t width, const void *context)`, which adds up term(context, at) over
 * that many elements. It is a macro because a term that is passed by pointer cannot be inlined at
 * every level of optimisation. */
#define ROW_DEFINE_SUM(name, term)                                                                 \
    VEC_INLINE float name(int64_t width, const void *context)                                      \
    {                                                                                              \
        vec total = vec_zero();                                                                    \
        int64_t whole = width - width % (ROW_CHAINS * VEC_LANES);                                  \
        for (int64_t block = 0; block < whole; block += ROW_SUM_BLOCK) {                           \
            vec sums[ROW_CHAINS] = {0};                                                            \
            int64_t end = min_i64(whole, block + ROW_SUM_BLOCK);                                   \
            for (int64_t at = block; at < end; at += ROW_CHAINS * VEC_LANES) {                     \
                VEC_UNROLL                                                                         \
                for (int chain = 0; chain < ROW_CHAINS; chain++) {                                 \
                    row_assume_whole(width, at + chain * VEC_LANES);                               \
                    sums[chain] += term(context, at + chain * VEC_LANES);                          \
                }                                                                                  \
            }                                                                                      \
            total += (sums[0] + sums[1]) + (sums[2] + sums[3]);                                    \
        }                                                                                          \
        for (int64_t at = whole; at < width; at += VEC_LANES)                                      \
            total += row_pad(width, at, term(context, at), 0.0f);                                  \
        return vec_sum(total);                                                                     \
    }

#endif
