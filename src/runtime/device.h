/* What the layers above need from a device, beyond the public calls. It knows no op. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include <sm86train/device.h>

#include <stdbool.h>

struct pool;

/* Adds a holder. sm86t_device_free drops one, and the last closes the device. */
sm86t_device *device_retain(sm86t_device *device);

/* Unlike the public calls' memory, this does not hold the device, which may own it. */
sm86t_status device_allocate(sm86t_device *device, void **out, uint64_t bytes);
void device_release(sm86t_device *device, void *memory);

/* With every field set. */
const sm86t_target *device_target(const sm86t_device *device);

/* A word of device memory, which a kernel sets to 1 when it meets an index out of range. */
uint32_t *device_index_flag(const sm86t_device *device);

/* Both are queued on the stream. */
sm86t_status device_clear(sm86t_device *device, void *memory, uint64_t bytes, sm86t_stream stream);
sm86t_status device_copy(sm86t_device *device, void *destination, const void *source,
                         uint64_t bytes, sm86t_stream stream);

/* Waits for the work on all of the device's streams. */
sm86t_status device_wait_idle(sm86t_device *device);

/* The one object that the layer above may keep with a device. The first call makes it with
 * `create`; `destroy` runs when the device closes, while its memory can still be released. If
 * `create` gives NULL, memory has run out. A forked child is refused. */
sm86t_status device_attachment(sm86t_device *device, void **out, void *(*create)(void),
                               void (*destroy)(void *attachment, sm86t_device *device));

enum device_counter {
    DEVICE_CUBIN_LAUNCHES,
    DEVICE_PTX_LAUNCHES,
    DEVICE_CPU_KERNELS,
    DEVICE_REPLAYS,
    DEVICE_CUBLASLT_CALLS,
    DEVICE_COUNTERS
};

/* Counts work that was queued. Inside device_record, it is counted at each replay instead. */
void device_count(sm86t_device *device, enum device_counter counter, uint64_t count);

/* Replays. The caller keeps the device open for as long as it keeps one, or a stage. */

struct device_replay;
typedef sm86t_status device_work(void *context, sm86t_stream stream);

/* Calls `work` with the device's context current, if it has one. */
sm86t_status device_visit(sm86t_device *device, device_work *work, void *context,
                          sm86t_stream stream);

/* Records, and does not run, what `queue` puts on the stream that it is given: launches, clears and
 * device copies, with their arguments and addresses frozen. On a device with no graphs `*out` is
 * NULL, and `queue` is not called. */
sm86t_status device_record(sm86t_device *device, struct device_replay **out, device_work *queue,
                           void *context);

/* Queues all of it as one graph. That cannot be done on a stream that is capturing. */
sm86t_status device_replay(sm86t_device *device, const struct device_replay *replay,
                           sm86t_stream stream);
void device_replay_free(sm86t_device *device, struct device_replay *replay);

sm86t_status device_is_capturing(sm86t_device *device, sm86t_stream stream, bool *is_capturing);

/* Fails, and leaves the capture unspoiled, if the stream is capturing. `action` starts the message.
 * Uploads, downloads and synchronising all check this. */
sm86t_status device_refuse_capture(sm86t_device *device, sm86t_stream stream, const char *action);

/* Stages: uploads of up to `bytes` that overlap the stream's earlier work. The source may be reused
 * at once, and the host waits only when it is several uploads ahead. One thread at a time. */

struct device_stage;

sm86t_status device_stage_create(sm86t_device *device, struct device_stage **out, uint64_t bytes);
sm86t_status device_stage_upload(struct device_stage *stage, void *destination, const void *source,
                                 uint64_t bytes, sm86t_stream stream);

/* Waits for its uploads. NULL is harmless, here and in device_replay_free. */
void device_stage_free(struct device_stage *stage);

/* GPUs only. */

struct device_image {
    sm86t_backend backend; /* SM86: `code` is a cubin. PTX: it is text. */
    const void *code;
    const char *entry; /* one name has one image for each backend */
    uint32_t dynamic_shared_bytes;
};

struct device_function;

/* Loads the image, unless it is loaded already. The function lasts as long as the device. */
sm86t_status device_load(sm86t_device *device, const struct device_function **out,
                         const struct device_image *image);

/* `arguments` points to each parameter's value, in order. */
sm86t_status device_launch(sm86t_device *device, const struct device_function *function,
                           const uint32_t grid[3], const uint32_t block[3], void **arguments,
                           sm86t_stream stream);

/* The CPU only. Runs one kernel with the device's threads to itself, and counts it. */
sm86t_status device_run_on_cpu(sm86t_device *device, void (*kernel)(void *context, struct pool *),
                               void *context);

#endif
