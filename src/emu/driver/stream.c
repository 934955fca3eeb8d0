/* The entry points for streams and events. */
#include "base/memory.h"
#include "base/system.h"
#include "emu/driver/capture.h"

struct record {
    struct work work;
    CUevent event; /* which may have been destroyed, or recorded again, by the time this runs */
    struct stream_mark mark;
};

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    if (!stream || flags > CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    *stream = stream_create(context_current(), flags);
    return *stream ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    (void)priority; /* it promises no order */
    return cuStreamCreate(stream, flags);
}

/* Streams and events may be destroyed from any context, and after a fault. */
static CUcontext owner_of(const void *handle, bool is_event)
{
    for (struct link *link = emu.contexts; link; link = link->next) {
        CUcontext context = (CUcontext)link;
        if (list_holds(is_event ? context->events : context->streams, handle))
            return context;
    }
    return NULL;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    ENTER(NEED_INIT);
    CUcontext context = owner_of(stream, false);
    if (!context)
        return CUDA_ERROR_INVALID_HANDLE;
    CUresult result = queue_run_until(context, stream_end(stream));
    stream_free(stream);
    return result;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(stream_resolve(&stream));
    if (!flags)
        return CUDA_ERROR_INVALID_VALUE;
    *flags = stream->flags;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    ENTER(NEED_INIT);
    if (!context)
        return CUDA_ERROR_INVALID_VALUE;
    bool is_default = (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD;
    *context = is_default ? context_current() : owner_of(stream, false);
    if (*context)
        return CUDA_SUCCESS;
    return is_default ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_HANDLE;
}

/* The first query of pending work finds it pending. The second runs it, so that polling ends. */
CUresult cuStreamQuery(CUstream stream)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(stream_resolve(&stream));
    TRY_DRIVER(capture_forbid_stream(stream, __func__));
    if (!stream->first || stream->polled_at == stream->queued)
        return queue_run_until(stream->context, stream_end(stream));
    stream->polled_at = stream->queued;
    return CUDA_ERROR_NOT_READY;
}

static CUresult run_record(struct work *work, CUcontext context)
{
    const struct record *record = (struct record *)work;
    CUevent event = record->event;
    if (list_holds(context->events, event) && event->mark.stream == record->mark.stream &&
        event->mark.position == record->mark.position)
        event->seconds = system_seconds();
    return CUDA_SUCCESS;
}

/* With no event, it serves to bring in the waits that the default stream implies. */
static CUresult add_record(CUstream stream, CUevent event)
{
    struct record *record = MEMORY_NEW(struct record, 1);
    if (!record)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *record = (struct record){.work.run = run_record, .event = event};
    TRY_DRIVER(queue_add(stream, &record->work));
    record->mark = stream_end(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(stream_resolve(&stream));
    TRY_DRIVER(capture_forbid_stream(stream, __func__));
    emu.machine.counters.waits++;
    if (stream == stream->context->default_stream)
        TRY_DRIVER(add_record(stream, NULL));
    return queue_run_until(stream->context, stream_end(stream));
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(stream_resolve(&stream));
    if (!owner_of(event, true))
        return CUDA_ERROR_INVALID_HANDLE;
    CUresult result = CUDA_ERROR_INVALID_VALUE;
    if (flags || capture_wait(stream, event, &result))
        return result;
    return queue_add_wait(stream, event->mark);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    if (!event || flags > (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return CUDA_ERROR_INVALID_VALUE;
    *event = MEMORY_NEW(struct CUevent_st, 1);
    if (!*event)
        return CUDA_ERROR_OUT_OF_MEMORY;
    **event = (struct CUevent_st){.context = context_current(), .flags = flags};
    list_add(&context_current()->events, &(*event)->link);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ENTER(NEED_INIT);
    CUcontext context = owner_of(event, true);
    if (!context)
        return CUDA_ERROR_INVALID_HANDLE;
    list_remove(&context->events, &event->link);
    memory_free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(stream_resolve(&stream));
    if (owner_of(event, true) != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture)
        return capture_record(stream, event);
    TRY_DRIVER(add_record(stream, event));
    event->capture_number = 0;
    event->mark = stream_end(stream);
    event->polled = false;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER(NEED_INIT);
    if (!owner_of(event, true))
        return CUDA_ERROR_INVALID_HANDLE;
    TRY_DRIVER(capture_forbid_event(event, __func__));
    if (event->polled || queue_has_reached(event->mark))
        return queue_run_until(event->context, event->mark);
    event->polled = true;
    return CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER(NEED_INIT);
    if (!owner_of(event, true))
        return CUDA_ERROR_INVALID_HANDLE;
    TRY_DRIVER(capture_forbid_event(event, __func__));
    emu.machine.counters.waits++;
    return queue_run_until(event->context, event->mark);
}

static CUresult check_timed(CUevent event)
{
    if (!owner_of(event, true) || !event->mark.stream || event->flags & CU_EVENT_DISABLE_TIMING)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY_DRIVER(event->context->sticky_error);
    return queue_has_reached(event->mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

/* The time that the host took to emulate the work, which says nothing about a GPU. */
CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end)
{
    ENTER(NEED_INIT);
    if (!milliseconds)
        return CUDA_ERROR_INVALID_VALUE;
    TRY_DRIVER(check_timed(start));
    TRY_DRIVER(check_timed(end));
    *milliseconds = (float)((end->seconds - start->seconds) * 1e3);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    return cuEventElapsedTime_v2(milliseconds, start, end);
}
