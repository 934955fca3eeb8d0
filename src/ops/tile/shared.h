/* Tiles in shared memory, and a block's copies between them and global memory.
 *
 * A tile is row-major with no padding. In a swizzled one, the pieces of each row are permuted by
 * an exclusive or with a key made from the row's number, so that the same piece of neighbouring
 * rows lies in different banks. */
#ifndef OPS_TILE_SHARED_H
#define OPS_TILE_SHARED_H

#include "ops/tile/matrix.h"

enum {
    TILE_CHUNK_BYTES = 16,
    TILE_LINE_BYTES = 128 /* all the banks once */
};

struct tile {
    sm86t_dtype dtype;
    int rows;
    int columns;
    int swizzle_bytes; /* of a piece: 0 for no swizzle, or a chunk or more */
    kb_val address;    /* a multiple of TILE_LINE_BYTES */
};

/* Rounded up to whole lines, so that another tile may follow. */
int tile_bytes(struct tile tile);

/* One thread's position in a tile. */
struct tile_cursor {
    struct tile tile;
    kb_val address;
};

/* Either coordinate may be KB_NONE, for 0. */
struct tile_cursor tile_cursor_at(struct kb *b, struct tile tile, kb_val row, kb_val column);

/* The same position in a like tile that lies `bytes` further on. */
struct tile_cursor tile_cursor_shifted(struct kb *b, struct tile_cursor cursor, kb_val bytes);

/* The element that is (row, column) past the cursor. The swizzle is applied to the two apart, so
 * they must add without a carry in the row's low three bits, or in the column's within a line. */
struct tile_place tile_cursor_place(struct kb *b, const struct tile_cursor *cursor, int row,
                                    int column);

/* The same for a move that is known only at run time, by rows that are a multiple of 8. */
struct tile_cursor tile_cursor_moved(struct kb *b, struct tile_cursor cursor, kb_val rows,
                                     kb_val columns);

/* One thread's share of a copy that the whole block makes, in passes of neighbouring accesses. */
struct tile_copy {
    struct tile_cursor shared;
    struct tile_matrix global;
    int pass_rows;
    int pass_columns;
    kb_val takes_part; /* KB_NONE unless the block has more threads than the tile has work */
};

struct tile_copy tile_copy_prepare(struct kb *b, struct tile tile, struct tile_matrix matrix,
                                   int threads);

/* The same for a tile that is one warp's own. */
struct tile_copy tile_copy_prepare_for_warp(struct kb *b, struct tile tile,
                                            struct tile_matrix matrix);

/* Starts filling the tile, with zeros where the matrix has ended. The data may be read after
 * kb_copy_commit, kb_copy_wait and a barrier. */
void tile_copy_in(struct kb *b, const struct tile_copy *copy);

/* For a matrix with accesses of TILE_CHUNK_BYTES. */
void tile_copy_out(struct kb *b, const struct tile_copy *copy);

#endif
