/* Stream capture, and the graphs that it makes. */
#ifndef EMU_DRIVER_CAPTURE_H
#define EMU_DRIVER_CAPTURE_H

#include "emu/driver/queue.h"

/* Work in the order that it was captured, which is one that its dependencies allow. */
struct CUgraph_st {
    struct link link;
    CUcontext context;
    struct work *first, *last;
    int holders;       /* its own handle, its executables, and their queued launches */
    bool is_destroyed; /* as a handle */
    bool is_dangling;  /* memory or a module that it names is gone */
};

CUgraph graph_create(CUcontext context);
void graph_release(CUgraph graph);

/* Says that host storage or a kernel in this range is about to be freed. */
void graphs_notice_free(const void *start, size_t bytes);

/* Takes `work`, even if it fails. */
CUresult capture_add(CUstream stream, struct work *work);

CUresult capture_record(CUstream stream, CUevent event);

/* Whether a wait has to do with a capture; if so, `result` is what came of it. */
bool capture_wait(CUstream stream, CUevent event, CUresult *result);

/* Each fails, and spoils the captures concerned, if the rules forbid the call now. */

/* Allocating, freeing and loading, which a capture's mode rules on. */
CUresult capture_forbid_unsafe(const char *call);
CUresult capture_forbid_stream(CUstream stream, const char *call);
CUresult capture_forbid_context(CUcontext context, const char *call);
CUresult capture_forbid_event(CUevent event, const char *call);

/* The default stream would wait for any blocking stream that is capturing. */
CUresult capture_forbid_implicit(CUstream stream);

/* For a stream that is being freed. */
void capture_abandon(CUstream stream);

#endif
