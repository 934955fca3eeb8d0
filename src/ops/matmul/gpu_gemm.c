/* The GEMM's two kernels: the product, and the sum of its parts for when the depth is cut. */
#include "ops/matmul/gemm_kernel.h"

#include "base/numbers.h"

enum {
    F32_RUN = OP_VECTOR_BYTES / sizeof(float),
    HALF_BYTES = 2,
    SUM_WARPS = 2, /* the block of the second kernel, and its tile */
    SUM_ROWS = SUM_WARPS * TILE_LANES_DOWN,
    SUM_COLUMNS = 64
};

/* ---- The result ---- */

/* Gives a matrix of the result's shape its bounds, and starts it at the block's tile. */
static struct tile_matrix window_of(struct kb *b, const struct gemm_block *block,
                                    struct tile_matrix matrix)
{
    if (!tile_present(matrix.format))
        return matrix;
    matrix.rows = tile_given(matrix.stride) ? block->sizes[GEMM_ROWS] : KB_NONE;
    matrix.columns = block->sizes[GEMM_COLUMNS];
    return tile_matrix_from(b, matrix, block->row, block->column);
}

static struct tile_matrix part_window(struct kb *b, const struct gemm_block *block,
                                      struct tile_matrix parts, kb_val part)
{
    kb_val first_row = kb_mul(b, part, block->sizes[GEMM_ROWS]);
    return window_of(b, block, tile_matrix_from(b, parts, first_row, KB_NONE));
}

static void reserve_scratch(struct kb *b, struct gemm_result *result, int bytes)
{
    result->scratch.bytes = bytes;
    if (bytes > 0)
        result->scratch.address = kb_shared(b, bytes, TILE_LINE_BYTES);
}

static int epilogue_bytes(const struct gemm_kernel *kernel, int rows, int columns)
{
    if (!kernel->gemm.epilogue.needs_scratch)
        return 0;
    int element_bytes = tile_element_bytes(kernel->formats[GEMM_LEFT].dtype);
    return gemm_right_count(kernel) * rows * columns * element_bytes;
}

static void finish(struct kb *b, const struct gemm_block *block, struct gemm_result *result)
{
    const struct gemm_epilogue *epilogue = &block->kernel->gemm.epilogue;
    for (int i = 0; i < GEMM_EXTRAS_MOST; i++)
        result->extras[i] = window_of(b, block, gemm_declare(b, block, GEMM_EXTRA + i));
    epilogue->finish(b, result, epilogue->variation);
}

static void pass_slots(struct gpu_arguments *arguments, const struct gemm_kernel *kernel, int first,
                       int end, const struct op_problem *problem, const struct op_call *call)
{
    for (int slot = first; slot < end; slot++)
        gemm_pass(arguments, kernel, slot, problem, call);
}

/* ---- Row sums ---- */

/* Makes row 0 of every lane the sum of all the warp's rows. */
static void add_up_rows(struct kb *b, struct tile_sums *sums)
{
    for (int column = 0; column < sums->columns.count; column++) {
        kb_val total = kb_get(b, tile_sum(sums, 0, column));
        for (int row = 1; row < sums->rows.count; row++)
            total = kb_add(b, total, kb_get(b, tile_sum(sums, row, column)));
        for (int distance = TILE_LANES_ACROSS; distance < KB_WARP; distance *= 2) {
            kb_val other = kb_shuffle_xor(b, total, distance);
            total = kb_add(b, total, other);
        }
        kb_set(b, tile_sum(sums, 0, column), total);
    }
    sums->rows.count = 1;
}

/* The left factor is stored [depth, rows]. Each warp sums down a share of the block's rows. */
static void sum_rows(struct kb *b, const struct gemm_block *block, struct tile_matrix left,
                     struct tile_matrix output)
{
    const struct gemm_tile *tile = &block->kernel->schedule.tile;
    int warps = gemm_threads(tile) / KB_WARP;
    int share = tile->rows / warps;
    int step = TILE_ROWS_MOST * TILE_LANES_DOWN;
    int run = (int)min_i64(F32_RUN, share / TILE_LANES_ACROSS);
    struct tile_sums sums;
    tile_sums_create(b, &sums, tile_axis_down(b, KB_NONE, 1, step, 1),
                     tile_axis_across(b, kb_warp(b), warps, share, run));

    left.rows = block->sizes[GEMM_DEPTH];
    left.columns = block->sizes[GEMM_ROWS];
    left = tile_matrix_from(b, left, KB_NONE, block->row);
    kb_val at = kb_for(b, kb_u32(b, 0), left.rows, kb_u32(b, step));
    tile_sums_add(b, &sums, tile_matrix_from(b, left, at, KB_NONE));
    kb_end_for(b);
    add_up_rows(b, &sums);

    output.rows = kb_u32(b, 1);
    output.columns = block->sizes[GEMM_ROWS];
    tile_sums_store(b, &sums, tile_matrix_from(b, output, KB_NONE, block->row),
                    (struct tile_scratch){0});
}

/* The row sums have a column of blocks to themselves, past the result's last. That keeps them out
 * of the main loop, and they find the left factor in L2. */
static void divert_to_row_sums(struct kb *b, const struct gemm_block *block,
                               struct tile_matrix left)
{
    struct tile_matrix output = gemm_declare(b, block, GEMM_ROW_SUMS);
    kb_val is_past = kb_ge(b, block->column, block->sizes[GEMM_COLUMNS]);
    kb_if(b, kb_and(b, is_past, kb_eqi(b, kb_block_id(b, KB_Z), 0)));
    sum_rows(b, block, left, output);
    kb_end_if(b);
    kb_exit_if(b, is_past);
}

/* ---- The product ---- */

/* The stages and the result take turns in the same shared memory. */
static int product_shared_bytes(const struct gemm_kernel *kernel)
{
    const struct gemm_tile *tile = &kernel->schedule.tile;
    int result = tile->rows * tile->columns * HALF_BYTES;
    if (kernel->schedule.part_depth == 0)
        result = (int)max_i64(result, epilogue_bytes(kernel, tile->rows, tile->columns));
    return (int)max_i64(gemm_shared_bytes(kernel), result);
}

void gemm_emit_product(struct kb *b, const void *spec)
{
    const struct gemm_kernel *kernel = spec;
    const struct gemm_tile *tile = &kernel->schedule.tile;
    bool cut = kernel->schedule.part_depth > 0;
    struct gemm_result result = {.dtype = kernel->formats[GEMM_LEFT].dtype};
    kb_block_size(b, gemm_threads(tile), 1, 1);
    reserve_scratch(b, &result, product_shared_bytes(kernel));
    struct gemm_block block = gemm_locate(b, kernel, tile->rows, tile->columns);
    if (gemm_is_grouped(kernel))
        gemm_enter_group(b, &block);
    kb_val part_depth = cut ? kb_param_u32(b, "part_depth") : KB_NONE;
    kb_val from = cut ? kb_mul(b, kb_block_id(b, KB_Z), part_depth) : kb_u32(b, 0);

    struct tile_matrix left = {0};
    if (tile_given(block.member))
        left = gemm_declare(b, &block, GEMM_LEFT);
    if (tile_present(kernel->formats[GEMM_ROW_SUMS]))
        divert_to_row_sums(b, &block, left);
    gemm_multiply(b, block, &result, left, from, part_depth);

    if (cut) {
        struct tile_matrix parts = gemm_declare_parts(b, &block);
        tile_sums_store(b, result.sums, part_window(b, &block, parts, kb_block_id(b, KB_Z)),
                        result.scratch);
    } else {
        finish(b, &block, &result);
    }
}

void gemm_bind_product(struct gpu_arguments *arguments, const void *spec,
                       const struct op_problem *problem, const struct op_call *call)
{
    const struct gemm_kernel *kernel = spec;
    const struct gemm_schedule *schedule = &kernel->schedule;
    struct gemm_shape shape = gemm_shape_of(kernel, problem, call->rows);
    if (gemm_is_grouped(kernel))
        gemm_pass_groups(arguments, kernel, problem, call);
    else
        gemm_pass_location(arguments, &shape, schedule->tile.rows, schedule->tile.columns,
                           tile_present(kernel->formats[GEMM_ROW_SUMS]));
    arguments->grid[KB_Z] = gemm_part_count(&shape, schedule->part_depth);
    if (schedule->part_depth > 0)
        gpu_pass_u32(arguments, (uint32_t)schedule->part_depth);
    gemm_pass(arguments, kernel, GEMM_LEFT, problem, call);
    gemm_pass(arguments, kernel, GEMM_ROW_SUMS, problem, call);
    pass_slots(arguments, kernel, GEMM_RIGHT, GEMM_ROW_SUMS, problem, call);
    if (schedule->part_depth > 0)
        gemm_pass_parts(arguments, kernel, &shape, call);
    else
        pass_slots(arguments, kernel, GEMM_EXTRA, GEMM_SLOTS, problem, call);
}

/* ---- The sum of the parts ---- */

void gemm_emit_sum(struct kb *b, const void *spec)
{
    const struct gemm_kernel *kernel = spec;
    struct gemm_result result = {.dtype = kernel->formats[GEMM_LEFT].dtype};
    kb_block_size(b, SUM_WARPS * KB_WARP, 1, 1);
    reserve_scratch(b, &result, epilogue_bytes(kernel, SUM_ROWS, SUM_COLUMNS));
    struct gemm_block block = gemm_locate(b, kernel, SUM_ROWS, SUM_COLUMNS);
    struct tile_matrix parts = gemm_declare_parts(b, &block);
    kb_val count = kb_param_u32(b, "part_count");
    tile_sums_create(b, result.sums, tile_axis_down(b, kb_warp(b), SUM_WARPS, TILE_LANES_DOWN, 1),
                     tile_axis_across(b, KB_NONE, 1, SUM_COLUMNS, F32_RUN));

    kb_val part = kb_for(b, kb_u32(b, 0), count, kb_u32(b, 1));
    tile_sums_add(b, result.sums, part_window(b, &block, parts, part));
    kb_end_for(b);
    finish(b, &block, &result);
}

void gemm_bind_sum(struct gpu_arguments *arguments, const void *spec,
                   const struct op_problem *problem, const struct op_call *call)
{
    const struct gemm_kernel *kernel = spec;
    struct gemm_shape shape = gemm_shape_of(kernel, problem, call->rows);
    gemm_pass_location(arguments, &shape, SUM_ROWS, SUM_COLUMNS, 0);
    gemm_pass_parts(arguments, kernel, &shape, call);
    gpu_pass_u32(arguments, (uint32_t)gemm_part_count(&shape, kernel->schedule.part_depth));
    pass_slots(arguments, kernel, GEMM_EXTRA, GEMM_SLOTS, problem, call);
}
