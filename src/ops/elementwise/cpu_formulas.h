/* The elementwise formulas on the CPU, for the kernels that end with one. */
#ifndef OPS_ELEMENTWISE_CPU_FORMULAS_H
#define OPS_ELEMENTWISE_CPU_FORMULAS_H

#include "ops/cpu/row.h"
#include "ops/elementwise/elementwise.h"

/* The rows are in the formula's order and have one width. An output may be left out, or be the
 * very same row as an input. */
typedef void formula_function(const struct row *outputs, const struct row *inputs);

#define formula_functions SIMD_NAME(formula_functions)
extern formula_function *const formula_functions[ELEMENTWISE_FORMULAS];

#endif
