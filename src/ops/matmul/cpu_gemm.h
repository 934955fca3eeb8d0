/* Matrix products on the CPU, in any layout, cut into tasks that never wait for each other. */
#ifndef OPS_MATMUL_CPU_GEMM_H
#define OPS_MATMUL_CPU_GEMM_H

#include "ops/cpu/row.h"
#include "ops/elementwise/cpu_formulas.h"

enum {
    GEMM_MOST_TERMS = 3,
    GEMM_MOST_SUMS = 2,
    GEMM_EPILOGUE_OPERANDS = 2, /* the most of each kind */
};

struct gemm_matrix {
    struct row first; /* its width is not used */
    int64_t stride;
    bool is_transposed; /* the stored rows are the columns of the factor */
};

VEC_INLINE struct row gemm_stored_row(const struct gemm_matrix *matrix, int64_t index,
                                      int64_t start, int64_t width)
{
    return row_slice(matrix->first, index * matrix->stride + start, width);
}

/* a [rows, depth] times b [depth, columns]. */
struct gemm_term {
    int64_t depth;
    struct gemm_matrix a;
    struct gemm_matrix b;
};

/* c = bias + the terms, added to c if that accumulates, and rounded once. */
struct gemm_sum {
    struct gemm_term terms[GEMM_MOST_TERMS]; /* those that are not needed have no depth */
    struct row bias;
    struct gemm_matrix c; /* never transposed */
    bool is_transient;    /* c has only a type, and its values go only to the epilogue */
};

/* An elementwise formula, which takes each piece of the sums while that is still in cache. Its
 * inputs are the sums and then `inputs`. All the matrices have the sums' shape. */
struct gemm_epilogue {
    formula_function *formula; /* NULL if there is none */
    struct gemm_matrix inputs[GEMM_EPILOGUE_OPERANDS];
    struct gemm_matrix outputs[GEMM_EPILOGUE_OPERANDS];
};

/* Sums of one shape, of which a task makes the same block. */
struct gemm {
    int64_t rows;
    int64_t columns;
    int sum_count;
    struct gemm_sum sums[GEMM_MOST_SUMS];
    struct gemm_epilogue epilogue;
    sm86t_vector_set vector_set; /* the call's */

    /* How the sums are cut into blocks, which changes no bit of them. */
    int64_t row_parts;
    int64_t column_parts;
    int64_t slices; /* of a block's rows, each a task */
};

/* The floats that a task needs. It reads only the sizes and types, and does not fall as the rows or
 * a depth grow. */
#define gemm_scratch_floats SIMD_NAME(gemm_scratch_floats)
int64_t gemm_scratch_floats(const struct gemm *gemm);

/* The work of all the tasks, for cpu_run_tasks. */
#define gemm_cost SIMD_NAME(gemm_cost)
double gemm_cost(const struct gemm *gemm);

/* Cuts the sums into blocks for this many threads, and counts the tasks. */
#define gemm_cut SIMD_NAME(gemm_cut)
int64_t gemm_cut(struct gemm *gemm, int threads);

/* After gemm_cut: cuts the blocks into slices, if a task's scratch can hold all of a block's b, and
 * counts the tasks again. A thread that is ahead can then take a little from one that is behind. */
#define gemm_slice SIMD_NAME(gemm_slice)
int64_t gemm_slice(struct gemm *gemm);

/* For a task whose scratch last served another slice of its block, and so holds the packed b. */
#define gemm_run_next_slice SIMD_NAME(gemm_run_next_slice)
void gemm_run_next_slice(const struct gemm *gemm, int64_t task, float *scratch);

#define gemm_run_task SIMD_NAME(gemm_run_task)
void gemm_run_task(const struct gemm *gemm, int64_t task, float *scratch);

#endif
