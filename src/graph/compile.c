/* Compiling a graph: its passes, in order. */
#include "base/memory.h"
#include "base/sized.h"
#include "graph/graph.h"
#include "runtime/device.h"

static sm86t_status plan_steps(sm86t_graph *graph)
{
    struct schedule *schedule = &graph->schedule;
    schedule->steps = MEMORY_NEW(struct step, graph->node_count);
    if (!schedule->steps)
        return failure_out_of_memory();
    schedule->count = graph->node_count;
    for (size_t i = 0; i < schedule->count; i++) {
        struct step *step = &schedule->steps[i];
        step->node = graph->nodes[i];
        schedule->forward_count += !step->node.in_backward;
        struct op_request request;
        TRY(graph_check_node(graph, &step->node, false, &graph->policy, &request));
        TRY(plan_create_on(graph->store->device, &step->plan, &request));
    }
    return SM86T_OK;
}

static void list_completed(sm86t_graph *graph, struct step *step, const sm86t_value *values,
                           int count)
{
    for (int i = 0; i < count; i++) {
        struct storage *storage = graph_storage_of(graph, values[i]);
        if (storage->kind != STORAGE_PARAMETER_GRADIENT || storage->has_last_use)
            continue;
        storage->has_last_use = true;
        storage->next_completed = step->completed;
        step->completed = graph->values[values[i]].storage;
    }
}

static void find_completed_gradients(sm86t_graph *graph)
{
    for (size_t at = graph->schedule.count; at-- > graph->schedule.forward_count;) {
        struct step *step = &graph->schedule.steps[at];
        list_completed(graph, step, step->node.outputs, OP_MAX_OUTPUTS);
        list_completed(graph, step, step->node.inputs, OP_MAX_INPUTS);
    }
}

static sm86t_status allocate_arena(sm86t_graph *graph)
{
    void *arena;
    sm86t_status status = store_allocate(graph->store, &arena, graph->schedule.arena_bytes);
    if (status != SM86T_OK)
        return failure_within(status, "the graph's arena");
    /* The host gives memory only when it is touched, which must not be left to the first step. */
    sm86t_device *device = graph->store->device;
    if (device_target(device)->backends & SM86T_BACKEND_CPU)
        status = device_clear(device, arena, graph->schedule.arena_bytes, NULL);
    if (status == SM86T_OK)
        status = graph_bind_arena(graph, arena);
    if (status != SM86T_OK)
        store_release(graph->store, arena);
    return status;
}

/* A fused op with a gradient rule of its own changes what is saved, so it is joined first. The
 * others are differentiated as their parts, and joined once it is known which of the values between
 * those parts the backward phase reads. */
static sm86t_status run_passes(sm86t_graph *graph)
{
    graph_switch_off_dropout(graph);
    TRY(graph_fuse(graph, true));
    TRY(graph_differentiate(graph));
    TRY(graph_prune(graph));
    TRY(graph_fuse(graph, false));
    TRY(graph_note_unfused(graph));
    TRY(graph_recompute(graph));
    TRY(graph_supersede(graph));
    TRY(graph_fuse_chains(graph));
    TRY(plan_steps(graph));
    find_completed_gradients(graph);
    TRY(graph_lay_out_arena(graph));
    if (graph->flags & SM86T_GRAPH_PLAN_ONLY)
        return SM86T_OK;
    TRY(store_lay_out(graph->store));
    return graph->flags & SM86T_GRAPH_OWN_ARENA ? SM86T_OK : allocate_arena(graph);
}

void graph_free_schedule(sm86t_graph *graph)
{
    for (size_t i = 0; i < graph->schedule.count; i++)
        sm86t_plan_free(graph->schedule.steps[i].plan);
    memory_free(graph->schedule.steps);
    graph->schedule = (struct schedule){0};
    graph_free_chains(graph);
    graph_forget_fusions(graph);
    device_stage_free(graph->stage);
    graph->stage = NULL;
    for (size_t i = 0; i < COUNT_OF(graph->replays); i++)
        device_replay_free(graph->store->device, graph->replays[i].recording);
}

sm86t_status sm86t_graph_compile(sm86t_graph *graph, const sm86t_graph_options *options)
{
    TRY(graph_check_recording(graph));
    sm86t_graph_options ours;
    TRY(SIZED_READ(ours, options));
    uint32_t known_flags = SM86T_GRAPH_ACCUMULATE | SM86T_GRAPH_OWN_ARENA | SM86T_GRAPH_NO_REPLAY |
                           SM86T_GRAPH_EVALUATION | SM86T_GRAPH_RECOMPUTE | SM86T_GRAPH_PLAN_ONLY;
    TRY(sized_check_unused(ours.flags & ~known_flags, "the options' flags field"));
    TRY(sized_read(&graph->policy, sizeof graph->policy, ours.policy, "policy"));
    graph->flags = ours.flags;

    /* The passes work on a copy of the nodes, so that a failure leaves those that were recorded. */
    struct graph_mark recorded = graph_mark(graph);
    struct node *recorded_nodes = graph->nodes;
    struct node *copy = memory_duplicate(graph->nodes, graph->node_count * sizeof *copy);
    if (!copy)
        return failure_out_of_memory();
    graph->nodes = copy;
    graph->node_capacity = graph->node_count;
    sm86t_status status = run_passes(graph);
    graph_forget_uses(graph);
    memory_free(graph->nodes);
    graph->nodes = recorded_nodes;
    graph->node_count = recorded.nodes;
    graph->node_capacity = recorded.nodes;
    if (status != SM86T_OK) {
        graph_free_schedule(graph);
        graph_rewind(graph, recorded);
        return status;
    }
    graph->compiled = true;
    graph->recorded_values = recorded.values;
    return SM86T_OK;
}
