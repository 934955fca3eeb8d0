/* The loop that keeps every FMA unit busy. */
#include "fma_peak.h"

#include "ops/cpu.h"
#include "runtime/cpu/vector.h"

enum {
    CHAINS = 12 /* more than two units with a latency of five can have in flight */
};

double SIMD_NAME(fma_loop)(int64_t rounds)
{
    volatile float opaque = 0.5f;
    vec half = vec_splat(opaque);
    vec chains[CHAINS];
    VEC_UNROLL
    for (int i = 0; i < CHAINS; i++)
        chains[i] = vec_splat(opaque);
    for (int64_t round = 0; round < rounds; round++) {
        VEC_UNROLL
        for (int i = 0; i < CHAINS; i++)
            chains[i] = vec_fma(chains[i], half, half);
    }
    VEC_UNROLL
    for (int i = 0; i < CHAINS; i++)
        opaque = opaque + vec_sum(chains[i]);
    return 2.0 * CHAINS * VEC_LANES * (double)rounds;
}
