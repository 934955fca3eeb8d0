/* Chooses a GEMM's tile, and whether to cut its depth, by a rough model of the cycles it takes.
 * The choice depends only on the problem and the target, so results repeat. */
#include "ops/matmul/gemm_kernel.h"

#include "base/numbers.h"

#include <math.h>

enum {
    WARP_SIDE = 32,           /* a small tile has a warp for each square of this side */
    LEAST_SHARED_DEPTH = 256, /* for the warps of a block to share it */
    LEAST_PART_DEPTH = 512,
    MOST_PARTS = 64,
    MOST_WORKSPACE_BYTES = 64 << 20,

    /* The model */
    BLOCK_OVERHEAD_DEPTH = 64, /* filling the pipeline and storing cost as much as this depth */
    STAGE_CYCLES = 300,        /* the least for a stage, however small: it waits for memory */
    LAUNCH_CYCLES = 4000,
    MEMORY_BYTES_PER_CYCLE = 6 /* for each SM */
};

enum candidate_name {
    LARGE,
    MIDDLE,
    SMALL, /* suits any product, and shrinks to fit */
    DEEP,
    CANDIDATES
};

struct candidate {
    struct gemm_tile tile;
    int rate; /* the multiply-adds that an SM is taken to do in a cycle */
};

/* Rows, columns, depth, stages, and warps. Each leaves room for two blocks on an SM. */
static const struct candidate tensor_candidates[CANDIDATES] = {
    [LARGE] = {{128, 128, 32, 3, 2, 2, 1, .reads_ahead = true}, 250},
    [MIDDLE] = {{128, 64, 32, 4, 2, 2, 1, .reads_ahead = true}, 235},
    [SMALL] = {{64, 64, 64, 3, 2, 2, 1}, 210},
    [DEEP] = {{32, 32, 128, 3, 1, 1, 4}, 130},
};

static const struct candidate tf32_candidates[CANDIDATES] = {
    [LARGE] = {{128, 128, 16, 3, 2, 2, 1, .reads_ahead = true}, 125},
    [MIDDLE] = {{128, 64, 16, 4, 2, 2, 1, .reads_ahead = true}, 117},
    [SMALL] = {{64, 64, 32, 3, 2, 2, 1}, 105},
    [DEEP] = {{32, 32, 64, 3, 1, 1, 4}, 65},
};

static const struct candidate f32_candidates[CANDIDATES] = {
    [LARGE] = {{128, 128, 8, 4, 2, 2, 1}, 110},
    [MIDDLE] = {{128, 64, 16, 3, 2, 2, 1}, 100},
    [SMALL] = {{64, 64, 32, 2, 2, 2, 1}, 80},
    [DEEP] = {{32, 32, 64, 3, 1, 1, 4}, 55},
};

static bool suits(const struct gemm_kernel *kernel, const struct gemm_shape *shape,
                  enum candidate_name name, const struct gemm_tile *tile)
{
    if (name == SMALL)
        return true;
    for (int slot = GEMM_LEFT; slot < GEMM_RIGHT + gemm_right_count(kernel); slot++)
        if (kernel->formats[slot].access_bytes < OP_VECTOR_BYTES)
            return false;
    if (name == DEEP)
        return gemm_right_count(kernel) == 1 && gemm_longest_depth(shape) >= LEAST_SHARED_DEPTH;
    int result_bytes = tile->rows * tile->columns * tile_element_bytes(kernel->formats->dtype);
    return !kernel->gemm.epilogue.needs_scratch || result_bytes <= KB_STATIC_SHARED_MOST;
}

/* Halves a side while half would still cover every member. */
static int shrunk(int side, const struct gemm_shape *shape, enum gemm_dimension dimension)
{
    int64_t longest = 0;
    for (int i = 0; i < shape->count; i++)
        longest = max_i64(longest, shape->sizes[i][dimension]);
    while (side > TILE_WARP_LEAST && side / 2 >= longest)
        side /= 2;
    return side;
}

static void shrink_to_fit(struct gemm_tile *tile, const struct gemm_shape *shape, int rights)
{
    tile->rows = shrunk(tile->rows, shape, GEMM_ROWS);
    tile->columns = shrunk(tile->columns, shape, GEMM_COLUMNS);
    tile->depth = shrunk(tile->depth, shape, GEMM_DEPTH);
    tile->warps_down = (int)divide_up(tile->rows, WARP_SIDE);
    tile->warps_across = (int)divide_up(tile->columns * rights, WARP_SIDE);
    int64_t stages = divide_up(gemm_longest_depth(shape), tile->depth);
    tile->stages = (int)max_i64(1, min_i64(tile->stages, stages));
}

static double workspace_bytes(const struct gemm_shape *shape, int64_t part_depth)
{
    double bytes = 0;
    for (int i = 0; i < gemm_result_count(shape); i++)
        bytes += (double)gemm_parts_bytes(shape, i, part_depth);
    return bytes;
}

/* Of the block that has the most to do. */
static double block_depth(const struct gemm_shape *shape, const struct gemm_schedule *schedule)
{
    double depth = 0;
    for (int i = 0; i < (shape->joined == GEMM_DEPTH ? shape->count : 1); i++) {
        int64_t whole = round_up(shape->sizes[i][GEMM_DEPTH], schedule->tile.depth);
        depth += (double)(schedule->part_depth > 0 ? min_i64(whole, schedule->part_depth) : whole);
    }
    return depth + BLOCK_OVERHEAD_DEPTH;
}

static double cycles(const sm86t_target *target, const struct gemm_shape *shape,
                     const struct gemm_schedule *schedule, double rate)
{
    const struct gemm_tile *tile = &schedule->tile;
    int64_t parts = gemm_part_count(shape, schedule->part_depth);
    int64_t tiles =
        gemm_pieces(shape, GEMM_ROWS, tile->rows) * gemm_pieces(shape, GEMM_COLUMNS, tile->columns);
    double rounds = (double)divide_up(tiles * parts, target->multiprocessors);
    double cycles_per_depth =
        fmax(rounds * tile->rows * tile->columns / rate, (double)STAGE_CYCLES / tile->depth);
    double product = cycles_per_depth * block_depth(shape, schedule);
    if (parts == 1)
        return product;

    double written_and_read = 2 * workspace_bytes(shape, schedule->part_depth);
    return product + LAUNCH_CYCLES +
           written_and_read / MEMORY_BYTES_PER_CYCLE / target->multiprocessors;
}

static int64_t most_parts(const struct gemm_kernel *kernel, const struct gemm_shape *shape)
{
    double part_bytes = workspace_bytes(shape, 0);
    if (gemm_right_count(kernel) > 1 || gemm_is_grouped(kernel) || part_bytes == 0)
        return 1;
    int64_t by_memory = (int64_t)(MOST_WORKSPACE_BYTES / part_bytes);
    int64_t by_depth = gemm_longest_depth(shape) / LEAST_PART_DEPTH;
    return max_i64(1, min_i64(MOST_PARTS, min_i64(by_memory, by_depth)));
}

struct gemm_schedule gemm_choose(const sm86t_target *target, const struct gemm_kernel *kernel,
                                 const struct gemm_shape *shape)
{
    bool is_f32 = kernel->formats[GEMM_LEFT].dtype == SM86T_F32;
    const struct candidate *candidates = is_f32 ? f32_candidates : tensor_candidates;
    if (kernel->is_tf32)
        candidates = tf32_candidates;
    int rights = gemm_right_count(kernel);
    struct gemm_schedule best = {0};
    double least_cycles = 0;

    for (enum candidate_name name = 0; name < CANDIDATES; name++) {
        struct gemm_schedule schedule = {.tile = candidates[name].tile};
        if (!suits(kernel, shape, name, &schedule.tile))
            continue;
        schedule.tile.columns /= rights;
        if (name == SMALL)
            shrink_to_fit(&schedule.tile, shape, rights);
        for (int64_t parts = 1; parts <= most_parts(kernel, shape); parts++) {
            int64_t depth = divide_up(gemm_longest_depth(shape), parts);
            schedule.part_depth = parts > 1 ? round_up(depth, schedule.tile.depth) : 0;
            double rate = (double)candidates[name].rate / rights;
            double estimate = cycles(target, shape, &schedule, rate);
            if (best.tile.rows == 0 || estimate <= least_cycles) {
                best = schedule;
                least_cycles = estimate;
            }
        }
    }
    return best;
}
