/* pack_signs on the CPU. */
#include "ops/cpu/job.h"
#include "ops/signs/signs.h"

static void pack_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    uint8_t *mask = job->call->outputs[SIGNS_MASK];
    for (int64_t index = begin; index < end; index++) {
        struct row x = job_input_row(job, SIGNS_X, index);
        unsigned byte = 0;
        for (int bit = 0; bit < SIGNS_IN_A_BYTE; bit++)
            byte |= (unsigned)!(row_element(x, bit) <= 0) << bit;
        mask[index] = (uint8_t)byte;
    }
}

static void pack_signs_run(const struct op_problem *problem, const struct op_call *call,
                           struct pool *pool)
{
    cpu_run_ranges(pool, call->rows, SIGNS_IN_A_BYTE, pack_rows, &(struct job){problem, call});
}

CPU_DEFINE(pack_signs_cpu, NULL, pack_signs_run);
