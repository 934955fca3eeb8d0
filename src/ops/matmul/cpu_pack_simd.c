/* Packing. A factor's stored rows run either along the depth or across it. */
#include "ops/matmul/cpu_pack.h"

enum {
    /* A b whose rows lie this close together is quicker to read in place for so few rows. */
    MOST_UNPACKED_STRIDE = 384,
    MOST_UNPACKED_ROWS = 384,
    MOST_UNPACKED_A_STRIDE = 128, /* likewise, for a transposed a */
};

/* Whether stored rows that run along the depth are already the pass's words. */
static bool is_in_words(const struct gemm_matrix *matrix, const struct gemm_pass *pass)
{
    if (pass->method != GEMM_PAIRS)
        return matrix->first.dtype == SM86T_F32;
    return pass->depth.count % 2 == 0 && matrix->stride % 2 == 0 &&
           (uintptr_t)matrix->first.data % sizeof(float) == 0;
}

struct words {
    const float *first;
    int64_t stride;
};

/* The words of stored rows that run along the depth, then rows of zeros up to `padded_rows`. */
static struct words words_along(const struct gemm_matrix *matrix, const struct gemm_pass *pass,
                                struct gemm_span rows, int64_t padded_rows, float *buffer)
{
    if (is_in_words(matrix, pass) && rows.count == padded_rows)
        return (struct words){
            (const float *)gemm_stored_row(matrix, rows.first, pass->depth.first, 0).data,
            pass->method == GEMM_PAIRS ? matrix->stride / 2 : matrix->stride};
    int64_t words = gemm_pass_words(pass);
    int64_t stride = round_up(words, VEC_LANES);
    for (int64_t i = 0; i < rows.count; i++) {
        struct row from =
            gemm_stored_row(matrix, rows.first + i, pass->depth.first, pass->depth.count);
        float *to = buffer + i * stride;
        if (pass->method == GEMM_PAIRS) {
            to[words - 1] = 0.0f; /* an odd last element is paired with zero */
            memcpy(to, from.data, row_bytes(from, from.width));
        } else {
            row_unpack(to, stride, from);
        }
    }
    row_clear(row_of_floats(buffer + rows.count * stride, (padded_rows - rows.count) * stride));
    return (struct words){buffer, stride};
}

/* Stored rows that run across the depth, which become panels [words, panel_width]. */
struct crossing {
    struct row first;
    int64_t stride;
    int64_t depth;
    int64_t words;
};

/* Where the type is a constant and the vectors and pairs are whole, little is left of the loop. */
VEC_INLINE void copy_across(float *to, int64_t panel_width, struct crossing from, sm86t_dtype dtype,
                            bool is_paired, bool is_whole)
{
    from.first = row_as(from.first, dtype);
    for (int64_t word = 0; word < from.words; word++) {
        int64_t step = is_paired ? 2 * word : word;
        for (int64_t start = 0; start < from.first.width; start += panel_width) {
            int64_t width = from.first.width - start;
            struct row low = row_slice(from.first, step * from.stride + start, width);
            VEC_UNROLL
            FOR_EACH_VECTOR(at, panel_width) {
                if (is_whole && at < width)
                    row_assume_whole(width, at);
                vec value = at < width ? row_load(low, at) : vec_zero();
                if (is_paired) {
                    bool has_high = at < width && (is_whole || step + 1 < from.depth);
                    struct row high = row_slice(low, from.stride, width);
                    value = vec_pair(value, has_high ? row_load(high, at) : vec_zero());
                }
                vec_store(to + start * from.words + word * panel_width + at, value);
            }
        }
    }
}

VEC_INLINE void pack_across(float *to, int64_t panel_width, const struct gemm_matrix *matrix,
                            const struct gemm_pass *pass, struct gemm_span across)
{
    struct crossing from = {gemm_stored_row(matrix, pass->depth.first, across.first, across.count),
                            matrix->stride, pass->depth.count, gemm_pass_words(pass)};
    bool is_paired = VEC_HAS_PAIRS && pass->method == GEMM_PAIRS;
    bool is_whole = across.count % VEC_LANES == 0;
    if (is_whole && from.first.dtype == SM86T_F32)
        copy_across(to, panel_width, from, SM86T_F32, false, true);
    else if (is_whole && is_paired && from.depth % 2 == 0)
        copy_across(to, panel_width, from, SM86T_BF16, true, true);
    else
        copy_across(to, panel_width, from, from.first.dtype, is_paired, false);
}

void gemm_pack_a(struct tile_product *product, const struct gemm_pass *pass, struct gemm_span band,
                 float *buffer)
{
    const struct gemm_matrix *a = &pass->term->a;
    if (!a->is_transposed) {
        struct words words = words_along(a, pass, band, band.count, buffer);
        product->a = words.first;
        product->a_row_stride = words.stride;
        product->a_depth_stride = 1;
        return;
    }
    product->a_row_stride = 1;
    if (a->first.dtype == SM86T_F32 && a->stride <= MOST_UNPACKED_A_STRIDE) {
        product->a = (const float *)gemm_stored_row(a, pass->depth.first, band.first, 0).data;
        product->a_depth_stride = a->stride;
        return;
    }
    pack_across(buffer, GEMM_BAND_ROWS, a, pass, band);
    product->a = buffer;
    product->a_depth_stride = GEMM_BAND_ROWS;
}

void gemm_pack_b(struct tile_product *product, const struct gemm_pass *pass,
                 struct gemm_block block, float *buffer, float *spare)
{
    const struct gemm_matrix *b = &pass->term->b;
    struct gemm_span columns = block.columns;
    int64_t words = gemm_pass_words(pass);
    if (!b->is_transposed && b->first.dtype == SM86T_F32 && columns.count % TILE_COLUMNS == 0 &&
        b->stride <= MOST_UNPACKED_STRIDE && block.whole_rows <= MOST_UNPACKED_ROWS) {
        product->b = (const float *)gemm_stored_row(b, pass->depth.first, columns.first, 0).data;
        product->b_depth_stride = b->stride;
        product->b_panel_stride = TILE_COLUMNS;
        return;
    }
    product->b = buffer;
    product->b_depth_stride = TILE_COLUMNS;
    product->b_panel_stride = words * TILE_COLUMNS;
    if (!spare)
        return;
    if (!b->is_transposed) {
        pack_across(buffer, TILE_COLUMNS, b, pass, columns);
        return;
    }
    for (int64_t j = 0; j < columns.count; j += TILE_COLUMNS) {
        struct gemm_span panel = {columns.first + j, min_i64(TILE_COLUMNS, columns.count - j)};
        struct words from = words_along(b, pass, panel, TILE_COLUMNS, spare);
        tile_transpose(buffer + j * words, TILE_COLUMNS, from.first, from.stride, TILE_COLUMNS,
                       words);
    }
}
