/* What a graph does to hold and move fewer bytes: a head that is joined with its loss, rotary
 * positions inside attention, and recomputation. */
#include "graph/fixtures.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TOKENS = 16,
    WIDTH = 32,
    HIDDEN = 48,
    CLASSES = 24
};

struct recipe {
    int layers;
    sm86t_dtype dtype;
    uint32_t flags;
    sm86t_provider forbidden;
    bool doubles_loss; /* twice, so that forward ops depend on the head's */
    bool runs_apart;
};

struct network {
    struct recipe recipe;
    sm86t_store *store;
    sm86t_graph *graph;
    sm86t_value tokens, labels, documents, angles, loss;
    int parameters;
};

static sm86t_value new_parameter(struct network *network, struct shape shape)
{
    char name[16];
    snprintf(name, sizeof name, "p%d", network->parameters++);
    sm86t_parameter parameter = {sizeof parameter, network->recipe.dtype, name, shape.rank};
    memcpy(parameter.shape, shape.sizes, sizeof parameter.shape);
    parameter.initial_mean = shape.rank == 1;
    parameter.initial_deviation = 0.2F;
    assert_ok(sm86t_store_add(network->store, &parameter));
    return parameter_of(network->graph, name);
}

static sm86t_value product(struct network *network, sm86t_value x, int64_t width)
{
    int64_t depth = view_of(network->graph, x)->shape[1];
    return APPLY(network->graph, "matmul_nt", x, new_parameter(network, SHAPE(width, depth)));
}

static sm86t_value reshaped(struct network *network, sm86t_value value, struct shape shape)
{
    assert_ok(sm86t_graph_reshape(network->graph, &value, value, shape.sizes, shape.rank));
    return value;
}

static sm86t_value add_layer(struct network *network, sm86t_value x)
{
    sm86t_graph *graph = network->graph;
    sm86t_value normal = APPLY(graph, "rms_norm", x, new_parameter(network, SHAPE(WIDTH)));
    sm86t_value inputs[] = {0, 0, 0, 0, network->documents};
    for (int i = 0; i < 3; i++)
        inputs[i] = reshaped(network, product(network, normal, WIDTH), SHAPE(1, TOKENS, 1, WIDTH));
    for (int i = 0; i < 2; i++)
        inputs[i] = APPLY(graph, "rope", inputs[i], network->angles);
    sm86t_value y = apply(graph, "sdpa", inputs, LENGTH(inputs));
    x = APPLY(graph, "add", x, reshaped(network, y, SHAPE(TOKENS, WIDTH)));
    normal = APPLY(graph, "rms_norm", x, new_parameter(network, SHAPE(WIDTH)));
    sm86t_value gate = product(network, normal, HIDDEN);
    y = APPLY(graph, "swiglu", gate, product(network, normal, HIDDEN));
    y = APPLY(graph, "tanh", product(network, y, WIDTH));
    assert_ok(sm86t_graph_op(graph, &y, 1, "dropout", &y, 1, ATTRIBUTES(.dropout = 0.25F)));
    return APPLY(graph, "add", x, y);
}

static struct network network_new(struct recipe recipe)
{
    struct network network = {recipe, store_new(1)};
    sm86t_graph *graph = network.graph = graph_new(network.store);
    network.tokens = input_of(graph, SM86T_I32, SHAPE(TOKENS));
    network.labels = input_of(graph, SM86T_I32, SHAPE(TOKENS));
    network.documents = input_of(graph, SM86T_I32, SHAPE(1, TOKENS));
    float angles[TOKENS * WIDTH];
    sm86t_tensor host = tensor_shaped(SM86T_F32, SHAPE(TOKENS, WIDTH));
    host.data = angles;
    assert_ok(sm86t_rope_table(angles, TOKENS, WIDTH, 100));
    assert_ok(sm86t_graph_constant(graph, &network.angles, &host));
    sm86t_value table = new_parameter(&network, SHAPE(CLASSES, WIDTH));
    sm86t_value x = APPLY(graph, "embedding", table, network.tokens);
    for (int layer = 0; layer < recipe.layers; layer++)
        x = add_layer(&network, x);
    sm86t_value inputs[] = {APPLY(graph, "matmul_nt", x, table), network.labels};
    sm86t_value loss[2];
    assert_ok(sm86t_graph_op(graph, loss, 2, "cross_entropy", inputs, LENGTH(inputs),
                             ATTRIBUTES(.label_smoothing = 0.1F)));
    network.loss = loss[0];
    for (int i = 0; recipe.doubles_loss && i < 2; i++)
        network.loss = APPLY(graph, "add", network.loss, network.loss);
    assert_ok(sm86t_graph_loss(graph, network.loss, loss[1]));
    assert_ok(model_set_optimizer(network.store));
    sm86t_policy policy = {sizeof policy, .forbidden_providers = recipe.forbidden};
    assert_ok(sm86t_graph_compile(graph, GRAPH_OPTIONS(.flags = recipe.flags, .policy = &policy)));
    return network;
}

static void network_free(struct network *network)
{
    sm86t_graph_free(network->graph);
    sm86t_store_free(network->store);
}

static float loss_of(const struct network *network)
{
    float loss;
    assert_ok(sm86t_graph_read(network->graph, network->loss, &loss, sizeof loss, NULL));
    return loss;
}

/* Batch n has every label ignored from token 5 + 4 n on. */
static void write_batch(const struct network *network, int batch)
{
    int32_t tokens[TOKENS];
    int32_t labels[TOKENS];
    int32_t documents[TOKENS];
    for (int i = 0; i < TOKENS; i++) {
        tokens[i] = (7 * i + batch) % CLASSES;
        labels[i] = i < 5 + 4 * batch ? (tokens[i] + 1) % CLASSES : SM86T_IGNORE_LABEL;
        documents[i] = i / 6;
    }
    assert_ok(sm86t_graph_write(network->graph, network->tokens, tokens, sizeof tokens, NULL));
    assert_ok(sm86t_graph_write(network->graph, network->labels, labels, sizeof labels, NULL));
    assert_ok(
        sm86t_graph_write(network->graph, network->documents, documents, sizeof tokens, NULL));
}

/* Gives the loss. Run apart, each phase must leave the same one. */
static float run_batch(const struct network *network, int batch)
{
    write_batch(network, batch);
    if (!network->recipe.runs_apart) {
        assert_ok(
            sm86t_graph_run(network->graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
        return loss_of(network);
    }
    assert_ok(sm86t_graph_run(network->graph, SM86T_PHASE_FORWARD, NULL));
    float loss = loss_of(network);
    assert_ok(sm86t_graph_run(network->graph, SM86T_PHASE_BACKWARD, NULL));
    assert_near(loss_of(network), loss, 0);
    return loss;
}

static sm86t_graph_info info_of(const struct network *network)
{
    sm86t_graph_info info = SM86T_INIT(sm86t_graph_info);
    assert_ok(sm86t_graph_describe(network->graph, &info));
    return info;
}

static int count_plans(const struct network *network, const char *contract)
{
    int count = 0;
    for (uint32_t i = 0; i < info_of(network).plan_count; i++) {
        const sm86t_plan *plan;
        sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
        assert_ok(sm86t_graph_plan(network->graph, i, &plan));
        assert_ok(sm86t_plan_describe(plan, &info));
        count += strcmp(info.contract, contract) == 0;
    }
    return count;
}

/* Two batches are accumulated, and then applied. In one chunk, the joined op runs just the kernels
 * of its parts. */
static void a_joined_head_trains_as_its_parts_do(void **state)
{
    (void)state;
    for (int way = 0; way < 4; way++) {
        struct recipe recipe = {0, SM86T_F32, SM86T_GRAPH_ACCUMULATE, .doubles_loss = way & 1,
                                .runs_apart = way & 2};
        struct network joined = network_new(recipe);
        recipe.forbidden = SM86T_PROVIDER_HEAD_LOSS;
        struct network parted = network_new(recipe);
        assert_int_equal(count_plans(&parted, "cross_entropy"), 1);
        assert_int_equal(count_plans(&joined, "linear_cross_entropy_backward"), 1);
        assert_int_equal(count_plans(&joined, "linear_cross_entropy"), 0);
        for (int batch = 0; batch < 2; batch++)
            assert_near(run_batch(&joined, batch), run_batch(&parted, batch), 0);
        assert_ok(sm86t_graph_run(joined.graph, SM86T_PHASE_UPDATE, NULL));
        assert_ok(sm86t_graph_run(parted.graph, SM86T_PHASE_UPDATE, NULL));
        assert_int_equal(store_report(joined.store).count, 5 + 9);
        assert_int_equal(store_digest(joined.store), store_digest(parted.store));
        network_free(&joined);
        network_free(&parted);
    }
}

static void a_forward_phase_alone_leaves_the_gradients(void **state)
{
    (void)state;
    float before[CLASSES * WIDTH];
    float after[CLASSES * WIDTH];
    struct network network = network_new((struct recipe){0, SM86T_F32, SM86T_GRAPH_ACCUMULATE});
    float first = run_batch(&network, 0);
    store_read(network.store, "p0", SM86T_PART_GRADIENT, before);
    write_batch(&network, 1);
    assert_ok(sm86t_graph_run(network.graph, SM86T_PHASE_FORWARD, NULL));
    assert_true(loss_of(&network) > first);
    store_read(network.store, "p0", SM86T_PART_GRADIENT, after);
    assert_memory_equal(before, after, sizeof before);
    network_free(&network);
}

static void rope_inside_attention_changes_no_bit(void **state)
{
    (void)state;
    struct network joined = network_new((struct recipe){1, SM86T_BF16});
    struct network parted =
        network_new((struct recipe){1, SM86T_BF16, .forbidden = SM86T_PROVIDER_ATTENTION});
    assert_int_equal(count_plans(&joined, "rope_sdpa_backward"), 1);
    assert_int_equal(count_plans(&parted, "rope_qk_backward"), 1);
    assert_near(run_batch(&joined, 0), run_batch(&parted, 0), 0);
    assert_ok(sm86t_graph_run(joined.graph, SM86T_PHASE_UPDATE, NULL));
    assert_ok(sm86t_graph_run(parted.graph, SM86T_PHASE_UPDATE, NULL));
    assert_int_equal(store_digest(joined.store), store_digest(parted.store));
    network_free(&joined);
    network_free(&parted);
}

static void a_large_head_holds_512_mib_of_logits(void **state)
{
    (void)state;
    const sm86t_tensor x = {sizeof x, SM86T_BF16, .rank = 2, .shape = {8192, 896}};
    const sm86t_tensor weight = {sizeof x, SM86T_BF16, .rank = 2, .shape = {151936, 896}};
    const sm86t_tensor labels = {sizeof x, SM86T_I32, .rank = 1, .shape = {8192}};
    const sm86t_tensor *inputs[] = {&x, &weight, &labels};
    sm86t_op op = {sizeof op, .contract = "linear_cross_entropy", .inputs = inputs,
                   .input_count = LENGTH(inputs)};
    sm86t_plan *plan;
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    assert_ok(sm86t_plan_create(&plan, &op, NULL, NULL));
    assert_ok(sm86t_plan_describe(plan, &info));
    assert_in_range(info.workspace_bytes, 400 << 20, 512 << 20);
    sm86t_plan_free(plan);
}

static void recomputation_saves_memory_and_changes_no_bit(void **state)
{
    (void)state;
    const struct recipe recipes[] = {
        {8, SM86T_BF16},
        {8, SM86T_F32, .forbidden = ~(sm86t_provider)0, .runs_apart = true},
    };
    for (int i = 0; i < LENGTH(recipes); i++) {
        struct recipe recipe = recipes[i];
        struct network plain = network_new(recipe);
        recipe.flags |= SM86T_GRAPH_RECOMPUTE;
        struct network lean = network_new(recipe);
        const char *attention = recipe.forbidden ? "sdpa" : "rope_sdpa";
        assert_in_range(count_plans(&lean, attention), recipe.layers + 1, 2 * recipe.layers);
        uint64_t factor =
            this_device->is_cpu ? 1 : 2; /* the CPU's workspaces outweigh so few rows */
        assert_true(factor * info_of(&lean).arena_bytes < info_of(&plain).arena_bytes);
        for (int batch = 0; batch < 2; batch++) {
            assert_near(run_batch(&lean, batch), run_batch(&plain, batch), 0);
            assert_ok(sm86t_graph_run(lean.graph, SM86T_PHASE_UPDATE, NULL));
            assert_ok(sm86t_graph_run(plain.graph, SM86T_PHASE_UPDATE, NULL));
        }
        assert_int_equal(store_digest(lean.store), store_digest(plain.store));
        network_free(&lean);
        network_free(&plain);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_joined_head_trains_as_its_parts_do),
        cmocka_unit_test(a_forward_phase_alone_leaves_the_gradients),
        cmocka_unit_test(rope_inside_attention_changes_no_bit),
        cmocka_unit_test(a_large_head_holds_512_mib_of_logits),
        cmocka_unit_test(recomputation_saves_memory_and_changes_no_bit),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
