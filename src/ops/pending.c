/* Weak stand-ins for kernels that are not written yet. */
#include "ops/cpu.h"
#include "ops/gpu.h"

#define GPU(name)                                                                                  \
    gpu_plan_function name##_plan_gpu;                                                             \
    __attribute__((weak)) void name##_plan_gpu(struct gpu_planner *planner,                        \
                                               const struct op_problem *problem)                   \
    {                                                                                              \
        (void)problem;                                                                             \
        gpu_decline(planner, "its kernel is not written yet");                                     \
    }
#define CPU(name)                                                                                  \
    __attribute__((weak)) const struct cpu_kernel name##_cpu_portable, name##_cpu_avx2,            \
        name##_cpu_avx512;
#define BOTH(name) GPU(name) CPU(name)
BOTH(elementwise)
BOTH(matmul) BOTH(matmul_backward) BOTH(norm) BOTH(norm_backward) BOTH(sdpa) BOTH(sdpa_backward)
    BOTH(rope) BOTH(embedding) BOTH(embedding_backward) BOTH(cross_entropy)
        BOTH(cross_entropy_backward) BOTH(clip) BOTH(adamw) BOTH(argmax)
#include "runtime/device.h"
            __attribute__((weak)) sm86t_status device_wait_idle(sm86t_device *device)
{
    return sm86t_device_synchronize(device, NULL);
}
