/* The contract of clear. */
#include "ops/contract.h"
#include "ops/clear/clear.h"

static const struct op_sample samples[] = {
    {"N=821376"},
    {"N=1001 ~y"},
    {0},
};

const struct op_contract clear_contract = {
    .name = "clear",
    .version = 1,
    .op_type = "clear",
    .inputs = {{"x", "N", TYPE_FLOAT, OPERAND_SHAPE_ONLY, LAYOUT_DENSE}},
    .outputs = {{"y", "N", TYPE_FLOAT, 0, LAYOUT_DENSE}},
    .extents = {.rows = 'N'},
    .plan_gpu = clear_plan_gpu,
    .cpu = CPU_KERNELS(clear_cpu),
    .samples = samples,
};
