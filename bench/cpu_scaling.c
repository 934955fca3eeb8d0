/* cpu_scaling THREADS: how the time of a training step on the CPU device changes with one thing at
 * a time. The two sides of a row take turns, step by step, and the figure is the median ratio. */
#include <sm86train/lm.h>
#include <sm86train/sm86train.h>

#include <float.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    MOST_TURNS = 99,
    LEAST_TURNS = 5,
    CROWDING = 4 /* threads for each core */
};

static const double ROW_SECONDS = 2;

struct setting {
    const char *shape;
    uint32_t threads;
    sm86t_dtype dtype;
    int64_t batches;
    bool has_denormals; /* as every weight and moment */
};

struct trainer {
    struct setting setting;
    sm86t_device *device;
    sm86t_store *store;
    sm86t_graph *graph;
};

static void check(sm86t_status status)
{
    if (status != SM86T_OK) {
        fprintf(stderr, "cpu_scaling: %s\n", sm86t_last_error());
        exit(EXIT_FAILURE);
    }
}

static void *allocate(int64_t count, size_t bytes)
{
    void *memory = calloc(count, bytes);
    if (!memory) {
        perror("cpu_scaling");
        exit(EXIT_FAILURE);
    }
    return memory;
}

/* The labels are the ids, moved on by one. */
static void write_text(sm86t_graph *graph, const sm86t_value inputs[2], int64_t tokens,
                       int64_t vocabulary)
{
    unsigned short random_state[3] = {0};
    int32_t *text = allocate(tokens + 1, sizeof *text);
    for (int64_t at = 0; at <= tokens; at++)
        text[at] = (int32_t)(nrand48(random_state) % vocabulary);
    for (int i = 0; i < 2; i++)
        check(sm86t_graph_write(graph, inputs[i], text + i, tokens * sizeof *text, NULL));
    free(text);
}

static struct trainer trainer_new(struct setting setting)
{
    struct trainer trainer = {setting};
    sm86t_lm_model model = SM86T_INIT(sm86t_lm_model);
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 2};
    check(sm86t_lm_shape(setting.shape, &model, &tokens.shape[0]));
    tokens.shape[0] *= setting.batches;
    tokens.shape[1] = model.context;
    check(
        sm86t_device_open(&trainer.device, "cpu",
                          &(sm86t_device_options){sizeof(sm86t_device_options), setting.threads}));
    check(sm86t_store_create(&trainer.store, trainer.device, NULL));
    check(sm86t_lm_add_parameters(trainer.store, &model, setting.dtype));

    sm86t_value inputs[2];
    sm86t_value logits;
    sm86t_value loss[2];
    check(sm86t_graph_create(&trainer.graph, trainer.store));
    check(sm86t_graph_input(trainer.graph, &inputs[0], &tokens));
    check(sm86t_graph_input(trainer.graph, &inputs[1], &tokens));
    check(sm86t_lm_record(trainer.graph, &logits, &model, inputs[0]));
    check(sm86t_graph_op(trainer.graph, loss, 2, "cross_entropy",
                         (sm86t_value[]){logits, inputs[1]}, 2, NULL));
    check(sm86t_graph_loss(trainer.graph, loss[0], loss[1]));
    check(sm86t_graph_compile(trainer.graph, NULL));
    check(sm86t_store_set_optimizer(trainer.store,
                                    &(sm86t_optimizer){sizeof(sm86t_optimizer), .max_norm = 1}));
    check(sm86t_store_set_rate(trainer.store, 1e-5F, NULL));
    write_text(trainer.graph, inputs, tokens.shape[0] * tokens.shape[1], model.vocabulary);
    return trainer;
}

static void trainer_free(const struct trainer *trainer)
{
    sm86t_graph_free(trainer->graph);
    sm86t_store_free(trainer->store);
    sm86t_device_free(trainer->device);
}

/* A step leaves zeros in their place, so they are written before each. */
static void write_denormals(sm86t_store *store)
{
    static const sm86t_store_part parts[] = {SM86T_PART_VALUE, SM86T_PART_FIRST_MOMENT,
                                             SM86T_PART_SECOND_MOMENT};
    for (uint32_t index = 0; index < sm86t_store_count(store); index++) {
        sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
        check(sm86t_store_at(store, index, &parameter));
        int64_t count = 1;
        for (uint32_t axis = 0; axis < parameter.rank; axis++)
            count *= parameter.shape[axis];
        float *values = allocate(count, sizeof *values);
        for (int64_t i = 0; i < count; i++)
            values[i] = FLT_MIN / 3;
        for (size_t i = 0; i < sizeof parts / sizeof parts[0]; i++)
            check(sm86t_store_write(store, parameter.name, parts[i], values, count, NULL));
        free(values);
    }
}

static double time_step(const struct trainer *trainer)
{
    struct timespec start;
    struct timespec end;
    if (trainer->setting.has_denormals)
        write_denormals(trainer->store);
    clock_gettime(CLOCK_MONOTONIC, &start);
    check(sm86t_graph_run(trainer->graph, SM86T_PHASE_ALL, NULL));
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9;
}

static int compare_ratios(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

/* The time of a step in one setting, over that in another. Each is timed right after a step of its
 * own, so that it finds the caches as training would leave them. */
static double time_ratio(struct setting over, struct setting under)
{
    struct trainer sides[] = {trainer_new(over), trainer_new(under)};
    double ratios[MOST_TURNS];
    int turns = 0;
    for (double spent = 0; turns < LEAST_TURNS || (spent < ROW_SECONDS && turns < MOST_TURNS);) {
        double seconds[2];
        for (int i = 0; i < 2; i++) {
            spent += time_step(&sides[i]);
            seconds[i] = time_step(&sides[i]);
            spent += seconds[i];
        }
        ratios[turns++] = seconds[0] / seconds[1];
    }
    trainer_free(&sides[0]);
    trainer_free(&sides[1]);
    qsort(ratios, turns, sizeof ratios[0], compare_ratios);
    return ratios[turns / 2];
}

static void print_row(const char *name, double figure, bool is_floor, double bound)
{
    bool is_met = is_floor ? figure >= bound : figure <= bound;
    printf("%-48s %6.2f; at %s %g: %s\n", name, figure, is_floor ? "least" : "most", bound,
           is_met ? "met" : "MISSED");
}

static bool has_bf16_instructions(void)
{
    sm86t_device *device;
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    check(sm86t_device_open(&device, "cpu", NULL));
    check(sm86t_device_describe(device, &info));
    bool has_them = info.target->vector_set >= SM86T_VECTOR_AVX512_BF16;
    sm86t_device_free(device);
    return has_them;
}

static struct setting f32_on(const char *shape, uint32_t threads)
{
    return (struct setting){shape, threads, SM86T_F32, .batches = 1};
}

int main(int argc, char **argv)
{
    uint32_t threads = argc == 2 ? (uint32_t)strtoul(argv[1], NULL, 10) : 0;
    if (threads == 0) {
        fprintf(stderr, "usage: cpu_scaling THREADS\n");
        return EXIT_FAILURE;
    }
    struct setting tiny = f32_on("tiny", threads);
    if (has_bf16_instructions())
        print_row("speed of small in bf16, over f32",
                  time_ratio(f32_on("small", threads),
                             (struct setting){"small", threads, SM86T_BF16, .batches = 1}),
                  true, 1.4);
    else
        printf("bf16 is left out: the device has no instructions for it\n");
    if (threads >= 2) {
        print_row("speed of tiny on two threads, over one",
                  time_ratio(f32_on("tiny", 1), f32_on("tiny", 2)), true, 1.8);
        print_row("speed of small on two threads, over one",
                  time_ratio(f32_on("small", 1), f32_on("small", 2)), true, 1.8);
    }
    print_row("time of tiny with four times the threads",
              time_ratio(f32_on("tiny", CROWDING * threads), tiny), false, 1.5);
    print_row("time of tiny with ten times the batch",
              time_ratio((struct setting){"tiny", threads, SM86T_F32, .batches = 10}, tiny), false,
              10.5);
    print_row("time of tiny with denormal weights and moments",
              time_ratio((struct setting){"tiny", threads, SM86T_F32, 1, true}, tiny), false, 1.05);
    return EXIT_SUCCESS;
}
