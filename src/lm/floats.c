#include "floats.h"

#include <math.h>
#include <string.h>

enum {
    SIGN = 0x8000,
    BF16_QUIET_BIT = 0x40,
    F16_FRACTION_BITS = 10,
    HALF_INFINITY = 0x7c00,
    HALF_NAN = 0x7e00,
    FRACTION_GAP = 23 - F16_FRACTION_BITS,
    BIAS_GAP = 127 - 15
};

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t shift_to_even(uint32_t bits, int shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static float widen_f16(uint16_t half)
{
    uint32_t rest = half & ~SIGN;
    float magnitude = float_of((rest << FRACTION_GAP) + (BIAS_GAP << 23));
    if (rest >> F16_FRACTION_BITS == 0)
        magnitude = (float)rest * 0x1p-24F;
    else if (rest >= HALF_INFINITY)
        magnitude = rest == HALF_INFINITY ? INFINITY : NAN;
    return half & SIGN ? -magnitude : magnitude;
}

static uint16_t narrow_f16(float value)
{
    uint32_t sign = bits_of(value) >> 16 & SIGN;
    float magnitude = fabsf(value);
    if (isnan(value))
        return sign | HALF_NAN;
    if (magnitude >= 0x1p16F)
        return sign | HALF_INFINITY;
    if (magnitude < 0x1p-14F)
        return sign | (uint32_t)lrintf(magnitude * 0x1p24F);
    return sign | shift_to_even(bits_of(magnitude) - (BIAS_GAP << 23), FRACTION_GAP);
}

static uint16_t narrow_bf16(float value)
{
    return isnan(value) ? bits_of(value) >> 16 | BF16_QUIET_BIT : shift_to_even(bits_of(value), 16);
}

void lm_widen(float *to, const void *from, sm86t_dtype dtype, int64_t count)
{
    if (dtype == SM86T_F32) {
        memmove(to, from, count * sizeof *to);
        return;
    }
    for (int64_t at = count - 1; at >= 0; at--) {
        uint16_t half;
        memcpy(&half, (const char *)from + at * sizeof half, sizeof half);
        to[at] = dtype == SM86T_BF16 ? float_of((uint32_t)half << 16) : widen_f16(half);
    }
}

void lm_narrow(void *to, const float *from, sm86t_dtype dtype, int64_t count)
{
    if (dtype == SM86T_F32) {
        memmove(to, from, count * sizeof *from);
        return;
    }
    for (int64_t at = 0; at < count; at++) {
        uint16_t half = dtype == SM86T_BF16 ? narrow_bf16(from[at]) : narrow_f16(from[at]);
        memcpy((char *)to + at * sizeof half, &half, sizeof half);
    }
}

bool lm_overflows(float value, sm86t_dtype dtype)
{
    /* Each is halfway from the greatest value to the next power of two. */
    return isfinite(value) && fabsf(value) >= (dtype == SM86T_BF16 ? 0x1.ffp127F : 0x1.ffep15F);
}
