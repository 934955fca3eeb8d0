/* What the attention kernels share: finding a block's work, the tiles in shared memory, the loop
 * over the streamed tokens, and the masks. */
#include "ops/attention/flash.h"

#include "base/numbers.h"
#include "ops/gpu/functions.h"
#include "ops/tile/grid.h"

/* ---- Shapes ---- */

int flash_width(const struct flash_spec *spec)
{
    return (int)round_up(spec->head_size, TILE_WARP_LEAST);
}

static struct tile token_tile(const struct flash_spec *spec, int tokens)
{
    return (struct tile){
        .dtype = spec->input.dtype,
        .rows = tokens,
        .columns = flash_width(spec),
        .swizzle_bytes = TILE_CHUNK_BYTES,
    };
}

static struct tile statistics_tile(const struct flash_spec *spec)
{
    return (struct tile){
        .dtype = SM86T_F32, .rows = spec->step, .columns = flash_statistic_count(spec)};
}

static int team_stage_bytes(const struct flash_spec *spec)
{
    int statistics = spec->pass == FLASH_KEYS ? tile_bytes(statistics_tile(spec)) : 0;
    return 2 * tile_bytes(token_tile(spec, spec->step)) + statistics;
}

int flash_stage_bytes(const struct flash_spec *spec)
{
    return spec->teams * team_stage_bytes(spec);
}

/* Shared memory has the stages, and then the resident tiles. */
static int residents_offset(const struct flash_spec *spec)
{
    return (spec->holds_residents ? 1 : spec->stages) * flash_stage_bytes(spec);
}

int flash_shared_bytes(const struct flash_spec *spec)
{
    /* d_y is resident beside q, and v beside k if d_k is wanted. */
    bool both =
        spec->pass == FLASH_QUERIES || (flash_keeps_keys(spec) && tile_present(spec->outputs[0]));
    int residents = (both ? 2 : 1) * tile_bytes(token_tile(spec, flash_block_tokens(spec)));
    int bytes = (int)max_i64(residents_offset(spec) + residents,
                             (int64_t)spec->stages * flash_stage_bytes(spec));
    int sums = flash_block_tokens(spec) * flash_width(spec) * (int)sizeof(float);
    return spec->teams == 1 ? bytes
                            : (int)round_up(max_i64(bytes, (int64_t)spec->teams * sums),
                                            (int64_t)spec->teams * TILE_LINE_BYTES);
}

struct flash_sides flash_sides_of(const struct flash_spec *spec, const struct op_problem *problem)
{
    const sm86t_extents *extents = &problem->extents;
    int k = spec->pass == FLASH_FORWARD ? SDPA_K : SDPA_BACKWARD_K;
    int64_t key_heads = problem->inputs[k].shape[SDPA_HEAD];
    return (struct flash_sides){
        .heads = flash_visits_group(spec) ? key_heads : extents->heads,
        .group = extents->heads / key_heads,
        .residents = flash_keeps_keys(spec) ? extents->keys : extents->queries,
        .streamed = flash_keeps_keys(spec) ? extents->queries : extents->keys,
    };
}

/* ---- Parameters ---- */

static struct flash_tensor declare_heads(struct kb *b, const struct flash *flash,
                                         struct tile_format format, const char *name)
{
    struct flash_tensor tensor = {.matrix = tile_matrix_declare(b, format, name)};
    kb_val batch_stride = tile_stride_declare(b, name, "batch_stride", true);
    tensor.head_stride = tile_stride_declare(b, name, "head_stride", true);
    tensor.matrix.address = tile_stride_step(b, tensor.matrix.address, flash->batch, batch_stride,
                                             tile_element_bytes(format.dtype));
    return tensor;
}

static void pass_heads(struct gpu_arguments *arguments, struct tile_format format,
                       const struct operand *operand, const void *pointer, int token, int head)
{
    tile_matrix_pass(arguments, format, pointer, operand->strides[token]);
    gpu_pass_i64(arguments, operand->strides[SDPA_BATCH]);
    gpu_pass_i64(arguments, operand->strides[head]);
}

struct flash_tensor flash_declare(struct kb *b, const struct flash *flash,
                                  struct tile_format format, const char *name)
{
    struct flash_tensor tensor = declare_heads(b, flash, format, name);
    tensor.matrix.columns = kb_u32(b, flash->spec->head_size);
    tensor.matrix.sure_columns = flash->spec->head_size;
    return tensor;
}

void flash_pass_tensor(struct gpu_arguments *arguments, struct tile_format format,
                       const struct operand *operand, const void *pointer)
{
    if (operand->rank > SDPA_ELEMENT)
        pass_heads(arguments, format, operand, pointer, SDPA_TOKEN, SDPA_HEAD);
    else
        pass_heads(arguments, format, operand, pointer, FLASH_SCORE_QUERY, FLASH_SCORE_HEAD);
}

/* Its rows are the resident tokens, whichever those are. */
static void declare_mask(struct kb *b, struct flash *flash)
{
    struct tile_format format = flash->spec->mask;
    flash->mask = declare_heads(b, flash, format, "mask");
    flash->mask.matrix.column_stride = tile_stride_declare(b, "mask", "column_stride", format.far);

    flash->mask.matrix.columns = flash->streamed;
}

static void pass_mask(struct gpu_arguments *arguments, const struct flash_spec *spec,
                      const struct op_problem *problem, const struct op_call *call)
{
    int input = flash_mask_input(spec->pass);
    const struct operand *mask = &problem->inputs[input];
    int resident = spec->pass == FLASH_KEYS ? FLASH_SCORE_KEY : FLASH_SCORE_QUERY;
    int streamed = spec->pass == FLASH_KEYS ? FLASH_SCORE_QUERY : FLASH_SCORE_KEY;
    pass_heads(arguments, spec->mask, mask, call->inputs[input], resident, FLASH_SCORE_HEAD);
    tile_stride_pass(arguments, mask->strides[streamed], spec->mask.far);
}

/* ---- The block ---- */

/* Under a causal mask the blocks with the most work go first, so that the launch has a short tail:
 * those of the last queries, or of the first keys. */
static kb_val first_token(struct kb *b, const struct flash *flash, kb_val step)
{
    int tokens = flash_block_tokens(flash->spec);
    if (flash->spec->causal && flash->spec->pass != FLASH_KEYS)
        step = kb_sub(b, kb_divi(b, kb_addi(b, flash->residents, -1), tokens), step);
    return kb_muli(b, step, tokens);
}

static void lay_out_warps(struct kb *b, struct flash *flash)
{
    const struct flash_spec *spec = flash->spec;
    sm86t_dtype dtype = spec->input.dtype;
    int width = flash_width(spec);
    int row_run = tile_product_run(dtype, TILE_LEFT, TILE_DEPTH_ACROSS, spec->warp_tokens);
    int score_run = tile_product_run(dtype, TILE_RIGHT, TILE_DEPTH_ACROSS, spec->step);
    int head_run = tile_product_run(dtype, TILE_RIGHT, TILE_DEPTH_DOWN, width);
    kb_val warp = spec->teams > 1 ? kb_remi(b, kb_warp(b), spec->warps) : kb_warp(b);
    flash->team = spec->teams > 1 ? kb_divi(b, kb_warp(b), spec->warps) : kb_u32(b, 0);
    flash->rows = tile_axis_down(b, warp, spec->warps, spec->warp_tokens, row_run);
    flash->score_columns = tile_axis_across(b, KB_NONE, 1, spec->step, score_run);
    flash->head_columns = tile_axis_across(b, KB_NONE, 1, width, head_run);
}

void flash_begin(struct kb *b, struct flash *flash, const struct flash_spec *spec)
{
    *flash = (struct flash){.spec = spec};
    kb_block_size(b, spec->warps * KB_WARP, spec->teams, 1);
    if (spec->input.dtype == SM86T_F32 && spec->pass != FLASH_GROUPS)
        kb_blocks_per_sm(b,
                         FLASH_BLOCKS_PER_SM); /* FP32 gains more from registers than from warps */
    struct tile_cell cell = tile_grid_declare(b);
    kb_val heads = kb_param_u32(b, "heads");
    flash->group = kb_param_u32(b, "group");
    flash->residents = kb_param_u32(b, flash_keeps_keys(spec) ? "keys" : "queries");
    flash->streamed = kb_param_u32(b, flash_keeps_keys(spec) ? "queries" : "keys");
    flash_declare_spans(b, flash);
    flash->scale = kb_param_f32(b, "scale");

    flash->line = cell.line;
    flash->batch = kb_div(b, cell.line, heads);
    flash->head = kb_sub(b, cell.line, kb_mul(b, flash->batch, heads));
    flash->key_head = flash_visits_group(spec) ? flash->head : kb_div(b, flash->head, flash->group);
    flash->first = first_token(b, flash, cell.step);
    if (tile_present(spec->mask))
        declare_mask(b, flash);
    if (spec->rope.turns)
        flash_declare_rope(b, flash);
    lay_out_warps(b, flash);
    if (spec->pass != FLASH_GROUPS)
        flash_find_spans(b, flash);
}

void flash_pass_common(struct gpu_arguments *arguments, const struct flash_spec *spec,
                       const struct op_problem *problem, const struct op_call *call)
{
    struct flash_sides sides = flash_sides_of(spec, problem);
    int64_t head_bytes =
        2 * sides.streamed * spec->head_size * sm86t_dtype_bytes(spec->input.dtype);
    int64_t lines = call->rows * sides.heads;
    int64_t band = max_i64(1, spec->band_bytes / max_i64(1, head_bytes));
    if (!flash_keeps_keys(spec))
        band *= sides.group;
    band = divide_up(lines, max_i64(1, lines / band)); /* a short last band would leave a tail */
    tile_grid_pass(arguments, lines, divide_up(sides.residents, flash_block_tokens(spec)), band);

    gpu_pass_u32(arguments, (uint32_t)sides.heads);
    gpu_pass_u32(arguments, (uint32_t)sides.group);
    gpu_pass_u32(arguments, (uint32_t)sides.residents);
    gpu_pass_u32(arguments, (uint32_t)sides.streamed);
    flash_pass_spans(arguments, spec, problem, call);
    gpu_pass_f32(arguments, problem->attributes.scale);
    if (tile_present(spec->mask))
        pass_mask(arguments, spec, problem, call);
    if (spec->rope.turns)
        flash_pass_rope(arguments, spec, problem, call);
}

/* ---- Tiles ---- */

static struct tile_matrix head_window(struct kb *b, struct flash_tensor tensor, kb_val head,
                                      kb_val tokens)
{
    struct tile_matrix matrix = tensor.matrix;
    matrix.address = tile_stride_step(b, matrix.address, head, tensor.head_stride,
                                      tile_element_bytes(matrix.format.dtype));
    matrix.rows = tokens;
    return matrix;
}

struct tile_matrix flash_resident_window(struct kb *b, const struct flash *flash,
                                         struct flash_tensor tensor, kb_val head)
{
    struct tile_matrix matrix = head_window(b, tensor, head, flash->residents);
    return tile_matrix_from(b, matrix, flash->first, KB_NONE);
}

/* It is reserved when first needed, since some passes need none. */
static kb_val shared_memory(struct kb *b, struct flash *flash)
{
    if (!tile_given(flash->shared)) {
        int bytes = flash_shared_bytes(flash->spec);
        flash->shared = kb_shared(b, bytes, TILE_LINE_BYTES);
        flash->scratch.bytes = bytes / flash->spec->teams;
        flash->scratch.address = kb_madi(b, flash->team, flash->scratch.bytes, flash->shared);
    }
    return flash->shared;
}

static struct flash_resident *next_resident(struct kb *b, struct flash *flash)
{
    struct tile tile = token_tile(flash->spec, flash_block_tokens(flash->spec));
    int offset = residents_offset(flash->spec) + flash->resident_count * tile_bytes(tile);
    tile.address = kb_addi(b, shared_memory(b, flash), offset);
    struct flash_resident *resident = &flash->residents_kept[flash->resident_count++];
    resident->factor = tile_factor_of(b, tile, TILE_LEFT, TILE_DEPTH_ACROSS, flash->rows);
    return resident;
}

/* Teams take turns at the tensors. */
struct flash_resident *flash_keep(struct kb *b, struct flash *flash, struct flash_tensor tensor,
                                  kb_val head)
{
    kb_val is_ours = kb_eqi(b, flash->team, flash->resident_count % flash->spec->teams);
    struct flash_resident *resident = next_resident(b, flash);
    struct tile_copy copy = tile_copy_prepare(b, resident->factor.cursor.tile,
                                              flash_resident_window(b, flash, tensor, head),
                                              flash->spec->warps * KB_WARP);
    if (flash->spec->teams > 1)
        copy.takes_part = gpu_both(b, is_ours, copy.takes_part);
    tile_copy_in(b, &copy);
    return resident;
}

struct flash_resident *flash_keep_turned(struct kb *b, struct flash *flash, struct flash_tensor q,
                                         struct flash_tensor y_q)
{
    struct flash_resident *resident = next_resident(b, flash);
    flash_turn_in(b, flash, resident->factor.cursor.tile,
                  flash_resident_window(b, flash, q, flash->head),
                  flash_resident_window(b, flash, y_q, flash->head));
    return resident;
}

static struct tile add_to_stream(struct kb *b, struct flash *flash, struct tile tile,
                                 struct tile_matrix matrix, kb_val head_stride)
{
    struct flash_stream *stream = &flash->stream;
    int offset = stream->count * tile_bytes(token_tile(flash->spec, flash->spec->step));
    tile.address = kb_addi(b, shared_memory(b, flash), offset);
    tile.address = kb_madi(b, flash->team, team_stage_bytes(flash->spec), tile.address);
    stream->head_strides[stream->count] = head_stride;
    stream->copies[stream->count++] =
        tile_copy_prepare(b, tile, matrix, flash->spec->warps * KB_WARP);
    return tile;
}

struct flash_streamed flash_stream(struct kb *b, struct flash *flash, struct flash_tensor tensor,
                                   kb_val head)
{
    struct tile tile =
        add_to_stream(b, flash, token_tile(flash->spec, flash->spec->step),
                      head_window(b, tensor, head, flash->streamed), tensor.head_stride);
    return (struct flash_streamed){
        .for_scores = tile_factor_of(b, tile, TILE_RIGHT, TILE_DEPTH_ACROSS, flash->score_columns),
        .for_sums = tile_factor_of(b, tile, TILE_RIGHT, TILE_DEPTH_DOWN, flash->head_columns),
    };
}

struct tile flash_stream_statistics(struct kb *b, struct flash *flash, struct tile_matrix matrix)
{
    return add_to_stream(b, flash, statistics_tile(flash->spec), matrix,
                         kb_muli(b, flash->streamed, flash_statistic_count(flash->spec)));
}

void flash_store_per_token(struct kb *b, const struct flash *flash, struct tile_matrix matrix,
                           int row, kb_vec values)
{
    /* Every lane of a row but the first starts beyond this one column. */
    matrix.columns = kb_u32(b, 1);
    matrix = tile_matrix_from(b, matrix, flash->rows.first, flash->score_columns.first);
    tile_matrix_store(b, &matrix, tile_axis_offset(&flash->rows, row), 0, values);
}

/* ---- Scores ---- */

float flash_score_unit(const struct flash_spec *spec)
{
    return flash_has_float_mask(spec) ? 1 : GPU_LOG2_E;
}

kb_val flash_exp(struct kb *b, const struct flash *flash, kb_val score)
{
    return flash_has_float_mask(flash->spec) ? gpu_exp(b, score) : kb_ex2(b, score);
}

static void apply_mask(struct kb *b, const struct flash *flash, const struct tile_sums *scores,
                       kb_val head)
{
    struct tile_matrix mask = flash_resident_window(b, flash, flash->mask, head);
    mask = tile_lane_window(b, &scores->rows, &scores->columns, mask);
    mask = tile_matrix_from(b, mask, KB_NONE, flash->stream.at);
    for (int column = 0; column < scores->columns.count; column++) {
        for (int row = 0; row < scores->rows.count; row++) {
            kb_vec element = tile_matrix_load(b, &mask, tile_axis_offset(&scores->rows, row),
                                              tile_axis_offset(&scores->columns, column), 1);
            kb_var score = tile_sum(scores, row, column);
            if (flash_has_float_mask(flash->spec))
                kb_set(b, score, kb_add(b, kb_get(b, score), element.v[0]));
            else
                flash_hide_unless(b, score, kb_ne(b, element.v[0], kb_u32(b, 0)));
        }
    }
}

void flash_score(struct kb *b, const struct flash *flash, const struct tile_sums *dots, kb_val head)
{
    kb_val factor = kb_mulf(b, flash->scale, flash_score_unit(flash->spec));
    for (int row = 0; row < dots->rows.count; row++)
        tile_sums_scale_row(b, dots, row, factor);
    if (tile_present(flash->spec->mask))
        apply_mask(b, flash, dots, head);
    flash_hide_outside_spans(b, flash, dots);
}
