/* Capturing streams, and refusing what may not be done meanwhile. */
#include "emu/driver/capture.h"

#include "base/memory.h"

struct member {
    CUstream stream;
    struct capture_clock clock; /* how much of each member's work comes before its next */
};

struct capture {
    struct link link;
    uint64_t number;
    const void *thread;
    CUstreamCaptureMode mode;
    bool is_spoiled;
    CUgraph graph;
    struct member members[CAPTURE_MOST_STREAMS]; /* the first began it */
    int member_count;
};

static struct link *captures;

static const void *this_thread(void)
{
    static _Thread_local char marker;
    return &marker;
}

static CUresult spoil(struct capture *capture, CUresult result, const char *what)
{
    capture->is_spoiled = true;
    return refusal(result, "%s is not allowed during a capture, which is now spoiled", what);
}

static int member_index(CUstream stream)
{
    int index = 0;
    while (stream->capture->members[index].stream != stream)
        index++;
    return index;
}

static struct capture *capture_of_event(CUevent event)
{
    for (struct link *link = captures; link; link = link->next)
        if (((struct capture *)link)->number == event->capture_number)
            return (struct capture *)link;
    return NULL;
}

CUresult capture_forbid_unsafe(const char *call)
{
    CUresult result = CUDA_SUCCESS;
    for (struct link *link = captures; link; link = link->next) {
        struct capture *capture = (struct capture *)link;
        if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
            (capture->mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL &&
             capture->thread == this_thread()))
            result = spoil(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, call);
    }
    return result;
}

CUresult capture_forbid_stream(CUstream stream, const char *call)
{
    if (stream->capture)
        return spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, call);
    TRY_DRIVER(capture_forbid_implicit(stream));
    return capture_forbid_unsafe(call);
}

CUresult capture_forbid_context(CUcontext context, const char *call)
{
    CUresult result = CUDA_SUCCESS;
    for (struct link *link = captures; link; link = link->next)
        if (((struct capture *)link)->graph->context == context)
            result = spoil((struct capture *)link, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, call);
    return result;
}

CUresult capture_forbid_event(CUevent event, const char *call)
{
    struct capture *capture = capture_of_event(event);
    return capture ? spoil(capture, CUDA_ERROR_CAPTURED_EVENT, call) : capture_forbid_unsafe(call);
}

static CUstream blocking_captor(CUstream stream)
{
    for (struct link *link = stream->context->streams; link; link = link->next) {
        CUstream other = (CUstream)link;
        if (stream == stream->context->default_stream && other->capture &&
            !(other->flags & CU_STREAM_NON_BLOCKING))
            return other;
    }
    return NULL;
}

CUresult capture_forbid_implicit(CUstream stream)
{
    CUstream captor = captures ? blocking_captor(stream) : NULL;
    return captor ? spoil(captor->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                          "using the default stream")
                  : CUDA_SUCCESS;
}

CUresult capture_add(CUstream stream, struct work *work)
{
    struct capture *capture = stream->capture;
    if (capture->is_spoiled) {
        work_free(work);
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    int index = member_index(stream);
    capture->members[index].clock.counts[index]++;
    work->next = NULL;
    *(capture->graph->first ? &capture->graph->last->next : &capture->graph->first) = work;
    capture->graph->last = work;
    return CUDA_SUCCESS;
}

CUresult capture_record(CUstream stream, CUevent event)
{
    if (stream->capture->is_spoiled)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    event->capture_number = stream->capture->number;
    event->clock = stream->capture->members[member_index(stream)].clock;
    return CUDA_SUCCESS;
}

static CUresult join(struct capture *capture, CUstream stream, CUevent event)
{
    if (capture->is_spoiled)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (stream == stream->context->default_stream)
        return spoil(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "making the default stream wait");
    if (!stream->capture) {
        if (capture->member_count == CAPTURE_MOST_STREAMS)
            return spoil(capture, CUDA_ERROR_NOT_SUPPORTED, "in the emulator, one more stream");
        capture->members[capture->member_count++].stream = stream;
        stream->capture = capture;
    }
    uint32_t *counts = capture->members[member_index(stream)].clock.counts;
    for (int i = 0; i < capture->member_count; i++)
        counts[i] = counts[i] > event->clock.counts[i] ? counts[i] : event->clock.counts[i];
    return CUDA_SUCCESS;
}

bool capture_wait(CUstream stream, CUevent event, CUresult *result)
{
    struct capture *capture = capture_of_event(event);
    if (stream->capture && stream->capture != capture)
        *result = spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                        "waiting for work outside it");
    else if (capture)
        *result = join(capture, stream, event);
    return stream->capture || capture;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(stream_resolve(&stream));
    if (mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_ERROR_INVALID_VALUE;
    if (stream == stream->context->default_stream)
        return refusal(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                       "the default stream cannot be captured");
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    struct capture *capture = MEMORY_NEW(struct capture, 1);
    CUgraph graph = capture ? graph_create(stream->context) : NULL;
    if (!graph) {
        memory_free(capture);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *capture = (struct capture){.number = ++emu.serial,
                                .thread = this_thread(),
                                .mode = mode,
                                .graph = graph,
                                .members = {{stream}},
                                .member_count = 1};
    list_add(&captures, &capture->link);
    stream->capture = capture;
    return CUDA_SUCCESS;
}

/* Gives the graph, if it is wanted. */
static CUgraph finish(struct capture *capture, bool is_wanted)
{
    CUgraph graph = capture->graph;
    for (int i = 0; i < capture->member_count; i++)
        capture->members[i].stream->capture = NULL;
    list_remove(&captures, &capture->link);
    memory_free(capture);
    if (is_wanted)
        return graph;
    graph_release(graph);
    return NULL;
}

void capture_abandon(CUstream stream)
{
    if (stream->capture)
        finish(stream->capture, false);
}

static CUresult verdict_on(const struct capture *capture)
{
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != this_thread())
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    if (capture->is_spoiled)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    for (int i = 1; i < capture->member_count; i++)
        if (capture->members[0].clock.counts[i] != capture->members[i].clock.counts[i])
            return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(stream_resolve(&stream));
    if (!graph)
        return CUDA_ERROR_INVALID_VALUE;
    *graph = NULL;
    if (!stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (member_index(stream) != 0)
        return spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                     "ending on another stream");
    CUresult result = verdict_on(stream->capture);
    *graph = finish(stream->capture, result == CUDA_SUCCESS);
    return result;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(stream_resolve(&stream));
    if (!status)
        return CUDA_ERROR_INVALID_VALUE;
    if (blocking_captor(stream))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream->capture)
        *status = stream->capture->is_spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                              : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}
