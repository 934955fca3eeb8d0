/* Which addresses are taken at which steps. Finding a gap reads a few merged lists of spans, and
 * not every block that has been placed. */
#ifndef GRAPH_OCCUPANCY_H
#define GRAPH_OCCUPANCY_H

#include "base/error.h"

#include <stddef.h>

struct lifetime {
    int64_t first_step, last_step;
};

struct occupancy {
    size_t leaves; /* a power of two that is above every step */
    struct span_set *sets;
    struct span *spans;
};

/* Create it, expect each block, make room, and then place those blocks. */
sm86t_status occupancy_create(struct occupancy *occupancy, int64_t last_step);
void occupancy_expect(struct occupancy *occupancy, struct lifetime lifetime);
sm86t_status occupancy_make_room(struct occupancy *occupancy);

/* Takes the lowest gap that is free for the whole lifetime, and gives its offset. */
int64_t occupancy_place(struct occupancy *occupancy, struct lifetime lifetime, int64_t bytes);

void occupancy_free(struct occupancy *occupancy);

#endif
