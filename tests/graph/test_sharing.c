/* One device among many threads, many handles, and a parent and its child. */
#include "base/fork.h"
#include "base/lock.h"
#include "graph/fixtures.h"
#include "runtime/open.h"
#include "support/allocator.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 8,
    ROWS = 4,
    STEPS = 3,
    CLIPPED = 64,
    FORKS = 8,
    HANG_SECONDS = 120,
    OVERLAP_MICROSECONDS = 20000
};

/* Threads. cmocka's checks are for the main one, so the others only report. */

struct trainer {
    pthread_t thread;
    uint64_t seed;
    sm86t_store *store;
    struct model model;
    sm86t_status status;
    char message[1024];
};

static sm86t_status train(struct trainer *trainer, sm86t_device *device)
{
    static const int32_t tokens[ROWS + STEPS] = {3, 1, 4, 1, 5, 9, 2};
    const struct model *model = &trainer->model;
    sm86t_store_options options = {sizeof options, .seed = trainer->seed};
    RETURN_IF_FAILED(sm86t_store_create(&trainer->store, device, &options));
    RETURN_IF_FAILED(model_add_parameters(trainer->store, SM86T_F32));
    RETURN_IF_FAILED(model_record(&trainer->model, trainer->store, ROWS));
    RETURN_IF_FAILED(sm86t_graph_compile(model->graph, NULL));
    for (int step = 0; step < STEPS; step++) {
        /* This waits for the whole device, and makes a GPU record the step again. */
        RETURN_IF_FAILED(model_set_optimizer(trainer->store));
        RETURN_IF_FAILED(sm86t_graph_write(model->graph, model->tokens, tokens + step,
                                           ROWS * sizeof *tokens, NULL));
        RETURN_IF_FAILED(sm86t_graph_write(model->graph, model->labels, tokens + step + 1,
                                           ROWS * sizeof *tokens, NULL));
        RETURN_IF_FAILED(sm86t_graph_run(model->graph, SM86T_PHASE_ALL, NULL));
    }
    return sm86t_device_synchronize(device, NULL);
}

static void *train_on_this_device(void *context)
{
    struct trainer *trainer = context;
    trainer->status = train(trainer, this_device->handle);
    strncpy(trainer->message, sm86t_last_error(), sizeof trainer->message - 1);
    sm86t_graph_free(trainer->model.graph);
    return NULL;
}

static uint64_t finish(const struct trainer *trainer)
{
    assert_ok(sm86t_set_last_error(trainer->status, trainer->message));
    uint64_t digest = store_digest(trainer->store);
    sm86t_store_free(trainer->store);
    return digest;
}

/* They go first, so that they race to build and load each kernel. */
static void eight_threads_train_as_each_would_alone(void **state)
{
    (void)state;
    struct trainer trainers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        trainers[i] = (struct trainer){.seed = i % 2};
        assert_int_equal(
            pthread_create(&trainers[i].thread, NULL, train_on_this_device, &trainers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(trainers[i].thread, NULL);
    uint64_t alone[2];
    for (int seed = 0; seed < 2; seed++) {
        struct trainer trainer = {.seed = seed};
        train_on_this_device(&trainer);
        alone[seed] = finish(&trainer);
    }
    assert_int_not_equal(alone[0], alone[1]);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(finish(&trainers[i]), alone[i % 2]);
}

static sem_t is_recording;
static sm86t_tensor *limit, *norm, *scale;

/* Keeps a recording open while another thread acts, and then needs the device's cache of plans. */
static sm86t_status slow_square(const sm86t_custom_call *call)
{
    sem_post(&is_recording);
    usleep(OVERLAP_MICROSECONDS);
    return sm86t_mul(call->device, call->outputs[0], call->inputs[0], call->inputs[0],
                     call->stream);
}

static sm86t_status clip(const sm86t_tensor *x)
{
    return call_op("clip_gradients", TENSORS(x, limit), TENSORS(x, norm, scale), NULL);
}

static void *clip_during_the_recording(void *x)
{
    sem_wait(&is_recording);
    return (void *)(intptr_t)clip(x);
}

static uint64_t replays(void)
{
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_device_describe(this_device->handle, &info));
    return info.replays;
}

/* A larger workspace replaces the smaller, which takes a wait for the whole device. */
static void one_thread_waits_while_another_records(void **state)
{
    (void)state;
    sm86t_tensor *small = f32(SHAPE(CLIPPED), VALUES(1));
    sm86t_tensor *large = f32(SHAPE(CLIPPED * CLIPPED * CLIPPED), VALUES(1));
    limit = f32(SCALAR, VALUES(1));
    norm = f32(SCALAR, UNWRITTEN);
    scale = f32(SCALAR, UNWRITTEN);
    assert_ok(clip(small));
    assert_ok(sm86t_mul(this_device->handle, small, small, small, NULL));
    sm86t_graph *graph = lone_graph();
    sm86t_value x = input_of(graph, SM86T_F32, SHAPE(CLIPPED));
    sm86t_value y = APPLY(graph, "slow_square", x);
    assert_ok(sm86t_graph_keep(graph, y));
    assert_ok(sm86t_graph_compile(graph, NULL));
    tensor_write(view_of(graph, x), VALUES(3));

    pthread_t thread;
    void *waited;
    uint64_t before = replays();
    sem_init(&is_recording, 0, 0);
    assert_int_equal(pthread_create(&thread, NULL, clip_during_the_recording, large), 0);
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
    pthread_join(thread, &waited);
    assert_int_equal((intptr_t)waited, SM86T_OK);
    assert_int_equal(replays() - before, !this_device->is_cpu);
    assert_holds(view_of(graph, y), VALUES(9), 0);
    assert_holds(norm, VALUES(512), 1e-3);
    sem_destroy(&is_recording);
    sm86t_graph_free(graph);
}

/* Handles. */

enum handle {
    DEVICE,
    PLAN,
    STORE,
    GRAPH,
    HANDLES,
    ORDERS = 4 * 3 * 2
};

struct handles {
    sm86t_device *device;
    sm86t_plan *plan;
    sm86t_store *store;
    sm86t_graph *graph;
    sm86t_value y;
    sm86t_tensor *x; /* of this_device, which shares its memory with `device` */
};

static struct handles handles_new(void)
{
    struct handles handles = {.x = f32(SHAPE(1), VALUES(-1))};
    sm86t_op op = op_of("relu", &TENSORS(handles.x), NULL, NULL);
    assert_ok(device_open(&handles.device, this_device->is_cpu ? "cpu" : this_device->name, 2));
    assert_ok(sm86t_plan_create(&handles.plan, &op, device_target(handles.device), NULL));
    assert_ok(sm86t_plan_prepare(handles.plan, handles.device));
    assert_ok(sm86t_store_create(&handles.store, handles.device, NULL));
    assert_ok(sm86t_store_add(handles.store,
                              PARAMETER(SM86T_F32, "w", 1, SM86T_PARAMETER_FROZEN, {1}, 2)));
    handles.graph = graph_new(handles.store);
    handles.y = APPLY(handles.graph, "relu", parameter_of(handles.graph, "w"));
    assert_ok(sm86t_graph_keep(handles.graph, handles.y));
    assert_ok(sm86t_graph_compile(handles.graph, NULL));
    return handles;
}

static void handles_free(struct handles *handles, enum handle which)
{
    if (which == DEVICE) {
        sm86t_device_free(handles->device);
        handles->device = NULL;
    } else if (which == PLAN) {
        sm86t_plan_free(handles->plan);
        handles->plan = NULL;
    } else if (which == STORE) {
        sm86t_store_free(handles->store);
        handles->store = NULL;
    } else {
        sm86t_graph_free(handles->graph);
        handles->graph = NULL;
    }
}

static sm86t_status run_plan(const struct handles *handles)
{
    return sm86t_plan_run(handles->plan, (const void *[]){handles->x->data}, &handles->x->data,
                          SM86T_ALL_ROWS, NULL, NULL);
}

/* It leaves work queued, for the next free to meet. */
static void assert_the_rest_work(const struct handles *handles)
{
    if (handles->device)
        assert_ok(sm86t_device_synchronize(handles->device, NULL));
    if (handles->store)
        assert_part(handles->store, "w", VALUE, VALUES(2), 0);
    if (handles->plan) {
        tensor_write(handles->x, VALUES(-1));
        assert_ok(run_plan(handles));
        assert_holds(handles->x, VALUES(0), 0);
    }
    if (handles->graph) {
        assert_ok(sm86t_graph_run(handles->graph, SM86T_PHASE_FORWARD, NULL));
        assert_holds(view_of(handles->graph, handles->y), VALUES(2), 0);
        assert_ok(sm86t_graph_run(handles->graph, SM86T_PHASE_FORWARD, NULL));
    }
}

static void free_in_order(int order)
{
    struct handles handles = handles_new();
    enum handle left[] = {DEVICE, PLAN, STORE, GRAPH};
    for (int count = HANDLES; count > 0; order /= count--) {
        assert_the_rest_work(&handles);
        handles_free(&handles, left[order % count]);
        left[order % count] = left[count - 1];
    }
    tensors_release();
}

static void release_memory_after_its_device(void)
{
    sm86t_device *device;
    void *memory;
    assert_ok(device_open(&device, this_device->is_cpu ? "cpu" : this_device->name, 1));
    assert_ok(sm86t_device_allocate(device, &memory, 1));
    sm86t_device_free(device);
    sm86t_device_release(device, memory);
}

static void handles_are_freed_in_any_order(void **state)
{
    (void)state;
    free_in_order(0); /* what the process keeps for good is made now */
    allocator_start((struct allocator_watch){0});
    for (int order = 0; order < ORDERS; order++)
        free_in_order(order);
    release_memory_after_its_device();
    allocator_stop();
    assert_int_equal(allocator_counts(OWNER_HOST).live_blocks, 0);
    assert_int_equal(allocator_counts(OWNER_EMULATOR).live_blocks, 0);
}

/* Forks. */

static atomic_bool is_finished;

/* It nearly always holds the device's locks, and allocates nothing: a sanitizer's own locks would
 * not survive the fork. */
static void *keep_busy(void *context)
{
    const struct handles *handles = context;
    lock_acquire(fork_safe_lock());
    while (!is_finished && this_device->is_cpu)
        sm86t_silu(handles->device, handles->x, handles->x, NULL);
    while (!is_finished)
        usleep(1000);
    lock_release(fork_safe_lock());
    return NULL;
}

static bool is_refused(sm86t_status status)
{
    return status == SM86T_ERROR_NO_DEVICE && strstr(sm86t_last_error(), "before a fork");
}

/* Gives the number of the first check that fails, or 0. */
static int live_as_a_child(struct handles *handles)
{
    struct trainer trainer = {0};
    sm86t_device *own;
    sm86t_custom_op op = {sizeof op, 0, "the_childs", "x", "y", .forward = slow_square};
    alarm(HANG_SECONDS);
    if (!is_refused(sm86t_silu(handles->device, handles->x, handles->x, NULL)) ||
        !is_refused(run_plan(handles)) ||
        !is_refused(sm86t_graph_run(handles->graph, SM86T_PHASE_FORWARD, NULL)))
        return 1;
    if (!this_device->is_cpu && !is_refused(device_open(&own, this_device->name, 0)))
        return 2;
    for (enum handle which = 0; which < HANDLES; which++)
        handles_free(handles, which);
    if (sm86t_custom_register(&op) != SM86T_OK)
        return 3;
    /* TSan cannot start a thread in the child of several. */
    if (device_open(&own, "cpu", IS_SANITIZED ? 1 : 2) != SM86T_OK ||
        train(&trainer, own) != SM86T_OK)
        return 4;
    return 0;
}

static void a_busy_parents_child_is_refused_and_trains_on_its_own(void **state)
{
    (void)state;
    struct handles handles = handles_new();
    struct handles busy = {handles.device,
                           .x = f32(SHAPE(this_device->is_cpu ? 1 << 16 : 1), VALUES(1))};
    pthread_t thread;
    int status = 0;
    assert_the_rest_work(&handles);
    assert_ok(sm86t_silu(busy.device, busy.x, busy.x, NULL));
    is_finished = false;
    assert_int_equal(pthread_create(&thread, NULL, keep_busy, &busy), 0);
    usleep(OVERLAP_MICROSECONDS);
    for (int i = 0; i < FORKS && status == 0; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(live_as_a_child(&handles));
        status = -1;
        waitpid(child, &status, 0);
    }
    is_finished = true;
    pthread_join(thread, NULL);
    assert_int_equal(status, 0);
    assert_the_rest_work(&handles);
    for (enum handle which = 0; which < HANDLES; which++)
        handles_free(&handles, which);
}

int main(void)
{
    static const sm86t_custom_op op = {sizeof op, 0,   "slow_square",
                                       "x",       "y", .forward = slow_square};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eight_threads_train_as_each_would_alone),
        cmocka_unit_test(one_thread_waits_while_another_records),
        cmocka_unit_test(handles_are_freed_in_any_order),
        cmocka_unit_test(a_busy_parents_child_is_refused_and_trains_on_its_own),
    };
    return sm86t_custom_register(&op) == SM86T_OK ? run_on_each_device(tests, LENGTH(tests))
                                                  : EXIT_FAILURE;
}
