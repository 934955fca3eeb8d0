/* Tiles in shared memory: their swizzle, and the copies in and out. */
#include "ops/tile/shared.h"

#include "base/numbers.h"

enum {
    WORD_BYTES = 4, /* and the least that an asynchronous copy moves */
    LOADS_IN_FLIGHT = 16
};

static int row_bytes(struct tile tile)
{
    return tile.columns * tile_element_bytes(tile.dtype);
}

/* The largest power of two, up to a line, that divides a row. */
static int span_bytes(struct tile tile)
{
    int bytes = row_bytes(tile) | TILE_LINE_BYTES;
    return bytes & -bytes;
}

/* The address bits that the swizzle changes. Pieces move only within a span. Rows take turns at
 * the spans of a line, so row r's key is r * span / line, in pieces. */
static int swizzle_mask(struct tile tile)
{
    return tile.swizzle_bytes > 0 ? span_bytes(tile) - tile.swizzle_bytes : 0;
}

static int key_bytes_per_row(struct tile tile)
{
    return span_bytes(tile) * tile.swizzle_bytes / TILE_LINE_BYTES;
}

int tile_bytes(struct tile tile)
{
    return (int)round_up(tile.rows * row_bytes(tile), TILE_LINE_BYTES);
}

struct tile_cursor tile_cursor_at(struct kb *b, struct tile tile, kb_val row, kb_val column)
{
    kb_val address = tile.address;
    if (tile_given(column))
        address = kb_madi(b, column, tile_element_bytes(tile.dtype), address);
    if (tile_given(row))
        address = kb_madi(b, row, row_bytes(tile), address);
    if (tile_given(row) && swizzle_mask(tile) != 0) {
        kb_val key = kb_andi(b, kb_muli(b, row, key_bytes_per_row(tile)), swizzle_mask(tile));
        address = kb_xor(b, address, key);
    }
    return (struct tile_cursor){.tile = tile, .address = address};
}

struct tile_cursor tile_cursor_shifted(struct kb *b, struct tile_cursor cursor, kb_val bytes)
{
    cursor.address = kb_add(b, cursor.address, bytes);
    return cursor;
}

struct tile_place tile_cursor_place(struct kb *b, const struct tile_cursor *cursor, int row,
                                    int column)
{
    int mask = swizzle_mask(cursor->tile);
    int along = column * tile_element_bytes(cursor->tile.dtype);
    int flip = (along ^ (row * key_bytes_per_row(cursor->tile))) & mask;
    return (struct tile_place){
        .address = kb_xori(b, cursor->address, flip),
        .offset = row * row_bytes(cursor->tile) + (along & ~mask),
    };
}

struct tile_cursor tile_cursor_moved(struct kb *b, struct tile_cursor cursor, kb_val rows,
                                     kb_val columns)
{
    if (tile_given(rows))
        cursor.address = kb_madi(b, rows, row_bytes(cursor.tile), cursor.address);
    if (tile_given(columns)) {
        int mask = swizzle_mask(cursor.tile);
        kb_val along = kb_muli(b, columns, tile_element_bytes(cursor.tile.dtype));
        cursor.address =
            kb_add(b, kb_xor(b, cursor.address, kb_andi(b, along, mask)), kb_andi(b, along, ~mask));
    }
    return cursor;
}

static struct tile_copy prepare_copy(struct kb *b, struct tile tile, struct tile_matrix matrix,
                                     kb_val thread, int threads)
{
    int access_columns = matrix.format.access_bytes / tile_element_bytes(tile.dtype);
    int across = (int)min_i64(span_bytes(tile) / matrix.format.access_bytes, KB_WARP);
    /* Where the tile has too few rows to go round, more threads share each. */
    while (across * tile.rows < threads && tile.columns % (2 * across * access_columns) == 0)
        across *= 2;
    kb_val row = kb_divi(b, thread, across);
    kb_val column = kb_muli(b, kb_remi(b, thread, across), access_columns);

    struct tile_copy copy = {
        .shared = tile_cursor_at(b, tile, row, column),
        .global = tile_matrix_for_thread(b, matrix, row, column, (across - 1) * access_columns),
        .pass_rows = threads / across,
        .pass_columns = across * access_columns,
    };
    if (copy.pass_rows > tile.rows)
        copy.takes_part = kb_lti(b, row, tile.rows);
    return copy;
}

struct tile_copy tile_copy_prepare(struct kb *b, struct tile tile, struct tile_matrix matrix,
                                   int threads)
{
    return prepare_copy(b, tile, matrix, kb_thread_id(b, KB_X), threads);
}

struct tile_copy tile_copy_prepare_for_warp(struct kb *b, struct tile tile,
                                            struct tile_matrix matrix)
{
    return prepare_copy(b, tile, matrix, kb_lane(b), KB_WARP);
}

static int pass_count(const struct tile_copy *copy)
{
    const struct tile *tile = &copy->shared.tile;
    return (int)divide_up(tile->rows, copy->pass_rows) * (tile->columns / copy->pass_columns);
}

struct pass {
    struct tile_place shared;
    struct tile_place global;
};

static struct pass pass_at(struct kb *b, const struct tile_copy *copy, int index)
{
    int passes_across = copy->shared.tile.columns / copy->pass_columns;
    int row = index / passes_across * copy->pass_rows;
    int column = index % passes_across * copy->pass_columns;
    return (struct pass){
        .shared = tile_cursor_place(b, &copy->shared, row, column),
        .global = tile_matrix_place(b, &copy->global, row, column),
    };
}

/* Rows of 16-bit elements with no more alignment than that go through registers. */
static void copy_in_by_element(struct kb *b, const struct tile_copy *copy)
{
    int passes = pass_count(copy);
    for (int first = 0; first < passes; first += LOADS_IN_FLIGHT) {
        int count = (int)min_i64(LOADS_IN_FLIGHT, passes - first);
        kb_val elements[LOADS_IN_FLIGHT];
        for (int i = 0; i < count; i++) {
            struct tile_place from = pass_at(b, copy, first + i).global;
            elements[i] =
                kb_load_if(b, from.in_bounds, KB_MEM_U16, from.address, from.offset, KB_NONE);
        }
        for (int i = 0; i < count; i++) {
            struct tile_place to = pass_at(b, copy, first + i).shared;
            kb_store_if(b, copy->takes_part, KB_MEM_U16, to.address, to.offset, elements[i]);
        }
    }
}

void tile_copy_in(struct kb *b, const struct tile_copy *copy)
{
    int bytes = copy->global.format.access_bytes;
    if (bytes < WORD_BYTES) {
        copy_in_by_element(b, copy);
        return;
    }
    for (int i = 0; i < pass_count(copy); i++) {
        struct pass pass = pass_at(b, copy, i);
        kb_copy_async(b, copy->takes_part, pass.shared.address, pass.shared.offset,
                      pass.global.address, pass.global.offset, bytes, pass.global.in_bounds);
    }
}

void tile_copy_out(struct kb *b, const struct tile_copy *copy)
{
    if (tile_given(copy->takes_part))
        kb_if(b, copy->takes_part);
    for (int i = 0; i < pass_count(copy); i++) {
        struct pass pass = pass_at(b, copy, i);
        kb_vec words = kb_load_vec(b, KB_I32, TILE_CHUNK_BYTES / WORD_BYTES, pass.shared.address,
                                   pass.shared.offset);
        kb_store_vec_if(b, pass.global.in_bounds, pass.global.address, pass.global.offset, words);
    }
    if (tile_given(copy->takes_part))
        kb_end_if(b);
}
