/* The elementwise ops. Each is a row of formulas.h, and one kernel on each backend serves them all.
 */
#ifndef OPS_ELEMENTWISE_ELEMENTWISE_H
#define OPS_ELEMENTWISE_ELEMENTWISE_H

#include "ops/cpu.h"
#include "ops/elementwise/formulas.h"
#include "ops/gpu.h"

enum {
    FORMULA_MOST_INPUTS = 4,
    FORMULA_MOST_OUTPUTS = 2
};

/* A formula's inputs are those that its contract reads, in order, and then `k` if it has one. */
enum elementwise_formula {
#define FORMULA(name, ...) ELEMENTWISE_##name,
    EACH_FORMULA
#undef FORMULA
        ELEMENTWISE_FORMULAS
};

struct formula_names {
    const char *kernel; /* as variants spell it, such as "gelu-tanh-backward" */
    int input_count;
    int output_count;
    const char *inputs[FORMULA_MOST_INPUTS];
    const char *outputs[FORMULA_MOST_INPUTS];
};

extern const struct formula_names formula_names[ELEMENTWISE_FORMULAS];

enum elementwise_formula elementwise_formula(const struct op_problem *problem);

/* The formula's `k`, in a call with so many rows. */
float elementwise_constant(const struct op_problem *problem, int64_t rows);

/* Broadcasts the inputs to one shape, which the outputs and the extents then have. */
sm86t_status elementwise_shape_rule(struct op_problem *problem, sm86t_tensor *outputs);

gpu_plan_function elementwise_plan_gpu;
CPU_DECLARE(elementwise_cpu);

/* The part of a contract that has these kernels run a formula. */
#define ELEMENTWISE_KERNELS(formula)                                                               \
    .variation = (formula), .plan_gpu = elementwise_plan_gpu, .cpu = CPU_KERNELS(elementwise_cpu)

#endif
