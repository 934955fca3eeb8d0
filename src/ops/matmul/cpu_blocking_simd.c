/* The sizes of a product's passes, blocks and buffers. */
#include "ops/matmul/cpu_blocking.h"

#include "ops/cpu/tasks.h"

enum {
    MOST_WORDS = 384,            /* the depth of one pass */
    MOST_TRANSPOSED_WORDS = 256, /* a strip of a transposed a takes a cache line for each step */
    DEPTH_UNIT = 32,             /* passes start at whole cache lines of any type */
    MOST_COLUMNS = 512,          /* of one block */
    MOST_STAGED_ROWS = 768,
    SLICE_ROWS = 2 * GEMM_BAND_ROWS,

    /* About a third of the second-level cache that processors with such vectors mostly have. */
    PACKED_B_FLOATS = VEC_LANES > 8 ? 73728 : 49152,

    PACKING_ROWS = 12, /* packing a block of b takes as long as multiplying this many rows by it */
};

static enum gemm_method method_of(const struct gemm *gemm, const struct gemm_term *term)
{
    if (gemm->rows <= GEMM_THIN_ROWS && !term->a.is_transposed && term->b.is_transposed)
        return GEMM_THIN;
    bool is_bf16 = term->a.first.dtype == SM86T_BF16 && term->b.first.dtype == SM86T_BF16;
    bool has_pairs = VEC_HAS_PAIRS && gemm->vector_set >= SM86T_VECTOR_AVX512_BF16;
    return is_bf16 && has_pairs ? GEMM_PAIRS : GEMM_FLOATS;
}

static int64_t pass_count(const struct gemm_term *term, enum gemm_method method)
{
    if (method == GEMM_THIN || term->depth == 0)
        return term->depth > 0;
    int64_t words = method == GEMM_PAIRS ? (term->depth + 1) / 2 : term->depth;
    return term->a.is_transposed ? divide_up(words, MOST_TRANSPOSED_WORDS)
                                 : divide_up(words, MOST_WORDS);
}

struct gemm_pass gemm_pass_of(const struct gemm *gemm, int sum, int64_t index)
{
    const struct gemm_term *terms = gemm->sums[sum].terms;
    struct gemm_pass pass = {terms, .is_first = index == 0};
    for (const struct gemm_term *term = terms; term < terms + GEMM_MOST_TERMS; term++) {
        enum gemm_method method = method_of(gemm, term);
        int64_t passes = pass_count(term, method);
        if (index >= 0 && index < passes) {
            int64_t first = cpu_aligned_part_start(term->depth, DEPTH_UNIT, passes, index);
            int64_t end = cpu_aligned_part_start(term->depth, DEPTH_UNIT, passes, index + 1);
            pass = (struct gemm_pass){term, {first, end - first}, method, pass.is_first};
        }
        index -= passes;
    }
    pass.is_last = index >= -1;
    return pass;
}

/* It counts passes of floats, the most that there can be, so that the scratch serves any method. */
bool gemm_is_done_by_band(const struct gemm *gemm, int sum)
{
    int64_t passes = 0;
    for (int i = 0; i < GEMM_MOST_TERMS; i++)
        passes += pass_count(&gemm->sums[sum].terms[i], GEMM_FLOATS);
    return passes <= 1 && (sum + 1 == gemm->sum_count || !gemm->sums[sum].is_transient);
}

struct depths {
    int64_t total;
    int64_t of_a_term;
    int64_t words_of_a_pass;
    int64_t words; /* of all the passes */
};

static struct depths depths_of(const struct gemm *gemm)
{
    struct depths depths = {.words_of_a_pass = 1};
    for (const struct gemm_sum *sum = gemm->sums; sum < gemm->sums + gemm->sum_count; sum++) {
        for (const struct gemm_term *term = sum->terms; term < sum->terms + GEMM_MOST_TERMS;
             term++) {
            depths.total += term->depth;
            depths.of_a_term = max_i64(depths.of_a_term, term->depth);
            enum gemm_method method = method_of(gemm, term);
            if (term->depth == 0 || method == GEMM_THIN)
                continue;
            depths.words += method == GEMM_PAIRS ? (term->depth + 1) / 2 : term->depth;
            int64_t longest =
                cpu_aligned_part_start(term->depth, DEPTH_UNIT, pass_count(term, method), 1);
            depths.words_of_a_pass =
                max_i64(depths.words_of_a_pass,
                        gemm_pass_words(&(struct gemm_pass){term, {0, longest}, method}));
        }
    }
    return depths;
}

struct gemm_buffers gemm_buffers_of(const struct gemm *gemm)
{
    struct depths depths = depths_of(gemm);
    int64_t words = min_i64(depths.of_a_term, MOST_WORDS);
    int64_t columns = round_up(min_i64(gemm->columns, MOST_COLUMNS), CPU_LINE_ELEMENTS);
    struct gemm_buffers buffers = {GEMM_BAND_ROWS * round_up(words, CPU_LINE_ELEMENTS),
                                   min_i64(PACKED_B_FLOATS, depths.total * columns), columns};
    for (int i = 0; i < gemm->sum_count; i++) {
        int64_t most_rows = gemm_is_done_by_band(gemm, i) ? GEMM_BAND_ROWS : MOST_STAGED_ROWS;
        if (gemm_is_staged(&gemm->sums[i], gemm->columns))
            buffers.staged[i] = min_i64(gemm->rows, most_rows) * columns;
    }
    return buffers;
}

int64_t gemm_scratch_floats(const struct gemm *gemm)
{
    struct gemm_buffers buffers = gemm_buffers_of(gemm);
    int64_t floats = buffers.packed_a + buffers.packed_b + buffers.bias;
    for (int i = 0; i < gemm->sum_count; i++)
        floats += buffers.staged[i];
    return floats;
}

double gemm_cost(const struct gemm *gemm)
{
    double products = (double)(gemm->rows + PACKING_ROWS) * (double)depths_of(gemm).total;
    return (double)gemm->columns * ((double)gemm->rows + products / CPU_PRODUCTS_PER_ELEMENT);
}

static int64_t least_row_parts(const struct gemm *gemm)
{
    for (int i = 0; i < gemm->sum_count; i++) {
        if (gemm_is_staged(&gemm->sums[i], gemm->columns) && !gemm_is_done_by_band(gemm, i))
            return divide_up(gemm->rows, MOST_STAGED_ROWS);
    }
    return 1;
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
    gemm->row_parts = gemm->column_parts = 0;
    gemm->slices = 1;
    if (gemm->rows == 0 || gemm->columns == 0)
        return 0;
    int64_t most_columns = min_i64(MOST_COLUMNS, PACKED_B_FLOATS / depths_of(gemm).words_of_a_pass);
    int64_t panels = divide_up(gemm->columns, TILE_COLUMNS);
    int64_t strips = divide_up(gemm->rows, TILE_ROWS);
    int64_t least_across = divide_up(panels, most_columns / TILE_COLUMNS);
    int64_t most_across = min_i64(least_across + threads - 1, panels);
    int64_t least_down = least_row_parts(gemm);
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

static struct gemm_span span_of(int64_t count, int64_t unit, int64_t parts, int64_t part)
{
    int64_t first = cpu_aligned_part_start(count, unit, parts, part);
    return (struct gemm_span){first, cpu_aligned_part_start(count, unit, parts, part + 1) - first};
}

struct gemm_block gemm_block_of(const struct gemm *gemm, int64_t task)
{
    int64_t block = task / gemm->slices;
    struct gemm_span rows =
        span_of(gemm->rows, TILE_ROWS, gemm->row_parts, block / gemm->column_parts);
    struct gemm_span slice = span_of(rows.count, TILE_ROWS, gemm->slices, task % gemm->slices);
    return (struct gemm_block){
        {rows.first + slice.first, slice.count},
        span_of(gemm->columns, TILE_COLUMNS, gemm->column_parts, block % gemm->column_parts),
        rows.count,
    };
}

int64_t gemm_slice(struct gemm *gemm)
{
    if (gemm->row_parts == 0)
        return 0;
    int64_t widest = round_up(gemm_block_of(gemm, 0).columns.count, TILE_COLUMNS);
    if (depths_of(gemm).words * widest <= PACKED_B_FLOATS)
        gemm->slices = max_i64(gemm->rows / gemm->row_parts / SLICE_ROWS, 1);
    return gemm->row_parts * gemm->column_parts * gemm->slices;
}
