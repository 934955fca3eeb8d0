/* A backward op that works its forward op out again can give that op's outputs too. A run of both
 * phases then skips the forward op, and puts off whatever depends on it until the backward one has
 * run. The forward phase keeps those nodes, for when it runs alone. */
#include "base/memory.h"
#include "graph/graph.h"

#include <string.h>

static bool backward_gives_outputs(const struct op_contract *contract)
{
    for (int i = 0; contract->backward && i < contract_output_count(contract); i++) {
        if (contract_output_named(contract->backward, contract->outputs[i].name) < 0)
            return false;
    }
    return contract->backward != NULL;
}

static bool stands_in_for(const sm86t_graph *graph, const struct node *backward,
                          const struct node *forward)
{
    const struct op_contract *contract = forward->contract;
    sm86t_attributes attributes = forward->attributes;
    if (backward->contract != contract->backward ||
        !attributes_copy(&attributes, &backward->attributes, contract->attributes,
                         contract->attributes))
        return false;
    for (int i = 0; i < contract_input_count(contract); i++) {
        int input = contract_input_named(backward->contract, contract->inputs[i].name);
        if (input < 0 || !values_are_same_view(&graph->values[forward->inputs[i]],
                                               &graph->values[backward->inputs[input]]))
            return false;
    }
    return true;
}

/* What the nodes that wait do to a storage. */
struct claim {
    bool is_touched, is_written;
};

static void add_claims(const sm86t_graph *graph, const struct node *node, struct claim *claims)
{
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        claims[graph->values[node_read(node, i)].storage].is_touched = true;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        claims[graph->values[node->outputs[i]].storage] = (struct claim){true, true};
    claims[0] = (struct claim){0};
}

static bool meets_claims(const sm86t_graph *graph, const struct node *node,
                         const struct claim *claims)
{
    bool meets = false;
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        meets |= claims[graph->values[node_read(node, i)].storage].is_written;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        meets |= claims[graph->values[node->outputs[i]].storage].is_touched;
    return meets;
}

/* Marks the forward nodes that must wait. False if one cannot: it would give something else when
 * run a second time, or the backward phase needs it too soon. */
static bool find_waiting(const sm86t_graph *graph, size_t forward, size_t backward, bool *waits,
                         struct claim *claims)
{
    waits[forward] = true;
    add_claims(graph, &graph->nodes[forward], claims);
    for (size_t i = forward + 1; i <= backward; i++) {
        const struct node *node = &graph->nodes[i];
        waits[i] = meets_claims(graph, node, claims);
        if (!waits[i])
            continue;
        if (node->in_backward || node->is_superseded || !graph_can_repeat(graph, i))
            return false;
        add_claims(graph, node, claims);
    }
    return true;
}

static sm86t_status take_over(sm86t_graph *graph, size_t forward, size_t backward,
                              const bool *waits)
{
    const struct node *old = &graph->nodes[forward];
    struct node *heir = &graph->nodes[backward];
    for (int i = 0; i < contract_output_count(old->contract); i++) {
        int output = contract_output_named(heir->contract, old->contract->outputs[i].name);
        heir->outputs[output] = old->outputs[i];
    }
    size_t place = backward + 1;
    for (size_t i = forward; i < backward; i++) {
        struct node copy = graph->nodes[i];
        graph->nodes[i].is_superseded |= waits[i];
        if (!waits[i] || i == forward)
            continue;
        copy.in_backward = true;
        copy.fusion = 0;
        TRY(graph_add_node(graph, &copy));
        memmove(&graph->nodes[place + 1], &graph->nodes[place],
                (graph->node_count - 1 - place) * sizeof copy);
        graph->nodes[place++] = copy;
    }
    return graph_list_uses(graph);
}

/* The first node that can stand in for this one, or the node count. It has the same inputs. */
static size_t find_heir(const sm86t_graph *graph, const struct node *forward)
{
    size_t heir = graph->node_count;
    for (struct users users = graph_users(graph, graph->values[forward->inputs[0]].storage);
         users_next(&users);) {
        const struct node *node = &graph->nodes[users.node];
        if (users.node < heir && node->in_backward && stands_in_for(graph, node, forward))
            heir = users.node;
    }
    return heir;
}

static sm86t_status supersede(sm86t_graph *graph, size_t forward)
{
    size_t backward = find_heir(graph, &graph->nodes[forward]);
    if (backward == graph->node_count)
        return SM86T_OK;
    bool *waits = MEMORY_NEW(bool, backward + 1);
    struct claim *claims = MEMORY_NEW(struct claim, graph->storage_count);
    sm86t_status status = waits && claims ? SM86T_OK : failure_out_of_memory();
    if (status == SM86T_OK && find_waiting(graph, forward, backward, waits, claims))
        status = take_over(graph, forward, backward, waits);
    memory_free(waits);
    memory_free(claims);
    return status;
}

sm86t_status graph_supersede(sm86t_graph *graph)
{
    TRY(graph_list_uses(graph));
    for (size_t i = 0; i < graph->node_count && !graph->nodes[i].in_backward; i++) {
        const struct node *node = &graph->nodes[i];
        if (backward_gives_outputs(node->contract) && !node->is_superseded)
            TRY(supersede(graph, i));
    }
    return SM86T_OK;
}
