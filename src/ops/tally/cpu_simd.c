/* tally on the CPU. */
#include "ops/cpu/tasks.h"
#include "ops/tally/tally.h"

static void run(const struct op_problem *problem, const struct op_call *call, struct pool *pool)
{
    (void)pool;
    float sum = 0;
    uint64_t count = 0;
    if (call->rows) {
        sum = *(const float *)call->inputs[TALLY_SUM];
        count = call->inputs[TALLY_COUNT] ? *(const uint64_t *)call->inputs[TALLY_COUNT] : 1;
    }
    float *total_sum = call->outputs[TALLY_SUM];
    uint64_t *total_count = call->outputs[TALLY_COUNT];
    *total_sum = problem->outputs[TALLY_SUM].accumulate ? *total_sum + sum : sum;
    *total_count = problem->outputs[TALLY_COUNT].accumulate ? *total_count + count : count;
}

CPU_DEFINE(tally_cpu, NULL, run);
