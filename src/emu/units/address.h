/* From an instruction's address operand to host memory, with the checks of bounds and alignment. */
#ifndef EMU_UNITS_ADDRESS_H
#define EMU_UNITS_ADDRESS_H

#include "emu/units/lanes.h"

enum space {
    SPACE_GLOBAL,
    SPACE_SHARED,
    SPACE_LOCAL
};

/* Lanes whose accesses lie in one piece of host memory. The other lanes repeat the offset of the
 * first, so that loops need not test which lanes take part. */
struct span {
    union row offsets;
    uint8_t *base;
    uint32_t lanes;
    uint32_t flip;
    uint32_t skew; /* the device's address of `base`, in its low bits */
    enum space space;
};

/* A 64-bit address in each lane. */
struct addresses {
    const union row *low, *high;
    uint64_t displacement;
    bool is_generic;
};

_Noreturn void fail_misaligned(struct warp *warp, int lane, uint64_t address, uint32_t bytes);
_Noreturn void fail_global_bounds(struct warp *warp, int lane, uint64_t address, uint32_t bytes);
_Noreturn void fail_window_bounds(struct warp *warp, int lane, enum space space, uint32_t offset,
                                  uint32_t bytes);
_Noreturn void fail_descriptor(struct warp *warp);

static inline uint64_t displacement_of(const struct warp *warp, const struct displacement *how)
{
    const union row *uniform = &warp->rows[how->uniform_row];
    return (how->uniform_is_pair ? pair_at(uniform, 0) : uniform->u[0]) + how->offset;
}

static inline uint64_t address_at(const struct addresses *addresses, int lane)
{
    return (addresses->low->u[lane] | (uint64_t)addresses->high->u[lane] << 32) +
           addresses->displacement;
}

static inline struct addresses long_addresses(struct warp *warp, const struct op *op, int source,
                                              const union row *base)
{
    const struct displacement *how = &op->displacements[source];
    if (op->checks_descriptor && pair_at(&warp->rows[op->descriptor_row], 0) != DESCRIPTOR_VALUE)
        fail_descriptor(warp);
    return (struct addresses){base, how->base_is_pair ? base + 1 : &warp->rows[ROW_ZEROS],
                              displacement_of(warp, how), op->is_generic};
}

/* Shared and local addresses have 24 bits, and what lies above those is ignored. */
static inline void short_addresses(const struct warp *warp, const struct op *op,
                                   const union row *base, union row *offsets)
{
    uint32_t shift = op->displacements[0].shift;
    uint32_t displacement = displacement_of(warp, &op->displacements[0]);
    FOR_LANES(l)
        offsets->u[l] = ((base->u[l] << shift) + displacement) % WINDOW_BYTES;
}

static inline void check_alignment(struct warp *warp, const struct span *span, uint32_t bytes,
                                   uint64_t base_address)
{
    uint32_t low_bits = 0;
    for (int l = 0; l < WARP_LANES; l++)
        low_bits |= span->offsets.u[l] + span->skew;
    if (__builtin_expect((low_bits & (bytes - 1)) == 0, true))
        return;
    FOR_EACH_BIT(l, span->lanes)
        if ((span->offsets.u[l] + span->skew) % bytes != 0)
            fail_misaligned(warp, l, base_address + span->offsets.u[l], bytes);
}

static inline void fill_idle_lanes(struct span *span)
{
    if (span->lanes == ALL_LANES)
        return;
    uint32_t first = span->offsets.u[first_lane(span->lanes)], lanes = span->lanes;
    FOR_LANES(l)
        span->offsets.u[l] = choose_bits(lane_mask(lanes, l), span->offsets.u[l], first);
}

/* Completes a span of shared or local memory, whose offsets and lanes are set. */
static inline void resolve_window(struct warp *warp, struct span *span, enum space space,
                                  uint32_t bytes)
{
    struct worker *worker = warp->worker;
    uint32_t size = space == SPACE_SHARED ? worker->shared_bytes : worker->stack_bytes;
    uint32_t start = space == SPACE_SHARED ? 0 : STACK_TOP - size, outside = 0;
    span->base = space == SPACE_SHARED ? worker->shared : warp->stack;
    span->flip = span->skew = 0;
    span->space = space;
    fill_idle_lanes(span);
    check_alignment(warp, span, bytes, 0);
    for (int l = 0; l < WARP_LANES; l++)
        outside |= (span->offsets.u[l] - start) | (start + size - bytes - span->offsets.u[l]);
    if (__builtin_expect((int32_t)outside < 0, false))
        FOR_EACH_BIT(l, span->lanes)
            if (span->offsets.u[l] < start || span->offsets.u[l] + bytes > start + size)
                fail_window_bounds(warp, l, space, span->offsets.u[l], bytes);
    if (space == SPACE_LOCAL) {
        FOR_LANES(l)
            span->offsets.u[l] += l * size - start;
    }
}

/* Sets the offsets from `origin`, and the lanes, among those given, that are at most `last`. */
static inline void measure_from(struct span *span, const struct addresses *addresses,
                                uint32_t lanes, uint64_t origin, uint32_t last)
{
    uint64_t shift = addresses->displacement - origin;
    uint32_t shift_low = (uint32_t)shift, shift_high = shift >> 32;
    const union row *low = addresses->low, *high = addresses->high;
    union row inside;
    FOR_LANES(l) {
        uint32_t offset = low->u[l] + shift_low;
        uint32_t above = high->u[l] + shift_high - mask_if(offset < shift_low);
        inside.u[l] = mask_if(above == 0) & mask_if(offset <= last);
        span->offsets.u[l] = offset;
    }
    span->lanes = lanes & lanes_of(&inside);
}

/* The span of the first of these lanes, and of all the others that are near it. */
TEMPLATE void resolve_global(struct warp *warp, struct span *span,
                             const struct addresses *addresses, uint32_t lanes, uint32_t bytes)
{
    const uint64_t reach = UINT64_C(1) << 29;
    uint64_t address = address_at(addresses, first_lane(lanes));
    const struct region *region =
        address_space_find_range(&warp->worker->machine->memory, address, bytes);
    if (!region)
        fail_global_bounds(warp, first_lane(lanes), address, bytes);
    uint64_t origin = address - region->address > reach ? address - reach : region->address;
    uint64_t last = region->address + region->size - bytes - origin;
    measure_from(span, addresses, lanes, origin, last < 2 * reach ? last : 2 * reach);
    span->base = region_at(region, origin);
    span->flip = region->flip;
    span->skew = origin & UINT8_MAX;
    span->space = SPACE_GLOBAL;
    fill_idle_lanes(span);
    check_alignment(warp, span, bytes, origin);
}

static inline enum space space_of(uint64_t address)
{
    return address - SHARED_WINDOW < WINDOW_BYTES  ? SPACE_SHARED
           : address - LOCAL_WINDOW < WINDOW_BYTES ? SPACE_LOCAL
                                                   : SPACE_GLOBAL;
}

/* The same, for an address that may lie in a window. */
void resolve_generic(struct warp *warp, struct span *span, const struct addresses *addresses,
                     uint32_t lanes, uint32_t bytes);

#endif
