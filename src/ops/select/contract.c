/* The contract of argmax. */
#include "ops/contract.h"
#include "ops/select/select.h"

static const struct op_sample samples[] = {
    {".=768 V=256"},
    {".=8 V=151936 index:i64"},
    {".=7 V=37"},
    {0},
};

const struct op_contract argmax_contract = {
    .name = "argmax",
    .version = 1,
    .op_type = "argmax",
    .inputs = {{"x", ".V", TYPE_FLOAT}},
    .outputs = {{"index", ".", TYPE_INDEX, 0, LAYOUT_DENSE}},
    .extents = {.rows = '.', .width = 'V'},
    .refine = contract_require_width,
    .plan_gpu = argmax_plan_gpu,
    .cpu = CPU_KERNELS(argmax_cpu),
    .samples = samples,
};
