#include "ops/device_cache.h"

#include "base/lock.h"
#include "base/memory.h"
#include "ops/kernel.h"
#include "ops/plan.h"
#include "runtime/device.h"

#include <string.h>

enum {
    CACHED_PLANS = 256,
    CACHED_WORKSPACES = 32,
    PER_THREAD_STREAM = 2, /* CUDA's handle for a stream that is another in each thread */
};

struct workspace {
    const void *owner;
    void *memory;
    size_t bytes;
};

/* Both lists are in order of use, the latest first, and the last entry makes room for a new one. */
struct device_cache {
    struct kernel_cache *kernels;
    struct device_records records;
    struct lock lock; /* held for a whole call, so that no two interleave on one workspace */
    sm86t_plan *plans[CACHED_PLANS];
    struct workspace workspaces[CACHED_WORKSPACES];
    void *replaced; /* a workspace that this call must release */
};

static void *create(void)
{
    struct device_cache *cache = MEMORY_NEW(struct device_cache, 1);
    struct kernel_cache *kernels = kernel_cache_create();
    if (!cache || !kernels) {
        memory_free(cache);
        kernel_cache_release(kernels);
        return NULL;
    }
    cache->kernels = kernels;
    lock_init(&cache->lock);
    return cache;
}

static void destroy(void *attachment, sm86t_device *device)
{
    struct device_cache *cache = attachment;
    for (int i = 0; i < CACHED_PLANS; i++)
        sm86t_plan_free(cache->plans[i]);
    for (int i = 0; i < CACHED_WORKSPACES; i++)
        device_release(device, cache->workspaces[i].memory);
    kernel_cache_release(cache->kernels);
    memory_free(cache->records.verdict);
    memory_free(cache->records.evidence);
    lock_destroy(&cache->lock);
    memory_free(cache);
}

static sm86t_status cache_of(sm86t_device *device, struct device_cache **out)
{
    void *attachment;
    TRY(device_attachment(device, &attachment, create, destroy));
    *out = attachment;
    return SM86T_OK;
}

sm86t_status device_cache_kernels(sm86t_device *device, struct kernel_cache **out)
{
    struct device_cache *cache;
    TRY(cache_of(device, &cache));
    *out = cache->kernels;
    return SM86T_OK;
}

sm86t_status device_cache_records(sm86t_device *device, struct device_records **out)
{
    struct device_cache *cache;
    TRY(cache_of(device, &cache));
    *out = &cache->records;
    return SM86T_OK;
}

static bool serves(const sm86t_plan *plan, const struct op_request *request)
{
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): op_check clears the padding */
    return plan && memcmp(&plan->request, request, sizeof *request) == 0;
}

/* Brings the request's plan to the front. */
static sm86t_status find_plan(struct device_cache *cache, sm86t_device *device,
                              const struct op_request *request, sm86t_stream stream)
{
    size_t at = 0;
    while (at + 1 < CACHED_PLANS && cache->plans[at] && !serves(cache->plans[at], request))
        at++;
    sm86t_plan *plan = cache->plans[at];
    if (!serves(plan, request)) {
        TRY(device_refuse_capture(device, stream, "the first call with these types and shapes"));
        TRY(plan_create_on(device, &plan, request));
        sm86t_plan_free(cache->plans[at]);
    }
    memmove(cache->plans + 1, cache->plans, at * sizeof(sm86t_plan *));
    cache->plans[0] = plan;
    return SM86T_OK;
}

/* Brings the stream's workspace to the front, with at least that many bytes. */
static sm86t_status find_workspace(struct device_cache *cache, sm86t_device *device,
                                   sm86t_stream stream, size_t bytes)
{
    static _Thread_local char this_thread;
    const void *owner = (uintptr_t)stream == PER_THREAD_STREAM ? &this_thread : stream;
    struct workspace *list = cache->workspaces;
    size_t at = 0;
    while (at + 1 < CACHED_WORKSPACES && list[at].memory && list[at].owner != owner)
        at++;
    struct workspace found = list[at];
    if (found.owner != owner || found.bytes < bytes) {
        found = (struct workspace){.owner = owner, .bytes = bytes};
        TRY(device_allocate(device, &found.memory, bytes));
        cache->replaced = list[at].memory;
    }
    memmove(list + 1, list, at * sizeof *list);
    list[0] = found;
    return SM86T_OK;
}

static sm86t_status run(struct device_cache *cache, sm86t_device *device,
                        const struct op_request *request, struct op_call *call, sm86t_stream stream)
{
    TRY(find_plan(cache, device, request, stream));
    const sm86t_plan *plan = cache->plans[0];
    if (plan->workspace_bytes) {
        bool is_capturing; /* a capture would keep the address, and a later call may free it */
        TRY(device_is_capturing(device, stream, &is_capturing));
        REQUIRE(!is_capturing,
                "%s needs a workspace, so to capture it, run a plan with one of your own",
                request->problem.contract->name);
        TRY(find_workspace(cache, device, stream, plan->workspace_bytes));
        call->workspace = cache->workspaces[0].memory;
    }
    return plan_queue(plan, call, stream);
}

sm86t_status device_cache_run(sm86t_device *device, const struct op_request *request,
                              struct op_call *call, sm86t_stream stream)
{
    struct device_cache *cache;
    TRY(cache_of(device, &cache));
    lock_acquire(&cache->lock);
    sm86t_status status = run(cache, device, request, call, stream);
    void *replaced = cache->replaced;
    cache->replaced = NULL;
    lock_release(&cache->lock);
    /* Queued work may still use it. The wait is for others' recordings too, which take the lock. */
    sm86t_status waited = replaced ? device_wait_idle(device) : SM86T_OK;
    device_release(device, replaced);
    return status == SM86T_OK ? waited : status;
}
