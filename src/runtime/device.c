/* The calls that are the same on every device: lifetime, memory and the index flag. */
#include "base/error.h"
#include "base/fork.h"
#include "base/memory.h"
#include "base/sized.h"
#include "runtime/kind.h"

#include <stdio.h>

bool device_is_inherited(const sm86t_device *device)
{
    return device->process != fork_process_id();
}

sm86t_status device_check_process(const sm86t_device *device)
{
    if (device_is_inherited(device))
        return failure(SM86T_ERROR_NO_DEVICE,
                       "%s was opened before a fork, and cannot be used in the child",
                       device->name);
    return SM86T_OK;
}

static sm86t_status read_index_flag(sm86t_device *device, uint32_t *flag, sm86t_stream stream)
{
    return sm86t_device_download(device, flag, device->index_flag, sizeof *flag, stream);
}

/* Reading it back waits, so that kernels on other streams find it clear too. */
static sm86t_status clear_index_flag(sm86t_device *device, sm86t_stream stream)
{
    uint32_t flag;
    TRY(device_clear(device, device->index_flag, sizeof flag, stream));
    return read_index_flag(device, &flag, stream);
}

sm86t_status device_finish_opening(sm86t_device **out, sm86t_device *device)
{
    device->target.size = sizeof device->target;
    device->holders = 1;
    device->process = fork_process_id();
    lock_init(&device->index_flag_lock);
    lock_init(&device->attachment_lock);

    void *flag = NULL;
    sm86t_status status = device_allocate(device, &flag, sizeof *device->index_flag);
    device->index_flag = flag;
    if (status == SM86T_OK)
        status = clear_index_flag(device, NULL);
    if (status == SM86T_OK)
        *out = device;
    else
        sm86t_device_free(device);
    return status;
}

sm86t_device *device_retain(sm86t_device *device)
{
    device->holders++;
    return device;
}

/* A child leaves its parent's device as it is: another thread may have been changing it. */
void sm86t_device_free(sm86t_device *device)
{
    if (!device || device_is_inherited(device) || --device->holders > 0)
        return;
    if (device->attachment)
        device->destroy_attachment(device->attachment, device);
    device_release(device, device->index_flag);
    device->kind->close(device);
    lock_destroy(&device->index_flag_lock);
    lock_destroy(&device->attachment_lock);
    memory_free(device);
}

const sm86t_target *device_target(const sm86t_device *device)
{
    return &device->target;
}

uint32_t *device_index_flag(const sm86t_device *device)
{
    return device->index_flag;
}

sm86t_status device_attachment(sm86t_device *device, void **out, void *(*create)(void),
                               void (*destroy)(void *attachment, sm86t_device *device))
{
    TRY(device_check_process(device));
    lock_acquire(&device->attachment_lock);
    if (!device->attachment) {
        device->attachment = create();
        device->destroy_attachment = destroy;
    }
    *out = device->attachment;
    lock_release(&device->attachment_lock);
    return *out ? SM86T_OK : failure_out_of_memory();
}

static _Thread_local uint64_t *diverted_counts;

void device_divert_counts(uint64_t counts[DEVICE_COUNTERS])
{
    diverted_counts = counts;
}

void device_count(sm86t_device *device, enum device_counter counter, uint64_t count)
{
    if (diverted_counts)
        diverted_counts[counter] += count;
    else
        device->counts[counter] += count;
}

void device_reset_counts(sm86t_device *device)
{
    for (int counter = 0; counter < DEVICE_COUNTERS; counter++)
        device->counts[counter] = 0;
}

void device_set_note(sm86t_device *device, const char *note)
{
    snprintf(device->note, sizeof device->note, "%s", note);
}

sm86t_status device_observe(sm86t_device *device, struct device_facts *facts)
{
    *facts = (struct device_facts){0};
    return device->kind->observe(device, facts);
}

sm86t_status sm86t_device_describe(const sm86t_device *device, sm86t_device_info *info)
{
    REQUIRE(device, "the device is NULL");
    sm86t_device_info ours = {
        .is_emulated = device->is_emulated,
        .name = device->name,
        .description = device->description,
        .note = device->note[0] ? device->note : NULL,
        .driver_version = device->driver_version,
        .target = &device->target,
        .memory_bytes = device->memory_bytes,
        .cubin_launches = device->counts[DEVICE_CUBIN_LAUNCHES],
        .ptx_launches = device->counts[DEVICE_PTX_LAUNCHES],
        .cpu_kernels = device->counts[DEVICE_CPU_KERNELS],
        .replays = device->counts[DEVICE_REPLAYS],
        .cublaslt_calls = device->counts[DEVICE_CUBLASLT_CALLS],
    };
    return SIZED_WRITE(info, ours);
}

sm86t_status device_allocate(sm86t_device *device, void **out, uint64_t bytes)
{
    void *memory = NULL;
    sm86t_status status = bytes ? device->kind->allocate(device, &memory, bytes) : SM86T_OK;
    if (status != SM86T_OK)
        return failure_within(status, "cannot allocate %llu bytes on %s", (unsigned long long)bytes,
                              device->name);
    *out = memory;
    return SM86T_OK;
}

void device_release(sm86t_device *device, void *memory)
{
    if (device && memory)
        device->kind->release(device, memory);
}

sm86t_status sm86t_device_allocate(sm86t_device *device, void **out, uint64_t bytes)
{
    REQUIRE(out, "out is NULL");
    *out = NULL;
    REQUIRE(device, "the device is NULL");
    TRY(device_allocate(device, out, bytes));
    if (*out)
        device_retain(device);
    return SM86T_OK;
}

void sm86t_device_release(sm86t_device *device, void *memory)
{
    device_release(device, memory);
    if (memory)
        sm86t_device_free(device);
}

static sm86t_status check_copy(const sm86t_device *device, const void *destination,
                               const void *source, uint64_t bytes)
{
    REQUIRE(device, "the device is NULL");
    REQUIRE(!bytes || (destination && source), "the %s of a copy of %llu bytes is NULL",
            destination ? "source" : "destination", (unsigned long long)bytes);
    return SM86T_OK;
}

sm86t_status sm86t_device_upload(sm86t_device *device, void *destination, const void *source,
                                 uint64_t bytes, sm86t_stream stream)
{
    TRY(check_copy(device, destination, source, bytes));
    return bytes ? device->kind->upload(device, destination, source, bytes, stream) : SM86T_OK;
}

sm86t_status sm86t_device_download(sm86t_device *device, void *destination, const void *source,
                                   uint64_t bytes, sm86t_stream stream)
{
    TRY(check_copy(device, destination, source, bytes));
    return bytes ? device->kind->download(device, destination, source, bytes, stream) : SM86T_OK;
}

sm86t_status device_copy(sm86t_device *device, void *destination, const void *source,
                         uint64_t bytes, sm86t_stream stream)
{
    TRY(check_copy(device, destination, source, bytes));
    return bytes ? device->kind->copy(device, destination, source, bytes, stream) : SM86T_OK;
}

sm86t_status device_clear(sm86t_device *device, void *memory, uint64_t bytes, sm86t_stream stream)
{
    return bytes ? device->kind->clear(device, memory, bytes, stream) : SM86T_OK;
}

sm86t_status device_wait_idle(sm86t_device *device)
{
    return device->kind->wait_idle ? device->kind->wait_idle(device) : SM86T_OK;
}

/* Of several threads that saw the flag, only the first to take the lock still finds it set. */
static sm86t_status take_queued_index_flag(sm86t_device *device, uint32_t *flag,
                                           sm86t_stream stream)
{
    TRY(read_index_flag(device, flag, stream));
    if (!*flag)
        return SM86T_OK;
    lock_acquire(&device->index_flag_lock);
    sm86t_status status = read_index_flag(device, flag, stream);
    if (status == SM86T_OK && *flag)
        status = clear_index_flag(device, stream);
    lock_release(&device->index_flag_lock);
    return status;
}

sm86t_status sm86t_device_synchronize(sm86t_device *device, sm86t_stream stream)
{
    REQUIRE(device, "the device is NULL");
    uint32_t flag = 0;
    if (device->kind->wait_idle)
        TRY(take_queued_index_flag(device, &flag, stream));
    else /* the flag is the host's, and another thread's kernel may be setting it */
        flag = __atomic_exchange_n(device->index_flag, 0, __ATOMIC_RELAXED);
    if (!flag)
        return SM86T_OK;
    return failure(SM86T_ERROR_INDEX,
                   "an op on %s was given an index out of range: an id, a label or a position",
                   device->name);
}

const char *sm86t_backend_name(sm86t_backend backend)
{
    static const char *const names[] = {
        [SM86T_BACKEND_SM86] = "sm86",         [SM86T_BACKEND_PTX] = "ptx",
        [SM86T_BACKEND_CUBLASLT] = "cublaslt", [SM86T_BACKEND_CPU] = "cpu",
        [SM86T_BACKEND_CALLER] = "caller",
    };
    return backend < COUNT_OF(names) ? names[backend] : NULL;
}
