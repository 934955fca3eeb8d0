/* Moving data between memory, where each lane's bytes lie together, and rows, where each word's
 * lanes do. */
#ifndef EMU_UNITS_PARCEL_H
#define EMU_UNITS_PARCEL_H

#include "emu/units/address.h"

enum {
    WIDEST_BYTES = WIDEST_OPERAND * WORD_BYTES
};

/* The lanes' bytes, one lane after another. */
union parcel {
    _Alignas(union row) uint32_t words[WIDEST_OPERAND * WARP_LANES];
    uint16_t halves[2 * WIDEST_OPERAND * WARP_LANES];
    uint8_t bytes[WIDEST_BYTES * WARP_LANES];
};

TEMPLATE bool is_contiguous(const struct span *span, uint32_t bytes)
{
    uint32_t strays = 0, first = span->offsets.u[0];
    if (span->lanes != ALL_LANES ||
        span->offsets.u[WARP_LANES - 1] != first + (WARP_LANES - 1) * bytes)
        return false;
    for (int l = 0; l < WARP_LANES; l++)
        strays |= span->offsets.u[l] ^ (first + l * bytes);
    return !strays;
}

/* Copies 1, 2, 4, 8 or 16 bytes. */
TEMPLATE void copy_lane(void *target, const void *source, uint32_t bytes, uint32_t flip)
{
    if (bytes > sizeof(uint64_t)) {
        uint32_t words __attribute__((vector_size(WIDEST_BYTES)));
        memcpy(&words, source, sizeof words);
        words ^= flip;
        memcpy(target, &words, sizeof words);
        return;
    }
    uint64_t bits = 0;
    size_t size = bytes < sizeof bits ? bytes : sizeof bits;
    memcpy(&bits, source, size);
    bits ^= (int32_t)flip;
    memcpy(target, &bits, size);
}

TEMPLATE void copy_run(void *target, const void *source, uint32_t bytes, uint32_t flip)
{
    LANES_ARE_INDEPENDENT
    for (uint32_t at = 0; at < bytes; at += WORD_BYTES) {
        uint32_t word;
        memcpy(&word, (const uint8_t *)source + at, sizeof word);
        word ^= flip;
        memcpy((uint8_t *)target + at, &word, sizeof word);
    }
}

TEMPLATE void parcel_fetch(union parcel *parcel, const struct span *span, uint32_t bytes)
{
    const uint8_t *base = span->base;
    uint32_t flip = span->flip;
    if (is_contiguous(span, bytes)) {
        copy_run(parcel, base + span->offsets.u[0], bytes * WARP_LANES, flip);
        return;
    }
    for (int l = 0; l < WARP_LANES; l++)
        copy_lane(&parcel->bytes[l * bytes], base + span->offsets.u[l], bytes, flip);
}

TEMPLATE void parcel_deliver(const struct span *span, const union parcel *parcel, uint32_t bytes)
{
    uint8_t *base = span->base;
    uint32_t flip = span->flip;
    if (is_contiguous(span, bytes)) {
        copy_run(base + span->offsets.u[0], parcel, bytes * WARP_LANES, flip);
        return;
    }
    if (bytes == WORD_BYTES) { /* blocks on different threads may raise one flag */
        FOR_EACH_BIT(l, span->lanes)
            __atomic_store_n((uint32_t *)(base + span->offsets.u[l]), parcel->words[l] ^ flip,
                             __ATOMIC_RELAXED);
        return;
    }
    FOR_EACH_BIT(l, span->lanes)
        copy_lane(base + span->offsets.u[l], &parcel->bytes[l * bytes], bytes, flip);
}

TEMPLATE void parcel_unpack(union row *rows, const union parcel *parcel, uint32_t bytes,
                            bool is_signed)
{
    if (bytes < WORD_BYTES) {
        uint32_t sign = is_signed ? 1U << (8 * bytes - 1) : 0;
        FOR_LANES(l)
            rows->u[l] = ((bytes == 1 ? parcel->bytes[l] : parcel->halves[l]) ^ sign) - sign;
        return;
    }
    const int words = bytes / WORD_BYTES;
    FOR_LANES(l)
        for (int word = 0; word < words; word++)
            rows[word].u[l] = parcel->words[l * words + word];
}

TEMPLATE void parcel_pack(union parcel *parcel, const union row *rows, uint32_t bytes)
{
    const int words = bytes / WORD_BYTES;
#ifdef SIMD_AVX2
    for (int l = 0; bytes == WIDEST_BYTES && l < WARP_LANES; l += 8) {
        __m256i quads[QUAD];
        for (int i = 0; i < QUAD; i++)
            quads[i] = *(const __m256i *)&rows[i].u[l];
        transpose_quads(quads);
        __m256i *pairs = (__m256i *)&parcel->words[l * words];
        for (int i = 0; i < 2; i++) {
            pairs[i] = _mm256_permute2x128_si256(quads[2 * i], quads[2 * i + 1], BOTH_LOW_HALVES);
            pairs[2 + i] =
                _mm256_permute2x128_si256(quads[2 * i], quads[2 * i + 1], BOTH_HIGH_HALVES);
        }
    }
    if (bytes == WIDEST_BYTES)
        return;
#endif
    FOR_LANES(l) {
        if (bytes == 1)
            parcel->bytes[l] = rows->u[l];
        if (bytes == 2)
            parcel->halves[l] = rows->u[l];
        for (int word = 0; word < words; word++)
            parcel->words[l * words + word] = rows[word].u[l];
    }
}

#ifdef SIMD_AVX2
static inline __m256i load_halves(const uint8_t *base, uint32_t low, uint32_t high)
{
    return _mm256_loadu2_m128i((const __m128i *)(base + high), (const __m128i *)(base + low));
}
#endif

TEMPLATE void load_rows(union row *rows, const struct span *span, uint32_t bytes, bool is_signed)
{
#ifdef SIMD_AVX2
    const uint8_t *base = span->base;
    const __m256i flip = _mm256_set1_epi32(span->flip);
    for (int l = 0; bytes == WIDEST_BYTES && l < WARP_LANES; l += 8) {
        __m256i quads[QUAD];
        for (int i = 0; i < QUAD; i++)
            quads[i] = load_halves(base, span->offsets.u[l + i], span->offsets.u[l + QUAD + i]);
        transpose_quads(quads);
        for (int i = 0; i < QUAD; i++)
            *(__m256i *)&rows[i].u[l] = quads[i] ^ flip;
    }
    if (bytes == WIDEST_BYTES)
        return;
#endif
    union parcel parcel;
    parcel_fetch(&parcel, span, bytes);
    parcel_unpack(rows, &parcel, bytes, is_signed);
}

#endif
