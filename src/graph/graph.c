/* A graph's life, and the lists that hold what it records. */
#include "graph/graph.h"

#include "base/memory.h"
#include "ops/operand.h"

sm86t_status sm86t_graph_create(sm86t_graph **out, sm86t_store *store)
{
    REQUIRE(out, "out is NULL");
    *out = NULL;
    REQUIRE(store, "store is NULL");
    sm86t_graph *graph = MEMORY_NEW(sm86t_graph, 1);
    if (!graph)
        return failure_out_of_memory();
    graph->store = store_retain(store);
    if (!MEMORY_RESERVE(graph->storages, graph->storage_capacity, 1) ||
        !MEMORY_RESERVE(graph->values, graph->value_capacity, 1)) {
        sm86t_graph_free(graph);
        return failure_out_of_memory();
    }
    graph->storage_count = 1;
    graph->value_count = 1;
    *out = graph;
    return SM86T_OK;
}

void sm86t_graph_free(sm86t_graph *graph)
{
    if (!graph)
        return;
    if (!(graph->flags & SM86T_GRAPH_OWN_ARENA))
        store_release(graph->store, graph->arena);
    graph_free_schedule(graph);
    memory_free(graph->fusions);
    graph_rewind(graph, (struct graph_mark){0});
    memory_free(graph->storages);
    memory_free(graph->values);
    memory_free(graph->nodes);
    memory_free(graph->parameters);
    memory_free(graph->seeds.pairs);
    memory_free(graph->wanted.pairs);
    sm86t_store_free(graph->store);
    memory_free(graph);
}

struct graph_mark graph_mark(const sm86t_graph *graph)
{
    return (struct graph_mark){graph->storage_count, graph->value_count, graph->node_count};
}

void graph_rewind(sm86t_graph *graph, struct graph_mark mark)
{
    while (graph->storage_count > mark.storages)
        memory_free(graph->storages[--graph->storage_count].host_copy);
    graph->value_count = mark.values;
    graph->node_count = mark.nodes;
    if (graph->salted.nodes > mark.nodes) {
        graph->salted.nodes = 0;
        graph->salted.draws = 0;
    }
}

sm86t_status graph_add_value(sm86t_graph *graph, sm86t_value *out, struct value value)
{
    if (!MEMORY_RESERVE(graph->values, graph->value_capacity, graph->value_count + 1))
        return failure_out_of_memory();
    graph->values[graph->value_count] = value;
    *out = (sm86t_value)graph->value_count++;
    return SM86T_OK;
}

sm86t_status graph_add_node(sm86t_graph *graph, const struct node *node)
{
    if (!MEMORY_RESERVE(graph->nodes, graph->node_capacity, graph->node_count + 1))
        return failure_out_of_memory();
    graph->nodes[graph->node_count] = *node;
    graph->nodes[graph->node_count++].attributes.size = sizeof node->attributes;
    return SM86T_OK;
}

sm86t_status graph_add_storage(sm86t_graph *graph, sm86t_value *out, enum storage_kind kind,
                               size_t source, struct value like)
{
    if (!MEMORY_RESERVE(graph->storages, graph->storage_capacity, graph->storage_count + 1))
        return failure_out_of_memory();
    like.storage = (uint32_t)graph->storage_count;
    like.offset = 0;
    shape_dense_strides(like.strides, like.shape, like.rank);
    TRY(graph_add_value(graph, out, like));
    graph->storages[graph->storage_count++] = (struct storage){kind, *out, source};
    return SM86T_OK;
}

sm86t_status graph_add_constant(sm86t_graph *graph, sm86t_value *out, struct value like,
                                const void *host)
{
    void *copy = memory_duplicate(host, value_bytes(&like));
    sm86t_status status =
        copy ? graph_add_storage(graph, out, STORAGE_CONSTANT, 0, like) : failure_out_of_memory();
    if (status == SM86T_OK)
        graph_storage_of(graph, *out)->host_copy = copy;
    else
        memory_free(copy);
    return status;
}

sm86t_status graph_check_value(const sm86t_graph *graph, sm86t_value value)
{
    REQUIRE(graph, "graph is NULL");
    size_t count = graph->compiled ? graph->recorded_values : graph->value_count;
    REQUIRE(value > 0 && value < count, "%u is not a value of this graph", value);
    return SM86T_OK;
}

sm86t_status graph_check_recording(const sm86t_graph *graph)
{
    REQUIRE(graph, "graph is NULL");
    REQUIRE(!graph->compiled, "the graph is compiled, so nothing more can be recorded");
    return SM86T_OK;
}

sm86t_status graph_check_compiled(const sm86t_graph *graph)
{
    REQUIRE(graph, "graph is NULL");
    REQUIRE(graph->compiled, "the graph has not been compiled");
    return SM86T_OK;
}
