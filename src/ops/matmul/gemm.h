/* The emitted GEMM: [rows, columns] = left [rows, depth] times right [depth, columns], with each
 * factor stored either way round, and an epilogue of the caller's. */
#ifndef OPS_MATMUL_GEMM_H
#define OPS_MATMUL_GEMM_H

#include "ops/tile/product.h"

enum {
    GEMM_FACTORS = 2 /* indexed by enum tile_side */
};

struct gemm_sizes {
    int64_t rows;
    int64_t columns;
    int64_t depth;
};

/* What one block does. */
struct gemm_tile {
    int rows;
    int columns;
    int depth; /* of a stage */
    int warps_down;
    int warps_across;
    int stages;
    bool reads_ahead; /* a step's factors are loaded into registers during the step before */
};

/* The depth may be cut into parts, whose sums go to the workspace and are then added in order. */
struct gemm_schedule {
    struct gemm_tile tile;
    int64_t part_depth; /* 0 if it is not cut */
};

struct gemm_schedule gemm_choose(const sm86t_target *target, sm86t_dtype dtype, bool aligned,
                                 struct gemm_sizes sizes);

int64_t gemm_parts(const struct gemm_schedule *schedule, int64_t depth);

struct gemm_kernel {
    struct gemm_schedule schedule;
    struct tile_format formats[GEMM_FACTORS];
    enum tile_order orders[GEMM_FACTORS];
};

/* A block's finished sums. */
struct gemm_result {
    struct tile_sums sums;
    kb_val rows; /* of the whole product */
    kb_val columns;
    kb_val row; /* the block's first */
    kb_val column;
    struct tile_scratch scratch;
};

/* Gives a matrix of the product's shape its bounds, and starts it at the block's tile. */
struct tile_matrix gemm_window(struct kb *b, const struct gemm_result *result,
                               struct tile_matrix matrix);

/* Changes the sums as it likes, and stores them. Its parameters follow the GEMM's. */
struct gemm_epilogue {
    void (*finish)(struct kb *b, const struct gemm_result *result, const void *context);
    const void *context;
};

struct gemm_call {
    struct gemm_sizes sizes;
    const void *factors[GEMM_FACTORS];
    int64_t strides[GEMM_FACTORS];
    void *parts; /* gemm_workspace_bytes of workspace */
};

size_t gemm_workspace_bytes(const struct gemm_schedule *schedule, struct gemm_sizes sizes);

/* If the depth is cut, this launch leaves out the epilogue, and the one below must follow it. */
void gemm_emit(struct kb *b, const struct gemm_kernel *kernel, struct gemm_epilogue epilogue);
void gemm_pass(struct gpu_arguments *arguments, const struct gemm_kernel *kernel,
               const struct gemm_call *call);

void gemm_emit_sum(struct kb *b, struct gemm_epilogue epilogue);
void gemm_pass_sum(struct gpu_arguments *arguments, const struct gemm_schedule *schedule,
                   const struct gemm_call *call);

#endif
