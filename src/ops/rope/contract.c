/* The contract of rotary positions, and the table that it reads. */
#include "ops/contract.h"
#include "ops/rope/rope.h"

#include <inttypes.h>
#include <math.h>

bool rope_is_backward(const struct op_problem *problem)
{
    return problem->contract->is_backward;
}

static sm86t_status check_head_size(int64_t head_size)
{
    REQUIRE(head_size > 0 && head_size % 2 == 0,
            "the head size is %" PRId64 ", and must be even and positive", head_size);
    return SM86T_OK;
}

sm86t_status sm86t_rope_table(float *table, int64_t positions, int64_t head_size, double theta)
{
    TRY(check_head_size(head_size));
    REQUIRE(positions >= 0, "positions is %" PRId64 ", and must not be negative", positions);
    REQUIRE(theta > 0 && isfinite(theta), "theta is %g, and must be positive and finite", theta);
    REQUIRE(table || !positions, "table is NULL");
    int64_t pairs = head_size / 2;
    for (int64_t pair = 0; pair < pairs; pair++) {
        double frequency = pow(theta, -(double)pair / (double)pairs);
        for (int64_t position = 0; position < positions; position++) {
            float *row = table + position * head_size;
            row[pair] = (float)cos((double)position * frequency);
            row[pairs + pair] = (float)sin((double)position * frequency);
        }
    }
    return SM86T_OK;
}

static sm86t_status refine(struct op_problem *problem)
{
    int64_t known = problem->inputs[ROPE_TABLE].rows;
    REQUIRE(operand_present(&problem->inputs[ROPE_POSITIONS]) || known >= problem->extents.queries,
            "there are %" PRId64 " tokens, but the table has only %" PRId64 " positions",
            problem->extents.queries, known);
    return check_head_size(problem->extents.depth);
}

static const struct op_sample samples[] = {
    {"B=12 T=64 H=4 D=32 P=64"},
    {"B=2 T=5 H=3 D=6 P=64 positions:i64 +d_x"},
    {"B=8 T=1024 H=14 D=64 P=1024 positions:i32", {.rope_pairing = SM86T_ROPE_ADJACENT}},
    {"B=2 T=5 H=1 D=16 P=5 ~table", {.rope_pairing = SM86T_ROPE_ADJACENT}},
    {0},
};

/* clang-format off */
#define HEADS(name, flags) {name, "BTHD", TYPE_FLOAT, OPERAND_IN_PLACE | (flags), LAYOUT_STRIDED}

#define ANGLES \
    {"table", "PD", TYPE_F32, 0, LAYOUT_DENSE}, \
    {"positions", "BT", TYPE_INDEX, OPERAND_OPTIONAL, LAYOUT_DENSE}

#define ROTATION \
    .version = 1, \
    .extents = {.rows = 'B', .depth = 'D', .heads = 'H', .queries = 'T'}, \
    .attributes = ATTRIBUTE_ROPE, \
    .refine = refine, \
    .plan_gpu = rope_plan_gpu, \
    .cpu = CPU_KERNELS(rope_cpu)
/* clang-format on */

const struct op_contract rope_backward_contract = {
    .name = "rope_backward",
    .op_type = "rope-backward",
    ROTATION,
    .inputs = {HEADS("d_y", 0), ANGLES},
    .outputs = {HEADS("d_x", OPERAND_GRADIENT)},
    .is_backward = true,
};

const struct op_contract rope_contract = {
    .name = "rope",
    .op_type = "rope",
    ROTATION,
    .inputs = {HEADS("x", 0), ANGLES},
    .outputs = {HEADS("y", 0)},
    .backward = &rope_backward_contract,
    .samples = samples,
};
