/* The order of blocks in a launch: y is the band, and x the step and the line within the band. */
#include "ops/tile/grid.h"

#include "base/numbers.h"

struct tile_cell tile_grid_declare(struct kb *b)
{
    kb_val lines = kb_param_u32(b, "lines");
    kb_val shift = kb_param_u32(b, "band_shift");
    kb_val x = kb_block_id(b, KB_X);
    kb_val step = kb_shr(b, x, shift);
    kb_val line = kb_add(b, x, kb_shl(b, kb_sub(b, kb_block_id(b, KB_Y), step), shift));

    kb_exit_if(b, kb_ge(b, line, lines));
    return (struct tile_cell){.line = line, .step = step};
}

void tile_grid_pass(struct gpu_arguments *arguments, int64_t lines, int64_t steps,
                    int64_t band_lines)
{
    int64_t least = max_i64(min_i64(band_lines, lines), divide_up(lines, GPU_MAX_GRID_YZ));
    uint32_t shift = 0;
    while ((INT64_C(1) << shift) < least)
        shift++;

    arguments->grid[KB_X] = steps << shift;
    arguments->grid[KB_Y] = divide_up(lines, INT64_C(1) << shift);
    gpu_pass_u32(arguments, (uint32_t)lines);
    gpu_pass_u32(arguments, shift);
}
