/* Seeded random graphs of the general ops, with broadcasting, views and shared inputs. In f32 their
 * values are the host's and their gradients are its finite differences. In every type, chains give
 * the bits of the ops that they join. The filter's VARIATION is the seed. */
#include "graph/formula_graph.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GRAPHS = 60 /* in each type */
};

#define STEP 1e-6
#define TOLERANCE 2e-5 /* of 1 + the largest element */

/* The roots' values and the leaves' gradients. */
struct results {
    double of[MOST_TERMS][MOST_TERM_ELEMENTS];
    int chains;
};

struct recording {
    const struct formula_graph *formulas;
    sm86t_dtype dtype;
    sm86t_store *store;
    sm86t_graph *graph;
    sm86t_value values[MOST_TERMS];
    sm86t_value seeds[MOST_TERMS];
    sm86t_value results[MOST_TERMS]; /* none for a parameter */
};

static bool is_parameter(int term)
{
    return term % 2;
}

static const char *name_of(int term)
{
    static char name[16];
    snprintf(name, sizeof name, "%d", term);
    return name;
}

static void record_leaf(struct recording *r, int index)
{
    struct shape shape = r->formulas->terms[index].shape;
    if (!is_parameter(index)) {
        r->values[index] = input_of(r->graph, r->dtype, shape);
        assert_ok(sm86t_graph_gradient(r->graph, &r->results[index], r->values[index]));
        return;
    }
    sm86t_parameter parameter = {sizeof parameter, r->dtype, name_of(index), shape.rank};
    memcpy(parameter.shape, shape.sizes, sizeof parameter.shape);
    assert_ok(sm86t_store_add(r->store, &parameter));
    r->values[index] = parameter_of(r->graph, parameter.name);
}

static void record_op(struct recording *r, int index)
{
    const struct term *term = &r->formulas->terms[index];
    sm86t_value inputs[MOST_TERM_INPUTS] = {0};
    sm86t_value *out = &r->values[index];
    uint32_t count = 0;
    for (; count < MOST_TERM_INPUTS && term->inputs[count]; count++)
        inputs[count] = r->values[term->inputs[count] - r->formulas->terms];
    if (strcmp(term->op, "dropout") == 0) {
        sm86t_tensor state = tensor_shaped(SM86T_I64, SHAPE(2));
        state.data = (int64_t[]){TERM_SEED, TERM_COUNTER};
        assert_ok(sm86t_graph_constant(r->graph, &inputs[count++], &state));
    }
    if (strcmp(term->op, "slice") == 0)
        assert_ok(sm86t_graph_slice(r->graph, out, inputs[0], (int32_t)term->axis, term->start,
                                    term->shape.sizes[term->axis]));
    else if (strcmp(term->op, "reshape") == 0)
        assert_ok(
            sm86t_graph_reshape(r->graph, out, inputs[0], term->shape.sizes, term->shape.rank));
    else
        assert_ok(sm86t_graph_op(r->graph, out, 1, term->op, inputs, count, &term->attributes));

    const sm86t_tensor *view = view_of(r->graph, *out);
    assert_int_equal(view->rank, term->shape.rank);
    assert_memory_equal(view->shape, term->shape.sizes, view->rank * sizeof view->shape[0]);
    if (!term->is_root)
        return;
    r->results[index] = view->flags & SM86T_TENSOR_STRIDED ? APPLY(r->graph, "copy", *out) : *out;
    assert_ok(sm86t_graph_keep(r->graph, r->results[index]));
    assert_ok(sm86t_graph_seed(r->graph, &r->seeds[index], *out));
}

static void write_inputs(const struct recording *r)
{
    for (int i = 0; i < r->formulas->count; i++) {
        const struct term *term = &r->formulas->terms[i];
        struct values values = {term->count, term->values};
        if (term->is_root)
            tensor_write(view_of(r->graph, r->seeds[i]),
                         (struct values){term->count, term->weights});
        else if (!term->op && is_parameter(i))
            store_write(r->store, name_of(i), SM86T_PART_VALUE, values);
        else if (!term->op)
            tensor_write(view_of(r->graph, r->values[i]), values);
    }
}

static void read_results(const struct recording *r, struct results *results)
{
    for (int i = 0; i < r->formulas->count; i++) {
        const struct term *term = &r->formulas->terms[i];
        sm86t_tensor view = SM86T_INIT(sm86t_tensor);
        if (r->results[i])
            view = *view_of(r->graph, r->results[i]);
        else if (!term->op)
            assert_ok(sm86t_store_view(r->store, name_of(i), SM86T_PART_GRADIENT, &view));
        else
            continue;
        double *values = tensor_read(&view);
        memcpy(results->of[i], values, (size_t)term->count * sizeof *values);
        free(values);
    }
    sm86t_fusion fusion = SM86T_INIT(sm86t_fusion);
    for (uint32_t i = 0; sm86t_graph_fusion(r->graph, i, &fusion) == SM86T_OK; i++)
        results->chains += fusion.provider == SM86T_PROVIDER_ELEMENTWISE && !fusion.reason;
}

static struct results *run(const struct formula_graph *formulas, sm86t_dtype dtype,
                           sm86t_provider forbidden, uint32_t flags)
{
    struct recording r = {formulas, dtype, store_new(0)};
    r.graph = graph_new(r.store);
    for (int i = 0; i < formulas->count; i++)
        (formulas->terms[i].op ? record_op : record_leaf)(&r, i);
    sm86t_policy policy = {sizeof policy, .forbidden_providers = forbidden};
    assert_ok(sm86t_graph_compile(r.graph, GRAPH_OPTIONS(flags, &policy)));
    write_inputs(&r);
    assert_ok(sm86t_graph_run(r.graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
    struct results *results = calloc(1, sizeof *results);
    read_results(&r, results);
    sm86t_graph_free(r.graph);
    sm86t_store_free(r.store);
    return results;
}

static struct results *solve(struct formula_graph *formulas)
{
    struct results *wanted = calloc(1, sizeof *wanted);
    for (int t = 0; t < formulas->count; t++) {
        struct term *term = &formulas->terms[t];
        for (int i = 0; !term->op && i < term->count; i++) {
            double value = term->values[i];
            term->values[i] = value + STEP;
            double above = formula_graph_objective(formulas);
            term->values[i] = value - STEP;
            wanted->of[t][i] = (above - formula_graph_objective(formulas)) / (2 * STEP);
            term->values[i] = value;
        }
    }
    formula_graph_objective(formulas);
    for (int t = 0; t < formulas->count; t++) {
        if (formulas->terms[t].is_root)
            memcpy(wanted->of[t], formulas->terms[t].values, sizeof wanted->of[t]);
    }
    return wanted;
}

static void compare(const struct formula_graph *formulas, int number, const struct results *got,
                    const struct results *wanted, double tolerance)
{
    for (int t = 0; t < formulas->count; t++) {
        const struct term *term = &formulas->terms[t];
        double largest = 0;
        for (int i = 0; i < term->count; i++)
            largest = fmax(largest, fabs(wanted->of[t][i]));
        for (int i = 0; i < term->count; i++) {
            double ours = got->of[t][i];
            double right = wanted->of[t][i];
            bool is_same = ours == right || (isnan(ours) && isnan(right));
            if (!is_same && !(fabs(ours - right) <= tolerance * (1 + largest)))
                fail_msg("graph %d: element %d of term %d (%s) is %.9g, wanted %.9g", number, i, t,
                         term->op ? term->op : "a leaf's gradient", ours, right);
        }
    }
}

/* The differences are slow to find, and the same for every device. */
static const struct results *solution_of(struct formula_graph *formulas, int number)
{
    static struct results *solutions[GRAPHS];
    static struct results *latest;
    if (number < GRAPHS)
        return solutions[number] ? solutions[number] : (solutions[number] = solve(formulas));
    free(latest);
    return latest = solve(formulas);
}

static int check_graph(int number, sm86t_dtype dtype)
{
    static struct formula_graph formulas;
    formula_graph_draw(&formulas, (uint64_t)number * SM86T_F16 + dtype);
    struct results *fused = run(&formulas, dtype, 0, number % 4 ? 0 : SM86T_GRAPH_RECOMPUTE);
    struct results *apart = run(&formulas, dtype, SM86T_PROVIDER_ELEMENTWISE, 0);
    assert_int_equal(apart->chains, 0);
    compare(&formulas, number, fused, apart, 0);
    if (dtype == SM86T_F32)
        compare(&formulas, number, fused, solution_of(&formulas, number), TOLERANCE);
    int chains = fused->chains;
    free(fused);
    free(apart);
    return chains;
}

static void check_graphs(sm86t_dtype dtype, int graphs)
{
    int chains = 0;
    int checked = 0;
    for (int number = 0; number < graphs * (sweep_factor() ? sweep_factor() : 1); number++) {
        if (filter_admits(FILTER_VARIATION, name_of(number))) {
            chains += check_graph(number, dtype);
            checked++;
        }
    }
    assert_true(checked < graphs || chains > checked);
}

static void graphs_in_f32(void **state)
{
    (void)state;
    check_graphs(SM86T_F32, GRAPHS);
}

static void graphs_in_16_bits(void **state)
{
    (void)state;
    check_graphs(SM86T_BF16, GRAPHS / 4);
    check_graphs(SM86T_F16, GRAPHS / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(graphs_in_f32),
        cmocka_unit_test(graphs_in_16_bits),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
