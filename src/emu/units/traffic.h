/* Counting what an access costs: sectors of global memory, and passes through shared memory. */
#ifndef EMU_UNITS_TRAFFIC_H
#define EMU_UNITS_TRAFFIC_H

#include "emu/units/address.h"

enum {
    SECTOR_SHIFT = 5
};

static inline uint32_t count_sectors(const struct span *span)
{
    uint32_t sectors[WARP_LANES + 1], skew = span->skew, lanes = span->lanes;
    union row rises, falls;
    FOR_LANES(l)
        sectors[l] = (span->offsets.u[l] + skew) >> SECTOR_SHIFT;
    sectors[WARP_LANES] = 0;
    FOR_LANES(l) {
        rises.i[l] = sectors[l] - sectors[l + 1];
        falls.i[l] = sectors[l + 1] - sectors[l];
    }
    /* In a run of lanes whose addresses never fall, each rise is a new sector. */
    uint32_t pairs = lanes & lanes >> 1;
    if (count_lanes(pairs) + 1 == count_lanes(lanes) && !(lanes_of(&falls) & pairs))
        return 1 + count_lanes(lanes_of(&rises) & pairs);
    uint32_t count = 0;
    for (; lanes; count++) {
        union row same;
        uint32_t sector = sectors[first_lane(lanes)];
        FOR_LANES(l)
            same.u[l] = mask_if(sectors[l] == sector);
        lanes &= ~lanes_of(&same);
    }
    return count;
}

static inline void count_global(struct warp *warp, const struct span *span, uint32_t bytes,
                                bool is_store)
{
    sm86emu_counters *counters = &warp->worker->counters;
    *(is_store ? &counters->global_store_sectors : &counters->global_load_sectors) +=
        count_sectors(span);
    *(is_store ? &counters->global_store_bytes : &counters->global_load_bytes) +=
        bytes * count_lanes(span->lanes);
}

/* Fills in the rest of a pattern from its offsets, lanes and bytes. */
void pattern_study(struct pattern *pattern);

/* Counts the access, and gives its pattern. */
static inline const struct pattern *count_shared(struct warp *warp, const struct span *span,
                                                 uint32_t bytes)
{
    const uint32_t golden = 0x9e3779b1;
    uint32_t origin = span->offsets.u[0] / WORD_BYTES * WORD_BYTES, hash = 0, differences = 0;
    for (int l = 1; l < WARP_LANES; l *= 2)
        hash = (hash + span->offsets.u[l] - origin) * golden;
    hash = (hash + span->lanes + bytes) * golden;
    struct pattern *pattern = &warp->worker->patterns[hash >> (32 - PATTERN_HASH_BITS)];
    for (int l = 0; l < WARP_LANES; l++)
        differences |= pattern->offsets.u[l] ^ (span->offsets.u[l] - origin);
    if (__builtin_expect(differences || pattern->lanes != span->lanes || pattern->bytes != bytes,
                         0)) {
        FOR_LANES(l)
            pattern->offsets.u[l] = span->offsets.u[l] - origin;
        pattern->lanes = span->lanes;
        pattern->bytes = bytes;
        pattern_study(pattern);
    }
    warp->worker->counters.shared_passes += pattern->passes;
    warp->worker->counters.bank_conflicts += pattern->conflicts;
    return pattern;
}

#endif
