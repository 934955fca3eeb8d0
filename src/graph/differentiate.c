/* Reverse-mode differentiation: walks the recorded ops backwards, and records their backward ops.
 */
#include "base/memory.h"
#include "graph/gradients.h"
#include "ops/elementwise/elementwise.h"

#include <string.h>

static void mark_needed(struct gradients *gradients)
{
    const sm86t_graph *graph = gradients->graph;
    for (size_t i = 1; i < gradients->count; i++) {
        const struct storage *storage = &graph->storages[i];
        gradients->needed[i] = storage->kind == STORAGE_PARAMETER &&
                               !store_is_frozen(&graph->store->parameters[storage->source]);
    }
    for (size_t i = 0; i < graph->wanted.count; i++)
        gradients->needed[graph->values[graph->wanted.pairs[i].value].storage] = true;

    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        bool needed = false;
        for (int input = 0; input < OP_MAX_INPUTS; input++)
            needed |= gradient_is_needed(gradients, node->inputs[input]);
        for (int output = 0; needed && output < OP_MAX_OUTPUTS; output++) {
            const struct value *value = &graph->values[node->outputs[output]];
            gradients->needed[value->storage] |= value_is_float(value);
        }
    }
}

/* Tells the store the loss and the count that its gradients stand for. */
static sm86t_status record_tally(sm86t_graph *graph)
{
    struct node node = {
        .inputs = {graph->loss_sum, graph->loss_count},
        .accumulate = graph->flags & SM86T_GRAPH_ACCUMULATE ? 1U << 0 | 1U << 1 : 0,
    };
    TRY(contract_find(&node.contract, "tally"));
    TRY(graph_add_storage(graph, &node.outputs[0], STORAGE_STORE_SCALAR,
                          offsetof(struct store_scalars, loss_sum),
                          (struct value){.dtype = SM86T_F32}));
    TRY(graph_add_storage(graph, &node.outputs[1], STORAGE_STORE_SCALAR,
                          offsetof(struct store_scalars, count),
                          (struct value){.dtype = SM86T_I64}));
    return graph_add_node(graph, &node);
}

static sm86t_status seed(struct gradients *gradients)
{
    sm86t_graph *graph = gradients->graph;
    if (graph->loss_sum) {
        sm86t_value one;
        TRY(graph_add_constant(graph, &one, graph->values[graph->loss_sum], &(float){1}));
        TRY(gradient_add(gradients, graph->loss_sum, one));
    }
    for (size_t i = 0; i < graph->seeds.count; i++)
        TRY(gradient_add(gradients, graph->seeds.pairs[i].value, graph->seeds.pairs[i].gradient));
    return SM86T_OK;
}

/* The index of the rule named "d_" and then `name`, or -1. */
static int gradient_rule(const struct operand_rule *rules, int count, const char *name)
{
    for (int i = 0; i < count; i++) {
        const char *owner = contract_differentiated_name(rules[i].name);
        if (owner && strcmp(owner, name) == 0)
            return i;
    }
    return -1;
}

static sm86t_status refuse_no_rule(const struct node *node, const char *side, const char *name)
{
    return failure(SM86T_ERROR_UNSUPPORTED,
                   "%s is on the path to the loss, but has no gradient rule for its %s %s",
                   node->contract->name, side, name);
}

/* The backward op reads the forward op's operands, and the gradients of its outputs. */
static sm86t_status connect_inputs(struct gradients *gradients, const struct node *node,
                                   struct node *backward)
{
    const struct op_contract *forward = node->contract;
    int count = backward->contract ? contract_input_count(backward->contract) : 0;
    const struct operand_rule *rules = backward->contract ? backward->contract->inputs : NULL;
    for (int i = 0; i < count; i++) {
        int input = contract_input_named(forward, rules[i].name);
        int output = contract_output_named(forward, rules[i].name);
        if (input >= 0 || output >= 0)
            backward->inputs[i] = input >= 0 ? node->inputs[input] : node->outputs[output];
    }
    /* ReLU's output says as much as its input, and the next op mostly saves it anyway. */
    if (forward->activation == SM86T_ACTIVATION_RELU)
        backward->inputs[contract_input_named(backward->contract, "x")] = node->outputs[0];
    for (int i = 0; i < contract_output_count(forward); i++) {
        if (!gradient_exists(gradients, node->outputs[i]))
            continue;
        int slot = gradient_rule(rules, count, forward->outputs[i].name);
        if (slot < 0)
            return refuse_no_rule(node, "output", forward->outputs[i].name);
        TRY(gradient_of(gradients, &backward->inputs[slot], node->outputs[i]));
    }
    return SM86T_OK;
}

/* An op cannot write one gradient twice, nor an FP32 one where it must match bf16 operands. An
 * application's own op only overwrites. */
static bool needs_detour(const sm86t_graph *graph, const struct node *node, int input,
                         const struct operand_rule *rule)
{
    const struct value *value = &graph->values[node->inputs[input]];
    if (node->contract->custom)
        return true;
    for (int earlier = 0; earlier < input; earlier++) {
        if (graph->values[node->inputs[earlier]].storage == value->storage)
            return true;
    }
    return (rule->flags & OPERAND_SAME_TYPE) && value->dtype != SM86T_F32 &&
           graph->storages[value->storage].kind == STORAGE_PARAMETER;
}

/* What the backward op writes for an input: for one that was broadcast, the terms of a sum. */
static struct value gradient_like(const sm86t_graph *graph, const struct node *node, int input)
{
    const struct value *value = &graph->values[node->inputs[input]];
    const struct value *result = &graph->values[node->outputs[0]];
    if (node->contract->shape_rule != elementwise_shape_rule)
        return *value;
    return value_like(value->dtype == result->dtype ? value->dtype : SM86T_F32, result->shape,
                      result->rank);
}

static sm86t_status record_backward(struct gradients *gradients, const struct node *node,
                                    struct node *backward)
{
    sm86t_graph *graph = gradients->graph;
    const struct operand_rule *rules = backward->contract->outputs;
    sm86t_value detours[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        if (!gradient_is_needed(gradients, node->inputs[i]))
            continue;
        const char *name = node->contract->inputs[i].name;
        int slot = gradient_rule(rules, contract_output_count(backward->contract), name);
        if (slot < 0)
            return refuse_no_rule(node, "input", name);
        bool accumulate = false;
        struct value like = gradient_like(graph, node, i);
        if (!values_have_one_shape(&like, &graph->values[node->inputs[i]]) ||
            needs_detour(graph, node, i, &rules[slot])) {
            TRY(graph_add_storage(graph, &detours[i], STORAGE_COMPUTED, 0, like));
            backward->outputs[slot] = detours[i];
        } else {
            TRY(gradient_target(gradients, &backward->outputs[slot], &accumulate, node->inputs[i]));
        }
        backward->accumulate |= (uint32_t)accumulate << slot;
    }
    TRY(graph_add_node(graph, backward));
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        if (detours[i])
            TRY(gradient_add(gradients, node->inputs[i], detours[i]));
    }
    return SM86T_OK;
}

static sm86t_status differentiate_node(struct gradients *gradients, const struct node *node)
{
    bool is_reached = false;
    bool leads_on = false;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        is_reached |= gradient_exists(gradients, node->outputs[i]);
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        leads_on |= gradient_is_needed(gradients, node->inputs[i]);
    if (!is_reached || !leads_on)
        return SM86T_OK;

    struct node backward = {.contract = node->contract->backward, .attributes = node->attributes};
    TRY(connect_inputs(gradients, node, &backward));
    if (!node->contract->passes_gradient)
        return record_backward(gradients, node, &backward);
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        TRY(gradient_add(gradients, node->inputs[i], backward.inputs[0]));
    return SM86T_OK;
}

/* A storage's gradient is complete: hands it to the caller wherever it was asked for. */
static sm86t_status deliver(struct gradients *gradients, uint32_t storage)
{
    sm86t_graph *graph = gradients->graph;
    for (size_t i = 0; i < graph->wanted.count; i++) {
        struct gradient_pair wanted = graph->wanted.pairs[i];
        if (graph->values[wanted.value].storage != storage)
            continue;
        if (!gradient_exists(gradients, wanted.value)) {
            TRY(gradient_record_clear(graph, wanted.gradient));
            continue;
        }
        sm86t_value gradient;
        TRY(gradient_of(gradients, &gradient, wanted.value));
        TRY(gradient_record_copy(graph, wanted.gradient, gradient, false));
    }
    return SM86T_OK;
}

/* Otherwise the update would use whatever another graph left there. */
static sm86t_status clear_unreached_parameters(struct gradients *gradients)
{
    sm86t_graph *graph = gradients->graph;
    for (size_t index = 0; index < graph->store->count; index++) {
        const struct store_parameter *parameter = &graph->store->parameters[index];
        if (parameter->owner != index || store_is_frozen(parameter) ||
            gradient_exists(gradients, graph_value_of_parameter(graph, index)))
            continue;
        sm86t_value gradient;
        struct value flat = {.dtype = SM86T_F32, .rank = 1, .shape = {parameter->elements}};
        TRY(graph_add_storage(graph, &gradient, STORAGE_PARAMETER_GRADIENT, index, flat));
        TRY(gradient_record_clear(graph, gradient));
    }
    return SM86T_OK;
}

static sm86t_status walk(struct gradients *gradients)
{
    sm86t_graph *graph = gradients->graph;
    size_t forward_nodes = graph->node_count;
    mark_needed(gradients);
    TRY(seed(gradients));
    for (size_t i = forward_nodes; i-- > 0;) {
        struct node node = graph->nodes[i]; /* a copy, since the list grows */
        TRY(differentiate_node(gradients, &node));
        for (int output = 0; output < contract_output_count(node.contract); output++) {
            TRY(deliver(gradients, graph->values[node.outputs[output]].storage));
            gradient_release(gradients, node.outputs[output]);
        }
    }
    for (uint32_t storage = 1; storage < gradients->count; storage++) {
        if (graph->storages[storage].kind != STORAGE_COMPUTED)
            TRY(deliver(gradients, storage));
    }
    if (graph->loss_sum) /* last, since a backward op may be what gives the loss */
        TRY(record_tally(graph));
    if (!(graph->flags & SM86T_GRAPH_ACCUMULATE))
        TRY(clear_unreached_parameters(gradients));
    for (size_t i = forward_nodes; i < graph->node_count; i++)
        graph->nodes[i].in_backward = true;
    return SM86T_OK;
}

sm86t_status graph_differentiate(sm86t_graph *graph)
{
    if (!graph_has_backward(graph)) {
        REQUIRE(!graph->wanted.count,
                "a gradient was asked for, but the graph has no loss or seed");
        return SM86T_OK;
    }
    struct gradients gradients = {
        .graph = graph,
        .count = graph->storage_count,
        .needed = MEMORY_NEW(bool, graph->storage_count),
        .holding = MEMORY_NEW(uint32_t, graph->storage_count),
    };
    sm86t_status status =
        gradients.needed && gradients.holding ? walk(&gradients) : failure_out_of_memory();
    memory_free(gradients.needed);
    memory_free(gradients.holding);
    return status;
}
