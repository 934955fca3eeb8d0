/* Sums down the columns of a matrix, in a fixed order: the gradients of biases and norm weights.
 *
 * Few rows take one launch. Many are dealt out to blocks, whose sums go through the workspace to a
 * second. With no rows the outputs are zeroed, unless they accumulate. */
#ifndef OPS_GPU_COLUMN_SUM_H
#define OPS_GPU_COLUMN_SUM_H

#include "ops/gpu/operands.h"

enum {
    GPU_MAX_COLUMN_SUMS = 2
};

/* Adds one row's terms to each of `sums` whose count, the pack, is not 0. Inputs with rows are
 * already at the thread's columns of `row`. */
typedef void gpu_column_terms(struct kb *b, const struct gpu_tensor *inputs, kb_val row,
                              kb_vec *sums);

struct gpu_column_sums {
    const char *kernel; /* for the variant's name */
    gpu_column_terms *add_terms;
    int64_t width;
    struct gpu_operands inputs;
    struct gpu_operands outputs; /* one for each sum, as GPU_REUSED; any may be left out */
};

/* Over the call's rows. */
void gpu_add_column_sums(struct gpu_planner *planner, const struct op_problem *problem,
                         const struct gpu_column_sums *sums);

/* output[c] = the sum over the call's rows of input[row, c], unless the output was left out. */
void gpu_add_column_sum(struct gpu_planner *planner, const struct op_problem *problem, int input,
                        int output);

/* ---- For a kernel that makes the parts itself, one to a block ---- */

struct gpu_parts {
    int64_t width;
    int rows_each; /* that are worth a part */
    int most;
    struct gpu_operands outputs; /* the sums, as GPU_REUSED; any may be left out */
    struct gpu_operands written; /* in their place: a row for each part */
};

/* Sets `written`, and lowers `most` to what the planned rows need. If that is one part, it is
 * written straight to the outputs. */
void gpu_reserve_parts(struct gpu_planner *planner, const struct op_problem *problem,
                       struct gpu_parts *parts);

/* The parts to make of so many rows. With no rows there is one if it must zero an output. */
int64_t gpu_part_count(const struct gpu_parts *parts, int64_t rows);

/* Adds the launch that totals the parts, if one is needed. */
void gpu_add_totals(struct gpu_planner *planner, const struct gpu_parts *parts);

#endif
