/* The elementwise ops on the CPU. */
#include "ops/cpu/job.h"
#include "ops/elementwise/cpu_formulas.h"

static bool rows_touch(const struct operand *operands, int count)
{
    for (int i = 0; i < count; i++) {
        if (operand_present(&operands[i]) && operands[i].row_stride != operands[i].width)
            return false;
    }
    return true;
}

static void run_span(const struct job *job, int64_t index, int64_t start, int64_t width)
{
    struct row inputs[FORMULA_MOST_INPUTS];
    struct row outputs[FORMULA_MOST_OUTPUTS];
    for (int i = 0; i < FORMULA_MOST_INPUTS; i++)
        inputs[i] = row_slice(job_input_row(job, i, index), start, width);
    for (int i = 0; i < FORMULA_MOST_OUTPUTS; i++)
        outputs[i] = row_slice(job_output_row(job, i, index), start, width);
    formula_functions[elementwise_formula(job->problem)](outputs, inputs);
}

/* Elements are numbered row by row. Rows that touch in every operand are taken as one. */
static void elementwise_range(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    const struct op_problem *problem = job->problem;
    bool as_one = rows_touch(problem->inputs, FORMULA_MOST_INPUTS) &&
                  rows_touch(problem->outputs, FORMULA_MOST_OUTPUTS);
    int64_t width = as_one ? end : problem->extents.width;
    for (int64_t index = begin / width; index * width < end; index++) {
        int64_t start = max_i64(begin - index * width, 0);
        run_span(job, index, start, min_i64(end - index * width, width) - start);
    }
}

static void elementwise_run(const struct op_problem *problem, const struct op_call *call,
                            struct pool *pool)
{
    struct job job = {problem, call};
    cpu_run_elements(pool, call->rows * problem->extents.width, elementwise_range, &job);
}

CPU_DEFINE(elementwise_cpu, NULL, elementwise_run);
