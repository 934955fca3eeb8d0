/* Loading blocks of queries and keys, and scoring one against the other. */
#include "ops/attention/cpu_block.h"

enum {
    MASK_KEY = 3,               /* the mask's last dimension */
    MOST_STRIDE_IN_PLACE = 384, /* keys that lie further apart collide in the cache */
    MOST_FETCHED_KEYS = 256,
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
                      float **scratch, struct lookahead *ahead)
{
    block->sdpa = sdpa;
    block->ahead = ahead;
    block->batch = unit / sdpa->key_heads;
    block->key_head = unit % sdpa->key_heads;
    block->q_rows = cpu_take(scratch, sdpa_rows_floats(sdpa, SDPA_COLUMNS));
    block->q_transposed = cpu_take(scratch, sdpa_transposed_floats(sdpa));
    block->k.buffer = cpu_take(scratch, sdpa_rows_floats(sdpa, SDPA_KEYS));
    block->v.buffer = cpu_take(scratch, sdpa_rows_floats(sdpa, SDPA_KEYS));
    block->scores = cpu_take(scratch, SDPA_KEYS * SDPA_PITCH);
}

/* Whether a tensor's rows are whole panels of this type, which need no branch to load or store. */
static bool is_plain(const struct sdpa_block *block, struct sdpa_tensor tensor, sm86t_dtype dtype)
{
    return tensor.operand->dtype == dtype && block->sdpa->depth == block->sdpa->padded_depth &&
           !tensor.operand->accumulate;
}

/* Copies between a tensor's rows and rows of floats. `plain` is its type if it is plain, or 0. */
VEC_INLINE void copy_columns(const struct sdpa_block *block, struct sdpa_tensor tensor, float *rows,
                             float factor, bool is_store, sm86t_dtype plain)
{
    int64_t stride = block->sdpa->padded_depth;
    int64_t columns = block->columns;
    int64_t token_stride = tensor.operand->strides[SDPA_TOKEN];
    int64_t head_stride = tensor.operand->strides[SDPA_HEAD];
    struct row first = sdpa_row(tensor, block->batch, 0, 0);
    if (plain)
        first = (struct row){first.data, stride, plain};
    for (int64_t column = 0; column < columns; column++, rows += stride) {
        int64_t offset = block->tokens[column] * token_stride + block->heads[column] * head_stride;
        struct row row = row_slice(first, offset, first.width);
        FOR_EACH_VECTOR(at, (is_store ? row.width : stride)) {
            if (plain)
                row_assume_whole(row.width, at);
            if (is_store)
                row_store(row, at, vec_load(rows + at) * factor);
            else
                vec_store(rows + at, at < row.width ? row_load(row, at) * factor : vec_zero());
        }
    }
}

VEC_INLINE void copy_columns_by_type(const struct sdpa_block *block, struct sdpa_tensor tensor,
                                     float *rows, float factor, bool is_store)
{
    if (is_plain(block, tensor, SM86T_F32))
        copy_columns(block, tensor, rows, factor, is_store, SM86T_F32);
    else if (is_plain(block, tensor, SM86T_BF16))
        copy_columns(block, tensor, rows, factor, is_store, SM86T_BF16);
    else
        copy_columns(block, tensor, rows, factor, is_store, SM86T_DTYPE_DEFAULT);
}

void sdpa_load_columns(const struct sdpa_block *block, struct sdpa_tensor tensor, float factor,
                       float *rows, float *transposed)
{
    int64_t stride = block->sdpa->padded_depth;
    int64_t padded_columns = block->panels * TILE_COLUMNS;
    copy_columns_by_type(block, tensor, rows, factor, false);
    row_clear(
        row_of_floats(rows + block->columns * stride, (padded_columns - block->columns) * stride));
    tile_transpose(transposed, SDPA_PITCH, rows, stride, padded_columns, block->sdpa->depth);
}

void sdpa_store_columns(const struct sdpa_block *block, struct sdpa_tensor tensor, float factor,
                        const float *transposed)
{
    int64_t stride = block->sdpa->padded_depth;
    tile_transpose(block->q_rows, stride, transposed, SDPA_PITCH, stride, block->columns);
    copy_columns_by_type(block, tensor, block->q_rows, factor, true);
}

/* The columns that pad the last panel see what the last real one does, and are never stored. */
void sdpa_load_queries(struct sdpa_block *block, int64_t column_block)
{
    const struct sdpa *sdpa = block->sdpa;
    int64_t first = column_block * SDPA_COLUMNS;
    block->columns = min_i64(SDPA_COLUMNS, sdpa->columns - first);
    block->panels = divide_up(block->columns, TILE_COLUMNS);
    block->keys = 0;
    block->ahead->count = 0;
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

/* Rows of neighbouring heads, for `tokens` tokens. Other layouts run along the tokens, which the
 * processor foresees by itself. */
static void fetch_heads(const struct sdpa_block *block, enum lookahead_use use,
                        struct sdpa_tensor tensor, int64_t unit, int64_t heads, int64_t token,
                        int64_t tokens)
{
    const struct sdpa *sdpa = block->sdpa;
    int64_t batch = unit / sdpa->key_heads;
    const int64_t *strides = tensor.operand->strides;
    if (!tensor.data || batch >= sdpa->job.call->rows || strides[SDPA_HEAD] != sdpa->depth)
        return;
    struct row first = sdpa_row(tensor, batch, token, unit % sdpa->key_heads * heads);
    lookahead_add(block->ahead, use, row_slice(first, 0, heads * sdpa->depth), strides[SDPA_TOKEN],
                  tokens);
}

void sdpa_fetch_columns(const struct sdpa_block *block, enum lookahead_use use,
                        struct sdpa_tensor tensor, struct sdpa_place place)
{
    const struct sdpa *sdpa = block->sdpa;
    int64_t first = place.column_block * SDPA_COLUMNS;
    int64_t token = first / sdpa->group;
    int64_t end = divide_up(min_i64(first + SDPA_COLUMNS, sdpa->columns), sdpa->group);
    fetch_heads(block, use, tensor, place.unit, sdpa->group, token, end - token);
}

void sdpa_fetch_keys(const struct sdpa_block *block, enum lookahead_use use,
                     struct sdpa_tensor tensor, int64_t unit)
{
    fetch_heads(block, use, tensor, unit, 1, 0, min_i64(block->sdpa->keys, MOST_FETCHED_KEYS));
}

void sdpa_start_fetching(const struct sdpa_block *block, int products)
{
    int64_t mean_keys = block->last_keys[block->columns / 2] + 1 - block->first_key;
    lookahead_start(block->ahead,
                    products * tile_turns(mean_keys, block->panels, block->sdpa->depth));
}

static void load_keys(const struct sdpa_block *block, struct sdpa_tensor tensor,
                      struct sdpa_keys *keys)
{
    struct row first = sdpa_row(tensor, block->batch, block->first_key, block->key_head);
    int64_t stride = tensor.operand->strides[SDPA_TOKEN];
    if (first.dtype == SM86T_F32 && stride <= MOST_STRIDE_IN_PLACE) {
        *keys = (struct sdpa_keys){(const float *)first.data, stride, keys->buffer};
        return;
    }
    *keys = (struct sdpa_keys){keys->buffer, block->sdpa->padded_depth, keys->buffer};
    for (int64_t key = 0; key < block->keys; key++)
        row_unpack(keys->buffer + key * keys->stride, keys->stride,
                   row_slice(first, key * stride, first.width));
}

bool sdpa_load_next_keys(struct sdpa_block *block)
{
    block->first_key += block->keys;
    block->keys = min_i64(SDPA_KEYS, block->last_keys[block->columns - 1] + 1 - block->first_key);
    if (block->keys <= 0)
        return false;
    load_keys(block, block->sdpa->k, &block->k);
    load_keys(block, block->sdpa->v, &block->v);
    return true;
}

int64_t sdpa_panel_keys(const struct sdpa_block *block, int64_t panel)
{
    int64_t seen = block->last_keys[(panel + 1) * TILE_COLUMNS - 1] + 1 - block->first_key;
    return min_i64(round_up(max_i64(seen, 0), TILE_ROWS), block->keys);
}

void sdpa_multiply_by_keys(const struct sdpa_block *block, int64_t panel, float *to,
                           const struct sdpa_keys *rows, const float *transposed)
{
    tile_multiply(&(struct tile_product){
        .rows = sdpa_panel_keys(block, panel),
        .panels = 1,
        .depth = block->sdpa->depth,
        .a = rows->rows,
        .a_row_stride = rows->stride,
        .a_depth_stride = 1,
        .b = transposed + panel * TILE_COLUMNS,
        .b_depth_stride = SDPA_PITCH,
        .c = to + panel * TILE_COLUMNS,
        .c_row_stride = SDPA_PITCH,
        .lookahead = block->ahead,
    });
}

void sdpa_add_over_keys(const struct sdpa_block *block, int64_t panel, float *to,
                        const struct sdpa_keys *rows, const float *weights)
{
    tile_multiply(&(struct tile_product){
        .rows = block->sdpa->depth,
        .panels = 1,
        .depth = sdpa_panel_keys(block, panel),
        .a = rows->rows,
        .a_row_stride = 1,
        .a_depth_stride = rows->stride,
        .b = weights + panel * TILE_COLUMNS,
        .b_depth_stride = SDPA_PITCH,
        .c = to + panel * TILE_COLUMNS,
        .c_row_stride = SDPA_PITCH,
        .accumulate = true,
        .lookahead = block->ahead,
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

/* Works on the vector of columns that starts at `column`. Its first column is the first to stop
 * seeing keys, and its last is the last to start. */
static void hide_unseen_keys(const struct sdpa_block *block, int64_t column, int64_t keys)
{
    ivec first_keys;
    ivec last_keys;
    memcpy(&first_keys, &block->first_keys[column], sizeof first_keys);
    memcpy(&last_keys, &block->last_keys[column], sizeof last_keys);
    int64_t all_see_from = first_keys[VEC_LANES - 1] - block->first_key;
    int64_t all_see_until = last_keys[0] + 1 - block->first_key;
    for (int64_t key = all_see_from > 0 ? 0 : max_i64(all_see_until, 0); key < keys; key++) {
        float *scores = block->scores + key * SDPA_PITCH + column;
        int32_t number = (int32_t)(block->first_key + key);
        ivec is_unseen = (number < first_keys) | (number > last_keys);
        vec_store(scores, vec_select(is_unseen, vec_splat(-INFINITY), vec_load(scores)));
    }
}

void sdpa_score_panel(const struct sdpa_block *block, int64_t panel)
{
    int64_t keys = sdpa_panel_keys(block, panel);
    int64_t first = panel * TILE_COLUMNS;
    sdpa_multiply_by_keys(block, panel, block->scores, &block->k, block->q_transposed);
    for (int64_t i = 0; block->sdpa->mask.data && i < TILE_COLUMNS; i++)
        apply_mask(block, first + i, keys);
    FOR_EACH_VECTOR(at, TILE_COLUMNS)
        hide_unseen_keys(block, first + at, keys);
}
