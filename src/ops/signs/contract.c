/* The contract of pack_signs. */
#include "ops/contract.h"
#include "ops/signs/signs.h"

#include <inttypes.h>

static sm86t_status refine(struct op_problem *problem)
{
    REQUIRE(problem->extents.width == SIGNS_IN_A_BYTE,
            "the last dimension of x is %" PRId64 ", and must be %d", problem->extents.width,
            SIGNS_IN_A_BYTE);
    return SM86T_OK;
}

static const struct op_sample samples[] = {
    {".=36864 E=8"},
    {".=7 E=8 ~x"},
    {0},
};

const struct op_contract pack_signs_contract = {
    .name = "pack_signs",
    .version = 1,
    .op_type = "pack-signs",
    .inputs = {{"x", ".E", TYPE_FLOAT}},
    .outputs = {{"mask", ".", TYPE_BIT(SM86T_U8), 0, LAYOUT_DENSE}},
    .extents = {.rows = '.', .width = 'E'},
    .refine = refine,
    .plan_gpu = pack_signs_plan_gpu,
    .cpu = CPU_KERNELS(pack_signs_cpu),
    .samples = samples,
};
