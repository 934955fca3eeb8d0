/* Seeded random graphs, fused or not, against their shadows on the host;
 * and the shadows' gradients against finite differences. The filter's VARIATION is the seed. */
#include "graph/experiment.h"
#include "ops/elements.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GRAPHS = 100 /* in each type */
};

/* Of the gradients that are not zero: all, and those whose slack would show an error of a tenth. */
static long compared, compared_sharply;

static sm86t_provider fused_by;

/* The caller's arena starts as NaN, and is exactly as large as was asked. */
static void compile(struct experiment *experiment)
{
    sm86t_graph *graph = experiment->shadow->graph;
    sm86t_graph_info info = SM86T_INIT(sm86t_graph_info);
    experiment->flags = (uint32_t)below(experiment, 2 * SM86T_GRAPH_RECOMPUTE);
    sm86t_policy policy = {sizeof policy};
    policy.forbidden_providers = below(experiment, 3) ? 0 : random_bits(&experiment->seed);
    sm86t_graph_options options = {sizeof options, experiment->flags, &policy};
    assert_ok(sm86t_graph_compile(graph, &options));
    assert_ok(sm86t_graph_describe(graph, &info));
    assert_true(info.arena_bytes <= info.unshared_bytes);
    for (uint32_t i = 0; i < info.fusion_count; i++) {
        sm86t_fusion fusion = SM86T_INIT(sm86t_fusion);
        assert_ok(sm86t_graph_fusion(graph, i, &fusion));
        assert_true(fusion.reason || !(fusion.provider & policy.forbidden_providers));
        fused_by |= fusion.reason ? 0 : fusion.provider;
    }
    if (experiment->flags & SM86T_GRAPH_OWN_ARENA) {
        sm86t_tensor *arena = tensor_new(SM86T_U8, SHAPE((int64_t)info.arena_bytes), VALUES(0xff));
        assert_ok(sm86t_graph_set_arena(graph, arena->data, info.arena_bytes));
    }
}

static void draw_values(struct experiment *experiment, real *values, int count)
{
    for (int i = 0; i < count; i++)
        values[i] =
            exact(round_to(experiment->shadow->dtype, random_uniform(&experiment->seed, -1, 1)));
}

static void write_input(const struct shadow *shadow, sm86t_value input, const real *values,
                        int count)
{
    float bytes[MOST_ELEMENTS];
    for (int i = 0; i < count; i++)
        element_put(bytes, shadow->dtype, i, values[i].value);
    assert_ok(sm86t_graph_write(shadow->graph, input, bytes,
                                (uint64_t)count * element_bytes(shadow->dtype), NULL));
}

static void write_leaves(struct experiment *experiment)
{
    struct shadow *shadow = experiment->shadow;
    for (struct storage *storage = shadow->storages;
         storage < shadow->storages + shadow->storage_count; storage++) {
        int count = storage->whole->count;
        float values[MOST_ELEMENTS];
        if (storage->origin >= FROM_CONSTANT)
            continue;
        draw_values(experiment, storage->values, count);
        for (int i = 0; i < count; i++)
            values[i] = (float)storage->values[i].value;
        if (storage->origin == FROM_INPUT)
            write_input(shadow, storage->whole->value, storage->values, count);
        else
            assert_ok(sm86t_store_write(shadow->store, storage->name, SM86T_PART_VALUE, values,
                                        (uint64_t)count, NULL));
    }
    for (struct root *root = experiment->roots; root < experiment->roots + experiment->root_count;
         root++) {
        if (root->input) {
            draw_values(experiment, root->weights, root->view->count);
            write_input(shadow, root->input, root->weights, root->view->count);
        }
    }
}

static void solve(struct experiment *experiment)
{
    struct shadow *shadow = experiment->shadow;
    for (struct storage *storage = shadow->storages;
         storage < shadow->storages + shadow->storage_count; storage++) {
        if (storage->origin != FROM_PARAMETER || !(experiment->flags & SM86T_GRAPH_ACCUMULATE))
            memset(storage->gradient, 0, sizeof storage->gradient);
    }
    shadow_forward(shadow);
    for (int i = 0; i < experiment->root_count; i++)
        shadow_add_gradient(experiment->roots[i].view, experiment->roots[i].weights);
    shadow_backward(shadow);
}

static void compare(const struct experiment *experiment, const struct storage *storage,
                    const real *wanted, const void *bytes, sm86t_dtype dtype)
{
    bool is_gradient = wanted == storage->gradient;
    for (int i = 0; i < storage->whole->count; i++) {
        double got = element_get(bytes, dtype, i);
        compared += is_gradient && wanted[i].value != 0;
        compared_sharply += is_gradient && wanted[i].slack < fabs(wanted[i].value) / 10;
        if (real_admits(wanted[i], dtype, got))
            continue;
        shadow_print(experiment->shadow);
        fail_msg("graph %d, flags %u: %s of %s[%d] is %.9g, wanted %.9g within %.3g",
                 experiment->number, experiment->flags, is_gradient ? "the gradient" : "the value",
                 storage->name, i, got, wanted[i].value, wanted[i].slack);
    }
}

static void check(const struct experiment *experiment)
{
    const struct shadow *shadow = experiment->shadow;
    for (int i = 0; i < shadow->storage_count; i++) {
        const struct storage *storage = &shadow->storages[i];
        uint64_t count = (uint64_t)storage->whole->count;
        uint64_t size = count * element_bytes(storage->dtype);
        float bytes[2 * MOST_ELEMENTS];
        if (experiment->kept[i]) {
            assert_ok(sm86t_graph_read(shadow->graph, storage->whole->value, bytes, size, NULL));
            compare(experiment, storage, storage->values, bytes, storage->dtype);
        }
        if (experiment->wanted[i]) {
            assert_ok(sm86t_graph_read(shadow->graph, experiment->wanted[i], bytes, size, NULL));
            compare(experiment, storage, storage->gradient, bytes, storage->dtype);
        }
        if (storage->origin == FROM_PARAMETER) {
            assert_ok(sm86t_store_read(shadow->store, storage->name, SM86T_PART_GRADIENT, bytes,
                                       count, NULL));
            compare(experiment, storage, storage->gradient, bytes, SM86T_F32);
        }
    }
}

/* Moves every leaf along one fixed direction. Gives the objective there, and adds up the gradient
 * along that direction, and the magnitudes of both sums' terms. */
static double objective_after(struct experiment *experiment, double step, double *slope,
                              double *magnitude)
{
    struct shadow *shadow = experiment->shadow;
    uint64_t seed = 1;
    *slope = *magnitude = 0;
    for (struct storage *storage = shadow->storages;
         storage < shadow->storages + shadow->storage_count; storage++) {
        for (int i = 0; storage->origin < FROM_CONSTANT && i < storage->whole->count; i++) {
            double direction = random_uniform(&seed, -1, 1);
            storage->values[i].value += step * direction;
            *slope += direction * storage->gradient[i].value;
            *magnitude += fabs(storage->gradient[i].value);
        }
    }
    shadow_forward(shadow);
    double objective = 0;
    for (const struct root *root = experiment->roots;
         root < experiment->roots + experiment->root_count; root++) {
        for (int i = 0; i < root->view->count; i++) {
            double term =
                root->weights[i].value * root->view->storage->values[root->view->elements[i]].value;
            objective += term;
            *magnitude += fabs(term);
        }
    }
    return objective;
}

static void check_differences(struct experiment *experiment)
{
    const double step = 1e-7; /* which leaves double precision about 1e-9 of the magnitude */
    double slope;
    double magnitude;
    double after = objective_after(experiment, step, &slope, &magnitude);
    double before = objective_after(experiment, -2 * step, &slope, &magnitude);
    assert_near((after - before) / (2 * step), slope, 1e-7 * magnitude);
}

static void run_experiment(int number, sm86t_dtype dtype)
{
    struct experiment experiment = {shadow_create(dtype), number,
                                    (uint64_t)number * SM86T_F16 + dtype};
    sm86t_graph *graph = experiment.shadow->graph;
    experiment_record(&experiment);
    compile(&experiment);

    write_leaves(&experiment);
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
    solve(&experiment);
    check(&experiment);
    if (dtype == SM86T_F32) /* in 16 bits, too many values are exactly on the kink of relu */
        check_differences(&experiment);

    write_leaves(&experiment);
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL)); /* replayed, on a GPU */
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_BACKWARD, NULL));
    solve(&experiment);
    check(&experiment);
    shadow_free(experiment.shadow);
}

static void run_experiments(sm86t_dtype dtype)
{
    int graphs = GRAPHS * (sweep_factor() ? sweep_factor() : 1);
    int run = 0;
    compared = compared_sharply = 0;
    fused_by = 0;
    for (int number = 0; number < graphs; number++) {
        char name[16];
        snprintf(name, sizeof name, "%d", number);
        if (filter_admits(FILTER_VARIATION, name)) {
            run_experiment(number, dtype);
            tensors_release();
            run++;
        }
    }
    print_message("%ld gradient elements, %ld within a tenth\n", compared, compared_sharply);
    if (run < graphs)
        return;
    const sm86t_provider joining = SM86T_PROVIDER_BLASLT_EPILOGUE |
                                   SM86T_PROVIDER_QKV_PROJECTION_GROUP | SM86T_PROVIDER_GATED_FFN |
                                   SM86T_PROVIDER_RESIDUAL_NORM;
    assert_true(compared_sharply > compared / 2);
    assert_int_equal(fused_by & joining, joining);
}

static void graphs_in_f32(void **state)
{
    (void)state;
    run_experiments(SM86T_F32);
}

static void graphs_in_bf16(void **state)
{
    (void)state;
    run_experiments(SM86T_BF16);
}

static void graphs_in_f16(void **state)
{
    (void)state;
    run_experiments(SM86T_F16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(graphs_in_f32),
        cmocka_unit_test(graphs_in_bf16),
        cmocka_unit_test(graphs_in_f16),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
