/* An input is a build plan, which is held against a good one in both directions. */
#include "fuzz/fuzz.h"
#include "graph/build_plan/build_plan.h"
#include "graph/fixtures.h"

#include <stdlib.h>
#include <string.h>

static sm86t_build_plan *good;

static void prepare(void)
{
    sm86t_device *device;
    sm86t_store *store;
    struct model model;
    sm86t_device_options one_thread = {sizeof one_thread, .threads = 1};
    assert_ok(sm86t_device_open(&device, "cpu", &one_thread));
    assert_ok(sm86t_store_create(&store, device, NULL));
    assert_ok(model_add_parameters(store, SM86T_F32));
    assert_ok(model_set_optimizer(store));
    assert_ok(model_record(&model, store, 2));
    assert_ok(sm86t_graph_compile(model.graph, NULL));
    sm86t_build_plan_options options = {sizeof options, .system = "no", .model = "two\n lines"};
    assert_ok(sm86t_build_plan_create(&good, model.graph, &options));
    fuzz_seed_text(sm86t_build_plan_text(good));
    sm86t_graph_free(model.graph);
    sm86t_store_free(store);
    sm86t_device_free(device);

    struct buffer bare = {0};
    buffer_printf(&bare, "format: sm86train-build-plan\nformat_version: 1\n");
    for (size_t at = 0; build_plan_entry(at); at++)
        buffer_printf(&bare, "%s: %s\n", build_plan_entry(at), at % 2 ? "{a: ~}" : "[True]");
    fuzz_seed_text(bare.data);
    buffer_free(&bare);
}

static size_t count_differences(const sm86t_build_plan *one, const sm86t_build_plan *other)
{
    struct differences found = {0};
    assert_ok(build_plan_compare(&found, &one->tree, &other->tree));
    size_t count = found.count;
    differences_free(&found);
    return count;
}

static sm86t_status read_input(struct fuzz_span input)
{
    sm86t_build_plan *plan;
    fuzz_write("plan.yaml", input);
    TRY(sm86t_build_plan_load(&plan, "plan.yaml"));
    assert_int_equal(count_differences(plan, plan), 0);
    assert_int_equal(count_differences(plan, good), count_differences(good, plan));
    sm86t_build_plan_free(plan);
    return SM86T_OK;
}

const struct fuzz_target fuzz_build_plan = {"build_plan", prepare, read_input, true};
