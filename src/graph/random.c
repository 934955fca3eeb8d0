/* A graph's random state: a copy of the store's, which holds still from one forward phase to the
 * next, so that the backward phase makes the same draws again. */
#include "ops/random/random.h"
#include "graph/graph.h"

_Static_assert(offsetof(struct store_scalars, draws) - offsetof(struct store_scalars, seed) ==
                   RANDOM_COUNTER * sizeof(int64_t),
               "the store's seed and draws are a `random` operand");

static sm86t_status record_copy(sm86t_graph *graph, struct node *node)
{
    struct value like = {.dtype = SM86T_I64, .rank = 1, .shape = {RANDOM_STATE_ELEMENTS}};
    TRY(graph_add_storage(graph, &node->inputs[NEXT_RANDOM_STATE], STORAGE_STORE_SCALAR,
                          offsetof(struct store_scalars, seed), like));
    node->outputs[NEXT_RANDOM_NEXT] = node->inputs[NEXT_RANDOM_STATE];
    TRY(graph_complete_outputs(graph, node));
    graph_storage_of(graph, node->outputs[NEXT_RANDOM_RANDOM])->kept = true;
    return graph_add_node(graph, node);
}

static sm86t_value find_copy(const sm86t_graph *graph, const struct op_contract *contract)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        if (node->contract == contract &&
            storage_is_in_store(graph_storage_of(graph, node->outputs[NEXT_RANDOM_NEXT])))
            return node->outputs[NEXT_RANDOM_RANDOM];
    }
    return 0;
}

sm86t_status sm86t_graph_random(sm86t_graph *graph, sm86t_value *out)
{
    TRY(graph_check_recording(graph));
    REQUIRE(out, "out is NULL");
    struct node node = {.attributes = SM86T_INIT(sm86t_attributes)};
    TRY(contract_find(&node.contract, "next_random"));
    if (!find_copy(graph, node.contract)) {
        struct graph_mark mark = graph_mark(graph);
        sm86t_status status = record_copy(graph, &node);
        if (status != SM86T_OK) {
            graph_rewind(graph, mark);
            return status;
        }
    }
    *out = find_copy(graph, node.contract);
    return SM86T_OK;
}

static bool draws(const struct node *node)
{
    return (node->contract->attributes & ATTRIBUTE_SALT) &&
           contract_input_named(node->contract, "random") >= 0;
}

/* They count down from the greatest, away from the small ones that a caller would choose. */
void graph_give_salt(sm86t_graph *graph, struct node *node)
{
    if (!draws(node) || node->attributes.salt)
        return;
    while (graph->salted.nodes < graph->node_count)
        graph->salted.draws += draws(&graph->nodes[graph->salted.nodes++]);
    node->attributes.salt = UINT32_MAX - graph->salted.draws;
}

/* The index of its `random` input, or -1 if it is no dropout. */
static int dropout_state(const struct node *node)
{
    bool drops = node->contract && (node->contract->attributes & ATTRIBUTE_DROPOUT);
    return drops ? contract_input_named(node->contract, "random") : -1;
}

sm86t_status graph_give_random(sm86t_graph *graph, struct node *node)
{
    int input = dropout_state(node);
    if (input < 0 || node->inputs[input] || node->attributes.dropout == 0)
        return SM86T_OK;
    return sm86t_graph_random(graph, &node->inputs[input]);
}

/* With nothing left to draw, the store's state stays still, so that evaluating leaves training as
 * it would have been. */
static void remove_unread_copy(sm86t_graph *graph, uint32_t storage)
{
    struct node *maker = NULL;
    for (struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node_output_in(graph, node, storage) == NEXT_RANDOM_RANDOM)
            maker = node;
        else if (node_touches(graph, node, storage))
            return;
    }
    if (maker && storage_is_in_store(graph_storage_of(graph, maker->outputs[NEXT_RANDOM_NEXT])))
        *maker = (struct node){0};
}

void graph_switch_off_dropout(sm86t_graph *graph)
{
    if (graph_has_backward(graph) && !(graph->flags & SM86T_GRAPH_EVALUATION))
        return;
    for (struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        int input = dropout_state(node);
        if (input < 0 || !node->inputs[input])
            continue;
        uint32_t storage = graph->values[node->inputs[input]].storage;
        node->inputs[input] = 0;
        remove_unread_copy(graph, storage);
    }
    graph_remove_empty_nodes(graph);
}
