/* The contract of row_dot. */
#include "ops/contract.h"
#include "ops/row_dot/row_dot.h"

static const struct op_sample samples[] = {
    {".=96 C=256"},
    {0},
};

/* clang-format off */
#define ROWS(name, flags) {name, ".C", TYPE_FLOAT, flags}
#define PER_ROW(name) {name, ".", TYPE_FLOAT, 0, LAYOUT_DENSE}
#define ROW_DOT .version = 1, .extents = {.rows = '.', .width = 'C'}, .refine = contract_require_width
/* clang-format on */

const struct op_contract row_dot_backward_contract = {
    .name = "row_dot_backward",
    .op_type = "row-dot-backward",
    ROW_DOT,
    .inputs = {PER_ROW("d_y"), ROWS("a", 0), ROWS("b", 0)},
    .outputs = {ROWS("d_a", OPERAND_GRADIENT), ROWS("d_b", OPERAND_GRADIENT)},
    .is_backward = true,
    .plan_gpu = row_dot_backward_plan_gpu,
    .cpu = CPU_KERNELS(row_dot_backward_cpu),
};

const struct op_contract row_dot_contract = {
    .name = "row_dot",
    .op_type = "row-dot",
    ROW_DOT,
    .inputs = {ROWS("a", 0), ROWS("b", 0)},
    .outputs = {PER_ROW("y")},
    .backward = &row_dot_backward_contract,
    .plan_gpu = row_dot_plan_gpu,
    .cpu = CPU_KERNELS(row_dot_cpu),
    .samples = samples,
};
