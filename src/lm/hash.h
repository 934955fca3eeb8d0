/* Quick hashes, for tables, shuffles and fingerprints. None resists an adversary. */
#ifndef LM_HASH_H
#define LM_HASH_H

#include <stdint.h>
#include <string.h>

/* Folds a value into a hash, with SplitMix64's mixer. */
static inline uint64_t lm_hash(uint64_t hash, uint64_t value)
{
    uint64_t bits = (hash ^ value) + 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

static inline uint64_t lm_hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    hash = lm_hash(hash, size);
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < sizeof word ? size - at : sizeof word);
        hash = lm_hash(hash, word);
    }
    return hash;
}

#endif
