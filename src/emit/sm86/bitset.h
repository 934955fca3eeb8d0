/* Sets of small numbers, as arrays of words. */
#ifndef EMIT_SM86_BITSET_H
#define EMIT_SM86_BITSET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BITSET_WORDS(members) (((members) + 63) / 64)

static inline bool bitset_has(const uint64_t *set, size_t member)
{
    return (set[member / 64] >> (member % 64)) & 1;
}

static inline void bitset_add(uint64_t *set, size_t member)
{
    set[member / 64] |= UINT64_C(1) << (member % 64);
}

static inline void bitset_remove(uint64_t *set, size_t member)
{
    set[member / 64] &= ~(UINT64_C(1) << (member % 64));
}

/* Returns whether the set grew. */
static inline bool bitset_unite(uint64_t *set, const uint64_t *other, size_t words)
{
    uint64_t added = 0;
    for (size_t i = 0; i < words; i++) {
        added |= other[i] & ~set[i];
        set[i] |= other[i];
    }
    return added != 0;
}

/* The least member from `from` up, or SIZE_MAX. */
static inline size_t bitset_next(const uint64_t *set, size_t words, size_t from)
{
    for (size_t i = from / 64; i < words; i++) {
        uint64_t word = i == from / 64 ? set[i] & (UINT64_MAX << (from % 64)) : set[i];
        if (word)
            return 64 * i + __builtin_ctzll(word);
    }
    return SIZE_MAX;
}

/* The part of the range [start, end) that lies in one word. */
static inline uint64_t bitset_range_word(size_t word, size_t start, size_t end)
{
    uint64_t from_start = word == start / 64 ? UINT64_MAX << (start % 64) : UINT64_MAX;
    return word == (end - 1) / 64 ? from_start & (UINT64_MAX >> (63 - (end - 1) % 64)) : from_start;
}

#endif
