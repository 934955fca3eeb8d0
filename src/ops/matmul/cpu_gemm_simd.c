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
    BAND_ROWS = 48,    /* packed at a time: whole strips, and whole cache lines of a transposed a */
    PACKING_ROWS = 12, /* packing a block of b takes as long as multiplying this many rows by it */
};

_Static_assert(BAND_ROWS % TILE_ROWS == 0 && BAND_ROWS % VEC_LANES == 0, "a band must be whole");

/* What the buffers must hold. */
struct depths {
    int64_t total;
    int64_t of_a_term;
    int64_t of_a_pass;
};

/* Where a sum is added up: in c itself, or staged in whole panels of f32. */
struct accumulator {
    float *floats;
    int64_t stride;
    bool is_staged;
};

/* A task's block, and the pass that it is at. */
struct block {
    const struct gemm *gemm;
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
    float *packed_a;
    float *packed_b;
    struct accumulator accumulators[GEMM_MOST_SUMS];

    int sum;
    const struct gemm_term *term;
    int64_t first_depth;
    int64_t depth;
};

VEC_INLINE struct row stored_row(const struct gemm_matrix *matrix, int64_t index, int64_t start,
                                 int64_t width)
{
    return row_slice(matrix->first, index * matrix->stride + start, width);
}

static int64_t pass_count(const struct gemm_term *term)
{
    return divide_up(term->depth, term->a.is_transposed ? MOST_TRANSPOSED_DEPTH : MOST_DEPTH);
}

static int64_t sum_depth(const struct gemm_sum *sum)
{
    int64_t depth = 0;
    for (int i = 0; i < GEMM_MOST_TERMS; i++)
        depth += sum->terms[i].depth;
    return depth;
}

static struct depths depths_of(const struct gemm *gemm)
{
    struct depths depths = {.of_a_pass = 1};
    for (const struct gemm_sum *sum = gemm->sums; sum < gemm->sums + gemm->sum_count; sum++) {
        depths.total += sum_depth(sum);
        for (const struct gemm_term *term = sum->terms; term < sum->terms + GEMM_MOST_TERMS;
             term++) {
            if (term->depth == 0)
                continue;
            depths.of_a_term = max_i64(depths.of_a_term, term->depth);
            depths.of_a_pass = max_i64(depths.of_a_pass, divide_up(term->depth, pass_count(term)));
        }
    }
    return depths;
}

static bool is_staged(const struct gemm_sum *sum, int64_t columns)
{
    return sum->is_transient || sum->c.first.dtype != SM86T_F32 || columns % TILE_COLUMNS != 0;
}

static int staged_sums(const struct gemm *gemm)
{
    int count = 0;
    for (int i = 0; i < gemm->sum_count; i++)
        count += is_staged(&gemm->sums[i], gemm->columns);
    return count;
}

/* The parts of a task's scratch, in floats. */
struct buffers {
    int64_t packed_a;
    int64_t packed_b;
    int64_t each_staged_sum;
};

static struct buffers buffers_of(const struct gemm *gemm)
{
    int64_t depth = min_i64(depths_of(gemm).of_a_term, MOST_DEPTH);
    int64_t columns = round_up(min_i64(gemm->columns, MOST_COLUMNS), CPU_LINE_ELEMENTS);
    return (struct buffers){BAND_ROWS * round_up(depth, CPU_LINE_ELEMENTS),
                            min_i64(PACKED_B_FLOATS, depth * columns),
                            min_i64(gemm->rows, MOST_STAGED_ROWS) * columns};
}

int64_t gemm_scratch_floats(const struct gemm *gemm)
{
    struct buffers buffers = buffers_of(gemm);
    return buffers.packed_a + buffers.packed_b + staged_sums(gemm) * buffers.each_staged_sum;
}

double gemm_cost(const struct gemm *gemm)
{
    double products = (double)(gemm->rows + PACKING_ROWS) * (double)depths_of(gemm).total;
    return (double)gemm->columns * ((double)gemm->rows + products / CPU_PRODUCTS_PER_ELEMENT);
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

/* Tries each number of column parts that the buffers allow, with the row parts that best fill the
 * threads' last round. */
int64_t gemm_cut(struct gemm *gemm, int threads)
{
    if (gemm->rows == 0 || gemm->columns == 0)
        return 0;
    int64_t most_columns = min_i64(MOST_COLUMNS, PACKED_B_FLOATS / depths_of(gemm).of_a_pass);
    int64_t panels = divide_up(gemm->columns, TILE_COLUMNS);
    int64_t strips = divide_up(gemm->rows, TILE_ROWS);
    int64_t least_across = divide_up(panels, most_columns / TILE_COLUMNS);
    int64_t most_across = min_i64(least_across + threads - 1, panels);
    int64_t least_down = staged_sums(gemm) ? divide_up(gemm->rows, MOST_STAGED_ROWS) : 1;
    double best = INFINITY;
    for (int64_t across = least_across; across <= most_across; across++) {
        int64_t least_rounds = divide_up(across * least_down, threads);
        for (int64_t rounds = least_rounds; rounds <= 2 * least_rounds; rounds += least_rounds) {
            int64_t down = min_i64(rounds * threads / across, strips);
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
        if (width <= BAND_ROWS && i + ROW_PREFETCH_DISTANCE < count)
            row_prefetch(stored_row(matrix, first + i + ROW_PREFETCH_DISTANCE, start, width));
        row_unpack(to + i * padded, padded, stored_row(matrix, first + i, start, width));
    }
}

static void pack_b(const struct block *block)
{
    const struct gemm_matrix *b = &block->term->b;
    for (int64_t k = 0; k < block->depth; k++) {
        struct row from =
            stored_row(b, block->first_depth + k, block->first_column, block->columns);
        if (k + ROW_PREFETCH_DISTANCE < block->depth)
            row_prefetch(row_slice(from, ROW_PREFETCH_DISTANCE * b->stride, from.width));
        float *to = block->packed_b + k * TILE_COLUMNS;
        for (int64_t j = 0; j < block->columns; j += TILE_COLUMNS)
            row_unpack(to + j * block->depth, TILE_COLUMNS, row_slice(from, j, block->columns - j));
    }
}

static void pack_transposed_b(const struct block *block)
{
    const struct gemm_matrix *b = &block->term->b;
    for (int64_t j = 0; j < block->columns; j += TILE_COLUMNS) {
        int64_t first = block->first_column + j;
        int64_t count = min_i64(TILE_COLUMNS, block->columns - j);
        const float *from = block->packed_a; /* which is free until b is packed */
        int64_t stride = round_up(block->depth, VEC_LANES);
        if (b->first.dtype != SM86T_F32 || count < TILE_COLUMNS) {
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

/* From here on, `band` and `index` count rows from the block's first. */
static float *accumulator_row(const struct block *block, int sum, int64_t index)
{
    return block->accumulators[sum].floats + index * block->accumulators[sum].stride;
}

static struct row c_row(const struct block *block, int sum, int64_t index)
{
    return stored_row(&block->gemm->sums[sum].c, block->first_row + index, block->first_column,
                      block->columns);
}

static void multiply_band(const struct block *block, int64_t band, int64_t rows, bool accumulate)
{
    const struct gemm_matrix *a = &block->term->a;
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
        .c = accumulator_row(block, block->sum, band),
        .c_row_stride = block->accumulators[block->sum].stride,
        .accumulate = accumulate,
    };
    if (a->is_transposed) {
        product.a_row_stride = 1;
        product.a_depth_stride = BAND_ROWS;
        unpack_rows(block->packed_a, BAND_ROWS, a, block->first_depth, block->depth, first, rows);
    } else if (a->first.dtype != SM86T_F32) {
        product.a_row_stride = round_up(block->depth, VEC_LANES);
        unpack_rows(block->packed_a, product.a_row_stride, a, first, rows, block->first_depth,
                    block->depth);
    } else {
        product.a = (const float *)stored_row(a, first, block->first_depth, 0).data;
        product.a_row_stride = a->stride;
    }
    tile_multiply(&product);
}

/* Starts a row of the sum from the bias, and from c if that accumulates. */
static void start_row(const struct block *block, int64_t index)
{
    struct row bias =
        row_slice(block->gemm->sums[block->sum].bias, block->first_column, block->columns);
    struct row c = c_row(block, block->sum, index);
    float *floats = accumulator_row(block, block->sum, index);
    FOR_EACH_VECTOR(at, round_up(c.width, TILE_COLUMNS)) {
        vec start = at < c.width && c.accumulate ? row_load(c, at) : vec_zero();
        if (at < c.width && bias.data)
            start += row_load(bias, at);
        vec_store(floats + at, start);
    }
}

/* Rounds a staged row into c, or where it lies if c is transient. */
static void round_row(const struct block *block, int64_t index)
{
    struct row c = c_row(block, block->sum, index);
    float *floats = accumulator_row(block, block->sum, index);
    if (!block->gemm->sums[block->sum].is_transient) {
        c.accumulate = false;
        row_copy(c, row_of_floats(floats, c.width));
    } else if (c.dtype != SM86T_F32) {
        FOR_EACH_VECTOR(at, c.width)
            vec_store(floats + at, row_round(c.dtype, vec_load(floats + at)));
    }
}

static void finish_row(const struct block *block, int64_t index)
{
    const struct gemm *gemm = block->gemm;
    if (block->accumulators[block->sum].is_staged)
        round_row(block, index);
    if (!gemm->epilogue || block->sum + 1 < gemm->sum_count)
        return;
    struct row sums[GEMM_MOST_SUMS];
    for (int i = 0; i < gemm->sum_count; i++)
        sums[i] = gemm->sums[i].is_transient
                      ? row_of_floats(accumulator_row(block, i, index), block->columns)
                      : c_row(block, i, index);
    gemm->epilogue(gemm->context, sums, block->first_row + index, block->first_column);
}

/* `done` is the depth of the sum's earlier passes. A sum with no depth has one pass, of none. */
static void run_pass(const struct block *block, int64_t done)
{
    const struct gemm_sum *sum = &block->gemm->sums[block->sum];
    bool has_start = sum->bias.data || sum->c.first.accumulate;
    bool is_started = !sum->bias.data && !block->accumulators[block->sum].is_staged;
    bool must_start = done == 0 && (has_start ? !is_started : block->depth == 0);
    bool must_finish = done + block->depth == sum_depth(sum);
    if (block->depth > 0)
        (block->term->b.is_transposed ? pack_transposed_b : pack_b)(block);
    for (int64_t band = 0; band < block->rows; band += BAND_ROWS) {
        int64_t rows = min_i64(BAND_ROWS, block->rows - band);
        for (int64_t i = 0; must_start && i < rows; i++)
            start_row(block, band + i);
        if (block->depth > 0)
            multiply_band(block, band, rows, has_start || done > 0);
        for (int64_t i = 0; must_finish && i < rows; i++)
            finish_row(block, band + i);
    }
}

static void run_sum(struct block *block)
{
    const struct gemm_term *terms = block->gemm->sums[block->sum].terms;
    int64_t done = 0;
    block->depth = 0;
    for (block->term = terms; block->term < terms + GEMM_MOST_TERMS; block->term++) {
        int64_t passes = pass_count(block->term);
        for (int64_t pass = 0; pass < passes; pass++) {
            block->first_depth = cpu_part_start(block->term->depth, passes, pass);
            block->depth =
                cpu_part_start(block->term->depth, passes, pass + 1) - block->first_depth;
            run_pass(block, done);
            done += block->depth;
        }
    }
    if (done == 0)
        run_pass(block, 0);
}

static struct block block_of(const struct gemm *gemm, int64_t task)
{
    int64_t down = task / gemm->column_parts;
    int64_t across = task % gemm->column_parts;
    int64_t top = cpu_aligned_part_start(gemm->rows, TILE_ROWS, gemm->row_parts, down);
    int64_t bottom = cpu_aligned_part_start(gemm->rows, TILE_ROWS, gemm->row_parts, down + 1);
    int64_t left = cpu_aligned_part_start(gemm->columns, TILE_COLUMNS, gemm->column_parts, across);
    int64_t right =
        cpu_aligned_part_start(gemm->columns, TILE_COLUMNS, gemm->column_parts, across + 1);
    return (struct block){gemm, top, bottom - top, left, right - left};
}

void gemm_run_task(const struct gemm *gemm, int64_t task, float *scratch)
{
    struct buffers buffers = buffers_of(gemm);
    struct block block = block_of(gemm, task);
    block.packed_a = cpu_take(&scratch, buffers.packed_a);
    block.packed_b = cpu_take(&scratch, buffers.packed_b);
    for (block.sum = 0; block.sum < gemm->sum_count; block.sum++) {
        const struct gemm_sum *sum = &gemm->sums[block.sum];
        struct accumulator *accumulator = &block.accumulators[block.sum];
        accumulator->is_staged = is_staged(sum, block.columns);
        if (accumulator->is_staged) {
            accumulator->floats = cpu_take(&scratch, buffers.each_staged_sum);
            accumulator->stride = round_up(block.columns, TILE_COLUMNS);
        } else {
            accumulator->floats = (float *)c_row(&block, block.sum, 0).data;
            accumulator->stride = sum->c.stride;
        }
        run_sum(&block);
    }
}
