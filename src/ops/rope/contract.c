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
    const struct operand *table =
        &problem->inputs[contract_input_named(problem->contract, "table")];
    const struct operand *positions = table + 1;
    int64_t known = table->rows;
    REQUIRE(operand_present(positions) || known >= problem->extents.queries,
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

#define KEY_HEADS(name, flags) {name, "BTGD", TYPE_FLOAT, OPERAND_IN_PLACE_APART | (flags), LAYOUT_STRIDED}

#define ANGLES \
    {"table", "PD", TYPE_F32, 0, LAYOUT_DENSE}, \
    {"positions", "BT", TYPE_INDEX, OPERAND_OPTIONAL, LAYOUT_DENSE}

#define ROTATION \
    .version = 1, \
    .extents = {.rows = 'B', .depth = 'D', .heads = 'H', .queries = 'T'}, \
    .attributes = ATTRIBUTE_ROPE, \
    .refine = refine
/* clang-format on */

const struct op_contract rope_backward_contract = {
    .name = "rope_backward",
    .op_type = "rope-backward",
    ROTATION,
    .providers = SM86T_PROVIDER_QKV_PROJECTION_GROUP | SM86T_PROVIDER_ATTENTION,
    .inputs = {HEADS("d_y", 0), ANGLES},
    .outputs = {HEADS("d_x", OPERAND_GRADIENT)},
    .is_backward = true,
    .plan_gpu = rope_plan_gpu,
    .cpu = CPU_KERNELS(rope_cpu),
};

const struct op_contract rope_contract = {
    .name = "rope",
    .op_type = "rope",
    ROTATION,
    .providers = SM86T_PROVIDER_QKV_PROJECTION_GROUP | SM86T_PROVIDER_ATTENTION,
    .inputs = {HEADS("x", 0), ANGLES},
    .outputs = {HEADS("y", 0)},
    .backward = &rope_backward_contract,
    .plan_gpu = rope_plan_gpu,
    .cpu = CPU_KERNELS(rope_cpu),
    .samples = samples,
};

static const struct op_sample pair_samples[] = {
    {"B=12 T=64 H=4 G=2 D=32 P=64"},
    {"B=2 T=5 H=3 G=1 D=6 P=64 positions:i64 +d_k"},
    {0},
};

const struct op_contract rope_qk_backward_contract = {
    .name = "rope_qk_backward",
    .op_type = "rope-backward",
    ROTATION,
    .inputs = {HEADS("d_y_q", 0), KEY_HEADS("d_y_k", 0), ANGLES},
    .outputs = {HEADS("d_q", OPERAND_GRADIENT), KEY_HEADS("d_k", OPERAND_GRADIENT)},
    .is_backward = true,
    .providers = SM86T_PROVIDER_QKV_PROJECTION_GROUP,
    .fused_by = SM86T_PROVIDER_QKV_PROJECTION_GROUP,
    .parts = {{"rope_backward", "d_y_k table positions", "d_k"},
              {"rope_backward", "d_y_q table positions", "d_q"}},
    .plan_gpu = rope_plan_gpu,
    .cpu = CPU_KERNELS(rope_cpu),
    .samples = pair_samples,
};

const struct op_contract rope_qk_contract = {
    .name = "rope_qk",
    .op_type = "rope",
    ROTATION,
    .inputs = {HEADS("q", 0), KEY_HEADS("k", 0), ANGLES},
    .outputs = {HEADS("y_q", 0), KEY_HEADS("y_k", 0)},
    .providers = SM86T_PROVIDER_QKV_PROJECTION_GROUP,
    .fused_by = SM86T_PROVIDER_QKV_PROJECTION_GROUP,
    .parts = {{"rope", "q table positions", "y_q"}, {"rope", "k table positions", "y_k"}},
    .plan_gpu = rope_plan_gpu,
    .cpu = CPU_KERNELS(rope_cpu),
    .samples = pair_samples,
};
