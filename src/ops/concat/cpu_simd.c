/* concat on the CPU. */
#include "ops/concat/concat.h"
#include "ops/elementwise/cpu_chain.h"

static void concat_run(const struct op_problem *problem, const struct op_call *call,
                       struct pool *pool)
{
    struct chain_pass pass;
    for (int piece = 0; piece < CONCAT_PIECES; piece++) {
        if (concat_pass(&pass, problem, piece))
            cpu_run_chain(&(struct job){problem, call}, &pass, pool);
    }
}

CPU_DEFINE(concat_cpu, NULL, concat_run);
