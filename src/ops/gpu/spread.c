/* Grids for threads that do not cooperate. Both use grid x alone, which has no practical limit. */
#include "ops/gpu/spread.h"

#include "base/numbers.h"

enum {
    LEAST_LANES = 8, /* along a row, so that even single f32 elements fill a sector */
    IDLE_SHARE = 8   /* beyond those, lanes are added while at most one in this many is idle */
};

void gpu_spread_run(struct kb *b, kb_val count, int pack, gpu_pack_work *work, const void *context)
{
    kb_block_size(b, GPU_SPREAD_BLOCK, 1, 1);
    kb_val in_block = kb_widen(b, kb_muli(b, kb_thread_id(b, KB_X), pack));
    kb_val first =
        kb_mad_wide(b, kb_block_id(b, KB_X), kb_u32(b, GPU_SPREAD_BLOCK * pack), in_block);
    kb_val is_short = kb_ge(b, first, kb_andi(b, count, -pack));
    if (pack > 1) {
        kb_if(b, is_short);
        kb_val element = kb_for(b, first, count, kb_i64(b, 1));
        work(b, context, element, 1);
        kb_end_for(b);
        kb_end_if(b);
    }
    kb_exit_if(b, is_short);
    work(b, context, first, pack);
}

int64_t gpu_run_blocks(int64_t count, int pack)
{
    return divide_up(count, GPU_SPREAD_BLOCK * pack);
}

/* A block is this many threads along a row, on as many rows as that leaves. */
static int row_lanes(int64_t units)
{
    int lanes = 1;
    while (lanes < min_i64(units, LEAST_LANES))
        lanes *= 2;
    while (lanes < GPU_SPREAD_BLOCK && round_up(units, 2 * lanes) <= units + units / IDLE_SHARE)
        lanes *= 2;
    return lanes;
}

struct gpu_place gpu_spread_rows(struct kb *b, kb_val rows, int64_t units)
{
    int lanes = row_lanes(units);
    int block_rows = GPU_SPREAD_BLOCK / lanes;
    int64_t tiles = divide_up(units, lanes);
    kb_block_size(b, lanes, block_rows, 1);
    kb_val block = kb_block_id(b, KB_X);
    struct gpu_place place;
    place.row = kb_madi(b, kb_divi(b, block, tiles), block_rows, kb_thread_id(b, KB_Y));
    place.unit = kb_madi(b, kb_remi(b, block, tiles), lanes, kb_thread_id(b, KB_X));
    kb_val is_idle = kb_ge(b, place.row, rows);
    if (units % lanes != 0)
        is_idle = kb_or(b, is_idle, kb_ge(b, place.unit, kb_u32(b, units)));
    kb_exit_if(b, is_idle);
    return place;
}

int64_t gpu_row_blocks(int64_t rows, int64_t units)
{
    int lanes = row_lanes(units);
    return divide_up(rows, GPU_SPREAD_BLOCK / lanes) * divide_up(units, lanes);
}
