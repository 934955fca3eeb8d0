/* Dropping the nodes and outputs that lead to no kept value and to nothing in the store. */
#include "base/memory.h"
#include "graph/graph.h"

/* Drops the optional outputs that nothing needs. False if none is needed at all. */
static bool trim(const sm86t_graph *graph, struct node *node, const bool *needed)
{
    bool is_needed = false;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        if (needed[graph->values[node->outputs[i]].storage])
            is_needed = true;
        else if (node->contract->outputs[i].flags & OPERAND_OPTIONAL)
            node_drop_output(node, i);
    }
    return is_needed;
}

sm86t_status graph_prune(sm86t_graph *graph)
{
    bool *needed = MEMORY_NEW(bool, graph->storage_count);
    if (!needed)
        return failure_out_of_memory();
    for (size_t i = 1; i < graph->storage_count; i++)
        needed[i] = graph->storages[i].kept || storage_is_in_store(&graph->storages[i]);
    for (size_t i = graph->node_count; i-- > 0;) {
        struct node *node = &graph->nodes[i];
        if (!trim(graph, node, needed))
            *node = (struct node){0};
        for (int output = 0; output < OP_MAX_OUTPUTS; output++) {
            if (node->accumulate >> output & 1) /* which reads it */
                needed[graph->values[node->outputs[output]].storage] = true;
        }
        for (int input = 0; input < OP_MAX_INPUTS; input++) {
            if (node_read(node, input))
                needed[graph->values[node->inputs[input]].storage] = true;
        }
    }
    memory_free(needed);
    graph_remove_empty_nodes(graph);
    return SM86T_OK;
}
