/* One tensor in several places of an op, or of ops that fuse. Its gradient must be the sum of those
 * that separate copies of it get, with no fusion. */
#include "graph/fixtures.h"

#include <stdlib.h>
#include <string.h>

enum {
    SIDE = 32,
    ELEMENTS = SIDE * SIDE,
    MOST_SLOTS = 4
};

static const char *const names[MOST_SLOTS] = {"a", "b", "c", "d"};

static sm86t_value reshaped(sm86t_graph *graph, sm86t_value value, struct shape shape)
{
    assert_ok(sm86t_graph_reshape(graph, &value, value, shape.sizes, shape.rank));
    return value;
}

static sm86t_value heads(sm86t_graph *graph, sm86t_value value)
{
    return reshaped(graph, value, SHAPE(1, SIDE, 1, SIDE));
}

static sm86t_value first_row(sm86t_graph *graph, sm86t_value value)
{
    assert_ok(sm86t_graph_slice(graph, &value, value, 0, 0, 1));
    return reshaped(graph, value, SHAPE(SIDE));
}

static sm86t_value turned(sm86t_graph *graph, sm86t_value value, sm86t_value table)
{
    return APPLY(graph, "rope", heads(graph, value), table);
}

static sm86t_value constant(sm86t_graph *graph, sm86t_dtype dtype, struct shape shape, void *data)
{
    sm86t_value value;
    sm86t_tensor host = tensor_shaped(dtype, shape);
    host.data = data;
    assert_ok(sm86t_graph_constant(graph, &value, &host));
    return value;
}

static sm86t_value angles(sm86t_graph *graph)
{
    float table[ELEMENTS];
    assert_ok(sm86t_rope_table(table, SIDE, SIDE, 100));
    return constant(graph, SM86T_F32, SHAPE(SIDE, SIDE), table);
}

static sm86t_value repeating_ids(sm86t_graph *graph)
{
    int32_t ids[SIDE];
    for (int i = 0; i < SIDE; i++)
        ids[i] = i * i % 7;
    return constant(graph, SM86T_I32, SHAPE(SIDE), ids);
}

/* ---- Networks of square matrices ---- */

#define NETWORK(name) static sm86t_value name(sm86t_graph *graph, const sm86t_value *slot)

NETWORK(arithmetic)
{
    return APPLY(graph, "sub", APPLY(graph, "swiglu", slot[0], slot[1]),
                 APPLY(graph, "mul", slot[2], slot[3]));
}

NETWORK(joined)
{
    sm86t_value both = APPLY(graph, "concat", slot[0], slot[1]);
    return APPLY(graph, "row_dot", both, APPLY(graph, "concat", slot[2], slot[3]));
}

NETWORK(elementwise_loss)
{
    return APPLY(graph, "binary_cross_entropy", slot[0], slot[1]);
}

NETWORK(residual_norm)
{
    sm86t_value sum = APPLY(graph, "add", slot[0], slot[1]);
    sm86t_value normal =
        APPLY(graph, "layer_norm", sum, first_row(graph, slot[2]), first_row(graph, slot[3]));
    return APPLY(graph, "add", sum, normal);
}

NETWORK(perceptron)
{
    sm86t_value pre = APPLY(graph, "linear", slot[0], slot[1], first_row(graph, slot[3]));
    return APPLY(graph, "matmul_nt", APPLY(graph, "gelu", pre), slot[2]);
}

NETWORK(gated)
{
    sm86t_value gate = APPLY(graph, "matmul_nt", slot[0], slot[1]);
    sm86t_value up = APPLY(graph, "matmul_nt", slot[0], slot[2]);
    return APPLY(graph, "matmul_nt", APPLY(graph, "swiglu", gate, up), slot[3]);
}

NETWORK(projected_attention)
{
    sm86t_value table = angles(graph);
    sm86t_value q = APPLY(graph, "matmul_nt", slot[0], slot[1]);
    sm86t_value k = APPLY(graph, "matmul_nt", slot[0], slot[2]);
    sm86t_value v = APPLY(graph, "matmul_nt", slot[0], slot[3]);
    return APPLY(graph, "sdpa", turned(graph, q, table), turned(graph, k, table), heads(graph, v));
}

NETWORK(turned_attention)
{
    sm86t_value table = angles(graph);
    return APPLY(graph, "sdpa", turned(graph, slot[0], table), turned(graph, slot[1], table),
                 heads(graph, slot[2]));
}

NETWORK(attention_in_parts)
{
    sm86t_value scores =
        APPLY(graph, "attention_scores", heads(graph, slot[0]), heads(graph, slot[1]));
    return APPLY(graph, "attention_values", APPLY(graph, "softmax", scores), heads(graph, slot[2]));
}

NETWORK(head)
{
    sm86t_value ids = repeating_ids(graph);
    sm86t_value x = APPLY(graph, "add", APPLY(graph, "embedding", slot[0], ids), slot[2]);
    return APPLY(graph, "cross_entropy", APPLY(graph, "matmul_nt", x, slot[1]), ids);
}

NETWORK(square_head)
{
    return APPLY(graph, "cross_entropy", APPLY(graph, "matmul_nt", slot[0], slot[1]),
                 repeating_ids(graph));
}

static const struct network {
    const char *name;
    sm86t_value (*record)(sm86t_graph *graph, const sm86t_value *slot);
    int slots;
} networks[] = {
    {"arithmetic", arithmetic, 4},
    {"joined", joined, 4},
    {"elementwise loss", elementwise_loss, 2},
    {"residual norm", residual_norm, 4},
    {"perceptron", perceptron, 4},
    {"gated", gated, 4},
    {"projected attention", projected_attention, 4},
    {"turned attention", turned_attention, 3},
    {"attention in parts", attention_in_parts, 3},
    {"head", head, 3},
    {"square head", square_head, 2},
};

/* ---- Running them ---- */

enum sharing {
    APART,     /* the slots only hold equal numbers */
    ONE_NAME,  /* they are one parameter, whose gradient is in the store */
    TIED,      /* they are parameters that are tied to one */
    ONE_VALUE, /* they are one op's output, whose gradient is in the arena */
    SHARINGS
};

/* Slot i holds the numbers of slot `owners[i]`. */
struct trial_of_ties {
    const struct network *network;
    int owners[MOST_SLOTS];
};

static void draw(double numbers[ELEMENTS], uint64_t seed)
{
    for (int i = 0; i < ELEMENTS; i++)
        numbers[i] = random_uniform(&seed, -0.4, 0.4);
}

static sm86t_store *store_for(const struct trial_of_ties *trial, enum sharing sharing)
{
    sm86t_store *store = store_new(0);
    double numbers[ELEMENTS];
    for (int i = 0; i < trial->network->slots; i++) {
        bool is_tied = sharing == TIED && trial->owners[i] != i;
        assert_ok(sm86t_store_add(
            store, is_tied ? PARAMETER(.name = names[i], .tied_to = names[trial->owners[i]])
                           : PARAMETER(.name = names[i], 2, 0, {SIDE, SIDE})));
    }
    for (int i = 0; i < trial->network->slots; i++) {
        draw(numbers, (uint64_t)trial->owners[i]);
        store_write(store, names[i], SM86T_PART_VALUE, (struct values){ELEMENTS, numbers});
    }
    return store;
}

static sm86t_value record(const struct trial_of_ties *trial, enum sharing sharing,
                          sm86t_graph *graph)
{
    sm86t_value slots[MOST_SLOTS];
    for (int i = 0; i < trial->network->slots; i++) {
        slots[i] = parameter_of(graph, names[i]);
        if (sharing == ONE_VALUE)
            slots[i] = APPLY(graph, "copy", slots[i]);
        if (sharing == ONE_NAME || sharing == ONE_VALUE)
            slots[i] = slots[trial->owners[i]];
    }
    return trial->network->record(graph, slots);
}

/* Adds each slot's gradient to its owner's. */
static void add_gradients(const struct trial_of_ties *trial, enum sharing sharing,
                          double sums[MOST_SLOTS][ELEMENTS])
{
    sm86t_store *store = store_for(trial, sharing);
    sm86t_graph *graph = graph_new(store);
    sm86t_value seed;
    double numbers[ELEMENTS];
    draw(numbers, MOST_SLOTS);
    assert_ok(sm86t_graph_seed(graph, &seed, record(trial, sharing, graph)));
    assert_ok(sm86t_graph_compile(graph, sharing == APART ? UNFUSED : NULL));
    tensor_write(view_of(graph, seed), (struct values){ELEMENTS, numbers});
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
    for (int i = 0; i < trial->network->slots; i++) {
        float gradient[ELEMENTS];
        store_read(store, names[i], SM86T_PART_GRADIENT, gradient);
        for (int at = 0; at < ELEMENTS && (sharing != TIED || trial->owners[i] == i); at++)
            sums[trial->owners[i]][at] += gradient[at];
    }
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

/* In relative L2. The two differ only in the order of a few FP32 sums. */
static void check_ties(const struct trial_of_ties *trial)
{
    double wanted[MOST_SLOTS][ELEMENTS] = {0};
    add_gradients(trial, APART, wanted);
    for (enum sharing sharing = ONE_NAME; sharing < SHARINGS; sharing++) {
        double got[MOST_SLOTS][ELEMENTS] = {0};
        add_gradients(trial, sharing, got);
        for (int i = 0; i < trial->network->slots; i++) {
            double error = 0;
            double size = 0;
            for (int at = 0; at < ELEMENTS; at++) {
                error = hypot(error, got[i][at] - wanted[i][at]);
                size = hypot(size, wanted[i][at]);
            }
            if (trial->owners[i] == i && !(error / size <= 16 * F32_ULP))
                fail_msg("%s, with owners %d%d%d%d and sharing %d: %s is off by %g",
                         trial->network->name, trial->owners[0], trial->owners[1], trial->owners[2],
                         trial->owners[3], sharing, names[i], error / size);
        }
    }
}

static void one_tensor_may_fill_every_place(void **state)
{
    (void)state;
    for (int i = 0; i < LENGTH(networks); i++)
        check_ties(&(struct trial_of_ties){&networks[i]});
}

static void any_two_places_may_share_a_tensor(void **state)
{
    (void)state;
    for (int i = 0; i < LENGTH(networks); i++) {
        for (int second = 1; second < networks[i].slots; second++) {
            for (int first = 0; first < second; first++) {
                struct trial_of_ties trial = {&networks[i], {0, 1, 2, 3}};
                trial.owners[second] = first;
                check_ties(&trial);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_tensor_may_fill_every_place),
        cmocka_unit_test(any_two_places_may_share_a_tensor),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
