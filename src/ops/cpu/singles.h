/* Reading and writing an operand one element at a time. */
#ifndef OPS_CPU_SINGLES_H
#define OPS_CPU_SINGLES_H

#include "ops/cpu/job.h"

/* Adds to what is there if the row accumulates, and then rounds. */
static inline void row_put(struct row row, int64_t at, float value)
{
    void *address = row_address(row, at);
    if (row.accumulate)
        value += row_element(row, at);
    if (row.dtype == SM86T_F32)
        *(float *)address = value;
    else
        *(uint16_t *)address = row.dtype == SM86T_BF16 ? bf16_from_f32(value) : f16_from_f32(value);
}

/* An element of a dense float input or output, of any type. */
static inline float job_element(const struct job *job, int input, int64_t offset)
{
    return row_element(job_input_row(job, input, 0), offset);
}

static inline void job_put_element(const struct job *job, int output, int64_t offset, float value)
{
    row_put(job_output_row(job, output, 0), offset, value);
}

/* Writes an element of a dense i32 or i64 output. */
static inline void job_put_integer(const struct job *job, int output, int64_t offset, int64_t value)
{
    void *data = job->call->outputs[output];
    if (job->problem->outputs[output].dtype == SM86T_I64)
        ((int64_t *)data)[offset] = value;
    else
        ((int32_t *)data)[offset] = (int32_t)value;
}

#endif
