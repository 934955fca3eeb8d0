/* A kernel's view of its operands, which it hands to its tasks. */
#ifndef OPS_CPU_JOB_H
#define OPS_CPU_JOB_H

#include "ops/cpu/row.h"
#include "ops/cpu/tasks.h"

struct job {
    const struct op_problem *problem;
    const struct op_call *call;
};

VEC_INLINE struct row job_input_row(const struct job *job, int input, int64_t index)
{
    return row_of(&job->problem->inputs[input], job->call->inputs[input], index);
}

VEC_INLINE struct row job_output_row(const struct job *job, int output, int64_t index)
{
    return row_of(&job->problem->outputs[output], job->call->outputs[output], index);
}

static inline bool job_has_output(const struct job *job, int output)
{
    return operand_present(&job->problem->outputs[output]);
}

/* An element of an i32 or i64 input. */
static inline int64_t job_integer(const struct job *job, int input, int64_t offset)
{
    const void *data = job->call->inputs[input];
    bool is_wide = job->problem->inputs[input].dtype == SM86T_I64;
    return is_wide ? ((const int64_t *)data)[offset] : ((const int32_t *)data)[offset];
}

/* An f32 scalar that may have been left out. */
static inline float job_scalar(const struct job *job, int input, float otherwise)
{
    const float *scalar = job->call->inputs[input];
    return scalar ? *scalar : otherwise;
}

/* An i64 scalar to divide by: 1 if it was left out or is not above 0. */
static inline float job_divisor(const struct job *job, int input)
{
    return job->call->inputs[input] ? (float)max_i64(job_integer(job, input, 0), 1) : 1.0f;
}

/* Writes an element of an f32 output, unless that was left out. */
static inline void job_put_float(const struct job *job, int output, int64_t offset, float value)
{
    float *data = job->call->outputs[output];
    if (data)
        data[offset] = job->problem->outputs[output].accumulate ? data[offset] + value : value;
}

/* Whether the index is from 0 to limit - 1. If not, it sets the call's flag. */
static inline bool job_check_index(const struct job *job, int64_t index, int64_t limit)
{
    if (index >= 0 && index < limit)
        return true;
    __atomic_store_n(job->call->index_flag, 1, __ATOMIC_RELAXED);
    return false;
}

#endif
