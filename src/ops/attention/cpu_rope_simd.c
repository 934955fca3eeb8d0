/* rope_sdpa and its backward op on the CPU, which runs their parts in turn. */
#include "ops/attention/attention.h"
#include "ops/cpu/tasks.h"

#include "ops/cpu/steps.h"

static size_t workspace(const struct op_problem *problem, int threads)
{
    return steps_workspace(&(struct step_list){problem, rope_sdpa_walk}, threads);
}

static void run(const struct op_problem *problem, const struct op_call *call, struct pool *pool)
{
    steps_run(&(struct step_list){problem, rope_sdpa_walk}, call, pool);
}

CPU_DEFINE(rope_sdpa_cpu, workspace, run);
