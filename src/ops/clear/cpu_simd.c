/* clear on the CPU. */
#include "ops/clear/clear.h"
#include "ops/cpu/job.h"

#include <string.h>

static void clear_range(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    int64_t unit = sm86t_dtype_bytes(job->problem->outputs[CLEAR_Y].dtype);
    if (end > begin)
        memset((char *)job->call->outputs[CLEAR_Y] + begin * unit, 0, (end - begin) * unit);
}

static void clear_run(const struct op_problem *problem, const struct op_call *call,
                      struct pool *pool)
{
    cpu_run_elements(pool, call->rows, clear_range, &(struct job){problem, call});
}

CPU_DEFINE(clear_cpu, NULL, clear_run);
