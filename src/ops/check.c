#include "ops/check.h"

#include "base/sized.h"
#include "ops/operand.h"
#include "ops/shapes.h"

#include <inttypes.h>
#include <string.h>

struct checker {
    struct op_problem *problem;
    struct shapes shapes;
    struct shape_source typed; /* the first operand that others must share a type with */
    struct op_call data;
    sm86t_tensor ruled[OP_MAX_OUTPUTS]; /* what the contract's shape rule makes of the outputs */
};

static sm86t_status check_same_type(struct checker *checker, const struct operand *operand,
                                    const struct operand_rule *rule)
{
    struct shape_source *first = &checker->typed;
    if (!(rule->flags & OPERAND_SAME_TYPE))
        return SM86T_OK;
    if (!first->operand)
        *first = (struct shape_source){operand, rule, 0};
    REQUIRE(first->operand->dtype == operand->dtype,
            "%s is %s and %s is %s, but they must share a type", first->rule->name,
            sm86t_dtype_name(first->operand->dtype), rule->name, sm86t_dtype_name(operand->dtype));
    return SM86T_OK;
}

static sm86t_status check_operand(struct checker *checker, struct operand *operand,
                                  const sm86t_tensor *tensor, const struct operand_rule *rule)
{
    TRY(operand_read(operand, tensor, rule->name));
    TRY(operand_check_type(operand, rule));
    TRY(check_same_type(checker, operand, rule));
    if (!checker->problem->contract->shape_rule)
        TRY(shapes_bind(&checker->shapes, operand, rule));
    TRY(operand_check_layout(operand, rule));
    for (int i = 0; (rule->flags & OPERAND_BROADCASTS) && i < operand->rank; i++) {
        if (operand->shape[i] == 1)
            operand->strides[i] = 0;
    }
    return SM86T_OK;
}

static sm86t_status check_input(struct checker *checker, int index, const sm86t_tensor *given)
{
    const struct operand_rule *rule = &checker->problem->contract->inputs[index];
    if (!given) {
        REQUIRE(rule->flags & OPERAND_OPTIONAL, "input %d, %s, is missing", index, rule->name);
        return SM86T_OK;
    }
    sm86t_tensor tensor;
    TRY(sized_read(&tensor, sizeof tensor, given, rule->name));
    checker->data.inputs[index] = tensor.data;
    return check_operand(checker, &checker->problem->inputs[index], &tensor, rule);
}

/* A gradient has the type of what it belongs to, and other floats that of the first input. */
static sm86t_dtype default_type(const struct op_problem *problem, const struct operand_rule *rule)
{
    if (rule->types != TYPE_FLOAT)
        return (sm86t_dtype)__builtin_ctz(rule->types);
    int owner = contract_input_named(problem->contract, contract_differentiated_name(rule->name));
    return problem->inputs[owner < 0 ? 0 : owner].dtype;
}

static sm86t_status infer_output(const struct checker *checker, int index, sm86t_tensor *tensor)
{
    const struct op_contract *contract = checker->problem->contract;
    const sm86t_tensor *ruled = &checker->ruled[index];
    const struct operand_rule *rule = &contract->outputs[index];
    tensor->dtype = ruled->dtype ? ruled->dtype : default_type(checker->problem, rule);
    tensor->flags = 0;
    if (!contract->shape_rule)
        return shapes_infer(&checker->shapes, rule, tensor);
    tensor->rank = ruled->rank;
    memcpy(tensor->shape, ruled->shape, sizeof tensor->shape);
    return SM86T_OK;
}

static sm86t_status check_output(struct checker *checker, int index, const sm86t_tensor *given,
                                 bool accumulate)
{
    const struct operand_rule *rule = &checker->problem->contract->outputs[index];
    struct operand *operand = &checker->problem->outputs[index];
    REQUIRE(!accumulate || (rule->flags & OPERAND_ACCUMULATES), "the output %s cannot accumulate",
            rule->name);
    if (!given) {
        REQUIRE(rule->flags & OPERAND_OPTIONAL, "output %d, %s, is missing", index, rule->name);
        return SM86T_OK;
    }
    sm86t_tensor tensor;
    TRY(sized_read(&tensor, sizeof tensor, given, rule->name));
    if (tensor.dtype == SM86T_DTYPE_DEFAULT)
        TRY(infer_output(checker, index, &tensor));
    checker->data.outputs[index] = tensor.data;
    TRY(check_operand(checker, operand, &tensor, rule));
    if (checker->problem->contract->shape_rule)
        TRY(shapes_require(operand, rule->name, &checker->ruled[index]));
    operand->accumulate = accumulate;
    return operand_check_writable(operand, rule->name);
}

static sm86t_status check_operands(struct checker *checker, const sm86t_op *op)
{
    static const sm86t_tensor inferred = SM86T_INIT(sm86t_tensor);
    uint32_t inputs = contract_input_count(checker->problem->contract);
    uint32_t outputs = contract_output_count(checker->problem->contract);
    REQUIRE(op->inputs || !op->input_count, "inputs is NULL");
    REQUIRE(op->input_count <= inputs, "%u inputs were given, and it has %u", op->input_count,
            inputs);
    REQUIRE(op->output_count <= outputs, "%u outputs were given, and it has %u", op->output_count,
            outputs);
    REQUIRE(!(op->accumulate >> outputs), "accumulate is %#x, but it has %u outputs",
            op->accumulate, outputs);

    for (uint32_t i = 0; i < inputs; i++)
        TRY(check_input(checker, i, i < op->input_count ? op->inputs[i] : NULL));
    if (checker->problem->contract->shape_rule)
        TRY(checker->problem->contract->shape_rule(checker->problem, checker->ruled));
    for (uint32_t i = 0; i < outputs; i++) {
        const sm86t_tensor *given = op->outputs ? NULL : &inferred;
        if (op->outputs && i < op->output_count)
            given = op->outputs[i];
        TRY(check_output(checker, i, given, op->accumulate >> i & 1));
    }
    return SM86T_OK;
}

static void set_extents(struct op_problem *problem, const struct shapes *shapes)
{
    const struct extent_letters *letters = &problem->contract->extents;
    sm86t_extents *extents = &problem->extents;
    bool as_matrix = letters->rows == '*';
    extents->rows = as_matrix ? problem->inputs[0].rows : shapes_size(shapes, letters->rows);
    extents->width = as_matrix ? problem->inputs[0].width : shapes_size(shapes, letters->width);
    extents->depth = shapes_size(shapes, letters->depth);
    extents->heads = shapes_size(shapes, letters->heads);
    extents->queries = shapes_size(shapes, letters->queries);
    extents->keys = shapes_size(shapes, letters->keys);
    if (!as_matrix && !letters->width) /* a row is all that follows the first dimension */
        extents->width = shape_elements(problem->inputs[0].shape + 1, problem->inputs[0].rank - 1);
}

static sm86t_status check_problem(struct checker *checker, const sm86t_op *op)
{
    struct op_problem *problem = checker->problem;
    const struct op_contract *contract = problem->contract;
    TRY(attributes_read(&problem->attributes, op->attributes, contract->attributes,
                        contract->default_epsilon));
    sm86t_status status = check_operands(checker, op);
    const struct operand *stray = checker->shapes.stray_rows;
    if (stray && contract->is_backward) {
        problem->failure = SM86T_FAILURE_GRADIENT_ROWS_MISMATCH;
        bool has_width = stray->rank > checker->shapes.leading.dimension;
        problem->offending_value = has_width ? stray->rows : operand_elements(stray);
    }
    TRY(status);
    if (!contract->shape_rule)
        set_extents(problem, &checker->shapes);
    problem->extents.size = sizeof problem->extents;
    problem->extents.elements = problem->extents.rows * problem->extents.width;
    return contract->refine ? contract->refine(problem) : SM86T_OK;
}

sm86t_status op_check_as(struct op_request *out, const struct op_contract *contract,
                         const sm86t_op *op, struct op_call *data)
{
    memset(out, 0, sizeof *out);
    out->problem.contract = contract;
    TRY(sized_read(&out->policy, sizeof out->policy, op->policy, "policy"));
    TRY(sized_check_unused(out->policy.allowed & ~(uint64_t)SM86T_ALLOW_TF32,
                           "the policy's allowed field"));

    struct checker checker = {.problem = &out->problem};
    sm86t_status status = check_problem(&checker, op);
    if (status != SM86T_OK)
        return failure_within(status, "%s", contract->name);
    out->input_count = op->input_count;
    out->output_count = op->outputs ? op->output_count : (uint32_t)contract_output_count(contract);
    if (data)
        *data = checker.data;
    return SM86T_OK;
}

sm86t_status op_check(struct op_request *out, const sm86t_op *op, struct op_call *data)
{
    sm86t_op ours;
    const struct op_contract *contract;
    memset(out, 0, sizeof *out);
    TRY(sized_check(op, "op"));
    TRY(SIZED_READ(ours, op));
    TRY(contract_find(&contract, ours.contract));
    return op_check_as(out, contract, &ours, data);
}
