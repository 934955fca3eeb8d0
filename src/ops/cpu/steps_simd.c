/* A contract finds its steps valid before it is planned, so listing them cannot fail here. */
#include "ops/cpu/steps.h"

static const struct cpu_kernel *kernel_of(const struct op_step *step)
{
#if defined(SIMD_AVX512)
    return step->problem.contract->cpu[SM86T_VECTOR_AVX512];
#elif defined(SIMD_AVX2)
    return step->problem.contract->cpu[SM86T_VECTOR_AVX2];
#else
    return step->problem.contract->cpu[SM86T_VECTOR_PORTABLE];
#endif
}

struct sizing {
    int threads;
    size_t most;
};

static void size_step(void *context, const struct op_step *step)
{
    struct sizing *sizing = context;
    const struct cpu_kernel *kernel = kernel_of(step);
    size_t bytes = kernel->workspace ? kernel->workspace(&step->problem, sizing->threads) : 0;
    sizing->most = bytes > sizing->most ? bytes : sizing->most;
}

size_t steps_workspace(const struct step_list *list, int threads)
{
    struct sizing sizing = {threads};
    (void)list->walk(list, (struct step_visitor){size_step, &sizing});
    return list->own_bytes + sizing.most;
}

struct running {
    const struct op_call *call;
    size_t own_bytes;
    struct pool *pool;
};

static void run_step(void *context, const struct op_step *step)
{
    const struct running *running = context;
    struct op_call call;
    if (!step_call(&call, step, running->call))
        return;
    if (running->own_bytes)
        call.workspace += running->own_bytes;
    kernel_of(step)->run(&step->problem, &call, running->pool);
}

void steps_run(const struct step_list *list, const struct op_call *call, struct pool *pool)
{
    struct running running = {call, list->own_bytes, pool};
    (void)list->walk(list, (struct step_visitor){run_step, &running});
}
