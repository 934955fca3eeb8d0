/* A warp's product, sums += left right, on the engine that suits the factors' type: the tensor
 * cores for bf16, f16 and TF32, and FP32 multiply-adds for f32. */
#ifndef OPS_TILE_PRODUCT_H
#define OPS_TILE_PRODUCT_H

#include "ops/tile/sums.h"

enum tile_side {
    TILE_LEFT, /* gives the rows of the sums */
    TILE_RIGHT /* gives their columns */
};

/* The dimension that is summed over is the depth. */
enum tile_order {
    TILE_DEPTH_ACROSS, /* it runs along the tile's rows */
    TILE_DEPTH_DOWN
};

enum {
    TILE_SLICE_MOST = 256,
    TILE_TF32 = 0x100 /* as a type below: f32 in memory, and rounded to TF32 as it is read */
};

/* The runs that a factor's engine needs on its axis of the sums, for a warp's `extent`. */
int tile_product_run(sm86t_dtype dtype, enum tile_side side, enum tile_order order, int extent);

/* The swizzle that lets the engine read such a tile without bank conflicts. */
int tile_product_swizzle(sm86t_dtype dtype, enum tile_order order);

/* The depth of one step. */
int tile_product_step(sm86t_dtype dtype);

/* A tile in shared memory, as one warp reads it. */
struct tile_factor {
    struct tile_cursor cursor;
    sm86t_dtype dtype; /* the tile's, or TILE_TF32 */
    enum tile_side side;
    enum tile_order order;
    struct tile_axis axis;
    int depth;
};

struct tile_factor tile_factor_of(struct kb *b, struct tile tile, enum tile_side side,
                                  enum tile_order order, struct tile_axis axis);
struct tile_factor tile_factor_as(struct kb *b, sm86t_dtype dtype, struct tile tile,
                                  enum tile_side side, enum tile_order order,
                                  struct tile_axis axis);
struct tile_factor tile_factor_shifted(struct kb *b, struct tile_factor factor, kb_val bytes);

/* Share number `part` of the depth, which is split `parts` ways, each a power of two from 8 up. */
struct tile_factor tile_factor_share(struct kb *b, struct tile_factor factor, kb_val part,
                                     int parts);

/* Over the factors' whole depth. */
void tile_product(struct kb *b, const struct tile_sums *sums, const struct tile_factor *left,
                  const struct tile_factor *right);

/* The left factor is the result of another product, in the runs that TILE_DEPTH_ACROSS gives, and
 * is rounded to the type of the right, which is not TILE_TF32. It never leaves the registers. */
void tile_product_of_sums(struct kb *b, const struct tile_sums *sums, const struct tile_sums *left,
                          const struct tile_factor *right);

/* The registers that a factor gives to one step, for a caller that orders the steps itself. */
struct tile_slice {
    const struct tile_factor *factor;
    int depth;
    int count;
    kb_val values[TILE_SLICE_MOST]; /* KB_NONE until loaded */
};

void tile_slice_at(struct tile_slice *slice, const struct tile_factor *factor, int depth);

/* Loads it all now. Otherwise a product loads each piece as it comes to it. */
void tile_slice_load(struct kb *b, struct tile_slice *slice);
void tile_product_of_slices(struct kb *b, const struct tile_sums *sums, struct tile_slice *left,
                            struct tile_slice *right);

#endif
