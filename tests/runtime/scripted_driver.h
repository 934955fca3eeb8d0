/* A driver that does no work, but can be any card, can fail any call, and counts what is held. It
 * fails the test if a call comes in the wrong context. */
#ifndef RUNTIME_SCRIPTED_DRIVER_H
#define RUNTIME_SCRIPTED_DRIVER_H

#include "runtime/cuda/driver.h"

#define OUR_CONTEXT ((CUcontext)(uintptr_t)0x100)
#define OTHER_CONTEXT ((CUcontext)(uintptr_t)0x200)
#define CALLERS_STREAM ((CUstream)(uintptr_t)0x300)

extern struct script {
    int capability;
    int calls_until_failure; /* 0 for never */
    CUcontext stack[4];
    int depth;
    int retains, allocations, modules, streams, events, graphs; /* now held */
    int loads, queued_launches;
    unsigned allowed_shared_bytes;
    CUstream stream;    /* of the latest queued work */
    CUstream capturing; /* NULL if none is */
} script;

/* It has two GPUs. A launch must have a grid of 1 x 2 x 3 and a block of 4 x 5 x 6. */
extern const struct cuda_driver scripted_driver;

#endif
