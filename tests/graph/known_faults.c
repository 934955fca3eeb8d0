/* Faults that other trainers have had in whole steps, each with its smallest input and the right
 * answer in closed form. Those of single ops are in tests/ops. */
#include "graph/known_faults.h"

#include "graph/fixtures.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define FIVE_PLACES 1e-5

static const char *program;

static void every_label_is_ignored_in_a_whole_step(void **state)
{
    (void)state;
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "logits", 2, 0, {4, 5})));
    store_write(store, "logits", SM86T_PART_VALUE, VALUES(1, 2, 3));
    assert_ok(sm86t_store_set_optimizer(store, OPTIMIZER(.max_norm = 1)));
    assert_ok(sm86t_store_set_rate(store, 1, NULL));
    store_write(store, "logits", SM86T_PART_GRADIENT, VALUES(NAN));
    sm86t_graph *graph = graph_new(store);
    sm86t_value inputs[] = {parameter_of(graph, "logits"), input_of(graph, SM86T_I64, SHAPE(4))};
    sm86t_value loss[2];
    assert_ok(sm86t_graph_op(graph, loss, 2, "cross_entropy", inputs, 2, NULL));
    assert_ok(sm86t_graph_loss(graph, loss[0], loss[1]));
    assert_ok(sm86t_graph_compile(graph, NULL));
    tensor_write(view_of(graph, inputs[1]), VALUES(SM86T_IGNORE_LABEL));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_ALL, NULL));
    assert_int_equal(store_report(store).count, 0);
    assert_near(store_report(store).loss, 0, 0);
    assert_part(store, "logits", GRADIENT, VALUES(0), 0);
    assert_part(store, "logits", VALUE, VALUES(1, 2, 3), 0);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

static sm86t_store *store_of_one(sm86t_dtype dtype)
{
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(dtype, "w", .initial_mean = 1)));
    return store;
}

/* On a GPU a graph captures its step, unless it is told not to. */
static void a_replayed_step_reads_its_own_rate(void **state)
{
    (void)state;
    const double steps[][2] = {{0.1, 0.9}, {0.01, 0.89}, {0.001, 0.889}};
    const uint32_t flags[] = {0, SM86T_GRAPH_NO_REPLAY};
    uint64_t digests[LENGTH(flags)];
    for (int i = 0; i < LENGTH(flags); i++) {
        sm86t_store *store = store_of_one(SM86T_F32);
        sm86t_graph *graph = graph_new(store);
        sm86t_value seed;
        assert_ok(sm86t_store_set_optimizer(store, NULL));
        assert_ok(sm86t_graph_seed(graph, &seed, parameter_of(graph, "w")));
        assert_ok(sm86t_graph_compile(graph, GRAPH_OPTIONS(flags[i])));
        tensor_write(view_of(graph, seed), VALUES(1));
        for (int step = 0; step < LENGTH(steps); step++) {
            assert_ok(sm86t_store_set_rate(store, (float)steps[step][0], NULL));
            assert_ok(sm86t_graph_run(graph, SM86T_PHASE_ALL, NULL));
            assert_part(store, "w", VALUE, VALUES(steps[step][1]), FIVE_PLACES);
        }
        assert_int_equal(store_report(store).steps, 3);
        digests[i] = store_digest(store);
        sm86t_graph_free(graph);
        sm86t_store_free(store);
    }
    assert_int_equal(digests[0], digests[1]);
}

static void take_ten_steps_and_save(sm86t_store *store, const char *path)
{
    assert_ok(sm86t_store_set_optimizer(store, NULL));
    assert_ok(sm86t_store_set_rate(store, 1e-4F, NULL));
    store_write(store, "w", SM86T_PART_GRADIENT, VALUES(1));
    for (int step = 0; step < 10; step++)
        assert_ok(sm86t_store_update(store, NULL));
    assert_ok(sm86t_store_save(store, path, NULL));
}

int step_faults_resume(const char *path)
{
    this_device = test_devices();
    sm86t_store *store = store_new(1);
    assert_ok(sm86t_store_load(store, path, NULL));
    take_ten_steps_and_save(store, path);
    sm86t_store_free(store);
    return 0;
}

static void a_new_process_resumes_from_the_master(void **state)
{
    (void)state;
    char path[PATH_MAX];
    int status;
    snprintf(path, sizeof path, "%s/store", scratch_folder());
    sm86t_store *unbroken = store_of_one(SM86T_BF16);
    sm86t_store *resumed = store_new(2);
    take_ten_steps_and_save(unbroken, path);
    free(run_command(&status, "SM86TRAIN_TEST_FILTER=%s '%s' '%s'", this_device->name, program,
                     path));
    assert_int_equal(status, 0);
    assert_ok(sm86t_store_load(resumed, path, NULL));
    take_ten_steps_and_save(unbroken, path);
    assert_int_equal(store_digest(resumed), store_digest(unbroken));
    assert_part(resumed, "w", VALUE, VALUES(0.998), FIVE_PLACES);
    sm86t_store_free(unbroken);
    sm86t_store_free(resumed);
}

int step_faults_run(const char *this_program)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_label_is_ignored_in_a_whole_step),
        cmocka_unit_test(a_replayed_step_reads_its_own_rate),
        cmocka_unit_test(a_new_process_resumes_from_the_master),
    };
    program = this_program;
    return run_on_each_device(tests, LENGTH(tests));
}
