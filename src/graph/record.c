/* Recording: a graph's leaves, its ops, and what the caller wants from it. */
#include "base/memory.h"
#include "base/sized.h"
#include "graph/parts.h"
#include "ops/operand.h"

static sm86t_status read_leaf(const sm86t_graph *graph, const sm86t_value *out,
                              const sm86t_tensor *given, const char *what, struct value *like)
{
    TRY(graph_check_recording(graph));
    REQUIRE(out, "out is NULL");
    sm86t_tensor tensor;
    struct operand operand;
    TRY(sized_check(given, what));
    TRY(sized_read(&tensor, sizeof tensor, given, what));
    TRY(operand_read(&operand, &tensor, what));
    REQUIRE(operand_is_dense(&operand), "%s has strides %s, and must be dense", what,
            shape_text(operand.strides, operand.rank).text);
    *like = value_like(operand.dtype, operand.shape, operand.rank);
    return SM86T_OK;
}

sm86t_status sm86t_graph_input(sm86t_graph *graph, sm86t_value *out,
                               const sm86t_tensor *description)
{
    struct value like;
    TRY(read_leaf(graph, out, description, "the input", &like));
    return graph_add_storage(graph, out, STORAGE_INPUT, 0, like);
}

sm86t_status sm86t_graph_constant(sm86t_graph *graph, sm86t_value *out, const sm86t_tensor *host)
{
    struct value like;
    sm86t_tensor tensor;
    TRY(read_leaf(graph, out, host, "the constant", &like));
    TRY(SIZED_READ(tensor, host));
    REQUIRE(tensor.data || !value_elements(&like), "the constant's data is NULL");
    return graph_add_constant(graph, out, like, tensor.data);
}

sm86t_status sm86t_graph_parameter(sm86t_graph *graph, sm86t_value *out, const char *name)
{
    TRY(graph_check_recording(graph));
    REQUIRE(out, "out is NULL");
    size_t index;
    TRY(store_find(graph->store, name, &index));
    if (!MEMORY_RESERVE(graph->parameters, graph->parameter_capacity, index + 1))
        return failure_out_of_memory();
    const sm86t_parameter *parameter = &graph->store->parameters[index].description;
    if (!graph->parameters[index])
        TRY(graph_add_storage(
            graph, &graph->parameters[index], STORAGE_PARAMETER, index,
            value_like(parameter->dtype, parameter->shape, (int)parameter->rank)));
    *out = graph->parameters[index];
    return SM86T_OK;
}

static sm86t_status check_forward_value(const sm86t_graph *graph, sm86t_value value)
{
    TRY(graph_check_value(graph, value));
    REQUIRE(graph_storage_of(graph, value)->kind != STORAGE_GRADIENT,
            "value %u is a gradient, which the forward phase cannot use", value);
    return SM86T_OK;
}

static sm86t_status read_inputs(const sm86t_graph *graph, struct node *node,
                                const sm86t_value *inputs, uint32_t input_count,
                                uint32_t output_count)
{
    uint32_t most_inputs = contract_input_count(node->contract);
    uint32_t most_outputs = contract_output_count(node->contract);
    REQUIRE(inputs || !input_count, "inputs is NULL");
    REQUIRE(input_count <= most_inputs, "%u inputs were given, and it has %u", input_count,
            most_inputs);
    REQUIRE(output_count <= most_outputs, "%u outputs were asked for, and it has %u", output_count,
            most_outputs);
    for (uint32_t i = 0; i < most_outputs; i++) {
        if (node->contract->outputs[i].flags & OPERAND_UPDATED)
            return failure(SM86T_ERROR_UNSUPPORTED,
                           "it updates %s in place, which a graph leaves to its store",
                           node->contract->outputs[i].name);
    }
    for (uint32_t i = 0; i < input_count; i++) {
        if (inputs[i])
            TRY(check_forward_value(graph, inputs[i]));
        node->inputs[i] = inputs[i];
    }
    return SM86T_OK;
}

sm86t_status graph_record_dense_copy(sm86t_graph *graph, sm86t_value *value)
{
    struct node node = {.attributes.size = sizeof node.attributes, .inputs = {*value}};
    TRY(contract_find(&node.contract, "copy"));
    TRY(graph_complete_outputs(graph, &node));
    *value = node.outputs[0];
    return graph_add_node(graph, &node);
}

/* A slice whose strides the op does not take is copied for it. */
static sm86t_status suit_layouts(sm86t_graph *graph, struct node *node)
{
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        const struct value *value = &graph->values[node->inputs[i]];
        if (!value_is_float(value) || value_is_dense(value))
            continue;
        struct operand operand;
        sm86t_tensor tensor = value_tensor(value);
        TRY(operand_read(&operand, &tensor, node->contract->inputs[i].name));
        if (!operand_has_layout(&operand, node->contract->inputs[i].layout))
            TRY(graph_record_dense_copy(graph, &node->inputs[i]));
    }
    return SM86T_OK;
}

/* A fused op with no gradient rule is differentiated by its parts, which are then joined again. */
static sm86t_status add_op(sm86t_graph *graph, struct node *node)
{
    const struct op_contract *contract = node->contract;
    TRY(suit_layouts(graph, node));
    TRY(graph_give_random(graph, node));
    graph_give_salt(graph, node);
    TRY(graph_complete_outputs(graph, node));
    if (parts_count(contract) && !contract->backward && !contract->is_backward)
        return parts_record(graph, node);
    return graph_add_node(graph, node);
}

sm86t_status sm86t_graph_op(sm86t_graph *graph, sm86t_value *outputs, uint32_t output_count,
                            const char *contract, const sm86t_value *inputs, uint32_t input_count,
                            const sm86t_attributes *attributes)
{
    TRY(graph_check_recording(graph));
    REQUIRE(outputs || !output_count, "outputs is NULL");
    struct node node = {0};
    TRY(contract_find(&node.contract, contract));
    TRY(SIZED_READ(node.attributes, attributes));
    sm86t_status status = read_inputs(graph, &node, inputs, input_count, output_count);
    if (status != SM86T_OK)
        return failure_within(status, "%s", contract);

    struct graph_mark mark = graph_mark(graph);
    status = add_op(graph, &node);
    if (status != SM86T_OK) {
        graph_rewind(graph, mark);
        return status;
    }
    for (uint32_t i = 0; i < output_count; i++)
        outputs[i] = node.outputs[i];
    return SM86T_OK;
}

sm86t_status sm86t_graph_keep(sm86t_graph *graph, sm86t_value value)
{
    TRY(graph_check_recording(graph));
    TRY(graph_check_value(graph, value));
    graph_storage_of(graph, value)->kept = true;
    return SM86T_OK;
}

static sm86t_status check_scalar(const sm86t_graph *graph, sm86t_value value, sm86t_dtype dtype,
                                 const char *what)
{
    TRY(check_forward_value(graph, value));
    const struct value *scalar = &graph->values[value];
    REQUIRE(scalar->dtype == dtype && value_elements(scalar) == 1,
            "the loss's %s is %s %s, and must be an %s scalar", what,
            sm86t_dtype_name(scalar->dtype), shape_text(scalar->shape, scalar->rank).text,
            sm86t_dtype_name(dtype));
    return SM86T_OK;
}

sm86t_status sm86t_graph_loss(sm86t_graph *graph, sm86t_value sum, sm86t_value count)
{
    TRY(graph_check_recording(graph));
    REQUIRE(!graph->loss_sum, "the graph already has a loss: add the two to make one");
    TRY(check_scalar(graph, sum, SM86T_F32, "sum"));
    if (count) {
        TRY(check_scalar(graph, count, SM86T_I64, "count"));
        graph_storage_of(graph, count)->kept = true;
    }
    graph_storage_of(graph, sum)->kept = true;
    graph->loss_sum = sum;
    graph->loss_count = count;
    return SM86T_OK;
}

static sm86t_status check_differentiable(const sm86t_graph *graph, const sm86t_value *out,
                                         sm86t_value value)
{
    TRY(graph_check_recording(graph));
    TRY(check_forward_value(graph, value));
    REQUIRE(out, "out is NULL");
    REQUIRE(value_is_float(&graph->values[value]), "value %u is %s, and only floats have gradients",
            value, sm86t_dtype_name(graph->values[value].dtype));
    return SM86T_OK;
}

static sm86t_status add_gradient(sm86t_graph *graph, struct gradient_pairs *list, sm86t_value *out,
                                 sm86t_value value, enum storage_kind kind)
{
    if (!MEMORY_RESERVE(list->pairs, list->capacity, list->count + 1))
        return failure_out_of_memory();
    TRY(graph_add_storage(graph, out, kind, 0, graph->values[value]));
    graph_storage_of(graph, *out)->kept = true;
    graph_storage_of(graph, value)->has_gradient_use = true;
    list->pairs[list->count++] = (struct gradient_pair){value, *out};
    return SM86T_OK;
}

sm86t_status sm86t_graph_seed(sm86t_graph *graph, sm86t_value *out, sm86t_value value)
{
    TRY(check_differentiable(graph, out, value));
    return add_gradient(graph, &graph->seeds, out, value, STORAGE_INPUT);
}

sm86t_status sm86t_graph_gradient(sm86t_graph *graph, sm86t_value *out, sm86t_value value)
{
    TRY(check_differentiable(graph, out, value));
    REQUIRE(graph_storage_of(graph, value)->kind != STORAGE_PARAMETER,
            "value %u is a parameter, whose gradient is read from the store", value);
    return add_gradient(graph, &graph->wanted, out, value, STORAGE_GRADIENT);
}
