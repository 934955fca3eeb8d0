/* The application's own ops, through the public calls alone. */
#include "emu/driver_api.h"
#include "graph/fixtures.h"

#include <sm86train/emu.h>

#include <math.h>
#include <string.h>

enum {
    ROWS = 8,
    WORKSPACE_BYTES = ROWS * sizeof(float)
};

/* A loss that the library lacks: the sum of log cosh (prediction - target). Its "kernel" is host
 * code, which the emulator queues, captures and replays as it would a real one. */

struct launch {
    void *prediction, *target, *sum, *d_sum, *d_prediction, *workspace;
};

static int callbacks;

static int log_cosh_kernel(const void *data, sm86emu_move *move)
{
    const struct launch *launch = data;
    float gaps[ROWS], targets[ROWS], sum = 0, d_sum = 0;
    int failed = move(gaps, (uintptr_t)launch->prediction, sizeof gaps, 0);
    failed |= move(targets, (uintptr_t)launch->target, sizeof targets, 0);
    if (launch->d_sum)
        failed |= move(&d_sum, (uintptr_t)launch->d_sum, sizeof d_sum, 0);
    for (int i = 0; i < ROWS; i++) {
        sum += logf(coshf(gaps[i] - targets[i]));
        gaps[i] = d_sum * tanhf(gaps[i] - targets[i]);
    }
    if (!launch->d_sum)
        return failed | move(&sum, (uintptr_t)launch->sum, sizeof sum, 1);
    failed |= move(targets, (uintptr_t)launch->workspace, WORKSPACE_BYTES, 1);
    return failed | move(gaps, (uintptr_t)launch->d_prediction, sizeof gaps, 1);
}

static int move_on_host(void *host, uint64_t address, uint64_t bytes, int to_device)
{
    memcpy(to_device ? (void *)address : host, to_device ? host : (void *)address, bytes);
    return 0;
}

static sm86t_status log_cosh_run(const sm86t_custom_call *call)
{
    struct launch launch = {call->inputs[0]->data, call->inputs[1]->data, call->outputs[0]->data,
                            .workspace = call->workspace};
    ++*(int *)call->context;
    if (call->is_backward) {
        assert_null(call->input_gradients[1]);
        launch.d_sum = call->output_gradients[0]->data;
        launch.d_prediction = call->input_gradients[0]->data;
    }
    if (call->target->backends & SM86T_BACKEND_CPU)
        return log_cosh_kernel(&launch, move_on_host);
    CUcontext current = NULL;
    cuCtxGetCurrent(&current);
    assert_non_null(current);
    assert_int_equal(sm86emu_queue_task(call->stream, log_cosh_kernel, &launch, sizeof launch), 0);
    return SM86T_OK;
}

static sm86t_status log_cosh_shape(const sm86t_custom_call *call, sm86t_tensor *const *outputs)
{
    assert_true(outputs[0]->dtype == SM86T_F32 && outputs[0]->rank == 0);
    if (tensor_count(call->inputs[0]) != ROWS || tensor_count(call->inputs[1]) != ROWS)
        return sm86t_set_last_error(SM86T_ERROR_INVALID, "it wants eight of each");
    return SM86T_OK;
}

static sm86t_status log_cosh_workspace(const sm86t_custom_call *call, uint64_t *bytes)
{
    *bytes = call->is_backward ? WORKSPACE_BYTES : 0;
    return SM86T_OK;
}

/* y = scale a b, from the library's own ops. */

static sm86t_status scaled_product(const sm86t_custom_call *call, const sm86t_tensor *y,
                                   const sm86t_tensor *a, const sm86t_tensor *b)
{
    if (!y)
        return SM86T_OK;
    sm86t_op scale = {sizeof scale, 0, "scale", 1, 1, &y, &y, call->attributes};
    sm86t_status status = sm86t_mul(call->device, y, a, b, call->stream);
    return status == SM86T_OK ? sm86t_call(call->device, &scale, call->stream) : status;
}

static sm86t_status product_forward(const sm86t_custom_call *call)
{
    return scaled_product(call, call->outputs[0], call->inputs[0], call->inputs[1]);
}

static sm86t_status product_backward(const sm86t_custom_call *call)
{
    const sm86t_tensor *d_y = call->output_gradients[0];
    sm86t_status status = scaled_product(call, call->input_gradients[0], d_y, call->inputs[1]);
    return status ? status : scaled_product(call, call->input_gradients[1], d_y, call->inputs[0]);
}

/* y = x + 1, by way of the host, which no capture allows. */
static sm86t_status add_one_on_host(const sm86t_custom_call *call)
{
    float value;
    sm86t_status status = sm86t_device_download(call->device, &value, call->inputs[0]->data,
                                                sizeof value, call->stream);
    if (status != SM86T_OK)
        return status;
    value += 1;
    return sm86t_device_upload(call->device, call->outputs[0]->data, &value, sizeof value,
                               call->stream);
}

static sm86t_status fail_silently(const sm86t_custom_call *call)
{
    (void)call;
    return SM86T_ERROR_DEVICE;
}

#define CUSTOM(...) (&(sm86t_custom_op){sizeof(sm86t_custom_op), 0, __VA_ARGS__})

static void register_ops(void)
{
    assert_ok(sm86t_custom_register(CUSTOM("log_cosh", "prediction, target", "sum", &callbacks,
                                           log_cosh_shape, log_cosh_workspace, log_cosh_run,
                                           log_cosh_run)));
    assert_ok(sm86t_custom_register(
        CUSTOM("product", "a b", "y", .forward = product_forward, .backward = product_backward)));
    assert_ok(sm86t_custom_register(CUSTOM("one_way", "a b", "y", .forward = product_forward)));
    assert_ok(sm86t_custom_register(CUSTOM("on_host", "x", "y", .forward = add_one_on_host)));
    assert_ok(sm86t_custom_register(CUSTOM("broken", "x", "y", .forward = fail_silently)));
}

static uint64_t replays(void)
{
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_device_describe(this_device->handle, &info));
    return info.replays;
}

/* A line through the origin, by SGD with momentum, beside the same steps worked out here. */
static void a_loss_from_outside_trains_in_a_captured_step(void **state)
{
    (void)state;
    enum {
        STEPS = 60
    };
    if (!this_device->is_cpu && strcmp(this_device->name, "emu") != 0)
        skip(); /* its kernel is the emulator's */
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "w", .rank = 2, .shape = {1, 1})));
    sm86t_graph *graph = graph_new(store);
    sm86t_value x = input_of(graph, SM86T_F32, SHAPE(ROWS, 1));
    sm86t_value target = input_of(graph, SM86T_F32, SHAPE(ROWS, 1));
    sm86t_value prediction = APPLY(graph, "matmul_nt", x, parameter_of(graph, "w"));
    assert_ok(sm86t_graph_loss(graph, APPLY(graph, "log_cosh", prediction, target), 0));
    assert_ok(sm86t_graph_compile(graph, NULL));
    assert_ok(
        sm86t_store_set_optimizer(store, OPTIMIZER(.kind = SM86T_OPTIMIZER_SGD, .momentum = 0.5F)));
    assert_ok(sm86t_store_set_rate(store, 0.03125F, NULL));
    tensor_write(view_of(graph, x), VALUES(1, -2));
    tensor_write(view_of(graph, target), VALUES(3, -6));

    uint64_t replays_before = replays();
    callbacks = 0;
    double w = 0, velocity = 0;
    for (int step = 0; step < STEPS; step++) {
        assert_ok(sm86t_graph_run(graph, SM86T_PHASE_ALL, NULL));
        double loss = ROWS / 2.0 * (log(cosh(w - 3)) + log(cosh(2 * w - 6)));
        assert_near(store_report(store).loss, loss, 1e-4);
        velocity = velocity / 2 + ROWS / 2.0 * (tanh(w - 3) + 2 * tanh(2 * w - 6));
        w -= velocity / 32;
    }
    assert_part(store, "w", VALUE, VALUES(3), 1e-5);
    assert_int_equal(callbacks, this_device->is_cpu ? 2 * STEPS : 2);
    assert_int_equal(replays() - replays_before, this_device->is_cpu ? 0 : STEPS);

    sm86t_build_plan *plan;
    assert_ok(sm86t_build_plan_create(&plan, graph, NULL));
    assert_non_null(strstr(sm86t_build_plan_text(plan), "- op: 'log_cosh_backward'"));
    assert_non_null(strstr(sm86t_build_plan_text(plan), "optimizer: 'sgd'"));
    sm86t_build_plan_free(plan);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

static sm86t_value twice_the_product(sm86t_graph *graph, const char *contract, sm86t_value a,
                                     sm86t_value b)
{
    sm86t_value y;
    assert_ok(
        sm86t_graph_op(graph, &y, 1, contract, (sm86t_value[]){a, b}, 2, ATTRIBUTES(.scale = 2)));
    return y;
}

/* The loss is the sum of 2 (2 w w) x + w, over two batches. */
static void its_gradients_add_to_those_of_other_uses(void **state)
{
    (void)state;
    for (uint32_t flags = 0; flags <= SM86T_GRAPH_RECOMPUTE; flags += SM86T_GRAPH_RECOMPUTE) {
        sm86t_store *store = store_new(0);
        assert_ok(sm86t_store_add(store, PARAMETER(.name = "w", .rank = 1, .shape = {2})));
        store_write(store, "w", SM86T_PART_VALUE, VALUES(3, -1));
        sm86t_graph *graph = graph_new(store);
        sm86t_value w = parameter_of(graph, "w");
        sm86t_value x = input_of(graph, SM86T_F32, SHAPE(2));
        sm86t_value y =
            twice_the_product(graph, "product", twice_the_product(graph, "product", w, w), x);
        assert_ok(sm86t_graph_loss(graph, APPLY(graph, "sum", APPLY(graph, "add", y, w)), 0));
        assert_ok(sm86t_graph_compile(graph, GRAPH_OPTIONS(flags | SM86T_GRAPH_ACCUMULATE)));
        tensor_write(view_of(graph, x), VALUES(5, 7));
        for (int batch = 0; batch < 2; batch++)
            assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
        assert_part(store, "w", GRADIENT, VALUES(2 * 121, 2 * -55), 0);
        sm86t_graph_free(graph);
        sm86t_store_free(store);
    }
}

static void it_runs_alone_and_its_plan_says_whose_it_is(void **state)
{
    (void)state;
    struct tensors inputs = TENSORS(f32(SHAPE(2), VALUES(2, 3)), f32(SHAPE(2), VALUES(4, 5)));
    sm86t_tensor *y = f32(SHAPE(2), UNWRITTEN);
    assert_ok(call_op("product", inputs, TENSORS(y), ATTRIBUTES(.scale = -1)));
    assert_holds(y, VALUES(-8, -15), 0);
    assert_refused(call_op("broken", TENSORS(inputs.list[0]), TENSORS(y), NULL), SM86T_ERROR_DEVICE,
                   "broken: its callback failed");

    sm86t_plan *plan;
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    sm86t_op op = op_of("product", &inputs, NULL, NULL);
    assert_ok(sm86t_plan_create(&plan, &op, this_device->target, NULL));
    assert_ok(sm86t_plan_describe(plan, &info));
    assert_true(info.backend == SM86T_BACKEND_CALLER && info.step_count == 1 && !info.launch_count);
    sm86t_plan_free(plan);
    op.policy = &(sm86t_policy){sizeof(sm86t_policy), SM86T_BACKEND_CALLER};
    assert_refused(sm86t_plan_create(&plan, &op, this_device->target, NULL),
                   SM86T_ERROR_UNSUPPORTED, "forbids");

    sm86t_role role = SM86T_INIT(sm86t_role);
    assert_ok(sm86t_role_find("log_cosh", &role));
    assert_string_equal(role.signature, "log_cosh/1(prediction, target) -> (sum)");
    assert_string_equal(role.backward, "log_cosh_backward");
}

static void one_call_has_the_workspace_that_it_asks_for(void **state)
{
    (void)state;
    if (!this_device->is_cpu && strcmp(this_device->name, "emu") != 0)
        skip();
    sm86t_tensor *d_prediction = f32(SHAPE(ROWS), UNWRITTEN);
    sm86t_tensor *two = f32(SCALAR, VALUES(2));
    assert_ok(call_op("log_cosh_backward",
                      TENSORS(f32(SHAPE(ROWS), VALUES(1)), f32(SHAPE(ROWS), VALUES(0)), two, two),
                      TENSORS(d_prediction), NULL));
    assert_holds(d_prediction, VALUES(2 * tanh(1)), 1e-6);
}

static void one_that_cannot_be_captured_runs_step_by_step(void **state)
{
    (void)state;
    sm86t_store *store = store_new(0);
    sm86t_graph *graph = graph_new(store);
    sm86t_value x = input_of(graph, SM86T_F32, SHAPE(1));
    sm86t_value y = APPLY(graph, "on_host", APPLY(graph, "mul", x, x));
    assert_ok(sm86t_graph_keep(graph, y));
    assert_ok(sm86t_graph_compile(graph, NULL));
    for (int run = 0; run < 5; run++) {
        tensor_write(view_of(graph, x), VALUES(run));
        assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
        assert_holds(view_of(graph, y), VALUES(run * run + 1), 0);
    }
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

static void mistakes_are_named(void **state)
{
    (void)state;
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "w", .rank = 1, .shape = {2})));
    sm86t_graph *graph = graph_new(store);
    sm86t_value w = parameter_of(graph, "w");
    sm86t_value y;
    assert_refused(sm86t_graph_op(graph, &y, 1, "log_cosh", (sm86t_value[]){w, w}, 2, NULL),
                   SM86T_ERROR_INVALID, "log_cosh: it wants eight of each");
    y = twice_the_product(graph, "one_way", w, w);
    assert_ok(sm86t_graph_loss(graph, APPLY(graph, "sum", y), 0));
    assert_refused(sm86t_graph_compile(graph, NULL), SM86T_ERROR_UNSUPPORTED,
                   "one_way is on the path to the loss, but has no gradient rule");
    sm86t_graph_free(graph);
    sm86t_store_free(store);

    static const char *const cases[][4] = {
        {"linear", "x", "y", "already"},       {"product", "x", "y", "already"},
        {"", "x", "y", "must be a name"},      {"new", " ", "y", "names of its inputs"},
        {"new", "x", NULL, "its outputs"},     {"new", "x", "x", "two operands"},
        {"new", "d_x", "y", "for a gradient"}, {"new", "a b c", "w x y z", "at most 10"},
    };
    for (int at = 0; at < LENGTH(cases); at++)
        assert_refused(sm86t_custom_register(CUSTOM(cases[at][0], cases[at][1], cases[at][2],
                                                    .forward = fail_silently)),
                       SM86T_ERROR_INVALID, cases[at][3]);
    assert_refused(sm86t_custom_register(CUSTOM("new", "x", "y")), SM86T_ERROR_INVALID, "forward");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loss_from_outside_trains_in_a_captured_step),
        cmocka_unit_test(its_gradients_add_to_those_of_other_uses),
        cmocka_unit_test(it_runs_alone_and_its_plan_says_whose_it_is),
        cmocka_unit_test(one_call_has_the_workspace_that_it_asks_for),
        cmocka_unit_test(one_that_cannot_be_captured_runs_step_by_step),
        cmocka_unit_test(mistakes_are_named),
    };
    register_ops();
    return run_on_each_device(tests, LENGTH(tests));
}
