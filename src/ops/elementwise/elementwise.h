/* The elementwise ops. Each is a formula, and one kernel on each backend serves them all. */
#ifndef OPS_ELEMENTWISE_ELEMENTWISE_H
#define OPS_ELEMENTWISE_ELEMENTWISE_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* Operands are in the contract's order. Extents: rows and width are those of every operand. */
enum elementwise_formula {
    ELEMENTWISE_COPY,
    ELEMENTWISE_ADD,
    ELEMENTWISE_ADD_BACKWARD,
    ELEMENTWISE_MUL,
    ELEMENTWISE_MUL_BACKWARD,
    ELEMENTWISE_GELU_ERF,
    ELEMENTWISE_GELU_ERF_BACKWARD,
    ELEMENTWISE_GELU_TANH,
    ELEMENTWISE_GELU_TANH_BACKWARD,
    ELEMENTWISE_SILU,
    ELEMENTWISE_SILU_BACKWARD,
    ELEMENTWISE_RELU,
    ELEMENTWISE_RELU_BACKWARD,
    ELEMENTWISE_SWIGLU,
    ELEMENTWISE_SWIGLU_BACKWARD,
    ELEMENTWISE_FORMULAS
};

enum elementwise_formula elementwise_formula(const struct op_problem *problem);

gpu_plan_function elementwise_plan_gpu;
CPU_DECLARE(elementwise_cpu);

#endif
