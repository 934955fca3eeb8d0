/* The two engines of a warp's product. Each says where a lane reads a tile, how a slice of it lies
 * in registers, and how two slices multiply. A slice is loaded piece by piece as it is needed. */
#include "ops/tile/product.h"

#include "base/numbers.h"

enum {
    MMA_SIDE = 16,     /* of the square that one ldmatrix loads; also the depth of an mma */
    MMA_HALF = 8,      /* the side of one of its four matrices */
    MMA_REGISTERS = 4, /* that hold the square */
    MMA_RUN = 2,       /* neighbouring columns of a lane */
    FFMA_STEP = 4      /* floats in a 128-bit load */
};

struct engine {
    int step;
    int (*registers)(const struct tile_axis *axis); /* in a slice */
    struct tile_cursor (*cursor)(struct kb *b, struct tile tile, const struct tile_factor *factor);
    void (*load)(struct kb *b, struct tile_slice *slice, int index);
    void (*convert)(struct kb *b, struct tile_slice *slice, const struct tile_sums *sums,
                    sm86t_dtype dtype);
    void (*multiply)(struct kb *b, const struct tile_sums *sums, struct tile_slice *left,
                     struct tile_slice *right);
};

static const struct engine *engine_for(sm86t_dtype dtype);

static const struct engine *engine_of(const struct tile_factor *factor)
{
    return engine_for(factor->cursor.tile.dtype);
}

static kb_val slice_get(struct kb *b, struct tile_slice *slice, int index)
{
    if (!tile_given(slice->values[index]) && slice->factor)
        engine_of(slice->factor)->load(b, slice, index);
    return slice->values[index];
}

/* `line` is a row of a left factor, or a column of a right one. */
static struct tile_cursor cursor_at(struct kb *b, struct tile tile, enum tile_order order,
                                    kb_val line, kb_val depth)
{
    return order == TILE_DEPTH_ACROSS ? tile_cursor_at(b, tile, line, depth)
                                      : tile_cursor_at(b, tile, depth, line);
}

static struct tile_place place_at(struct kb *b, const struct tile_factor *factor, int line,
                                  int depth)
{
    return factor->order == TILE_DEPTH_ACROSS ? tile_cursor_place(b, &factor->cursor, line, depth)
                                              : tile_cursor_place(b, &factor->cursor, depth, line);
}

/* ---- Tensor cores. A slice is a list of 16 x 16 squares, each in the order that mma takes. ----
 */

static const struct {
    enum kb_mma kind;
    kb_val (*pack)(struct kb *b, kb_val low, kb_val high);
} mma_types[] = {
    [SM86T_BF16] = {KB_MMA_BF16, kb_pack_bf16},
    [SM86T_F16] = {KB_MMA_F16, kb_pack_f16},
};

static int mma_registers(const struct tile_axis *axis)
{
    return axis->count * axis->lanes / MMA_SIDE * MMA_REGISTERS;
}

/* Of a square's four matrices, the left factor wants the two of one depth first, and the right
 * the two of one range of columns. */
static struct tile_cursor mma_cursor(struct kb *b, struct tile tile,
                                     const struct tile_factor *factor)
{
    kb_val lane = kb_lane(b);
    kb_val fast_half = kb_andi(b, lane, MMA_HALF);
    kb_val slow_half = kb_andi(b, kb_shri(b, lane, 1), MMA_HALF);
    kb_val tile_row = kb_remi(b, lane, MMA_HALF);

    kb_val line = kb_add(b, factor->axis.origin, factor->side == TILE_LEFT ? fast_half : slow_half);
    kb_val depth = factor->side == TILE_LEFT ? slow_half : fast_half;
    if (factor->order == TILE_DEPTH_ACROSS)
        line = kb_add(b, line, tile_row);
    else
        depth = kb_add(b, depth, tile_row);
    return cursor_at(b, tile, factor->order, line, depth);
}

static void mma_load(struct kb *b, struct tile_slice *slice, int index)
{
    int square = index / MMA_REGISTERS;
    struct tile_place from = place_at(b, slice->factor, square * MMA_SIDE, slice->depth);
    bool transpose = slice->factor->order == TILE_DEPTH_DOWN;
    kb_vec words = kb_ldmatrix(b, MMA_REGISTERS, transpose, from.address, from.offset);
    for (int i = 0; i < MMA_REGISTERS; i++)
        slice->values[square * MMA_REGISTERS + i] = words.v[i];
}

/* Two neighbouring results of mma, packed, are laid out just as its left operand is. */
static void mma_convert(struct kb *b, struct tile_slice *slice, const struct tile_sums *sums,
                        sm86t_dtype dtype)
{
    for (int i = 0; i < mma_registers(&sums->rows); i++) {
        int row = i / MMA_REGISTERS * 2 + i % 2;
        int column = slice->depth / TILE_LANES_ACROSS + i % MMA_REGISTERS / 2 * MMA_RUN;
        slice->values[i] = mma_types[dtype].pack(b, kb_get(b, tile_sum(sums, row, column)),
                                                 kb_get(b, tile_sum(sums, row, column + 1)));
    }
}

static void mma_multiply(struct kb *b, const struct tile_sums *sums, struct tile_slice *left,
                         struct tile_slice *right)
{
    for (int column = 0; column < sums->columns.count; column += MMA_RUN) {
        for (int row = 0; row < sums->rows.count; row += 2) {
            int square = row / 2 * MMA_REGISTERS;
            slice_get(b, left, square);
            slice_get(b, right, column);
            kb_var four[] = {tile_sum(sums, row, column), tile_sum(sums, row, column + 1),
                             tile_sum(sums, row + 1, column), tile_sum(sums, row + 1, column + 1)};
            kb_mma(b, mma_types[right->factor->cursor.tile.dtype].kind, four, &left->values[square],
                   &right->values[column]);
        }
    }
}

/* ---- FP32. A slice holds FFMA_STEP depths of each of the lane's lines, line by line. ---- */

static int ffma_registers(const struct tile_axis *axis)
{
    return axis->count * FFMA_STEP;
}

static struct tile_cursor ffma_cursor(struct kb *b, struct tile tile,
                                      const struct tile_factor *factor)
{
    return cursor_at(b, tile, factor->order, factor->axis.first, KB_NONE);
}

/* One load gives every depth of a line, or one depth of a run of lines. */
static void ffma_load(struct kb *b, struct tile_slice *slice, int index)
{
    const struct tile_factor *factor = slice->factor;
    bool across = factor->order == TILE_DEPTH_ACROSS;
    int count = across ? FFMA_STEP : factor->axis.run;
    int line = index / FFMA_STEP;
    int depth = index % FFMA_STEP;
    if (across)
        depth = 0;
    else
        line -= line % count;

    struct tile_place from =
        place_at(b, factor, tile_axis_offset(&factor->axis, line), slice->depth + depth);
    kb_vec floats = kb_load_vec(b, KB_F32, count, from.address, from.offset);
    for (int i = 0; i < count; i++)
        slice->values[line * FFMA_STEP + depth + i * (across ? 1 : FFMA_STEP)] = floats.v[i];
}

/* A row of the sums is spread over four lanes, and each of them needs all of it. */
static void ffma_convert(struct kb *b, struct tile_slice *slice, const struct tile_sums *sums,
                         sm86t_dtype dtype)
{
    (void)dtype;
    kb_val first_lane = kb_andi(b, kb_lane(b), -TILE_LANES_ACROSS);
    int run = sums->columns.run;
    for (int i = 0; i < FFMA_STEP; i++) {
        int depth = slice->depth + i;
        int column = depth / (run * TILE_LANES_ACROSS) * run + depth % run;
        kb_val owner = kb_addi(b, first_lane, depth / run % TILE_LANES_ACROSS);
        for (int row = 0; row < sums->rows.count; row++)
            slice->values[row * FFMA_STEP + i] =
                kb_shuffle(b, KB_SHUFFLE_INDEX, kb_get(b, tile_sum(sums, row, column)), owner);
    }
}

static void ffma_column(struct kb *b, const struct tile_sums *sums, struct tile_slice *left,
                        kb_val right, int column, int depth)
{
    for (int i = 0; i < sums->rows.count; i++) {
        /* Down one column and up the next, so that each instruction shares a source with the last.
         */
        int row = column % 2 == 0 ? i : sums->rows.count - 1 - i;
        kb_val factor = slice_get(b, left, row * FFMA_STEP + depth);
        kb_var sum = tile_sum(sums, row, column);
        kb_set(b, sum, kb_mad(b, factor, right, kb_get(b, sum)));
    }
}

/* A run of columns at a time, which keeps few registers of the right factor alive. */
static void ffma_multiply(struct kb *b, const struct tile_sums *sums, struct tile_slice *left,
                          struct tile_slice *right)
{
    int run = sums->columns.run;
    for (int first = 0; first < sums->columns.count; first += run) {
        for (int depth = 0; depth < FFMA_STEP; depth++) {
            for (int column = first; column < first + run; column++) {
                kb_val factor = slice_get(b, right, column * FFMA_STEP + depth);
                ffma_column(b, sums, left, factor, column, depth);
            }
        }
    }
}

/* ---- Both ---- */

static const struct engine *engine_for(sm86t_dtype dtype)
{
    static const struct engine tensor_cores = {MMA_SIDE, mma_registers, mma_cursor,
                                               mma_load, mma_convert,   mma_multiply};
    static const struct engine fp32 = {FFMA_STEP, ffma_registers, ffma_cursor,
                                       ffma_load, ffma_convert,   ffma_multiply};
    return dtype == SM86T_F32 ? &fp32 : &tensor_cores;
}

static bool reads_runs(sm86t_dtype dtype, enum tile_order order)
{
    return dtype == SM86T_F32 && order == TILE_DEPTH_DOWN;
}

int tile_product_run(sm86t_dtype dtype, enum tile_side side, enum tile_order order, int extent)
{
    int lanes = side == TILE_LEFT ? TILE_LANES_DOWN : TILE_LANES_ACROSS;
    if (reads_runs(dtype, order))
        return (int)min_i64(FFMA_STEP, extent / lanes);
    return side == TILE_LEFT ? 1 : MMA_RUN;
}

int tile_product_swizzle(sm86t_dtype dtype, enum tile_order order)
{
    return reads_runs(dtype, order) ? 0 : TILE_CHUNK_BYTES;
}

int tile_product_step(sm86t_dtype dtype)
{
    return engine_for(dtype)->step;
}

struct tile_factor tile_factor_of(struct kb *b, struct tile tile, enum tile_side side,
                                  enum tile_order order, struct tile_axis axis)
{
    struct tile_factor factor = {.side = side, .order = order, .axis = axis};
    factor.depth = order == TILE_DEPTH_ACROSS ? tile.columns : tile.rows;
    factor.cursor = engine_for(tile.dtype)->cursor(b, tile, &factor);
    return factor;
}

struct tile_factor tile_factor_shifted(struct kb *b, struct tile_factor factor, kb_val bytes)
{
    factor.cursor = tile_cursor_shifted(b, factor.cursor, bytes);
    return factor;
}

struct tile_factor tile_factor_share(struct kb *b, struct tile_factor factor, kb_val part,
                                     int parts)
{
    factor.depth /= parts;
    kb_val first = kb_muli(b, part, factor.depth);
    bool across = factor.order == TILE_DEPTH_ACROSS;
    factor.cursor =
        tile_cursor_moved(b, factor.cursor, across ? KB_NONE : first, across ? first : KB_NONE);
    return factor;
}

void tile_product(struct kb *b, const struct tile_sums *sums, const struct tile_factor *left,
                  const struct tile_factor *right)
{
    const struct engine *engine = engine_of(right);
    for (int depth = 0; depth < right->depth; depth += engine->step) {
        struct tile_slice left_slice = {.factor = left, .depth = depth};
        struct tile_slice right_slice = {.factor = right, .depth = depth};
        engine->multiply(b, sums, &left_slice, &right_slice);
    }
}

void tile_product_of_sums(struct kb *b, const struct tile_sums *sums, const struct tile_sums *left,
                          const struct tile_factor *right)
{
    const struct engine *engine = engine_of(right);
    for (int depth = 0; depth < right->depth; depth += engine->step) {
        struct tile_slice left_slice = {.depth = depth};
        struct tile_slice right_slice = {.factor = right, .depth = depth};
        engine->convert(b, &left_slice, left, right->cursor.tile.dtype);
        engine->multiply(b, sums, &left_slice, &right_slice);
    }
}

void tile_slice_at(struct tile_slice *slice, const struct tile_factor *factor, int depth)
{
    *slice = (struct tile_slice){.factor = factor, .depth = depth};
    slice->count = engine_of(factor)->registers(&factor->axis);
}

void tile_slice_load(struct kb *b, struct tile_slice *slice)
{
    for (int i = 0; i < slice->count; i++)
        slice_get(b, slice, i);
}

void tile_product_of_slices(struct kb *b, const struct tile_sums *sums, struct tile_slice *left,
                            struct tile_slice *right)
{
    engine_of(right->factor)->multiply(b, sums, left, right);
}
