/* A whole training step on a GPU, as the emulator sees it: its launches, its capture and its
 * replay. */
#include "emu/driver_api.h"
#include "support/test.h"

#include <sm86train/lm.h>
#include <sm86train/sm86train.h>

enum {
    MOST_TINY_LAUNCHES = 110,
    LENGTH = 8,
    STEPS = 3,
};

static sm86t_device *device;
static CUstream stream;

static int set_up(void **state)
{
    (void)state;
    CUcontext context;
    return sm86t_device_open(&device, "emu", NULL) || cuDevicePrimaryCtxRetain(&context, 0) ||
           cuCtxSetCurrent(context) || cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
}

static int tear_down(void **state)
{
    (void)state;
    sm86t_device_free(device);
    return cuDevicePrimaryCtxRelease_v2(0);
}

struct trainer {
    sm86t_store *store;
    sm86t_graph *graph;
    sm86t_value tokens; /* both the ids and the labels */
};

static struct trainer trainer_create(const sm86t_lm_model *model, int64_t batch, sm86t_dtype dtype,
                                     uint32_t flags)
{
    struct trainer trainer;
    sm86t_value logits;
    sm86t_value loss[2];
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 2, .shape = {batch, model->context}};
    assert_ok(sm86t_store_create(&trainer.store, device, NULL));
    assert_ok(sm86t_lm_add_parameters(trainer.store, model, dtype));
    assert_ok(sm86t_graph_create(&trainer.graph, trainer.store));
    assert_ok(sm86t_graph_input(trainer.graph, &trainer.tokens, &tokens));
    assert_ok(sm86t_lm_record(trainer.graph, &logits, model, trainer.tokens));
    assert_ok(sm86t_graph_op(trainer.graph, loss, 2, "cross_entropy",
                             (sm86t_value[]){logits, trainer.tokens}, 2, NULL));
    assert_ok(sm86t_graph_loss(trainer.graph, loss[0], loss[1]));
    assert_ok(sm86t_graph_compile(trainer.graph,
                                  &(sm86t_graph_options){sizeof(sm86t_graph_options), flags}));
    assert_ok(sm86t_store_set_optimizer(
        trainer.store, &(sm86t_optimizer){sizeof(sm86t_optimizer), .max_norm = 0.5F}));
    assert_ok(sm86t_store_set_rate(trainer.store, 0, stream));
    return trainer;
}

static void trainer_free(struct trainer *trainer)
{
    sm86t_graph_free(trainer->graph);
    sm86t_store_free(trainer->store);
}

/* In global mode, any allocation or wait would spoil the capture. */
static CUgraph capture_step(const struct trainer *trainer)
{
    CUgraph captured;
    assert_int_equal(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    assert_ok(sm86t_graph_run(trainer->graph, SM86T_PHASE_ALL, stream));
    assert_int_equal(cuStreamEndCapture(stream, &captured), CUDA_SUCCESS);
    return captured;
}

static void a_fused_tiny_step_is_at_most_110_graph_nodes(void **state)
{
    (void)state;
    sm86t_lm_model model = SM86T_INIT(sm86t_lm_model);
    int64_t batch;
    assert_ok(sm86t_lm_shape("tiny", &model, &batch));
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_F16; dtype++) {
        struct trainer trainer = trainer_create(&model, batch, dtype, 0);
        CUgraph captured = capture_step(&trainer);
        size_t nodes = 0;
        assert_int_equal(cuGraphGetNodes(captured, NULL, &nodes), CUDA_SUCCESS);
        print_message("%s: %zu nodes\n", sm86t_dtype_name(dtype), nodes);
        assert_in_range(nodes, 1, MOST_TINY_LAUNCHES);
        assert_int_equal(cuGraphDestroy(captured), CUDA_SUCCESS);
        trainer_free(&trainer);
    }
}

enum way {
    ONE_BY_ONE,
    REPLAYED,
    CALLERS_CAPTURE,
    WAYS
};

/* Each step has its own rate and tokens, and the host never waits between them. */
static void train(enum way way, float *weights, size_t count, sm86t_store_report *report)
{
    sm86t_lm_model model = SM86T_INIT(sm86t_lm_model);
    assert_ok(sm86t_lm_shape("tiny", &model, NULL));
    model.layers = 1;
    model.width = 16;
    model.ffn_width = 32;
    model.context = LENGTH;
    struct trainer trainer =
        trainer_create(&model, 1, SM86T_F32, way == ONE_BY_ONE ? SM86T_GRAPH_NO_REPLAY : 0);
    CUgraphExec executable = NULL;
    if (way == CALLERS_CAPTURE) {
        CUgraph captured = capture_step(&trainer);
        assert_int_equal(cuGraphInstantiateWithFlags(&executable, captured, 0), CUDA_SUCCESS);
        assert_int_equal(cuGraphDestroy(captured), CUDA_SUCCESS);
    }

    sm86emu_counters counted;
    uint64_t seed = 1;
    int32_t tokens[LENGTH];
    sm86emu_reset_counters();
    for (int step = 0; step < STEPS; step++) {
        for (int at = 0; at < LENGTH; at++)
            tokens[at] = (int32_t)random_between(&seed, 0, model.vocabulary - 1);
        assert_ok(sm86t_graph_write(trainer.graph, trainer.tokens, tokens, sizeof tokens, stream));
        assert_ok(sm86t_store_set_rate(trainer.store, 0.1F / (float)(step + 1), stream));
        sm86emu_read_counters(&counted);
        uint64_t waits = counted.waits;
        if (executable)
            assert_int_equal(cuGraphLaunch(executable, stream), CUDA_SUCCESS);
        else
            assert_ok(sm86t_graph_run(trainer.graph, SM86T_PHASE_ALL, stream));
        sm86emu_read_counters(&counted);
        assert_int_equal(counted.waits, waits);
    }
    assert_int_equal(counted.allocations, 0);
    assert_int_equal(counted.launches, 0); /* the emulator runs work only when it is waited for */
    assert_ok(sm86t_store_observe(trainer.store, report, stream));
    sm86emu_read_counters(&counted);
    assert_int_equal(counted.graph_launches, way == ONE_BY_ONE ? 0 : STEPS);
    assert_ok(sm86t_store_read(trainer.store, "model.embed_tokens.weight", SM86T_PART_VALUE,
                               weights, count, stream));
    if (executable)
        assert_int_equal(cuGraphExecDestroy(executable), CUDA_SUCCESS);
    trainer_free(&trainer);
}

static void a_replayed_step_follows_its_rate_its_count_and_its_inputs(void **state)
{
    (void)state;
    static float weights[WAYS][256 * 16];
    for (enum way way = ONE_BY_ONE; way < WAYS; way++) {
        sm86t_store_report report = SM86T_INIT(sm86t_store_report);
        train(way, weights[way], sizeof weights[way] / sizeof(float), &report);
        assert_int_equal(report.steps, STEPS);
        assert_memory_equal(weights[way], weights[ONE_BY_ONE], sizeof weights[way]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fused_tiny_step_is_at_most_110_graph_nodes),
        cmocka_unit_test(a_replayed_step_follows_its_rate_its_count_and_its_inputs),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
