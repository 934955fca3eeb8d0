#include "emu/driver/capture.h"

#include "base/memory.h"

enum {
    MOST_PENDING = 4096 /* in one stream; a real driver blocks too when its queue is full */
};

struct wait {
    struct work work;
    struct stream_mark mark;
};

void work_free(struct work *work)
{
    if (work && work->release)
        work->release(work);
    memory_free(work);
}

CUstream stream_create(CUcontext context, unsigned flags)
{
    CUstream stream = MEMORY_NEW(struct CUstream_st, 1);
    if (!stream)
        return NULL;
    *stream = (struct CUstream_st){.context = context, .number = ++emu.serial, .flags = flags};
    list_add(&context->streams, &stream->link);
    return stream;
}

static struct work *take_next(CUstream stream)
{
    struct work *work = stream->first;
    stream->first = work->next;
    stream->done++;
    return work;
}

void stream_free(CUstream stream)
{
    capture_abandon(stream);
    while (stream->first)
        work_free(take_next(stream));
    list_remove(&stream->context->streams, &stream->link);
    memory_free(stream);
}

static CUstream stream_of_this_thread(CUcontext context)
{
    static _Thread_local char this_thread;
    for (struct link *link = context->streams; link; link = link->next)
        if (((CUstream)link)->thread == &this_thread)
            return (CUstream)link;
    CUstream stream = stream_create(context, 0);
    if (stream)
        stream->thread = &this_thread;
    return stream;
}

CUresult stream_resolve(CUstream *stream)
{
    CUcontext context = context_current();
    if (!*stream || *stream == CU_STREAM_LEGACY)
        *stream = context->default_stream;
    else if (*stream == CU_STREAM_PER_THREAD)
        *stream = stream_of_this_thread(context);
    else if (!list_holds(context->streams, *stream))
        return CUDA_ERROR_INVALID_HANDLE;
    return *stream ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

struct stream_mark stream_end(CUstream stream)
{
    return (struct stream_mark){stream->number, stream->queued};
}

static CUstream stream_numbered(uint64_t number)
{
    for (struct link *context = emu.contexts; context; context = context->next)
        for (struct link *link = ((CUcontext)context)->streams; link; link = link->next)
            if (((CUstream)link)->number == number)
                return (CUstream)link;
    return NULL;
}

bool queue_has_reached(struct stream_mark mark)
{
    CUstream stream = stream_numbered(mark.stream);
    return !stream || stream->done >= mark.position;
}

/* A wait names only work that was queued before it, so this cannot come back to the same stream
 * for more. Work behind a fault is dropped. */
CUresult queue_run_until(CUcontext context, struct stream_mark mark)
{
    CUstream stream = stream_numbered(mark.stream);
    while (stream && stream->done < mark.position) {
        struct work *work = take_next(stream);
        CUcontext owner = stream->context;
        if (owner->sticky_error == CUDA_SUCCESS)
            owner->sticky_error = work->run(work, owner);
        work_free(work);
    }
    return context->sticky_error;
}

/* The stream that was used last goes first, which is the order most likely to show a race. */
CUresult queue_run_context(CUcontext context)
{
    for (;;) {
        CUstream latest = NULL;
        for (struct link *link = context->streams; link; link = link->next) {
            CUstream stream = (CUstream)link;
            if (stream->first && (!latest || stream->last_queued_at > latest->last_queued_at))
                latest = stream;
        }
        if (!latest)
            return context->sticky_error;
        queue_run_until(context, stream_end(latest));
    }
}

static void append(CUstream stream, struct work *work)
{
    work->next = NULL;
    if (stream->first)
        stream->last->next = work;
    else
        stream->first = work;
    stream->last = work;
    stream->queued++;
    stream->last_queued_at = ++emu.serial;
}

static CUresult run_wait(struct work *work, CUcontext context)
{
    return queue_run_until(context, ((struct wait *)work)->mark);
}

CUresult queue_add_wait(CUstream stream, struct stream_mark mark)
{
    if (queue_has_reached(mark))
        return CUDA_SUCCESS;
    struct wait *wait = MEMORY_NEW(struct wait, 1);
    if (!wait)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *wait = (struct wait){.work.run = run_wait, .mark = mark};
    append(stream, &wait->work);
    return CUDA_SUCCESS;
}

/* The default stream and the blocking streams wait for each other. */
static CUresult add_implicit_waits(CUstream stream)
{
    CUstream default_stream = stream->context->default_stream;
    TRY_DRIVER(capture_forbid_implicit(stream));
    if (stream->flags & CU_STREAM_NON_BLOCKING)
        return CUDA_SUCCESS;
    if (stream != default_stream)
        return queue_add_wait(stream, stream_end(default_stream));
    for (struct link *link = stream->context->streams; link; link = link->next) {
        CUstream other = (CUstream)link;
        if (other != stream && !(other->flags & CU_STREAM_NON_BLOCKING))
            TRY_DRIVER(queue_add_wait(stream, stream_end(other)));
    }
    return CUDA_SUCCESS;
}

CUresult queue_add(CUstream stream, struct work *work)
{
    if (work && stream->capture)
        return capture_add(stream, work);
    CUresult result = work ? add_implicit_waits(stream) : CUDA_ERROR_OUT_OF_MEMORY;
    if (result != CUDA_SUCCESS) {
        work_free(work);
        return result;
    }
    append(stream, work);
    if (stream->queued - stream->done <= MOST_PENDING)
        return CUDA_SUCCESS;
    struct stream_mark oldest = {stream->number, stream->queued - MOST_PENDING};
    return queue_run_until(stream->context, oldest);
}
