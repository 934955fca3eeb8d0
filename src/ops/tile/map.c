/* An elementwise epilogue, through shared memory. */
#include "ops/tile/map.h"

#include "ops/gpu/access.h"

enum {
    BATCH = 2 /* chunks that a thread loads before it stores any */
};

/* One thread's chunks in a turn of the loop. */
struct turn {
    const struct tile_map *map;
    struct tile tiles[TILE_MAP_MOST];
    kb_val row; /* of the first */
    kb_val column;
    int pass_rows; /* from one to the next */
    int count;     /* elements in each */
};

static kb_vec load_matrix(struct kb *b, const struct turn *turn, struct tile_matrix matrix,
                          int pass)
{
    matrix = tile_matrix_from(b, matrix, turn->row, turn->column);
    return tile_matrix_load(b, &matrix, pass * turn->pass_rows, 0, turn->count);
}

static kb_vec load_tile(struct kb *b, const struct turn *turn, struct tile tile, int pass)
{
    kb_val row = kb_addi(b, turn->row, pass * turn->pass_rows);
    struct gpu_tensor chunk = {tile.dtype,
                               .address = tile_cursor_at(b, tile, row, turn->column).address};
    return gpu_load(b, KB_NONE, chunk, 0, turn->count, 0);
}

static void work_out_chunk(struct kb *b, const struct turn *turn, int pass, kb_vec *results)
{
    const struct tile_map *map = turn->map;
    kb_vec values[TILE_MAP_MOST] = {0};
    for (int i = 0; i < map->sums_count; i++)
        values[i] = load_tile(b, turn, turn->tiles[i], pass);
    for (int i = 0; i < map->input_count; i++)
        values[map->sums_count + i] = load_matrix(b, turn, map->inputs[i], pass);

    for (int element = 0; element < turn->count; element++) {
        kb_val in[TILE_MAP_MOST];
        kb_val out[TILE_MAP_MOST] = {0};
        for (int i = 0; i < TILE_MAP_MOST; i++)
            in[i] = values[i].v[element];
        map->apply(b, map->variation, in, out);
        for (int i = 0; i < map->output_count; i++)
            results[i].v[results[i].count++] = out[i];
    }
    for (int i = 0; i < map->output_count; i++) {
        if (!map->outputs[i].format.accumulate)
            continue;
        kb_vec before = load_matrix(b, turn, map->outputs[i], pass);
        for (int element = 0; element < turn->count; element++)
            results[i].v[element] = kb_add(b, results[i].v[element], before.v[element]);
    }
}

static void take_turn(struct kb *b, const struct turn *turn, int passes)
{
    const struct tile_map *map = turn->map;
    kb_vec results[BATCH][TILE_MAP_MOST] = {0};
    for (int pass = 0; pass < passes; pass++)
        work_out_chunk(b, turn, pass, results[pass]);
    for (int i = 0; i < map->output_count; i++) {
        if (!tile_present(map->outputs[i].format))
            continue;
        struct tile_matrix output = tile_matrix_from(b, map->outputs[i], turn->row, turn->column);
        for (int pass = 0; pass < passes; pass++)
            tile_matrix_store(b, &output, pass * turn->pass_rows, 0, results[pass][i]);
    }
}

void tile_map_run(struct kb *b, const struct tile_map *map, struct tile_scratch scratch)
{
    struct turn turn = {map, .count = TILE_CHUNK_BYTES / tile_element_bytes(map->dtype)};
    struct tile tile = tile_for_sums(map->sums, map->dtype);
    for (int i = 0; i < map->sums_count; i++) {
        tile.address = kb_addi(b, scratch.address, i * tile_bytes(tile));
        turn.tiles[i] = tile;
        tile_sums_put(b, &map->sums[i], tile);
    }
    kb_barrier(b);

    int across = tile.columns / turn.count;
    kb_val thread = kb_thread_id(b, KB_X);
    turn.pass_rows = tile_sums_threads(map->sums) / across;
    turn.column = kb_muli(b, kb_remi(b, thread, across), turn.count);
    int passes = tile.rows >= BATCH * turn.pass_rows ? BATCH : 1;
    kb_val at = kb_for(b, kb_u32(b, 0), kb_u32(b, tile.rows), kb_u32(b, passes * turn.pass_rows));
    turn.row = kb_add(b, at, kb_divi(b, thread, across));
    take_turn(b, &turn, passes);
    kb_end_for(b);
}
