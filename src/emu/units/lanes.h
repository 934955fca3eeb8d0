/* Working on the 32 lanes of a row, and on predicates, which are masks of lanes. */
#ifndef EMU_UNITS_LANES_H
#define EMU_UNITS_LANES_H

#include "emu/units/unit.h"

#include <string.h>

#ifdef SIMD_AVX2
#include <immintrin.h>
#endif

/* A lane may touch only its own elements of the rows that the loop writes. */
#ifdef __clang__
#define LANES_ARE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define LANES_ARE_INDEPENDENT _Pragma("GCC ivdep")
#endif
#define FOR_LANES(lane) LANES_ARE_INDEPENDENT for (int(lane) = 0; (lane) < WARP_LANES; (lane)++)

enum {
    QUAD = 4 /* lanes that hold one row of a matrix between them */
};

/* For a function that is written once and specialised by its constant arguments. */
#define TEMPLATE static inline __attribute__((always_inline))

static inline uint32_t mask_if(bool condition)
{
    return 0U - condition;
}

static inline uint32_t choose_bits(uint32_t mask, uint32_t if_set, uint32_t if_clear)
{
    return (if_set & mask) | (if_clear & ~mask);
}

/* 1 << lane, from a table, since not every processor shifts vectors by differing counts. */
static inline uint32_t lane_bit(int lane)
{
#define FOUR_BITS(first) 1U << (first), 2U << (first), 4U << (first), 8U << (first)
    static const union row bits = {{FOUR_BITS(0), FOUR_BITS(4), FOUR_BITS(8), FOUR_BITS(12),
                                    FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)}};
#undef FOUR_BITS
    return bits.u[lane];
}

/* All ones in a lane that is in `lanes`. */
static inline uint32_t lane_mask(uint32_t lanes, int lane)
{
    return mask_if((lanes & lane_bit(lane)) == lane_bit(lane));
}

/* The lanes whose top bit is set. */
static inline uint32_t lanes_of(const union row *row)
{
    uint32_t lanes = 0;
#ifdef SIMD_AVX2
    for (int lane = 0; lane < WARP_LANES; lane += 8)
        lanes |= (uint32_t)_mm256_movemask_ps(_mm256_load_ps(&row->f[lane])) << lane;
#else
    for (int lane = 0; lane < WARP_LANES; lane++)
        lanes |= (row->u[lane] >> 31) << lane;
#endif
    return lanes;
}

static inline void broadcast(union row *row, uint32_t value)
{
    FOR_LANES(l)
        row->u[l] = value;
}

/* The compiler's own copy of a row goes in pieces too narrow for a vector load to pick up. */
static inline void copy_rows(union row *target, const union row *source, int count)
{
    for (int row = 0; row < count; row++) {
        FOR_LANES(l)
            target[row].u[l] = source[row].u[l];
    }
}

static inline void merge_rows(union row *target, const union row *source, int count, uint32_t lanes)
{
    for (int row = 0; row < count; row++) {
        FOR_LANES(l)
            target[row].u[l] = choose_bits(lane_mask(lanes, l), source[row].u[l], target[row].u[l]);
    }
}

#ifdef SIMD_AVX2
enum {
    BOTH_LOW_HALVES = 0x20,
    BOTH_HIGH_HALVES = 0x31,
    ODD_ELEMENTS = 0xaa,
    HIGH_HALF = 0xf0
};

/* Transposes the 4 x 4 words in the low halves, and those in the high halves. */
static inline void transpose_quads(__m256i quads[QUAD])
{
    __m256i low01 = _mm256_unpacklo_epi32(quads[0], quads[1]);
    __m256i low23 = _mm256_unpacklo_epi32(quads[2], quads[3]);
    __m256i high01 = _mm256_unpackhi_epi32(quads[0], quads[1]);
    __m256i high23 = _mm256_unpackhi_epi32(quads[2], quads[3]);
    quads[0] = _mm256_unpacklo_epi64(low01, low23);
    quads[1] = _mm256_unpackhi_epi64(low01, low23);
    quads[2] = _mm256_unpacklo_epi64(high01, high23);
    quads[3] = _mm256_unpackhi_epi64(high01, high23);
}
#endif

static inline uint64_t pair_at(const union row *rows, int lane)
{
    return rows[0].u[lane] | (uint64_t)rows[1].u[lane] << 32;
}

static inline void set_pair(union row *rows, int lane, uint64_t value)
{
    rows[0].u[lane] = (uint32_t)value;
    rows[1].u[lane] = value >> 32;
}

static inline uint32_t predicate(const struct warp *warp, struct predicate_source source)
{
    return warp->predicates[source.index] ^ (uint32_t)(int32_t)source.flip;
}

/* A uniform predicate is set whole, from a lane that is running. */
static inline void set_predicate(struct warp *warp, unsigned index, uint32_t lanes)
{
    if (index >= PREDICATE_UNIFORMS)
        warp->predicates[index] = mask_if(lanes & warp->lanes);
    else
        warp->predicates[index] = choose_bits(warp->lanes, lanes, warp->predicates[index]);
}

static inline uint32_t combined(const struct warp *warp, const struct op *op, uint32_t passed)
{
    uint32_t other = predicate(warp, op->pp);
    if (op->modifiers.combine == ISA_COMBINE_AND)
        return passed & other;
    return op->modifiers.combine == ISA_COMBINE_OR ? passed | other : passed ^ other;
}

/* How two operands compare. A lane that is in none of these is unordered. */
struct ordering {
    uint32_t less, equal, greater;
};

static inline uint32_t lanes_passing(struct ordering order, unsigned compare)
{
    return (order.less & mask_if(compare & ISA_COMPARE_LT)) |
           (order.equal & mask_if(compare & ISA_COMPARE_EQ)) |
           (order.greater & mask_if(compare & ISA_COMPARE_GT)) |
           (~(order.less | order.equal | order.greater) & mask_if(compare & ISA_COMPARE_NAN));
}

/* pu gets the outcome of a comparison, and pv its opposite. */
static inline void set_compared(struct warp *warp, const struct op *op, uint32_t passed)
{
    uint32_t first = combined(warp, op, passed), second = combined(warp, op, ~passed);
    set_predicate(warp, op->pu, first);
    set_predicate(warp, op->pv, second);
}

static inline void require_whole_warp(struct warp *warp)
{
    if (warp->lanes != ALL_LANES)
        warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
                  "a partial warp reaches this warp-wide instruction: only lanes 0x%08x",
                  warp->lanes);
}

#endif
