/* Memory: running allocates nothing, and any allocation may fail without a crash or a leak. The
 * library's calls to the C allocator are routed here when this test is linked. */
#include "graph/fixtures.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_BLOCKS = 1 << 16,
    FAILURES_TRIED = 60 /* spread evenly over the allocations, unless in a sweep */
};

static struct {
    bool watching;
    long made;
    long failing; /* the number of the allocation that fails, from 1 */
    int live_count;
    void *live[MOST_BLOCKS];
} host;

static bool may_allocate(void)
{
    return !host.watching || ++host.made != host.failing;
}

static void *note(void *block)
{
    if (host.watching && block && host.live_count < MOST_BLOCKS)
        host.live[host.live_count++] = block;
    return block;
}

static bool forget(const void *block)
{
    for (int i = host.live_count - 1; block && i >= 0; i--) {
        if (host.live[i] == block) {
            host.live[i] = host.live[--host.live_count];
            return true;
        }
    }
    return false;
}

/* The linker gives these names their meaning. */
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *block, size_t size) __asm__("__real_realloc");
int real_posix_memalign(void **block, size_t alignment,
                        size_t size) __asm__("__real_posix_memalign");
void real_free(void *block) __asm__("__real_free");
void *watched_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *watched_realloc(void *block, size_t size) __asm__("__wrap_realloc");
int watched_posix_memalign(void **block, size_t alignment,
                           size_t size) __asm__("__wrap_posix_memalign");
void watched_free(void *block) __asm__("__wrap_free");

void *watched_calloc(size_t count, size_t size)
{
    return may_allocate() ? note(real_calloc(count, size)) : NULL;
}

void *watched_realloc(void *block, size_t size)
{
    if (!may_allocate())
        return NULL;
    forget(block);
    return note(real_realloc(block, size));
}

int watched_posix_memalign(void **block, size_t alignment, size_t size)
{
    int status = may_allocate() ? real_posix_memalign(block, alignment, size) : ENOMEM;
    note(status ? NULL : *block);
    return status;
}

void watched_free(void *block)
{
    forget(block);
    real_free(block);
}

static void watch(long failing)
{
    host.watching = true;
    host.made = host.live_count = 0;
    host.failing = failing;
}

struct device_memory {
    int made, failing, live;
    uint64_t bytes;
};

static void *allocate(void *context, uint64_t bytes)
{
    struct device_memory *memory = context;
    void *block = NULL;
    if (++memory->made != memory->failing)
        assert_ok(sm86t_device_allocate(this_device->handle, &block, bytes));
    memory->live += block != NULL;
    memory->bytes += bytes;
    return block;
}

static void release(void *context, void *block)
{
    ((struct device_memory *)context)->live--;
    sm86t_device_release(this_device->handle, block);
}

static sm86t_store *store_over(struct device_memory *memory)
{
    sm86t_store *store;
    sm86t_allocator allocator = {sizeof allocator, 0, memory, allocate, release};
    sm86t_store_options options = {sizeof options, .allocator = &allocator};
    assert_ok(sm86t_store_create(&store, this_device->handle, &options));
    return store;
}

static void steps_allocate_nothing(void **state)
{
    (void)state;
    struct device_memory memory = {0};
    sm86t_store *store = store_over(&memory);
    assert_ok(model_add_parameters(store, SM86T_BF16));
    assert_ok(model_set_optimizer(store));
    struct model model = model_new(store, 4, 0);
    const int32_t tokens[] = {1, 2, 3, 4};
    int made = memory.made;
    assert_true(made >= 2); /* the store's block, and the arena */

    assert_ok(sm86t_graph_run(model.graph, SM86T_PHASE_ALL, NULL)); /* a GPU records the first */
    watch(0);
    for (int step = 1; step < 4; step++) {
        assert_ok(sm86t_store_set_rate(store, 0.1F, NULL));
        assert_ok(sm86t_store_clear_gradients(store, NULL));
        assert_ok(sm86t_graph_write(model.graph, model.tokens, tokens, sizeof tokens, NULL));
        assert_ok(sm86t_graph_run(model.graph, SM86T_PHASE_ALL, NULL));
        assert_int_equal(store_report(store).steps, step + 1);
    }
    host.watching = false;
    assert_int_equal(host.made, 0);
    assert_int_equal(memory.made, made);
    sm86t_store_free(store);
    sm86t_graph_free(model.graph);
    assert_int_equal(memory.live, 0);
}

static void a_repeated_call_allocates_nothing(void **state)
{
    (void)state;
    sm86t_tensor *x = f32(SHAPE(37, 41), VALUES(1));
    for (int call = 0; call < 2; call++) {
        watch(0);
        assert_ok(sm86t_silu(this_device->handle, x, x, NULL));
        host.watching = false;
        assert_int_equal(host.made > 0, call == 0);
    }
}

static void a_frozen_parameter_takes_only_its_own_bytes(void **state)
{
    (void)state;
    struct device_memory memory = {0};
    sm86t_store *store = store_over(&memory);
    assert_ok(sm86t_store_add(
        store, PARAMETER(SM86T_BF16, "w", 1, SM86T_PARAMETER_FROZEN, {MOST_READ}, 2)));
    assert_part(store, "w", VALUE, VALUES(2), 0);
    assert_in_range(memory.bytes, 2 * MOST_READ, 2 * MOST_READ + 1024);
    sm86t_store_free(store);
}

/* A call that runs out of memory must have changed nothing, so it is simply made again. */
#define RETRIED(call)                                                                              \
    do {                                                                                           \
        sm86t_status first_ = (call);                                                              \
        if (first_ != SM86T_OK) {                                                                  \
            assert_refused(first_, SM86T_ERROR_OUT_OF_MEMORY, "");                                 \
            refusals++;                                                                            \
            assert_ok(call);                                                                       \
        }                                                                                          \
    } while (0)

static int refusals;

static sm86t_status record_afresh(struct model *model, sm86t_store *store)
{
    sm86t_graph_free(model->graph);
    return model_record(model, store, 4);
}

/* A whole life, which frees its store. Gives the digest of what a second store loads. */
static uint64_t train_and_reload(sm86t_device *device, sm86t_store *store)
{
    char path[PATH_MAX];
    struct model model = {0};
    snprintf(path, sizeof path, "%s/store", scratch_folder());
    RETRIED(model_add_parameters(store, SM86T_BF16));
    RETRIED(record_afresh(&model, store));
    RETRIED(sm86t_graph_compile(model.graph, NULL));
    RETRIED(model_set_optimizer(store));
    RETRIED(sm86t_graph_run(model.graph, SM86T_PHASE_ALL, NULL));
    RETRIED(sm86t_store_save(store, path, NULL));
    sm86t_graph_free(model.graph);
    sm86t_store_free(store);

    RETRIED(sm86t_store_create(&store, device, NULL));
    RETRIED(sm86t_store_load(store, path, NULL));
    host.failing = 0;
    uint64_t digest = store_digest(store);
    sm86t_store_free(store);
    return digest;
}

static void any_device_allocation_may_fail(void **state)
{
    (void)state;
    struct device_memory whole = {0};
    uint64_t digest = train_and_reload(this_device->handle, store_over(&whole));
    for (int failing = 1; failing <= whole.made; failing++) {
        struct device_memory memory = {.failing = failing};
        refusals = 0;
        assert_int_equal(train_and_reload(this_device->handle, store_over(&memory)), digest);
        assert_int_equal(refusals, 1);
        assert_int_equal(memory.live, 0);
    }
}

/* On a device of its own, so that what the device caches is made and freed too. */
static uint64_t live_with_failure(long failing)
{
    sm86t_device *device;
    sm86t_store *store;
    sm86t_device_options options = {sizeof options, this_device->target->threads};
    refusals = 0;
    watch(failing);
    RETRIED(sm86t_device_open(&device, this_device->is_cpu ? "cpu" : this_device->name, &options));
    RETRIED(sm86t_store_create(&store, device, NULL));
    uint64_t digest = train_and_reload(device, store);
    sm86t_device_free(device);
    host.watching = false;
    if (host.live_count)
        fail_msg("%d blocks leaked when allocation %ld failed", host.live_count, failing);
    return digest;
}

static void any_host_allocation_may_fail(void **state)
{
    (void)state;
    uint64_t digest = live_with_failure(0);
    long made = host.made;
    long tried =
        this_device->is_cpu ? made : FAILURES_TRIED * (sweep_factor() ? sweep_factor() : 1);
    long reported = 0;
    for (long failing = 1; failing <= made; failing += 1 + (made - 1) / tried) {
        if (live_with_failure(failing) != digest)
            fail_msg("the result changed when allocation %ld failed", failing);
        reported += refusals;
    }
    print_message("%ld allocations; %ld failures were reported\n", made, reported);
    assert_true(reported > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_allocate_nothing),
        cmocka_unit_test(a_repeated_call_allocates_nothing),
        cmocka_unit_test(a_frozen_parameter_takes_only_its_own_bytes),
        cmocka_unit_test(any_device_allocation_may_fail),
        cmocka_unit_test(any_host_allocation_may_fail),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
