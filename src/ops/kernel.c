#include "ops/kernel.h"

#include "base/lock.h"
#include "base/memory.h"
#include "base/sha256.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

struct kernel_cache {
    atomic_int holders;
    struct lock lock;
    struct kernel **kernels;
    size_t count, capacity;
};

static void kernel_free(struct kernel *kernel)
{
    program_free(kernel->program);
    buffer_free(&kernel->cubin);
    buffer_free(&kernel->ptx);
    buffer_free(&kernel->listing);
    memory_free(kernel);
}

static sm86t_status kernel_build(struct kernel *kernel, const char *variant,
                                 const struct gpu_launch *launch)
{
    struct kb *builder;
    TRY(kb_create(&builder, variant));
    launch->emit(builder, launch->spec);
    TRY(kb_finish(builder, &kernel->program));

    struct program_encoding encoding = {.failed_instruction = -1};
    sm86t_status status = program_write_cubin(kernel->program, &kernel->cubin, &encoding);
    kernel->failed_instruction = encoding.failed_instruction;
    if (status == SM86T_OK)
        sha256_of(kernel->cubin.data, kernel->cubin.size, kernel->sha256);
    /* A kernel that cannot be encoded is kept, so that its image result can say where. */
    return kernel->failed_instruction >= 0 ? SM86T_OK : status;
}

sm86t_status kernel_check_encoded(const struct kernel *kernel)
{
    if (kernel->failed_instruction < 0)
        return SM86T_OK;
    return failure(SM86T_ERROR_EMIT, "%s: instruction %" PRId64 " could not be encoded",
                   kernel->program->name, kernel->failed_instruction);
}

sm86t_status kernel_write_texts(struct kernel *kernel)
{
    if (kernel->ptx.data)
        return SM86T_OK;
    sm86t_status status = program_write_listing(kernel->program, &kernel->listing);
    if (status == SM86T_OK)
        status = program_write_ptx(kernel->program, &kernel->ptx);
    if (status != SM86T_OK) {
        buffer_free(&kernel->listing);
        buffer_free(&kernel->ptx);
    }
    return status;
}

struct kernel_cache *kernel_cache_create(void)
{
    struct kernel_cache *cache = MEMORY_NEW(struct kernel_cache, 1);
    if (cache) {
        atomic_init(&cache->holders, 1);
        lock_init(&cache->lock);
    }
    return cache;
}

struct kernel_cache *kernel_cache_retain(struct kernel_cache *cache)
{
    atomic_fetch_add(&cache->holders, 1);
    return cache;
}

void kernel_cache_release(struct kernel_cache *cache)
{
    if (!cache || atomic_fetch_sub(&cache->holders, 1) > 1)
        return;
    for (size_t i = 0; i < cache->count; i++)
        kernel_free(cache->kernels[i]);
    memory_free(cache->kernels);
    lock_destroy(&cache->lock);
    memory_free(cache);
}

void kernel_cache_lock(struct kernel_cache *cache)
{
    lock_acquire(&cache->lock);
}

void kernel_cache_unlock(struct kernel_cache *cache)
{
    lock_release(&cache->lock);
}

static sm86t_status find_or_emit(struct kernel_cache *cache, struct kernel **out,
                                 const char *variant, const struct gpu_launch *launch)
{
    for (size_t i = 0; i < cache->count; i++) {
        if (strcmp(cache->kernels[i]->program->name, variant) == 0) {
            *out = cache->kernels[i];
            return SM86T_OK;
        }
    }
    if (!MEMORY_RESERVE(cache->kernels, cache->capacity, cache->count + 1))
        return failure_out_of_memory();
    struct kernel *kernel = MEMORY_NEW(struct kernel, 1);
    if (!kernel)
        return failure_out_of_memory();
    sm86t_status status = kernel_build(kernel, variant, launch);
    if (status != SM86T_OK) {
        kernel_free(kernel);
        return status;
    }
    cache->kernels[cache->count++] = kernel;
    *out = kernel;
    return SM86T_OK;
}

sm86t_status kernel_cache_get(struct kernel_cache *cache, struct kernel **out, const char *variant,
                              const struct gpu_launch *launch)
{
    kernel_cache_lock(cache);
    sm86t_status status = find_or_emit(cache, out, variant, launch);
    kernel_cache_unlock(cache);
    return status;
}
