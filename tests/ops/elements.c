/* Converts between doubles and the storage types, without the library's help. */
#include "ops/elements.h"

#include "ops/real.h"

#include <string.h>

enum {
    NOT_AN_INTEGER = -77777777,
    BF16_SHIFT = 16,
    F16_SIGN = 0x8000,
    F16_INFINITY = 0x7c00,
    F16_NAN = 0x7e00,
    F16_FRACTION_BITS = 10
};

#define F16_LEAST 0x1p-24

union element {
    float f32;
    uint32_t bits;
    uint16_t half;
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

/* Each step of the exponent field, after the first, doubles the place of the last bit. */
static uint16_t f16_bits(double value)
{
    int sign = signbit(value) ? F16_SIGN : 0;
    if (!isfinite(value))
        return (uint16_t)(sign | (isnan(value) ? F16_NAN : F16_INFINITY));
    uint64_t units = (uint64_t)(fabs(value) / F16_LEAST);
    int doublings = 0;
    while (units >> doublings >> (F16_FRACTION_BITS + 1))
        doublings++;
    return (uint16_t)(sign | ((doublings << F16_FRACTION_BITS) + (int)(units >> doublings)));
}

static double f16_value(uint16_t bits)
{
    int size = bits & ~F16_SIGN;
    int doublings = size >> F16_FRACTION_BITS ? (size >> F16_FRACTION_BITS) - 1 : 0;
    double value =
        F16_LEAST * (double)((int64_t)(size - (doublings << F16_FRACTION_BITS)) << doublings);
    if (size >= F16_INFINITY)
        value = size == F16_INFINITY ? INFINITY : NAN;
    return bits & F16_SIGN ? -value : value;
}

void element_put(void *memory, sm86t_dtype dtype, int64_t index, double value)
{
    union element element = {.f32 = (float)round_to(dtype, value)};
    double integer = isnan(value) ? NOT_AN_INTEGER : value;
    if (dtype == SM86T_BF16)
        element.half = (uint16_t)(element.bits >> BF16_SHIFT);
    else if (dtype == SM86T_F16)
        element.half = f16_bits(element.f32);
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
    if (dtype == SM86T_F16)
        return f16_value(element.half);
    if (dtype == SM86T_BF16)
        element.bits <<= BF16_SHIFT;
    if (dtype == SM86T_F32 || dtype == SM86T_BF16)
        return element.f32;
    return dtype == SM86T_I32 ? element.i32 : (double)element.i64;
}
