/* Counting what an access costs: sectors of global memory, and passes through shared memory. */
#ifndef EMU_UNITS_TRAFFIC_H
#define EMU_UNITS_TRAFFIC_H

#include "emu/units/address.h"

enum {
    SECTOR_SHIFT = 5,
    BANKS = 32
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

TEMPLATE uint32_t count_phases(uint32_t lanes, int phase_lanes)
{
    uint32_t phases = 0;
    for (int first = 0; first < WARP_LANES; first += phase_lanes)
        phases += (lanes >> first & ALL_LANES >> (WARP_LANES - phase_lanes)) != 0;
    return phases;
}

/* A wide access goes in phases of 16 or 8 lanes. A pass serves one word of each bank, to all the
 * lanes of its phase that want it. */
TEMPLATE void count_shared(struct warp *warp, const struct span *span, uint32_t bytes)
{
    const uint32_t width = bytes < WORD_BYTES ? WORD_BYTES : bytes;
    const uint32_t phase_lanes = BANKS * WORD_BYTES / width;
    uint32_t lanes = span->lanes, taken = 0;
    union row words, slots, served;
    FOR_LANES(l) {
        words.u[l] = span->offsets.u[l] / width;
        slots.u[l] = choose_bits(phase_lanes - 1, words.u[l], l);
    }
    for (int l = 0; l < WARP_LANES; l++)
        taken |= lane_mask(lanes, l) & 1U << slots.u[l];
    uint32_t least = count_phases(lanes, phase_lanes), passes = 0;
    if (count_lanes(taken) == count_lanes(lanes)) {
        warp->worker->counters.shared_passes += least;
        return;
    }
    for (; lanes; lanes &= ~lanes_of(&served)) {
        uint32_t winners[BANKS] = {0};
        FOR_EACH_BIT(l, lanes)
            winners[slots.u[l]] = words.u[l];
        for (int l = 0; l < WARP_LANES; l++)
            served.u[l] = mask_if(winners[slots.u[l]] == words.u[l]);
        passes += count_phases(lanes, phase_lanes);
    }
    warp->worker->counters.shared_passes += passes;
    warp->worker->counters.bank_conflicts += passes - least;
}

#endif
