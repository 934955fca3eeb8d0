/* Graphs, their executables, and launching them. Arguments and addresses stay as they were
 * captured. */
#include "base/memory.h"
#include "emu/driver/capture.h"

struct CUgraphExec_st {
    struct link link;
    CUgraph graph;
};

struct graph_launch {
    struct work work;
    CUgraph graph;
};

static struct link *graphs, *executables;

CUgraph graph_create(CUcontext context)
{
    CUgraph graph = MEMORY_NEW(struct CUgraph_st, 1);
    if (graph) {
        *graph = (struct CUgraph_st){.context = context, .holders = 1};
        list_add(&graphs, &graph->link);
    }
    return graph;
}

void graph_release(CUgraph graph)
{
    if (--graph->holders > 0)
        return;
    while (graph->first) {
        struct work *work = graph->first;
        graph->first = work->next;
        work_free(work);
    }
    list_remove(&graphs, &graph->link);
    memory_free(graph);
}

void graphs_notice_free(const void *start, size_t bytes)
{
    for (struct link *link = graphs; link; link = link->next) {
        CUgraph graph = (CUgraph)link;
        graph->is_dangling |= (const void *)graph->context == start;
        for (const struct work *work = graph->first; work; work = work->next)
            for (size_t i = 0; i < COUNT_OF(work->needs); i++)
                graph->is_dangling |=
                    work->needs[i] && (uintptr_t)work->needs[i] - (uintptr_t)start < bytes;
    }
}

static CUresult check_graph(CUgraph graph)
{
    return list_holds(graphs, graph) && !graph->is_destroyed ? CUDA_SUCCESS
                                                             : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(check_graph(graph));
    graph->is_destroyed = true;
    graph_release(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    ENTER(NEED_INIT);
    TRY_DRIVER(check_graph(graph));
    if (!count)
        return CUDA_ERROR_INVALID_VALUE;
    size_t found = 0;
    for (struct work *work = graph->first; work && (!nodes || found < *count);
         work = work->next, found++)
        if (nodes)
            nodes[found] = (CUgraphNode)work;
    *count = found;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags)
{
    (void)flags; /* they concern nodes that capture cannot make here */
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(check_graph(graph));
    if (!executable)
        return CUDA_ERROR_INVALID_VALUE;
    *executable = MEMORY_NEW(struct CUgraphExec_st, 1);
    if (!*executable)
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*executable)->graph = graph;
    graph->holders++;
    list_add(&executables, &(*executable)->link);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    ENTER(NEED_INIT);
    if (!list_holds(executables, executable))
        return CUDA_ERROR_INVALID_VALUE;
    list_remove(&executables, &executable->link);
    graph_release(executable->graph);
    memory_free(executable);
    return CUDA_SUCCESS;
}

static CUresult run_graph(struct work *work, CUcontext context)
{
    CUgraph graph = ((struct graph_launch *)work)->graph;
    if (graph->is_dangling)
        return refusal(CUDA_ERROR_ILLEGAL_ADDRESS,
                       "a graph uses memory or a module that has been freed");
    emu.machine.counters.graph_launches++;
    for (struct work *node = graph->first; node; node = node->next)
        TRY_DRIVER(node->run(node, context));
    return CUDA_SUCCESS;
}

static void release_launch(struct work *work)
{
    graph_release(((struct graph_launch *)work)->graph);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(stream_resolve(&stream));
    if (!list_holds(executables, executable))
        return CUDA_ERROR_INVALID_VALUE;
    if (stream->capture)
        return capture_forbid_stream(stream, __func__);
    if (executable->graph->context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    struct graph_launch *launch = MEMORY_NEW(struct graph_launch, 1);
    if (!launch)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *launch =
        (struct graph_launch){{.run = run_graph, .release = release_launch}, executable->graph};
    executable->graph->holders++;
    return queue_add(stream, &launch->work);
}
