/* What every device holds, and the functions that a kind of device supplies. */
#ifndef RUNTIME_KIND_H
#define RUNTIME_KIND_H

#include "base/error.h"
#include "base/lock.h"
#include "runtime/open.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Arguments have been checked, and no size is zero. */
struct device_kind {
    sm86t_status (*allocate)(sm86t_device *device, void **out, uint64_t bytes);
    void (*release)(sm86t_device *device, void *memory);
    sm86t_status (*upload)(sm86t_device *device, void *destination, const void *source,
                           uint64_t bytes, sm86t_stream stream);
    /* This one waits for the stream. */
    sm86t_status (*download)(sm86t_device *device, void *destination, const void *source,
                             uint64_t bytes, sm86t_stream stream);
    sm86t_status (*copy)(sm86t_device *device, void *destination, const void *source,
                         uint64_t bytes, sm86t_stream stream);
    sm86t_status (*clear)(sm86t_device *device, void *memory, uint64_t bytes, sm86t_stream stream);
    sm86t_status (*observe)(sm86t_device *device, struct device_facts *facts);
    /* NULL if nothing is ever queued. */
    sm86t_status (*wait_idle)(sm86t_device *device);
    /* Gives up what the kind holds, but not the struct. */
    void (*close)(sm86t_device *device);
};

/* A kind's own struct starts with this one. */
struct sm86t_device {
    /* The kind sets these. */
    const struct device_kind *kind;
    sm86t_target target;
    char name[32];
    char description[256];
    uint64_t memory_bytes;
    uint32_t driver_version;
    bool is_emulated;

    atomic_uint_fast64_t counts[DEVICE_COUNTERS];
    char note[ERROR_MESSAGE_BYTES];
    atomic_int holders;
    int64_t process;
    uint32_t *index_flag;
    struct lock index_flag_lock;
    struct lock attachment_lock;
    void *attachment;
    void (*destroy_attachment)(void *attachment, sm86t_device *device);
};

/* The last step of opening, once the kind has set its fields. On failure the device is freed. */
sm86t_status device_finish_opening(sm86t_device **out, sm86t_device *device);

/* Until it is called with NULL, this thread's device_count adds to `counts` instead. */
void device_divert_counts(uint64_t counts[DEVICE_COUNTERS]);

/* Neither threads nor a driver survive a fork, so a device works only where it was opened. */
bool device_is_inherited(const sm86t_device *device);
sm86t_status device_check_process(const sm86t_device *device);

#endif
