/* The GEMM's main loop: from the factors in global memory to a block's sums in registers. */
#include "ops/matmul/gemm_kernel.h"

#include "base/numbers.h"
#include "ops/tile/stream.h"

enum {
    FACTORS_MOST = GEMM_PAIRED + 1 /* indexed by enum gemm_slot */
};

struct loop {
    struct gemm_block block;
    struct gemm_result *result;
    int factor_count;
    struct tile_stream stream;
    struct tile_factor factors[FACTORS_MOST];
};

/* ---- Shared memory ---- */

static enum tile_order order_of(const struct gemm_kernel *kernel, enum gemm_slot slot)
{
    bool across =
        slot == GEMM_LEFT ? kernel->gemm.layout != GEMM_TN : kernel->gemm.layout == GEMM_NT;
    return across ? TILE_DEPTH_ACROSS : TILE_DEPTH_DOWN;
}

static struct tile stage_tile(const struct gemm_kernel *kernel, enum gemm_slot slot)
{
    const struct gemm_tile *shape = &kernel->schedule.tile;
    int extent = slot == GEMM_LEFT ? shape->rows : shape->columns;
    enum tile_order order = order_of(kernel, slot);
    return (struct tile){
        .dtype = kernel->formats[slot].dtype,
        .rows = order == TILE_DEPTH_ACROSS ? extent : shape->depth,
        .columns = order == TILE_DEPTH_ACROSS ? shape->depth : extent,
        .swizzle_bytes = tile_product_swizzle(gemm_arithmetic(kernel), order),
    };
}

/* Of the factors before `end`. */
static int stage_bytes(const struct gemm_kernel *kernel, int end)
{
    int bytes = 0;
    for (int slot = 0; slot < end; slot++)
        bytes += tile_bytes(stage_tile(kernel, slot));
    return bytes;
}

int gemm_shared_bytes(const struct gemm_kernel *kernel)
{
    const struct gemm_tile *shape = &kernel->schedule.tile;
    int stages = shape->stages * stage_bytes(kernel, GEMM_RIGHT + gemm_right_count(kernel));
    int every_warps_sums = shape->warps_deep * shape->rows * shape->columns * (int)sizeof(float);
    return shape->warps_deep > 1 ? (int)max_i64(stages, every_warps_sums) : stages;
}

/* ---- Setting out ---- */

static void create_sums(struct kb *b, const struct loop *loop)
{
    const struct gemm_kernel *kernel = loop->block.kernel;
    const struct gemm_tile *shape = &kernel->schedule.tile;
    sm86t_dtype dtype = gemm_arithmetic(kernel);
    int rows = shape->rows / shape->warps_down;
    int columns = shape->columns / shape->warps_across;
    int row_run = tile_product_run(dtype, TILE_LEFT, order_of(kernel, GEMM_LEFT), rows);
    int column_run = tile_product_run(dtype, TILE_RIGHT, order_of(kernel, GEMM_RIGHT), columns);

    kb_val down = kb_divi(b, kb_warp(b), shape->warps_across);
    kb_val across = kb_remi(b, kb_warp(b), shape->warps_across);
    for (int i = 0; i < gemm_right_count(kernel); i++)
        tile_sums_create(b, &loop->result->sums[i],
                         tile_axis_down(b, down, shape->warps_down, rows, row_run),
                         tile_axis_across(b, across, shape->warps_across, columns, column_run));
}

static void add_factor(struct kb *b, struct loop *loop, enum gemm_slot slot,
                       struct tile_matrix matrix)
{
    const struct gemm_block *block = &loop->block;
    const struct gemm_tile *shape = &block->kernel->schedule.tile;
    enum tile_order order = order_of(block->kernel, slot);
    bool left = slot == GEMM_LEFT;
    bool across = order == TILE_DEPTH_ACROSS;
    kb_val lines = block->sizes[left ? GEMM_ROWS : GEMM_COLUMNS];
    kb_val first = left ? block->row : block->column;

    matrix.rows = across ? lines : loop->stream.to;
    matrix.columns = across ? loop->stream.to : lines;
    matrix = tile_matrix_from(b, matrix, across ? first : KB_NONE, across ? KB_NONE : first);

    struct tile tile = stage_tile(block->kernel, slot);
    tile.address = kb_addi(b, loop->result->scratch.address, stage_bytes(block->kernel, slot));
    tile_stream_add(&loop->stream, tile_copy_prepare(b, tile, matrix, gemm_threads(shape)), across);

    const struct tile_sums *sums = loop->result->sums;
    struct tile_factor *factor = &loop->factors[slot];
    *factor = tile_factor_as(b, gemm_arithmetic(block->kernel), tile, left ? TILE_LEFT : TILE_RIGHT,
                             order, left ? sums->rows : sums->columns);
    if (shape->warps_deep > 1)
        *factor = tile_factor_share(b, *factor, kb_warp(b), shape->warps_deep);
}

/* ---- The loop ---- */

static void shift_factors(struct kb *b, const struct loop *loop, kb_val stage,
                          struct tile_factor *factors)
{
    for (int slot = 0; slot < loop->factor_count; slot++)
        factors[slot] = tile_factor_shifted(b, loop->factors[slot], stage);
}

/* One step's registers of every factor. */
struct step {
    struct tile_slice slices[FACTORS_MOST];
};

static void find_step(const struct loop *loop, struct step *step, const struct tile_factor *factors,
                      int depth)
{
    for (int slot = 0; slot < loop->factor_count; slot++)
        tile_slice_at(&step->slices[slot], &factors[slot], depth);
}

static void load_step(struct kb *b, const struct loop *loop, struct step *step,
                      const struct tile_factor *factors, int depth)
{
    find_step(loop, step, factors, depth);
    for (int slot = 0; slot < loop->factor_count; slot++)
        tile_slice_load(b, &step->slices[slot]);
}

static void multiply_step(struct kb *b, const struct loop *loop, struct step *step)
{
    for (int slot = GEMM_RIGHT; slot < loop->factor_count; slot++)
        tile_product_of_slices(b, &loop->result->sums[slot - GEMM_RIGHT], &step->slices[GEMM_LEFT],
                               &step->slices[slot]);
}

static void run_plainly(struct kb *b, struct loop *loop)
{
    struct tile_factor factors[FACTORS_MOST] = {0};
    kb_val stage = tile_stream_begin(b, &loop->stream);
    shift_factors(b, loop, stage, factors);
    for (int depth = 0; depth < factors->depth; depth += tile_product_step(factors->dtype)) {
        struct step step;
        find_step(loop, &step, factors, depth);
        multiply_step(b, loop, &step);
    }
    tile_stream_end(b, &loop->stream);
}

/* Lists the registers of a step, and gives how many there are. */
static int list_registers(const struct loop *loop, struct step *step, kb_val **registers)
{
    int count = 0;
    for (int slot = 0; slot < loop->factor_count; slot++)
        for (int i = 0; i < step->slices[slot].count; i++)
            registers[count++] = &step->slices[slot].values[i];
    return count;
}

/* Each step loads the next before it multiplies, and the last does so from the next stage. So the
 * barrier has a step's arithmetic queued behind it, and the tensor cores never wait for a load. */
static void run_reading_ahead(struct kb *b, struct loop *loop)
{
    struct tile_stream *stream = &loop->stream;
    int step_depth = tile_product_step(loop->factors->dtype);
    struct tile_factor factors[FACTORS_MOST];
    struct step current;
    kb_val *registers[FACTORS_MOST * TILE_SLICE_MOST];
    kb_var carried[FACTORS_MOST * TILE_SLICE_MOST];

    kb_val stage = tile_stream_prime(b, stream);
    shift_factors(b, loop, stage, factors);
    load_step(b, loop, &current, factors, 0);
    int count = list_registers(loop, &current, registers);
    for (int i = 0; i < count; i++)
        carried[i] = kb_variable(b, *registers[i]);

    stage = tile_stream_open(b, stream);
    shift_factors(b, loop, stage, factors);
    for (int i = 0; i < count; i++)
        *registers[i] = kb_get(b, carried[i]);
    for (int depth = step_depth; depth <= stream->step; depth += step_depth) {
        if (depth == stream->step) {
            stage = tile_stream_turn(b, stream);
            shift_factors(b, loop, stage, factors);
        }
        struct step next;
        load_step(b, loop, &next, factors, depth % stream->step);
        if (depth == (stream->is_eager ? stream->step : step_depth))
            tile_stream_fetch_ahead(b, stream);
        multiply_step(b, loop, &current);
        current = next;
    }
    for (int i = 0; i < count; i++)
        kb_set(b, carried[i], *registers[i]);
    tile_stream_close(b);
}

static void add_member(struct kb *b, struct loop *loop, struct tile_matrix left, kb_val from,
                       kb_val most)
{
    const struct gemm_kernel *kernel = loop->block.kernel;
    const struct gemm_tile *shape = &kernel->schedule.tile;
    kb_val depth = loop->block.sizes[GEMM_DEPTH];
    loop->stream = (struct tile_stream){
        .stages = shape->stages,
        .stage_bytes = stage_bytes(kernel, loop->factor_count),
        .is_eager = shape->pipeline == GEMM_EAGER,
        .from = from,
        .to = tile_given(most) ? kb_min(b, depth, kb_add(b, from, most)) : depth,
        .step = shape->depth,
    };
    add_factor(b, loop, GEMM_LEFT, left);
    for (int slot = GEMM_RIGHT; slot < loop->factor_count; slot++)
        add_factor(b, loop, slot, gemm_declare(b, &loop->block, slot));
    if (shape->pipeline == GEMM_PLAIN)
        run_plainly(b, loop);
    else
        run_reading_ahead(b, loop);
}

void gemm_multiply(struct kb *b, struct gemm_block block, struct gemm_result *result,
                   struct tile_matrix left, kb_val from, kb_val most)
{
    const struct gemm_kernel *kernel = block.kernel;
    struct loop loop = {block, result, GEMM_RIGHT + gemm_right_count(kernel)};
    create_sums(b, &loop);

    bool every_member = !tile_given(block.member);
    bool several = every_member && kernel->count > 1;
    if (every_member) {
        kb_val member = kb_u32(b, 0);
        if (several)
            member = kb_for(b, member, kb_u32(b, kernel->count), kb_u32(b, 1));
        gemm_select_member(b, &loop.block, member);
        left = gemm_declare(b, &loop.block, GEMM_LEFT);
    }
    add_member(b, &loop, left, from, most);
    if (several)
        kb_end_for(b);
    if (kernel->schedule.tile.warps_deep > 1)
        tile_sums_gather(b, result->sums, result->scratch);
}
