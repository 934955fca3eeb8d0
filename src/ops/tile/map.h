/* An elementwise epilogue. The sums are rounded into shared memory, and the block then goes through
 * them in a short loop whose global accesses cover whole lines. */
#ifndef OPS_TILE_MAP_H
#define OPS_TILE_MAP_H

#include "ops/tile/sums.h"

enum {
    TILE_MAP_MOST = 3 /* values going in, and coming out */
};

struct tile_map {
    /* The values going in are those of the sums, rounded to `dtype`, and then of the inputs. */
    const struct tile_sums *sums;
    int sums_count;
    sm86t_dtype dtype;
    const struct tile_matrix *inputs;
    int input_count;
    const struct tile_matrix *outputs; /* any may be left out */
    int output_count;

    void (*apply)(struct kb *b, int variation, const kb_val *in, kb_val *out);
    int variation;
};

/* The matrices start where the block's tile does. The scratch space must hold all the sums. */
void tile_map_run(struct kb *b, const struct tile_map *map, struct tile_scratch scratch);

#endif
