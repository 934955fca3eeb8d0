/* Fusion: finds the parts of each fused op in the role table, and joins them where it may. */
#include "base/memory.h"
#include "graph/parts.h"
#include "runtime/device.h"

enum {
    REACH = 32 /* how far from the first part the others are looked for, in nodes */
};

static bool is_member(const struct match *match, size_t node)
{
    for (int part = 0; part < match->count; part++) {
        if (match->members[part] == node)
            return true;
    }
    return false;
}

/* Looks after the first part and then before it, nearest first. */
static bool complete(const sm86t_graph *graph, struct match *match)
{
    if (match->count == parts_count(match->fused))
        return true;
    size_t first = match->members[0];
    for (size_t step = 1; step <= 2 * REACH; step++) {
        size_t index = step <= REACH ? first + step : first - (step - REACH); /* may wrap */
        if (index >= graph->node_count || is_member(match, index) ||
            graph->nodes[index].in_backward != graph->nodes[first].in_backward ||
            graph->nodes[index].considered_for == match->fused)
            continue;
        struct match longer = *match;
        if (match_extend(graph, &longer, index) && complete(graph, &longer)) {
            *match = longer;
            return true;
        }
    }
    return false;
}

/* Whether every part can move to this place past the nodes in between. */
static bool can_gather_at(const sm86t_graph *graph, const struct match *match, size_t place)
{
    for (int part = 0; part < match->count; part++) {
        size_t from = match->members[part];
        const struct node *moved = &graph->nodes[from];
        for (size_t i = from < place ? from : place; i < (from < place ? place : from); i++) {
            const struct node *passed = &graph->nodes[i];
            if (!is_member(match, i) && nodes_conflict(graph, moved, passed))
                return false;
        }
    }
    return true;
}

static bool is_used_outside(const sm86t_graph *graph, const struct match *match, sm86t_value value)
{
    const struct storage *storage = graph_storage_of(graph, value);
    for (struct users users = graph_users(graph, graph->values[value].storage);
         users_next(&users);) {
        if (!is_member(match, users.node))
            return true;
    }
    return storage_persists(storage) || storage->has_gradient_use;
}

/* Parts that write one value must all add to it but the earliest, and a value that passes between
 * parts must be made whole before it is read. */
static bool flows_forward(const sm86t_graph *graph, const struct match *match,
                          const struct binding *binding)
{
    for (int writer = 0; writer < match->count; writer++) {
        const struct node *node = &graph->nodes[match->members[writer]];
        if (!(binding->writers >> writer & 1))
            continue;
        bool adds =
            node->accumulate >> node_output_in(graph, node, graph->values[binding->value].storage) &
            1;
        for (int other = 0; other < match->count; other++) {
            bool is_earlier = match->members[other] < match->members[writer];
            if ((binding->readers >> other & 1) && (adds || is_earlier))
                return false;
            if ((binding->writers >> other & 1) && is_earlier && !adds)
                return false;
        }
    }
    return true;
}

static sm86t_status check_written(const sm86t_graph *graph, const struct match *match,
                                  const struct binding *binding)
{
    for (int i = 0; i < match->binding_count; i++) {
        const struct binding *other = &match->bindings[i];
        REQUIRE(other == binding ||
                    graph->values[other->value].storage != graph->values[binding->value].storage,
                "%s and %s are in the same tensor", binding->name, other->name);
    }
    REQUIRE(flows_forward(graph, match, binding), "%s has contributions from other ops too",
            binding->name);
    REQUIRE(contract_output_named(match->fused, binding->name) >= 0 ||
                !is_used_outside(graph, match, binding->value),
            "%s is needed elsewhere, and the fused op does not write it", binding->name);
    return SM86T_OK;
}

/* An op with a gradient rule is joined before it is known which outputs will be needed. */
static sm86t_status settle_outputs(sm86t_graph *graph, const struct match *match, struct node *node)
{
    const struct op_contract *fused = match->fused;
    if (fused->backward)
        return graph_complete_outputs(graph, node);
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        if (node->outputs[i] && (fused->outputs[i].flags & OPERAND_OPTIONAL) &&
            !is_used_outside(graph, match, node->outputs[i]))
            node_drop_output(node, i);
    }
    return SM86T_OK;
}

static sm86t_status require_own_kernel(const sm86t_graph *graph, const struct node *part)
{
    struct op_request request;
    sm86t_plan *plan;
    TRY(graph_check_node(graph, part, false, &graph->policy, &request));
    if (!request.problem.contract->plan_cublaslt ||
        !(device_target(graph->store->device)->backends & SM86T_BACKEND_CUBLASLT))
        return SM86T_OK;
    TRY(plan_create_on(graph->store->device, &plan, &request));
    sm86t_backend backend = plan->backend;
    sm86t_plan_free(plan);
    REQUIRE(backend != SM86T_BACKEND_CUBLASLT,
            "its products go to cuBLASLt, which cannot join them");
    return SM86T_OK;
}

static sm86t_status try_plan(const sm86t_graph *graph, const struct match *match,
                             const struct node *node)
{
    struct op_request request;
    sm86t_plan *plan;
    TRY(graph_check_node(graph, node, false, &graph->policy, &request));
    if (node->contract->backward)
        return SM86T_OK;
    TRY(plan_create_on(graph->store->device, &plan, &request));
    bool uses_cublaslt = plan->backend == SM86T_BACKEND_CUBLASLT;
    sm86t_plan_free(plan);
    for (int part = 0; !uses_cublaslt && part < match->count; part++)
        TRY(require_own_kernel(graph, &graph->nodes[match->members[part]]));
    return SM86T_OK;
}

/* Fails, with the reason, if the parts must stay apart. */
static sm86t_status join(sm86t_graph *graph, const struct match *match)
{
    REQUIRE(!(graph->policy.forbidden_providers & match->fused->fused_by), "the policy forbids it");
    for (int i = 0; i < match->binding_count; i++) {
        if (match->bindings[i].writers && match->bindings[i].value)
            TRY(check_written(graph, match, &match->bindings[i]));
    }
    int place = 0;
    while (place < match->count && !can_gather_at(graph, match, match->members[place]))
        place++;
    REQUIRE(place < match->count, "another op must run between the parts");

    struct node node = match_node(graph, match);
    TRY(settle_outputs(graph, match, &node));
    TRY(try_plan(graph, match, &node));
    for (int part = 0; part < match->count; part++)
        graph->nodes[match->members[part]] = (struct node){0};
    graph->nodes[match->members[place]] = node;
    return graph_list_uses_of(graph, match->members[place]);
}

static sm86t_status consider(sm86t_graph *graph, const struct match *match)
{
    char parts[FUSION_PARTS_BYTES] = "";
    for (int part = 0; part < match->count; part++) {
        struct node *member = &graph->nodes[match->members[part]];
        graph_name_part(parts, member);
        member->considered_for = match->fused;
        member->considered_by |= match->fused->fused_by;
    }
    sm86t_status status = join(graph, match);
    if (status != SM86T_OK && status != SM86T_ERROR_INVALID && status != SM86T_ERROR_UNSUPPORTED)
        return status;
    TRY(graph_note_fusion(graph, match->fused->fused_by, match->fused->name, parts,
                          status == SM86T_OK ? NULL : sm86t_last_error()));
    for (int part = 0; status == SM86T_OK && part < match->count; part++)
        graph->nodes[match->members[part]].fusion = (uint32_t)graph->fusion_count;
    return SM86T_OK;
}

static sm86t_status fuse_each(sm86t_graph *graph, const struct op_contract *fused)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        struct match match = {.fused = fused};
        if (graph->nodes[i].considered_for != fused && match_extend(graph, &match, i) &&
            complete(graph, &match))
            TRY(consider(graph, &match));
    }
    size_t count = graph->node_count;
    graph_remove_empty_nodes(graph);
    return graph->node_count < count ? graph_list_uses(graph) : SM86T_OK;
}

sm86t_status graph_fuse(sm86t_graph *graph, bool before_differentiating)
{
    char message[ERROR_MESSAGE_BYTES]; /* a declined candidate is no failure of the caller's call */
    error_save(message);
    TRY(graph_list_uses(graph));
    for (uint32_t row = 0; row < contract_count(); row++) {
        const struct op_contract *fused = contract_at(row);
        if (parts_count(fused) && (fused->backward != NULL) == before_differentiating)
            TRY(fuse_each(graph, fused));
    }
    error_restore(message);
    return SM86T_OK;
}
