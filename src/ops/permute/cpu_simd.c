/* permute on the CPU. */
#include "ops/elementwise/cpu_chain.h"
#include "ops/permute/permute.h"

static void permute_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    struct chain_pass pass;
    if (permute_pass(&pass, problem))
        cpu_run_chain(&(struct job){problem, call}, &pass, pool);
}

CPU_DEFINE(permute_cpu, NULL, permute_run);
