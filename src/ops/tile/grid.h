/* The order of blocks in a launch.
 *
 * Work is a table of lines by steps, with one block for each cell. Lines are taken in bands, and a
 * band is finished, step by step, before the next begins. So the blocks that run together share
 * their inputs in L2. Any number of lines below 2^31 fits the limits on a grid. */
#ifndef OPS_TILE_GRID_H
#define OPS_TILE_GRID_H

#include "emit/kb.h"
#include "ops/gpu.h"

struct tile_cell {
    kb_val line;
    kb_val step;
};

/* Declares its parameters, and ends the blocks that pad the last band. Those come after all the
 * others, so that they do not disturb how evenly the work is dealt to the SMs. */
struct tile_cell tile_grid_declare(struct kb *b);

/* Sets the grid's x and y, with bands of `band_lines`, and passes those parameters. */
void tile_grid_pass(struct gpu_arguments *arguments, int64_t lines, int64_t steps,
                    int64_t band_lines);

#endif
