/* Finding races in shared memory, and reads of what was never written.
 *
 * Shared memory is divided into cells as wide as the kernel's narrowest store, so the answer is
 * exact to the byte. Each cell has the stamps of its last write and last read. A stamp is a time
 * and a warp; a warp's time moves on at each barrier that it passes. Time never goes back from
 * block to block, so nothing needs clearing: a stamp from before the block means "unwritten". The
 * lanes of one warp are taken to be in program order. */
#ifndef EMU_MACHINE_RACES_H
#define EMU_MACHINE_RACES_H

#include "emu/machine/warp.h"

#include <string.h>

enum {
    STAMP_WARP = MOST_WARPS - 1,
    STAMP_SEVERAL = 32, /* other warps did the same since this one's last barrier */
    STAMP_ATOMIC = 64,
    STAMP_TICK = 128
};

/* With a warp, the stamp of an async copy that has not been waited for. */
#define STAMP_IN_FLIGHT (0U - STAMP_TICK)

enum shared_use {
    SHARED_READ,
    SHARED_WRITE,
    SHARED_ATOMIC
};

void races_start_block(struct worker *worker);

/* What a warp does after it arrives at a barrier is not ordered by that barrier. */
void races_arrive(struct warp *warp);

/* `arrived` and `waiting` are masks of warps; only the second learn of the others' accesses. */
void races_pass_barrier(struct worker *worker, uint32_t arrived, uint32_t waiting);

/* The same for barriers in shared memory, which are all taken as one. What was offered up to the
 * end of a phase becomes known to a warp when it reads the barrier. */
void races_offer(struct warp *warp);
void races_publish(struct worker *worker);

/* The exact check of one lane, for when the quick one has doubts. `data` is what a store writes. */
void races_check(struct warp *warp, int lane, uint32_t offset, uint32_t bytes, enum shared_use use,
                 const void *data);

void races_mark_atomic(struct warp *warp, uint32_t offset, uint32_t bytes);

/* Sets the stamps of `bytes` bytes at each offset. */
static inline void races_stamp_cells(uint32_t *stamps, const uint32_t offsets[WARP_LANES],
                                     uint32_t cell_shift, uint32_t bytes, uint32_t stamp)
{
    const uint32_t four[] = {stamp, stamp, stamp, stamp}, cells = bytes >> cell_shift;
    for (uint32_t step = 0; cells < COUNT_OF(four) && step < cells; step++)
        for (int lane = 0; lane < WARP_LANES; lane++)
            (stamps + step)[offsets[lane] >> cell_shift] = stamp;
    for (uint32_t step = 0; step + COUNT_OF(four) <= cells; step += COUNT_OF(four))
        for (int lane = 0; lane < WARP_LANES; lane++)
            memcpy(stamps + step + (offsets[lane] >> cell_shift), four, sizeof four);
}

/* Notes a copy whose cells have been stamped as in flight. */
void async_start(struct warp *warp, const union row *offsets, uint32_t bytes);

/* Lands all but the last `most_pending` groups. */
void async_wait(struct warp *warp, uint64_t most_pending);

/* What a warp leaves in flight stays unwritten. */
void async_abandon(struct warp *warp);

#endif
