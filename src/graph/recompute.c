/* Recomputation. The forward phase is cut into segments, and keeps only what passes from one to a
 * later one. When the backward phase first needs any other value, the nodes that made it run again.
 * They are the same ops on the same inputs, and so give the same bits. The last segment is about to
 * be used when it is made, and is left alone.
 *
 * The cuts are those that need the least memory: for all that is kept, plus the most that one
 * segment saves. In a stack of layers they fall where only the residual stream passes. */
#include "base/memory.h"
#include "base/numbers.h"
#include "graph/graph.h"

enum {
    MOST_BUDGETS = 330 /* each is 7/8 of the last, from at most 2^63 */
};

/* What is known of a storage that the forward phase makes. */
struct fate {
    int64_t bytes; /* 0 if it must be kept whatever the cuts */
    size_t maker;
    size_t last_reader; /* in the forward phase */
    bool is_saved;      /* the backward phase reads it */
    bool is_dropped;
    uint32_t remade; /* the storage of its second life, once that has begun */
};

/* Position i is before forward node i. */
struct position {
    int64_t least_kept; /* by the best cuts of the nodes before it */
    size_t previous_cut;
    bool must_rerun; /* the node after it, while one is being looked for */
};

struct recomputation {
    sm86t_graph *graph;
    struct node *nodes; /* as they were */
    size_t forward_count;
    struct fate *fates;
    struct position *positions;
    int64_t first_asked, last_asked; /* the range of the nodes that must run again */
};

static struct fate *fate_of(const struct recomputation *r, sm86t_value value)
{
    return &r->fates[r->graph->values[value].storage];
}

/* Gives the bytes that the backward phase reads, of those that could be dropped. */
static int64_t study(struct recomputation *r)
{
    const sm86t_graph *graph = r->graph;
    int64_t saved = 0;
    for (size_t at = 0; at < graph->node_count; at++) {
        const struct node *node = &graph->nodes[at];
        for (int i = 0; i < OP_MAX_INPUTS; i++) {
            struct fate *fate = fate_of(r, node_read(node, i));
            saved += node->in_backward && !fate->is_saved ? fate->bytes : 0;
            fate->is_saved |= node->in_backward;
            fate->last_reader = node->in_backward ? fate->last_reader : at;
        }
        if (node->in_backward || !graph_can_repeat(graph, at))
            continue;
        for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
            const struct storage *storage = graph_storage_of(graph, node->outputs[i]);
            if (node->outputs[i] && !storage_persists(storage))
                *fate_of(r, node->outputs[i]) =
                    (struct fate){value_bytes(&graph->values[storage->whole]), at, at};
        }
    }
    return saved;
}

/* Finds the cuts that keep the least, if no segment of several nodes saves more than `budget`. */
static int64_t cut(struct recomputation *r, int64_t budget)
{
    for (size_t end = 1; end <= r->forward_count; end++) {
        struct position *best = &r->positions[end];
        int64_t kept = 0;
        int64_t saved = 0;
        best->least_kept = INT64_MAX;
        for (size_t start = end; start-- > 0;) {
            for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
                const struct fate *fate = fate_of(r, r->nodes[start].outputs[i]);
                kept += fate->last_reader >= end ? fate->bytes : 0;
                saved += fate->last_reader < end && fate->is_saved ? fate->bytes : 0;
            }
            if (saved > budget && start + 1 < end)
                break;
            int64_t total = r->positions[start].least_kept + kept + max_i64(saved - budget, 0);
            if (total <= best->least_kept) /* the longer, so that less is run again */
                *best = (struct position){total, start};
        }
    }
    return r->positions[r->forward_count].least_kept;
}

static void choose_what_to_drop(struct recomputation *r, int64_t saved)
{
    /* A budget that is above the least total cannot win, and the large ones are slow to try. */
    int64_t budgets[MOST_BUDGETS];
    int count = 0;
    for (int64_t budget = saved; budget > 0; budget = budget / 8 * 7)
        budgets[count++] = budget;
    int64_t best_budget = saved;
    int64_t least = saved - 1;
    while (count-- > 0 && budgets[count] <= least) {
        int64_t total = cut(r, budgets[count]) + budgets[count];
        if (total <= least) {
            least = total;
            best_budget = budgets[count];
        }
    }
    cut(r, best_budget);
    size_t end = r->positions[r->forward_count].previous_cut;
    for (size_t at = end; at-- > 0;) {
        for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
            struct fate *fate = fate_of(r, r->nodes[at].outputs[i]);
            fate->is_dropped = fate->bytes && fate->last_reader < end;
        }
        if (at == r->positions[end].previous_cut)
            end = at;
    }
}

/* The same view, of the storage's second life. */
static sm86t_status redirect(struct recomputation *r, sm86t_value *value)
{
    struct value view = r->graph->values[*value];
    view.storage = r->fates[view.storage].remade;
    return graph_add_value(r->graph, value, view);
}

static sm86t_status add_reader(struct recomputation *r, struct node *node)
{
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        if (fate_of(r, node_read(node, i))->is_dropped)
            TRY(redirect(r, &node->inputs[i]));
    }
    return graph_add_node(r->graph, node);
}

/* It writes every output again, needed or not, since leaving one out could change its kernel. */
static sm86t_status rerun(struct recomputation *r, struct node node)
{
    sm86t_graph *graph = r->graph;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        if (!node.outputs[i])
            continue;
        sm86t_value whole;
        TRY(graph_add_storage(graph, &whole, STORAGE_COMPUTED, 0,
                              graph->values[graph_storage_of(graph, node.outputs[i])->whole]));
        fate_of(r, node.outputs[i])->remade = graph->values[whole].storage;
        TRY(redirect(r, &node.outputs[i]));
    }
    node.in_backward = true;
    node.fusion = 0;
    return add_reader(r, &node);
}

static void ask_for_inputs(struct recomputation *r, const struct node *node)
{
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        const struct fate *fate = fate_of(r, node_read(node, i));
        if (!fate->is_dropped || fate->remade)
            continue;
        r->positions[fate->maker].must_rerun = true;
        r->first_asked = min_i64(r->first_asked, (int64_t)fate->maker);
        r->last_asked = max_i64(r->last_asked, (int64_t)fate->maker);
    }
}

static sm86t_status add_backward_node(struct recomputation *r, struct node node)
{
    r->first_asked = INT64_MAX;
    r->last_asked = -1;
    ask_for_inputs(r, &node);
    for (int64_t at = r->last_asked; at >= r->first_asked; at--) {
        if (r->positions[at].must_rerun)
            ask_for_inputs(r, &r->nodes[at]);
    }
    for (int64_t at = r->first_asked; at <= r->last_asked; at++) {
        if (r->positions[at].must_rerun)
            TRY(rerun(r, r->nodes[at]));
        r->positions[at].must_rerun = false;
    }
    return add_reader(r, &node);
}

static sm86t_status rewrite(struct recomputation *r)
{
    size_t count = r->graph->node_count;
    TRY(graph_list_uses(r->graph));
    choose_what_to_drop(r, study(r));
    r->graph->node_count = r->forward_count;
    for (size_t at = r->forward_count; at < count; at++)
        TRY(add_backward_node(r, r->nodes[at]));
    return SM86T_OK;
}

sm86t_status graph_recompute(sm86t_graph *graph)
{
    struct recomputation r = {graph};
    while (r.forward_count < graph->node_count && !graph->nodes[r.forward_count].in_backward)
        r.forward_count++;
    if (!(graph->flags & SM86T_GRAPH_RECOMPUTE) || r.forward_count == graph->node_count)
        return SM86T_OK;
    r.nodes = memory_duplicate(graph->nodes, graph->node_count * sizeof *r.nodes);
    r.fates = MEMORY_NEW(struct fate, graph->storage_count);
    r.positions = MEMORY_NEW(struct position, r.forward_count + 1);
    sm86t_status status = r.nodes && r.fates && r.positions ? rewrite(&r) : failure_out_of_memory();
    memory_free(r.nodes);
    memory_free(r.fates);
    memory_free(r.positions);
    return status;
}
