/* What the op cases cannot show of draws, routing and permutations: their statistics, their life in
 * a graph, and what they refuse. */
#include "graph/fixtures.h"
#include "ops/random.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void the_reference_gives_the_published_philox_blocks(void **state)
{
    (void)state;
    /* Counter, key and result, from the known answers of Random123. */
    static const uint32_t known[][10] = {
        {0, 0, 0, 0, 0, 0, 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8},
        {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0, 0xd16cfe09,
         0x94fdcceb, 0x5001e420, 0x24126ea1},
    };
    for (int i = 0; i < LENGTH(known); i++) {
        uint32_t block[4];
        memcpy(block, known[i], sizeof block);
        reference_philox(block, known[i] + 4);
        assert_memory_equal(block, known[i] + 6, sizeof block);
    }
}

/* ---- Draws ---- */

enum {
    CLASSES = 12,
    DRAWS = 2000,
    CHI_SQUARED_LIMIT = 37 /* with 11 degrees of freedom, passed once in 10,000 */
};

static void classes_come_as_often_as_log_expected_says(void **state)
{
    (void)state;
    for (uint32_t distribution = 0; distribution <= SM86T_DRAW_LOG_UNIFORM; distribution++) {
        sm86t_tensor *classes = tensor_new(SM86T_I32, SHAPE(DRAWS), VALUES(-1));
        sm86t_tensor *log_expected = f32(SHAPE(DRAWS), UNWRITTEN);
        assert_ok(
            call_op("draw_classes", TENSORS(tensor_new(SM86T_I64, SHAPE(2), VALUES(5, 9))),
                    TENSORS(classes, log_expected),
                    ATTRIBUTES(.distribution = distribution, .classes = CLASSES, .count = DRAWS)));
        double *drawn = tensor_read(classes);
        double *logs = tensor_read(log_expected);
        double seen[CLASSES] = {0};
        double expected[CLASSES] = {0};
        for (int i = 0; i < DRAWS; i++) {
            assert_in_range(drawn[i], 0, CLASSES - 1);
            seen[(int)drawn[i]]++;
            expected[(int)drawn[i]] = exp(logs[i]);
        }
        double total = 0;
        double chi_squared = 0;
        for (int i = 0; i < CLASSES; i++) {
            total += expected[i];
            chi_squared += pow(seen[i] - expected[i], 2) / expected[i];
        }
        assert_near(total, DRAWS, 0.01);
        assert_true(chi_squared < CHI_SQUARED_LIMIT);
        free(drawn);
        free(logs);
    }
}

static sm86t_value record(sm86t_graph *graph, sm86t_value *outputs, uint32_t output_count,
                          const char *contract, const sm86t_attributes *attributes,
                          const sm86t_value inputs[5])
{
    uint32_t count = 0;
    while (count < 5 && inputs[count])
        count++;
    assert_ok(sm86t_graph_op(graph, outputs, output_count, contract, inputs, count, attributes));
    return outputs[0];
}

#define RECORD(graph, outputs, contract, attributes, ...)                                          \
    record(graph, outputs, LENGTH(outputs), contract, attributes, (sm86t_value[5]){__VA_ARGS__})

/* The candidates' exponentials add up to an unbiased estimate of all the classes'. Without the
 * correction, or with the true class among the negatives too, they would be far out. */
static void with_many_draws_the_sampled_loss_is_the_exact_one(void **state)
{
    (void)state;
    sm86t_store *store = store_new(1);
    sm86t_graph *graph = graph_new(store);
    sm86t_value x = input_of(graph, SM86T_F32, SHAPE(3, 4));
    sm86t_value table = input_of(graph, SM86T_F32, SHAPE(CLASSES, 4));
    sm86t_value labels = input_of(graph, SM86T_I32, SHAPE(3));
    sm86t_value random;
    sm86t_value drawn[2];
    sm86t_value candidates[2];
    assert_ok(sm86t_graph_random(graph, &random));
    RECORD(graph, drawn, "draw_classes",
           ATTRIBUTES(.distribution = SM86T_DRAW_LOG_UNIFORM, .classes = CLASSES, .count = DRAWS),
           random);
    sm86t_value positive = APPLY(graph, "row_dot", x, APPLY(graph, "embedding", table, labels));
    sm86t_value negative = APPLY(graph, "matmul_nt", x, APPLY(graph, "embedding", table, drawn[0]));
    RECORD(graph, candidates, "sampled_logits", NULL, positive, negative, labels, drawn[0],
           drawn[1]);
    sm86t_value sampled = APPLY(graph, "cross_entropy", candidates[0], candidates[1]);
    sm86t_value whole = APPLY(graph, "cross_entropy", APPLY(graph, "matmul_nt", x, table), labels);
    assert_ok(sm86t_graph_keep(graph, sampled));
    assert_ok(sm86t_graph_keep(graph, whole));
    assert_ok(sm86t_graph_compile(graph, NULL));

    tensor_write(view_of(graph, x), VALUES(1, -0.5, 0.25, 1.5, -1));
    tensor_write(view_of(graph, table), VALUES(1, -0.5, 0.25, 1.5, -1, 0, 0.5));
    tensor_write(view_of(graph, labels), VALUES(0, 7, 1));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
    double *wanted = tensor_read(view_of(graph, whole));
    assert_holds(view_of(graph, sampled), VALUES(*wanted), 0.15);
    free(wanted);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

/* One step's draws by each of two ops that differ in nothing. */
struct draws {
    int32_t of[2][4];
};

static void draw_steps(sm86t_store *store, struct draws *steps, int count)
{
    sm86t_graph *graph = graph_new(store);
    sm86t_value classes[2][1];
    for (int op = 0; op < 2; op++) {
        sm86t_value random;
        assert_ok(sm86t_graph_random(graph, &random));
        RECORD(graph, classes[op], "draw_classes", ATTRIBUTES(.classes = INT32_MAX, .count = 4),
               random);
        assert_ok(sm86t_graph_keep(graph, classes[op][0]));
    }
    assert_ok(sm86t_graph_compile(graph, NULL));
    for (int step = 0; step < count; step++) {
        assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL)); /* on a GPU, a replay */
        for (int op = 0; op < 2; op++)
            assert_ok(sm86t_graph_read(graph, classes[op][0], steps[step].of[op],
                                       sizeof steps[step].of[op], NULL));
    }
    sm86t_graph_free(graph);
}

static void draws_are_new_for_each_step_op_and_seed_and_resume_from_a_file(void **state)
{
    (void)state;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/store", scratch_folder());
    sm86t_store *stores[] = {store_new(1), store_new(1), store_new(2)};
    struct draws unbroken[4];
    struct draws broken[4];
    struct draws other_seed;
    draw_steps(stores[0], unbroken, 4);
    draw_steps(stores[1], broken, 2);
    draw_steps(stores[2], &other_seed, 1);
    assert_ok(sm86t_store_save(stores[1], path, NULL));
    assert_ok(sm86t_store_load(stores[2], path, NULL));
    draw_steps(stores[2], broken + 2, 2);
    assert_memory_equal(broken, unbroken, sizeof unbroken);
    assert_int_not_equal(other_seed.of[0][0], unbroken[0].of[0][0]);
    for (int i = 0; i < 8; i++) {
        for (int other = 0; other < i; other++)
            assert_int_not_equal(unbroken[i / 2].of[i % 2][0],
                                 unbroken[other / 2].of[other % 2][0]);
    }
    for (int i = 0; i < LENGTH(stores); i++)
        sm86t_store_free(stores[i]);
}

/* ---- Routing ---- */

static void a_hash_spreads_ids_that_are_a_multiple_of_the_experts_apart(void **state)
{
    (void)state;
    static double ids[DRAWS];
    for (int i = 0; i < DRAWS; i++)
        ids[i] = i * CLASSES;
    sm86t_tensor *experts = tensor_new(SM86T_I32, SHAPE(DRAWS, 1), VALUES(-1));
    sm86t_tensor *counts = tensor_new(SM86T_I32, SHAPE(CLASSES), VALUES(-1));
    sm86t_tensor *places = tensor_new(SM86T_I32, SHAPE(DRAWS, 1), VALUES(-1));
    sm86t_tensor *sources = tensor_new(SM86T_I32, SHAPE(DRAWS, 1), VALUES(-1));
    const sm86t_attributes *attributes = ATTRIBUTES(.classes = CLASSES);
    assert_ok(call_op("hash_route",
                      TENSORS(tensor_new(SM86T_I32, SHAPE(DRAWS), (struct values){DRAWS, ids})),
                      TENSORS(experts), attributes));
    assert_ok(call_op("route", TENSORS(experts), TENSORS(counts, places, sources), attributes));
    double *seen = tensor_read(counts);
    double expected = (double)DRAWS / CLASSES;
    double chi_squared = 0;
    for (int i = 0; i < CLASSES; i++)
        chi_squared += pow(seen[i] - expected, 2) / expected;
    assert_true(chi_squared < CHI_SQUARED_LIMIT);
    free(seen);
}

/* Expert e multiplies by e + 1. The tokens go to experts 2, 0 and 2, and none to expert 1. */
static void an_expert_with_no_tokens_gets_a_gradient_of_zero(void **state)
{
    (void)state;
    sm86t_store *store = store_new(1);
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "w", .rank = 3, .shape = {3, 1, 1})));
    store_write(store, "w", SM86T_PART_VALUE, VALUES(1, 2, 3));
    store_write(store, "w", SM86T_PART_GRADIENT, UNWRITTEN);
    sm86t_graph *graph = graph_new(store);
    sm86t_value x = input_of(graph, SM86T_F32, SHAPE(3, 1));
    sm86t_value experts = input_of(graph, SM86T_I32, SHAPE(3, 1));
    sm86t_value route[4];
    sm86t_value d_y;
    RECORD(graph, route, "route", ATTRIBUTES(.classes = 3), experts);
    sm86t_value y = APPLY(graph, "route_gather", x, route[1], route[2]);
    y = APPLY(graph, "grouped_matmul_nt", y, parameter_of(graph, "w"), route[0]);
    y = APPLY(graph, "route_combine", y, route[1], route[2]);
    assert_ok(sm86t_graph_keep(graph, y));
    assert_ok(sm86t_graph_keep(graph, route[3]));
    assert_ok(sm86t_graph_seed(graph, &d_y, y));
    assert_ok(sm86t_graph_compile(graph, NULL));

    tensor_write(view_of(graph, x), VALUES(10, 20, 40));
    tensor_write(view_of(graph, experts), VALUES(2, 0, 2));
    tensor_write(view_of(graph, d_y), VALUES(1));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
    assert_holds(view_of(graph, y), VALUES(30, 20, 120), 0);
    assert_holds(view_of(graph, route[3]), VALUES(2), 1e-6);
    assert_part(store, "w", GRADIENT, VALUES(20, 0, 50), 0);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

/* ---- Permutations ---- */

enum {
    MOST_PERMUTED = 5,
    MOST_ELEMENTS = 1024 /* 4 along each */
};

/* x holds each element's own number. */
static void check_permutation(struct shape from, const sm86t_attributes *attributes,
                              const uint8_t *order)
{
    static double numbers[MOST_ELEMENTS];
    static double wanted[MOST_ELEMENTS];
    struct shape to = from;
    int64_t strides[MOST_PERMUTED];
    int64_t count = 1;
    for (int axis = (int)from.rank - 1; axis >= 0; axis--) {
        to.sizes[axis] = from.sizes[order[axis]];
        strides[axis] = count;
        count *= from.sizes[axis];
    }
    for (int64_t i = 0; i < count; i++) {
        numbers[i] = (double)i;
        wanted[i] = 0;
        for (int64_t axis = (int64_t)from.rank - 1, rest = i; axis >= 0; rest /= to.sizes[axis--])
            wanted[i] += (double)(rest % to.sizes[axis] * strides[order[axis]]);
    }
    sm86t_tensor *y = f32(to, UNWRITTEN);
    sm86t_tensor *d_x = f32(from, UNWRITTEN);
    struct values original = {count, numbers};
    assert_ok(call_op("permute", TENSORS(f32(from, original)), TENSORS(y), attributes));
    assert_ok(call_op("permute_backward", TENSORS(y), TENSORS(d_x), attributes));
    assert_holds(y, ((struct values){count, wanted}), 0);
    assert_holds(d_x, original, 0);
    tensors_release();
}

static void dimensions_go_in_any_order_and_come_back(void **state)
{
    (void)state;
    uint64_t seed = 4;
    for (int trial = 0; trial < 12; trial++) {
        struct shape shape = {trial % (MOST_PERMUTED + 1)};
        sm86t_attributes attributes = SM86T_INIT(sm86t_attributes);
        for (uint32_t axis = 0; axis < shape.rank; axis++) {
            int64_t other = random_between(&seed, 0, axis);
            shape.sizes[axis] = random_between(&seed, 1, 4);
            attributes.permutation[axis] = attributes.permutation[other];
            attributes.permutation[other] = (uint8_t)axis;
        }
        check_permutation(shape, &attributes, attributes.permutation);
    }
    check_permutation(SHAPE(2, 3, 4), NULL, (uint8_t[]){2, 1, 0});
}

/* ---- Mistakes ---- */

static void mistakes_are_refused_when_they_are_recorded(void **state)
{
    (void)state;
    sm86t_store *store = store_new(1);
    sm86t_graph *graph = graph_new(store);
    sm86t_value x = input_of(graph, SM86T_F32, SHAPE(6, 4));
    sm86t_value ids = input_of(graph, SM86T_I32, SHAPE(6));
    sm86t_value three = input_of(graph, SM86T_I64, SHAPE(3));
    const struct {
        const char *contract;
        sm86t_attributes attributes;
        sm86t_value inputs[4];
        uint32_t input_count;
        const char *words;
    } mistakes[] = {
        {"permute", {.permutation = {1, 1}}, {x}, 1, "[1, 1], and must name each dimension"},
        {"permute", {.permutation = {1, 0, 2}}, {x}, 1, "[1, 0, 2], and must name each dimension"},
        {"top_k", {.count = 5}, {x}, 1, "5 elements cannot be chosen from a row of 4"},
        {"hash_route", {.count = 1}, {ids}, 1, "classes is not set"},
        {"hash_route", {.classes = 2, .count = 3}, {ids}, 1, "3 experts cannot be chosen from 2"},
        {"route", {.classes = 70000}, {ids}, 1, "at most 65536"},
        {"draw_classes", {.classes = 9}, {three}, 1, "a seed and a counter"},
        {"route_gather", {0}, {x, ids, ids}, 3, "must agree on their rows"},
        {"grouped_matmul_nt", {0}, {x, x, ids}, 3, "wrong rank for [E, N, K]"},
        {"sampled_logits", {0}, {APPLY(graph, "row_dot", x, x), x, ids, three}, 4, "agree on S"},
    };
    for (int i = 0; i < LENGTH(mistakes); i++) {
        sm86t_value y;
        sm86t_attributes attributes = mistakes[i].attributes;
        attributes.size = sizeof attributes;
        assert_refused(sm86t_graph_op(graph, &y, 1, mistakes[i].contract, mistakes[i].inputs,
                                      mistakes[i].input_count, &attributes),
                       SM86T_ERROR_INVALID, mistakes[i].words);
    }
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_gives_the_published_philox_blocks),
        cmocka_unit_test(classes_come_as_often_as_log_expected_says),
        cmocka_unit_test(with_many_draws_the_sampled_loss_is_the_exact_one),
        cmocka_unit_test(draws_are_new_for_each_step_op_and_seed_and_resume_from_a_file),
        cmocka_unit_test(a_hash_spreads_ids_that_are_a_multiple_of_the_experts_apart),
        cmocka_unit_test(an_expert_with_no_tokens_gets_a_gradient_of_zero),
        cmocka_unit_test(dimensions_go_in_any_order_and_come_back),
        cmocka_unit_test(mistakes_are_refused_when_they_are_recorded),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
