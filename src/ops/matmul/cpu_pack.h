/* Bringing a pass's part of each factor into the form that tiles read. */
#ifndef OPS_MATMUL_CPU_PACK_H
#define OPS_MATMUL_CPU_PACK_H

#include "ops/matmul/cpu_blocking.h"

/* Each sets its factor's fields of the product, which point to the factor itself if that will do,
 * and otherwise to `buffer`. */
#define gemm_pack_a SIMD_NAME(gemm_pack_a)
void gemm_pack_a(struct tile_product *product, const struct gemm_pass *pass, struct gemm_span band,
                 float *buffer);

/* It may overwrite `spare`, which is as large as a's buffer. With no spare, b is packed already. */
#define gemm_pack_b SIMD_NAME(gemm_pack_b)
void gemm_pack_b(struct tile_product *product, const struct gemm_pass *pass,
                 struct gemm_block block, float *buffer, float *spare);

#endif
