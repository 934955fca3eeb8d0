/* Rotary positions inside the attention kernels: queries are turned on their way into shared
 * memory, and gradients are turned back on their way out of the registers. The arithmetic and the
 * roundings are those of the rope op. */
#include "ops/attention/flash.h"

#include "base/numbers.h"
#include "ops/rope/gpu.h"

enum {
    BATCH = 4 /* chunks that a thread loads before it stores any */
};

void flash_declare_rope(struct kb *b, struct flash *flash)
{
    flash->table = kb_param_ptr(b, "table");
    if (!flash->spec->rope.positions)
        return;
    flash->positions = kb_param_ptr(b, "positions");
    flash->table_rows = kb_param_i64(b, "table_rows");
    flash->index_flag = kb_param_ptr(b, "index_flag");
}

void flash_pass_rope(struct gpu_arguments *arguments, const struct flash_spec *spec,
                     const struct op_problem *problem, const struct op_call *call)
{
    int table = rope_sdpa_table_input(problem);
    gpu_pass_pointer(arguments, call->inputs[table]);
    if (!spec->rope.positions)
        return;
    gpu_pass_pointer(arguments, call->inputs[table + 1]);
    gpu_pass_i64(arguments, problem->inputs[table].rows);
    gpu_pass_pointer(arguments, call->index_flag);
}

/* A token's row of the table. */
struct angles {
    struct gpu_tensor cosines;
    kb_val in_range; /* KB_NONE if its position always is */
};

/* `row` is within the block. One past the last token stands for the last. */
static struct angles angles_of(struct kb *b, const struct flash *flash, kb_val row)
{
    struct angles angles = {{SM86T_F32}};
    kb_val position = kb_min(b, kb_add(b, flash->first, row), kb_addi(b, flash->residents, -1));
    if (flash->spec->rope.positions) {
        struct gpu_tensor positions = {flash->spec->rope.positions, .address = flash->positions};
        kb_val token = kb_mad_wide(b, flash->batch, flash->residents, kb_widen(b, position));
        kb_val given = gpu_load_index(b, KB_NONE, gpu_at(b, positions, token));
        angles.in_range = kb_lt(b, given, flash->table_rows);
        position = kb_low(b, given);
    }
    angles.cosines.address =
        kb_index(b, flash->table, position, flash->spec->head_size * (int)sizeof(float));
    return angles;
}

static void report(struct kb *b, const struct flash *flash, const struct angles *angles)
{
    if (tile_given(angles->in_range))
        gpu_raise_flag(b, kb_not(b, angles->in_range),
                       (struct gpu_tensor){SM86T_I32, .address = flash->index_flag});
}

/* Turns neighbouring elements of a head. `others` are those that they pair with, unless pairs are
 * adjacent. `pair` is the number of the first one's, and is then `offset` more. */
static kb_vec turn_run(struct kb *b, const struct flash *flash, const struct angles *angles,
                       kb_val pair, int offset, kb_vec own, kb_vec others, kb_val is_second)
{
    bool is_adjacent = flash->spec->rope.is_adjacent;
    int pairs = is_adjacent ? own.count / 2 : own.count;
    struct gpu_tensor at = gpu_at(b, angles->cosines, pair);
    kb_vec cosines = gpu_load(b, angles->in_range, at, offset, pairs, 0);
    kb_vec sines = gpu_load(b, angles->in_range, at, offset + flash->spec->head_size / 2, pairs, 0);
    kb_vec turned = {own.count};
    for (int i = 0; i < own.count; i++) {
        int angle = is_adjacent ? i / 2 : i;
        kb_val adds = is_adjacent ? kb_bool(b, i % 2) : is_second;
        if (flash->spec->pass != FLASH_FORWARD)
            adds = kb_not(b, adds);
        kb_val sine = kb_select(b, adds, sines.v[angle], kb_neg(b, sines.v[angle]));
        turned.v[i] = rope_turn(b, own.v[i], is_adjacent ? own.v[i ^ 1] : others.v[i],
                                cosines.v[angle], sine);
        if (tile_given(angles->in_range))
            turned.v[i] = kb_select(b, angles->in_range, turned.v[i], kb_f32(b, 0));
    }
    return turned;
}

/* ---- Forward ---- */

struct chunk {
    kb_val row;
    kb_val column;
    struct angles angles;
    kb_vec turned;
};

/* Neighbouring threads take neighbouring chunks, so that their stores meet no bank twice. */
static struct chunk load_chunk(struct kb *b, const struct flash *flash, struct tile_matrix q,
                               int pass)
{
    int half = flash->spec->head_size / 2;
    int count = TILE_CHUNK_BYTES / tile_element_bytes(q.format.dtype);
    kb_val index = kb_addi(b, kb_thread_id(b, KB_X), pass * flash->spec->warps * KB_WARP);
    struct chunk chunk = {kb_divi(b, index, 2 * half / count)};
    chunk.column = kb_muli(b, kb_remi(b, index, 2 * half / count), count);
    chunk.angles = angles_of(b, flash, chunk.row);

    struct tile_matrix from = tile_matrix_from(b, q, chunk.row, chunk.column);
    kb_vec own = tile_matrix_load(b, &from, 0, 0, count);
    kb_vec others = {0};
    kb_val is_second = kb_ge(b, chunk.column, kb_u32(b, half));
    kb_val pair = kb_shri(b, chunk.column, 1);
    if (!flash->spec->rope.is_adjacent) {
        pair = kb_remi(b, chunk.column, half);
        from = tile_matrix_from(b, q, chunk.row,
                                kb_select(b, is_second, pair, kb_addi(b, pair, half)));
        others = tile_matrix_load(b, &from, 0, 0, count);
    }
    chunk.turned = turn_run(b, flash, &chunk.angles, pair, 0, own, others, is_second);
    return chunk;
}

void flash_turn_in(struct kb *b, const struct flash *flash, struct tile tile, struct tile_matrix q,
                   struct tile_matrix y_q)
{
    int passes = tile_bytes(tile) / TILE_CHUNK_BYTES / (flash->spec->warps * KB_WARP);
    q.columns = KB_NONE; /* a head is whole chunks */
    y_q.columns = KB_NONE;
    for (int first = 0; first < passes; first += BATCH) {
        struct chunk chunks[BATCH];
        int count = (int)min_i64(BATCH, passes - first);
        for (int i = 0; i < count; i++)
            chunks[i] = load_chunk(b, flash, q, first + i);
        for (const struct chunk *chunk = chunks; chunk < chunks + count; chunk++) {
            struct tile_cursor cursor = tile_cursor_at(b, tile, chunk->row, chunk->column);
            gpu_overwrite(b, KB_NONE, (struct gpu_tensor){tile.dtype, .address = cursor.address}, 0,
                          chunk->turned);
            struct tile_matrix to = tile_matrix_from(b, y_q, chunk->row, chunk->column);
            tile_matrix_store(b, &to, 0, 0, chunk->turned);
            report(b, flash, &chunk->angles);
        }
    }
}

/* ---- Backward ---- */

static kb_vec rounded_run(struct kb *b, const struct flash *flash, const struct tile_sums *sums,
                          int row, int column)
{
    kb_vec values = {sums->columns.run};
    for (int i = 0; i < values.count; i++)
        values.v[i] = kb_get(b, tile_sum(sums, row, column + i));
    gpu_round(b, flash->spec->outputs[0].dtype, values.v, values.count);
    return values;
}

/* A lane holds both elements of each of its pairs. */
static void turn_row_back(struct kb *b, const struct flash *flash, const struct tile_sums *sums,
                          int row, const struct angles *angles)
{
    const struct tile_axis *columns = &sums->columns;
    bool is_adjacent = flash->spec->rope.is_adjacent;
    int half = columns->count / 2;
    kb_vec turned[TILE_SUMS_MOST / 2];
    for (int column = 0; column < columns->count; column += columns->run) {
        kb_vec own = rounded_run(b, flash, sums, row, column);
        kb_vec others = rounded_run(b, flash, sums, row, (column + half) % columns->count);
        int offset = is_adjacent ? tile_axis_offset(columns, column) / 2
                                 : tile_axis_offset(columns, column % half);
        turned[column / columns->run] =
            turn_run(b, flash, angles, kb_shri(b, columns->first, is_adjacent), offset, own, others,
                     kb_bool(b, column >= half));
    }
    for (int column = 0; column < columns->count; column++)
        kb_set(b, tile_sum(sums, row, column),
               turned[column / columns->run].v[column % columns->run]);
}

void flash_turn_back(struct kb *b, const struct flash *flash, const struct tile_sums *sums)
{
    struct angles angles[TILE_ROWS_MOST];
    for (int row = 0; row < sums->rows.count; row++)
        angles[row] =
            angles_of(b, flash, kb_addi(b, sums->rows.first, tile_axis_offset(&sums->rows, row)));
    for (int row = 0; row < sums->rows.count; row++)
        turn_row_back(b, flash, sums, row, &angles[row]);
    for (int row = 0; row < sums->rows.count; row++)
        report(b, flash, &angles[row]);
}
