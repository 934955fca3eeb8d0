/* The core library's public calls, with each allocation and each driver call failing in turn. */
#include "emu/driver_api.h"
#include "graph/fixtures.h"
#include "runtime/open.h"
#include "support/failures.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS = 4,
    WIDTH = 8,
    ELEMENTS = ROWS * WIDTH,
    SLOT_BYTES = 256,
    SLOTS = 4
};

static struct held {
    sm86t_device *device;
    void *memory, *workspace;
    sm86t_plan *plan;
    sm86t_store *store, *loaded;
    struct model model;
    sm86t_build_plan *build_plan, *loaded_plan;
    sm86t_ledger *ledger;
} held;

static char path[PATH_MAX], evidence[PATH_MAX];

static void release(void)
{
    sm86t_graph_free(held.model.graph);
    sm86t_device_release(held.device, held.memory);
    sm86t_device_release(held.device, held.workspace);
    sm86t_device_free(held.device);
    sm86t_plan_free(held.plan);
    sm86t_store_free(held.store);
    sm86t_store_free(held.loaded);
    sm86t_build_plan_free(held.build_plan);
    sm86t_build_plan_free(held.loaded_plan);
    sm86t_ledger_free(held.ledger);
    held = (struct held){0};
}

/* Admission has its own scenario, and would take most of the time of each other one. */
static sm86t_status open_unjudged(void)
{
    return device_open(&held.device, this_scenario->device, 1);
}

static sm86t_status devices(void)
{
    /* A sanitizer allocates as each thread starts, and dies if it cannot. */
    sm86t_device_options options = {sizeof options, IS_SANITIZED ? 1 : 3, .evidence = evidence};
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    STEP(sm86t_device_open(&held.device, this_scenario->device, &options));
    STEP(sm86t_device_describe(held.device, &info));
    failure_note_result(info.description, strlen(info.description));
    return SM86T_OK;
}

static sm86t_status open_with_data(void)
{
    float values[SLOTS * SLOT_BYTES / sizeof(float)];
    for (int at = 0; at < LENGTH(values); at++)
        values[at] = (float)(at % 7) - 3;
    STEP(open_unjudged());
    STEP(sm86t_device_allocate(held.device, &held.memory, sizeof values));
    STEP(sm86t_device_upload(held.device, held.memory, values, sizeof values, NULL));
    return SM86T_OK;
}

static sm86t_tensor slot(int index, struct shape shape)
{
    sm86t_tensor tensor = tensor_shaped(SM86T_F32, shape);
    tensor.data = (char *)held.memory + index * SLOT_BYTES;
    return tensor;
}

static sm86t_status note_slot(int index)
{
    char bytes[SLOT_BYTES];
    STEP(sm86t_device_synchronize(held.device, NULL));
    STEP(sm86t_device_download(held.device, bytes, slot(index, SCALAR).data, sizeof bytes, NULL));
    failure_note_result(bytes, sizeof bytes);
    return SM86T_OK;
}

static sm86t_status plans(void)
{
    RETURN_IF_FAILED(open_with_data());
    sm86t_tensor x = slot(0, SHAPE(ROWS, WIDTH));
    sm86t_tensor weight = slot(1, SHAPE(WIDTH));
    sm86t_tensor y = slot(2, SHAPE(ROWS, WIDTH));
    sm86t_op op = op_of("rms_norm", &TENSORS(&x, &weight), &TENSORS(&y), NULL);
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    STEP(sm86t_plan_create(&held.plan, &op, device_target(held.device), NULL));
    STEP(sm86t_plan_prepare(held.plan, held.device));
    STEP(sm86t_plan_describe(held.plan, &info));
    STEP(sm86t_device_allocate(held.device, &held.workspace, info.workspace_bytes));
    STEP(sm86t_plan_run(held.plan, (const void *[]){x.data, weight.data}, &y.data, SM86T_ALL_ROWS,
                        held.workspace, NULL));
    return note_slot(2);
}

static sm86t_status images(void)
{
    sm86t_tensor x = tensor_shaped(SM86T_F32, SHAPE(ELEMENTS));
    sm86t_op op = op_of("relu", &TENSORS(&x), NULL, NULL);
    sm86t_plan_result result = SM86T_INIT(sm86t_plan_result);
    sm86t_image_result image = SM86T_INIT(sm86t_image_result);
    STEP(sm86t_plan_create(&held.plan, &op, NULL, NULL));
    STEP(sm86t_plan_manifest(held.plan, 0, &result));
    STEP(sm86t_plan_image(held.plan, 0, &image));
    STEP(sm86t_image_verify(result.manifest, image.bytes, image.byte_count, image.sha256, NULL));
    STEP(sm86t_plan_save_image(held.plan, 0, scratch_folder()));
    failure_note_result(image.sha256, sizeof image.sha256);
    failure_note_result(result.manifest->ptx, strlen(result.manifest->ptx));
    failure_note_result(result.manifest->program, strlen(result.manifest->program));
    return SM86T_OK;
}

/* y = a b, from the library's own op. It asks for a workspace only so that it is given one. */
static sm86t_status product_workspace(const sm86t_custom_call *call, uint64_t *bytes)
{
    (void)call;
    *bytes = SLOT_BYTES;
    return SM86T_OK;
}

static sm86t_status product(const sm86t_custom_call *call)
{
    if (!call->is_backward)
        return sm86t_mul(call->device, call->outputs[0], call->inputs[0], call->inputs[1],
                         call->stream);
    for (int side = 0; side < 2; side++) {
        if (call->input_gradients[side])
            RETURN_IF_FAILED(sm86t_mul(call->device, call->input_gradients[side],
                                       call->output_gradients[0], call->inputs[1 - side],
                                       call->stream));
    }
    return SM86T_OK;
}

static const sm86t_custom_op PRODUCT = {sizeof PRODUCT, 0,    "product",         "a b",   "y",
                                        NULL,           NULL, product_workspace, product, product};

/* The second op needs a workspace, and the third is the application's. */
static sm86t_status calls(void)
{
    RETURN_IF_FAILED(open_with_data());
    sm86t_tensor x = slot(0, SHAPE(ELEMENTS));
    sm86t_tensor y = slot(1, SHAPE(ELEMENTS));
    sm86t_tensor z = slot(2, SHAPE(ELEMENTS));
    sm86t_tensor limit = slot(0, SCALAR);
    sm86t_tensor norm = slot(3, SCALAR);
    sm86t_tensor scale = norm;
    limit.data = (float *)limit.data + 4;
    scale.data = (float *)scale.data + 4;
    sm86t_op clip =
        op_of("clip_gradients", &TENSORS(&y, &limit), &TENSORS(&z, &norm, &scale), NULL);
    sm86t_op custom = op_of("product", &TENSORS(&x, &z), &TENSORS(&y), NULL);
    STEP(sm86t_mul(held.device, &y, &x, &x, NULL));
    STEP(sm86t_call(held.device, &clip, NULL));
    STEP(sm86t_call(held.device, &custom, NULL));
    return note_slot(1);
}

static sm86t_status note_part(sm86t_store *store, const char *name, sm86t_store_part part,
                              uint64_t count)
{
    float values[MODEL_CLASSES * MODEL_WIDTH];
    STEP(sm86t_store_read(store, name, part, values, count, NULL));
    failure_note_result(values, count * sizeof *values);
    return SM86T_OK;
}

static sm86t_status stores(void)
{
    static const float gradient[MODEL_WIDTH] = {1, -2, 3};
    sm86t_store_report report = SM86T_INIT(sm86t_store_report);
    STEP(open_unjudged());
    STEP(sm86t_store_create(&held.store, held.device, NULL));
    STEP(model_add_parameters(held.store, SM86T_BF16));
    STEP(model_set_optimizer(held.store));
    STEP(sm86t_store_clear_gradients(held.store, NULL));
    STEP(sm86t_store_write(held.store, "gain", SM86T_PART_GRADIENT, gradient, MODEL_WIDTH, NULL));
    STEP(sm86t_store_set_optimizer(held.store, OPTIMIZER(.weight_decay = 0.5F)));
    LAST_CHANCE(sm86t_store_update(held.store, NULL));
    STEP(sm86t_store_observe(held.store, &report, NULL));
    failure_note_result(&report, sizeof report);
    STEP(sm86t_store_save(held.store, path, NULL));
    STEP(sm86t_store_create(&held.loaded, held.device, NULL));
    STEP(sm86t_store_load(held.loaded, path, NULL));
    return note_part(held.loaded, "head", SM86T_PART_VALUE, MODEL_CLASSES * MODEL_WIDTH);
}

static sm86t_status give_zeros(void *context, sm86t_store_part part, int64_t first, int64_t count,
                               float *values)
{
    (void)context;
    (void)part;
    (void)first;
    memset(values, 0, (size_t)count * sizeof *values);
    return SM86T_OK;
}

static sm86t_status shards(void)
{
    sm86t_store_options options = {sizeof options, .shard = 1, .shard_count = 2};
    sm86t_store_info info = SM86T_INIT(sm86t_store_info);
    STEP(open_unjudged());
    STEP(sm86t_store_create(&held.store, held.device, &options));
    STEP(model_add_parameters(held.store, SM86T_F32));
    STEP(sm86t_store_describe(held.store, &info));
    STEP(model_set_optimizer(held.store));
    STEP(sm86t_store_measure_shard(held.store, NULL));
    STEP(sm86t_store_save_shards(held.store, path, give_zeros, NULL, NULL));
    STEP(sm86t_store_load(held.store, path, NULL));
    return note_part(held.store, "gain", SM86T_PART_VALUE, MODEL_WIDTH);
}

static sm86t_status record_afresh(void)
{
    sm86t_graph_free(held.model.graph);
    return model_record(&held.model, held.store, ROWS);
}

static sm86t_status compile_model(uint32_t flags)
{
    STEP(sm86t_store_create(&held.store, held.device, NULL));
    STEP(model_add_parameters(held.store, SM86T_F32));
    STEP(record_afresh());
    STEP(sm86t_graph_compile(held.model.graph, GRAPH_OPTIONS(flags)));
    STEP(model_set_optimizer(held.store));
    return SM86T_OK;
}

/* On a GPU the first step is captured, and both are replayed. */
static sm86t_status training(void)
{
    static const int32_t tokens[ROWS + 1] = {1, 2, 3, 4, 5};
    STEP(open_unjudged());
    RETURN_IF_FAILED(compile_model(0));
    sm86t_graph *graph = held.model.graph;
    STEP(sm86t_graph_write(graph, held.model.tokens, tokens, ROWS * sizeof *tokens, NULL));
    STEP(sm86t_graph_write(graph, held.model.labels, tokens + 1, ROWS * sizeof *tokens, NULL));
    for (int step = 0; step < 2; step++)
        STEP(sm86t_graph_run(graph, SM86T_PHASE_ALL, NULL));
    return note_part(held.store, "table", SM86T_PART_VALUE, MODEL_CLASSES * MODEL_WIDTH);
}

/* Each call that records is made again on the same graph. */
static sm86t_status record_every_kind(sm86t_graph *graph, sm86t_value *x, sm86t_value *seed,
                                      sm86t_value *gradient)
{
    static const float constants[ELEMENTS] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    sm86t_tensor matrix = tensor_shaped(SM86T_F32, SHAPE(ROWS, WIDTH));
    sm86t_value pair[2];
    sm86t_value y;
    STEP(sm86t_graph_input(graph, x, &matrix));
    matrix.data = (void *)constants;
    pair[0] = *x;
    STEP(sm86t_graph_constant(graph, &pair[1], &matrix));
    STEP(sm86t_graph_op(graph, &y, 1, "product", pair, 2, NULL));
    STEP(sm86t_graph_op(graph, &pair[0], 1, "silu", &y, 1, NULL));
    STEP(sm86t_graph_op(graph, &y, 1, "add", pair, 2, NULL));
    STEP(sm86t_graph_slice(graph, &pair[1], y, 1, 2, WIDTH / 2));
    STEP(sm86t_graph_reshape(graph, &pair[0], pair[1], (int64_t[]){-1}, 1));
    STEP(sm86t_graph_random(graph, &pair[1]));
    STEP(sm86t_graph_op(graph, &y, 1, "dropout", pair, 2, ATTRIBUTES(.dropout = 0.25F)));
    STEP(sm86t_graph_keep(graph, y));
    STEP(sm86t_graph_seed(graph, seed, y));
    STEP(sm86t_graph_gradient(graph, gradient, *x));
    return SM86T_OK;
}

/* Views, a custom op, recomputation, and the caller's arena. */
static sm86t_status graphs(void)
{
    float values[ELEMENTS] = {0.5F, -1, 2, 3, -4, 5, 6, 7, 8};
    sm86t_value x = 0;
    sm86t_value seed = 0;
    sm86t_value gradient = 0;
    sm86t_graph_info info = SM86T_INIT(sm86t_graph_info);
    STEP(open_unjudged());
    STEP(sm86t_store_create(&held.store, held.device, NULL));
    STEP(sm86t_graph_create(&held.model.graph, held.store));
    sm86t_graph *graph = held.model.graph;
    RETURN_IF_FAILED(record_every_kind(graph, &x, &seed, &gradient));
    STEP(sm86t_graph_compile(graph, GRAPH_OPTIONS(SM86T_GRAPH_RECOMPUTE | SM86T_GRAPH_OWN_ARENA |
                                                  SM86T_GRAPH_NO_REPLAY)));
    STEP(sm86t_graph_describe(graph, &info));
    STEP(sm86t_device_allocate(held.device, &held.memory, info.arena_bytes));
    STEP(sm86t_graph_set_arena(graph, held.memory, info.arena_bytes));
    STEP(sm86t_graph_write(graph, x, values, sizeof values, NULL));
    STEP(sm86t_graph_write(graph, seed, values, sizeof values / 2, NULL));
    LAST_CHANCE(sm86t_graph_run(graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
    STEP(sm86t_graph_read(graph, gradient, values, sizeof values, NULL));
    failure_note_result(values, sizeof values);
    return SM86T_OK;
}

static sm86t_status build_plans(void)
{
    const char *const realizations[] = {"norm/1", "rms_norm", NULL};
    sm86t_build_plan_options options = {sizeof options, .model = "one",
                                        .realizations = realizations};
    sm86t_difference difference = SM86T_INIT(sm86t_difference);
    uint32_t count;
    STEP(sm86t_device_open(&held.device, this_scenario->device,
                           &(sm86t_device_options){sizeof(sm86t_device_options), 1}));
    RETURN_IF_FAILED(compile_model(0));
    STEP(sm86t_build_plan_create(&held.build_plan, held.model.graph, &options));
    STEP(sm86t_build_plan_save(held.build_plan, path));
    STEP(sm86t_build_plan_load(&held.loaded_plan, path));
    options.model = "another";
    STEP(sm86t_build_plan_check(held.loaded_plan, held.model.graph, &options, &count));
    STEP(sm86t_build_plan_difference(held.loaded_plan, 0, &difference));
    failure_note_result(&count, sizeof count);
    failure_note_result(difference.path, strlen(difference.path));
    return SM86T_OK;
}

static sm86t_status ledgers(void)
{
    STEP(sm86t_ledger_create(&held.ledger, evidence));
    for (uint32_t index = 0; index < sm86t_ledger_count(held.ledger); index++) {
        sm86t_obligation obligation = SM86T_INIT(sm86t_obligation);
        STEP(sm86t_ledger_at(held.ledger, index, &obligation));
        failure_note_result(&obligation.readiness, sizeof obligation.readiness);
    }
    return SM86T_OK;
}

/* A trial reports a fault of the device in its outcome, which is the same as a status here. */
static sm86t_status run_trial(uint32_t entry, sm86t_trial *trial)
{
    RETURN_IF_FAILED(sm86t_trial_run(held.device, entry, SM86T_BACKEND_SM86, trial));
    if (trial->outcome == SM86T_OUTCOME_PASSED)
        return SM86T_OK;
    return sm86t_set_last_error(SM86T_ERROR_DEVICE, trial->message);
}

static sm86t_status trials(void)
{
    sm86t_trial trial = SM86T_INIT(sm86t_trial);
    const char *contract = "";
    uint32_t entry = 0;
    for (; strcmp(contract, "relu") != 0; entry++)
        STEP(sm86t_catalogue_contract(entry, &contract));
    STEP(open_unjudged());
    STEP(run_trial(entry - 1, &trial));
    failure_note_result(trial.images, sizeof trial.images);
    return SM86T_OK;
}

/* Leaks of each kind, to show that the scenarios' checks can fail. */

static struct {
    void *block;
    CUstream stream;
    CUevent event;
    CUgraph graph;
    CUmodule module;
    CUdeviceptr memory;
} leaked;
static int leak_number;

static sm86t_status leak_one(void)
{
    CUcontext context;
    sm86t_image_result image = SM86T_INIT(sm86t_image_result);
    sm86t_tensor x = tensor_shaped(SM86T_F32, SHAPE(ELEMENTS));
    sm86t_op op = op_of("relu", &TENSORS(&x), NULL, NULL);
    STEP(sm86t_plan_create(&held.plan, &op, NULL, NULL));
    STEP(sm86t_plan_image(held.plan, 0, &image));
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxPushCurrent_v2(context);
    cuStreamCreate(&leaked.stream, CU_STREAM_NON_BLOCKING);
    cuEventCreate(&leaked.event, 0);
    cuModuleLoadData(&leaked.module, image.bytes);
    cuMemAlloc_v2(&leaked.memory, 1);
    cuStreamBeginCapture_v2(leaked.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    cuStreamEndCapture(leaked.stream, &leaked.graph);
    free(leaked.block);
    leaked.block = leak_number == 0 ? malloc(1) : NULL;
    int number = 0;
    (void)(++number == leak_number || cuStreamDestroy_v2(leaked.stream));
    (void)(++number == leak_number || cuEventDestroy_v2(leaked.event));
    (void)(++number == leak_number || cuModuleUnload(leaked.module));
    (void)(++number == leak_number || cuMemFree_v2(leaked.memory));
    (void)(++number == leak_number || cuGraphDestroy(leaked.graph));
    (void)(++number == leak_number || cuCtxPopCurrent_v2(&context));
    (void)(++number == leak_number || cuDevicePrimaryCtxRelease_v2(0));
    return SM86T_OK;
}

static void each_kind_of_leak_is_noticed(void **state)
{
    (void)state;
    static const char *const words[] = {"bytes leaked", "still holds",  "still holds",
                                        "still holds",  "still holds",  "still holds",
                                        "left current", "was retained", NULL};
    static const struct scenario scenario = {.live = leak_one, .release = release};
    for (leak_number = 0; words[leak_number]; leak_number++)
        assert_non_null(strstr(failure_fault_of(&scenario), words[leak_number]));
    assert_string_equal(failure_fault_of(&scenario), "");
}

#define ON_BOTH(live, on_cpu, on_emu)                                                              \
    SCENARIO(live, "cpu", HOST_ALLOCATIONS, on_cpu),                                               \
        SCENARIO(live, "emu", HOST_ALLOCATIONS, on_emu),                                           \
        SCENARIO(live, "emu", DRIVER_CALLS, on_emu)

int main(void)
{
    static const char trials_made[] =
        "format: sm86train-evidence\nformat_version: 1\ncard: another\ntrials:\n"
        "- {contract: relu, images: '', work: 1, results: [{backend: ptx, outcome: failed}]}\n";
    static const struct scenario scenarios[] = {
        ON_BOTH(devices, 100, 2),
        ON_BOTH(plans, 100, 5),
        ON_BOTH(calls, 100, 5),
        ON_BOTH(stores, 100, 5),
        ON_BOTH(shards, 100, 5),
        ON_BOTH(training, 100, 5),
        ON_BOTH(graphs, 100, 5),
        SCENARIO(training, "emu", EMULATOR_ALLOCATIONS, 5),
        SCENARIO(images, "no device", HOST_ALLOCATIONS, 5),
        SCENARIO(build_plans, "cpu", HOST_ALLOCATIONS, 2),
        SCENARIO(build_plans, "emu", HOST_ALLOCATIONS, 0),
        SCENARIO(ledgers, "no device", HOST_ALLOCATIONS, 0),
        SCENARIO(trials, "emu", HOST_ALLOCATIONS, 2),
        SCENARIO(trials, "emu", DRIVER_CALLS, 2),
    };
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_kind_of_leak_is_noticed)};
    snprintf(path, sizeof path, "%s/saved", scratch_folder());
    snprintf(evidence, sizeof evidence, "%s/evidence.yaml", scratch_folder());
    write_whole_file(evidence, trials_made, strlen(trials_made));
    if (sm86t_custom_register(&PRODUCT) != SM86T_OK)
        return EXIT_FAILURE;
    return cmocka_run_group_tests(tests, NULL, NULL) + run_scenarios(scenarios, LENGTH(scenarios));
}
