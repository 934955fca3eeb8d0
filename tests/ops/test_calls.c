/* Running ops on each device: the one-call forms, bad runs, lifetimes and threads. */
#include "ops/direct.h"

#include <pthread.h>

#define INVALID SM86T_ERROR_INVALID

static sm86t_device_info info_of(const sm86t_device *device)
{
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_device_describe(device, &info));
    return info;
}

static void one_call_forms_pass_their_operands_in_order(void **state)
{
    (void)state;
    const double close = 1e-5;
    sm86t_device *device = this_device->handle;
    sm86t_tensor *a = f32(SHAPE(2), VALUES(1, -1));
    sm86t_tensor *b = f32(SHAPE(2), VALUES(2, 3));
    sm86t_tensor *y = f32(SHAPE(2), UNWRITTEN);
    sm86t_tensor *matrix = f32(SHAPE(2, 2), VALUES(1, 2, 4, 8));
    sm86t_tensor *one = tensor_new(SM86T_I32, SCALAR, VALUES(1));
#define GIVES(call, ...) (assert_ok(call), assert_holds(y, VALUES(__VA_ARGS__), close))
    GIVES(sm86t_add(device, y, a, b, NULL), 3, 2);
    GIVES(sm86t_mul(device, y, a, b, NULL), 2, -3);
    GIVES(sm86t_swiglu(device, y, a, b, NULL), 1.462117, -0.806824);
    GIVES(sm86t_silu(device, y, a, NULL), 0.731059, -0.268941);
    GIVES(sm86t_relu(device, y, a, NULL), 1, 0);
    GIVES(sm86t_gelu(device, y, a, NULL, NULL), 0.841345, -0.158655);
    GIVES(sm86t_gelu(device, y, a, ATTRIBUTES(.gelu_form = SM86T_GELU_TANH), NULL), 0.841192,
          -0.158808);
    GIVES(sm86t_linear(device, y, a, matrix, NULL, NULL), -1, -4);
    GIVES(sm86t_linear(device, y, a, matrix, b, NULL), 1, -1);
    GIVES(sm86t_rms_norm(device, y, a, b, ATTRIBUTES(.epsilon = 3), NULL), 1, -1.5);
    GIVES(sm86t_layer_norm(device, y, a, b, a, ATTRIBUTES(.epsilon = 3), NULL), 2, -2.5);
    GIVES(sm86t_embedding(device, y, matrix, one, NULL), 4, 8);

    sm86t_tensor *count = tensor_new(SM86T_I64, SCALAR, UNWRITTEN);
    y = f32(SCALAR, UNWRITTEN);
    GIVES(sm86t_cross_entropy(device, y, count, a, one, NULL, NULL), 2.126928);
    assert_holds(count, VALUES(1), 0);
    GIVES(sm86t_cross_entropy(device, y, NULL, a, one,
                              ATTRIBUTES(.has_ignore_label = 1, .ignore_label = 1), NULL),
          0);

    y = f32(SHAPE(1, 1, 1, 1), UNWRITTEN);
    GIVES(sm86t_sdpa(device, y, f32(SHAPE(1, 1, 1, 1), VALUES(1)),
                     f32(SHAPE(1, 3, 1, 1), VALUES(0, 1, 5)),
                     f32(SHAPE(1, 3, 1, 1), VALUES(3, 6, 9)),
                     tensor_new(SM86T_BOOL, SHAPE(1, 1, 1, 3), VALUES(1, 1, 0)),
                     ATTRIBUTES(.scale = (float)M_LN2), NULL),
          5);
#undef GIVES
    assert_refused(sm86t_add(NULL, y, y, y, NULL), INVALID, "device is NULL");
    assert_refused(sm86t_add(device, NULL, a, b, NULL), INVALID, "y, is missing");
}

static void many_shapes_do_not_confuse_the_cache(void **state)
{
    (void)state;
    enum {
        SHAPES = 600
    };
    sm86t_tensor *x = f32(SHAPE(SHAPES, 4), VALUES(1));
    sm86t_tensor *y = f32(SHAPE(SHAPES, 4), VALUES(0));
    static double wanted[SHAPES][4];
    for (int call = 0; call < 2 * SHAPES; call++) {
        x->shape[0] = y->shape[0] = call % SHAPES + 1;
        assert_ok(sm86t_add(this_device->handle, y, y, x, NULL));
        for (int i = 0; i < 4; i++)
            wanted[call % SHAPES][i] = 2 * (SHAPES - call % SHAPES);
    }
    assert_holds(y, ((struct values){4 * SHAPES, &wanted[0][0]}), 0);
}

static sm86t_plan *prepared(const char *contract, struct tensors inputs, sm86t_device *device)
{
    sm86t_plan *plan;
    sm86t_op op = op_of(contract, &inputs, NULL, NULL);
    assert_ok(sm86t_plan_create(&plan, &op, info_of(device).target, NULL));
    assert_ok(sm86t_plan_prepare(plan, device));
    return plan;
}

static sm86t_status run_unary(const sm86t_plan *plan, const void *x, void *y, int64_t rows)
{
    return sm86t_plan_run(plan, &x, &y, rows, NULL, NULL);
}

static void a_bad_run_is_refused_and_writes_nothing(void **state)
{
    (void)state;
    sm86t_tensor *x = f32(SHAPE(4, 8), VALUES(1));
    sm86t_tensor *y = f32(SHAPE(5, 8), UNWRITTEN);
    float *out = y->data;
    sm86t_plan *plan = prepared("relu", TENSORS(x), this_device->handle);
    assert_refused(run_unary(plan, x->data, out, 5), INVALID, "rows is 5");
    assert_refused(run_unary(plan, x->data, out, -2), INVALID, "rows is -2");
    assert_refused(run_unary(plan, NULL, out, 4), INVALID, "x is NULL");
    assert_refused(run_unary(plan, x->data, NULL, 4), INVALID, "y is NULL");
    assert_refused(run_unary(plan, x->data, out + 1, 4), INVALID, "aligned");
    assert_refused(run_unary(plan, out, out + 8, 4), INVALID, "overlaps");
    assert_refused(run_unary(NULL, x->data, out, 4), INVALID, "plan is NULL");
    assert_refused(sm86t_plan_run(plan, NULL, NULL, 4, NULL, NULL), INVALID, "NULL");
    assert_refused(sm86t_rms_norm(this_device->handle, y, y, f32(SHAPE(8), VALUES(1)), NULL, NULL),
                   INVALID, "overlaps");
    assert_ok(run_unary(plan, NULL, NULL, 0));
    assert_holds(y, UNWRITTEN, 0);
    sm86t_plan_free(plan);
}

static void a_workspace_must_be_given_and_aligned(void **state)
{
    (void)state;
    sm86t_tensor *x = f32(SHAPE(512, 64), VALUES(1));
    sm86t_tensor *weight = f32(SHAPE(64), VALUES(1));
    sm86t_tensor *rstd = f32(SHAPE(512), VALUES(1));
    sm86t_plan *plan =
        prepared("rms_norm_backward", TENSORS(x, x, weight, rstd), this_device->handle);
    const void *inputs[] = {x->data, x->data, weight->data, rstd->data};
    void *outputs[] = {f32(SHAPE(512, 64), UNWRITTEN)->data, f32(SHAPE(64), UNWRITTEN)->data};
    assert_refused(sm86t_plan_run(plan, inputs, outputs, SM86T_ALL_ROWS, NULL, NULL), INVALID,
                   "workspace is NULL");
    assert_refused(
        sm86t_plan_run(plan, inputs, outputs, SM86T_ALL_ROWS, (float *)x->data + 1, NULL), INVALID,
        "256");
    assert_refused(sm86t_plan_run(plan, inputs, outputs, SM86T_ALL_ROWS, outputs[0], NULL), INVALID,
                   "the workspace, of");
    sm86t_plan_free(plan);
}

static uint64_t launches_of(sm86t_device_info info)
{
    return info.cubin_launches + info.ptx_launches;
}

static void every_op_runs_on_the_device_that_was_asked(void **state)
{
    (void)state;
    sm86t_tensor *x = f32(SHAPE(4, 8), VALUES(1));
    sm86t_tensor *empty = f32(SHAPE(0, 8), UNWRITTEN);
    sm86t_device_info before = info_of(this_device->handle);
    assert_ok(sm86t_relu(this_device->handle, x, x, NULL));
    sm86t_device_info after = info_of(this_device->handle);
    assert_int_equal(after.cpu_kernels - before.cpu_kernels, this_device->is_cpu);
    assert_int_equal(launches_of(after) - launches_of(before), !this_device->is_cpu);
    assert_ok(sm86t_relu(this_device->handle, empty, empty, NULL));
    assert_int_equal(launches_of(info_of(this_device->handle)), launches_of(after));

    sm86t_plan *plan;
    sm86t_target other = {sizeof other,
                          this_device->is_cpu ? SM86T_BACKEND_SM86 : SM86T_BACKEND_CPU};
    sm86t_op op = op_of("relu", &(struct tensors){1, {x}}, NULL, NULL);
    assert_ok(sm86t_plan_create(&plan, &op, &other, NULL));
    assert_refused(sm86t_plan_prepare(plan, this_device->handle), SM86T_ERROR_UNSUPPORTED,
                   "backend");
    sm86t_plan_free(plan);
}

static void a_plan_keeps_its_device_alive(void **state)
{
    (void)state;
    sm86t_device *device;
    sm86t_tensor *x = f32(SHAPE(4), VALUES(-1, 2));
    assert_ok(sm86t_device_synchronize(this_device->handle, NULL));
    assert_ok(sm86t_device_open(&device, info_of(this_device->handle).name, NULL));
    sm86t_plan *plan = prepared("relu", TENSORS(x), device);
    assert_ok(sm86t_plan_prepare(plan, device));
    assert_refused(sm86t_plan_prepare(plan, this_device->handle), INVALID, "another device");
    sm86t_device_free(device);
    assert_ok(run_unary(plan, x->data, x->data, SM86T_ALL_ROWS));
    sm86t_plan_free(plan);
    assert_holds(x, VALUES(0, 2), 0);
    sm86t_plan_free(NULL);
    sm86t_device_free(NULL);
}

enum {
    THREADS = 4,
    ROUNDS = 25,
    ELEMENTS = 3000
};

struct worker {
    pthread_t thread;
    const sm86t_plan *doubling; /* shared by all */
    sm86t_tensor *x, *limit, *norm, *scale;
    sm86t_status status;
};

/* Clipping needs a workspace, which the one-call form must not share between threads. */
static void *work(void *context)
{
    struct worker *worker = context;
    const void *inputs[] = {worker->x->data, worker->x->data};
    for (int round = 0; round < ROUNDS && worker->status == SM86T_OK; round++) {
        worker->status =
            sm86t_plan_run(worker->doubling, inputs, &worker->x->data, SM86T_ALL_ROWS, NULL, NULL);
        if (worker->status == SM86T_OK)
            worker->status = call_op("clip_gradients", TENSORS(worker->x, worker->limit),
                                     TENSORS(worker->x, worker->norm, worker->scale), NULL);
    }
    return NULL;
}

static void fresh_threads_share_a_device_and_a_plan(void **state)
{
    (void)state;
    struct worker workers[THREADS];
    sm86t_tensor shape = tensor_shaped(SM86T_F32, SHAPE(ELEMENTS));
    sm86t_plan *plan = prepared("add", TENSORS(&shape, &shape), this_device->handle);
    for (int i = 0; i < THREADS; i++)
        workers[i] = (struct worker){.doubling = plan,
                                     f32(SHAPE(ELEMENTS), VALUES(100)),
                                     f32(SCALAR, VALUES(i + 1)),
                                     f32(SCALAR, UNWRITTEN),
                                     f32(SCALAR, UNWRITTEN)};
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) {
        assert_ok(workers[i].status);
        assert_holds(workers[i].norm, VALUES(2 * (i + 1)), 1e-4);
        assert_holds(workers[i].x, VALUES((i + 1) / sqrt(ELEMENTS)), 1e-6);
    }
    sm86t_plan_free(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_call_forms_pass_their_operands_in_order),
        cmocka_unit_test(many_shapes_do_not_confuse_the_cache),
        cmocka_unit_test(a_bad_run_is_refused_and_writes_nothing),
        cmocka_unit_test(a_workspace_must_be_given_and_aligned),
        cmocka_unit_test(every_op_runs_on_the_device_that_was_asked),
        cmocka_unit_test(a_plan_keeps_its_device_alive),
        cmocka_unit_test(fresh_threads_share_a_device_and_a_plan),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
