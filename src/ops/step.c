#include "ops/step.h"

#include "base/numbers.h"
#include "ops/check.h"
#include "ops/operand.h"

/* As in a graph, `data` leads nowhere, and only has the alignment of the real address. */
static sm86t_tensor describe(sm86t_dtype dtype, int alignment, int64_t rows, int64_t width)
{
    sm86t_tensor tensor = {sizeof tensor, dtype, .data = (void *)(uintptr_t)alignment};
    if (rows >= 0)
        tensor.shape[tensor.rank++] = rows;
    if (width >= 0)
        tensor.shape[tensor.rank++] = width;
    return tensor;
}

static struct step_operand cut(const struct op_step *step, const struct op_problem *whole,
                               const struct operand *operand, const struct operand_rule *rule)
{
    struct step_operand result = {.accumulate = operand->accumulate};
    if (!operand_present(operand))
        return result;
    if (!contract_follows_rows(whole->contract, rule) || rule->shape[0] != '.') {
        result.tensor = operand_tensor(operand, (void *)(uintptr_t)operand->alignment);
        return result;
    }
    int bytes = (int)sm86t_dtype_bytes(operand->dtype);
    bool is_matrix = rule->shape[1] != '\0';
    int64_t stride = is_matrix ? operand->row_stride : 1;
    result.start = step->first_row * stride * bytes;
    result.tensor = describe(operand->dtype, is_matrix ? operand->alignment : bytes, step->rows,
                             is_matrix ? operand->width : -1);
    result.tensor.flags = SM86T_TENSOR_STRIDED;
    result.tensor.strides[0] = stride;
    result.tensor.strides[1] = is_matrix;
    return result;
}

struct step_operand step_input(const struct op_step *step, const struct op_problem *whole,
                               int input)
{
    struct step_operand operand =
        cut(step, whole, &whole->inputs[input], &whole->contract->inputs[input]);
    operand.source = GPU_INPUT;
    operand.place = input;
    return operand;
}

struct step_operand step_output(const struct op_step *step, const struct op_problem *whole,
                                int output)
{
    struct step_operand operand =
        cut(step, whole, &whole->outputs[output], &whole->contract->outputs[output]);
    operand.source = GPU_OUTPUT;
    operand.place = output;
    return operand;
}

struct step_operand step_buffer(size_t offset, sm86t_dtype dtype, int64_t rows, int64_t width)
{
    return (struct step_operand){GPU_WORKSPACE, offset,
                                 .tensor = describe(dtype, OP_VECTOR_BYTES, rows, width)};
}

static const sm86t_tensor *tensor_of(const struct step_operand *operand)
{
    return operand->tensor.dtype ? &operand->tensor : NULL;
}

sm86t_status step_visit(struct op_step *step, const char *contract, const struct op_problem *whole,
                        struct step_visitor visitor)
{
    const struct op_contract *found;
    TRY(contract_find(&found, contract));
    const sm86t_tensor *inputs[OP_MAX_INPUTS];
    const sm86t_tensor *outputs[OP_MAX_OUTPUTS];
    sm86t_attributes attributes = SM86T_INIT(sm86t_attributes);
    attributes_copy(&attributes, &whole->attributes, found->attributes, 0);
    attributes.has_ignore_label = (found->attributes & ATTRIBUTE_LABELS) != 0; /* it is filled in */
    sm86t_op op = {
        .size = sizeof op,
        .contract = contract,
        .input_count = contract_input_count(found),
        .output_count = contract_output_count(found),
        .inputs = inputs,
        .outputs = outputs,
        .attributes = &attributes,
    };
    for (uint32_t i = 0; i < op.input_count; i++)
        inputs[i] = tensor_of(&step->inputs[i]);
    for (uint32_t i = 0; i < op.output_count; i++) {
        outputs[i] = tensor_of(&step->outputs[i]);
        op.accumulate |= (uint32_t)(outputs[i] && step->outputs[i].accumulate) << i;
    }
    struct op_request request;
    TRY(op_check(&request, &op, NULL));
    step->problem = request.problem;
    visitor.visit(visitor.context, step);
    return SM86T_OK;
}

static void pass_over(void *context, const struct op_step *step)
{
    (void)context;
    (void)step;
}

sm86t_status steps_check(const struct step_list *list)
{
    return list->walk(list, (struct step_visitor){pass_over});
}

static void *address_of(const struct step_operand *operand, const struct op_call *whole)
{
    if (!tensor_of(operand))
        return NULL;
    if (operand->source == GPU_WORKSPACE)
        return whole->workspace ? whole->workspace + operand->place : NULL;
    const char *base = operand->source == GPU_INPUT ? whole->inputs[operand->place]
                                                    : whole->outputs[operand->place];
    return base ? (char *)base + operand->start : NULL;
}

bool step_call(struct op_call *out, const struct op_step *step, const struct op_call *whole)
{
    int64_t rows = min_i64(whole->rows - step->first_row, step->rows);
    *out = *whole;
    out->rows = step->has_all_rows ? step->problem.extents.rows : max_i64(rows, 0);
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        out->inputs[i] = address_of(&step->inputs[i], whole);
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        out->outputs[i] = address_of(&step->outputs[i], whole);
    return rows > 0 || step->first_row == 0;
}
