/* The device's addresses, and the host memory behind them. */
#ifndef EMU_MACHINE_ADDRESS_SPACE_H
#define EMU_MACHINE_ADDRESS_SPACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Generic addresses reach shared and local memory through two windows. */
#define SHARED_WINDOW (UINT64_C(1) << 47)
#define LOCAL_WINDOW (SHARED_WINDOW + WINDOW_BYTES)
#define WINDOW_BYTES (UINT64_C(1) << 24)

/* Each allocation has a slot of its own, above every address that the host can use. */
#define FIRST_SLOT_ADDRESS (UINT64_C(1) << 48)
enum {
    SLOT_SHIFT = 38
};

enum region_kind {
    REGION_DEVICE,
    REGION_MODULE_DATA,
    REGION_PINNED,
    REGION_REGISTERED /* the caller's own memory */
};

/* Device memory is stored with every bit flipped. So untouched pages cost nothing, and read as all
 * ones, which is NaN in every floating-point format. */
struct region {
    uint64_t address;
    uint64_t size; /* zero in a free slot */
    uint8_t *storage;
    uint32_t flip;
    enum region_kind kind;
    const void *owner;
};

/* A zeroed struct is empty. Adding or removing a region may move the others. */
struct address_space {
    struct region *slots, *pinned;
    size_t slot_count, slot_capacity, pinned_count, pinned_capacity;
    size_t next_slot;
    uint64_t device_bytes;
};

/* `storage` is given for REGION_REGISTERED only. NULL if there is no room. */
const struct region *address_space_add(struct address_space *space, enum region_kind kind,
                                       uint64_t size, void *storage, const void *owner);
void address_space_remove(struct address_space *space, const struct region *region);
void address_space_remove_owned(struct address_space *space, const void *owner);

/* The region that holds this byte, or NULL. */
const struct region *address_space_find(const struct address_space *space, uint64_t address);

/* The region that holds all these bytes, or NULL. */
const struct region *address_space_find_range(const struct address_space *space, uint64_t address,
                                              uint64_t bytes);

/* Says where a bad address lies, for a message. */
void address_space_describe(const struct address_space *space, uint64_t address, char *text,
                            size_t capacity);

static inline uint8_t *region_at(const struct region *region, uint64_t address)
{
    return region->storage + (address - region->address);
}

/* Copies between storage of either kind; `flip` is the exclusive or of both sides'. */
void copy_flipped(uint8_t *target, const uint8_t *source, size_t bytes, uint32_t flip);

#endif
