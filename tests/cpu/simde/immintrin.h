/* Stands in for the compiler's header, so that the AVX-512 kernels build on SIMDe's portable
 * intrinsics and run on a processor that lacks them. */
#ifndef CPU_SIMDE_IMMINTRIN_H
#define CPU_SIMDE_IMMINTRIN_H

#pragma GCC system_header

#include_next <immintrin.h>

#include <simde/x86/avx512/setzero.h> /* which insert.h needs, but does not include */

#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/insert.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/sqrt.h>
#include <simde/x86/avx512/unpackhi.h>
#include <simde/x86/avx512/unpacklo.h>

#undef _mm512_insertf32x4
#define _mm512_castps128_ps512 simde_mm512_castps128_ps512
#define _mm512_fmadd_ps simde_mm512_fmadd_ps
#define _mm512_insertf32x4 simde_mm512_insertf32x4
#define _mm512_max_ps simde_mm512_max_ps
#define _mm512_min_ps simde_mm512_min_ps
#define _mm512_set1_ps simde_mm512_set1_ps
#define _mm512_sqrt_ps simde_mm512_sqrt_ps
#define _mm512_unpackhi_ps simde_mm512_unpackhi_ps
#define _mm512_unpacklo_ps simde_mm512_unpacklo_ps

/* SIMDe 0.7 lacks these two, which zero-extend and truncate each lane. */
#define _mm512_cvtepu16_epi32(halves) __builtin_convertvector((__v16hu)(halves), __v16su)
#define _mm512_cvtepi32_epi16(lanes) ((__m256i) __builtin_convertvector((__v16su)(lanes), __v16hu))

/* It lacks these too, so they are made of two conversions of half the width. */
#define _mm512_cvtph_ps simde_stand_in_cvtph_ps
#define _mm512_cvtps_ph(lanes, rounding)                                                           \
    _mm256_set_m128i(_mm256_cvtps_ph(simde__m512_to_private(lanes).m256[1], rounding),             \
                     _mm256_cvtps_ph(simde__m512_to_private(lanes).m256[0], rounding))

static inline __m512 simde_stand_in_cvtph_ps(__m256i halves)
{
    simde__m512_private lanes;
    lanes.m256[0] = _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 0));
    lanes.m256[1] = _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1));
    return simde__m512_from_private(lanes);
}

#endif
