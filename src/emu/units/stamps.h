/* The quick side of the race check in machine/races.h. It passes what is plainly ordered, and
 * leaves the rest to the exact check. */
#ifndef EMU_UNITS_STAMPS_H
#define EMU_UNITS_STAMPS_H

#include "emu/machine/races.h"
#include "emu/units/address.h"

/* A lane's cells are taken this many at a time, as one vector. */
typedef uint32_t four_stamps __attribute__((vector_size(16), aligned(4)));

struct stamping {
    uint32_t *written, *read;
    uint32_t mine, block_start, settled;
};

static inline struct stamping stamping_for(struct warp *warp)
{
    struct race_state *races = &warp->worker->races;
    return (struct stamping){races->written, races->read, warp->stamp, races->block_start,
                             races->settled};
}

/* These serve one stamp or four. A comparison gives a scalar 1 or a vector's -1, so only the low
 * bit of a doubt counts. */
#define DOUBT_READ(s, write)                                                                       \
    (((write) - (s).block_start >= (s).settled - (s).block_start) & ((write) != (s).mine))
#define DOUBT_WRITE(s, stamp) (((stamp) >= (s).settled) & ((stamp) != (s).mine))
#define ALSO_READ_BY_OTHERS(s, read)                                                               \
    (((read) >= ((s).mine & ~(uint32_t)STAMP_WARP)) & ((read) != (s).mine) & 1)

static inline bool any_of_four(four_stamps stamps)
{
    return (stamps[0] | stamps[1] | stamps[2] | stamps[3]) != 0;
}

static inline bool stamp_reads_by_one(struct stamping s, const union row *cells, uint32_t step)
{
    union row writes, reads;
    uint32_t doubt = 0;
    for (int l = 0; l < WARP_LANES; l++) {
        writes.u[l] = s.written[cells->u[l] + step];
        reads.u[l] = s.read[cells->u[l] + step];
    }
    for (int l = 0; l < WARP_LANES; l++) {
        doubt |= DOUBT_READ(s, writes.u[l]);
        reads.u[l] = s.mine | ALSO_READ_BY_OTHERS(s, reads.u[l]) * STAMP_SEVERAL;
    }
    for (int l = 0; l < WARP_LANES; l++)
        s.read[cells->u[l] + step] = reads.u[l];
    return doubt;
}

static inline bool stamp_reads_by_four(struct stamping s, const union row *cells, uint32_t step)
{
    four_stamps doubt = {0}, reads[WARP_LANES];
    for (int l = 0; l < WARP_LANES; l++) {
        four_stamps writes = *(const four_stamps *)&s.written[cells->u[l] + step];
        four_stamps before = *(const four_stamps *)&s.read[cells->u[l] + step];
        doubt |= (four_stamps)DOUBT_READ(s, writes);
        reads[l] = s.mine | (four_stamps)ALSO_READ_BY_OTHERS(s, before) * STAMP_SEVERAL;
    }
    for (int l = 0; l < WARP_LANES; l++)
        *(four_stamps *)&s.read[cells->u[l] + step] = reads[l];
    return any_of_four(doubt);
}

static inline bool doubt_writes_by_one(struct stamping s, const union row *cells, uint32_t step)
{
    uint32_t doubt = 0;
    for (int l = 0; l < WARP_LANES; l++)
        doubt |= DOUBT_WRITE(s, s.written[cells->u[l] + step]) |
                 DOUBT_WRITE(s, s.read[cells->u[l] + step]);
    return doubt;
}

static inline bool doubt_writes_by_four(struct stamping s, const union row *cells, uint32_t step)
{
    four_stamps doubt = {0};
    for (int l = 0; l < WARP_LANES; l++)
        doubt |=
            (four_stamps)(DOUBT_WRITE(s, *(const four_stamps *)&s.written[cells->u[l] + step]) |
                          DOUBT_WRITE(s, *(const four_stamps *)&s.read[cells->u[l] + step]));
    return any_of_four(doubt);
}

/* Returns how many cells each lane touches. */
static inline uint32_t find_cells(const struct warp *warp, const struct span *span, uint32_t bytes,
                                  union row *cells)
{
    uint32_t shift = warp->worker->kernel->cell_shift;
    FOR_LANES(l)
        cells->u[l] = span->offsets.u[l] >> shift;
    return ((bytes - 1) >> shift) + 1;
}

static inline void stamp_reads(struct warp *warp, const struct span *span, uint32_t bytes)
{
    union row cells;
    uint32_t count = find_cells(warp, span, bytes, &cells);
    struct stamping s = stamping_for(warp);
    bool doubt = false;
    for (uint32_t step = 0; step < count; step += count < 4 ? 1 : 4)
        doubt |=
            count < 4 ? stamp_reads_by_one(s, &cells, step) : stamp_reads_by_four(s, &cells, step);
    if (doubt)
        FOR_EACH_BIT(l, span->lanes)
            races_check(warp, l, span->offsets.u[l], bytes, SHARED_READ, NULL);
}

/* `data` holds each lane's bytes in turn, or is NULL for an async copy. */
static inline void stamp_writes(struct warp *warp, const struct span *span, uint32_t bytes,
                                const uint8_t *data, uint32_t stamp)
{
    union row cells;
    uint32_t count = find_cells(warp, span, bytes, &cells);
    struct stamping s = stamping_for(warp);
    bool doubt = false;
    for (uint32_t step = 0; step < count; step += count < 4 ? 1 : 4)
        doubt |= count < 4 ? doubt_writes_by_one(s, &cells, step)
                           : doubt_writes_by_four(s, &cells, step);
    if (doubt)
        FOR_EACH_BIT(l, span->lanes)
            races_check(warp, l, span->offsets.u[l], bytes, SHARED_WRITE,
                        data ? data + l * bytes : NULL);
    races_stamp_cells(s.written, cells.u, count, stamp);
}

#endif
