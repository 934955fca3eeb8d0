/* The ends of rows, which are shorter than a vector. They are rare, so they are not inlined. */
#include "ops/cpu/row.h"

vec row_load_tail(const void *from, int64_t count, bool is_bf16)
{
    struct row tail = {(char *)from, count, is_bf16};
    vec value = vec_zero();
    for (int lane = 0; lane < count; lane++)
        value[lane] = row_element(tail, lane);
    return value;
}

void row_store_tail(void *to, int64_t count, bool is_bf16, vec value)
{
    for (int lane = 0; lane < count; lane++) {
        if (is_bf16)
            ((uint16_t *)to)[lane] = bf16_from_f32(value[lane]);
        else
            ((float *)to)[lane] = value[lane];
    }
}
