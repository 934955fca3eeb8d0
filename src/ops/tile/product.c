/* The engines of a warp's product. Each says where a lane reads a tile, how a slice of it lies
 * in registers, and how two slices multiply. A slice is loaded piece by piece as it is needed. */
#include "ops/tile/product.h"

#include "base/numbers.h"

enum {
    MMA_SIDE = 16,     /* of the square that one ldmatrix loads; also the depth of an mma */
    MMA_HALF = 8,      /* the side of one of its four matrices */
    MMA_REGISTERS = 4, /* that hold the square */
    MMA_RUN = 2,       /* neighbouring columns of a lane */
    TF32_STEP = 8,
    FFMA_STEP = 4 /* floats in a 128-bit load */
};

struct engine {
    int step;
    int down_swizzle; /* of a tile whose depth runs down; one across has a chunk's */
    bool reads_runs;  /* of such a tile, a lane reads neighbouring lines at once */
    enum kb_mma kind;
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
    return engine_for(factor->dtype);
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
    depth = kb_divi(b, depth, MMA_SIDE / engine_of(factor)->step);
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
        kb_val low = kb_get(b, tile_sum(sums, row, column));
        kb_val high = kb_get(b, tile_sum(sums, row, column + 1));
        slice->values[i] = (dtype == SM86T_BF16 ? kb_pack_bf16 : kb_pack_f16)(b, low, high);
    }
}

/* Down one column and up the next, so that each instruction shares a source with the last. */
static int winding(int index, int count, int column)
{
    return column % 2 == 0 ? index : count - 1 - index;
}

/* A run longer than an mma's is shared by two of them, which take its columns in turn. */
static void mma_multiply(struct kb *b, const struct tile_sums *sums, struct tile_slice *left,
                         struct tile_slice *right)
{
    int run = sums->columns.run;
    int squares = sums->rows.count / 2;
    for (int column = 0; column < sums->columns.count; column += MMA_RUN) {
        int first = column - column % run + column % run / MMA_RUN;
        int second = first + run / MMA_RUN;
        for (int i = 0; i < squares; i++) {
            int square = winding(i, squares, column / MMA_RUN);
            int row = 2 * square;
            for (int word = 0; word < MMA_REGISTERS; word++)
                slice_get(b, left, square * MMA_REGISTERS + word);
            for (int word = 0; word < MMA_RUN; word++)
                slice_get(b, right, column + word);
            kb_var four[] = {tile_sum(sums, row, first), tile_sum(sums, row, second),
                             tile_sum(sums, row + 1, first), tile_sum(sums, row + 1, second)};
            kb_mma(b, engine_of(right->factor)->kind, four, &left->values[square * MMA_REGISTERS],
                   &right->values[column]);
        }
    }
}

/* ---- TF32. Its squares are 16 x 8. ldmatrix cannot transpose them, so plain loads read a tile
 * whose depth runs down. ---- */

/* The tensor cores drop a float's low 13 bits, so adding half of the last one kept rounds it. An
 * integer sum would turn some NaNs into zeros. */
static kb_val round_to_tf32(struct kb *b, kb_val x)
{
    const uint32_t sign_and_exponent = 0xff800000;
    const float half_of_last_bit = 0x1p-11F;
    kb_val power = kb_as_f32(b, kb_andi(b, kb_as_i32(b, x), sign_and_exponent));
    return kb_mad(b, power, kb_f32(b, half_of_last_bit), x);
}

/* The neighbouring lines that a lane reads at once. On the right, lanes read other columns than
 * they sum. */
static int tf32_run(const struct tile_factor *factor)
{
    return factor->side == TILE_LEFT ? factor->axis.run : factor->axis.run / MMA_RUN;
}

static struct tile_cursor tf32_cursor(struct kb *b, struct tile tile,
                                      const struct tile_factor *factor)
{
    if (factor->order == TILE_DEPTH_ACROSS)
        return mma_cursor(b, tile, factor);
    kb_val group = kb_divi(b, kb_lane(b), TILE_LANES_ACROSS);
    return tile_cursor_at(b, tile, kb_remi(b, kb_lane(b), TILE_LANES_ACROSS),
                          kb_madi(b, group, tf32_run(factor), factor->axis.origin));
}

/* Where a slice holds one of a lane's lines, at the first or second of its two depths. */
static int tf32_index(enum tile_side side, int line, int half)
{
    return side == TILE_LEFT ? line / 2 * MMA_REGISTERS + half * 2 + line % 2 : line * 2 + half;
}

static void tf32_load(struct kb *b, struct tile_slice *slice, int index)
{
    const struct tile_factor *factor = slice->factor;
    int square = index / MMA_REGISTERS;
    if (factor->order == TILE_DEPTH_ACROSS) {
        mma_load(b, slice, index);
        for (int i = square * MMA_REGISTERS; i < (square + 1) * MMA_REGISTERS; i++)
            slice->values[i] = round_to_tf32(b, kb_as_f32(b, slice->values[i]));
        return;
    }
    int run = tf32_run(factor);
    int first = 2 * square / run * run;
    for (int half = 0; half < 2; half++) {
        struct tile_place from =
            place_at(b, factor, first * TILE_LANES_DOWN, slice->depth + half * TF32_STEP / 2);
        kb_vec floats = kb_load_vec(b, KB_F32, run, from.address, from.offset);
        for (int i = 0; i < run; i++)
            slice->values[tf32_index(factor->side, first + i, half)] =
                round_to_tf32(b, floats.v[i]);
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
        int row = winding(i, sums->rows.count, column);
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

/* ---- All of them ---- */

static const struct engine *engine_for(sm86t_dtype dtype)
{
    /* clang-format off */
    static const struct engine bf16 = {MMA_SIDE, TILE_CHUNK_BYTES, false, KB_MMA_BF16,
        mma_registers, mma_cursor, mma_load, mma_convert, mma_multiply};
    static const struct engine f16 = {MMA_SIDE, TILE_CHUNK_BYTES, false, KB_MMA_F16,
        mma_registers, mma_cursor, mma_load, mma_convert, mma_multiply};
    static const struct engine tf32 = {TF32_STEP, 2 * TILE_CHUNK_BYTES, true, KB_MMA_TF32,
        mma_registers, tf32_cursor, tf32_load, .multiply = mma_multiply};
    static const struct engine fp32 = {FFMA_STEP, 0, true,
        .registers = ffma_registers, ffma_cursor, ffma_load, ffma_convert, ffma_multiply};
    /* clang-format on */
    if (dtype == SM86T_BF16 || dtype == SM86T_F16)
        return dtype == SM86T_BF16 ? &bf16 : &f16;
    return dtype == TILE_TF32 ? &tf32 : &fp32;
}

int tile_product_run(sm86t_dtype dtype, enum tile_side side, enum tile_order order, int extent)
{
    int lanes = side == TILE_LEFT ? TILE_LANES_DOWN : TILE_LANES_ACROSS;
    if (order == TILE_DEPTH_DOWN && engine_for(dtype)->reads_runs)
        return (int)min_i64(FFMA_STEP, extent / lanes);
    return side == TILE_LEFT ? 1 : MMA_RUN;
}

int tile_product_swizzle(sm86t_dtype dtype, enum tile_order order)
{
    return order == TILE_DEPTH_DOWN ? engine_for(dtype)->down_swizzle : TILE_CHUNK_BYTES;
}

int tile_product_step(sm86t_dtype dtype)
{
    return engine_for(dtype)->step;
}

struct tile_factor tile_factor_of(struct kb *b, struct tile tile, enum tile_side side,
                                  enum tile_order order, struct tile_axis axis)
{
    return tile_factor_as(b, tile.dtype, tile, side, order, axis);
}

struct tile_factor tile_factor_as(struct kb *b, sm86t_dtype dtype, struct tile tile,
                                  enum tile_side side, enum tile_order order, struct tile_axis axis)
{
    struct tile_factor factor = {.dtype = dtype, .side = side, .order = order, .axis = axis};
    factor.depth = order == TILE_DEPTH_ACROSS ? tile.columns : tile.rows;
    factor.cursor = engine_for(dtype)->cursor(b, tile, &factor);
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
    if (!engine->convert) {
        kb_fail(b, "sums cannot be a factor of a TF32 product");
        return;
    }
    for (int depth = 0; depth < right->depth; depth += engine->step) {
        struct tile_slice left_slice = {.depth = depth};
        struct tile_slice right_slice = {.factor = right, .depth = depth};
        engine->convert(b, &left_slice, left, right->dtype);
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
