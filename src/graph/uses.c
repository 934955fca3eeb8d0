/* Which nodes read and write each storage, so that a pass need not search the whole graph. */
#include "base/memory.h"
#include "graph/graph.h"

static sm86t_status link_use(sm86t_graph *graph, uint32_t *first, size_t node)
{
    if (!MEMORY_RESERVE(graph->uses, graph->use_capacity, graph->use_count + 1))
        return failure_out_of_memory();
    graph->uses[graph->use_count] = (struct use){(uint32_t)node, *first};
    *first = (uint32_t)graph->use_count++;
    return SM86T_OK;
}

sm86t_status graph_list_uses_of(sm86t_graph *graph, size_t index)
{
    const struct node *node = &graph->nodes[index];
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        if (node_read(node, i))
            TRY(link_use(graph, &graph_storage_of(graph, node->inputs[i])->first_use[READS],
                         index));
    }
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        if (node->outputs[i])
            TRY(link_use(graph, &graph_storage_of(graph, node->outputs[i])->first_use[WRITES],
                         index));
    }
    return SM86T_OK;
}

sm86t_status graph_list_uses(sm86t_graph *graph)
{
    graph->use_count = 1;
    for (size_t i = 0; i < graph->storage_count; i++) {
        graph->storages[i].first_use[READS] = 0;
        graph->storages[i].first_use[WRITES] = 0;
    }
    for (size_t i = 0; i < graph->node_count; i++)
        TRY(graph_list_uses_of(graph, i));
    return SM86T_OK;
}

void graph_forget_uses(sm86t_graph *graph)
{
    memory_free(graph->uses);
    graph->uses = NULL;
    graph->use_capacity = 0;
}

struct users graph_users(const sm86t_graph *graph, uint32_t storage)
{
    const uint32_t *first = graph->storages[storage].first_use;
    return (struct users){graph, storage, {first[READS], first[WRITES]}};
}

struct users graph_writers(const sm86t_graph *graph, uint32_t storage)
{
    return (struct users){graph, storage, {[WRITES] = graph->storages[storage].first_use[WRITES]}};
}

/* A node that was removed or replaced is still in its old lists, and is passed over here. */
bool users_next(struct users *users)
{
    const sm86t_graph *graph = users->graph;
    for (int kind = 0; kind < USE_KINDS; kind++) {
        while (users->next[kind]) {
            const struct use *use = &graph->uses[users->next[kind]];
            const struct node *node = &graph->nodes[use->node];
            users->next[kind] = use->next;
            users->node = use->node;
            if (kind == WRITES ? node_output_in(graph, node, users->storage) >= 0
                               : node_touches(graph, node, users->storage))
                return true;
        }
    }
    return false;
}

static bool is_written_elsewhere(const sm86t_graph *graph, sm86t_value value, size_t node,
                                 size_t from)
{
    for (struct users writers = graph_writers(graph, graph->values[value].storage);
         users_next(&writers);) {
        if (writers.node != node && writers.node >= from)
            return true;
    }
    return false;
}

bool graph_can_repeat(const sm86t_graph *graph, size_t node)
{
    const struct node *repeated = &graph->nodes[node];
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        sm86t_value output = repeated->outputs[i];
        if (output && (graph_storage_of(graph, output)->kind != STORAGE_COMPUTED ||
                       is_written_elsewhere(graph, output, node, 0)))
            return false;
    }
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        if (is_written_elsewhere(graph, node_read(repeated, i), node, node))
            return false;
    }
    return !repeated->accumulate;
}
