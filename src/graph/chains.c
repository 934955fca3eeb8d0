/* Joining elementwise nodes into chains. A group grows backwards from its last node, where it will
 * run. In the backward phase it may also repeat forward nodes, to spare saving what they give. */
#include "base/memory.h"
#include "graph/graph.h"
#include "ops/elementwise/chain.h"

enum {
    REACH = 32 /* how far before its first member a group looks for another, in nodes */
};

struct chainer {
    sm86t_graph *graph;
    int *uses; /* for each storage: the operands, of all nodes, that are read or written there */
    int *other_uses; /* and those of them that are of nodes which are not elementwise */
};

/* Nodes in the order that they run. The first few are forward ones that it repeats. */
struct group {
    int count;
    int repeated;
    size_t members[CHAIN_MOST_STEPS];
};

/* A group's chain, and the view behind each slot. All the views have one shape. */
struct draft {
    struct chain chain;
    struct value shape;
    struct value views[CHAIN_SLOTS];
    bool is_written[CHAIN_SLOTS];
    int input_count, output_count;
    uint32_t accumulate;
};

static int uses_in(const sm86t_graph *graph, const struct node *node, uint32_t storage)
{
    int uses = 0;
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        uses += graph->values[node_read(node, i)].storage == storage;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        uses += graph->values[node->outputs[i]].storage == storage;
    return uses;
}

static void count_use(const struct chainer *chainer, const struct node *node, sm86t_value value,
                      int change)
{
    uint32_t storage = chainer->graph->values[value].storage;
    chainer->uses[storage] += change;
    if (node->contract->plan_gpu != elementwise_plan_gpu)
        chainer->other_uses[storage] += change;
}

static void count_uses(const struct chainer *chainer, const struct node *node, int change)
{
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        count_use(chainer, node, node_read(node, i), change);
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        count_use(chainer, node, node->outputs[i], change);
}

static bool is_needed_outside(const struct chainer *chainer, const struct group *group,
                              uint32_t storage)
{
    const sm86t_graph *graph = chainer->graph;
    int inside = 0;
    for (int i = group->repeated; i < group->count; i++)
        inside += uses_in(graph, &graph->nodes[group->members[i]], storage);
    return storage_persists(&graph->storages[storage]) || chainer->uses[storage] > inside;
}

/* ---- From a group to its chain ---- */

/* The value as its op sees it, broadcast to the chain's shape. */
static struct value broadcast_view(const struct draft *draft, struct value value,
                                   const struct operand *operand)
{
    value.rank = draft->shape.rank;
    for (int axis = 0; axis < value.rank; axis++) {
        int own = axis - value.rank + operand->rank;
        value.shape[axis] = draft->shape.shape[axis];
        value.strides[axis] = own >= 0 && operand->shape[own] != 1 ? operand->strides[own] : 0;
    }
    return value;
}

/* The slot that holds the view now, or CHAIN_NO_SLOT. False if the chain would both write a storage
 * and see it in two ways, for then an element could depend on one at another place. */
static bool find_slot(const struct draft *draft, const struct value *view, bool writes,
                      uint8_t *found)
{
    *found = CHAIN_NO_SLOT;
    for (int slot = 0; slot < draft->chain.slot_count; slot++) {
        if (draft->views[slot].storage != view->storage)
            continue;
        if (!values_are_same_view(&draft->views[slot], view)) {
            if (writes || draft->is_written[slot])
                return false;
        } else if (draft->is_written[slot] || !writes) {
            *found = (uint8_t)slot; /* inputs come first, so a written one wins */
        }
    }
    return true;
}

static uint8_t add_operand(struct draft *draft, const struct value *view, int first, int *count)
{
    int slot = first + *count;
    draft->chain.slots[slot] = (struct chain_slot){CHAIN_TENSOR, view->dtype, (*count)++};
    draft->views[slot] = *view;
    return (uint8_t)slot;
}

static bool place_input(struct draft *draft, const struct value *view, uint8_t *slot)
{
    if (!find_slot(draft, view, false, slot))
        return false;
    if (*slot == CHAIN_NO_SLOT && draft->input_count < OP_MAX_INPUTS)
        *slot = add_operand(draft, view, 0, &draft->input_count);
    return *slot != CHAIN_NO_SLOT;
}

static bool place_output(struct draft *draft, const struct value *view, bool is_stored, bool adds,
                         uint8_t *slot)
{
    if (!find_slot(draft, view, true, slot))
        return false;
    if (*slot != CHAIN_NO_SLOT)
        return true;
    if (!is_stored && !adds) {
        *slot = chain_add_slot(&draft->chain, (struct chain_slot){CHAIN_BETWEEN, view->dtype});
    } else if (draft->output_count < OP_MAX_OUTPUTS) {
        draft->accumulate |= (uint32_t)adds << draft->output_count;
        *slot = add_operand(draft, view, WALK_FIRST_OUTPUT, &draft->output_count);
    }
    draft->views[*slot] = *view;
    draft->is_written[*slot] = true;
    return *slot != CHAIN_NO_SLOT;
}

static bool add_member(const struct chainer *chainer, const struct group *group, int member,
                       struct draft *draft)
{
    const sm86t_graph *graph = chainer->graph;
    const struct node *node = &graph->nodes[group->members[member]];
    struct op_request request;
    const struct op_problem *problem = &request.problem;
    if (graph_check_node(graph, node, false, NULL, &request) != SM86T_OK)
        return false;
    const struct operand *result = &problem->outputs[!node->outputs[0]];
    struct value shape = value_like(SM86T_F32, result->shape, result->rank);
    if (member == 0)
        draft->shape = shape;
    if (!values_have_one_shape(&draft->shape, &shape))
        return false;

    uint8_t inputs[FORMULA_MOST_INPUTS] = {0};
    uint8_t outputs[FORMULA_MOST_OUTPUTS] = {CHAIN_NO_SLOT, CHAIN_NO_SLOT};
    for (int i = 0; i < FORMULA_MOST_INPUTS && node_read(node, i); i++) {
        struct value view = graph->values[node->inputs[i]];
        if (!chain_input_is_state(node->contract, i))
            view = broadcast_view(draft, view, &problem->inputs[i]);
        if (!place_input(draft, &view, &inputs[i]))
            return false;
    }
    for (int i = 0; i < FORMULA_MOST_OUTPUTS; i++) {
        if (!node->outputs[i])
            continue;
        struct value view =
            broadcast_view(draft, graph->values[node->outputs[i]], &problem->outputs[i]);
        bool is_stored =
            member >= group->repeated && is_needed_outside(chainer, group, view.storage);
        if (!place_output(draft, &view, is_stored, node->accumulate >> i & 1, &outputs[i]))
            return false;
    }
    return chain_add_step(&draft->chain, problem, inputs, outputs);
}

/* False if the group cannot be one chain. */
static bool write_draft(const struct chainer *chainer, const struct group *group,
                        struct draft *draft)
{
    *draft = (struct draft){0};
    chain_begin(&draft->chain);
    for (int member = 0; member < group->count; member++) {
        if (!add_member(chainer, group, member, draft))
            return false;
    }
    return true;
}

/* ---- Finding groups ---- */

static bool is_member(const struct group *group, size_t node)
{
    for (int i = 0; i < group->count; i++) {
        if (group->members[i] == node)
            return true;
    }
    return false;
}

/* Takes the node in, unless the group would then be no chain. */
static bool take_in(const struct chainer *chainer, struct group *group, size_t node,
                    struct draft *draft)
{
    if (group->count == CHAIN_MOST_STEPS)
        return false;
    const struct node *nodes = chainer->graph->nodes;
    struct group larger = *group;
    int at = larger.count++;
    for (; at > 0 && larger.members[at - 1] > node; at--)
        larger.members[at] = larger.members[at - 1];
    larger.members[at] = node;
    larger.repeated += nodes[node].in_backward != nodes[larger.members[group->count]].in_backward;
    if (!write_draft(chainer, &larger, draft))
        return false;
    *group = larger;
    return true;
}

/* Whether it can move down to the group's last member, and either is next to the group already or
 * gives it something. */
static bool is_worth_moving(const sm86t_graph *graph, const struct group *group, size_t node)
{
    bool passes_others = false;
    bool is_linked = false;
    for (size_t at = node + 1; at <= group->members[group->count - 1]; at++) {
        bool conflicts = nodes_conflict(graph, &graph->nodes[node], &graph->nodes[at]);
        if (is_member(group, at)) {
            is_linked |= conflicts;
            continue;
        }
        if (conflicts)
            return false;
        passes_others |= graph->nodes[at].contract != NULL;
    }
    return is_linked || !passes_others;
}

static void grow(const struct chainer *chainer, struct group *group, struct draft *draft)
{
    const struct node *nodes = chainer->graph->nodes;
    const struct node *last = &nodes[group->members[0]];
    for (size_t at = group->members[0]; at-- > 0 && group->members[0] - at <= REACH;) {
        if (chain_admits(nodes[at].contract) && nodes[at].in_backward == last->in_backward &&
            nodes[at].is_superseded == last->is_superseded &&
            is_worth_moving(chainer->graph, group, at))
            take_in(chainer, group, at, draft);
    }
}

static int64_t bytes_read(const struct draft *draft)
{
    int64_t total = 0;
    for (const struct value *view = draft->views; view < draft->views + draft->input_count;
         view++) {
        int64_t bytes = sm86t_dtype_bytes(view->dtype);
        for (int axis = 0; axis < view->rank; axis++)
            bytes *= view->strides[axis] ? view->shape[axis] : 1;
        total += bytes;
    }
    return total;
}

/* The forward node that makes a storage, if only chains use it; otherwise the node count. */
static size_t repeatable_maker(const struct chainer *chainer, uint32_t storage)
{
    const sm86t_graph *graph = chainer->graph;
    struct users writers = graph_writers(graph, storage);
    bool is_repeatable = !chainer->other_uses[storage] &&
                         !storage_persists(&graph->storages[storage]) && users_next(&writers) &&
                         !graph->nodes[writers.node].in_backward &&
                         graph_can_repeat(graph, writers.node);
    return is_repeatable ? writers.node : graph->node_count;
}

static bool repeat_one_more(const struct chainer *chainer, struct group *group, struct draft *draft)
{
    const sm86t_graph *graph = chainer->graph;
    uint32_t storages[OP_MAX_INPUTS];
    int count = draft->input_count;
    for (int i = 0; i < count; i++)
        storages[i] = draft->views[i].storage;
    for (int i = 0; i < count; i++) {
        size_t maker = repeatable_maker(chainer, storages[i]);
        if (maker < graph->node_count && take_in(chainer, group, maker, draft))
            return true;
    }
    return false;
}

/* Repeats as many forward nodes as it can without reading more. */
static void repeat_forward_nodes(const struct chainer *chainer, struct group *group,
                                 struct draft *draft)
{
    if (!write_draft(chainer, group, draft))
        return;
    int64_t least = bytes_read(draft);
    for (struct group larger = *group; repeat_one_more(chainer, &larger, draft);) {
        if (bytes_read(draft) <= least) {
            least = bytes_read(draft);
            *group = larger;
        }
    }
}

/* ---- Joining them ---- */

static sm86t_status make_node(sm86t_graph *graph, const struct draft *draft, struct node *node)
{
    struct chain_op *op = MEMORY_NEW(struct chain_op, 1);
    if (!op)
        return failure_out_of_memory();
    op->next = graph->chains;
    graph->chains = op;
    op->chain = draft->chain;
    chain_op_finish(op);
    node->contract = &op->contract;
    node->attributes.size = sizeof node->attributes;
    node->accumulate = draft->accumulate;
    for (int i = 0; i < draft->input_count; i++)
        TRY(graph_add_value(graph, &node->inputs[i], draft->views[i]));
    for (int i = 0; i < draft->output_count; i++)
        TRY(graph_add_value(graph, &node->outputs[i], draft->views[WALK_FIRST_OUTPUT + i]));
    return SM86T_OK;
}

static sm86t_status note(sm86t_graph *graph, const struct group *group, const char *reason)
{
    char parts[FUSION_PARTS_BYTES] = "";
    for (int i = 0; i < group->count; i++)
        graph_name_part(parts, &graph->nodes[group->members[i]]);
    return graph_note_fusion(graph, SM86T_PROVIDER_ELEMENTWISE, CHAIN_OP_NAME, parts, reason);
}

static sm86t_status join(const struct chainer *chainer, const struct group *group,
                         const struct draft *draft)
{
    sm86t_graph *graph = chainer->graph;
    struct node *last = &graph->nodes[group->members[group->count - 1]];
    struct node node = {.in_backward = last->in_backward, .is_superseded = last->is_superseded};
    TRY(make_node(graph, draft, &node));
    TRY(note(graph, group, NULL));
    node.fusion = (uint32_t)graph->fusion_count;
    for (int i = group->repeated; i < group->count; i++) {
        count_uses(chainer, &graph->nodes[group->members[i]], -1);
        graph->nodes[group->members[i]] = (struct node){0};
    }
    count_uses(chainer, &node, 1);
    *last = node;
    return graph_list_uses_of(graph, group->members[group->count - 1]);
}

static sm86t_status decline(sm86t_graph *graph, const struct group *group)
{
    for (int i = 0; i < group->count; i++)
        graph->nodes[group->members[i]].considered_by |= SM86T_PROVIDER_ELEMENTWISE;
    return note(graph, group, "the policy forbids it");
}

static sm86t_status chain_from(const struct chainer *chainer, size_t last, struct draft *draft)
{
    sm86t_graph *graph = chainer->graph;
    struct group group = {1, 0, {last}};
    grow(chainer, &group, draft);
    if (graph->policy.forbidden_providers & SM86T_PROVIDER_ELEMENTWISE)
        return group.count > 1 ? decline(graph, &group) : SM86T_OK;
    /* Recomputation has chosen what to save already. */
    if (graph->nodes[last].in_backward && !(graph->flags & SM86T_GRAPH_RECOMPUTE))
        repeat_forward_nodes(chainer, &group, draft);
    if (group.count == 1 || !write_draft(chainer, &group, draft))
        return SM86T_OK;
    return join(chainer, &group, draft);
}

static sm86t_status chain_phase(sm86t_graph *graph, bool in_backward)
{
    struct chainer chainer = {graph, MEMORY_NEW(int, graph->storage_count),
                              MEMORY_NEW(int, graph->storage_count)};
    struct draft *draft = MEMORY_NEW(struct draft, 1);
    sm86t_status status = chainer.uses && chainer.other_uses && draft ? graph_list_uses(graph)
                                                                      : failure_out_of_memory();
    for (size_t at = 0; status == SM86T_OK && at < graph->node_count; at++)
        count_uses(&chainer, &graph->nodes[at], 1);
    for (size_t at = graph->node_count; status == SM86T_OK && at-- > 0;) {
        const struct node *node = &graph->nodes[at];
        if (chain_admits(node->contract) && node->in_backward == in_backward &&
            !(node->considered_by & SM86T_PROVIDER_ELEMENTWISE))
            status = chain_from(&chainer, at, draft);
    }
    memory_free(draft);
    memory_free(chainer.uses);
    memory_free(chainer.other_uses);
    graph_remove_empty_nodes(graph);
    return status;
}

/* The backward phase is first, since it decides what the forward one must write. */
sm86t_status graph_fuse_chains(sm86t_graph *graph)
{
    TRY(chain_phase(graph, true));
    if (!(graph->flags & SM86T_GRAPH_RECOMPUTE)) /* which needs its nodes left as they are */
        TRY(graph_prune(graph));
    return chain_phase(graph, false);
}

void graph_free_chains(sm86t_graph *graph)
{
    while (graph->chains) {
        struct chain_op *next = graph->chains->next;
        memory_free(graph->chains);
        graph->chains = next;
    }
}
