/* The CPU device: host memory and a pool of threads. Every call is done when it returns. */
#include "base/error.h"
#include "base/free_memory.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/pool.h"
#include "base/system.h"
#include "runtime/cpu/cpu.h"
#include "runtime/kind.h"

#include <stdio.h>

struct cpu_device {
    sm86t_device common;
    struct pool *pool;
    struct lock pool_lock;
};

static const struct {
    const char *setting;
    const char *label;
} vector_sets[] = {
    [SM86T_VECTOR_PORTABLE] = {"portable", "portable C"},
    [SM86T_VECTOR_AVX2] = {"avx2", "AVX2"},
    [SM86T_VECTOR_AVX512] = {"avx512", "AVX-512"},
    [SM86T_VECTOR_AVX512_BF16] = {"avx512bf16", "AVX-512 with bf16"},
};

const char *sm86t_vector_set_name(sm86t_vector_set set)
{
    return set < COUNT_OF(vector_sets) ? vector_sets[set].setting : NULL;
}

static sm86t_status allocate(sm86t_device *device, void **out, uint64_t bytes)
{
    (void)device;
    *out = bytes <= PTRDIFF_MAX ? memory_allocate_aligned(bytes) : NULL;
    if (!*out)
        return failure_out_of_memory();
    system_prefer_huge_pages(*out, bytes);
    return SM86T_OK;
}

static void release(sm86t_device *device, void *memory)
{
    (void)device;
    memory_free(memory);
}

static sm86t_status copy(sm86t_device *device, void *destination, const void *source,
                         uint64_t bytes, sm86t_stream stream)
{
    (void)device;
    (void)stream;
    memmove(destination, source, bytes);
    return SM86T_OK;
}

static sm86t_status clear(sm86t_device *device, void *memory, uint64_t bytes, sm86t_stream stream)
{
    (void)device;
    (void)stream;
    memset(memory, 0, bytes);
    return SM86T_OK;
}

static sm86t_status observe(sm86t_device *device, struct device_facts *facts)
{
    (void)device;
    facts->free_bytes = free_memory_bytes();
    return SM86T_OK;
}

static void close_cpu(sm86t_device *device)
{
    struct cpu_device *cpu = (struct cpu_device *)device;
    pool_free(cpu->pool);
    lock_destroy(&cpu->pool_lock);
}

static const struct device_kind cpu_kind = {
    .allocate = allocate,
    .release = release,
    .upload = copy,
    .download = copy,
    .copy = copy,
    .clear = clear,
    .observe = observe,
    .close = close_cpu,
};

sm86t_status device_run_on_cpu(sm86t_device *device, void (*kernel)(void *context, struct pool *),
                               void *context)
{
    REQUIRE(device->kind == &cpu_kind, "%s cannot run a CPU kernel", device->name);
    TRY(device_check_process(device));
    struct cpu_device *cpu = (struct cpu_device *)device;
    lock_acquire(&cpu->pool_lock);
    kernel(context, cpu->pool);
    lock_release(&cpu->pool_lock);
    device_count(device, DEVICE_CPU_KERNELS, 1);
    return SM86T_OK;
}

static sm86t_status choose_vector_set(sm86t_vector_set *out)
{
    *out = cpu_widest_vector_set();
    const char *setting = system_environment("SM86TRAIN_VECTOR");
    if (!setting)
        return SM86T_OK;
    for (sm86t_vector_set set = 0; set < COUNT_OF(vector_sets); set++) {
        if (strcmp(setting, vector_sets[set].setting) == 0) {
            *out = (sm86t_vector_set)min_i64(set, *out);
            return SM86T_OK;
        }
    }
    return failure(SM86T_ERROR_INVALID,
                   "SM86TRAIN_VECTOR is \"%s\", but must be portable, avx2, avx512 or avx512bf16",
                   setting);
}

static void describe(sm86t_device *device)
{
    char brand[CPU_BRAND_BYTES];
    cpu_brand(brand);
    const sm86t_target *target = &device->target;
    snprintf(device->name, sizeof device->name, "cpu");
    snprintf(device->description, sizeof device->description, "%s, %u thread%s, %s", brand,
             target->threads, target->threads == 1 ? "" : "s",
             vector_sets[target->vector_set].label);
    device->memory_bytes = system_memory_bytes();
}

sm86t_status cpu_open(sm86t_device **out, uint32_t threads)
{
    REQUIRE(threads <= CPU_MOST_THREADS, "threads is %u, but must be at most %d", threads,
            CPU_MOST_THREADS);
    sm86t_target target = {
        .backends = SM86T_BACKEND_CPU,
        .threads = threads ? threads : (uint32_t)min_i64(pool_available_cores(), CPU_MOST_THREADS),
    };
    TRY(choose_vector_set(&target.vector_set));

    struct cpu_device *cpu = MEMORY_NEW(struct cpu_device, 1);
    if (!cpu)
        return failure_out_of_memory();
    sm86t_status status = pool_create(&cpu->pool, (int)target.threads);
    if (status != SM86T_OK) {
        memory_free(cpu);
        return status;
    }
    lock_init(&cpu->pool_lock);
    cpu->common.kind = &cpu_kind;
    cpu->common.target = target;
    describe(&cpu->common);
    return device_finish_opening(out, &cpu->common);
}
