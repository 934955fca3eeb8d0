/* Streams as queues. Work runs as late as the rules allow, so that a missing wait shows. */
#ifndef EMU_DRIVER_QUEUE_H
#define EMU_DRIVER_QUEUE_H

#include "emu/driver/driver.h"

/* The start of every kind of work. It is allocated with memory_allocate, and the queue frees it. */
struct work {
    struct work *next;
    CUresult (*run)(struct work *work, CUcontext context); /* a failure is sticky */
    void (*release)(struct work *work);                    /* may be NULL */
    const void *needs[2]; /* host storage or a kernel, which a graph must not outlive */
};

void work_free(struct work *work);

CUstream stream_create(CUcontext context, unsigned flags);
void stream_free(CUstream stream);

/* Turns a handle, which may be one of the default streams, into a stream of the current context. */
CUresult stream_resolve(CUstream *stream);

struct stream_mark stream_end(CUstream stream);

/* Takes `work`, even if it fails. NULL, from a failed allocation, gives the error for that. */
CUresult queue_add(CUstream stream, struct work *work);
CUresult queue_add_wait(CUstream stream, struct stream_mark mark);

bool queue_has_reached(struct stream_mark mark);

/* These run what is needed, and nothing else. They give the context's sticky error. */
CUresult queue_run_until(CUcontext context, struct stream_mark mark);
CUresult queue_run_context(CUcontext context);

#endif
