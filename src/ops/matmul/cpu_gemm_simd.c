/* The packed matrix product. A block of b is packed into panels and stays in the second-level
 * cache, while strips of a pass through the first. Rows of f32 in a are used where they lie. */
#include "ops/matmul/cpu_gemm.h"

#include "ops/cpu/tasks.h"
#include "ops/cpu/tile.h"

enum {
    MOST_DEPTH = 384,            /* of one pass */
    MOST_TRANSPOSED_DEPTH = 192, /* a strip of a transposed a takes a cache line for each step */
    MOST_COLUMNS = 512,          /* of one block */
    PACKED_B_FLOATS = 49152,     /* 192 KiB */
    MOST_STAGED_ROWS = 768,
    BAND_ROWS = 48, /* packed at a time: whole strips, and whole cache lines of a transposed a */
    PREFETCH_ROWS = 8,
    PACKING_ROWS = 12, /* packing a block of b takes as long as multiplying this many rows by it */
};

_Static_assert(BAND_ROWS % TILE_ROWS == 0 && BAND_ROWS % VEC_LANES == 0, "a band must be whole");

/* The part of the product that a task is at. */
struct block {
    const struct gemm *gemm;
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
    int64_t first_depth;
    int64_t depth;
    float *packed_a;
    float *packed_b;
    float *sums; /* c itself, or a copy of its block in whole panels of f32 */
    int64_t sums_stride;
};

VEC_INLINE struct row stored_row(const struct gemm_matrix *matrix, int64_t index, int64_t start,
                                 int64_t width)
{
    return row_slice(matrix->first, index * matrix->stride + start, width);
}

static bool is_staged(const struct gemm_matrix *c, int64_t columns)
{
    return c->first.is_bf16 || columns % TILE_COLUMNS != 0;
}

static int64_t pass_count(const struct gemm *gemm)
{
    return divide_up(gemm->depth, gemm->a.is_transposed ? MOST_TRANSPOSED_DEPTH : MOST_DEPTH);
}

static int64_t packed_a_floats(const struct gemm *gemm)
{
    return BAND_ROWS * round_up(min_i64(gemm->depth, MOST_DEPTH), CPU_LINE_ELEMENTS);
}

static int64_t padded_columns(const struct gemm *gemm)
{
    return round_up(min_i64(gemm->columns, MOST_COLUMNS), CPU_LINE_ELEMENTS);
}

static int64_t packed_b_floats(const struct gemm *gemm)
{
    return min_i64(PACKED_B_FLOATS, padded_columns(gemm) * min_i64(gemm->depth, MOST_DEPTH));
}

int64_t gemm_scratch_floats(const struct gemm *gemm)
{
    int64_t staged_rows =
        is_staged(&gemm->c, gemm->columns) ? min_i64(gemm->rows, MOST_STAGED_ROWS) : 0;
    return packed_a_floats(gemm) + packed_b_floats(gemm) + staged_rows * padded_columns(gemm);
}

/* The time until the last thread is done, in multiply-adds for each step of depth. */
static double cut_cost(const struct gemm *gemm, int64_t row_parts, int64_t column_parts,
                       int threads)
{
    int64_t rows = divide_up(divide_up(gemm->rows, TILE_ROWS), row_parts) * TILE_ROWS;
    int64_t columns =
        divide_up(divide_up(gemm->columns, TILE_COLUMNS), column_parts) * TILE_COLUMNS;
    double rounds = (double)divide_up(row_parts * column_parts, threads);
    return rounds * (double)(rows + PACKING_ROWS) * (double)(columns + PACKING_ROWS);
}

int64_t gemm_cut(struct gemm *gemm, int threads)
{
    if (gemm->rows == 0 || gemm->columns == 0)
        return 0;
    int64_t depth = gemm->depth ? divide_up(gemm->depth, pass_count(gemm)) : 1;
    int64_t most_panels = min_i64(MOST_COLUMNS, PACKED_B_FLOATS / depth) / TILE_COLUMNS;
    int64_t panels = divide_up(gemm->columns, TILE_COLUMNS);
    int64_t strips = divide_up(gemm->rows, TILE_ROWS);
    int64_t least_columns = divide_up(panels, most_panels);
    int64_t least_rows =
        is_staged(&gemm->c, gemm->columns) ? divide_up(gemm->rows, MOST_STAGED_ROWS) : 1;
    gemm->row_parts = least_rows;
    gemm->column_parts = least_columns;
    double best = cut_cost(gemm, least_rows, least_columns, threads);
    for (int64_t across = least_columns; across < least_columns + threads && across <= panels;
         across++) {
        int64_t rounds = divide_up(across * least_rows, threads);
        int64_t choices[] = {rounds * threads / across, 2 * rounds * threads / across};
        for (size_t i = 0; i < sizeof choices / sizeof choices[0]; i++) {
            int64_t down = min_i64(choices[i], strips);
            double cost = cut_cost(gemm, down, across, threads);
            if (cost < best) {
                best = cost;
                gemm->row_parts = down;
                gemm->column_parts = across;
            }
        }
    }
    return gemm->row_parts * gemm->column_parts;
}

/* Copies `count` stored rows as floats, with a stride of `padded`. */
static void unpack_rows(float *to, int64_t padded, const struct gemm_matrix *matrix, int64_t first,
                        int64_t count, int64_t start, int64_t width)
{
    for (int64_t i = 0; i < count; i++) {
        if (width <= BAND_ROWS && i + PREFETCH_ROWS < count)
            row_prefetch(stored_row(matrix, first + i + PREFETCH_ROWS, start, width));
        row_unpack(to + i * padded, padded, stored_row(matrix, first + i, start, width));
    }
}

static void pack_b(const struct block *block)
{
    for (int64_t k = 0; k < block->depth; k++) {
        struct row from = stored_row(&block->gemm->b, block->first_depth + k, block->first_column,
                                     block->columns);
        if (k + PREFETCH_ROWS < block->depth)
            row_prefetch(row_slice(from, PREFETCH_ROWS * block->gemm->b.stride, from.width));
        float *to = block->packed_b + k * TILE_COLUMNS;
        for (int64_t j = 0; j < block->columns; j += TILE_COLUMNS)
            row_unpack(to + j * block->depth, TILE_COLUMNS, row_slice(from, j, block->columns - j));
    }
}

static void pack_transposed_b(const struct block *block)
{
    const struct gemm_matrix *b = &block->gemm->b;
    for (int64_t j = 0; j < block->columns; j += TILE_COLUMNS) {
        int64_t first = block->first_column + j;
        int64_t count = min_i64(TILE_COLUMNS, block->columns - j);
        const float *from = block->packed_a; /* which is free until b is packed */
        int64_t stride = round_up(block->depth, VEC_LANES);
        if (b->first.is_bf16 || count < TILE_COLUMNS) {
            unpack_rows(block->packed_a, stride, b, first, count, block->first_depth, block->depth);
            row_clear(row_of_floats(from + count * stride, (TILE_COLUMNS - count) * stride));
        } else {
            from = (const float *)stored_row(b, first, block->first_depth, 0).data;
            stride = b->stride;
        }
        tile_transpose(block->packed_b + j * block->depth, TILE_COLUMNS, from, stride, TILE_COLUMNS,
                       block->depth);
    }
}

/* `band` counts rows from the block's first. */
static void multiply_band(const struct block *block, int64_t band, int64_t rows, bool accumulate)
{
    const struct gemm_matrix *a = &block->gemm->a;
    int64_t first = block->first_row + band;
    struct tile_product product = {
        .rows = rows,
        .panels = divide_up(block->columns, TILE_COLUMNS),
        .depth = block->depth,
        .a = block->packed_a,
        .a_depth_stride = 1,
        .b = block->packed_b,
        .b_depth_stride = TILE_COLUMNS,
        .b_panel_stride = block->depth * TILE_COLUMNS,
        .c = block->sums + band * block->sums_stride,
        .c_row_stride = block->sums_stride,
        .accumulate = accumulate,
    };
    if (a->is_transposed) {
        product.a_row_stride = 1;
        product.a_depth_stride = BAND_ROWS;
        unpack_rows(block->packed_a, BAND_ROWS, a, block->first_depth, block->depth, first, rows);
    } else if (a->first.is_bf16) {
        product.a_row_stride = round_up(block->depth, VEC_LANES);
        unpack_rows(block->packed_a, product.a_row_stride, a, first, rows, block->first_depth,
                    block->depth);
    } else {
        product.a = (const float *)stored_row(a, first, block->first_depth, 0).data;
        product.a_row_stride = a->stride;
    }
    tile_multiply(&product);
}

static struct row c_row(const struct block *block, int64_t index)
{
    return stored_row(&block->gemm->c, block->first_row + index, block->first_column,
                      block->columns);
}

/* Starts a band's sums from the bias, and from c if that accumulates. */
static void start_sums(const struct block *block, int64_t band, int64_t rows)
{
    struct row bias = row_slice(block->gemm->bias, block->first_column, block->columns);
    for (int64_t i = band; i < band + rows; i++) {
        struct row c = c_row(block, i);
        FOR_EACH_VECTOR(at, round_up(c.width, TILE_COLUMNS)) {
            vec start = at < c.width && c.accumulate ? row_load(c, at) : vec_zero();
            if (at < c.width && bias.data)
                start += row_load(bias, at);
            vec_store(block->sums + i * block->sums_stride + at, start);
        }
    }
}

static void finish_sums(const struct block *block, int64_t band, int64_t rows)
{
    for (int64_t i = band; i < band + rows; i++) {
        struct row c = c_row(block, i);
        c.accumulate = false;
        row_copy(c, row_of_floats(block->sums + i * block->sums_stride, c.width));
    }
}

static void run_pass(const struct block *block)
{
    const struct gemm *gemm = block->gemm;
    bool staged = is_staged(&gemm->c, block->columns);
    bool is_first = block->first_depth == 0;
    bool is_last = block->first_depth + block->depth == gemm->depth;
    bool has_start = gemm->bias.data || gemm->c.first.accumulate;
    bool must_start = gemm->bias.data || gemm->depth == 0 || (has_start && staged);
    if (block->depth > 0)
        (gemm->b.is_transposed ? pack_transposed_b : pack_b)(block);
    for (int64_t band = 0; band < block->rows; band += BAND_ROWS) {
        int64_t rows = min_i64(BAND_ROWS, block->rows - band);
        if (is_first && must_start)
            start_sums(block, band, rows);
        if (block->depth > 0)
            multiply_band(block, band, rows, has_start || !is_first);
        if (is_last && staged)
            finish_sums(block, band, rows);
    }
}

void gemm_run_task(const struct gemm *gemm, int64_t task, float *scratch)
{
    int64_t down = task / gemm->column_parts;
    int64_t across = task % gemm->column_parts;
    struct block block = {
        .gemm = gemm,
        .first_row = cpu_aligned_part_start(gemm->rows, TILE_ROWS, gemm->row_parts, down),
        .first_column =
            cpu_aligned_part_start(gemm->columns, TILE_COLUMNS, gemm->column_parts, across),
        .packed_a = scratch,
        .packed_b = scratch + packed_a_floats(gemm),
    };
    block.rows =
        cpu_aligned_part_start(gemm->rows, TILE_ROWS, gemm->row_parts, down + 1) - block.first_row;
    block.columns =
        cpu_aligned_part_start(gemm->columns, TILE_COLUMNS, gemm->column_parts, across + 1) -
        block.first_column;
    if (is_staged(&gemm->c, block.columns)) {
        block.sums = block.packed_b + packed_b_floats(gemm);
        block.sums_stride = round_up(block.columns, TILE_COLUMNS);
    } else {
        block.sums = (float *)c_row(&block, 0).data;
        block.sums_stride = gemm->c.stride;
    }
    int64_t passes = max_i64(pass_count(gemm), 1);
    for (int64_t pass = 0; pass < passes; pass++) {
        block.first_depth = cpu_part_start(gemm->depth, passes, pass);
        block.depth = cpu_part_start(gemm->depth, passes, pass + 1) - block.first_depth;
        run_pass(&block);
    }
}
