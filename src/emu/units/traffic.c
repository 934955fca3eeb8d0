/* Working out a new pattern of access to shared memory. */
#include "emu/units/traffic.h"

enum {
    BANKS = 32
};

/* Of these lanes, the first at each different `offset / unit`. */
static uint32_t distinct_lanes(const struct pattern *pattern, uint32_t lanes, uint32_t unit)
{
    uint32_t firsts = 0, place_bits = ~(unit - 1);
    while (lanes) {
        uint32_t place = pattern->offsets.u[first_lane(lanes)] & place_bits, same = 0;
        for (int l = 0; l < WARP_LANES; l++)
            same |= mask_if((pattern->offsets.u[l] & place_bits) == place) & lane_bit(l);
        firsts |= 1U << first_lane(lanes);
        lanes &= ~same;
    }
    return firsts;
}

/* A pass serves one word of each bank, to all the lanes of its phase that want it. */
static uint32_t passes_in_phases(const struct pattern *pattern, uint32_t width,
                                 uint32_t phase_lanes, uint32_t *conflicts)
{
    uint32_t total = *conflicts = 0;
    for (uint32_t first = 0; first < WARP_LANES; first += phase_lanes) {
        uint32_t lanes = pattern->lanes & ALL_LANES >> (WARP_LANES - phase_lanes) << first;
        uint8_t words[BANKS] = {0}, passes = 0;
        FOR_EACH_BIT(l, distinct_lanes(pattern, lanes, width)) {
            uint8_t depth = ++words[pattern->offsets.u[l] / WORD_BYTES % BANKS];
            passes = depth > passes ? depth : passes;
        }
        total += passes;
        *conflicts += passes - (passes > 0);
    }
    return total;
}

/* Whether each lane has the address of the lane whose number differs in this bit. */
static bool pairs_up(const struct pattern *pattern, uint32_t bit)
{
    FOR_EACH_BIT(l, pattern->lanes)
        if (pattern->lanes >> (l ^ bit) & 1 && pattern->offsets.u[l] != pattern->offsets.u[l ^ bit])
            return false;
    return true;
}

/* A wide access goes in phases of 16 or 8 lanes. */
void pattern_study(struct pattern *pattern)
{
    uint32_t width = pattern->bytes < WORD_BYTES ? WORD_BYTES : pattern->bytes;
    uint32_t phase_lanes = BANKS * WORD_BYTES / width, unused;
    pattern->passes = passes_in_phases(pattern, width, phase_lanes, &pattern->conflicts);
    pattern->merged_passes = pattern->passes;
    if (width > WORD_BYTES && (pairs_up(pattern, 1) || pairs_up(pattern, 2)))
        pattern->merged_passes = passes_in_phases(pattern, width, 2 * phase_lanes, &unused);
    pattern->distinct = 0;
    FOR_EACH_BIT(l, distinct_lanes(pattern, pattern->lanes, pattern->bytes))
        pattern->first_lanes[pattern->distinct++] = l;
}
