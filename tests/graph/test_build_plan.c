/* Build plans: what they hold, and what checking one finds. */
#include "support/test.h"

#include <sm86train/sm86train.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char path[PATH_MAX];

/* A classifier of one layer. Every handle but the graph is freed already. */
static sm86t_graph *compile_graph(const char *device_name, int64_t rows, float weight_decay)
{
    sm86t_device *device;
    sm86t_store *store;
    sm86t_graph *graph;
    sm86t_value product[2], loss_inputs[2], loss[2];
    sm86t_parameter weight = {sizeof weight, .name = "a: 'weight'", .rank = 2, .shape = {8, 16}};
    sm86t_tensor x = {sizeof x, SM86T_F32, .rank = 2, .shape = {rows, 16}};
    sm86t_tensor labels = {sizeof labels, SM86T_I32, .rank = 1, .shape = {rows}};
    sm86t_optimizer optimizer = {sizeof optimizer, .weight_decay = weight_decay};
    assert_ok(sm86t_device_open(&device, device_name, NULL));
    assert_ok(sm86t_store_create(&store, device, NULL));
    assert_ok(sm86t_store_add(store, &weight));
    assert_ok(sm86t_store_set_optimizer(store, &optimizer));
    assert_ok(sm86t_graph_create(&graph, store));
    assert_ok(sm86t_graph_input(graph, &product[0], &x));
    assert_ok(sm86t_graph_parameter(graph, &product[1], weight.name));
    assert_ok(sm86t_graph_op(graph, &loss_inputs[0], 1, "matmul_nt", product, 2, NULL));
    assert_ok(sm86t_graph_input(graph, &loss_inputs[1], &labels));
    assert_ok(sm86t_graph_op(graph, loss, 2, "cross_entropy", loss_inputs, 2, NULL));
    assert_ok(sm86t_graph_loss(graph, loss[0], loss[1]));
    assert_ok(sm86t_graph_compile(graph, NULL));
    sm86t_store_free(store);
    sm86t_device_free(device);
    return graph;
}

static sm86t_graph *graph;
static sm86t_build_plan *plan;

static int set_up(void **state)
{
    (void)state;
    snprintf(path, sizeof path, "%s/plan.yaml", scratch_folder());
    graph = compile_graph("emu", 4, 0.1F);
    return sm86t_build_plan_create(&plan, graph, NULL);
}

static int tear_down(void **state)
{
    (void)state;
    sm86t_build_plan_free(plan);
    sm86t_graph_free(graph);
    return 0;
}

/* Each entry that differs, once, after a space. */
static const char *differing_entries(sm86t_build_plan *checked, const sm86t_graph *against)
{
    static char list[1024];
    const char *latest = "";
    size_t used = 0;
    uint32_t count;
    list[0] = '\0';
    assert_ok(sm86t_build_plan_check(checked, against, NULL, &count));
    for (uint32_t at = 0; at < count; at++) {
        sm86t_difference difference = SM86T_INIT(sm86t_difference);
        assert_ok(sm86t_build_plan_difference(checked, at, &difference));
        if (strcmp(difference.entry, latest) != 0)
            used += snprintf(list + used, sizeof list - used, " %s", difference.entry);
        latest = difference.entry;
    }
    return list;
}

/* Writes the plan with the first `old` replaced, and loads that. */
static sm86t_status load_edited(sm86t_build_plan **out, const char *old, const char *new)
{
    const char *text = sm86t_build_plan_text(plan);
    const char *found = strstr(text, old);
    char *edited;
    assert_non_null(found);
    assert_true(asprintf(&edited, "%.*s%s%s", (int)(found - text), text, new, found + strlen(old)) >
                0);
    write_whole_file(path, edited, strlen(edited));
    free(edited);
    return sm86t_build_plan_load(out, path);
}

static void the_entries_stand_in_order(void **state)
{
    (void)state;
    int status;
    assert_ok(sm86t_build_plan_save(plan, path));
    char *keys = run_command(&status, "grep -o '^[a-z][a-z_-]*' '%s' | xargs", path);
    assert_string_equal(keys, "format format_version system model objective learner target "
                              "requirements capability-evidence schedule memory host-emitter "
                              "final-host-elf device-image qmd pushbuffer gpfifo checkpoint "
                              "request-protocol evidence physical-lane\n");
    free(keys);
}

static void it_pins_the_program_and_every_kernel(void **state)
{
    (void)state;
    const char *text = sm86t_build_plan_text(plan);
    char *program = realpath("/proc/self/exe", NULL);
    int status;
    char *hash = run_command(&status, "sha256sum '%s' | head -c 64", program);
    assert_int_equal(strlen(hash), 64);
    assert_non_null(strstr(text, hash));
    free(hash);
    free(program);

    const sm86t_plan *op;
    int kernels = 0;
    for (uint32_t at = 0; sm86t_graph_plan(graph, at, &op) == SM86T_OK; at++) {
        sm86t_image_result image = SM86T_INIT(sm86t_image_result);
        for (uint32_t launch = 0; sm86t_plan_image(op, launch, &image) == SM86T_OK; launch++) {
            char line[2 * SM86T_VARIANT_BYTES];
            int used = snprintf(line, sizeof line, "  %s: '", image.manifest->variant->name);
            for (size_t i = 0; i < sizeof image.sha256; i++)
                used += snprintf(line + used, sizeof line - used, "%02x", image.sha256[i]);
            assert_non_null(strstr(text, line));
            kernels++;
        }
    }
    assert_true(kernels >= 4);
}

static void checking_names_the_entries_that_differ(void **state)
{
    (void)state;
    static const struct {
        const char *device;
        int64_t rows;
        float weight_decay;
        const char *entries;
    } runs[] = {
        {"emu", 4, 0.1F, ""},
        {"emu", 4, 0.2F, " learner schedule"},
        {"emu", 16, 0.1F, " schedule memory"},
        {"cpu", 4, 0.1F,
         " target requirements capability-evidence schedule memory device-image qmd pushbuffer "
         "gpfifo physical-lane"},
    };
    sm86t_build_plan *loaded;
    assert_ok(sm86t_build_plan_save(plan, path));
    assert_ok(sm86t_build_plan_load(&loaded, path));
    assert_string_equal(sm86t_build_plan_text(loaded), sm86t_build_plan_text(plan));
    for (size_t at = 0; at < sizeof runs / sizeof runs[0]; at++) {
        sm86t_graph *other = compile_graph(runs[at].device, runs[at].rows, runs[at].weight_decay);
        assert_string_equal(differing_entries(loaded, other), runs[at].entries);
        sm86t_graph_free(other);
    }
    sm86t_build_plan_free(loaded);
}

static void a_difference_has_its_path_and_both_values(void **state)
{
    (void)state;
    static const struct {
        const char *old, *new, *path, *recorded, *current;
    } edits[] = {
        {"multiprocessors: 82", "multiprocessors: 28", "target.multiprocessors", "28", "82"},
        {"phase: 'forward'", "phase: update", "schedule[0].phase", "update", "forward"},
        {"device-image:\n", "device-image:\n  old-v0: f00\n", "device-image.old-v0", "f00", NULL},
        {"  accumulates: false\n", "", "learner.accumulates", NULL, "false"},
        {"emulated: true", "emulated: [true]", "physical-lane.emulated", "a list", "true"},
    };
    for (size_t at = 0; at < sizeof edits / sizeof edits[0]; at++) {
        sm86t_build_plan *loaded;
        sm86t_difference found = SM86T_INIT(sm86t_difference);
        uint32_t count;
        assert_ok(load_edited(&loaded, edits[at].old, edits[at].new));
        assert_ok(sm86t_build_plan_check(loaded, graph, NULL, &count));
        assert_int_equal(count, 1);
        assert_ok(sm86t_build_plan_difference(loaded, 0, &found));
        assert_string_equal(found.path, edits[at].path);
        assert_string_equal(found.recorded ? found.recorded : "-",
                            edits[at].recorded ? edits[at].recorded : "-");
        assert_string_equal(found.current ? found.current : "-",
                            edits[at].current ? edits[at].current : "-");
        assert_refused(sm86t_build_plan_difference(loaded, 1, &found), SM86T_ERROR_INVALID,
                       "no difference 1");
        sm86t_build_plan_free(loaded);
    }
}

static void what_changes_no_value_is_no_difference(void **state)
{
    (void)state;
    static const char *const edits[][2] = {
        {"format: sm86", "\xef\xbb\xbf# a note\r\n\r\nformat: sm86"},
        {"loss: 'cross_entropy'", "loss:   cross_entropy  # bare"},
        {"emulated: true", "emulated: True"},
        {"  name: null", "  name: ~"},
        {"  name: null", "  name:"},
        {"free-memory: {met: true, observed: ", "free-memory: {met: true, observed: 1"},
    };
    for (size_t at = 0; at < sizeof edits / sizeof edits[0]; at++) {
        sm86t_build_plan *loaded;
        assert_ok(load_edited(&loaded, edits[at][0], edits[at][1]));
        assert_string_equal(differing_entries(loaded, graph), "");
        sm86t_build_plan_free(loaded);
    }
}

static void a_bad_file_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const char *const edits[][3] = {
        {"build-plan", "evidence", "not a build plan"},
        {"format_version: 1", "format_version: 2", "format version 2"},
        {"\ngpfifo:", "\nfifo:", "gpfifo is missing"},
        {"system:\n", "system: [\n", "line 5"},
        {"system:\n", "system:\n  name: first\n", "line 5: name is given twice"},
        {"\ngpfifo:", "\n---\ngpfifo:", "a second document"},
        {"system:\n", "system: \xff\n", "line 3"},
        {"system:\n", "system: &loop\n  self: *loop\n", "aliases"},
        {"system:\n", "system:\n  \"a\\0b\": 1\n", "line 4: a text has a NUL"},
    };
    sm86t_build_plan *loaded = NULL;
    for (size_t at = 0; at < sizeof edits / sizeof edits[0]; at++)
        assert_refused(load_edited(&loaded, edits[at][0], edits[at][1]), SM86T_ERROR_FORMAT,
                       edits[at][2]);
    assert_refused(sm86t_build_plan_load(&loaded, "absent.yaml"), SM86T_ERROR_IO, "absent.yaml");
    assert_null(loaded);
}

static void a_plan_that_is_cut_short_never_passes(void **state)
{
    (void)state;
    const char *text = sm86t_build_plan_text(plan);
    uint64_t seed = 5;
    for (int round = 0; round < 60; round++) {
        sm86t_build_plan *loaded = NULL;
        write_whole_file(path, text, random_between(&seed, 0, (int64_t)strlen(text) - 2));
        if (sm86t_build_plan_load(&loaded, path) == SM86T_OK)
            assert_string_not_equal(differing_entries(loaded, graph), "");
        sm86t_build_plan_free(loaded);
    }
}

static void the_applications_words_are_checked(void **state)
{
    (void)state;
    sm86t_build_plan *made = NULL;
    sm86t_build_plan_options options = {sizeof options};
    options.realizations = (const char *const[]){"gather-v1", "embedding", NULL};
    assert_refused(sm86t_build_plan_create(&made, graph, &options), SM86T_ERROR_INVALID,
                   "does not use");
    options.realizations = (const char *const[]){"007", "tally", "No", "adamw", NULL};
    assert_ok(sm86t_build_plan_create(&made, graph, &options));
    assert_non_null(strstr(sm86t_build_plan_text(made), " '007': "));
    assert_non_null(strstr(sm86t_build_plan_text(made), " 'No': "));
    sm86t_build_plan_free(made);
    options = (sm86t_build_plan_options){sizeof options, .model = "\xff"};
    assert_refused(sm86t_build_plan_create(&made, graph, &options), SM86T_ERROR_INVALID, "UTF-8");
    options.model = "two\nlines: 'of' text";
    assert_ok(sm86t_build_plan_create(&made, graph, &options));
    sm86t_difference found = SM86T_INIT(sm86t_difference);
    assert_string_equal(differing_entries(made, graph), " model");
    assert_ok(sm86t_build_plan_difference(made, 0, &found));
    assert_string_equal(found.recorded, options.model);
    sm86t_build_plan_free(made);
}

/* What may differ between two graphs whose ops have the same names and shapes. */
struct formula {
    const char *entries; /* that differ from those of the zeroed formula */
    uint32_t graph_flags, parameter_flags;
    float deviation, constant, scale;
    int64_t start;
    bool is_swapped;
};

/* scale * (observed[start:] - constant), with no loss and no optimizer. */
static sm86t_graph *compile_formula(const char *device_name, const struct formula *formula)
{
    float numbers[] = {1, formula->constant};
    sm86t_parameter weight = {sizeof weight,
                              .name = "observed",
                              .rank = 1,
                              .flags = formula->parameter_flags,
                              .shape = {12},
                              .initial_mean = 1e-8F,
                              .initial_deviation = formula->deviation};
    sm86t_tensor constant = {sizeof constant, SM86T_F32, numbers, .rank = 1, .shape = {2}};
    sm86t_attributes scale = {sizeof scale, .scale = 2 + formula->scale};
    sm86t_device *device;
    sm86t_store *store;
    sm86t_graph *made;
    sm86t_value whole, terms[2], difference, y;
    assert_ok(sm86t_device_open(&device, device_name, NULL));
    assert_ok(sm86t_store_create(&store, device, NULL));
    assert_ok(sm86t_store_add(store, &weight));
    assert_ok(sm86t_graph_create(&made, store));
    assert_ok(sm86t_graph_parameter(made, &whole, weight.name));
    assert_ok(sm86t_graph_slice(made, &terms[formula->is_swapped], whole, 0, formula->start, 2));
    assert_ok(sm86t_graph_constant(made, &terms[!formula->is_swapped], &constant));
    assert_ok(sm86t_graph_op(made, &difference, 1, "sub", terms, 2, NULL));
    assert_ok(sm86t_graph_op(made, &y, 1, "scale", &difference, 1, &scale));
    assert_ok(sm86t_graph_keep(made, y));
    sm86t_graph_options options = {sizeof options, formula->graph_flags};
    assert_ok(sm86t_graph_compile(made, &options));
    sm86t_store_free(store);
    sm86t_device_free(device);
    return made;
}

/* On the CPU, where no kernel's hash would give it away. */
static void another_computation_is_another_plan(void **state)
{
    (void)state;
    static const struct formula formulas[] = {
        {""},
        {" model", .parameter_flags = SM86T_PARAMETER_NO_DECAY},
        {" model", .deviation = 1},
        {" model", .constant = 1},
        {" schedule", .scale = 1},
        {" schedule", .start = 8},
        {" schedule", .is_swapped = true},
        {" memory", .graph_flags = SM86T_GRAPH_PLAN_ONLY},
    };
    sm86t_graph *first = compile_formula("cpu", &formulas[0]);
    sm86t_build_plan *made;
    assert_ok(sm86t_build_plan_create(&made, first, NULL));
    assert_non_null(strstr(sm86t_build_plan_text(made), "'f32[2] in parameter observed'"));
    assert_non_null(strstr(sm86t_build_plan_text(made), "mean: 1.0e-08,"));
    for (size_t at = 0; at < sizeof formulas / sizeof formulas[0]; at++) {
        sm86t_graph *other = compile_formula("cpu", &formulas[at]);
        assert_string_equal(differing_entries(made, other), formulas[at].entries);
        sm86t_graph_free(other);
    }
    sm86t_build_plan_free(made);
    sm86t_graph_free(first);
}

static void a_graph_that_is_only_planned_has_its_images(void **state)
{
    (void)state;
    sm86t_graph *planned =
        compile_formula("emu", &(struct formula){.graph_flags = SM86T_GRAPH_PLAN_ONLY});
    sm86t_build_plan *made;
    assert_ok(sm86t_build_plan_create(&made, planned, NULL));
    assert_non_null(strstr(sm86t_build_plan_text(made), "device-image:\n  sm86-"));
    assert_non_null(strstr(sm86t_build_plan_text(made), "optimizer: null"));
    sm86t_build_plan_free(made);
    sm86t_graph_free(planned);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_entries_stand_in_order),
        cmocka_unit_test(it_pins_the_program_and_every_kernel),
        cmocka_unit_test(checking_names_the_entries_that_differ),
        cmocka_unit_test(another_computation_is_another_plan),
        cmocka_unit_test(a_graph_that_is_only_planned_has_its_images),
        cmocka_unit_test(a_difference_has_its_path_and_both_values),
        cmocka_unit_test(what_changes_no_value_is_no_difference),
        cmocka_unit_test(a_bad_file_is_refused_with_its_cause),
        cmocka_unit_test(a_plan_that_is_cut_short_never_passes),
        cmocka_unit_test(the_applications_words_are_checked),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
