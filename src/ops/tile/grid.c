/* The order of blocks in a launch: y is the band, and x the step and the line within the band. */
#include "ops/tile/grid.h"

#include "base/numbers.h"

enum {
    INDEX_BITS = 31 /* of a block's x */
};

/* A band's height, and how to divide by it: x / height is (2 x * multiplier) >> (32 + shift). */
enum {
    HEIGHT,
    MULTIPLIER,
    SHIFT,
    BAND_FIELDS
};

struct tile_cell tile_grid_declare(struct kb *b)
{
    static const char *const names[BAND_FIELDS][2] = {{"band_lines", "last_band_lines"},
                                                      {"band_multiplier", "last_band_multiplier"},
                                                      {"band_shift", "last_band_shift"}};
    kb_val steps = kb_param_u32(b, "steps");
    kb_val last_band = kb_param_u32(b, "last_band");
    kb_val x = kb_block_id(b, KB_X);
    kb_val y = kb_block_id(b, KB_Y);
    kb_val usual[BAND_FIELDS];
    kb_val band[BAND_FIELDS];
    for (int i = 0; i < BAND_FIELDS; i++) {
        usual[i] = kb_param_u32(b, names[i][0]);
        kb_val last = kb_param_u32(b, names[i][1]);
        band[i] = kb_select(b, kb_eq(b, y, last_band), last, usual[i]);
    }
    kb_val step = kb_shr(b, kb_mul_high(b, kb_shli(b, x, 1), band[MULTIPLIER]), band[SHIFT]);
    kb_val line = kb_mad(b, y, usual[HEIGHT], kb_sub(b, x, kb_mul(b, step, band[HEIGHT])));

    kb_exit_if(b, kb_ge(b, step, steps));
    return (struct tile_cell){.line = line, .step = step};
}

static void describe_band(uint32_t band[BAND_FIELDS], int64_t height)
{
    int shift = 0;
    while ((INT64_C(1) << shift) < height)
        shift++;
    band[HEIGHT] = (uint32_t)height;
    band[MULTIPLIER] = (uint32_t)divide_up(INT64_C(1) << (INDEX_BITS + shift), height);
    band[SHIFT] = shift;
}

void tile_grid_pass(struct gpu_arguments *arguments, int64_t lines, int64_t steps,
                    int64_t band_lines)
{
    int64_t least = max_i64(1, divide_up(lines, GPU_MAX_GRID_YZ));
    int64_t height = max_i64(min_i64(band_lines, lines), least);
    int64_t bands = divide_up(lines, height);
    uint32_t usual[BAND_FIELDS];
    uint32_t last[BAND_FIELDS];
    describe_band(usual, height);
    describe_band(last, lines - (bands - 1) * height);

    arguments->grid[KB_X] = steps * height;
    arguments->grid[KB_Y] = bands;
    gpu_pass_u32(arguments, (uint32_t)steps);
    gpu_pass_u32(arguments, (uint32_t)(bands - 1));
    for (int i = 0; i < BAND_FIELDS; i++) {
        gpu_pass_u32(arguments, usual[i]);
        gpu_pass_u32(arguments, last[i]);
    }
}
