/* Emitted kernels, and a cache of them by variant name. */
#ifndef OPS_KERNEL_H
#define OPS_KERNEL_H

#include "emit/program.h"
#include "ops/gpu.h"

#include <stdatomic.h>

struct kernel {
    struct program *program;
    struct buffer cubin;
    uint8_t sha256[SM86T_SHA256_BYTES];
    int64_t failed_instruction; /* the one that could not be encoded, or -1 */
    atomic_bool is_dumped;

    /* Written by kernel_write_texts. */
    struct buffer ptx;
    struct buffer listing;
};

/* Shared by the plans that use its kernels, from any thread. */
struct kernel_cache;

/* NULL if the host is out of memory. */
struct kernel_cache *kernel_cache_create(void);
struct kernel_cache *kernel_cache_retain(struct kernel_cache *cache);
void kernel_cache_release(struct kernel_cache *cache);

/* Guards whatever is made on first use: a kernel's texts, and a plan's reports. */
void kernel_cache_lock(struct kernel_cache *cache);
void kernel_cache_unlock(struct kernel_cache *cache);

/* Finds the kernel of that name, or emits it. It lasts as long as the cache. */
sm86t_status kernel_cache_get(struct kernel_cache *cache, struct kernel **out, const char *variant,
                              const struct gpu_launch *launch);

/* Fails, with SM86T_ERROR_EMIT, if the kernel has no cubin. */
sm86t_status kernel_check_encoded(const struct kernel *kernel);

/* Most kernels are never shown and never run as PTX, so their texts wait until they are wanted.
 * The caller holds the cache's lock. */
sm86t_status kernel_write_texts(struct kernel *kernel);

#endif
