/* The contract of embedding. */
#include "ops/contract.h"
#include "ops/embedding/embedding.h"

static const struct op_sample samples[] = {
    {".=768 V=256 C=128 d_table:f32 +d_table"},
    {".=8192 V=151936 C=896 ids:i64"},
    {".=8192 V=151936 C=896 d_table:f32 +d_table"},
    {".=7 V=11 C=33"},
    {0},
};

static sm86t_status refine(struct op_problem *problem)
{
    REQUIRE(problem->attributes.label_smoothing == 0, "it does not read label_smoothing");
    return SM86T_OK;
}

const struct op_contract embedding_backward_contract = {
    .name = "embedding_backward",
    .version = 1,
    .op_type = "embedding-backward",
    .inputs = {{"d_y", ".C", TYPE_FLOAT},
               {"table", "VC", TYPE_FLOAT, OPERAND_SHAPE_ONLY},
               {"ids", ".", TYPE_INDEX, 0, LAYOUT_DENSE}},
    .outputs = {{"d_table", "VC", TYPE_FLOAT, OPERAND_GRADIENT}},
    .extents = {.rows = '.', .width = 'C', .depth = 'V'},
    .attributes = ATTRIBUTE_LABELS,
    .refine = refine,
    .is_backward = true,
    .plan_gpu = embedding_backward_plan_gpu,
    .cpu = CPU_KERNELS(embedding_backward_cpu),
};

const struct op_contract embedding_contract = {
    .name = "embedding",
    .version = 1,
    .op_type = "embedding",
    .inputs = {{"table", "VC", TYPE_FLOAT}, {"ids", ".", TYPE_INDEX, 0, LAYOUT_DENSE}},
    .outputs = {{"y", ".C", TYPE_FLOAT}},
    .extents = {.rows = '.', .width = 'C', .depth = 'V'},
    .attributes = ATTRIBUTE_LABELS,
    .refine = refine,
    .backward = &embedding_backward_contract,
    .plan_gpu = embedding_plan_gpu,
    .cpu = CPU_KERNELS(embedding_cpu),
    .samples = samples,
};
