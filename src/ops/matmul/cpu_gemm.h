/* Matrix products on the CPU, in any layout, cut into tasks that never wait for each other. */
#ifndef OPS_MATMUL_CPU_GEMM_H
#define OPS_MATMUL_CPU_GEMM_H

#include "ops/cpu/row.h"

struct gemm_matrix {
    struct row first; /* its width is not used */
    int64_t stride;
    bool is_transposed; /* the stored rows are the columns of the factor */
};

/* c [rows, columns] = a [rows, depth] b [depth, columns] + bias, added to c if that accumulates. */
struct gemm {
    int64_t rows;
    int64_t columns;
    int64_t depth;
    struct gemm_matrix a;
    struct gemm_matrix b;
    struct gemm_matrix c; /* never transposed */
    struct row bias;

    /* Each task makes one block of c. How it is cut changes no bit of the result. */
    int64_t row_parts;
    int64_t column_parts;
};

/* The floats that a task needs. It reads only the sizes and types, and does not fall as a size
 * grows. */
#define gemm_scratch_floats SIMD_NAME(gemm_scratch_floats)
int64_t gemm_scratch_floats(const struct gemm *gemm);

/* Cuts c into blocks for this many threads, and counts the tasks. */
#define gemm_cut SIMD_NAME(gemm_cut)
int64_t gemm_cut(struct gemm *gemm, int threads);

#define gemm_run_task SIMD_NAME(gemm_run_task)
void gemm_run_task(const struct gemm *gemm, int64_t task, float *scratch);

#endif
