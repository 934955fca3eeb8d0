/* Converts between doubles and the storage types, without the library's help. */
#include "ops/elements.h"

#include "ops/real.h"

#include <string.h>

enum {
    NOT_AN_INTEGER = -77777777,
    BF16_SHIFT = 16
};

union element {
    float f32;
    uint32_t bits;
    uint16_t bf16;
    int32_t i32;
    int64_t i64;
    uint8_t byte;
};

int element_bytes(sm86t_dtype dtype)
{
    static const int bytes[] = {[SM86T_F32] = 4, [SM86T_BF16] = 2, [SM86T_F16] = 2, [SM86T_I32] = 4,
                                [SM86T_I64] = 8, [SM86T_U8] = 1,   [SM86T_BOOL] = 1};
    return bytes[dtype];
}

void element_put(void *memory, sm86t_dtype dtype, int64_t index, double value)
{
    union element element = {.f32 = (float)round_to(dtype, value)};
    double integer = isnan(value) ? NOT_AN_INTEGER : value;
    if (dtype == SM86T_BF16)
        element.bf16 = (uint16_t)(element.bits >> BF16_SHIFT);
    else if (dtype == SM86T_I32)
        element.i32 = (int32_t)integer;
    else if (dtype == SM86T_I64)
        element.i64 = (int64_t)integer;
    else if (dtype != SM86T_F32)
        element.byte = (uint8_t)(int64_t)integer;
    memcpy((char *)memory + index * element_bytes(dtype), &element, (size_t)element_bytes(dtype));
}

double element_get(const void *memory, sm86t_dtype dtype, int64_t index)
{
    union element element = {.i64 = 0};
    memcpy(&element, (const char *)memory + index * element_bytes(dtype),
           (size_t)element_bytes(dtype));
    if (dtype == SM86T_BF16)
        element.bits <<= BF16_SHIFT;
    if (dtype == SM86T_F32 || dtype == SM86T_BF16)
        return element.f32;
    return dtype == SM86T_I32 ? element.i32 : (double)element.i64;
}
