/* Products with very few rows, as in decoding. They take as long as reading the weights does. */
#ifndef OPS_MATMUL_CPU_THIN_H
#define OPS_MATMUL_CPU_THIN_H

#include "ops/matmul/cpu_blocking.h"

/* Adds a block of a term, whose b is transposed and whose a is not, to c. */
#define gemm_add_thin SIMD_NAME(gemm_add_thin)
void gemm_add_thin(const struct gemm_term *term, struct gemm_block block, float *c,
                   int64_t c_stride);

#endif
