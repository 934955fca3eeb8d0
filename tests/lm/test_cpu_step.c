/* What the CPU device promises of a whole training step. */
#include "support/test.h"

#include <sm86train/lm.h>
#include <sm86train/sm86train.h>

#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum {
    BATCH = 6,
    CONTEXT = 72,
    TOKENS = BATCH * CONTEXT,
    STEPS = 2,
};

/* Just large enough for every kind of op to be shared among threads, and products to be sliced. */
static const sm86t_lm_model model = {
    sizeof model, .vocabulary = 200, .width = 64,      .layers = 1,
    .heads = 2,   .kv_heads = 1,     .ffn_width = 400, .context = CONTEXT,
};

static const char *const vector_sets[] = {"portable", "avx2", "avx512", "avx512bf16"};

struct trainer {
    sm86t_device *device;
    sm86t_store *store;
    sm86t_graph *graph;
};

static struct trainer trainer_new(uint32_t threads, sm86t_dtype dtype)
{
    struct trainer trainer;
    sm86t_device_options options = {sizeof options, threads};
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 2, .shape = {BATCH, CONTEXT}};
    sm86t_value ids;
    sm86t_value scored[2];
    sm86t_value loss[2];
    assert_ok(sm86t_device_open(&trainer.device, "cpu", &options));
    assert_ok(sm86t_store_create(&trainer.store, trainer.device, NULL));
    assert_ok(sm86t_lm_add_parameters(trainer.store, &model, dtype));
    assert_ok(sm86t_graph_create(&trainer.graph, trainer.store));
    assert_ok(sm86t_graph_input(trainer.graph, &ids, &tokens));
    assert_ok(sm86t_graph_input(trainer.graph, &scored[1], &tokens));
    assert_ok(sm86t_lm_record(trainer.graph, &scored[0], &model, ids));
    assert_ok(sm86t_graph_op(trainer.graph, loss, 2, "cross_entropy", scored, 2, NULL));
    assert_ok(sm86t_graph_loss(trainer.graph, loss[0], loss[1]));
    assert_ok(sm86t_graph_compile(trainer.graph, NULL));
    assert_ok(sm86t_store_set_optimizer(
        trainer.store, &(sm86t_optimizer){sizeof(sm86t_optimizer), .max_norm = 1}));
    assert_ok(sm86t_store_set_rate(trainer.store, 1e-3F, NULL));

    uint64_t seed = 1;
    int32_t text[TOKENS + 1];
    for (int i = 0; i <= TOKENS; i++)
        text[i] = (int32_t)random_between(&seed, 0, model.vocabulary - 1);
    assert_ok(sm86t_graph_write(trainer.graph, ids, text, TOKENS * sizeof *text, NULL));
    assert_ok(sm86t_graph_write(trainer.graph, scored[1], text + 1, TOKENS * sizeof *text, NULL));
    return trainer;
}

static void train(const struct trainer *trainer)
{
    for (int step = 0; step < STEPS; step++)
        assert_ok(sm86t_graph_run(trainer->graph, SM86T_PHASE_ALL, NULL));
}

struct outcome {
    uint64_t digest; /* of the first moments, which every gradient of every step has gone into */
    sm86t_store_report report;
};

/* Frees the trainer. */
static struct outcome finish(const struct trainer *trainer)
{
    struct outcome outcome = {.report = SM86T_INIT(sm86t_store_report)};
    assert_ok(sm86t_store_observe(trainer->store, &outcome.report, NULL));
    assert_int_equal(outcome.report.steps, STEPS);
    for (uint32_t index = 0; index < sm86t_store_count(trainer->store); index++) {
        sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
        sm86t_tensor view = SM86T_INIT(sm86t_tensor);
        assert_ok(sm86t_store_at(trainer->store, index, &parameter));
        assert_ok(sm86t_store_view(trainer->store, parameter.name, SM86T_PART_FIRST_MOMENT, &view));
        int64_t count = view.shape[0] * (view.rank == 2 ? view.shape[1] : 1);
        for (int64_t i = 0; i < count; i++) {
            uint64_t mixed = outcome.digest ^ ((const uint32_t *)view.data)[i];
            outcome.digest = random_bits(&mixed);
        }
    }
    sm86t_graph_free(trainer->graph);
    sm86t_store_free(trainer->store);
    sm86t_device_free(trainer->device);
    return outcome;
}

static struct outcome outcome_on(uint32_t threads, sm86t_dtype dtype)
{
    struct trainer trainer = trainer_new(threads, dtype);
    train(&trainer);
    return finish(&trainer);
}

/* A set that the machine lacks gives the widest that it has. */
static void check_sets_and_threads(sm86t_dtype dtype, double tolerance)
{
    static const uint32_t thread_counts[] = {2, 7};
    sm86t_store_report portable = {0};
    for (size_t set = 0; set < sizeof vector_sets / sizeof vector_sets[0]; set++) {
        setenv("SM86TRAIN_VECTOR", vector_sets[set], true);
        struct outcome alone = outcome_on(1, dtype);
        for (size_t i = 0; i < sizeof thread_counts / sizeof thread_counts[0]; i++) {
            struct outcome shared = outcome_on(thread_counts[i], dtype);
            if (shared.digest != alone.digest || shared.report.loss != alone.report.loss)
                fail_msg("%s differs on %u threads", vector_sets[set], thread_counts[i]);
        }
        if (set == 0)
            portable = alone.report;
        assert_true(fabsf(alone.report.loss / portable.loss - 1) < tolerance);
        assert_true(fabsf(alone.report.gradient_norm / portable.gradient_norm - 1) < tolerance);
    }
    unsetenv("SM86TRAIN_VECTOR");
}

static void every_vector_set_agrees_and_keeps_its_bits_on_any_threads(void **state)
{
    (void)state;
    check_sets_and_threads(SM86T_F32, 1e-5);
    check_sets_and_threads(SM86T_BF16, 2e-3);
}

static void a_step_ignores_and_keeps_the_callers_floating_point_state(void **state)
{
    (void)state;
    struct trainer trainer = trainer_new(2, SM86T_F32);
    fenv_t saved;
    fegetenv(&saved);
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_UPWARD);
    train(&trainer);
    int raised = fetestexcept(FE_ALL_EXCEPT);
    volatile float one = 1;
    volatile float denormal = 0x1p-140F;
    volatile float rounded_up = one + denormal; /* or left at 1, were denormals still zero */
    fesetenv(&saved);
    assert_int_equal(raised, 0);
    assert_true(rounded_up > 1);
    assert_int_equal(finish(&trainer).digest, outcome_on(2, SM86T_F32).digest);
}

static long page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

/* An earlier trainer brings in the code and the stack, and keeps its own memory from being reused.
 * Huge pages would hide most faults. */
static void not_even_the_first_step_faults_a_page(void **state)
{
    (void)state;
    if (IS_SANITIZED) /* whose own pages would be counted */
        skip();
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    struct trainer earlier = trainer_new(1, SM86T_F32);
    train(&earlier);
    struct trainer fresh = trainer_new(1, SM86T_F32);
    long before = page_faults();
    train(&fresh);
    long faults = page_faults() - before;
    finish(&earlier);
    finish(&fresh);
    assert_in_range(faults, 0, 4); /* the system may move a page; the arena alone has hundreds */
}

int main(void)
{
    /* The first needs a heap that has not been used. */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(not_even_the_first_step_faults_a_page),
        cmocka_unit_test(every_vector_set_agrees_and_keeps_its_bits_on_any_threads),
        cmocka_unit_test(a_step_ignores_and_keeps_the_callers_floating_point_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
