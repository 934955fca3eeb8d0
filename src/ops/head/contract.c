/* The contract of a model's head, fused with its loss. */
#include "ops/head/head.h"

#include <inttypes.h>

enum {
    MOST_CHUNKS = 4096 /* since a plan lists every launch */
};

static sm86t_status refine(struct op_problem *problem)
{
    int64_t chunk_rows = problem->attributes.chunk_rows;
    TRY(contract_require_width(problem));
    REQUIRE(!chunk_rows || (problem->extents.rows - 1) / chunk_rows < MOST_CHUNKS,
            "the attribute chunk_rows is %" PRId64 ", which cuts %" PRId64
            " rows into more than %d chunks",
            chunk_rows, problem->extents.rows, MOST_CHUNKS);
    struct head_layout layout = head_lay_out(problem, HEAD_MOST_LOGIT_BYTES);
    if ((problem->extents.rows - 1) / layout.chunk_rows >= MOST_CHUNKS)
        return failure(SM86T_ERROR_UNSUPPORTED,
                       "the logits of %" PRId64 " rows of %" PRId64
                       " classes need more than %d chunks: give it fewer rows at a time",
                       problem->extents.rows, problem->extents.width, MOST_CHUNKS);
    return steps_check(&layout.steps);
}

static const struct op_sample samples[] = {
    {".=768 K=128 V=256 d_sum:f32 d_weight:f32 -d_bias -lse -losses"},
    {".=37 K=16 V=24 bias:* labels:i64 divisor:i64", {.chunk_rows = 20}},
    {0},
};

/* clang-format off */
#define PER_ROW(name, types, flags) {name, ".", types, flags, LAYOUT_DENSE}

#define INPUTS \
    {"x", ".K", TYPE_FLOAT, OPERAND_SAME_TYPE}, {"weight", "VK", TYPE_FLOAT, OPERAND_SAME_TYPE}, \
    PER_ROW("labels", TYPE_INDEX, 0), {"bias", "V", TYPE_FLOAT, OPERAND_OPTIONAL}

#define LOSS(sum_flags) \
    {"sum", "", TYPE_F32, OPERAND_ACCUMULATES | (sum_flags)}, \
    {"count", "", TYPE_I64, OPERAND_OPTIONAL | OPERAND_ACCUMULATES}, \
    PER_ROW("lse", TYPE_F32, OPERAND_OPTIONAL), PER_ROW("losses", TYPE_F32, OPERAND_OPTIONAL)

#define HEAD \
    .version = 1, \
    .providers = SM86T_PROVIDER_HEAD_LOSS, \
    .fused_by = SM86T_PROVIDER_HEAD_LOSS, \
    .extents = {.rows = '.', .width = 'V', .depth = 'K'}, \
    .attributes = ATTRIBUTE_LABELS | ATTRIBUTE_CHUNKS, \
    .refine = refine, \
    .plan_gpu = head_plan_gpu, \
    .cpu = CPU_KERNELS(head_cpu)
/* clang-format on */

const struct op_contract linear_cross_entropy_backward_contract = {
    .name = "linear_cross_entropy_backward",
    .op_type = "matmul-loss-backward",
    HEAD,
    .inputs = {{"d_sum", "", TYPE_F32, OPERAND_OPTIONAL},
               INPUTS,
               {"divisor", "", TYPE_I64, OPERAND_OPTIONAL}},
    .outputs = {{"d_x", ".K", TYPE_FLOAT, OPERAND_GRADIENT},
                {"d_weight", "VK", TYPE_FLOAT, OPERAND_GRADIENT},
                {"d_bias", "V", TYPE_FLOAT, OPERAND_GRADIENT},
                LOSS(OPERAND_OPTIONAL)},
    .is_backward = true,
};

const struct op_contract linear_cross_entropy_contract = {
    .name = "linear_cross_entropy",
    .op_type = "matmul-loss",
    HEAD,
    .inputs = {INPUTS},
    .outputs = {LOSS(0)},
    .backward = &linear_cross_entropy_backward_contract,
    .parts = {{"cross_entropy", "logits labels", "sum count lse losses"},
              {"linear matmul_nt", "x weight bias", "logits"}},
    .samples = samples,
};
