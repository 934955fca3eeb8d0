/* Fusion in a transformer block: what is joined, what is reported, and that results agree. */
#include "graph/fixtures.h"

#include <stdlib.h>
#include <string.h>

enum {
    TOKENS = 12,
    WIDTH = 32,
    HEAD = 16,
    HIDDEN = 40
};

#define EVERY_PROVIDER (~(sm86t_provider)0)

struct block {
    sm86t_store *store;
    sm86t_graph *graph;
    sm86t_dtype dtype;
    sm86t_value x, table, weights, gated, y, d_y, d_x;
};

static sm86t_value new_parameter(struct block *block, const char *name, struct shape shape)
{
    sm86t_parameter parameter = {sizeof parameter, block->dtype, name, shape.rank};
    memcpy(parameter.shape, shape.sizes, sizeof parameter.shape);
    parameter.initial_mean = shape.rank == 1;
    parameter.initial_deviation = 0.15F;
    assert_ok(sm86t_store_add(block->store, &parameter));
    return parameter_of(block->graph, name);
}

static sm86t_value product(struct block *block, const char *name, sm86t_value x, int64_t width)
{
    int64_t depth = view_of(block->graph, x)->shape[1];
    return APPLY(block->graph, "matmul_nt", x, new_parameter(block, name, SHAPE(width, depth)));
}

static sm86t_value reshaped(struct block *block, sm86t_value value, struct shape shape)
{
    assert_ok(sm86t_graph_reshape(block->graph, &value, value, shape.sizes, shape.rank));
    return value;
}

static sm86t_value attention(struct block *block, sm86t_value x)
{
    sm86t_graph *graph = block->graph;
    struct shape heads = SHAPE(1, TOKENS, -1, HEAD);
    sm86t_value q = reshaped(block, product(block, "q", x, WIDTH), heads);
    sm86t_value k = reshaped(block, product(block, "k", x, HEAD), heads);
    sm86t_value v = reshaped(block, product(block, "v", x, HEAD), heads);
    q = APPLY(graph, "rope", q, block->table);
    k = APPLY(graph, "rope", k, block->table);
    sm86t_value scores = APPLY(graph, "attention_scores", q, k);
    const sm86t_attributes *causal = ATTRIBUTES(.causal = SM86T_CAUSAL_END);
    assert_ok(sm86t_graph_op(graph, &block->weights, 1, "softmax", &scores, 1, causal));
    return reshaped(block, APPLY(graph, "attention_values", block->weights, v),
                    SHAPE(TOKENS, WIDTH));
}

/* Attention, a gated feed-forward layer and a plain one, with a residual norm between each two. */
static struct block block_record(sm86t_dtype dtype)
{
    struct block block = {store_new(1), .dtype = dtype};
    sm86t_graph *graph = block.graph = graph_new(block.store);
    block.x = input_of(graph, dtype, SHAPE(TOKENS, WIDTH));
    block.table = input_of(graph, SM86T_F32, SHAPE(TOKENS, HEAD));
    sm86t_value x = APPLY(graph, "add", block.x, attention(&block, block.x));
    sm86t_value normal = APPLY(graph, "rms_norm", x, new_parameter(&block, "gain", SHAPE(WIDTH)));
    sm86t_value gate = product(&block, "gate", normal, HIDDEN);
    block.gated = APPLY(graph, "swiglu", gate, product(&block, "up", normal, HIDDEN));
    x = APPLY(graph, "add", x, product(&block, "down", block.gated, WIDTH));
    normal = APPLY(graph, "layer_norm", x, new_parameter(&block, "second gain", SHAPE(WIDTH)));
    block.y =
        product(&block, "out", APPLY(graph, "gelu", product(&block, "in", normal, HIDDEN)), WIDTH);
    assert_ok(sm86t_graph_keep(graph, block.y));
    assert_ok(sm86t_graph_seed(graph, &block.d_y, block.y));
    assert_ok(sm86t_graph_gradient(graph, &block.d_x, block.x));
    return block;
}

static sm86t_graph_info block_run(struct block *block, sm86t_provider forbidden)
{
    sm86t_policy policy = {sizeof policy, .forbidden_providers = forbidden};
    sm86t_graph_info info = SM86T_INIT(sm86t_graph_info);
    double numbers[TOKENS * WIDTH];
    uint64_t seed = 1;
    assert_ok(sm86t_graph_compile(block->graph, GRAPH_OPTIONS(.policy = &policy)));
    const sm86t_value inputs[] = {block->x, block->table, block->d_y};
    for (int input = 0; input < LENGTH(inputs); input++) {
        for (int i = 0; i < LENGTH(numbers); i++)
            numbers[i] = random_uniform(&seed, -1, 1);
        tensor_write(view_of(block->graph, inputs[input]),
                     (struct values){LENGTH(numbers), numbers});
    }
    assert_ok(sm86t_graph_run(block->graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
    assert_ok(sm86t_graph_describe(block->graph, &info));
    return info;
}

static void block_free(struct block *block)
{
    sm86t_graph_free(block->graph);
    sm86t_store_free(block->store);
}

/* Result 0 is y, 1 is the gradient of x, and the rest are the parameters' gradients. */
static sm86t_tensor result_of(const struct block *block, uint32_t index)
{
    sm86t_tensor view = SM86T_INIT(sm86t_tensor);
    sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
    if (index < 2)
        return *view_of(block->graph, index ? block->d_x : block->y);
    assert_ok(sm86t_store_at(block->store, index - 2, &parameter));
    assert_ok(sm86t_store_view(block->store, parameter.name, SM86T_PART_GRADIENT, &view));
    return view;
}

/* In relative L2. About twenty ops each round once, so the two may be some roundings apart. */
static void assert_results_agree(const struct block *plain, const struct block *fused)
{
    double limit =
        plain->dtype == SM86T_F32 ? 16 * F32_ULP : 4 * stored(plain->dtype, exact(1)).slack;
    for (uint32_t index = 0; index < 2 + sm86t_store_count(plain->store); index++) {
        const sm86t_tensor views[] = {result_of(plain, index), result_of(fused, index)};
        double *wanted = tensor_read(&views[0]);
        double *got = tensor_read(&views[1]);
        double error = 0;
        double size = 0;
        for (int64_t i = 0; i < tensor_count(&views[0]); i++) {
            error = hypot(error, got[i] - wanted[i]);
            size = hypot(size, wanted[i]);
        }
        check_near(error / size, 0, limit, "the error of result", index, __FILE__, __LINE__);
        free(wanted);
        free(got);
    }
}

static sm86t_fusion fusion_into(const sm86t_graph *graph, const char *contract)
{
    sm86t_fusion fusion = SM86T_INIT(sm86t_fusion);
    for (uint32_t i = 0; sm86t_graph_fusion(graph, i, &fusion) == SM86T_OK; i++) {
        if (fusion.contract && strcmp(fusion.contract, contract) == 0)
            return fusion;
    }
    fail_msg("%s was not a candidate", contract);
    return fusion;
}

static const struct {
    sm86t_provider provider;
    const char *contracts[4];
} joins[] = {
    {SM86T_PROVIDER_ATTENTION, {"sdpa"}},
    {SM86T_PROVIDER_RESIDUAL_NORM, {"add_rms_norm", "add_layer_norm"}},
    {SM86T_PROVIDER_QKV_PROJECTION_GROUP,
     {"qkv_projection", "qkv_projection_backward", "rope_qk", "rope_qk_backward"}},
    {SM86T_PROVIDER_GATED_FFN, {"gated_linear", "gate_up_backward", "swiglu_linear_backward"}},
    {SM86T_PROVIDER_BLASLT_EPILOGUE, {"linear_activation", "activation_linear_backward"}},
};

/* Once attention is joined, it is joined again with its rotary positions. */
static const char *in_the_end(const char *contract, sm86t_provider allowed)
{
    static const char *const absorbed[][2] = {{"sdpa", "rope_sdpa"},
                                              {"rope_qk", "rope_sdpa"},
                                              {"rope_qk_backward", "rope_sdpa_backward"}};
    for (int i = 0; i < LENGTH(absorbed) && (allowed & SM86T_PROVIDER_ATTENTION); i++) {
        if (strcmp(contract, absorbed[i][0]) == 0)
            return absorbed[i][1];
    }
    return contract;
}

static void check_report(const sm86t_graph *graph, sm86t_provider allowed)
{
    for (int i = 0; i < LENGTH(joins); i++) {
        for (int j = 0; j < LENGTH(joins[i].contracts) && joins[i].contracts[j]; j++) {
            const char *contract = in_the_end(joins[i].contracts[j], allowed);
            sm86t_fusion fusion = fusion_into(graph, contract);
            sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
            assert_int_equal(fusion.provider, contract == joins[i].contracts[j]
                                                  ? joins[i].provider
                                                  : SM86T_PROVIDER_ATTENTION);
            if (!(allowed & fusion.provider)) {
                assert_non_null(strstr(fusion.reason ? fusion.reason : "", "policy"));
                assert_null(fusion.plan);
                continue;
            }
            assert_string_equal(fusion.reason ? fusion.reason : "", "");
            assert_ok(sm86t_plan_describe(fusion.plan, &info));
            assert_string_equal(info.contract, fusion.contract);
            assert_int_equal(info.provider, fusion.provider);
            assert_int_equal(info.backend, fusion.backend);
        }
    }
}

static void check_allowing(const struct block *plain, uint32_t plain_plans, sm86t_provider allowed)
{
    struct block fused = block_record(plain->dtype);
    assert_true(block_run(&fused, ~allowed).plan_count < plain_plans);
    check_report(fused.graph, allowed);
    assert_results_agree(plain, &fused);
    block_free(&fused);
}

static void each_provider_saves_plans_and_changes_no_result(void **state)
{
    (void)state;
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_F16; dtype++) {
        struct block plain = block_record(dtype);
        uint32_t plans = block_run(&plain, EVERY_PROVIDER).plan_count;
        check_report(plain.graph, SM86T_PROVIDER_NONE);
        for (int i = 0; i < LENGTH(joins); i++)
            check_allowing(&plain, plans, joins[i].provider);
        check_allowing(&plain, plans, EVERY_PROVIDER);
        block_free(&plain);
    }
}

static void a_value_that_the_caller_wants_is_not_fused_away(void **state)
{
    (void)state;
    struct block blocks[] = {block_record(SM86T_F32), block_record(SM86T_F32)};
    sm86t_value d_gated[LENGTH(blocks)];
    for (int i = 0; i < LENGTH(blocks); i++) {
        assert_ok(sm86t_graph_gradient(blocks[i].graph, &d_gated[i], blocks[i].gated));
        block_run(&blocks[i], i ? SM86T_PROVIDER_NONE : EVERY_PROVIDER);
        blocks[i].d_x = d_gated[i];
    }
    sm86t_fusion declined = fusion_into(blocks[1].graph, "swiglu_linear_backward");
    assert_non_null(strstr(declined.reason ? declined.reason : "", "needed elsewhere"));
    assert_string_equal(declined.parts, "matmul_nt_backward, swiglu_backward");
    assert_results_agree(&blocks[0], &blocks[1]);
    assert_refused(sm86t_graph_fusion(blocks[1].graph, UINT32_MAX, &declined), SM86T_ERROR_INVALID,
                   "no fusion");
    block_free(&blocks[0]);
    block_free(&blocks[1]);
}

static void attention_stays_in_parts_if_its_weights_are_kept(void **state)
{
    (void)state;
    struct block fused = block_record(SM86T_F32);
    struct block parted = block_record(SM86T_F32);
    assert_ok(sm86t_graph_keep(parted.graph, parted.weights));
    block_run(&fused, SM86T_PROVIDER_NONE);
    block_run(&parted, SM86T_PROVIDER_NONE);
    const char *reason = fusion_into(parted.graph, "sdpa").reason;
    assert_non_null(strstr(reason ? reason : "", "weights is needed elsewhere"));
    assert_results_agree(&parted, &fused);
    block_free(&fused);
    block_free(&parted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_provider_saves_plans_and_changes_no_result),
        cmocka_unit_test(attention_stays_in_parts_if_its_weights_are_kept),
        cmocka_unit_test(a_value_that_the_caller_wants_is_not_fused_away),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
