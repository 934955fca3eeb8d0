/* The contract of cross-entropy. */
#include "ops/contract.h"
#include "ops/loss/loss.h"

static const struct op_sample samples[] = {
    {".=768 V=256 d_sum:f32 -losses"},
    {".=8192 V=151936 labels:i64 divisor:i64 +sum +count"},
    {".=7 V=37 +d_logits -count"},
    {".=8 V=256", {.label_smoothing = 0.1f}},
    {0},
};

/* clang-format off */
#define LOGITS(name, flags) {name, ".V", TYPE_FLOAT, OPERAND_IN_PLACE | (flags)}
#define PER_ROW(name, types, flags) {name, ".", types, flags, LAYOUT_DENSE}

#define CROSS_ENTROPY \
    .version = 1, \
    .extents = {.rows = '.', .width = 'V'}, \
    .attributes = ATTRIBUTE_LABELS, \
    .refine = contract_require_width
/* clang-format on */

const struct op_contract cross_entropy_backward_contract = {
    .name = "cross_entropy_backward",
    .op_type = "cross-entropy-backward",
    CROSS_ENTROPY,
    .inputs = {{"d_sum", "", TYPE_F32, OPERAND_OPTIONAL},
               LOGITS("logits", 0),
               PER_ROW("labels", TYPE_INDEX, 0),
               PER_ROW("lse", TYPE_F32, 0),
               {"divisor", "", TYPE_I64, OPERAND_OPTIONAL}},
    .outputs = {LOGITS("d_logits", OPERAND_GRADIENT)},
    .is_backward = true,
    .plan_gpu = cross_entropy_backward_plan_gpu,
    .cpu = CPU_KERNELS(cross_entropy_backward_cpu),
};

const struct op_contract cross_entropy_contract = {
    .name = "cross_entropy",
    .op_type = "cross-entropy",
    .providers = SM86T_PROVIDER_HEAD_LOSS,
    CROSS_ENTROPY,
    .inputs = {LOGITS("logits", 0), PER_ROW("labels", TYPE_INDEX, 0)},
    .outputs = {{"sum", "", TYPE_F32, OPERAND_ACCUMULATES},
                {"count", "", TYPE_I64, OPERAND_OPTIONAL | OPERAND_ACCUMULATES},
                PER_ROW("lse", TYPE_F32, OPERAND_OPTIONAL),
                PER_ROW("losses", TYPE_F32, OPERAND_OPTIONAL)},
    .backward = &cross_entropy_backward_contract,
    .plan_gpu = cross_entropy_plan_gpu,
    .cpu = CPU_KERNELS(cross_entropy_cpu),
    .samples = samples,
};
