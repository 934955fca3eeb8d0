/* Whole training steps: phases, accumulation, counts, and graphs that share a store. */
#include "graph/fixtures.h"

#define IGNORED SM86T_IGNORE_LABEL
#define GRADIENTS (SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD)
#define FIVE_PLACES 1e-5

static sm86t_store *model_store(sm86t_dtype dtype)
{
    sm86t_store *store = store_new(1);
    assert_ok(model_add_parameters(store, dtype));
    assert_ok(model_set_optimizer(store));
    return store;
}

static void the_model_learns_and_repeats_itself(void **state)
{
    (void)state;
    static uint64_t on_previous_device[SM86T_F16 + 1];
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_F16; dtype++) {
        sm86t_store *store = model_store(dtype);
        model_train(store, 0, 1);
        assert_true(store_report(store).loss > 2);
        model_train(store, 1, 60);
        assert_true(store_report(store).loss < 0.1);
        if (this_device->repeats_previous)
            assert_int_equal(store_digest(store), on_previous_device[dtype]);
        on_previous_device[dtype] = store_digest(store);
        sm86t_store_free(store);
    }
}

static void phases_apart_give_the_bits_of_a_whole_step(void **state)
{
    (void)state;
    sm86t_store *stores[] = {model_store(SM86T_BF16), model_store(SM86T_BF16)};
    struct model whole = model_new(stores[0], 4, 0);
    struct model apart = model_new(stores[1], 4, 0);
    struct model evaluation = model_new(stores[1], 9, 0);
    for (int step = 0; step < 3; step++) {
        model_run(&whole, VALUES(1, 2, step), VALUES(5, 6), SM86T_PHASE_ALL);
        model_run(&apart, VALUES(1, 2, step), VALUES(5, 6), SM86T_PHASE_FORWARD);
        model_run(&evaluation, VALUES(7), VALUES(8), SM86T_PHASE_FORWARD);
        assert_ok(sm86t_graph_run(apart.graph, SM86T_PHASE_BACKWARD, NULL));
        model_run(&evaluation, VALUES(9), VALUES(10), SM86T_PHASE_FORWARD);
        assert_ok(step % 2 ? sm86t_store_update(stores[1], NULL)
                           : sm86t_graph_run(apart.graph, SM86T_PHASE_UPDATE, NULL));
    }
    assert_int_equal(store_digest(stores[0]), store_digest(stores[1]));
    assert_int_equal(store_report(stores[1]).count, 4);
    sm86t_store_free(stores[0]);
    sm86t_graph_free(whole.graph);
    sm86t_graph_free(apart.graph);
    sm86t_store_free(stores[1]);
    model_run(&evaluation, VALUES(9), VALUES(10), SM86T_PHASE_ALL); /* it keeps its store alive */
    sm86t_graph_free(evaluation.graph);
}

/* Logits that are a parameter's rows: token 0 gives class 0 a half, and token 1 a quarter. */
static struct model lookup_model(sm86t_store *store, int64_t rows, uint32_t flags)
{
    struct model model = {graph_new(store)};
    sm86t_value loss[2];
    model.tokens = input_of(model.graph, SM86T_I32, SHAPE(rows));
    model.labels = input_of(model.graph, SM86T_I64, SHAPE(rows));
    sm86t_value logits =
        APPLY(model.graph, "embedding", parameter_of(model.graph, "logits"), model.tokens);
    assert_ok(sm86t_graph_op(model.graph, loss, 2, "cross_entropy",
                             (sm86t_value[]){logits, model.labels}, 2, NULL));
    assert_ok(sm86t_graph_loss(model.graph, loss[0], loss[1]));
    assert_ok(sm86t_graph_compile(model.graph, GRAPH_OPTIONS(flags)));
    return model;
}

static sm86t_store *lookup_store(void)
{
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "logits", 2, 0, {2, 2})));
    store_write(store, "logits", SM86T_PART_VALUE, VALUES(0, 0, 0, log(3)));
    assert_ok(sm86t_store_set_optimizer(store, NULL));
    assert_ok(sm86t_store_set_rate(store, 0, NULL));
    return store;
}

static void assert_four_labels_were_weighed_equally(sm86t_store *store)
{
    sm86t_store_report report = store_report(store);
    assert_int_equal(report.count, 4);
    assert_near(report.loss, 1.21301, FIVE_PLACES);
    assert_near(report.gradient_norm, sqrt(2 * (0.5 * 0.5 + 2.25 * 2.25)) / 4, FIVE_PLACES);
    assert_part(store, "logits", GRADIENT, VALUES(-0.5, 0.5, -2.25, 2.25), FIVE_PLACES);
}

static void accumulation_weighs_labels_not_batches(void **state)
{
    (void)state;
    sm86t_store *store = lookup_store();
    struct model small = lookup_model(store, 3, SM86T_GRAPH_ACCUMULATE);
    struct model whole = lookup_model(store, 4, 0);
    for (int round = 0; round < 2; round++) {
        assert_ok(sm86t_store_clear_gradients(store, NULL));
        assert_int_equal(store_report(store).count, 0);
        model_run(&small, VALUES(0), VALUES(IGNORED, 0, IGNORED), GRADIENTS);
        model_run(&small, VALUES(1), VALUES(0), SM86T_PHASE_ALL);
        assert_four_labels_were_weighed_equally(store);
        if (round == 0)
            assert_part(store, "logits", FIRST_MOMENT, VALUES(-0.0125, 0.0125, -0.05625, 0.05625),
                        1e-7);
    }
    model_run(&whole, VALUES(0, 1, 1, 1), VALUES(0), SM86T_PHASE_ALL);
    assert_four_labels_were_weighed_equally(store);
    sm86t_graph_free(small.graph);
    sm86t_graph_free(whole.graph);
    sm86t_store_free(store);
}

static void a_batch_with_no_counted_label_does_no_harm(void **state)
{
    (void)state;
    for (int64_t rows = 0; rows <= 4; rows += 4) {
        sm86t_store *store = lookup_store();
        struct model model = lookup_model(store, rows, 0);
        assert_ok(sm86t_store_set_rate(store, 1, NULL));
        store_write(store, "logits", SM86T_PART_GRADIENT, VALUES(NAN));
        model_run(&model, VALUES(1), VALUES(IGNORED), SM86T_PHASE_ALL);
        sm86t_store_report report = store_report(store);
        assert_int_equal(report.count, 0);
        assert_int_equal(report.skipped, 0);
        assert_near(report.loss, 0, 0);
        assert_part(store, "logits", GRADIENT, VALUES(0), 0);
        assert_part(store, "logits", VALUE, VALUES(0, 0, 0, (float)log(3)), 0);
        sm86t_graph_free(model.graph);
        sm86t_store_free(store);
    }
}

static void a_token_out_of_range_is_reported_once(void **state)
{
    (void)state;
    float loss;
    sm86t_store_report report = SM86T_INIT(sm86t_store_report);
    sm86t_store *store = model_store(SM86T_F32);
    struct model model = model_new(store, 4, 0);
    model_run(&model, VALUES(1, MODEL_CLASSES), VALUES(1), SM86T_PHASE_ALL);
    assert_refused(sm86t_store_observe(store, &report, NULL), SM86T_ERROR_INDEX, "range");
    assert_int_equal(store_report(store).steps, 1);
    model_run(&model, VALUES(1), VALUES(-1), SM86T_PHASE_FORWARD);
    assert_refused(sm86t_graph_read(model.graph, model.loss, &loss, sizeof loss, NULL),
                   SM86T_ERROR_INDEX, "range");
    assert_ok(sm86t_graph_read(model.graph, model.loss, &loss, sizeof loss, NULL));
    assert_near(loss, 0, 0);
    sm86t_graph_free(model.graph);
    sm86t_store_free(store);
}

/* y = w * tied, in a store with another parameter that this graph never uses. */
static void gradients_add_over_ties_and_are_zero_where_unused(void **state)
{
    (void)state;
    sm86t_value seed;
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(SM86T_BF16, "w", 1, 0, {3}, 5)));
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "tied", .tied_to = "w")));
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "unused", 1, 0, {3})));
    sm86t_graph *graph = graph_new(store);
    sm86t_value y = APPLY(graph, "mul", parameter_of(graph, "w"), parameter_of(graph, "tied"));
    assert_ok(sm86t_graph_seed(graph, &seed, y));
    assert_ok(sm86t_graph_compile(graph, NULL));
    store_write(store, "unused", SM86T_PART_GRADIENT, VALUES(NAN));
    tensor_write(view_of(graph, seed), VALUES(1, 2, 3));
    assert_ok(sm86t_graph_run(graph, GRADIENTS, NULL));
    assert_ok(sm86t_graph_run(graph, GRADIENTS, NULL));
    assert_part(store, "tied", GRADIENT, VALUES(10, 20, 30), 0);
    assert_part(store, "unused", GRADIENT, VALUES(0), 0);
    assert_holds(view_of(graph, seed), VALUES(1, 2, 3), 0);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

/* A step may be replayed from a recording, and nothing here waits between the steps. */
static void each_step_takes_its_own_rate_and_input(void **state)
{
    (void)state;
    const float rates[] = {0.1F, 0.01F, 0.001F};
    sm86t_value seed;
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "w", .initial_mean = 1)));
    sm86t_graph *graph = graph_new(store);
    assert_ok(sm86t_graph_seed(graph, &seed, parameter_of(graph, "w")));
    assert_ok(sm86t_graph_compile(graph, NULL));
    assert_ok(sm86t_store_set_optimizer(store, OPTIMIZER(SM86T_ZERO, SM86T_ZERO)));
    for (int step = 0; step < LENGTH(rates); step++) {
        float gradient = step == 1 ? -1 : 1;
        assert_ok(sm86t_graph_write(graph, seed, &gradient, sizeof gradient, NULL));
        assert_ok(sm86t_store_set_rate(store, rates[step], NULL));
        assert_ok(sm86t_graph_run(graph, SM86T_PHASE_ALL, NULL));
    }
    assert_part(store, "w", VALUE, VALUES(0.909), FIVE_PLACES);

    assert_ok(
        sm86t_store_set_optimizer(store, OPTIMIZER(SM86T_ZERO, SM86T_ZERO, .weight_decay = 1000)));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_ALL, NULL));
    assert_part(store, "w", VALUE, VALUES(-0.001), FIVE_PLACES);
    assert_int_equal(store_report(store).steps, 4);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

/* 257 needs nine bits, so it shows whether a gradient passed through bf16 on its way. */
static void the_gradient_of_a_bf16_parameter_is_f32(void **state)
{
    (void)state;
    sm86t_value seed;
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(SM86T_BF16, "w", 2, 0, {8, 8})));
    assert_ok(sm86t_store_add(store, PARAMETER(SM86T_BF16, "b", 1, 0, {8})));
    sm86t_graph *graph = graph_new(store);
    sm86t_value x = input_of(graph, SM86T_BF16, SHAPE(257, 8));
    assert_ok(sm86t_graph_seed(
        graph, &seed,
        APPLY(graph, "linear", x, parameter_of(graph, "w"), parameter_of(graph, "b"))));
    assert_ok(sm86t_graph_compile(graph, NULL));
    tensor_write(view_of(graph, x), VALUES(1));
    tensor_write(view_of(graph, seed), VALUES(1));
    assert_ok(sm86t_graph_run(graph, GRADIENTS, NULL));
    assert_part(store, "w", GRADIENT, VALUES(257), 0);
    assert_part(store, "b", GRADIENT, VALUES(257), 0);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_model_learns_and_repeats_itself),
        cmocka_unit_test(phases_apart_give_the_bits_of_a_whole_step),
        cmocka_unit_test(accumulation_weighs_labels_not_batches),
        cmocka_unit_test(a_batch_with_no_counted_label_does_no_harm),
        cmocka_unit_test(a_token_out_of_range_is_reported_once),
        cmocka_unit_test(gradients_add_over_ties_and_are_zero_where_unused),
        cmocka_unit_test(each_step_takes_its_own_rate_and_input),
        cmocka_unit_test(the_gradient_of_a_bf16_parameter_is_f32),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
