/* A head on the CPU. */
#include "ops/cpu/tasks.h"
#include "ops/head/head.h"

#include "ops/cpu/steps.h"

enum {
    /* Each chunk reads the weight twice and adds to d_weight, so it needs a few hundred rows of
     * even the largest vocabulary for its products to be bound by arithmetic. */
    LOGIT_BYTES = 256 << 20
};

static size_t workspace(const struct op_problem *problem, int threads)
{
    struct head_layout layout = head_lay_out(problem, LOGIT_BYTES);
    return steps_workspace(&layout.steps, threads);
}

static void run(const struct op_problem *problem, const struct op_call *call, struct pool *pool)
{
    struct head_layout layout = head_lay_out(problem, LOGIT_BYTES);
    steps_run(&layout.steps, call, pool);
}

CPU_DEFINE(head_cpu, workspace, run);
