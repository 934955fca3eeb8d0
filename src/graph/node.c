/* What a node reads and writes, and checking it as an op. */
#include "graph/graph.h"

sm86t_value node_read(const struct node *node, int input)
{
    bool is_read = node->contract && !(node->contract->inputs[input].flags & OPERAND_SHAPE_ONLY);
    return is_read ? node->inputs[input] : 0;
}

int node_output_in(const sm86t_graph *graph, const struct node *node, uint32_t storage)
{
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        if (graph->values[node->outputs[i]].storage == storage)
            return i;
    }
    return -1;
}

bool node_touches(const sm86t_graph *graph, const struct node *node, uint32_t storage)
{
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        if (graph->values[node_read(node, i)].storage == storage)
            return true;
    }
    return node_output_in(graph, node, storage) >= 0;
}

bool nodes_conflict(const sm86t_graph *graph, const struct node *a, const struct node *b)
{
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        if ((a->outputs[i] && node_touches(graph, b, graph->values[a->outputs[i]].storage)) ||
            (b->outputs[i] && node_touches(graph, a, graph->values[b->outputs[i]].storage)))
            return true;
    }
    return false;
}

void node_drop_output(struct node *node, int output)
{
    node->outputs[output] = 0;
    node->accumulate &= ~(1U << output);
}

void graph_remove_empty_nodes(sm86t_graph *graph)
{
    size_t count = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        if (graph->nodes[i].contract)
            graph->nodes[count++] = graph->nodes[i];
    }
    graph->node_count = count;
}

static void list_tensors(const sm86t_graph *graph, const sm86t_value *values, uint32_t count,
                         sm86t_tensor *tensors, const sm86t_tensor **list)
{
    for (uint32_t i = 0; i < count; i++) {
        tensors[i] = value_tensor(&graph->values[values[i]]);
        list[i] = values[i] ? &tensors[i] : NULL;
    }
}

sm86t_status graph_check_node(const sm86t_graph *graph, const struct node *node, bool infer,
                              const sm86t_policy *policy, struct op_request *out)
{
    sm86t_tensor inputs[OP_MAX_INPUTS];
    sm86t_tensor outputs[OP_MAX_OUTPUTS];
    const sm86t_tensor *input_list[OP_MAX_INPUTS];
    const sm86t_tensor *output_list[OP_MAX_OUTPUTS];
    sm86t_op op = {
        .size = sizeof op,
        .accumulate = node->accumulate,
        .contract = node->contract->name,
        .input_count = contract_input_count(node->contract),
        .output_count = contract_output_count(node->contract),
        .inputs = input_list,
        .outputs = infer ? NULL : output_list,
        .attributes = &node->attributes,
        .policy = policy,
    };
    list_tensors(graph, node->inputs, op.input_count, inputs, input_list);
    list_tensors(graph, node->outputs, op.output_count, outputs, output_list);
    return op_check_as(out, node->contract, &op, NULL);
}

sm86t_status graph_complete_outputs(sm86t_graph *graph, struct node *node)
{
    struct op_request request;
    TRY(graph_check_node(graph, node, true, NULL, &request));
    for (uint32_t i = 0; i < request.output_count; i++) {
        const struct operand *output = &request.problem.outputs[i];
        if (!node->outputs[i])
            TRY(graph_add_storage(graph, &node->outputs[i], STORAGE_COMPUTED, 0,
                                  value_like(output->dtype, output->shape, output->rank)));
    }
    return SM86T_OK;
}
