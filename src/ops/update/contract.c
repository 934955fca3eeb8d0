/* The contracts of gradient clipping, AdamW and SGD. */
#include "ops/contract.h"
#include "ops/update/update.h"

#include <inttypes.h>

static sm86t_status check_undecayed(struct op_problem *problem)
{
    REQUIRE(problem->attributes.undecayed <= problem->extents.rows,
            "the attribute undecayed is %" PRId64 ", but there are only %" PRId64 " elements",
            problem->attributes.undecayed, problem->extents.rows);
    return SM86T_OK;
}

static const struct op_sample clip_samples[] = {
    {"N=821376 count:i64 -clipped"},
    {"N=1001 ~gradient"},
    {0},
};
static const struct op_sample optimizer_samples[] = {
    {"N=821376 scale:f32"},
    {"N=821376 scale:f32 -weight"},
    {"N=1001 ~master -weight"},
    {0},
};

/* clang-format off */
#define FLAT(name, types, flags) {name, "N", types, flags, LAYOUT_DENSE}
/* clang-format on */

const struct op_contract clip_gradients_contract = {
    .name = "clip_gradients",
    .version = 1,
    .op_type = "clip",
    .inputs = {FLAT("gradient", TYPE_F32, OPERAND_IN_PLACE),
               {"max_norm", "", TYPE_F32},
               {"count", "", TYPE_I64, OPERAND_OPTIONAL}},
    .outputs = {FLAT("clipped", TYPE_F32, OPERAND_OPTIONAL | OPERAND_IN_PLACE),
                {"norm", "", TYPE_F32},
                {"scale", "", TYPE_F32}},
    .extents = {.rows = 'N'},
    .plan_gpu = clip_plan_gpu,
    .cpu = CPU_KERNELS(clip_cpu),
    .samples = clip_samples,
};

const struct op_contract adamw_contract = {
    .name = "adamw",
    .version = 1,
    .op_type = "optimizer",
    .inputs = {FLAT("gradient", TYPE_F32, 0),
               {"rate", "", TYPE_F32},
               {"scale", "", TYPE_F32, OPERAND_OPTIONAL}},
    .outputs = {FLAT("master", TYPE_F32, OPERAND_UPDATED),
                FLAT("first_moment", TYPE_F32, OPERAND_UPDATED),
                FLAT("second_moment", TYPE_F32, OPERAND_UPDATED),
                {"step", "", TYPE_I64, OPERAND_UPDATED},
                FLAT("weight", TYPE_16_BIT, OPERAND_OPTIONAL)},
    .extents = {.rows = 'N'},
    .attributes = ATTRIBUTE_EPSILON | ATTRIBUTE_ADAMW | ATTRIBUTE_DECAY,
    .default_epsilon = 1e-8f,
    .refine = check_undecayed,
    .plan_gpu = adamw_plan_gpu,
    .cpu = CPU_KERNELS(adamw_cpu),
    .samples = optimizer_samples,
};

const struct op_contract sgd_contract = {
    .name = "sgd",
    .version = 1,
    .op_type = "optimizer",
    .inputs = {FLAT("gradient", TYPE_F32, 0),
               {"rate", "", TYPE_F32},
               {"scale", "", TYPE_F32, OPERAND_OPTIONAL}},
    .outputs = {FLAT("master", TYPE_F32, OPERAND_UPDATED),
                FLAT("velocity", TYPE_F32, OPERAND_UPDATED),
                {"step", "", TYPE_I64, OPERAND_UPDATED},
                FLAT("weight", TYPE_16_BIT, OPERAND_OPTIONAL)},
    .extents = {.rows = 'N'},
    .attributes = ATTRIBUTE_SGD | ATTRIBUTE_DECAY,
    .refine = check_undecayed,
    .plan_gpu = sgd_plan_gpu,
    .cpu = CPU_KERNELS(sgd_cpu),
    .samples = optimizer_samples,
};
