/* Fetching memory while a product runs. A product is bound by arithmetic and leaves the memory
 * system idle, while what comes before and after it (packing, epilogues, the first touch of a band
 * of rows) is bound by latency. So the product's inner loop asks for those lines, a few at a time:
 * a burst would fill the queue of misses, and hold up its own loads. */
#ifndef OPS_CPU_LOOKAHEAD_H
#define OPS_CPU_LOOKAHEAD_H

#include "ops/cpu/row.h"

enum {
    LOOKAHEAD_MOST_AREAS = 10,
    LOOKAHEAD_MOST_LINES = 12, /* in one turn; what does not fit is left to be missed */
};

enum lookahead_use {
    LOOKAHEAD_READ,
    LOOKAHEAD_WRITE
};

struct lookahead_area {
    uintptr_t start;
    int64_t bytes; /* of a row */
    int64_t stride;
    int64_t rows;
    enum lookahead_use use;
};

/* Set `count` to 0, add areas in the order that they will be needed, and start it. */
struct lookahead {
    uintptr_t next;
    int64_t turn_bytes;
    int count;
    struct lookahead_area *area; /* the one that `next` is in, or NULL at the end */
    struct lookahead_area areas[LOOKAHEAD_MOST_AREAS];
};

/* Adds `rows` rows like `first`, which are `stride` elements apart. */
static inline void lookahead_add(struct lookahead *ahead, enum lookahead_use use, struct row first,
                                 int64_t stride, int64_t rows)
{
    if (!first.data || first.width <= 0 || rows <= 0 || ahead->count == LOOKAHEAD_MOST_AREAS)
        return;
    int64_t lead = (int64_t)((uintptr_t)first.data % ROW_LINE_BYTES);
    struct lookahead_area area = {(uintptr_t)first.data - lead,
                                  lead + row_bytes(first, first.width), row_bytes(first, stride),
                                  rows, use};
    if (stride == first.width)
        area = (struct lookahead_area){area.start, lead + rows * area.stride, .rows = 1, use};
    ahead->areas[ahead->count++] = area;
}

/* Sets the slowest pace that gets through the areas in this many turns. */
static inline void lookahead_start(struct lookahead *ahead, int64_t turns)
{
    int64_t lines = 0;
    int64_t rows = 0;
    for (int i = 0; i < ahead->count; i++) {
        lines += ahead->areas[i].rows * divide_up(ahead->areas[i].bytes, ROW_LINE_BYTES);
        rows += ahead->areas[i].rows;
    }
    int64_t whole_turns = max_i64(turns - rows / 2, 1); /* a row's last turn is half used */
    ahead->turn_bytes =
        ROW_LINE_BYTES * min_i64(divide_up(lines, whole_turns), LOOKAHEAD_MOST_LINES);
    ahead->area = ahead->count ? ahead->areas : NULL;
    ahead->next = ahead->count ? ahead->areas[0].start : 0;
}

/* It calls nothing, so that the product's sums can stay in their registers. */
VEC_INLINE void lookahead_turn(struct lookahead *ahead)
{
    struct lookahead_area *area = ahead->area;
    if (!area)
        return;
    uintptr_t next = ahead->next;
    uintptr_t row_end = area->start + area->bytes;
    uintptr_t end = next + ahead->turn_bytes < row_end ? next + ahead->turn_bytes : row_end;
    do {
        if (area->use == LOOKAHEAD_WRITE)
            vec_prefetch_to_write((const void *)next);
        else
            __builtin_prefetch((const void *)next, false, 2); /* to the second-level cache */
        next += ROW_LINE_BYTES;
    } while (next < end);
    if (next >= row_end) {
        area->start += area->stride;
        if (--area->rows == 0 && ++area == ahead->areas + ahead->count)
            area = NULL;
        next = area ? area->start : 0;
        ahead->area = area;
    }
    ahead->next = next;
}

#endif
