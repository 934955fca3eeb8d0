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

    /* The model, whose figures are fitted to the emulator's */
    FP32_RATE = 128,           /* multiply-adds of an SM in a cycle */
    COPY_CYCLES = 800,         /* from the start of a copy to the barrier after it */
    FIRST_BLOCK_CYCLES = 1000, /* to fill the pipeline, with nothing else to run */
    LAST_BLOCK_SUMS = 8,       /* that are stored in a cycle, likewise */
    BLOCK_CYCLES = 200,        /* the same two, with another block to hide most of them */
    BLOCK_SUMS = 32,
    LAUNCH_CYCLES = 5000,
    L2_BYTES_PER_CYCLE = 18,  /* for each SM */
    LATENCY_HIDDEN_BY_L2 = 4, /* where L2 is the limit, one part in this many still shows */
    MEMORY_BYTES_PER_CYCLE = 6
};

enum kind {
    FIXED = 1, /* needs accesses of 16 bytes */
    SHRINKING  /* suits any product */
};

struct candidate {
    enum kind kind;
    struct gemm_tile tile; /* rows, columns, depth, stages, and warps */
    int resident;          /* blocks that an SM holds */
    double efficiency;     /* the share of the peak that its loop reaches */
};

/* Larger tiles read less from L2, and smaller ones share the work out more evenly. No two have the
 * same sides, depth and stages, since a variant's name spells only those. */
static const struct candidate half_candidates[] = {
    {FIXED, {128, 128, 32, 3, 2, 2, 1, GEMM_READS_AHEAD}, 2, 0.99},
    {FIXED, {128, 64, 32, 2, 2, 2, 1, GEMM_EAGER}, 3, 0.997},
    {FIXED, {128, 64, 32, 4, 2, 2, 1, GEMM_READS_AHEAD}, 2, 0.995},
    {FIXED, {64, 128, 32, 4, 2, 2, 1, GEMM_READS_AHEAD}, 2, 0.994},
    {FIXED, {64, 64, 32, 3, 2, 2, 1, GEMM_EAGER}, 4, 0.99},
    {SHRINKING, {64, 64, 64, 3, 2, 2, 1}, 2, 0.85},
    {FIXED, {32, 32, 128, 3, 1, 1, 4}, 2, 0.6},
    {0},
};

static const struct candidate tf32_candidates[] = {
    {FIXED, {128, 128, 16, 3, 2, 2, 1, GEMM_READS_AHEAD}, 2, 1},
    {FIXED, {128, 64, 16, 4, 2, 2, 1, GEMM_READS_AHEAD}, 2, 0.99},
    {FIXED, {64, 64, 16, 3, 2, 2, 1, GEMM_EAGER}, 4, 0.98},
    {SHRINKING, {64, 64, 32, 3, 2, 2, 1}, 2, 0.85},
    {FIXED, {32, 32, 64, 3, 1, 1, 4}, 2, 0.6},
    {0},
};

static const struct candidate f32_candidates[] = {
    {FIXED, {128, 64, 16, 3, 2, 2, 1, GEMM_READS_AHEAD}, 2, 0.83},
    {SHRINKING, {64, 64, 32, 2, 2, 2, 1}, 3, 0.68},
    {FIXED, {32, 32, 64, 3, 1, 1, 4}, 2, 0.58},
    {0},
};

static const struct candidate *candidates_for(const struct gemm_kernel *kernel)
{
    if (kernel->is_tf32)
        return tf32_candidates;
    return kernel->formats[GEMM_LEFT].dtype == SM86T_F32 ? f32_candidates : half_candidates;
}

static double peak_rate(const sm86t_target *target, const struct gemm_kernel *kernel)
{
    if (kernel->is_tf32)
        return target->tensor_rate / 2.0;
    return kernel->formats[GEMM_LEFT].dtype == SM86T_F32 ? FP32_RATE : target->tensor_rate;
}

static bool suits(const struct gemm_kernel *kernel, const struct gemm_shape *shape,
                  const struct candidate *candidate)
{
    const struct gemm_tile *tile = &candidate->tile;
    if (candidate->kind == SHRINKING)
        return true;
    for (int slot = GEMM_LEFT; slot < GEMM_RIGHT + gemm_right_count(kernel); slot++)
        if (kernel->formats[slot].access_bytes < OP_VECTOR_BYTES)
            return false;
    if (tile->warps_deep > 1)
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

/* In a tall tile whose rows are one line of a 16-bit result, warps that lie one above another can
 * each store whole lines. A weight's gradient is mostly f32, and a group has no registers to spare.
 */
static void stack_warps(struct gemm_tile *tile, const struct gemm_kernel *kernel)
{
    bool is_plain = kernel->gemm.layout != GEMM_TN && kernel->count == 1 &&
                    !kernel->gemm.epilogue.needs_scratch;
    int row_bytes = tile->columns * tile_element_bytes(kernel->formats->dtype);
    if (is_plain && tile->rows > tile->columns && row_bytes == TILE_LINE_BYTES) {
        tile->warps_down *= tile->warps_across;
        tile->warps_across = 1;
    }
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
    return depth;
}

/* The stages of work that hide a copy. */
static double copy_lead(const struct gemm_tile *tile)
{
    return fmax(1, tile->stages - (tile->pipeline == GEMM_READS_AHEAD ? 1.5 : 1));
}

/* The busiest SM goes at the pace of its arithmetic, of L2, or of the copies' latency. */
static double cycles(const sm86t_target *target, const struct gemm_kernel *kernel,
                     const struct gemm_shape *shape, const struct candidate *candidate,
                     const struct gemm_schedule *schedule)
{
    const struct gemm_tile *tile = &schedule->tile;
    int64_t parts = gemm_part_count(shape, schedule->part_depth);
    int64_t down = gemm_pieces(shape, GEMM_ROWS, tile->rows);
    int64_t across = gemm_pieces(shape, GEMM_COLUMNS, tile->columns);
    double rounds = (double)divide_up(parts * down * across, target->multiprocessors);
    double sums = tile->rows * tile->columns * gemm_right_count(kernel);
    double elements =
        (double)across * (double)gemm_pieces(shape, GEMM_ROWS, 1) +
        (double)down * (double)gemm_pieces(shape, GEMM_COLUMNS, 1) * gemm_right_count(kernel);
    double bytes = (double)parts * elements * tile_element_bytes(kernel->formats->dtype);

    double arithmetic = rounds * sums / peak_rate(target, kernel);
    double waves = ceil(rounds / candidate->resident);
    if (tile->pipeline == GEMM_EAGER && tile->stages == 2 && rounds < candidate->resident)
        return INFINITY; /* it gives up a stage for another block, and there is none */
    double latency = waves * COPY_CYCLES / copy_lead(tile) / tile->depth;
    double l2 =
        bytes / L2_BYTES_PER_CYCLE / target->multiprocessors + latency / LATENCY_HIDDEN_BY_L2;
    double per_depth = fmax(arithmetic, fmax(l2, latency)) / candidate->efficiency;
    double product = per_depth * block_depth(shape, schedule) + FIRST_BLOCK_CYCLES +
                     sums / LAST_BLOCK_SUMS + rounds * (BLOCK_CYCLES + sums / BLOCK_SUMS);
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
    int rights = gemm_right_count(kernel);
    struct gemm_schedule best = {0};
    double least_cycles = 0;

    for (const struct candidate *candidate = candidates_for(kernel); candidate->kind; candidate++) {
        struct gemm_schedule schedule = {.tile = candidate->tile};
        if (!suits(kernel, shape, candidate))
            continue;
        schedule.tile.columns /= rights;
        if (candidate->kind == SHRINKING)
            shrink_to_fit(&schedule.tile, shape, rights);
        else
            stack_warps(&schedule.tile, kernel);
        for (int64_t parts = 1; parts <= most_parts(kernel, shape); parts++) {
            int64_t depth = divide_up(gemm_longest_depth(shape), parts);
            schedule.part_depth = parts > 1 ? round_up(depth, schedule.tile.depth) : 0;
            double estimate = cycles(target, kernel, shape, candidate, &schedule);
            if (best.tile.rows == 0 || estimate <= least_cycles) {
                best = schedule;
                least_cycles = estimate;
            }
        }
    }
    return best;
}
