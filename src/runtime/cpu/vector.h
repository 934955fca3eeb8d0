/* Vectors of VEC_LANES floats, as wide as the instruction set that the file is built for. Nothing
 * here needs more alignment than an element has. */
#ifndef RUNTIME_CPU_VECTOR_H
#define RUNTIME_CPU_VECTOR_H

#include "runtime/cpu/vector_sets.h"

/* For loops over a few registers, which must vanish for the values to stay in registers. */
#define VEC_UNROLL _Pragma("GCC unroll 16")

enum {
    VEC_QUAD = 4,
    VEC_IS_WIDE = VEC_LANES > VEC_QUAD, /* and so worth loops for special cases */
    VEC_HAS_PAIRS = VEC_LANES == 16,    /* whether vec_dot_pairs may be an instruction */
    VEC_BF16_SHIFT = 16,
    VEC_BF16_NAN = 0x7fff,
    VEC_INFINITY_BITS = 0x7f800000,
};

typedef float vec_in_memory __attribute__((vector_size(sizeof(vec)), aligned(sizeof(float))));

VEC_INLINE vec vec_zero(void)
{
    return (vec){0};
}

VEC_INLINE vec vec_load(const float *from)
{
    return *(const vec_in_memory *)from;
}

VEC_INLINE void vec_store(float *to, vec value)
{
    *(vec_in_memory *)to = value;
}

/* Asks for a cache line to write in. Merely reading it would leave a copy with the core that last
 * had it, which the store would then wait to take away. */
VEC_INLINE void vec_prefetch_to_write(const void *address)
{
#ifdef VEC_X86
    __asm__("prefetchw (%0)" : : "r"(address)); /* Haswell lacks it, and does nothing */
#else
    __builtin_prefetch(address, 1);
#endif
}

VEC_INLINE vec vec_abs(vec value)
{
    return (vec)((ivec)value & INT32_MAX);
}

VEC_INLINE vec vec_copy_sign(vec magnitude, vec sign)
{
    return vec_select((ivec){0} + INT32_MAX, magnitude, sign);
}

VEC_INLINE ivec vec_is_nan(vec value)
{
    return (ivec)vec_abs(value) > VEC_INFINITY_BITS;
}

VEC_INLINE ivec vec_is_finite(vec value)
{
    return (ivec)vec_abs(value) < VEC_INFINITY_BITS;
}

/* Zero where the mask is clear. */
VEC_INLINE vec vec_keep(ivec mask, vec value)
{
    return (vec)(mask & (ivec)value);
}

VEC_INLINE vec vec_load_bf16(const void *from)
{
    return (vec)(vec_widen(from) << VEC_BF16_SHIFT);
}

/* Gives the bits of bf16_from_f32. */
VEC_INLINE void vec_store_bf16(void *to, vec value)
{
    uvec is_odd = ((uvec)value >> VEC_BF16_SHIFT) & 1;
    uvec rounded = ((uvec)value + (UINT16_MAX / 2) + is_odd) >> VEC_BF16_SHIFT;
    vec nan = (vec)((uvec){0} + VEC_BF16_NAN);
    vec_narrow(to, (uvec)vec_select(vec_is_nan(value), nan, (vec)rounded));
}

/* Gives the bits of f16_from_f32. */
VEC_INLINE void vec_store_f16(void *to, vec value)
{
    vec_round_to_f16(to, vec_select(vec_is_nan(value), (vec)((ivec){0} + INT32_MAX), value));
}

/* Each lane gets the bits of two bf16 values, which are given as floats. */
VEC_INLINE vec vec_pair(vec low, vec high)
{
    return (vec)((uvec)low >> VEC_BF16_SHIFT | (uvec)high);
}

/* c plus the two products of a's pair and b's, which are exact. */
VEC_INLINE vec vec_dot_pairs(vec a, vec b, vec c)
{
#if defined(SIMD_AVX512) && defined(__AVX512F__)
    /* The intrinsic would let the compiler use the extension anywhere in the function. */
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
#else
    const uint32_t high = (uint32_t)UINT16_MAX << VEC_BF16_SHIFT;
    c = vec_fma((vec)((uvec)a & high), (vec)((uvec)b & high), c);
    return vec_fma((vec)((uvec)a << VEC_BF16_SHIFT), (vec)((uvec)b << VEC_BF16_SHIFT), c);
#endif
}

/* 0, 1, 2 and so on. */
VEC_INLINE ivec vec_lane_numbers(void)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ivec lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* Exchanges lanes 2i and 2i + 1. */
VEC_INLINE vec vec_swap_pairs(vec value)
{
    typedef uint64_t pairs __attribute__((vector_size(sizeof(vec))));
    return (vec)(((pairs)value << 32) | ((pairs)value >> 32));
}

VEC_INLINE float vec_sum(vec value)
{
    typedef float quad __attribute__((vector_size(VEC_QUAD * sizeof(float))));
    union {
        vec whole;
        quad quads[VEC_LANES / VEC_QUAD];
    } parts = {value};
    quad sum = parts.quads[0];
    VEC_UNROLL
    for (int i = 1; i < VEC_LANES / VEC_QUAD; i++)
        sum += parts.quads[i];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

/* Of lanes that are not NaN. */
VEC_INLINE float vec_greatest(vec value)
{
    float greatest = value[0];
    VEC_UNROLL
    for (int lane = 1; lane < VEC_LANES; lane++)
        greatest = value[lane] > greatest ? value[lane] : greatest;
    return greatest;
}

/* Turns VEC_LANES rows of four floats into four rows of VEC_LANES. */
VEC_INLINE void vec_transpose_quads(float *to, int64_t to_stride, const float *from, int64_t stride)
{
    vec rows[VEC_QUAD];
    VEC_UNROLL
    for (int i = 0; i < VEC_QUAD; i++)
        rows[i] = vec_load_quads(from + i * stride, VEC_QUAD * stride);
    vec even_low = vec_zip_low(rows[0], rows[2]);
    vec odd_low = vec_zip_low(rows[1], rows[3]);
    vec even_high = vec_zip_high(rows[0], rows[2]);
    vec odd_high = vec_zip_high(rows[1], rows[3]);
    vec_store(to, vec_zip_low(even_low, odd_low));
    vec_store(to + to_stride, vec_zip_high(even_low, odd_low));
    vec_store(to + 2 * to_stride, vec_zip_low(even_high, odd_high));
    vec_store(to + 3 * to_stride, vec_zip_high(even_high, odd_high));
}

#endif
