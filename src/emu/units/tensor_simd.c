/* HMMA, as measured on Ampere. It is not a chain of FMAs: in each step, eight exact products (four
 * of TF32) and the sum so far are aligned to their largest exponent, cut to 24 fraction bits, and
 * added, and the total is truncated to fp32.
 *
 * Lane 4g + t holds D's elements (g + 8h, 2t + e), in register 2h + e. For step s, word w of A's
 * row g + 8h is register 2s + h of lane 4g + w, and word w of B's column n is register s of lane 4n
 * + w. A word is two 16-bit elements, or one of TF32. */
#include "emu/units/floats.h"
#include "emu/units/rounding.h"

#include <float.h>

enum {
    KEPT_FRACTION_BITS = 24,
    LEAST_EXPONENT = 1 - FLOAT_BIAS,
    /* Stand-in exponents, give or take a real one, which fit in 16 bits when two are added. */
    EXPONENT_OF_ZERO = -4000,
    EXPONENT_OF_SPECIAL = 12000
};

#define TF32_BITS 0xffffe000U

/* One register of A or B, taken apart. */
struct factors {
    union row values[2];
    union row exponents; /* of both, in 16 bits each */
};

static int32_t exponent_of(uint32_t bits)
{
    int32_t field = (bits & FLOAT_EXPONENT) >> FLOAT_FRACTION_BITS;
    int32_t exponent = (field > 1 ? field : 1) - FLOAT_BIAS;
    exponent = choose_bits(mask_if(field == UINT8_MAX), EXPONENT_OF_SPECIAL, exponent);
    return choose_bits(mask_if(bits << 1 == 0), EXPONENT_OF_ZERO, exponent);
}

TEMPLATE void unpack(struct factors *factors, const union row *packed, enum isa_type type)
{
    bool is_tf32 = type == ISA_TYPE_TF32, is_bfloat = type == ISA_TYPE_BF16;
    FOR_LANES(l) {
        uint32_t word = packed->u[l];
        factors->values[0].u[l] =
            is_tf32 ? word & TF32_BITS : f32_bits(widen_half(word, is_bfloat));
        factors->values[1].u[l] = is_tf32 ? 0 : f32_bits(widen_half(word >> 16, is_bfloat));
    }
    if (is_tf32) {
        FOR_LANES(l)
            factors->exponents.u[l] = (exponent_of(factors->values[0].u[l]) & UINT16_MAX) |
                                      (uint32_t)EXPONENT_OF_ZERO << 16;
        return;
    }
    const int16_t infinity = is_bfloat ? BF16_INFINITY : F16_INFINITY;
    const int fraction_bits = __builtin_ctz(infinity), bias = (infinity >> fraction_bits) / 2;
    LANES_ARE_INDEPENDENT
    for (int i = 0; i < 2 * WARP_LANES; i++) {
        int16_t size = packed->halves[i] & HALF_NAN, field = size >> fraction_bits;
        int16_t exponent = (field > 1 ? field : 1) - bias;
        factors->exponents.halves[i] = exponent + (-(size == 0) & EXPONENT_OF_ZERO) +
                                       (-(size >= infinity) & EXPONENT_OF_SPECIAL);
    }
}

/* One element of one step, for any inputs. A double holds all of it exactly, and the host is
 * rounding toward zero. */
static float sum_exactly(float sum, const struct factors *a, int row, const struct factors *b,
                         int column)
{
    double terms[1 + 2 * QUAD] = {sum}, total = 0;
    int32_t top = exponent_of(f32_bits(sum));
    for (int k = 0; k < 2 * QUAD; k++) {
        int at_a = QUAD * row + k / 2, at_b = QUAD * column + k / 2, half = k % 2;
        terms[1 + k] = (double)a->values[half].f[at_a] * b->values[half].f[at_b];
        int32_t exponent =
            a->exponents.halves[2 * at_a + half] + b->exponents.halves[2 * at_b + half];
        top = exponent > top ? exponent : top;
    }
    if (top > 2 * FLOAT_BIAS || top < 2 * LEAST_EXPONENT) {
        for (size_t i = 0; i < COUNT_OF(terms); i++)
            total += terms[i];
        return f32_from_bits(result_bits((float)total));
    }
    double scale = double_from_bits((uint64_t)(DBL_MAX_EXP - 1 + KEPT_FRACTION_BITS - top)
                                    << (DBL_MANT_DIG - 1));
    for (size_t i = 0; i < COUNT_OF(terms); i++)
        total += (int32_t)(terms[i] * scale);
    return fabs(total / scale) >= 0x1p128 ? copysignf(INFINITY, (float)total)
                                          : (float)(total / scale);
}

static void step_exactly(union row *sums, const struct factors *a, const struct factors *b, int e,
                         int first, int end)
{
    for (int l = first; l < end; l++)
        sums->f[l] = sum_exactly(sums->f[l], a, l / QUAD, b, 2 * (l % QUAD) + e);
}

#ifdef SIMD_AVX2

/* Between these, floats hold every product that counts, and the scales too. */
enum {
    LEAST_QUICK_EXPONENT = -100,
    LARGEST_QUICK_EXPONENT = 120
};

/* Word w of the columns 2t + e, in lanes t and t + 4. */
struct columns {
    __m256 values[2][QUAD];
    __m256 exponents[QUAD];
};

static inline void gather_columns(__m256 words[QUAD], const union row *row, int e)
{
    __m256i quads[QUAD];
    for (int t = 0; t < QUAD; t++)
        quads[t] = _mm256_broadcastsi128_si256(*(const __m128i *)&row->u[QUAD * (2 * t + e)]);
    transpose_quads(quads);
    for (int w = 0; w < QUAD; w++)
        words[w] = (__m256)quads[w];
}

/* Word w of each lane's own row. */
static inline void spread_rows(__m256 words[QUAD], const float *lanes)
{
    __m256i quads = _mm256_castps_si256(_mm256_load_ps(lanes));
    words[0] = _mm256_castsi256_ps(_mm256_shuffle_epi32(quads, _MM_SHUFFLE(0, 0, 0, 0)));
    words[1] = _mm256_castsi256_ps(_mm256_shuffle_epi32(quads, _MM_SHUFFLE(1, 1, 1, 1)));
    words[2] = _mm256_castsi256_ps(_mm256_shuffle_epi32(quads, _MM_SHUFFLE(2, 2, 2, 2)));
    words[3] = _mm256_castsi256_ps(_mm256_shuffle_epi32(quads, _MM_SHUFFLE(3, 3, 3, 3)));
}

static inline __m256i top_product_exponent(const __m256 rows[QUAD], const __m256 columns[QUAD])
{
    __m256i top = _mm256_add_epi16((__m256i)rows[0], (__m256i)columns[0]);
    for (int w = 1; w < QUAD; w++)
        top = _mm256_max_epi16(top, _mm256_add_epi16((__m256i)rows[w], (__m256i)columns[w]));
    return _mm256_srai_epi32(_mm256_max_epi16(top, _mm256_slli_epi32(top, 16)), 16);
}

static inline __m256 two_to_the(__m256i exponent)
{
    __m256i field = _mm256_add_epi32(exponent, _mm256_set1_epi32(FLOAT_BIAS));
    return (__m256)_mm256_slli_epi32(field, FLOAT_FRACTION_BITS);
}

/* The exponent to align eight lanes to. False if one of them needs the exact path. */
static inline bool find_alignment(__m256i *alignment, __m256i of_products, __m256 sums)
{
    __m256i size = _mm256_slli_epi32((__m256i)sums, 1);
    __m256i of_sum = _mm256_sub_epi32(_mm256_srli_epi32(size, FLOAT_FRACTION_BITS + 1),
                                      _mm256_set1_epi32(FLOAT_BIAS));
    __m256i top = _mm256_max_epi32(of_products, of_sum);
    *alignment = _mm256_max_epi32(top, _mm256_set1_epi32(LEAST_QUICK_EXPONENT));
    __m256i odd = _mm256_cmpgt_epi32(*alignment, top) |
                  _mm256_cmpgt_epi32(top, _mm256_set1_epi32(LARGEST_QUICK_EXPONENT));
    if (__builtin_expect(_mm256_testz_si256(odd, odd), true))
        return true;
    __m256i all_zero = _mm256_cmpeq_epi32(size, _mm256_setzero_si256()) &
                       _mm256_cmpgt_epi32(_mm256_set1_epi32(2 * LEAST_EXPONENT), of_products);
    return _mm256_testc_si256(all_zero, odd);
}

/* The host is rounding toward zero, which truncates the total. */
TEMPLATE bool step_quickly(float *sums, const struct columns *rows, const struct columns *columns,
                           int halves)
{
    __m256 before = _mm256_load_ps(sums);
    __m256i alignment;
    if (!find_alignment(&alignment, top_product_exponent(rows->exponents, columns->exponents),
                        before))
        return false;
    __m256i unit = _mm256_sub_epi32(alignment, _mm256_set1_epi32(KEPT_FRACTION_BITS));
    __m256 scale = two_to_the(_mm256_sub_epi32(_mm256_setzero_si256(), unit));
    __m256i total = _mm256_cvttps_epi32(before * scale);
    for (int half = 0; half < halves; half++)
        for (int w = 0; w < QUAD; w++)
            total = _mm256_add_epi32(total, _mm256_cvttps_epi32(rows->values[half][w] *
                                                                columns->values[half][w] * scale));
    _mm256_store_ps(sums, _mm256_cvtepi32_ps(total) * two_to_the(unit));
    return true;
}

TEMPLATE void step(union row sums[4], const struct factors a[2], const struct factors *b,
                   int halves)
{
    struct columns columns[2], rows;
    for (int e = 0; e < 2; e++) {
        gather_columns(columns[e].exponents, &b->exponents, e);
        for (int half = 0; half < halves; half++)
            gather_columns(columns[e].values[half], &b->values[half], e);
    }
    for (int h = 0; h < 2; h++) {
        for (int l = 0; l < WARP_LANES; l += 8) {
            spread_rows(rows.exponents, &a[h].exponents.f[l]);
            for (int half = 0; half < halves; half++)
                spread_rows(rows.values[half], &a[h].values[half].f[l]);
            for (int e = 0; e < 2; e++)
                if (!step_quickly(&sums[2 * h + e].f[l], &rows, &columns[e], halves))
                    step_exactly(&sums[2 * h + e], &a[h], b, e, l, l + 8);
        }
    }
}

#else

static void step(union row sums[4], const struct factors a[2], const struct factors *b, int halves)
{
    (void)halves;
    for (int i = 0; i < 4; i++)
        step_exactly(&sums[i], &a[i / 2], b, i % 2, 0, WARP_LANES);
}

#endif

static void widen_sums(union row sums[4], const union row packed[2])
{
    for (int i = 0; i < 4; i++) {
        FOR_LANES(l)
            sums[i].f[l] = f16_to_f32(packed[i / 2].u[l] >> 16 * (i % 2));
    }
}

static void narrow_sums(union row packed[2], const union row sums[4])
{
    for (int h = 0; h < 2; h++) {
        FOR_LANES(l)
            packed[h].u[l] = (uint32_t)f16_from_f32(sums[2 * h].f[l]) |
                             (uint32_t)f16_from_f32(sums[2 * h + 1].f[l]) << 16;
    }
}

/* Sums in f16 are rounded to nearest, after each step. */
TEMPLATE void multiply_matrices(struct warp *warp, const struct op *op, union row *d,
                                const union row *a, const union row *b, const union row *c,
                                enum isa_type type)
{
    require_whole_warp(warp);
    warp->worker->counters.hmmas++;
    bool sums_are_halves = type == ISA_TYPE_F16 && op->modifiers.type == ISA_TYPE_F16;
    bool is_long =
        op->modifiers.shape == (type == ISA_TYPE_TF32 ? ISA_SHAPE_16X8X8 : ISA_SHAPE_16X8X16);
    union row sums[4], packed[2];
    if (sums_are_halves)
        widen_sums(sums, c);
    else
        copy_rows(sums, c, 4);
    round_as(ISA_ROUND_ZERO);
    for (int s = 0; s <= is_long; s++) {
        struct factors rows[2], columns;
        unpack(&rows[0], &a[2 * s], type);
        unpack(&rows[1], &a[2 * s + 1], type);
        unpack(&columns, &b[s], type);
        step(sums, rows, &columns, type == ISA_TYPE_TF32 ? 1 : 2);
        if (sums_are_halves) {
            narrow_sums(packed, sums);
            widen_sums(sums, packed);
        }
    }
    round_as(ISA_ROUND_NEAREST);
    if (sums_are_halves)
        copy_rows(d, packed, 2);
    else
        copy_rows(d, sums, 4);
}

#define DEFINE_HMMA(name, type)                                                                    \
    static HANDLER(multiply_##name)                                                                \
    {                                                                                              \
        multiply_matrices(warp, op, d, a, b, c, type);                                             \
    }                                                                                              \
    static bool is_##name(const struct isa_instruction *instruction)                               \
    {                                                                                              \
        return instruction->modifiers.source_type == (type);                                       \
    }
DEFINE_HMMA(bf16, ISA_TYPE_BF16)
DEFINE_HMMA(f16, ISA_TYPE_F16)
DEFINE_HMMA(tf32, ISA_TYPE_TF32)

const struct unit VARIANT(tensor_units)[] = {
    {ISA_HMMA, multiply_bf16, .fits = is_bf16},
    {ISA_HMMA, multiply_f16, .fits = is_f16},
    {ISA_HMMA, multiply_tf32, .fits = is_tf32},
    {0},
};
