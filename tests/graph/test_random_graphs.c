/* Seeded random graphs, with shared inputs, views and slices, against their shadows on the host;
 * and the shadows' gradients against finite differences. The filter's VARIATION is the seed. */
#include "graph/shadow.h"
#include "ops/elements.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GRAPHS = 60, /* in each type */
    MOST_ROOTS = 3
};

struct experiment {
    struct shadow *shadow;
    int number;
    uint64_t seed;
    uint32_t flags;
    struct root { /* the objective is the sum of each root's elements times its weights */
        struct view *view;
        sm86t_value input; /* none for the loss */
        real weights[MOST_ELEMENTS];
    } roots[MOST_ROOTS];
    int root_count;
    bool kept[MOST_STORAGES];
    sm86t_value wanted[MOST_STORAGES];
};

/* Of the gradients that are not zero: all, and those whose slack would show an error of a tenth. */
static long compared, compared_sharply;

static int64_t below(struct experiment *experiment, int64_t limit)
{
    return random_between(&experiment->seed, 0, limit - 1);
}

static int64_t some_size(struct experiment *experiment)
{
    return 4 << below(experiment, 3);
}

static struct view *slice_to(struct experiment *experiment, struct view *view, uint32_t axis,
                             int64_t count)
{
    int64_t spare = view->shape.sizes[axis] - count;
    return spare ? shadow_slice(experiment->shadow, view, axis, below(experiment, spare + 1), count)
                 : view;
}

/* Part of something that the graph has, with the newest most likely; or else a new leaf. */
static struct view *some_matrix(struct experiment *experiment, int64_t rows, int64_t width)
{
    struct shadow *shadow = experiment->shadow;
    for (int i = shadow->storage_count - 1; i >= 0; i--) {
        struct view *whole = shadow->storages[i].whole;
        if (whole->storage->dtype != shadow->dtype || whole->shape.rank < 2 ||
            whole->count < rows * width || below(experiment, 2))
            continue;
        int64_t whole_width =
            whole->count / rows >= 2 * width && below(experiment, 2) ? 2 * width : width;
        if (whole->count % whole_width)
            continue;
        struct view *matrix =
            shadow_reshape(shadow, whole, SHAPE(whole->count / whole_width, whole_width));
        return slice_to(experiment, slice_to(experiment, matrix, 0, rows), 1, width);
    }
    static const enum origin origins[] = {FROM_INPUT, FROM_INPUT, FROM_PARAMETER, FROM_PARAMETER,
                                          FROM_FROZEN};
    return shadow_leaf(shadow, origins[below(experiment, LENGTH(origins))], shadow->dtype,
                       SHAPE(rows, width), NULL);
}

static struct view *some_operand(struct experiment *experiment, const struct array *array)
{
    struct shape shape = {(uint32_t)array->rank};
    memcpy(shape.sizes, array->shape, sizeof array->shape);
    if (array->rule->kind > SHARED_FLOAT)
        return shadow_leaf(experiment->shadow, FROM_CONSTANT, array->dtype, shape, array->before);
    int64_t width =
        array->shape[array->rank - 1] * (array->rank == ARRAY_RANK ? array->shape[2] : 1);
    struct view *view = shadow_reshape(experiment->shadow,
                                       some_matrix(experiment, array->count / width, width), shape);
    assert_non_null(view);
    return view;
}

static struct view *add_op(struct experiment *experiment, struct op_case declared)
{
    struct trial trial;
    struct step step = {declared};
    trial_draw(&trial, rule_named(declared.contract), &declared, experiment->shadow->dtype, NULL);
    for (int i = 0; !(trial.arrays[i].rule->traits & OUT); i++)
        step.operands[i] =
            trial.arrays[i].present ? some_operand(experiment, &trial.arrays[i]) : NULL;
    trial_free(&trial);
    return shadow_op(experiment->shadow, step);
}

static struct view *add_some_op(struct experiment *experiment)
{
    int64_t rows = some_size(experiment);
    int64_t width = some_size(experiment);
    int64_t other = some_size(experiment);
    const struct op_case choices[] = {
        {"add", {rows, width}},
        {"add", {other, width}},
        {"add", {rows, other}},
        {"mul", {rows, width}},
        {"copy", {rows, width}},
        {"swiglu", {rows, width}},
        {"gelu", {rows, width}, .attributes.gelu_form = SM86T_GELU_TANH},
        {"silu", {rows, width}},
        {"relu", {rows, width}},
        {"matmul_nt", {rows, other, width}},
        {"linear", {rows, other, width}},
        {"rms_norm", {rows, width}, .attributes.epsilon = 0.25F},
        {"layer_norm", {rows, width}, .attributes.epsilon = 0.25F, .given = {{"bias"}}},
        {"embedding", {other, width, rows}},
        {"rope", {2, rows / 2, 1, width, rows}},
        {"sdpa", {1, rows, other, 2, 1, 8}, .attributes.causal = SM86T_CAUSAL_END},
    };
    return add_op(experiment, choices[below(experiment, LENGTH(choices))]);
}

/* Cut along up to three axes, so that it need not be a matrix of contiguous rows. */
static struct view *some_block_of(struct experiment *experiment, struct view *view)
{
    if (below(experiment, 2))
        return view;
    view = shadow_reshape(experiment->shadow, view, SHAPE(view->count / 16, 4, 4));
    for (uint32_t axis = 0; axis < view->shape.rank; axis++)
        view = slice_to(experiment, view, axis, 1 + below(experiment, view->shape.sizes[axis]));
    return view;
}

static void add_seed(struct experiment *experiment, struct view *view)
{
    struct root *root = &experiment->roots[experiment->root_count++];
    root->view = some_block_of(experiment, view);
    assert_ok(sm86t_graph_seed(experiment->shadow->graph, &root->input, root->view->value));
}

static void add_loss(struct experiment *experiment)
{
    struct root *root = &experiment->roots[experiment->root_count++];
    root->view =
        add_op(experiment,
               (struct op_case){"cross_entropy", {4, some_size(experiment)}, .given = {{"d_sum"}}});
    root->weights[0] = exact(1);
    assert_ok(sm86t_graph_loss(experiment->shadow->graph, root->view->value, 0));
}

static void record(struct experiment *experiment)
{
    struct shadow *shadow = experiment->shadow;
    int64_t ops = 1 + below(experiment, shadow->dtype == SM86T_F32 ? 10 : 5);
    struct view *outputs[MOST_STEPS] = {0};
    for (int i = 0; i < ops; i++)
        outputs[i] = add_some_op(experiment);
    int64_t ending = below(experiment, 3);
    if (ending > 0)
        add_loss(experiment);
    if (ending < 2) {
        add_seed(experiment, outputs[ops - 1]);
        add_seed(experiment, outputs[below(experiment, ops)]);
    }
    for (int i = 0; i < shadow->storage_count; i++) {
        const struct storage *storage = &shadow->storages[i];
        bool is_output = storage->origin == FROM_OP && storage->whole->shape.rank % 2 == 0 &&
                         storage->whole->count > 1;
        if (storage->origin == FROM_INPUT ? below(experiment, 4)
                                          : is_output && !below(experiment, 5))
            assert_ok(
                sm86t_graph_gradient(shadow->graph, &experiment->wanted[i], storage->whole->value));
        experiment->kept[i] = storage == experiment->roots[0].view->storage ||
                              (storage->origin == FROM_OP && !below(experiment, 6));
        if (experiment->kept[i])
            assert_ok(sm86t_graph_keep(shadow->graph, storage->whole->value));
    }
}

/* The caller's arena starts as NaN, and is exactly as large as was asked. */
static void compile(struct experiment *experiment)
{
    sm86t_graph *graph = experiment->shadow->graph;
    sm86t_graph_info info = SM86T_INIT(sm86t_graph_info);
    experiment->flags = (uint32_t)below(experiment, 4);
    assert_ok(sm86t_graph_compile(
        graph, &(sm86t_graph_options){sizeof(sm86t_graph_options), experiment->flags}));
    assert_ok(sm86t_graph_describe(graph, &info));
    assert_true(info.arena_bytes <= info.unshared_bytes);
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
    struct experiment experiment = {shadow_create(dtype), number, (uint64_t)number * 2 + dtype};
    sm86t_graph *graph = experiment.shadow->graph;
    record(&experiment);
    compile(&experiment);

    write_leaves(&experiment);
    assert_ok(sm86t_graph_run(graph, SM86T_FORWARD | SM86T_BACKWARD, NULL));
    solve(&experiment);
    check(&experiment);
    if (dtype == SM86T_F32) /* in bf16, too many values are exactly on the kink of relu */
        check_differences(&experiment);

    write_leaves(&experiment);
    assert_ok(sm86t_graph_run(graph, SM86T_FORWARD, NULL));
    assert_ok(sm86t_graph_run(graph, SM86T_FORWARD, NULL));
    assert_ok(sm86t_graph_run(graph, SM86T_BACKWARD, NULL));
    solve(&experiment);
    check(&experiment);
    shadow_free(experiment.shadow);
}

static void run_experiments(sm86t_dtype dtype)
{
    int graphs = GRAPHS * (sweep_factor() ? sweep_factor() : 1);
    int run = 0;
    compared = compared_sharply = 0;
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
    assert_true(run < graphs || (double)compared_sharply > 0.8 * (double)compared);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(graphs_in_f32),
        cmocka_unit_test(graphs_in_bf16),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
