/* The emitted kernels of sampled_logits: a thread for each candidate. The negatives lie one column
 * later among the logits, so no access is of more than one element. */
#include "ops/sampled/sampled.h"

#include "ops/gpu/operands.h"
#include "ops/gpu/spread.h"

#include <math.h>

/* The backward kernel has the gradients of the first three. */
enum {
    LOGITS,
    POSITIVE,
    NEGATIVE,
    LABELS,
    CLASSES,
    LOG_EXPECTED,
    TARGETS,
    OPERANDS
};

struct spec {
    struct gpu_operands operands;
    int64_t width;
};

struct candidate {
    struct gpu_tensor tensors[OPERANDS]; /* each at its element */
    kb_val label;
    kb_val is_positive;
    kb_val is_negative;
    kb_val is_hit; /* a negative that is the true class */
};

static struct candidate locate(struct kb *b, const struct spec *spec)
{
    struct candidate own = {0};
    struct gpu_tensor *tensors = own.tensors;
    gpu_declare(b, &spec->operands, tensors);
    struct gpu_place place = gpu_spread_rows(b, kb_param_u32(b, "rows"), spec->width);
    kb_val draw = kb_addi(b, place.unit, -1);
    tensors[LOGITS] = gpu_at(b, gpu_at_row(b, tensors[LOGITS], place.row), place.unit);
    tensors[NEGATIVE] = gpu_at(b, gpu_at_row(b, tensors[NEGATIVE], place.row), draw);
    tensors[POSITIVE] = gpu_at(b, tensors[POSITIVE], place.row);
    tensors[TARGETS] = gpu_at(b, tensors[TARGETS], place.row);
    tensors[LOG_EXPECTED] = gpu_at(b, tensors[LOG_EXPECTED], draw);

    own.is_positive = kb_eqi(b, place.unit, 0);
    own.is_negative = kb_not(b, own.is_positive);
    own.label = gpu_load_index(b, KB_NONE, gpu_at(b, tensors[LABELS], place.row));
    kb_val drawn = gpu_load_index(b, own.is_negative, gpu_at(b, tensors[CLASSES], draw));
    own.is_hit = kb_eq(b, drawn, own.label);
    return own;
}

static kb_val load_if(struct kb *b, kb_val condition, struct gpu_tensor tensor)
{
    return gpu_present(tensor) ? gpu_load(b, condition, tensor, 0, 1, 0).v[0] : kb_f32(b, 0);
}

static void emit_forward(struct kb *b, const void *spec)
{
    struct candidate own = locate(b, spec);
    kb_val is_ignored = kb_eq(b, own.label, kb_param_i64(b, "ignore_label"));
    kb_val positive = load_if(b, own.is_positive, own.tensors[POSITIVE]);
    kb_val negative = load_if(b, own.is_negative, own.tensors[NEGATIVE]);
    kb_val correction = load_if(b, own.is_negative, own.tensors[LOG_EXPECTED]);
    negative = kb_select(b, own.is_hit, kb_f32(b, -INFINITY), kb_sub(b, negative, correction));
    gpu_store_one(b, KB_NONE, own.tensors[LOGITS],
                  kb_select(b, own.is_positive, positive, negative));
    gpu_store_index(b, own.is_positive, own.tensors[TARGETS],
                    kb_select(b, is_ignored, kb_i64(b, SM86T_IGNORE_LABEL), kb_i64(b, 0)));
}

static void emit_backward(struct kb *b, const void *spec)
{
    struct candidate own = locate(b, spec);
    kb_val d_logit = gpu_load_one(b, own.tensors[LOGITS]);
    gpu_store_one(b, own.is_positive, own.tensors[POSITIVE], d_logit);
    gpu_store_one(b, own.is_negative, own.tensors[NEGATIVE],
                  kb_select(b, own.is_hit, kb_f32(b, 0), d_logit));
}

static void bind(struct gpu_arguments *arguments, const void *opaque,
                 const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = opaque;
    arguments->grid[0] = gpu_row_blocks(call->rows, spec->width);
    gpu_pass_operands(arguments, &spec->operands, call);
    gpu_pass_u32(arguments, call->rows);
    if (spec->operands.count > TARGETS)
        gpu_pass_i64(arguments, problem->attributes.ignore_label);
}

void sampled_logits_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct spec spec = {.width = problem->extents.width};
    struct gpu_operands *operands = &spec.operands;
    gpu_list_output(operands, problem, SAMPLED_LOGITS, "logits", GPU_SINGLES);
    gpu_list_input(operands, problem, SAMPLED_POSITIVE, "positive", GPU_DENSE_SINGLES);
    gpu_list_input(operands, problem, SAMPLED_NEGATIVE, "negative", GPU_SINGLES);
    gpu_list_input(operands, problem, SAMPLED_LABELS, "labels", GPU_INDICES);
    gpu_list_input(operands, problem, SAMPLED_CLASSES, "classes", GPU_INDICES);
    gpu_list_input(operands, problem, SAMPLED_LOG_EXPECTED, "log_expected", GPU_FIXED);
    gpu_list_output(operands, problem, SAMPLED_TARGETS, "targets", GPU_INDICES);
    struct gpu_launch launch = {emit_forward, bind, &spec, sizeof spec, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "sampled-logits", operands, spec.width, NULL);
}

void sampled_logits_backward_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    if (!operand_present(&problem->outputs[SAMPLED_D_POSITIVE]) &&
        !operand_present(&problem->outputs[SAMPLED_D_NEGATIVE]))
        return;
    struct spec spec = {.width = problem->extents.width};
    struct gpu_operands *operands = &spec.operands;
    gpu_list_input(operands, problem, SAMPLED_BACKWARD_D_LOGITS, "d_logits", GPU_SINGLES);
    gpu_list_output(operands, problem, SAMPLED_D_POSITIVE, "d_positive", GPU_DENSE_SINGLES);
    gpu_list_output(operands, problem, SAMPLED_D_NEGATIVE, "d_negative", GPU_SINGLES);
    gpu_list_input(operands, problem, SAMPLED_BACKWARD_LABELS, "labels", GPU_INDICES);
    gpu_list_input(operands, problem, SAMPLED_BACKWARD_CLASSES, "classes", GPU_INDICES);
    struct gpu_launch launch = {emit_backward, bind, &spec, sizeof spec, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "sampled-logits-backward", operands, spec.width, NULL);
}
