/* Running a graph's phases: on a GPU, as one CUDA graph for each set of them. */
#include "base/numbers.h"
#include "graph/graph.h"
#include "runtime/device.h"

enum {
    RECORDING_ATTEMPTS = 3
};

struct run {
    sm86t_graph *graph;
    sm86t_phase phases;
    sm86t_gradient_notice notice;
    void *context;
};

static sm86t_status notify(const struct run *run, const struct step *step)
{
    const sm86t_graph *graph = run->graph;
    for (uint32_t at = step->completed; at; at = graph->storages[at].next_completed) {
        const struct store_parameter *parameter =
            &graph->store->parameters[graph->storages[at].source];
        TRY(run->notice(run->context, parameter->offset,
                        round_up(parameter->elements, STORE_ALIGNMENT)));
    }
    return SM86T_OK;
}

static sm86t_status run_steps(const struct run *run, size_t first, size_t end, sm86t_stream stream)
{
    for (size_t at = first; at < end; at++) {
        struct step *step = &run->graph->schedule.steps[at];
        if (step->node.is_superseded && (run->phases & SM86T_PHASE_BACKWARD))
            continue;
        TRY(plan_queue(step->plan, &step->call, stream));
        if (run->notice)
            TRY(notify(run, step));
    }
    return SM86T_OK;
}

static sm86t_status check_phases(const sm86t_graph *graph, sm86t_phase phases)
{
    TRY(graph_check_ready(graph));
    REQUIRE(phases, "phases is 0, which is no set of phases");
    REQUIRE_KNOWN(!(phases & ~SM86T_PHASE_ALL), "phases is %#x, which is no set of phases", phases);
    if (phases & SM86T_PHASE_BACKWARD) {
        REQUIRE(graph_has_backward(graph),
                "the graph has no backward phase, since it has no loss or seed");
        REQUIRE(graph->has_saved || (phases & SM86T_PHASE_FORWARD),
                "each backward phase needs a forward phase before it");
        REQUIRE(!(phases & SM86T_PHASE_UPDATE) || !store_is_sharded(graph->store),
                "the store is sharded, so its update must run apart from the backward phase");
    }
    return phases & SM86T_PHASE_UPDATE ? store_check_update(graph->store) : SM86T_OK;
}

static sm86t_status queue_phases(void *context, sm86t_stream stream)
{
    const struct run *run = context;
    sm86t_graph *graph = run->graph;
    const struct schedule *schedule = &graph->schedule;
    if (run->phases & SM86T_PHASE_FORWARD)
        TRY(run_steps(run, 0, schedule->forward_count, stream));
    if (run->phases & SM86T_PHASE_BACKWARD) {
        if (!graph->loss_sum && !(graph->flags & SM86T_GRAPH_ACCUMULATE))
            TRY(store_clear_loss(graph->store, stream));
        TRY(run_steps(run, schedule->forward_count, schedule->count, stream));
    }
    return run->phases & SM86T_PHASE_UPDATE ? sm86t_store_update(graph->store, stream) : SM86T_OK;
}

/* Gives NULL if the steps must be queued one by one. */
static sm86t_status find_replay(struct run *run, sm86t_stream stream,
                                const struct device_replay **out)
{
    sm86t_store *store = run->graph->store;
    struct replay *replay = &run->graph->replays[run->phases];
    bool is_capturing;
    *out = NULL;
    TRY(device_is_capturing(store->device, stream, &is_capturing));
    if (is_capturing || run->notice || (run->graph->flags & SM86T_GRAPH_NO_REPLAY))
        return SM86T_OK;

    bool is_stale =
        (run->phases & SM86T_PHASE_UPDATE) && replay->optimizer != store->optimizers_set;
    if (is_stale) {
        device_replay_free(store->device, replay->recording);
        *replay = (struct replay){.optimizer = store->optimizers_set};
    }
    /* Another thread that waits for the whole device spoils a capture, through no fault of this
     * one. The steps are then queued singly, where any lasting error will show again. */
    if (!replay->recording && replay->attempts < RECORDING_ATTEMPTS) {
        char message[ERROR_MESSAGE_BYTES];
        error_save(message);
        replay->attempts++;
        if (device_record(store->device, &replay->recording, queue_phases, run) != SM86T_OK)
            replay->recording = NULL;
        error_restore(message);
    }
    *out = replay->recording;
    return SM86T_OK;
}

sm86t_status sm86t_graph_run(sm86t_graph *graph, sm86t_phase phases, sm86t_stream stream)
{
    return sm86t_graph_run_and_notify(graph, phases, NULL, NULL, stream);
}

sm86t_status sm86t_graph_run_and_notify(sm86t_graph *graph, sm86t_phase phases,
                                        sm86t_gradient_notice notice, void *context,
                                        sm86t_stream stream)
{
    struct run run = {graph, phases, notice, context};
    const struct device_replay *replay;
    TRY(check_phases(graph, phases));
    TRY(find_replay(&run, stream, &replay));
    if (phases & (SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD))
        graph->has_saved = false;
    TRY(replay ? device_replay(graph->store->device, replay, stream) : queue_phases(&run, stream));
    graph->has_saved |=
        (phases & (SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD)) == SM86T_PHASE_FORWARD;
    return SM86T_OK;
}
