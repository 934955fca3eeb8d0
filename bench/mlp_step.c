/* Times training steps of a small MLP on one thread of the CPU, for mlp.py.
 *
 *     mlp_step LAYERS WIDTH OUTPUTS BATCH STEPS
 *
 * A step runs forward, backward and AdamW, and reads the loss. It prints the median
 * step's seconds, and the first and last losses. */
#include <sm86train/sm86train.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    LAYERS,
    WIDTH,
    OUTPUTS,
    BATCH,
    STEPS,
    SIZES
};

static void check(sm86t_status status)
{
    if (status != SM86T_OK) {
        fprintf(stderr, "mlp_step: %s\n", sm86t_last_error());
        exit(EXIT_FAILURE);
    }
}

static sm86t_value new_parameter(sm86t_store *store, sm86t_graph *graph, sm86t_parameter parameter)
{
    char name[16];
    sm86t_value value;
    snprintf(name, sizeof name, "%u", sm86t_store_count(store));
    parameter.size = sizeof parameter;
    parameter.name = name;
    parameter.initial_deviation = 0.1f;
    check(sm86t_store_add(store, &parameter));
    check(sm86t_graph_parameter(graph, &value, name));
    return value;
}

static void record(sm86t_store *store, sm86t_graph *graph, const int64_t *sizes, sm86t_value x,
                   sm86t_value target)
{
    for (int64_t layer = 1; layer <= sizes[LAYERS]; layer++) {
        int64_t width = layer < sizes[LAYERS] ? sizes[WIDTH] : sizes[OUTPUTS];
        sm86t_value inputs[3] = {x};
        inputs[1] = new_parameter(store, graph,
                                  (sm86t_parameter){.rank = 2, .shape = {width, sizes[WIDTH]}});
        inputs[2] = new_parameter(store, graph, (sm86t_parameter){.rank = 1, .shape = {width}});
        check(sm86t_graph_op(graph, &x, 1, "linear", inputs, 3, NULL));
        if (layer < sizes[LAYERS])
            check(sm86t_graph_op(graph, &x, 1, "relu", (sm86t_value[]){x}, 1, NULL));
    }
    sm86t_value loss[2];
    check(sm86t_graph_op(graph, loss, 2, "mse", (sm86t_value[]){x, target}, 2, NULL));
    check(sm86t_graph_loss(graph, loss[0], loss[1]));
    check(sm86t_graph_compile(graph, NULL));
}

static sm86t_value new_input(sm86t_graph *graph, int64_t rows, int64_t width)
{
    sm86t_value input;
    sm86t_tensor shape = {sizeof shape, SM86T_F32, .rank = 2, .shape = {rows, width}};
    check(sm86t_graph_input(graph, &input, &shape));
    return input;
}

/* On the CPU an input is host memory, so a batch is made where it will be read. */
static void fill(const sm86t_graph *graph, sm86t_value input)
{
    sm86t_tensor view = SM86T_INIT(sm86t_tensor);
    check(sm86t_graph_view(graph, input, &view));
    for (int64_t i = 0; i < view.shape[0] * view.shape[1]; i++)
        ((float *)view.data)[i] = (float)(2 * drand48() - 1);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int ascending(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

int main(int count, char **words)
{
    int64_t sizes[SIZES];
    for (int i = 0; i < SIZES; i++) {
        sizes[i] = count == SIZES + 1 ? strtoll(words[i + 1], NULL, 10) : 0;
        if (sizes[i] < 1) {
            fputs("usage: mlp_step LAYERS WIDTH OUTPUTS BATCH STEPS\n", stderr);
            return EXIT_FAILURE;
        }
    }
    sm86t_device *device;
    sm86t_store *store;
    sm86t_graph *graph;
    check(sm86t_device_open(&device, "cpu",
                            &(sm86t_device_options){sizeof(sm86t_device_options), .threads = 1}));
    check(sm86t_store_create(&store, device, NULL));
    check(sm86t_graph_create(&graph, store));
    sm86t_value x = new_input(graph, sizes[BATCH], sizes[WIDTH]);
    sm86t_value target = new_input(graph, sizes[BATCH], sizes[OUTPUTS]);
    record(store, graph, sizes, x, target);
    fill(graph, x);
    fill(graph, target);
    check(sm86t_store_set_optimizer(
        store, &(sm86t_optimizer){sizeof(sm86t_optimizer), .weight_decay = 0.01f}));
    check(sm86t_store_set_rate(store, 1e-3f, NULL));

    double *seconds = calloc((size_t)sizes[STEPS], sizeof *seconds);
    if (!seconds) {
        perror("mlp_step");
        return EXIT_FAILURE;
    }
    sm86t_store_report report = SM86T_INIT(sm86t_store_report);
    float first_loss = 0;
    for (int64_t step = 0; step < sizes[STEPS]; step++) {
        double start = now();
        check(sm86t_graph_run(graph, SM86T_PHASE_ALL, NULL));
        check(sm86t_store_observe(store, &report, NULL));
        seconds[step] = now() - start;
        first_loss = step ? first_loss : report.loss;
    }
    qsort(seconds, (size_t)sizes[STEPS], sizeof *seconds, ascending);
    printf("%.9f %g %g\n", seconds[sizes[STEPS] / 2], first_loss, report.loss);
    free(seconds);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
    sm86t_device_free(device);
    return EXIT_SUCCESS;
}
