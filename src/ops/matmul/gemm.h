/* The emitted GEMM, as a planner sees it: [rows, columns] = left [rows, depth] times right
 * [depth, columns], for one product or a group, with an epilogue of the caller's. */
#ifndef OPS_MATMUL_GEMM_H
#define OPS_MATMUL_GEMM_H

#include "ops/tile/sums.h"

enum {
    GEMM_MEMBERS_MOST = 3,
    GEMM_PAIR = 2,
    GEMM_EXTRAS_MOST = 5
};

/* Each is named as in BLAS. The members of a group have weights of their own, and so lie side by
 * side along the dimension that is the weights' rows. */
enum gemm_layout {
    GEMM_NT, /* x weight^T: members differ in their columns */
    GEMM_NN, /* d_y weight: in their depths, and they add up to one result */
    GEMM_TN  /* d_y^T x: in their rows */
};

enum gemm_slot {
    GEMM_LEFT,
    GEMM_RIGHT,
    GEMM_PAIRED,   /* a second right factor of the same shape, which has sums of its own */
    GEMM_ROW_SUMS, /* with GEMM_TN, an output: the left factor times a column of ones */
    GEMM_EXTRA,    /* and up: the epilogue's operands, each of the result's shape or one row */
    GEMM_SLOTS = GEMM_EXTRA + GEMM_EXTRAS_MOST
};

enum gemm_trait {
    GEMM_OUTPUT = 1 << 0,
    GEMM_VECTOR = 1 << 1,
    GEMM_OWN = 1 << 2 /* member m has operand `index` + m */
};

struct gemm_operand {
    const char *name; /* NULL if the slot is unused */
    int index;        /* among the problem's inputs or outputs */
    unsigned traits;
};

/* A block's finished sums. */
struct gemm_result {
    struct tile_sums sums[GEMM_PAIR];
    struct tile_matrix extras[GEMM_EXTRAS_MOST]; /* from the block's tile; any may be left out */
    sm86t_dtype dtype;                           /* of the factors */
    struct tile_scratch scratch;
};

struct gemm_epilogue {
    const char *name; /* with the operands' formats, it must spell all that `finish` depends on */
    void (*finish)(struct kb *b, const struct gemm_result *result, int variation);
    int variation;
    bool needs_scratch; /* enough for all the sums, in the factors' type */
};

/* Rows in groups whose sizes are on the device. Each has its own matrix of a weight [E, N, K]. */
struct gemm_groups {
    sm86t_dtype dtype; /* of the sizes; 0 if there are no groups */
    int counts;        /* the input that holds them */
};

struct gemm_request {
    enum gemm_layout layout;
    int members;
    struct gemm_groups groups; /* only with one member, and the plain epilogue */
    struct gemm_operand operands[GEMM_SLOTS];
    struct gemm_epilogue epilogue;
};

/* Adds the launches. A group takes one, unless its members' operands differ in type or presence.
 * A product whose depth is cut takes another. Nothing is done for outputs that were left out. */
void gemm_add(struct gpu_planner *planner, const struct op_problem *problem,
              const struct gemm_request *gemm);

/* The plain products, for `members` weights. Each argument is the index of the first such operand,
 * and the others follow it. */
struct gemm_request gemm_for_y(int members, int x, int weight, int bias, int y);
struct gemm_request gemm_for_d_x(int members, int d_y, int weight, int d_x);
struct gemm_request gemm_for_d_weight(int members, int d_y, int x, int d_weight, int d_bias);

#endif
