/* What graphs promise of the general ops: chains, dropout, and how mistakes in shapes are told. */
#include "graph/fixtures.h"

#include <sm86train/emu.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sm86t_value apply_with(sm86t_graph *graph, const char *contract, sm86t_value x,
                              const sm86t_attributes *attributes)
{
    sm86t_value y;
    assert_ok(sm86t_graph_op(graph, &y, 1, contract, &x, 1, attributes));
    return y;
}

/* ---- Chains ---- */

enum {
    ROWS = 24,
    WIDTH = 128,
    BYTES = ROWS * WIDTH * 4,
    SECTOR = 32
};

/* Each of the phase's launches, reads and writes is counted, where the device is the emulator. */
static void assert_traffic(sm86t_graph *graph, sm86t_phase phase, int reads, int writes)
{
    sm86emu_counters counted;
    assert_ok(sm86t_device_synchronize(this_device->handle, NULL));
    sm86emu_reset_counters();
    assert_ok(sm86t_graph_run(graph, phase, NULL));
    assert_ok(sm86t_device_synchronize(this_device->handle, NULL));
    sm86emu_read_counters(&counted);
    if (strcmp(this_device->name, "emu") != 0)
        return;
    assert_int_equal(counted.launches, 1);
    assert_int_equal(counted.global_load_bytes, reads * BYTES);
    assert_int_equal(counted.global_load_sectors, reads * BYTES / SECTOR);
    assert_int_equal(counted.global_store_sectors, writes * BYTES / SECTOR);
}

static uint32_t plan_count(const sm86t_graph *graph)
{
    sm86t_graph_info info = SM86T_INIT(sm86t_graph_info);
    assert_ok(sm86t_graph_describe(graph, &info));
    return info.plan_count;
}

static double eight_ops(double a, double b)
{
    return log(sqrt(exp(tanh(a * b) / 2) + 1 / (1 + exp(-a))));
}

static void eight_ops_are_one_launch_each_way(void **state)
{
    (void)state;
    sm86t_value seed, d_a, d_b;
    sm86t_graph *graph = lone_graph();
    sm86t_value a = input_of(graph, SM86T_F32, SHAPE(ROWS, WIDTH));
    sm86t_value b = input_of(graph, SM86T_F32, SHAPE(ROWS, WIDTH));
    sm86t_value y = APPLY(graph, "tanh", APPLY(graph, "mul", a, b));
    y = APPLY(graph, "exp", apply_with(graph, "scale", y, ATTRIBUTES(.scale = 0.5F)));
    y = APPLY(graph, "add", y, APPLY(graph, "sigmoid", a));
    y = APPLY(graph, "log", APPLY(graph, "sqrt", y));
    assert_ok(sm86t_graph_keep(graph, y));
    assert_ok(sm86t_graph_seed(graph, &seed, y));
    assert_ok(sm86t_graph_gradient(graph, &d_a, a));
    assert_ok(sm86t_graph_gradient(graph, &d_b, b));
    assert_ok(sm86t_graph_compile(graph, NULL));
    assert_int_equal(plan_count(graph), 2);

    sm86t_fusion fusion = SM86T_INIT(sm86t_fusion);
    sm86t_graph_info info = SM86T_INIT(sm86t_graph_info);
    assert_ok(sm86t_graph_describe(graph, &info));
    assert_int_equal(info.arena_bytes, 6 * BYTES); /* nothing between the ops is saved */
    assert_ok(sm86t_graph_fusion(graph, info.fusion_count - 1, &fusion));
    assert_string_equal(fusion.parts, "mul, tanh, scale, exp, sigmoid, add, sqrt, log");
    assert_non_null(fusion.plan);

    tensor_write(view_of(graph, a), VALUES(0.5));
    tensor_write(view_of(graph, b), VALUES(-1.25));
    tensor_write(view_of(graph, seed), VALUES(1));
    assert_traffic(graph, SM86T_PHASE_FORWARD, 2, 1);
    /* The store's loss is cleared by the driver, and not by a kernel. */
    assert_traffic(graph, SM86T_PHASE_BACKWARD, 3, 2);
    const double step = 1e-6;
    assert_holds(view_of(graph, y), VALUES(eight_ops(0.5, -1.25)), 1e-6);
    assert_holds(view_of(graph, d_a),
                 VALUES((eight_ops(0.5 + step, -1.25) - eight_ops(0.5 - step, -1.25)) / (2 * step)),
                 1e-6);
    assert_holds(view_of(graph, d_b),
                 VALUES((eight_ops(0.5, -1.25 + step) - eight_ops(0.5, -1.25 - step)) / (2 * step)),
                 1e-6);
    sm86t_graph_free(graph);
}

/* Eight ops have the most inputs when each brings its own. More than fit go into further chains. */
static void chains_take_many_inputs_and_any_length(void **state)
{
    (void)state;
    static const int lengths[] = {8, 100};
    for (int i = 0; i < LENGTH(lengths); i++) {
        sm86t_graph *graph = lone_graph();
        sm86t_value inputs[9];
        for (int input = 0; input < LENGTH(inputs); input++)
            inputs[input] = input_of(graph, SM86T_F32, SHAPE(ROWS, WIDTH));
        sm86t_value y = inputs[0];
        for (int op = 0; op < lengths[i]; op++)
            y = APPLY(graph, op % 2 ? "sub" : "add", y, inputs[1 + op % 8]);
        assert_ok(sm86t_graph_keep(graph, y));
        assert_ok(sm86t_graph_compile(graph, NULL));
        for (int input = 0; input < LENGTH(inputs); input++)
            tensor_write(view_of(graph, inputs[input]), VALUES(input));
        if (lengths[i] == 8)
            assert_traffic(graph, SM86T_PHASE_FORWARD, LENGTH(inputs), 1);
        assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
        assert_holds(view_of(graph, y), VALUES(-lengths[i] / 2.0), 0);
        assert_in_range(plan_count(graph), 1, 1 + lengths[i] / 32);
        sm86t_graph_free(graph);
    }
}

/* ---- Dropout ---- */

enum {
    DROPPED = 1024 /* elements */
};

#define SHARE 0.25F

struct dropping {
    sm86t_graph *graph;
    sm86t_value first, second;
};

/* Two dropouts of a parameter of ones. The loss is the sum of the first. */
static struct dropping dropping_new(sm86t_store *store, bool has_loss, uint32_t flags)
{
    struct dropping model = {graph_new(store)};
    sm86t_value ones = parameter_of(model.graph, "ones");
    model.first = apply_with(model.graph, "dropout", ones, ATTRIBUTES(.dropout = SHARE));
    model.second = apply_with(model.graph, "dropout", ones, ATTRIBUTES(.dropout = SHARE));
    assert_ok(sm86t_graph_keep(model.graph, model.first));
    assert_ok(sm86t_graph_keep(model.graph, model.second));
    if (has_loss)
        assert_ok(sm86t_graph_loss(model.graph, APPLY(model.graph, "sum", model.first), 0));
    assert_ok(sm86t_graph_compile(model.graph, GRAPH_OPTIONS(flags)));
    return model;
}

static sm86t_store *store_of_ones(uint64_t seed)
{
    sm86t_store *store = store_new(seed);
    assert_ok(sm86t_store_add(
        store, PARAMETER(.name = "ones", .rank = 1, .shape = {DROPPED}, .initial_mean = 1)));
    return store;
}

struct mask {
    float of[DROPPED];
};

static struct mask mask_of(const struct dropping *model, sm86t_value value)
{
    struct mask mask;
    assert_ok(sm86t_graph_read(model->graph, value, mask.of, sizeof mask.of, NULL));
    return mask;
}

static struct mask next_mask(const struct dropping *model)
{
    assert_ok(sm86t_graph_run(model->graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
    return mask_of(model, model->first);
}

#define assert_masks(relation, a, b) assert_memory_##relation((a).of, (b).of, sizeof(struct mask))

static void dropout_draws_anew_and_its_gradient_draws_the_same(void **state)
{
    (void)state;
    sm86t_store *store = store_of_ones(1);
    struct dropping model = dropping_new(store, true, 0);
    struct mask previous = {0};
    for (int step = 0; step < 3; step++) { /* on a GPU, the later ones are replayed */
        struct mask mask = next_mask(&model);
        struct mask gradient;
        int zeros = 0;
        for (int i = 0; i < DROPPED; i++) {
            zeros += mask.of[i] == 0;
            assert_near(mask.of[i], mask.of[i] == 0 ? 0 : 1 / (1 - SHARE), 1e-6);
        }
        assert_near(zeros, SHARE * DROPPED, 4 * sqrtf(SHARE * (1 - SHARE) * DROPPED));
        store_read(store, "ones", SM86T_PART_GRADIENT, gradient.of);
        assert_masks(equal, gradient, mask);
        assert_masks(not_equal, mask_of(&model, model.second), mask);
        assert_masks(not_equal, previous, mask);
        previous = mask;
    }
    sm86t_graph_free(model.graph);
    sm86t_store_free(store);
}

/* The second mask of a run from this seed, with a save and a load before it if `resumes`. */
static struct mask second_mask(uint64_t seed, uint32_t flags, bool resumes)
{
    sm86t_store *store = store_of_ones(seed);
    struct dropping model = dropping_new(store, true, flags);
    next_mask(&model);
    if (resumes) {
        char path[256];
        snprintf(path, sizeof path, "%s/dropout", scratch_folder());
        assert_ok(sm86t_store_save(store, path, NULL));
        sm86t_graph_free(model.graph);
        sm86t_store_free(store);
        store = store_of_ones(seed + 1);
        assert_ok(sm86t_store_load(store, path, NULL));
        model = dropping_new(store, true, flags);
    }
    struct mask mask = next_mask(&model);
    sm86t_graph_free(model.graph);
    sm86t_store_free(store);
    return mask;
}

static void capture_recomputation_and_resuming_agree(void **state)
{
    (void)state;
    struct mask mask = second_mask(1, 0, false);
    assert_masks(equal, second_mask(1, SM86T_GRAPH_NO_REPLAY, false), mask);
    assert_masks(equal, second_mask(1, SM86T_GRAPH_RECOMPUTE, false), mask);
    assert_masks(equal, second_mask(1, 0, true), mask);
    assert_masks(not_equal, second_mask(2, 0, false), mask);
}

static void evaluation_drops_nothing_and_leaves_training_alone(void **state)
{
    (void)state;
    sm86t_store *store = store_of_ones(1);
    struct dropping training = dropping_new(store, true, 0);
    struct dropping evaluating[] = {dropping_new(store, false, 0),
                                    dropping_new(store, true, SM86T_GRAPH_EVALUATION)};
    next_mask(&training);
    for (int i = 0; i < LENGTH(evaluating); i++) {
        assert_ok(sm86t_graph_run(evaluating[i].graph, SM86T_PHASE_FORWARD, NULL));
        assert_holds(view_of(evaluating[i].graph, evaluating[i].first), VALUES(1), 0);
        sm86t_graph_free(evaluating[i].graph);
    }
    assert_masks(equal, next_mask(&training), second_mask(1, 0, false));
    sm86t_graph_free(training.graph);
    sm86t_store_free(store);
}

/* ---- Shapes ---- */

static void a_shape_mistake_names_the_op_both_shapes_and_the_rule(void **state)
{
    (void)state;
    const struct {
        const char *contract;
        struct shape first, second;
        sm86t_attributes attributes;
        const char *message;
    } mistakes[] = {
        {"sub",
         SHAPE(4, 6),
         SHAPE(4),
         {0},
         "sub: a is [4, 6] and b is [4], but to broadcast they must agree on each dimension, "
         "counted from the last, unless one of them has size 1 there"},
        {"div",
         SHAPE(2, 1, 3),
         SHAPE(5, 4, 3),
         {0},
         "div: a is [2, 1, 3] and b is [5, 4, 3], but to"},
        {"mse",
         SHAPE(8, 1),
         SHAPE(8),
         {0},
         "mse: prediction is [8, 1] and target is [8], but a loss needs them to have the same "
         "shape"},
        {"binary_cross_entropy", SHAPE(8), SHAPE(7), {0}, "logits is [8] and target is [7], but"},
        {"concat",
         SHAPE(2, 3),
         SHAPE(2, 4),
         {.axes = SM86T_AXIS(0)},
         "concat: x0 is [2, 3] and x1 is [2, 4], but they must agree on every dimension but the "
         "one that is joined"},
        {"concat", SHAPE(2, 3), SHAPE(3), {0}, "concat: x0 is [2, 3] and x1 is [3], but"},
        {"matmul_nt",
         SHAPE(2, 3),
         SHAPE(5, 4),
         {0},
         "matmul_nt: x is [2, 3] and weight is [5, 4], but as [..., K] and [N, K] they must agree "
         "on K"},
        {"mean", SHAPE(2, 3), .attributes.axes = SM86T_AXIS(2),
         .message = "mean: [2, 3] has no axis 2"},
        {"sum", SHAPE(2, 3), .attributes.axes = SM86T_AXIS(-3),
         .message = "sum: [2, 3] has no axis -3"},
        {"softmax", SHAPE(2, 3), .attributes.axes = 3,
         .message = "names 2 axes of [2, 3], and must name one"},
        {"softmax", SCALAR, .message = "softmax: a scalar has no axis"},
        {"softmax", SHAPE(3), .attributes.causal = SM86T_CAUSAL_END,
         .message = "x is [3], but a causal"},
    };
    sm86t_graph *graph = lone_graph();
    for (int i = 0; i < LENGTH(mistakes); i++) {
        sm86t_value out;
        sm86t_value inputs[] = {input_of(graph, SM86T_F32, mistakes[i].first),
                                input_of(graph, SM86T_F32, mistakes[i].second)};
        sm86t_attributes attributes = mistakes[i].attributes;
        attributes.size = sizeof attributes;
        assert_refused(sm86t_graph_op(graph, &out, 1, mistakes[i].contract, inputs,
                                      mistakes[i].second.rank ? 2 : 1, &attributes),
                       SM86T_ERROR_INVALID, mistakes[i].message);
    }
    assert_ok(sm86t_graph_compile(graph, NULL));
    assert_int_equal(plan_count(graph), 0);
    sm86t_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eight_ops_are_one_launch_each_way),
        cmocka_unit_test(chains_take_many_inputs_and_any_length),
        cmocka_unit_test(dropout_draws_anew_and_its_gradient_draws_the_same),
        cmocka_unit_test(capture_recomputation_and_resuming_agree),
        cmocka_unit_test(evaluation_drops_nothing_and_leaves_training_alone),
        cmocka_unit_test(a_shape_mistake_names_the_op_both_shapes_and_the_rule),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
