/* A warp's tile of F32 sums, held in registers.
 *
 * The lanes form 8 rows of 4, as they do for the tensor cores, and every engine keeps to that. So
 * whatever follows a product, be it an epilogue or a softmax, is written once for all. */
#ifndef OPS_TILE_SUMS_H
#define OPS_TILE_SUMS_H

#include "ops/tile/shared.h"

enum {
    TILE_LANES_DOWN = 8,
    TILE_LANES_ACROSS = 4,
    TILE_WARP_LEAST = 16, /* a warp's rows and columns are multiples of this */
    TILE_ROWS_MOST = 8,   /* of a lane */
    TILE_SUMS_MOST = 128  /* of a lane */
};

/* Which of the block's rows, or columns, a lane has. Lanes take turns at runs of neighbours. */
struct tile_axis {
    int warps;
    int lanes;
    int run;
    int count;     /* of a lane */
    kb_val origin; /* the warp's first */
    kb_val first;  /* the lane's first */
};

/* `warp`, from 0 to `warps` - 1, picks a range of `extent`. It is unused if there is only one. */
struct tile_axis tile_axis_down(struct kb *b, kb_val warp, int warps, int extent, int run);
struct tile_axis tile_axis_across(struct kb *b, kb_val warp, int warps, int extent, int run);

/* How far a lane's row or column number `index` is from its first. */
static inline int tile_axis_offset(const struct tile_axis *axis, int index)
{
    return index / axis->run * axis->run * axis->lanes + index % axis->run;
}

struct tile_sums {
    struct tile_axis rows;
    struct tile_axis columns;
    kb_var values[TILE_SUMS_MOST];
};

static inline kb_var tile_sum(const struct tile_sums *sums, int row, int column)
{
    return sums->values[row * sums->columns.count + column];
}

static inline int tile_sums_threads(const struct tile_sums *sums)
{
    return sums->rows.warps * sums->columns.warps * KB_WARP;
}

/* They start as zeros. */
void tile_sums_create(struct kb *b, struct tile_sums *sums, struct tile_axis rows,
                      struct tile_axis columns);

void tile_sums_scale_row(struct kb *b, const struct tile_sums *sums, int row, kb_val factor);

/* Combines x across the lanes that share a row; all of them get the same bits. */
kb_val tile_row_reduce(struct kb *b, kb_val x, kb_val (*combine)(struct kb *, kb_val, kb_val));

/* Below, `matrix` starts where the block's tile does. This gives it from the lane's first sum. */
struct tile_matrix tile_lane_window(struct kb *b, const struct tile_axis *rows,
                                    const struct tile_axis *columns, struct tile_matrix matrix);

void tile_sums_add(struct kb *b, const struct tile_sums *sums, struct tile_matrix matrix);

/* Shared memory that no thread is using. */
struct tile_scratch {
    kb_val address;
    int bytes;
};

/* For a block whose warps all have the same rows and columns, and as many rows to a lane as there
 * are warps. Adds up their sums, in order, and leaves each warp one of those rows. The scratch
 * space must hold every warp's sums, and is free again afterwards. */
void tile_sums_gather(struct kb *b, struct tile_sums *sums, struct tile_scratch scratch);

/* The tile, with no address, that the block's sums go into without bank conflicts. */
struct tile tile_for_sums(const struct tile_sums *sums, sm86t_dtype dtype);
void tile_sums_put(struct kb *b, const struct tile_sums *sums, struct tile tile);

/* The whole block writes its sums, or adds them if the format says so. They go through the
 * scratch space if it has room, so that stores cover whole lines. */
void tile_sums_store(struct kb *b, const struct tile_sums *sums, struct tile_matrix matrix,
                     struct tile_scratch scratch);

#endif
