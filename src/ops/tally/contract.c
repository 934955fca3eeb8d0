/* The contract of tally. */
#include "ops/contract.h"
#include "ops/tally/tally.h"

static const struct op_sample samples[] = {
    {"count:i64"},
    {"+total_sum +total_count"},
    {0},
};

const struct op_contract tally_contract = {
    .name = "tally",
    .version = 1,
    .op_type = "tally",
    .inputs = {{"sum", "", TYPE_F32}, {"count", "", TYPE_I64, OPERAND_OPTIONAL}},
    .outputs = {{"total_sum", "", TYPE_F32, OPERAND_ACCUMULATES},
                {"total_count", "", TYPE_I64, OPERAND_ACCUMULATES}},
    .extents = {.rows = '*'},
    .plan_gpu = tally_plan_gpu,
    .cpu = CPU_KERNELS(tally_cpu),
    .samples = samples,
};
