/* What the parts of the emitted GEMM share: one launch, its schedule, and one block's work. */
#ifndef OPS_MATMUL_GEMM_KERNEL_H
#define OPS_MATMUL_GEMM_KERNEL_H

#include "ops/matmul/gemm.h"
#include "ops/tile/product.h"

enum gemm_pipeline {
    GEMM_PLAIN,
    GEMM_READS_AHEAD, /* a step's factors are loaded into registers during the step before */
    GEMM_EAGER        /* and copies start half a stage sooner, which spares a stage */
};

/* What one block does. */
struct gemm_tile {
    int rows;
    int columns; /* of each right factor */
    int depth;   /* of a stage */
    int stages;
    int warps_down;
    int warps_across;
    int warps_deep; /* these share the depth of each stage, and add up their sums at the end */
    enum gemm_pipeline pipeline;
};

/* The depth may be cut into parts, whose sums go to the workspace and are then added in order. */
struct gemm_schedule {
    struct gemm_tile tile;
    int64_t part_depth; /* 0 if it is not cut */
};

/* One launch of a product. */
struct gemm_kernel {
    struct gemm_request gemm;
    int count;
    int members[GEMM_MEMBERS_MOST];         /* those of the group that it serves */
    struct tile_format formats[GEMM_SLOTS]; /* each suits all of them */
    bool is_tf32;
    struct gemm_schedule schedule;
    size_t parts[GEMM_MEMBERS_MOST]; /* their offsets in the workspace */
};

static inline int gemm_right_count(const struct gemm_kernel *kernel)
{
    return tile_present(kernel->formats[GEMM_PAIRED]) ? GEMM_PAIR : 1;
}

/* The type in which the factors are multiplied. */
static inline sm86t_dtype gemm_arithmetic(const struct gemm_kernel *kernel)
{
    return kernel->is_tf32 ? TILE_TF32 : kernel->formats[GEMM_LEFT].dtype;
}

static inline int gemm_threads(const struct gemm_tile *tile)
{
    return tile->warps_down * tile->warps_across * tile->warps_deep * KB_WARP;
}

/* ---- gpu_members.c: sizes, operands and parameters ---- */

enum gemm_dimension {
    GEMM_ROWS,
    GEMM_COLUMNS,
    GEMM_DEPTH,
    GEMM_DIMENSIONS
};

struct gemm_shape {
    enum gemm_dimension joined; /* in which the members differ */
    int count;
    int64_t sizes[GEMM_MEMBERS_MOST][GEMM_DIMENSIONS];
};

struct gemm_shape gemm_shape_of(const struct gemm_kernel *kernel, const struct op_problem *problem,
                                int64_t call_rows);

/* Pieces of `step` along a dimension: those of every member if it is the joined one. */
int64_t gemm_pieces(const struct gemm_shape *shape, enum gemm_dimension dimension, int64_t step);
int64_t gemm_longest_depth(const struct gemm_shape *shape);
int64_t gemm_part_count(const struct gemm_shape *shape, int64_t part_depth);

/* How many results the members have between them, and the workspace for the parts of one. */
int gemm_result_count(const struct gemm_shape *shape);
size_t gemm_parts_bytes(const struct gemm_shape *shape, int result, int64_t part_depth);

const struct operand *gemm_operand_of(const struct op_problem *problem,
                                      const struct gemm_operand *operand, int member);

/* Where a block works. */
struct gemm_block {
    const struct gemm_kernel *kernel;
    kb_val member;                 /* which of the kernel's; KB_NONE where it is not yet known */
    kb_val sizes[GEMM_DIMENSIONS]; /* of that member */
    kb_val joined_sizes[GEMM_MEMBERS_MOST];
    kb_val row; /* the first of its tile */
    kb_val column;
    kb_val first_rows[GEMM_SLOTS]; /* of the stored operands; KB_NONE but for a group's */
};

/* Each declares parameters, and the function after it passes them. */
struct gemm_block gemm_locate(struct kb *b, const struct gemm_kernel *kernel, int tile_rows,
                              int tile_columns);
void gemm_pass_location(struct gpu_arguments *arguments, const struct gemm_shape *shape,
                        int tile_rows, int tile_columns, int extra_columns_of_tiles);

/* The operand of the block's member, with no bounds. */
struct tile_matrix gemm_declare(struct kb *b, const struct gemm_block *block, enum gemm_slot slot);
void gemm_pass(struct gpu_arguments *arguments, const struct gemm_kernel *kernel,
               enum gemm_slot slot, const struct op_problem *problem, const struct op_call *call);

/* All the parts, one below another. */
struct tile_matrix gemm_declare_parts(struct kb *b, const struct gemm_block *block);
void gemm_pass_parts(struct gpu_arguments *arguments, const struct gemm_kernel *kernel,
                     const struct gemm_shape *shape, const struct op_call *call);

void gemm_select_member(struct kb *b, struct gemm_block *block, kb_val member);

/* ---- gpu_groups.c ---- */

static inline bool gemm_is_grouped(const struct gemm_kernel *kernel)
{
    return kernel->gemm.groups.dtype != SM86T_DTYPE_DEFAULT;
}

/* Makes the shape that of all the work, if the groups are even. Their depth is never cut. */
void gemm_shape_groups(struct gemm_shape *shape, const struct gemm_kernel *kernel,
                       const struct op_problem *problem);

/* The first follows gemm_locate, and the second stands in for gemm_pass_location. */
void gemm_enter_group(struct kb *b, struct gemm_block *block);
void gemm_pass_groups(struct gpu_arguments *arguments, const struct gemm_kernel *kernel,
                      const struct op_problem *problem, const struct op_call *call);

/* ---- gpu_schedule.c ---- */

struct gemm_schedule gemm_choose(const sm86t_target *target, const struct gemm_kernel *kernel,
                                 const struct gemm_shape *shape);

/* ---- gpu_loop.c ---- */

int gemm_shared_bytes(const struct gemm_kernel *kernel);

/* Works out the block's sums, from depth `from` for at most `most` (KB_NONE: all). A block that has
 * no member takes each in turn, and declares every factor. One that has is given the left. */
void gemm_multiply(struct kb *b, struct gemm_block block, struct gemm_result *result,
                   struct tile_matrix left, kb_val from, kb_val most);

/* ---- gpu_gemm.c. The spec is a gemm_kernel. ---- */

void gemm_emit_product(struct kb *b, const void *spec);
void gemm_bind_product(struct gpu_arguments *arguments, const void *spec,
                       const struct op_problem *problem, const struct op_call *call);
void gemm_emit_sum(struct kb *b, const void *spec);
void gemm_bind_sum(struct gpu_arguments *arguments, const void *spec,
                   const struct op_problem *problem, const struct op_call *call);

#endif
