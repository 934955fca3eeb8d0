#include "emu/machine/address_space.h"

#include "base/memory.h"
#include "base/pages.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    SLOTS_BEFORE_REUSE = 4096, /* so that a stale pointer stays invalid for a long time */
    MOST_SLOTS = 1 << 24
};

#define LARGEST_ALLOCATION (UINT64_C(1) << (SLOT_SHIFT - 1))

static bool is_on_host(enum region_kind kind)
{
    return kind == REGION_PINNED || kind == REGION_REGISTERED;
}

static struct region *take_slot(struct address_space *space)
{
    for (size_t i = 0; space->slot_count >= SLOTS_BEFORE_REUSE && i < SLOTS_BEFORE_REUSE; i++) {
        struct region *slot = &space->slots[space->next_slot++ % space->slot_count];
        if (slot->size == 0)
            return slot;
    }
    if (space->slot_count == MOST_SLOTS ||
        !MEMORY_RESERVE(space->slots, space->slot_capacity, space->slot_count + 1))
        return NULL;
    return &space->slots[space->slot_count++];
}

static struct region *take_pinned(struct address_space *space)
{
    if (!MEMORY_RESERVE(space->pinned, space->pinned_capacity, space->pinned_count + 1))
        return NULL;
    return &space->pinned[space->pinned_count++];
}

/* An allocation straddles the middle of its slot, which is a multiple of 4 GiB. So a kernel that
 * drops the carry out of an address's low word goes out of bounds. */
static uint64_t address_in_slot(size_t slot, uint64_t size)
{
    uint64_t middle = FIRST_SLOT_ADDRESS + ((uint64_t)slot << SLOT_SHIFT) + LARGEST_ALLOCATION;
    return middle - size / 2 / MEMORY_ALIGNMENT * MEMORY_ALIGNMENT;
}

const struct region *address_space_add(struct address_space *space, enum region_kind kind,
                                       uint64_t size, void *storage, const void *owner)
{
    if (size > LARGEST_ALLOCATION)
        return NULL;
    uint8_t *pages = storage ? NULL : pages_map(size);
    if (!storage && !pages)
        return NULL;
    struct region *region = is_on_host(kind) ? take_pinned(space) : take_slot(space);
    if (!region) {
        pages_unmap(pages, size);
        return NULL;
    }
    *region = (struct region){
        .size = size, .storage = storage ? storage : pages, .kind = kind, .owner = owner};
    if (is_on_host(kind)) {
        region->address = (uintptr_t)region->storage;
        return region;
    }
    region->address = address_in_slot(region - space->slots, size);
    region->flip = UINT32_MAX;
    space->device_bytes += size;
    return region;
}

void address_space_remove(struct address_space *space, const struct region *region)
{
    if (region->kind != REGION_REGISTERED)
        pages_unmap(region->storage, region->size);
    if (is_on_host(region->kind)) {
        space->pinned[region - space->pinned] = space->pinned[--space->pinned_count];
        return;
    }
    space->device_bytes -= region->size;
    space->slots[region - space->slots] = (struct region){0};
}

void address_space_remove_owned(struct address_space *space, const void *owner)
{
    for (size_t i = 0; i < space->slot_count; i++)
        if (space->slots[i].owner == owner)
            address_space_remove(space, &space->slots[i]);
    for (size_t i = space->pinned_count; i-- > 0;)
        if (space->pinned[i].owner == owner)
            address_space_remove(space, &space->pinned[i]);
}

static const struct region *slot_of(const struct address_space *space, uint64_t address)
{
    uint64_t slot = (address - FIRST_SLOT_ADDRESS) >> SLOT_SHIFT;
    return slot < space->slot_count ? &space->slots[slot] : NULL;
}

const struct region *address_space_find(const struct address_space *space, uint64_t address)
{
    const struct region *slot = slot_of(space, address);
    if (slot)
        return address - slot->address < slot->size ? slot : NULL;
    for (size_t i = 0; i < space->pinned_count; i++)
        if (address - space->pinned[i].address < space->pinned[i].size)
            return &space->pinned[i];
    return NULL;
}

const struct region *address_space_find_range(const struct address_space *space, uint64_t address,
                                              uint64_t bytes)
{
    const struct region *region = address_space_find(space, address);
    return region && bytes <= region->size - (address - region->address) ? region : NULL;
}

void address_space_describe(const struct address_space *space, uint64_t address, char *text,
                            size_t capacity)
{
    const struct region *region = slot_of(space, address);
    if (!region)
        region = address_space_find(space, address);
    if (region && region->size)
        snprintf(text, capacity, "offset %" PRId64 " of an allocation of %" PRIu64 " bytes",
                 (int64_t)(address - region->address), region->size);
    else
        snprintf(text, capacity, "0x%" PRIx64 ", which %s", address,
                 region ? "has been freed" : "is in no allocation");
}

void copy_flipped(uint8_t *target, const uint8_t *source, size_t bytes, uint32_t flip)
{
    enum {
        STEP = 64
    };
    if (!flip) {
        memmove(target, source, bytes);
        return;
    }
    size_t at = 0;
    for (; at + STEP <= bytes; at += STEP) {
        uint8_t piece[STEP];
        for (int i = 0; i < STEP; i++)
            piece[i] = ~source[at + i];
        memcpy(target + at, piece, STEP);
    }
    for (; at < bytes; at++)
        target[at] = ~source[at];
}
