/* The tags of a cache of sectored lines, which evicts the least recently used of a set. */
#ifndef EMU_MODEL_CACHE_H
#define EMU_MODEL_CACHE_H

#include "base/memory.h"
#include "emu/model/card.h"

enum {
    CACHE_WAYS = 8
};

struct cache_line {
    uint64_t number;
    uint64_t used;        /* zero if it is empty */
    int64_t ready;        /* when the latest of its sectors arrives */
    uint8_t valid, dirty; /* masks of sectors */
};

struct cache {
    struct cache_line *lines;
    uint64_t sets, uses;
};

/* All that a hash may use of a line's number, or a time would depend on how many allocations the
 * program had made before. */
static inline uint64_t line_in_slot(uint64_t number)
{
    return number % ((UINT64_C(1) << SLOT_SHIFT) / LINE_BYTES);
}

/* False if memory ran out. */
static inline bool cache_create(struct cache *cache, int64_t lines)
{
    *cache = (struct cache){.sets = lines > CACHE_WAYS ? lines / CACHE_WAYS : 1};
    cache->lines = MEMORY_NEW(struct cache_line, cache->sets * CACHE_WAYS);
    return cache->lines != NULL;
}

/* A line that was not there comes with no valid sector. Sets are chosen by a hash, as on a card, so
 * that no stride falls in one of them. */
static inline struct cache_line *cache_use(struct cache *cache, uint64_t number)
{
    uint64_t hash = line_in_slot(number) * UINT64_C(0xd6e8feb86659fd93);
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 32;
    struct cache_line *set = &cache->lines[(hash * cache->sets >> 32) * CACHE_WAYS], *oldest = set;
    for (struct cache_line *line = set; line < set + CACHE_WAYS; line++) {
        if (line->number == number && line->used) {
            line->used = ++cache->uses;
            return line;
        }
        oldest = line->used < oldest->used ? line : oldest;
    }
    *oldest = (struct cache_line){.number = number, .used = ++cache->uses};
    return oldest;
}

#endif
