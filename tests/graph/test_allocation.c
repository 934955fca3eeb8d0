/* Memory: running allocates nothing, a long run does not grow, and the application's allocator may
 * fail. test_failures.c fails the host's allocations. */
#include "graph/fixtures.h"
#include "support/allocator.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    LONG_RUN_STEPS = 100000,
    SETTLING_STEPS = 1000,
    STEPS_BETWEEN_WAITS = 100,
    RESIDENT_SLACK_BYTES = 256 << 10 /* far less than the least block for each step */
};

static int64_t host_allocations(void)
{
    allocator_stop();
    return allocator_counts(OWNER_HOST).made;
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
    allocator_start((struct allocator_watch){0});
    for (int step = 1; step < 4; step++) {
        assert_ok(sm86t_store_set_rate(store, 0.1F, NULL));
        assert_ok(sm86t_store_clear_gradients(store, NULL));
        assert_ok(sm86t_graph_write(model.graph, model.tokens, tokens, sizeof tokens, NULL));
        assert_ok(sm86t_graph_run(model.graph, SM86T_PHASE_ALL, NULL));
        assert_int_equal(store_report(store).steps, step + 1);
    }
    assert_int_equal(host_allocations(), 0);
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
        allocator_start((struct allocator_watch){0});
        assert_ok(sm86t_silu(this_device->handle, x, x, NULL));
        assert_int_equal(host_allocations() > 0, call == 0);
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

static int64_t resident_bytes(void)
{
    char *sizes = read_whole_file("/proc/self/statm", NULL);
    char *second;
    strtoll(sizes, &second, 10);
    int64_t pages = strtoll(second, NULL, 10);
    free(sizes);
    return pages * sysconf(_SC_PAGESIZE);
}

static int64_t live_bytes(void)
{
    return allocator_counts(OWNER_HOST).live_bytes + allocator_counts(OWNER_EMULATOR).live_bytes;
}

/* Fits one weight to a target, with all that a trainer does at each step. */
static void take_steps(sm86t_store *store, sm86t_graph *graph, sm86t_value target, int count)
{
    for (int step = 1; step <= count; step++) {
        assert_ok(sm86t_store_set_rate(store, 1e-2F, NULL));
        assert_ok(sm86t_graph_write(graph, target, &(float){3}, sizeof(float), NULL));
        assert_ok(sm86t_graph_run(graph, SM86T_PHASE_ALL, NULL));
        if (step % STEPS_BETWEEN_WAITS == 0)
            assert_false(store_report(store).skipped);
    }
}

/* The emulator takes a share of the steps, unless in a sweep. */
static void a_long_run_does_not_grow(void **state)
{
    (void)state;
    int steps = this_device->is_cpu || sweep_factor() ? LONG_RUN_STEPS : SETTLING_STEPS;
    sm86t_store *store = store_new(0);
    sm86t_graph *graph = graph_new(store);
    sm86t_value loss[2];
    assert_ok(sm86t_store_add(store, PARAMETER(SM86T_F32, "w", 1, 0, {1})));
    sm86t_value operands[] = {parameter_of(graph, "w"), input_of(graph, SM86T_F32, SHAPE(1))};
    assert_ok(sm86t_graph_op(graph, loss, 2, "mse", operands, 2, NULL));
    assert_ok(sm86t_graph_loss(graph, loss[0], loss[1]));
    assert_ok(sm86t_graph_compile(graph, NULL));
    assert_ok(sm86t_store_set_optimizer(store, NULL));

    allocator_start((struct allocator_watch){0});
    take_steps(store, graph, operands[1], SETTLING_STEPS);
    int64_t resident = resident_bytes();
    int64_t live = live_bytes();
    take_steps(store, graph, operands[1], steps);
    assert_int_equal(live_bytes(), live);
    allocator_stop();
    if (!IS_SANITIZED || this_device->is_cpu) /* a sanitizer keeps what the emulator frees */
        assert_in_range(resident_bytes(), 0, resident + RESIDENT_SLACK_BYTES);
    assert_int_equal(store_report(store).steps, SETTLING_STEPS + steps);
    assert_part(store, "w", VALUE, VALUES(3), 0.05);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_allocate_nothing),
        cmocka_unit_test(a_repeated_call_allocates_nothing),
        cmocka_unit_test(a_frozen_parameter_takes_only_its_own_bytes),
        cmocka_unit_test(any_device_allocation_may_fail),
        cmocka_unit_test(a_long_run_does_not_grow),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
