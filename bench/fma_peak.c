/* fma_peak THREADS: prints the f32 GFLOP/s of the CPU device's vector set, in the mean of many
 * short trials and then in the best. On a machine that others disturb, they differ. */
#include "fma_peak.h"

#include "base/pool.h"
#include "base/system.h"

#include <sm86train/device.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ROUNDS = 1 << 20, /* a few milliseconds */
    TRIALS = 100
};

static fma_loop *const loops[] = {
    [SM86T_VECTOR_PORTABLE] = fma_loop_portable,
#if defined(__x86_64__)
    [SM86T_VECTOR_AVX2] = fma_loop_avx2,
    [SM86T_VECTOR_AVX512] = fma_loop_avx512,
    [SM86T_VECTOR_AVX512_BF16] = fma_loop_avx512,
#endif
};

struct trial {
    fma_loop *loop;
    double operations_each;
};

static void run_loop(void *context, int64_t task, int worker)
{
    (void)worker;
    struct trial *trial = context;
    double operations = trial->loop(ROUNDS);
    if (task == 0)
        trial->operations_each = operations;
}

int main(int argc, char **argv)
{
    int threads = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    struct pool *pool;
    sm86t_device *device;
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    if (sm86t_device_open(&device, "cpu", NULL) != SM86T_OK ||
        sm86t_device_describe(device, &info) != SM86T_OK ||
        pool_create(&pool, threads) != SM86T_OK) {
        fprintf(stderr, "usage: fma_peak THREADS (%s)\n", sm86t_last_error());
        return EXIT_FAILURE;
    }
    struct trial trial = {loops[info.target->vector_set]};
    sm86t_device_free(device);
    double peak = 0;
    double first_start = system_seconds();
    for (int i = 0; i < TRIALS; i++) {
        double start = system_seconds();
        pool_run(pool, threads, run_loop, &trial);
        peak = fmax(peak, threads * trial.operations_each / (system_seconds() - start));
    }
    double mean = TRIALS * threads * trial.operations_each / (system_seconds() - first_start);
    pool_free(pool);
    printf("%.1f\n%.1f\n", mean / 1e9, peak / 1e9);
    return EXIT_SUCCESS;
}
