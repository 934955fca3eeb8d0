/* What is not inlined: copying rows, and their ends, which are shorter than a vector. */
#include "ops/cpu/row.h"

vec row_load_tail(const void *from, int64_t count, sm86t_dtype dtype)
{
    struct row tail = {(char *)from, count, dtype};
    vec value = vec_zero();
    for (int lane = 0; lane < count; lane++)
        value[lane] = row_element(tail, lane);
    return value;
}

void row_store_tail(void *to, int64_t count, sm86t_dtype dtype, vec value)
{
    for (int lane = 0; lane < count; lane++) {
        if (dtype == SM86T_F32)
            ((float *)to)[lane] = value[lane];
        else
            ((uint16_t *)to)[lane] =
                (dtype == SM86T_BF16 ? bf16_from_f32 : f16_from_f32)(value[lane]);
    }
}

/* Copies the whole vectors, and returns how many elements that is. */
VEC_INLINE int64_t copy_vectors(struct row to, sm86t_dtype to_type, struct row from,
                                sm86t_dtype from_type)
{
    int64_t whole = to.width - to.width % VEC_LANES;
    FOR_EACH_VECTOR(at, whole)
        row_store((struct row){to.data, whole, to_type, .has_no_tail = true}, at,
                  row_load((struct row){from.data, whole, from_type, .has_no_tail = true}, at));
    return whole;
}

void row_copy(struct row to, struct row from)
{
    int64_t done = 0;
    if (!to.accumulate && from.width >= to.width) {
        if (to.dtype == SM86T_F32 && from.dtype == SM86T_F32)
            done = copy_vectors(to, SM86T_F32, from, SM86T_F32);
        else if (to.dtype == SM86T_F32 && from.dtype == SM86T_BF16)
            done = copy_vectors(to, SM86T_F32, from, SM86T_BF16);
        else if (to.dtype == SM86T_BF16 && from.dtype == SM86T_F32)
            done = copy_vectors(to, SM86T_BF16, from, SM86T_F32);
    }
    for (int64_t at = done; at < to.width; at += VEC_LANES)
        row_store(to, at, row_load(from, at));
}
