/* All that differs between instruction sets. Include vector.h, not this.
 *
 * A quad is four neighbouring lanes, the unit within which every set can shuffle cheaply.
 *   vec_fma(a, b, c)           a * b + c, fused if the set can
 *   vec_max, vec_min(a, b)     b if either is NaN
 *   vec_zip_low, _high(a, b)   a0 b0 a1 b1, or a2 b2 a3 b3, in each quad
 *   vec_load_quads(p, stride)  quad i from p + i * stride
 *   vec_widen, vec_narrow      between 16-bit values in memory and the low halves of lanes
 *   vec_load_f16, vec_round_to_f16   the same, converting to nearest even */
#ifndef RUNTIME_CPU_VECTOR_SETS_H
#define RUNTIME_CPU_VECTOR_SETS_H

#include "base/numbers.h"

#include <math.h>

#if defined(SIMD_AVX512)
#define VEC_LANES 16
#define VEC_REGISTERS 32
#define VEC_X86(name) _mm512_##name
#elif defined(SIMD_AVX2)
#define VEC_LANES 8
#define VEC_REGISTERS 16
#define VEC_X86(name) _mm256_##name
#else
#define VEC_LANES 4
#define VEC_REGISTERS 16
#endif

#define VEC_INLINE static inline __attribute__((always_inline))

/* C's operators work on these lane by lane, and a comparison gives an ivec of 0 and -1. */
typedef float vec __attribute__((vector_size(VEC_LANES * sizeof(float))));
typedef int32_t ivec __attribute__((vector_size(sizeof(vec))));
typedef uint32_t uvec __attribute__((vector_size(sizeof(vec))));

VEC_INLINE vec vec_select(ivec mask, vec chosen, vec otherwise)
{
    return (vec)((mask & (ivec)chosen) | (~mask & (ivec)otherwise));
}

#ifdef VEC_X86

#include <immintrin.h>

#define vec_splat VEC_X86(set1_ps)
#define vec_fma VEC_X86(fmadd_ps)
#define vec_max VEC_X86(max_ps)
#define vec_min VEC_X86(min_ps)
#define vec_sqrt VEC_X86(sqrt_ps)
#define vec_zip_low VEC_X86(unpacklo_ps)
#define vec_zip_high VEC_X86(unpackhi_ps)

#endif

#if defined(SIMD_AVX512)

VEC_INLINE vec vec_load_quads(const float *from, int64_t stride)
{
    __m512 quads = _mm512_castps128_ps512(_mm_loadu_ps(from));
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(from + stride), 1);
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(from + 2 * stride), 2);
    return _mm512_insertf32x4(quads, _mm_loadu_ps(from + 3 * stride), 3);
}

VEC_INLINE uvec vec_widen(const void *from)
{
    return (uvec)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
}

VEC_INLINE void vec_narrow(void *to, uvec lanes)
{
    _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)lanes));
}

VEC_INLINE vec vec_load_f16(const void *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

VEC_INLINE void vec_round_to_f16(void *to, vec value)
{
    _mm256_storeu_si256(to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

#elif defined(SIMD_AVX2)

VEC_INLINE vec vec_load_quads(const float *from, int64_t stride)
{
    __m256 first = _mm256_castps128_ps256(_mm_loadu_ps(from));
    return _mm256_insertf128_ps(first, _mm_loadu_ps(from + stride), 1);
}

VEC_INLINE uvec vec_widen(const void *from)
{
    return (uvec)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

VEC_INLINE void vec_narrow(void *to, uvec lanes)
{
    __m128i low = _mm256_castsi256_si128((__m256i)lanes);
    _mm_storeu_si128(to, _mm_packus_epi32(low, _mm256_extracti128_si256((__m256i)lanes, 1)));
}

VEC_INLINE vec vec_load_f16(const void *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

VEC_INLINE void vec_round_to_f16(void *to, vec value)
{
    _mm_storeu_si128(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

#else

typedef uint16_t vec_halves __attribute__((vector_size(sizeof(vec) / 2)));

VEC_INLINE vec vec_splat(float value)
{
    return (vec){value, value, value, value};
}

VEC_INLINE vec vec_fma(vec a, vec b, vec c)
{
#if defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA)
    for (int lane = 0; lane < VEC_LANES; lane++)
        c[lane] = fmaf(a[lane], b[lane], c[lane]);
    return c;
#else
    return a * b + c;
#endif
}

VEC_INLINE vec vec_max(vec a, vec b)
{
    return vec_select(a > b, a, b);
}

VEC_INLINE vec vec_min(vec a, vec b)
{
    return vec_select(a < b, a, b);
}

VEC_INLINE vec vec_sqrt(vec a)
{
    return (vec){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

VEC_INLINE vec vec_zip_low(vec a, vec b)
{
    return (vec){a[0], b[0], a[1], b[1]};
}

VEC_INLINE vec vec_zip_high(vec a, vec b)
{
    return (vec){a[2], b[2], a[3], b[3]};
}

VEC_INLINE vec vec_load_quads(const float *from, int64_t stride)
{
    (void)stride;
    return (vec){from[0], from[1], from[2], from[3]};
}

VEC_INLINE uvec vec_widen(const void *from)
{
    vec_halves halves;
    memcpy(&halves, from, sizeof halves);
    return __builtin_convertvector(halves, uvec);
}

VEC_INLINE void vec_narrow(void *to, uvec lanes)
{
    vec_halves halves = __builtin_convertvector(lanes, vec_halves);
    memcpy(to, &halves, sizeof halves);
}

/* These two are long, and so not inlined. */
static __attribute__((noinline, unused)) vec vec_load_f16(const void *from)
{
    const uint16_t *bits = from;
    return (vec){f16_to_f32(bits[0]), f16_to_f32(bits[1]), f16_to_f32(bits[2]),
                 f16_to_f32(bits[3])};
}

static __attribute__((noinline, unused)) void vec_round_to_f16(void *to, vec value)
{
    for (int lane = 0; lane < VEC_LANES; lane++)
        ((uint16_t *)to)[lane] = f16_from_f32(value[lane]);
}

#endif

#endif
