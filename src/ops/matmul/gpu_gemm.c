/* The GEMM kernel, and the kernel that adds up its parts when the depth is cut. */
#include "ops/matmul/gemm.h"

#include "base/numbers.h"
#include "ops/tile/grid.h"
#include "ops/tile/stream.h"

enum {
    BAND_TILES = 8, /* rows of tiles that run together, about the root of the number of SMs */
    PART_RUN = OP_VECTOR_BYTES / sizeof(float),
    SUM_WARPS = 2, /* the block of the second kernel, and its tile */
    SUM_ROWS = SUM_WARPS * TILE_LANES_DOWN,
    SUM_COLUMNS = 64
};

/* ---- What both kernels share ---- */

static void locate(struct kb *b, struct gemm_result *result, int tile_rows, int tile_columns)
{
    struct tile_cell cell = tile_grid_declare(b);
    result->rows = kb_param_u32(b, "rows");
    result->columns = kb_param_u32(b, "columns");
    result->row = kb_muli(b, cell.line, tile_rows);
    result->column = kb_muli(b, cell.step, tile_columns);
}

static void pass_location(struct gpu_arguments *arguments, struct gemm_sizes sizes, int tile_rows,
                          int tile_columns)
{
    tile_grid_pass(arguments, divide_up(sizes.rows, tile_rows),
                   divide_up(sizes.columns, tile_columns), BAND_TILES);
    gpu_pass_u32(arguments, (uint32_t)sizes.rows);
    gpu_pass_u32(arguments, (uint32_t)sizes.columns);
}

struct tile_matrix gemm_window(struct kb *b, const struct gemm_result *result,
                               struct tile_matrix matrix)
{
    matrix.rows = tile_given(matrix.stride) ? result->rows : KB_NONE;
    matrix.columns = result->columns;
    return tile_matrix_from(b, matrix, result->row, result->column);
}

/* The parts lie one below another in the workspace, with their rows padded to whole accesses. */
static const struct tile_format part_format = {.dtype = SM86T_F32, .access_bytes = OP_VECTOR_BYTES};

static struct tile_matrix part_window(struct kb *b, const struct gemm_result *result,
                                      struct tile_matrix parts, kb_val part)
{
    return gemm_window(b, result,
                       tile_matrix_from(b, parts, kb_mul(b, part, result->rows), KB_NONE));
}

static void pass_parts(struct gpu_arguments *arguments, const struct gemm_call *call)
{
    tile_matrix_pass(arguments, part_format, call->parts, round_up(call->sizes.columns, PART_RUN));
}

int64_t gemm_parts(const struct gemm_schedule *schedule, int64_t depth)
{
    return schedule->part_depth > 0 ? max_i64(1, divide_up(depth, schedule->part_depth)) : 1;
}

size_t gemm_workspace_bytes(const struct gemm_schedule *schedule, struct gemm_sizes sizes)
{
    if (schedule->part_depth == 0)
        return 0;
    int64_t part_floats = sizes.rows * round_up(sizes.columns, PART_RUN);
    return (size_t)(gemm_parts(schedule, sizes.depth) * part_floats) * sizeof(float);
}

/* ---- The product ---- */

struct gemm {
    const struct gemm_kernel *kernel;
    struct gemm_result result;
    struct tile_stream stream;
    struct tile_factor factors[GEMM_FACTORS];
};

static int threads_of(const struct gemm_tile *tile)
{
    return tile->warps_down * tile->warps_across * KB_WARP;
}

static struct tile stage_tile(const struct gemm_kernel *kernel, enum tile_side side)
{
    const struct gemm_tile *shape = &kernel->schedule.tile;
    int extent = side == TILE_LEFT ? shape->rows : shape->columns;
    bool across = kernel->orders[side] == TILE_DEPTH_ACROSS;
    sm86t_dtype dtype = kernel->formats[side].dtype;
    return (struct tile){
        .dtype = dtype,
        .rows = across ? extent : shape->depth,
        .columns = across ? shape->depth : extent,
        .swizzled = tile_product_swizzles(dtype, kernel->orders[side]),
    };
}

/* The stages, and later a bf16 output, take turns in the same shared memory. */
static void reserve_shared(struct kb *b, struct gemm *gemm)
{
    const struct gemm_tile *shape = &gemm->kernel->schedule.tile;
    gemm->stream.stages = shape->stages;
    gemm->stream.stage_bytes = tile_bytes(stage_tile(gemm->kernel, TILE_LEFT)) +
                               tile_bytes(stage_tile(gemm->kernel, TILE_RIGHT));

    struct tile output = {.dtype = SM86T_BF16, .rows = shape->rows, .columns = shape->columns};
    struct tile_scratch *scratch = &gemm->result.scratch;
    scratch->bytes = (int)max_i64(shape->stages * gemm->stream.stage_bytes, tile_bytes(output));
    scratch->address = kb_shared(b, scratch->bytes, TILE_LINE_BYTES);
}

static void declare_depth(struct kb *b, struct gemm *gemm)
{
    struct tile_stream *stream = &gemm->stream;
    stream->step = gemm->kernel->schedule.tile.depth;
    stream->from = kb_u32(b, 0);
    stream->to = kb_param_u32(b, "depth");
    if (gemm->kernel->schedule.part_depth > 0) {
        kb_val part_depth = kb_param_u32(b, "part_depth");
        stream->from = kb_mul(b, kb_block_id(b, KB_Z), part_depth);
        stream->to = kb_min(b, stream->to, kb_add(b, stream->from, part_depth));
    }
}

static void create_sums(struct kb *b, struct gemm *gemm)
{
    const struct gemm_kernel *kernel = gemm->kernel;
    const struct gemm_tile *shape = &kernel->schedule.tile;
    sm86t_dtype dtype = kernel->formats[TILE_LEFT].dtype;
    int rows = shape->rows / shape->warps_down;
    int columns = shape->columns / shape->warps_across;
    int row_run = tile_product_run(dtype, TILE_LEFT, kernel->orders[TILE_LEFT], rows);
    int column_run = tile_product_run(dtype, TILE_RIGHT, kernel->orders[TILE_RIGHT], columns);

    kb_val down = kb_divi(b, kb_warp(b), shape->warps_across);
    kb_val across = kb_remi(b, kb_warp(b), shape->warps_across);
    tile_sums_create(b, &gemm->result.sums,
                     tile_axis_down(b, down, shape->warps_down, rows, row_run),
                     tile_axis_across(b, across, shape->warps_across, columns, column_run));
}

static void declare_factor(struct kb *b, struct gemm *gemm, enum tile_side side, int stage_offset)
{
    const struct gemm_kernel *kernel = gemm->kernel;
    const struct gemm_result *result = &gemm->result;
    bool left = side == TILE_LEFT;
    bool across = kernel->orders[side] == TILE_DEPTH_ACROSS;
    kb_val lines = left ? result->rows : result->columns;
    kb_val first = left ? result->row : result->column;

    struct tile_matrix matrix =
        tile_matrix_declare(b, kernel->formats[side], left ? "left" : "right");
    matrix.rows = across ? lines : gemm->stream.to;
    matrix.columns = across ? gemm->stream.to : lines;
    matrix = tile_matrix_from(b, matrix, across ? first : KB_NONE, across ? KB_NONE : first);

    struct tile tile = stage_tile(kernel, side);
    tile.address = kb_addi(b, result->scratch.address, stage_offset);
    tile_stream_add(&gemm->stream,
                    tile_copy_prepare(b, tile, matrix, threads_of(&kernel->schedule.tile)), across);
    gemm->factors[side] = tile_factor_of(b, tile, side, kernel->orders[side],
                                         left ? result->sums.rows : result->sums.columns);
}

static void shift_factors(struct kb *b, const struct gemm *gemm, kb_val stage,
                          struct tile_factor *factors)
{
    for (int side = 0; side < GEMM_FACTORS; side++)
        factors[side] = tile_factor_shifted(b, gemm->factors[side], stage);
}

static void multiply(struct kb *b, struct gemm *gemm)
{
    struct tile_factor factors[GEMM_FACTORS];
    kb_val stage = tile_stream_begin(b, &gemm->stream);
    shift_factors(b, gemm, stage, factors);
    tile_product(b, &gemm->result.sums, &factors[TILE_LEFT], &factors[TILE_RIGHT]);
    tile_stream_end(b, &gemm->stream);
}

/* One step's registers of both factors. */
struct step {
    struct tile_slice slices[GEMM_FACTORS];
};

static void load_step(struct kb *b, struct step *step, const struct tile_factor *factors, int depth)
{
    for (int side = 0; side < GEMM_FACTORS; side++)
        tile_slice_load(b, &step->slices[side], &factors[side], depth);
}

/* Each step loads the next before it multiplies, and the last does so from the next stage. So the
 * barrier has a step's arithmetic queued behind it, and the tensor cores never wait for a load. */
static void multiply_reading_ahead(struct kb *b, struct gemm *gemm)
{
    struct tile_stream *stream = &gemm->stream;
    int step_depth = tile_product_step(gemm->kernel->formats[TILE_LEFT].dtype);
    struct tile_factor factors[GEMM_FACTORS];
    struct step current;
    kb_var carried[GEMM_FACTORS][TILE_SLICE_MOST];

    kb_val stage = tile_stream_prime(b, stream);
    shift_factors(b, gemm, stage, factors);
    load_step(b, &current, factors, 0);
    for (int side = 0; side < GEMM_FACTORS; side++)
        for (int i = 0; i < current.slices[side].count; i++)
            carried[side][i] = kb_variable(b, current.slices[side].values[i]);

    stage = tile_stream_open(b, stream);
    shift_factors(b, gemm, stage, factors);
    for (int side = 0; side < GEMM_FACTORS; side++)
        for (int i = 0; i < current.slices[side].count; i++)
            current.slices[side].values[i] = kb_get(b, carried[side][i]);

    for (int depth = step_depth; depth <= stream->step; depth += step_depth) {
        if (depth == stream->step) {
            stage = tile_stream_turn(b, stream);
            shift_factors(b, gemm, stage, factors);
        }
        struct step next;
        load_step(b, &next, factors, depth % stream->step);
        if (depth == step_depth)
            tile_stream_fetch_ahead(b, stream);
        tile_product_of_slices(b, &gemm->result.sums, &current.slices[TILE_LEFT],
                               &current.slices[TILE_RIGHT]);
        current = next;
    }

    for (int side = 0; side < GEMM_FACTORS; side++)
        for (int i = 0; i < current.slices[side].count; i++)
            kb_set(b, carried[side][i], current.slices[side].values[i]);
    tile_stream_close(b);
}

static void store_part(struct kb *b, const struct gemm_result *result)
{
    struct tile_matrix parts = tile_matrix_declare(b, part_format, "parts");
    struct tile_matrix part = part_window(b, result, parts, kb_block_id(b, KB_Z));
    tile_sums_store(b, &result->sums, part, result->scratch);
}

void gemm_emit(struct kb *b, const struct gemm_kernel *kernel, struct gemm_epilogue epilogue)
{
    const struct gemm_tile *shape = &kernel->schedule.tile;
    struct gemm gemm = {.kernel = kernel};
    kb_block_size(b, threads_of(shape), 1, 1);
    reserve_shared(b, &gemm);
    locate(b, &gemm.result, shape->rows, shape->columns);
    declare_depth(b, &gemm);
    create_sums(b, &gemm);
    declare_factor(b, &gemm, TILE_LEFT, 0);
    declare_factor(b, &gemm, TILE_RIGHT, tile_bytes(stage_tile(kernel, TILE_LEFT)));

    if (shape->reads_ahead)
        multiply_reading_ahead(b, &gemm);
    else
        multiply(b, &gemm);

    if (kernel->schedule.part_depth > 0)
        store_part(b, &gemm.result);
    else
        epilogue.finish(b, &gemm.result, epilogue.context);
}

void gemm_pass(struct gpu_arguments *arguments, const struct gemm_kernel *kernel,
               const struct gemm_call *call)
{
    const struct gemm_schedule *schedule = &kernel->schedule;
    pass_location(arguments, call->sizes, schedule->tile.rows, schedule->tile.columns);
    arguments->grid[KB_Z] = gemm_parts(schedule, call->sizes.depth);
    gpu_pass_u32(arguments, (uint32_t)call->sizes.depth);
    if (schedule->part_depth > 0)
        gpu_pass_u32(arguments, (uint32_t)schedule->part_depth);
    for (int side = 0; side < GEMM_FACTORS; side++)
        tile_matrix_pass(arguments, kernel->formats[side], call->factors[side],
                         call->strides[side]);
    if (schedule->part_depth > 0)
        pass_parts(arguments, call);
}

/* ---- The sum of the parts ---- */

void gemm_emit_sum(struct kb *b, struct gemm_epilogue epilogue)
{
    struct gemm_result result = {0};
    kb_block_size(b, SUM_WARPS * KB_WARP, 1, 1);
    locate(b, &result, SUM_ROWS, SUM_COLUMNS);
    struct tile_matrix parts = tile_matrix_declare(b, part_format, "parts");
    kb_val count = kb_param_u32(b, "part_count");
    tile_sums_create(b, &result.sums, tile_axis_down(b, kb_warp(b), SUM_WARPS, TILE_LANES_DOWN, 1),
                     tile_axis_across(b, KB_NONE, 1, SUM_COLUMNS, PART_RUN));

    kb_val part = kb_for(b, kb_u32(b, 0), count, kb_u32(b, 1));
    tile_sums_add(b, &result.sums, part_window(b, &result, parts, part));
    kb_end_for(b);
    epilogue.finish(b, &result, epilogue.context);
}

void gemm_pass_sum(struct gpu_arguments *arguments, const struct gemm_schedule *schedule,
                   const struct gemm_call *call)
{
    pass_location(arguments, call->sizes, SUM_ROWS, SUM_COLUMNS);
    pass_parts(arguments, call);
    gpu_pass_u32(arguments, (uint32_t)gemm_parts(schedule, call->sizes.depth));
}
