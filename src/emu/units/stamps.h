/* The quick side of the race check in machine/races.h. It passes what is plainly ordered, and
 * leaves the rest to the exact check. */
#ifndef EMU_UNITS_STAMPS_H
#define EMU_UNITS_STAMPS_H

#include "emu/machine/races.h"
#include "emu/units/address.h"

/* A lane's cells are taken as one vector, or as several. */
enum {
    STAMPS_AT_ONCE = 4
};

typedef uint32_t stamps __attribute__((vector_size(STAMPS_AT_ONCE * sizeof(uint32_t))));

struct stamping {
    uint32_t *written, *read;
    uint32_t mine, block_start, settled;
    uint32_t shift;
};

static inline struct stamping stamping_for(struct warp *warp)
{
    struct race_state *races = &warp->worker->races;
    return (struct stamping){races->written,     races->read,    warp->stamp,
                             races->block_start, races->settled, warp->worker->kernel->cell_shift};
}

static inline stamps stamps_at(const uint32_t *cells)
{
    stamps loaded;
    memcpy(&loaded, cells, sizeof loaded);
    return loaded;
}

TEMPLATE bool any_of(stamps doubts, uint32_t count)
{
    uint32_t any = 0;
    for (uint32_t i = 0; i < count; i++)
        any |= doubts[i];
    return any;
}

/* Each looks at `count` cells of each different address, from its cell `step` on. */
TEMPLATE bool stamp_some_reads(struct stamping s, const struct span *span,
                               const struct pattern *pattern, uint32_t step, uint32_t count)
{
    stamps doubts = {0};
    for (uint32_t i = 0, distinct = pattern->distinct; i < distinct; i++) {
        size_t cell = (span->offsets.u[pattern->first_lanes[i]] >> s.shift) + step;
        stamps written = stamps_at(s.written + cell), read = {0};
        memcpy(&read, s.read + cell, count * sizeof *s.read);
        doubts |=
            (stamps)((written - s.block_start >= s.settled - s.block_start) & (written != s.mine));
        stamps by_others = (stamps)((read >= (s.mine & ~(uint32_t)STAMP_WARP)) & (read != s.mine));
        read = s.mine | (by_others & (uint32_t)STAMP_SEVERAL);
        memcpy(s.read + cell, &read, count * sizeof *s.read);
    }
    return any_of(doubts, count);
}

static inline bool doubt_some_writes(struct stamping s, const struct span *span,
                                     const struct pattern *pattern, uint32_t step, uint32_t count)
{
    stamps doubts = {0};
    for (uint32_t i = 0, distinct = pattern->distinct; i < distinct; i++) {
        size_t cell = (span->offsets.u[pattern->first_lanes[i]] >> s.shift) + step;
        stamps written = stamps_at(s.written + cell), read = stamps_at(s.read + cell);
        doubts |= (stamps)(((written >= s.settled) & (written != s.mine)) |
                           ((read >= s.settled) & (read != s.mine)));
    }
    return any_of(doubts, count);
}

static inline void stamp_reads(struct warp *warp, const struct span *span,
                               const struct pattern *pattern)
{
    struct stamping s = stamping_for(warp);
    uint32_t cells = ((pattern->bytes - 1) >> s.shift) + 1;
    bool doubt = false;
    for (uint32_t step = 0; cells < STAMPS_AT_ONCE && step < cells; step++)
        doubt |= stamp_some_reads(s, span, pattern, step, 1);
    for (uint32_t step = 0; step + STAMPS_AT_ONCE <= cells; step += STAMPS_AT_ONCE)
        doubt |= stamp_some_reads(s, span, pattern, step, STAMPS_AT_ONCE);
    if (doubt)
        FOR_EACH_BIT(l, span->lanes)
            races_check(warp, l, span->offsets.u[l], pattern->bytes, SHARED_READ, NULL);
}

/* `data` holds each lane's bytes in turn, or is NULL for an async copy. */
static inline void stamp_writes(struct warp *warp, const struct span *span,
                                const struct pattern *pattern, const uint8_t *data, uint32_t stamp)
{
    struct stamping s = stamping_for(warp);
    uint32_t bytes = pattern->bytes, cells = bytes >> s.shift;
    bool doubt = false;
    for (uint32_t step = 0; step < cells; step += STAMPS_AT_ONCE)
        doubt |= doubt_some_writes(s, span, pattern, step,
                                   cells < STAMPS_AT_ONCE ? cells : STAMPS_AT_ONCE);
    if (doubt)
        FOR_EACH_BIT(l, span->lanes)
            races_check(warp, l, span->offsets.u[l], bytes, SHARED_WRITE,
                        data ? data + l * bytes : NULL);
    races_stamp_cells(s.written, span->offsets.u, s.shift, bytes, stamp);
}

#endif
