/* A loop of nothing but multiply-adds, for each vector set. */
#ifndef BENCH_FMA_PEAK_H
#define BENCH_FMA_PEAK_H

#include <stdint.h>

/* Returns the floating-point operations that it did. */
typedef double fma_loop(int64_t rounds);
fma_loop fma_loop_portable, fma_loop_avx2, fma_loop_avx512;

#endif
