/* Loading blocks of queries and keys, and scoring one against the other. */
#include "ops/attention/cpu_block.h"

enum {
    MASK_KEY = 3 /* the mask's last dimension */
};

struct sdpa sdpa_describe(const struct op_problem *problem, const struct op_call *call, int q,
                          int mask)
{
    struct sdpa sdpa = {{problem, call}};
    sdpa.q = sdpa_input(&sdpa.job, q);
    sdpa.k = sdpa_input(&sdpa.job, q + SDPA_K);
    sdpa.v = sdpa_input(&sdpa.job, q + SDPA_V);
    sdpa.mask = sdpa_input(&sdpa.job, mask);
    sdpa.key_heads = sdpa.k.operand->shape[SDPA_HEAD];
    sdpa.group = problem->extents.heads / max_i64(sdpa.key_heads, 1);
    sdpa.columns = sdpa.group * problem->extents.queries;
    sdpa.column_blocks = divide_up(sdpa.columns, SDPA_COLUMNS);
    sdpa.keys = problem->extents.keys;
    sdpa.depth = problem->extents.depth;
    sdpa.padded_depth = round_up(sdpa.depth, TILE_COLUMNS);
    return sdpa;
}

double sdpa_product_cost(const struct sdpa *sdpa)
{
    double columns =
        (double)sdpa->job.call->rows * sdpa->key_heads * round_up(sdpa->columns, TILE_COLUMNS);
    return columns * sdpa->depth * (1.0 + (double)sdpa->keys / CPU_PRODUCTS_PER_ELEMENT);
}

int64_t sdpa_block_floats(const struct sdpa *sdpa)
{
    return sdpa_rows_floats(sdpa, SDPA_COLUMNS + 2 * SDPA_KEYS) + sdpa_transposed_floats(sdpa) +
           SDPA_KEYS * SDPA_PITCH;
}

void sdpa_block_start(struct sdpa_block *block, const struct sdpa *sdpa, int64_t unit,
                      float **scratch)
{
    block->sdpa = sdpa;
    block->batch = unit / sdpa->key_heads;
    block->key_head = unit % sdpa->key_heads;
    block->q_rows = cpu_take(scratch, sdpa_rows_floats(sdpa, SDPA_COLUMNS));
    block->q_transposed = cpu_take(scratch, sdpa_transposed_floats(sdpa));
    block->k_rows = cpu_take(scratch, sdpa_rows_floats(sdpa, SDPA_KEYS));
    block->v_rows = cpu_take(scratch, sdpa_rows_floats(sdpa, SDPA_KEYS));
    block->scores = cpu_take(scratch, SDPA_KEYS * SDPA_PITCH);
}

void sdpa_load_columns(const struct sdpa_block *block, struct sdpa_tensor tensor, float factor,
                       float *rows, float *transposed)
{
    int64_t stride = block->sdpa->padded_depth;
    int64_t padded_columns = block->panels * TILE_COLUMNS;
    for (int64_t column = 0; column < block->columns; column++) {
        struct row from = sdpa_column_row(block, tensor, column);
        FOR_EACH_VECTOR(at, stride)
            vec_store(rows + column * stride + at,
                      at < from.width ? row_load(from, at) * factor : vec_zero());
    }
    row_clear(
        row_of_floats(rows + block->columns * stride, (padded_columns - block->columns) * stride));
    tile_transpose(transposed, SDPA_PITCH, rows, stride, padded_columns, block->sdpa->depth);
}

void sdpa_store_columns(const struct sdpa_block *block, struct sdpa_tensor tensor, float factor,
                        const float *transposed)
{
    int64_t stride = block->sdpa->padded_depth;
    tile_transpose(block->q_rows, stride, transposed, SDPA_PITCH, stride, block->columns);
    for (int64_t column = 0; column < block->columns; column++) {
        struct row to = sdpa_column_row(block, tensor, column);
        FOR_EACH_VECTOR(at, to.width)
            row_store(to, at, vec_load(block->q_rows + column * stride + at) * factor);
    }
}

/* The columns that pad the last panel see what the last real one does, and are never stored. */
void sdpa_load_queries(struct sdpa_block *block, int64_t column_block)
{
    const struct sdpa *sdpa = block->sdpa;
    int64_t first = column_block * SDPA_COLUMNS;
    block->columns = min_i64(SDPA_COLUMNS, sdpa->columns - first);
    block->panels = divide_up(block->columns, TILE_COLUMNS);
    block->keys = 0;
    int64_t token = first / sdpa->group;
    int64_t member = first % sdpa->group;
    struct sdpa_span spans[SDPA_COLUMNS];
    sdpa_keys_seen_by(sdpa->job.problem, sdpa->job.call, block->batch, token,
                      (first + block->columns - 1) / sdpa->group + 1 - token, spans);
    const struct sdpa_span *span = spans;
    block->first_key = span->first;
    for (int64_t column = 0; column < block->panels * TILE_COLUMNS; column++) {
        block->tokens[column] = (int32_t)token;
        block->heads[column] = (int32_t)(block->key_head * sdpa->group + member);
        block->first_keys[column] = span->first;
        block->last_keys[column] = span->end - 1;
        if (column + 1 < block->columns && ++member == sdpa->group) {
            member = 0;
            token++;
            span++;
        }
    }
    sdpa_load_columns(block, sdpa->q, sdpa->job.problem->attributes.scale, block->q_rows,
                      block->q_transposed);
}

bool sdpa_load_next_keys(struct sdpa_block *block)
{
    const struct sdpa *sdpa = block->sdpa;
    block->first_key += block->keys;
    block->keys = min_i64(SDPA_KEYS, block->last_keys[block->columns - 1] + 1 - block->first_key);
    for (int64_t key = 0; key < block->keys; key++) {
        int64_t token = block->first_key + key;
        int64_t to = sdpa_rows_floats(sdpa, key);
        row_unpack(block->k_rows + to, sdpa->padded_depth,
                   sdpa_row(sdpa->k, block->batch, token, block->key_head));
        row_unpack(block->v_rows + to, sdpa->padded_depth,
                   sdpa_row(sdpa->v, block->batch, token, block->key_head));
    }
    return block->keys > 0;
}

int64_t sdpa_panel_keys(const struct sdpa_block *block, int64_t panel)
{
    int64_t seen = block->last_keys[(panel + 1) * TILE_COLUMNS - 1] + 1 - block->first_key;
    return min_i64(round_up(max_i64(seen, 0), TILE_ROWS), block->keys);
}

void sdpa_multiply_by_keys(const struct sdpa_block *block, int64_t panel, float *to,
                           const float *rows, const float *transposed)
{
    tile_multiply(&(struct tile_product){
        .rows = sdpa_panel_keys(block, panel),
        .panels = 1,
        .depth = block->sdpa->depth,
        .a = rows,
        .a_row_stride = block->sdpa->padded_depth,
        .a_depth_stride = 1,
        .b = transposed + panel * TILE_COLUMNS,
        .b_depth_stride = SDPA_PITCH,
        .c = to + panel * TILE_COLUMNS,
        .c_row_stride = SDPA_PITCH,
    });
}

void sdpa_add_over_keys(const struct sdpa_block *block, int64_t panel, float *to, const float *rows,
                        const float *weights)
{
    tile_multiply(&(struct tile_product){
        .rows = block->sdpa->depth,
        .panels = 1,
        .depth = sdpa_panel_keys(block, panel),
        .a = rows,
        .a_row_stride = 1,
        .a_depth_stride = block->sdpa->padded_depth,
        .b = weights + panel * TILE_COLUMNS,
        .b_depth_stride = SDPA_PITCH,
        .c = to + panel * TILE_COLUMNS,
        .c_row_stride = SDPA_PITCH,
        .accumulate = true,
    });
}

static void apply_mask(const struct sdpa_block *block, int64_t column, int64_t keys)
{
    struct sdpa_tensor mask = block->sdpa->mask;
    int64_t stride = mask.operand->strides[MASK_KEY];
    int64_t offset = sdpa_column_offset(block, mask.operand, column) + block->first_key * stride;
    float *scores = block->scores + column;
    if (mask.operand->dtype == SM86T_BOOL) {
        const uint8_t *is_seen = (const uint8_t *)mask.data + offset;
        for (int64_t key = 0; key < keys; key++)
            scores[key * SDPA_PITCH] = is_seen[key * stride] ? scores[key * SDPA_PITCH] : -INFINITY;
        return;
    }
    struct row addends = row_within(mask.operand, mask.data, offset, 0);
    for (int64_t key = 0; key < keys; key++)
        scores[key * SDPA_PITCH] += row_element(addends, key * stride);
}

/* Works on the vector of columns that starts at `column`. */
static void hide_later_keys(const struct sdpa_block *block, int64_t column, int64_t keys)
{
    ivec last_keys;
    memcpy(&last_keys, &block->last_keys[column], sizeof last_keys);
    for (int64_t key = max_i64(last_keys[0] + 1 - block->first_key, 0); key < keys; key++) {
        float *scores = block->scores + key * SDPA_PITCH + column;
        ivec is_later = (int32_t)(block->first_key + key) > last_keys;
        vec_store(scores, vec_select(is_later, vec_splat(-INFINITY), vec_load(scores)));
    }
}

static void hide_earlier_keys(const struct sdpa_block *block, int64_t column, int64_t keys)
{
    int64_t hidden = min_i64(block->first_keys[column] - block->first_key, keys);
    for (int64_t key = 0; key < hidden; key++)
        block->scores[key * SDPA_PITCH + column] = -INFINITY;
}

void sdpa_score_panel(const struct sdpa_block *block, int64_t panel)
{
    int64_t keys = sdpa_panel_keys(block, panel);
    int64_t first = panel * TILE_COLUMNS;
    sdpa_multiply_by_keys(block, panel, block->scores, block->k_rows, block->q_transposed);
    for (int64_t i = 0; block->sdpa->mask.data && i < TILE_COLUMNS; i++)
        apply_mask(block, first + i, keys);
    FOR_EACH_VECTOR(at, TILE_COLUMNS)
        hide_later_keys(block, first + at, keys);
    for (int64_t i = 0; i < TILE_COLUMNS; i++)
        hide_earlier_keys(block, first + i, keys);
}
