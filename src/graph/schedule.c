/* From nodes to steps: whatever leads to no kept value and nothing in the store is dropped. */
#include "base/memory.h"
#include "graph/graph.h"

#include <string.h>

sm86t_value node_read(const struct node *node, int input)
{
    bool is_read = node->contract && !(node->contract->inputs[input].flags & OPERAND_SHAPE_ONLY);
    return is_read ? node->inputs[input] : 0;
}

/* Drops the optional outputs that nothing needs. False if none is needed at all. */
static bool trim(const sm86t_graph *graph, struct node *node, const bool *needed)
{
    bool is_needed = false;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        if (needed[graph->values[node->outputs[i]].storage]) {
            is_needed = true;
        } else if (node->contract && (node->contract->outputs[i].flags & OPERAND_OPTIONAL)) {
            node->outputs[i] = 0;
            node->accumulate &= ~(1U << i);
        }
    }
    return is_needed;
}

sm86t_status graph_schedule(sm86t_graph *graph, size_t forward_nodes)
{
    struct schedule *schedule = &graph->schedule;
    bool *needed = MEMORY_NEW(bool, graph->storage_count);
    schedule->steps = MEMORY_NEW(struct step, graph->node_count);
    if (!needed || !schedule->steps) {
        memory_free(needed);
        return failure_out_of_memory();
    }
    for (size_t i = 1; i < graph->storage_count; i++)
        needed[i] = graph->storages[i].kept || storage_is_in_store(&graph->storages[i]);

    /* Found from the last, so they fill the list from its end. */
    size_t first = graph->node_count;
    for (size_t i = graph->node_count; i-- > 0;) {
        struct node node = graph->nodes[i];
        if (!trim(graph, &node, needed))
            continue;
        for (int input = 0; input < OP_MAX_INPUTS; input++) {
            if (node_read(&node, input))
                needed[graph->values[node.inputs[input]].storage] = true;
        }
        schedule->steps[--first].node = node;
        schedule->forward_count += i < forward_nodes;
    }
    schedule->count = graph->node_count - first;
    memmove(schedule->steps, schedule->steps + first, schedule->count * sizeof *schedule->steps);
    memory_free(needed);
    return SM86T_OK;
}
