/* The ends of rows, which are shorter than a vector. They are rare, so they are not inlined. */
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
