/* Chooses a GEMM's tile, and whether to cut its depth, by a rough model of the cycles it takes.
 * The choice depends only on the problem and the target, so results repeat. */
#include "ops/matmul/gemm.h"

#include "base/numbers.h"

enum {
    CANDIDATES = 3,
    WARP_SIDE = 32, /* a small tile has a warp for each square of this side */
    LEAST_PART_DEPTH = 256,
    MOST_PARTS = 64,
    MOST_WORKSPACE_BYTES = 64 << 20,

    /* The model */
    BLOCK_OVERHEAD_DEPTH = 64, /* filling the pipeline and storing cost as much as this depth */
    LAUNCH_CYCLES = 4000,
    MEMORY_BYTES_PER_CYCLE = 6 /* for each SM */
};

struct candidate {
    struct gemm_tile tile;
    int rate; /* the multiply-adds that an SM is taken to do in a cycle */
};

/* Largest first. Each leaves room for two blocks on an SM. The last suits any alignment. */
static const struct candidate bf16_candidates[CANDIDATES] = {
    {{128, 128, 32, 2, 2, 3, true}, 250},
    {{128, 64, 32, 2, 2, 4, true}, 235},
    {{64, 64, 64, 2, 2, 3, false}, 210},
};

static const struct candidate f32_candidates[CANDIDATES] = {
    {{128, 128, 8, 2, 2, 4, false}, 110},
    {{128, 64, 16, 2, 2, 3, false}, 100},
    {{64, 64, 32, 2, 2, 2, false}, 80},
};

static double cycles(const sm86t_target *target, const struct gemm_schedule *schedule, int rate,
                     struct gemm_sizes sizes)
{
    const struct gemm_tile *tile = &schedule->tile;
    int64_t parts = gemm_parts(schedule, sizes.depth);
    int64_t tiles = divide_up(sizes.rows, tile->rows) * divide_up(sizes.columns, tile->columns);
    double rounds = (double)divide_up(tiles * parts, target->multiprocessors);
    double depth = (double)(parts > 1 ? schedule->part_depth : sizes.depth) + BLOCK_OVERHEAD_DEPTH;
    double product = rounds * tile->rows * tile->columns * depth / rate;
    if (parts == 1)
        return product;

    double written_and_read = 2 * (double)gemm_workspace_bytes(schedule, sizes);
    return product + LAUNCH_CYCLES +
           written_and_read / MEMORY_BYTES_PER_CYCLE / target->multiprocessors;
}

static int64_t most_parts(struct gemm_sizes sizes)
{
    int64_t part_floats = max_i64(1, sizes.rows * sizes.columns);
    int64_t by_memory = MOST_WORKSPACE_BYTES / (int64_t)sizeof(float) / part_floats;
    return max_i64(1, min_i64(MOST_PARTS, min_i64(by_memory, sizes.depth / LEAST_PART_DEPTH)));
}

/* Halves a side while half would still cover the problem. */
static int shrunk(int side, int64_t size)
{
    while (side > TILE_WARP_LEAST && side / 2 >= size)
        side /= 2;
    return side;
}

static void fit_small_tile(struct gemm_tile *tile, struct gemm_sizes sizes)
{
    tile->rows = shrunk(tile->rows, sizes.rows);
    tile->columns = shrunk(tile->columns, sizes.columns);
    tile->depth = shrunk(tile->depth, sizes.depth);
    tile->warps_down = (int)divide_up(tile->rows, WARP_SIDE);
    tile->warps_across = (int)divide_up(tile->columns, WARP_SIDE);
    tile->stages = (int)max_i64(1, min_i64(tile->stages, divide_up(sizes.depth, tile->depth)));
}

struct gemm_schedule gemm_choose(const sm86t_target *target, sm86t_dtype dtype, bool aligned,
                                 struct gemm_sizes sizes)
{
    const struct candidate *candidates = dtype == SM86T_BF16 ? bf16_candidates : f32_candidates;
    struct gemm_schedule best = {0};
    double least_cycles = 0;

    for (int i = aligned ? 0 : CANDIDATES - 1; i < CANDIDATES; i++) {
        struct gemm_schedule schedule = {.tile = candidates[i].tile};
        if (i == CANDIDATES - 1)
            fit_small_tile(&schedule.tile, sizes);
        for (int64_t parts = 1; parts <= most_parts(sizes); parts++) {
            if (parts > 1)
                schedule.part_depth = round_up(divide_up(sizes.depth, parts), schedule.tile.depth);
            double estimate = cycles(target, &schedule, candidates[i].rate, sizes);
            if (best.tile.rows == 0 || estimate <= least_cycles) {
                best = schedule;
                least_cycles = estimate;
            }
        }
    }
    return best;
}
