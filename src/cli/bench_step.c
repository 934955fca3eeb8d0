/* sm86train bench step: times whole training steps of a standard shape, as a trainer makes them.
 * A step is the upload of a batch, forward, backward, clipping, AdamW and reading the loss. */
#include "bench_model.h"
#include "cli.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    OPTION_DEVICE,
    OPTION_THREADS,
    OPTION_DTYPE,
    OPTION_STEPS,
    OPTION_BATCH,
    OPTION_RECOMPUTE,
    OPTION_MODEL
};

enum {
    MOST_STEPS = 100000,
    MOST_BATCH = 4096,
    LEAST_TIMED_STEPS = 3
};

static const double WARM_UP_SECONDS = 0.25;
static const double TIMED_SECONDS = 3;
static const float RATE = 1e-4F;

struct bench {
    sm86t_store *store;
    sm86t_graph *graph;
    sm86t_value ids;
    sm86t_value labels;
    int64_t vocabulary;
    int64_t tokens; /* in a batch */
    int32_t *text;  /* tokens + 1 of them: the labels are the ids, moved on by one */
    unsigned short random_state[3];
    sm86t_store_report report;
    double compile_seconds; /* of the processor's time */
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void build_graph(struct bench *bench, const sm86t_lm_model *model, int64_t batch,
                        uint32_t flags)
{
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 2, .shape = {batch, model->context}};
    sm86t_graph_options options = {sizeof options, flags};
    sm86t_value logits;
    sm86t_value sum_and_count[2];
    cli_check(sm86t_graph_create(&bench->graph, bench->store));
    cli_check(sm86t_graph_input(bench->graph, &bench->ids, &tokens));
    cli_check(sm86t_graph_input(bench->graph, &bench->labels, &tokens));
    cli_check(sm86t_lm_record(bench->graph, &logits, model, bench->ids));
    cli_check(sm86t_graph_op(bench->graph, sum_and_count, 2, "cross_entropy",
                             (sm86t_value[]){logits, bench->labels}, 2, NULL));
    cli_check(sm86t_graph_loss(bench->graph, sum_and_count[0], sum_and_count[1]));
    clock_t start = clock();
    cli_check(sm86t_graph_compile(bench->graph, &options));

    sm86t_optimizer adamw = {sizeof adamw, .beta2 = 0.99F, .weight_decay = 0.1F, .max_norm = 1};
    cli_check(sm86t_store_set_optimizer(bench->store, &adamw));
    bench->compile_seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
}

/* Each batch is new, so that the model cannot learn one and leave only tiny gradients. */
static double run_step(struct bench *bench)
{
    for (int64_t at = 0; at <= bench->tokens; at++)
        bench->text[at] = (int32_t)(nrand48(bench->random_state) % bench->vocabulary);
    uint64_t bytes = bench->tokens * sizeof *bench->text;

    double start = now();
    cli_check(sm86t_graph_write(bench->graph, bench->ids, bench->text, bytes, NULL));
    cli_check(sm86t_graph_write(bench->graph, bench->labels, bench->text + 1, bytes, NULL));
    cli_check(sm86t_store_set_rate(bench->store, RATE, NULL));
    cli_check(sm86t_graph_run(bench->graph, SM86T_PHASE_ALL, NULL));
    cli_check(sm86t_store_observe(bench->store, &bench->report, NULL));
    return now() - start;
}

static double time_step(struct bench *bench)
{
    double seconds = run_step(bench);
    if (bench->report.skipped || !isfinite(bench->report.loss))
        cli_fail(CLI_EXIT_FAILED, "a step's loss or gradient was not finite, so its time is void");
    return seconds;
}

static int compare_seconds(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

/* With no count given, it goes on until the median can be trusted. */
static void measure(struct bench *bench, int64_t wanted)
{
    static double seconds[MOST_STEPS];
    for (double spent = 0; spent < WARM_UP_SECONDS;)
        spent += time_step(bench);

    int64_t count = 0;
    for (double spent = 0; count < (wanted ? wanted : MOST_STEPS); spent += seconds[count++]) {
        if (!wanted && count >= LEAST_TIMED_STEPS && spent >= TIMED_SECONDS)
            break;
        seconds[count] = time_step(bench);
    }
    qsort(seconds, count, sizeof seconds[0], compare_seconds);
    double median = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
    printf("step: median %.3f ms, least %.3f, most %.3f, of %lld after warm-up; loss %.4f\n",
           1e3 * median, 1e3 * seconds[0], 1e3 * seconds[count - 1], (long long)count,
           bench->report.loss);
    printf("tokens per second, at the median:\n%.1f\n", (double)bench->tokens / median);
}

/* Values make no difference to the model, and drawing them would take longer than it does. */
static void add_blank_parameters(sm86t_store *store, sm86t_device *device,
                                 const sm86t_lm_model *model, sm86t_dtype dtype)
{
    sm86t_store *pattern;
    cli_check(sm86t_store_create(&pattern, device, NULL));
    cli_check(sm86t_lm_add_parameters(pattern, model, dtype));
    for (uint32_t at = 0; at < sm86t_store_count(pattern); at++) {
        sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
        cli_check(sm86t_store_at(pattern, at, &parameter));
        parameter.initial_mean = parameter.initial_deviation = 0;
        cli_check(sm86t_store_add(store, &parameter));
    }
    sm86t_store_free(pattern);
}

/* Six for each weight of a matrix, and the same for attention's causal half. */
static double flops_per_token(const sm86t_lm_model *model)
{
    int64_t kv_width = model->width / model->heads * model->kv_heads;
    int64_t layer = 2 * (model->width + kv_width) + 3 * model->ffn_width + model->context;
    return 6.0 * (double)(model->width * (model->layers * layer + model->vocabulary));
}

static void model_step(struct bench *bench, const sm86t_lm_model *model, sm86t_dtype dtype)
{
    cli_check(sm86t_store_observe(bench->store, &bench->report, NULL)); /* ends the setting up */
    bench_model_observe();
    run_step(bench);
    bench_model_report(bench->tokens, flops_per_token(model), dtype);
}

/* NULL if the step is to be timed. */
static const char *card_to_model(const struct cli_arguments *arguments)
{
    const char *card = arguments->values[OPTION_MODEL], *device = arguments->values[OPTION_DEVICE];
    if (card && device && strcmp(device, "emu") != 0)
        cli_fail(CLI_EXIT_USAGE, "--model is the emulator's, so --device must be emu, not %s",
                 device);
    if (card && arguments->values[OPTION_STEPS])
        cli_fail(CLI_EXIT_USAGE, "--model takes no --steps, since every step would be the same");
    if (card)
        bench_model_choose(card);
    return card;
}

static void run(const struct cli_arguments *arguments)
{
    sm86t_lm_model model = SM86T_INIT(sm86t_lm_model);
    int64_t batch;
    if (sm86t_lm_shape(arguments->operand, &model, &batch) != SM86T_OK)
        cli_fail(CLI_EXIT_USAGE, "%s", sm86t_last_error());
    sm86t_dtype dtype = cli_dtype(arguments, OPTION_DTYPE, SM86T_F32);
    int64_t steps = cli_number(arguments, OPTION_STEPS, 0);
    batch = cli_number(arguments, OPTION_BATCH, batch);
    const char *card = card_to_model(arguments);

    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    sm86t_device *device = cli_open_device(card ? "emu" : arguments->values[OPTION_DEVICE],
                                           cli_number(arguments, OPTION_THREADS, 0), &info);
    printf("device: %s (%s)%s\n", info.name, info.description,
           card               ? ": these times are modelled, not measured"
           : info.is_emulated ? ": these times are the emulator's, not a card's"
                              : "");
    if (info.note)
        printf("note: %s\n", info.note);

    struct bench bench = {
        .vocabulary = model.vocabulary,
        .tokens = batch * model.context,
        .report = SM86T_INIT(sm86t_store_report),
    };
    cli_check(sm86t_store_create(&bench.store, device, NULL));
    if (card) {
        bench_model_stop_running();
        add_blank_parameters(bench.store, device, &model, dtype);
    } else {
        cli_check(sm86t_lm_add_parameters(bench.store, &model, dtype));
    }
    build_graph(&bench, &model, batch,
                arguments->values[OPTION_RECOMPUTE] ? SM86T_GRAPH_RECOMPUTE : 0);
    sm86t_graph_info graph = SM86T_INIT(sm86t_graph_info);
    cli_check(sm86t_graph_describe(bench.graph, &graph));
    printf(
        "shape: %s in %s, %lld x %lld tokens, %u plans compiled in %.3f s, an arena of %.1f MiB\n",
        arguments->operand, sm86t_dtype_name(dtype), (long long)batch, (long long)model.context,
        graph.plan_count, bench.compile_seconds, (double)graph.arena_bytes / (1 << 20));
    fflush(stdout);

    bench.text = cli_allocate(bench.tokens + 1, sizeof *bench.text);
    if (card)
        model_step(&bench, &model, dtype);
    else
        measure(&bench, steps);
    free(bench.text);
    sm86t_graph_free(bench.graph);
    sm86t_store_free(bench.store);
    sm86t_device_free(device);
}

const struct cli_command cli_bench_step = {
    .name = "bench step",
    .operand = "SHAPE",
    .summary = "Times training steps of SHAPE: tiny, small, 135m or 0.5b.",
    .options =
        {
            [OPTION_DEVICE] = CLI_DEVICE_OPTION,
            [OPTION_THREADS] = CLI_THREADS_OPTION,
            [OPTION_DTYPE] = {"dtype", "T", "f32 (the default) or bf16"},
            [OPTION_STEPS] = {"steps", "N", "how many to time; default: 3 seconds' worth",
                              .least = 1, .most = MOST_STEPS},
            [OPTION_BATCH] = {"batch", "N", "sequences in a batch; default: the shape's",
                              .least = 1, .most = MOST_BATCH},
            [OPTION_RECOMPUTE] = {"recompute", NULL, "recompute activations, to save memory"},
            [OPTION_MODEL] = {"model", "CARD", "model one step on rtx3090, rtx3060 or a6000"},
        },
    .run = run,
};
