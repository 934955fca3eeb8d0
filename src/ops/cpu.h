/* How an op family gives its CPU kernels. They are written once, in a file named *_simd.c, which
 * is compiled for each vector set. */
#ifndef OPS_CPU_H
#define OPS_CPU_H

#include "ops/problem.h"

#include <sm86train/device.h>

struct pool;

struct cpu_kernel {
    /* The bytes that `run` needs with up to this many threads. NULL means none. */
    size_t (*workspace)(const struct op_problem *problem, int threads);

    /* It cannot fail, does not allocate, and gives the same bits with any number of threads. */
    void (*run)(const struct op_problem *problem, const struct op_call *call, struct pool *pool);
};

enum {
    CPU_VECTOR_SETS = SM86T_VECTOR_AVX512_BF16 + 1
};

/* A *_simd.c file defines `const struct cpu_kernel SIMD_NAME(name)`. */
#if defined(SIMD_AVX512)
#define SIMD_NAME(name) name##_avx512
#elif defined(SIMD_AVX2)
#define SIMD_NAME(name) name##_avx2
#else
#define SIMD_NAME(name) name##_portable
#endif

/* The bf16 dot products need no build of their own: the one loop that uses them asks the call. */
/* clang-format off */
#if defined(__x86_64__)
#define CPU_DECLARE(name) extern const struct cpu_kernel name##_portable, name##_avx2, name##_avx512
#define CPU_KERNELS(name) {&name##_portable, &name##_avx2, &name##_avx512, &name##_avx512}
#else
#define CPU_DECLARE(name) extern const struct cpu_kernel name##_portable
#define CPU_KERNELS(name) {&name##_portable, &name##_portable, &name##_portable, &name##_portable}
#endif
/* clang-format on */

#endif
