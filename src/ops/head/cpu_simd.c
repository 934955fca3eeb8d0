/* A head on the CPU. */
#include "ops/head/head.h"

enum {
    /* Each chunk reads the weight twice and adds to d_weight, so it needs a few hundred rows of
     * even the largest vocabulary for its products to be bound by arithmetic. */
    LOGIT_BYTES = 256 << 20,
#if defined(SIMD_AVX512)
    VECTOR_SET = SM86T_VECTOR_AVX512
#elif defined(SIMD_AVX2)
    VECTOR_SET = SM86T_VECTOR_AVX2
#else
    VECTOR_SET = 0
#endif
};

struct sizing {
    int threads;
    size_t most;
};

static void size_step(void *context, const struct op_step *step)
{
    struct sizing *sizing = context;
    const struct cpu_kernel *kernel = step->problem.contract->cpu[VECTOR_SET];
    size_t bytes = kernel->workspace ? kernel->workspace(&step->problem, sizing->threads) : 0;
    sizing->most = bytes > sizing->most ? bytes : sizing->most;
}

static size_t workspace(const struct op_problem *problem, int threads)
{
    struct head_layout layout = head_lay_out(problem, LOGIT_BYTES);
    struct sizing sizing = {threads};
    (void)head_visit_steps(problem, &layout, size_step, &sizing);
    return layout.bytes + sizing.most;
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
    call.workspace += running->own_bytes;
    step->problem.contract->cpu[VECTOR_SET]->run(&step->problem, &call, running->pool);
}

/* The contract has found every step valid. */
static void run(const struct op_problem *problem, const struct op_call *call, struct pool *pool)
{
    struct head_layout layout = head_lay_out(problem, LOGIT_BYTES);
    (void)head_visit_steps(problem, &layout, run_step, &(struct running){call, layout.bytes, pool});
}

const struct cpu_kernel SIMD_NAME(head_cpu) = {workspace, run};
