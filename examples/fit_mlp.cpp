// fit_mlp [DEVICE [FILE]]: fits y = sin(3a) + ab with a small network, saves it, and predicts
// from the saved file at another batch size. The graphs work in memory that this program owns.
#include <sm86train/sm86train.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

static void check(sm86t_status status)
{
    if (status == SM86T_OK)
        return;
    std::fprintf(stderr, "fit_mlp: %s\n", sm86t_last_error());
    std::exit(EXIT_FAILURE);
}

static sm86t_value layer(sm86t_store *store, sm86t_graph *graph, const std::string &name,
                         sm86t_value x, int64_t in, int64_t out)
{
    sm86t_value operands[3] = {x}, y;
    for (uint32_t rank : {2, 1}) {
        std::string full = name + (rank == 2 ? ".weight" : ".bias");
        sm86t_parameter parameter = {sizeof parameter, SM86T_F32, full.c_str(), rank, 0, {out, in}};
        parameter.initial_bound = 1 / std::sqrt(float(in));
        check(sm86t_store_add(store, &parameter));
        check(sm86t_graph_parameter(graph, &operands[3 - rank], full.c_str()));
    }
    check(sm86t_graph_op(graph, &y, 1, "linear", operands, 3, nullptr));
    return y;
}

// Trains and saves, or else loads. Gives the mean squared error on a last batch of new points.
static double run(sm86t_device *device, const char *file, int64_t batch, int steps)
{
    sm86t_store *store;
    sm86t_graph *graph;
    sm86t_value x, hidden, pair[2], loss[2]; // prediction and target; sum and count
    sm86t_tensor points = {sizeof points, SM86T_F32, nullptr, 2, 0, {batch, 2}}, targets = points;
    targets.shape[1] = 1;
    check(sm86t_store_create(&store, device, nullptr));
    check(sm86t_graph_create(&graph, store));
    check(sm86t_graph_input(graph, &x, &points));
    check(sm86t_graph_input(graph, &pair[1], &targets));
    hidden = layer(store, graph, "hidden", x, 2, 32);
    check(sm86t_graph_op(graph, &hidden, 1, "tanh", &hidden, 1, nullptr));
    pair[0] = layer(store, graph, "output", hidden, 32, 1);
    check(sm86t_graph_op(graph, loss, 2, "mse", pair, 2, nullptr));
    check(steps ? sm86t_graph_loss(graph, loss[0], loss[1]) : SM86T_OK);
    check(sm86t_graph_keep(graph, pair[0]));

    sm86t_graph_options options = {sizeof options, SM86T_GRAPH_OWN_ARENA};
    sm86t_graph_info info = SM86T_INIT(sm86t_graph_info);
    void *arena;
    check(sm86t_graph_compile(graph, &options));
    check(sm86t_graph_describe(graph, &info));
    check(sm86t_device_allocate(device, &arena, info.arena_bytes));
    check(sm86t_graph_set_arena(graph, arena, info.arena_bytes));
    check(steps ? sm86t_store_set_optimizer(store, nullptr)
                : sm86t_store_load(store, file, nullptr));

    std::mt19937 random(steps);
    std::vector<float> inputs(2 * batch), wanted(batch), predicted(batch);
    for (int step = steps; step >= 0; step--) {
        for (float &input : inputs)
            input = std::uniform_real_distribution<float>(-1, 1)(random);
        for (int64_t i = 0; i < batch; i++)
            wanted[i] = std::sin(3 * inputs[2 * i]) + inputs[2 * i] * inputs[2 * i + 1];
        check(sm86t_graph_write(graph, x, inputs.data(), 2 * batch * sizeof(float), nullptr));
        check(sm86t_graph_write(graph, pair[1], wanted.data(), batch * sizeof(float), nullptr));
        check(sm86t_store_set_rate(store, 0.1F * step / (steps + 1), nullptr));
        check(sm86t_graph_run(graph, step ? SM86T_PHASE_ALL : SM86T_PHASE_FORWARD, nullptr));
    }
    check(sm86t_graph_read(graph, pair[0], predicted.data(), batch * sizeof(float), nullptr));
    check(steps ? sm86t_store_save(store, file, nullptr) : SM86T_OK);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
    sm86t_device_release(device, arena);
    double squares = 0;
    for (int64_t i = 0; i < batch; i++)
        squares += std::pow(predicted[i] - wanted[i], 2);
    return squares / batch;
}

int main(int argc, char **argv)
{
    const char *file = argc > 2 ? argv[2] : "fit_mlp.store";
    sm86t_device *device;
    check(sm86t_device_open(&device, argc > 1 ? argv[1] : "auto", nullptr));
    std::printf("trained at batch 64: mean squared error %.5f\n", run(device, file, 64, 500));
    std::printf("reloaded at batch 1000: mean squared error %.5f\n", run(device, file, 1000, 0));
    sm86t_device_free(device);
}
