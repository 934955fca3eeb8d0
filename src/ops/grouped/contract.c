/* The contract of grouped_matmul_nt. */
#include "ops/contract.h"
#include "ops/grouped/grouped.h"

#include <inttypes.h>

enum {
    MOST_GROUPS = 1 << 16 /* so that rows, with a tile's padding for each group, fit in 32 bits */
};

static sm86t_status refine(struct op_problem *problem)
{
    REQUIRE(problem->extents.heads >= 1 && problem->extents.heads <= MOST_GROUPS,
            "there are %" PRId64 " groups, and there must be from 1 to %d", problem->extents.heads,
            MOST_GROUPS);
    return SM86T_OK;
}

static int64_t count_bound(const struct op_problem *problem, int64_t rows)
{
    return rows / problem->extents.heads + 1;
}

static const struct op_sample samples[] = {
    {".=384 E=4 N=64 K=64 d_weight:f32"},
    {0},
};

/* clang-format off */
#define FACTOR(name, shape) {name, shape, TYPE_FLOAT, OPERAND_SAME_TYPE}
#define INPUTS FACTOR("x", ".K"), FACTOR("weight", "ENK"), {"counts", "E", TYPE_INDEX, 0, LAYOUT_DENSE}

#define GROUPED \
    .version = 1, \
    .extents = {.rows = '.', .width = 'N', .depth = 'K', .heads = 'E'}, \
    .refine = refine, \
    .index_bound = count_bound
/* clang-format on */

const struct op_contract grouped_matmul_nt_backward_contract = {
    .name = "grouped_matmul_nt_backward",
    .op_type = "grouped-matmul-backward",
    GROUPED,
    .inputs = {FACTOR("d_y", ".N"), INPUTS},
    .outputs = {{"d_x", ".K", TYPE_FLOAT, OPERAND_GRADIENT},
                {"d_weight", "ENK", TYPE_FLOAT, OPERAND_GRADIENT}},
    .is_backward = true,
    .plan_gpu = grouped_backward_plan_gpu,
    .cpu = CPU_KERNELS(grouped_backward_cpu),
};

const struct op_contract grouped_matmul_nt_contract = {
    .name = "grouped_matmul_nt",
    .op_type = "grouped-matmul",
    GROUPED,
    .inputs = {INPUTS},
    .outputs = {{"y", ".N", TYPE_FLOAT, OPERAND_ACCUMULATES}},
    .backward = &grouped_matmul_nt_backward_contract,
    .plan_gpu = grouped_plan_gpu,
    .cpu = CPU_KERNELS(grouped_cpu),
    .samples = samples,
};
