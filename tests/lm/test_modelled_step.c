/* The cycle model follows only a slice of each kernel. On a whole training step, that must count
 * what running it does, and change nothing. */
#include "support/test.h"

#include <sm86train/emu.h>
#include <sm86train/lm.h>
#include <sm86train/sm86train.h>

enum {
    BATCH = 2,
    CONTEXT = 40,
    VOCABULARY = 100,
    WIDTH = 64
};

struct step {
    sm86t_store *store;
    sm86t_graph *graph;
};

static struct step make_step(sm86t_device *device, sm86t_dtype dtype)
{
    sm86t_lm_model model = {sizeof model,
                            .flags = SM86T_LM_MODEL_TIED,
                            .vocabulary = VOCABULARY,
                            .width = WIDTH,
                            .layers = 1,
                            .heads = 2,
                            .kv_heads = 1,
                            .ffn_width = 96,
                            .context = CONTEXT};
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 2, .shape = {BATCH, CONTEXT}};
    sm86t_value scored[2], loss[2];
    struct step step;
    assert_ok(sm86t_store_create(&step.store, device, NULL));
    assert_ok(sm86t_lm_add_parameters(step.store, &model, dtype));
    assert_ok(sm86t_graph_create(&step.graph, step.store));
    assert_ok(sm86t_graph_input(step.graph, &scored[1], &tokens));
    assert_ok(sm86t_lm_record(step.graph, &scored[0], &model, scored[1]));
    assert_ok(sm86t_graph_op(step.graph, loss, 2, "cross_entropy", scored, 2, NULL));
    assert_ok(sm86t_graph_loss(step.graph, loss[0], loss[1]));
    assert_ok(sm86t_graph_compile(step.graph, NULL));
    assert_ok(sm86t_store_set_optimizer(step.store, NULL));
    assert_ok(sm86t_store_set_rate(step.store, 1e-3F, NULL));

    int32_t ids[BATCH * CONTEXT];
    uint64_t seed = dtype;
    for (int i = 0; i < BATCH * CONTEXT; i++)
        ids[i] = (int32_t)random_between(&seed, 0, VOCABULARY - 1);
    assert_ok(sm86t_graph_write(step.graph, scored[1], ids, sizeof ids, NULL));
    return step;
}

static sm86t_store_report run_step(struct step step, sm86t_phase phases, sm86emu_counters *counted)
{
    sm86t_store_report report = SM86T_INIT(sm86t_store_report);
    assert_ok(sm86t_store_observe(step.store, &report, NULL));
    sm86emu_reset_counters();
    assert_ok(sm86t_graph_run(step.graph, phases, NULL));
    assert_ok(sm86t_store_observe(step.store, &report, NULL));
    sm86emu_read_counters(counted);
    return report;
}

/* What the run counted, and what the model's own census says of the same launch. */
static void check_launch(void *context, const sm86emu_launch *launch)
{
    int *disagreements = context;
    uint64_t loaded = 0, stored = 0;
    for (uint32_t i = 0; i < launch->footprint_count; i++) {
        loaded += launch->footprints[i].loaded_sectors;
        stored += launch->footprints[i].stored_sectors;
    }
    *disagreements += launch->problem || launch->cycles < launch->launch_cycles ||
                      loaded > launch->counted.global_load_sectors ||
                      stored > launch->counted.global_store_sectors;
}

static void check_step(sm86t_dtype dtype)
{
    sm86t_device *device;
    sm86emu_counters ran, followed;
    int disagreements = 0;
    sm86emu_set(SM86EMU_RUN, SM86EMU_RUN_ALL);
    assert_ok(sm86t_device_open(&device, "emu", NULL));
    struct step plain = make_step(device, dtype), watched = make_step(device, dtype);
    sm86t_store_report wanted = run_step(plain, SM86T_PHASE_ALL, &ran);

    sm86emu_observe(check_launch, &disagreements);
    sm86t_store_report got = run_step(watched, SM86T_PHASE_ALL, &followed);
    sm86emu_observe(NULL, NULL);
    assert_int_equal(disagreements, 0);
    assert_memory_equal(&got, &wanted, sizeof got);
    assert_memory_equal(&followed, &ran, offsetof(sm86emu_counters, graph_launches));

    /* A few kernels branch on what earlier ones wrote, and its memory has since been reused. */
    sm86emu_set(SM86EMU_RUN, SM86EMU_RUN_COUNT);
    got = run_step(watched, SM86T_PHASE_ALL, &followed);
    assert_memory_equal(&got, &wanted, sizeof got);
    assert_int_equal(followed.launches, ran.launches);
    assert_int_equal(followed.hmmas, ran.hmmas);
    assert_float_equal((double)followed.instructions / (double)ran.instructions, 1, 0.05);

    run_step(watched, SM86T_PHASE_FORWARD, &followed);
    sm86emu_set(SM86EMU_RUN, SM86EMU_RUN_ALL);
    run_step(watched, SM86T_PHASE_FORWARD, &ran);
    assert_memory_equal(&followed, &ran, offsetof(sm86emu_counters, graph_launches));

    sm86t_graph_free(plain.graph);
    sm86t_graph_free(watched.graph);
    sm86t_store_free(plain.store);
    sm86t_store_free(watched.store);
    sm86t_device_free(device);
}

static void a_step_in_f32(void **state)
{
    (void)state;
    check_step(SM86T_F32);
}

static void a_step_in_bf16(void **state)
{
    (void)state;
    check_step(SM86T_BF16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_in_f32),
        cmocka_unit_test(a_step_in_bf16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
