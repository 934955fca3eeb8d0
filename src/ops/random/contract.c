/* The contract of next_random. */
#include "ops/contract.h"
#include "ops/random/random.h"

#include <inttypes.h>

sm86t_status random_check_state(const struct op_problem *problem, int input)
{
    const struct operand *state = &problem->inputs[input];
    REQUIRE(!operand_present(state) || state->width == RANDOM_STATE_ELEMENTS,
            "%s has %" PRId64 " elements, and must have two: a seed and a counter",
            problem->contract->inputs[input].name, state->width);
    return SM86T_OK;
}

static sm86t_status refine(struct op_problem *problem)
{
    return random_check_state(problem, NEXT_RANDOM_STATE);
}

static const struct op_sample samples[] = {
    {"Z=2"},
    {0},
};

/* clang-format off */
#define STATE(name, flags) {name, "Z", TYPE_I64, flags, LAYOUT_DENSE}
/* clang-format on */

const struct op_contract next_random_contract = {
    .name = "next_random",
    .version = 1,
    .op_type = "next-random",
    .inputs = {STATE("state", OPERAND_IN_PLACE)},
    .outputs = {STATE("random", 0), STATE("next", OPERAND_IN_PLACE)},
    .extents = {.rows = '*'},
    .refine = refine,
    .plan_gpu = next_random_plan_gpu,
    .cpu = CPU_KERNELS(next_random_cpu),
    .samples = samples,
};
