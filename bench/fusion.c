/* What fusion saves in a `tiny` training step, as counted by the emulator: launches, and the bytes
 * of global memory that the kernels' instructions touch, in whole sectors. */
#include <sm86train/emu.h>
#include <sm86train/lm.h>
#include <sm86train/sm86train.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    SECTOR_BYTES = 32
};

struct cost {
    double launches, loaded_megabytes, stored_megabytes, arena_megabytes;
};

static void check(sm86t_status status)
{
    if (status != SM86T_OK) {
        fprintf(stderr, "fusion: %s\n", sm86t_last_error());
        exit(EXIT_FAILURE);
    }
}

/* The ids and the labels are one input, which stays as zeros: the counts depend little on them. */
static sm86t_graph *compile_step(sm86t_store *store, sm86t_dtype dtype, sm86t_provider forbidden)
{
    sm86t_lm_model model = SM86T_INIT(sm86t_lm_model);
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 2};
    sm86t_policy policy = {sizeof policy, .forbidden_providers = forbidden};
    sm86t_graph *graph;
    sm86t_value scored[2];
    sm86t_value loss[2];
    check(sm86t_lm_shape("tiny", &model, &tokens.shape[0]));
    tokens.shape[1] = model.context;
    check(sm86t_lm_add_parameters(store, &model, dtype));
    check(sm86t_graph_create(&graph, store));
    check(sm86t_graph_input(graph, &scored[1], &tokens));
    check(sm86t_lm_record(graph, &scored[0], &model, scored[1]));
    check(sm86t_graph_op(graph, loss, 2, "cross_entropy", scored, 2, NULL));
    check(sm86t_graph_loss(graph, loss[0], loss[1]));
    check(sm86t_graph_compile(
        graph, &(sm86t_graph_options){sizeof(sm86t_graph_options), .policy = &policy}));
    check(sm86t_store_set_optimizer(store, NULL));
    check(sm86t_store_set_rate(store, 1e-3F, NULL));
    return graph;
}

static struct cost count_step(sm86t_device *device, sm86t_dtype dtype, sm86t_provider forbidden)
{
    sm86t_store *store;
    sm86t_graph_info info = SM86T_INIT(sm86t_graph_info);
    sm86emu_counters counted;
    check(sm86t_store_create(&store, device, NULL));
    sm86t_graph *graph = compile_step(store, dtype, forbidden);
    check(sm86t_graph_describe(graph, &info));
    sm86emu_reset_counters();
    check(sm86t_graph_run(graph, SM86T_PHASE_ALL, NULL));
    check(sm86t_device_synchronize(device, NULL));
    sm86emu_read_counters(&counted);
    sm86t_graph_free(graph);
    sm86t_store_free(store);
    return (struct cost){
        (double)counted.launches, (double)counted.global_load_sectors * SECTOR_BYTES / 1e6,
        (double)counted.global_store_sectors * SECTOR_BYTES / 1e6, (double)info.arena_bytes / 1e6};
}

static void print_row(const char *name, double unfused, double fused)
{
    printf("  %-10s %9.1f %9.1f %6.0f%%\n", name, unfused, fused, 100 * (1 - fused / unfused));
}

int main(void)
{
    static const sm86t_dtype dtypes[] = {SM86T_F32, SM86T_BF16};
    sm86t_device *device;
    check(sm86t_device_open(&device, "emu", NULL));
    puts("One tiny step with clipping and AdamW, counted by the emulator.");
    for (size_t at = 0; at < sizeof dtypes / sizeof dtypes[0]; at++) {
        struct cost unfused = count_step(device, dtypes[at], ~(sm86t_provider)0);
        struct cost fused = count_step(device, dtypes[at], SM86T_PROVIDER_NONE);
        printf("%-12s %9s %9s %7s\n", sm86t_dtype_name(dtypes[at]), "unfused", "fused", "saved");
        print_row("launches", unfused.launches, fused.launches);
        print_row("MB loaded", unfused.loaded_megabytes, fused.loaded_megabytes);
        print_row("MB stored", unfused.stored_megabytes, fused.stored_megabytes);
        print_row("MB arena", unfused.arena_megabytes, fused.arena_megabytes);
    }
    sm86t_device_free(device);
    return EXIT_SUCCESS;
}
