#include "graph/gradients.h"

/* The same elements at a higher rank, as broadcasting sees them. */
static struct value raised(struct value value, int rank)
{
    for (int axis = rank - 1, own = value.rank - 1; axis >= 0; axis--, own--) {
        value.shape[axis] = own >= 0 ? value.shape[own] : 1;
        value.strides[axis] = own >= 0 ? value.strides[own] : 0;
    }
    value.rank = rank;
    return value;
}

sm86t_status gradient_record_copy(sm86t_graph *graph, sm86t_value to, sm86t_value from,
                                  bool accumulate)
{
    const struct value *source = &graph->values[from];
    struct value target = raised(graph->values[to], source->rank);
    struct node node = {.inputs = {from}, .accumulate = accumulate};
    for (int axis = 0; axis < target.rank; axis++) {
        if (target.shape[axis] != source->shape[axis])
            node.attributes.axes |= SM86T_AXIS(axis);
    }
    node.attributes.keep_axes = node.attributes.axes != 0;
    TRY(contract_find(&node.contract, node.attributes.axes ? "sum" : "copy"));
    TRY(graph_add_value(graph, &node.outputs[0], target));
    return graph_add_node(graph, &node);
}

sm86t_status gradient_record_clear(sm86t_graph *graph, sm86t_value value)
{
    struct node node = {0};
    struct value flat = graph->values[value];
    flat.shape[0] = value_elements(&flat);
    flat.strides[0] = 1;
    flat.rank = 1;
    TRY(contract_find(&node.contract, "clear"));
    TRY(graph_add_value(graph, &node.outputs[0], flat));
    node.inputs[0] = node.outputs[0];
    return graph_add_node(graph, &node);
}

static bool covers_storage(const sm86t_graph *graph, sm86t_value value)
{
    const struct value *whole = &graph->values[graph_storage_of(graph, value)->whole];
    return value_elements(&graph->values[value]) == value_elements(whole);
}

sm86t_status gradient_of(struct gradients *gradients, sm86t_value *out, sm86t_value value)
{
    sm86t_graph *graph = gradients->graph;
    struct value view = graph->values[value];
    view.storage = gradients->holding[view.storage];
    view.dtype = graph->values[graph->storages[view.storage].whole].dtype;
    return graph_add_value(graph, out, view);
}

static bool is_writable(const struct gradients *gradients, uint32_t storage)
{
    uint32_t gradient = gradients->holding[storage];
    if (gradient < gradients->count ||
        gradients->graph->storages[gradient].kind == STORAGE_CONSTANT)
        return false; /* it is a seed */
    return gradients->graph->storages[gradient].holders == 1;
}

static void hold(struct gradients *gradients, uint32_t storage, uint32_t gradient)
{
    struct storage *storages = gradients->graph->storages;
    storages[gradients->holding[storage]].holders--;
    storages[gradient].holders++;
    gradients->holding[storage] = gradient;
}

/* Gives the value's storage a gradient of its own, with whatever it had so far. */
static sm86t_status make_own(struct gradients *gradients, sm86t_value value, bool *accumulate)
{
    sm86t_graph *graph = gradients->graph;
    struct storage storage = *graph_storage_of(graph, value);
    struct value like = graph->values[storage.whole];
    bool in_store = storage.kind == STORAGE_PARAMETER;
    if (in_store)
        like.dtype = SM86T_F32;
    sm86t_value own;
    TRY(graph_add_storage(graph, &own, in_store ? STORAGE_PARAMETER_GRADIENT : STORAGE_COMPUTED,
                          storage.source, like));
    if (gradient_exists(gradients, value)) {
        sm86t_value shared;
        TRY(gradient_of(gradients, &shared, storage.whole));
        TRY(gradient_record_copy(graph, own, shared, false));
    } else if (!in_store || !(graph->flags & SM86T_GRAPH_ACCUMULATE)) {
        *accumulate = !covers_storage(graph, value);
        if (*accumulate)
            TRY(gradient_record_clear(graph, own));
    }
    hold(gradients, like.storage, graph->values[own].storage);
    return SM86T_OK;
}

sm86t_status gradient_target(struct gradients *gradients, sm86t_value *out, bool *accumulate,
                             sm86t_value value)
{
    *accumulate = true;
    if (!is_writable(gradients, gradients->graph->values[value].storage))
        TRY(make_own(gradients, value, accumulate));
    return gradient_of(gradients, out, value);
}

sm86t_status gradient_add(struct gradients *gradients, sm86t_value value, sm86t_value contribution)
{
    sm86t_graph *graph = gradients->graph;
    if (!gradient_is_needed(gradients, value))
        return SM86T_OK;
    bool can_share =
        !gradient_exists(gradients, value) &&
        graph_storage_of(graph, value)->kind != STORAGE_PARAMETER &&
        graph->values[value].dtype == graph->values[contribution].dtype &&
        value_elements(&graph->values[value]) == value_elements(&graph->values[contribution]) &&
        covers_storage(graph, value) && covers_storage(graph, contribution);
    if (can_share) {
        hold(gradients, graph->values[value].storage, graph->values[contribution].storage);
        return SM86T_OK;
    }
    sm86t_value target;
    bool accumulate;
    TRY(gradient_target(gradients, &target, &accumulate, value));
    return gradient_record_copy(graph, target, contribution, accumulate);
}

void gradient_release(struct gradients *gradients, sm86t_value value)
{
    hold(gradients, gradients->graph->values[value].storage, 0);
}
