/* Structs from older and newer headers, through the shared library. */
#include "graph/fixtures.h"

#include <sm86train/lm.h>
#include <sm86train/lm_run.h>

#include <string.h>

enum {
    ROOM = 1024,
    UNTOUCHED = 0xa5
};

static sm86t_plan *plan;
static sm86t_store *store;
static struct model model;

/* Each call that fills a struct, with all its other arguments fixed. */
#define FILLERS(X)                                                                                 \
    X(sm86t_role, sm86t_role_at(0, out))                                                           \
    X(sm86t_device_info, sm86t_device_describe(this_device->handle, out))                          \
    X(sm86t_plan_info, sm86t_plan_describe(plan, out))                                             \
    X(sm86t_tensor, sm86t_plan_output(plan, 0, out))                                               \
    X(sm86t_step, sm86t_plan_step(plan, 0, out))                                                   \
    X(sm86t_declined, sm86t_plan_declined(plan, 0, out))                                           \
    X(sm86t_plan_result, sm86t_plan_manifest(plan, 0, out))                                        \
    X(sm86t_image_result, sm86t_plan_image(plan, 0, out))                                          \
    X(sm86t_parameter, sm86t_store_find(store, "head", out))                                       \
    X(sm86t_store_report, sm86t_store_observe(store, out, NULL))                                   \
    X(sm86t_store_info, sm86t_store_describe(store, out))                                          \
    X(sm86t_graph_info, sm86t_graph_describe(model.graph, out))                                    \
    X(sm86t_fusion, sm86t_graph_fusion(model.graph, 0, out))

#define DEFINE(type, call)                                                                         \
    static sm86t_status fill_##type(void *out)                                                     \
    {                                                                                              \
        return call;                                                                               \
    }
FILLERS(DEFINE)

union block {
    uint32_t size;
    uint64_t alignment;
    uint8_t bytes[ROOM];
};

static void check_filler(sm86t_status (*fill)(void *), uint32_t true_size)
{
    for (uint32_t size = sizeof size; size <= true_size + 16; size += sizeof size) {
        union block block;
        memset(&block, UNTOUCHED, sizeof block);
        block.size = size;
        assert_ok(fill(&block));
        assert_int_equal(block.size, size);
        for (uint32_t at = size < true_size ? size : true_size; at < ROOM; at++)
            assert_int_equal(block.bytes[at], at < size ? 0 : UNTOUCHED);
    }
    assert_refused(fill(&(union block){0}), SM86T_ERROR_INVALID, "SM86T_INIT");
    assert_refused(fill(NULL), SM86T_ERROR_INVALID, "NULL");
}

static void a_struct_is_filled_to_its_size_and_no_further(void **state)
{
    (void)state;
    assert_ok(sm86t_catalogue_plan(&plan, 0));
    store = store_new(0);
    assert_ok(model_add_parameters(store, SM86T_F32));
    model = model_new(store, 2, 0);
#define CHECK(type, call) check_filler(fill_##type, sizeof(type));
    FILLERS(CHECK)
    sm86t_graph_free(model.graph);
    sm86t_store_free(store);
    sm86t_plan_free(plan);
}

/* As an older or newer header would lay it out. What follows it is not its own, and is garbage. */
static void *resized(const void *source, uint32_t size)
{
    static union block blocks[4];
    static int next;
    union block *block = &blocks[next++ % LENGTH(blocks)];
    uint32_t old_size = *(const uint32_t *)source;
    memset(block, UNTOUCHED, sizeof *block);
    memset(block, 0, size);
    memcpy(block, source, size < old_size ? size : old_size);
    block->size = size;
    return block;
}

static void *with_unknown_field(const void *source)
{
    uint32_t size = *(const uint32_t *)source;
    uint8_t *bytes = resized(source, size + 8);
    bytes[size + 7] = 1;
    return bytes;
}

#define OLDER(value, type, first_missing) resized(value, offsetof(type, first_missing))
#define NEWER(value) resized(value, sizeof *(value) + 8)

static void older_and_newer_structs_are_read(void **state)
{
    (void)state;
    sm86t_tensor *x = f32(SHAPE(2), VALUES(1, -1));
    sm86t_tensor *y = f32(SHAPE(2), UNWRITTEN);
    const sm86t_attributes *attributes = ATTRIBUTES(.epsilon = 3);
    sm86t_device *device = this_device->handle;
    assert_ok(sm86t_rms_norm(device, OLDER(y, sm86t_tensor, strides), NEWER(x), x,
                             OLDER(attributes, sm86t_attributes, gelu_form), NULL));
    assert_holds(y, VALUES(0.5), 1e-6);
    assert_ok(sm86t_rms_norm(device, y, x, x, OLDER(attributes, sm86t_attributes, epsilon), NULL));
    assert_holds(y, VALUES(1), 1e-5);

    sm86t_op op = op_of("relu", &(struct tensors){1, {x}}, &(struct tensors){1, {y}}, NULL);
    assert_ok(sm86t_call(device, OLDER(&op, sm86t_op, attributes), NULL));
    assert_ok(sm86t_call(device, NEWER(&op), NULL));
    assert_holds(y, VALUES(1, 0), 0);
    assert_ok(sm86t_plan_create(
        &plan, &op, OLDER(this_device->target, sm86t_target, compute_capability), NULL));
    sm86t_plan_free(plan);

    sm86t_store_options options = SM86T_INIT(sm86t_store_options);
    assert_ok(sm86t_store_create(&store, device, OLDER(&options, sm86t_store_options, allocator)));
    assert_ok(sm86t_store_add(store, OLDER(PARAMETER(.name = "w", .initial_mean = 7),
                                           sm86t_parameter, initial_deviation)));
    assert_ok(sm86t_store_set_optimizer(store, OLDER(OPTIMIZER(0), sm86t_optimizer, beta2)));
    assert_part(store, "w", VALUE, VALUES(7), 0);
    sm86t_graph *graph = graph_new(store);
    assert_ok(sm86t_graph_compile(graph, OLDER(GRAPH_OPTIONS(0), sm86t_graph_options, policy)));
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

#define assert_too_new(call) assert_refused(call, SM86T_ERROR_UNSUPPORTED, "newer library")

static void a_field_from_the_future_is_never_ignored(void **state)
{
    (void)state;
    sm86t_tensor *x = f32(SHAPE(2), VALUES(1));
    sm86t_device *device = this_device->handle;
    sm86t_device *opened;
    sm86t_value value;
    sm86t_op op = op_of("relu", &(struct tensors){1, {x}}, &(struct tensors){1, {x}}, NULL);
    assert_too_new(sm86t_device_open(
        &opened, "cpu",
        with_unknown_field(&(sm86t_device_options)SM86T_INIT(sm86t_device_options))));
    assert_too_new(sm86t_relu(device, x, with_unknown_field(x), NULL));
    assert_too_new(sm86t_relu(device, with_unknown_field(x), x, NULL));
    assert_too_new(sm86t_gelu(device, x, x, with_unknown_field(ATTRIBUTES(0)), NULL));
    assert_too_new(sm86t_call(device, with_unknown_field(&op), NULL));
    assert_too_new(sm86t_plan_create(&plan, &op, with_unknown_field(this_device->target), NULL));
    op.policy = with_unknown_field(&(sm86t_policy)SM86T_INIT(sm86t_policy));
    assert_too_new(sm86t_call(device, &op, NULL));

    assert_too_new(sm86t_store_create(
        &store, device, with_unknown_field(&(sm86t_store_options)SM86T_INIT(sm86t_store_options))));
    store = store_new(0);
    sm86t_graph *graph = graph_new(store);
    assert_too_new(sm86t_store_add(store, with_unknown_field(PARAMETER(.name = "w"))));
    assert_too_new(sm86t_store_set_optimizer(store, with_unknown_field(OPTIMIZER(0))));
    assert_too_new(sm86t_graph_input(graph, &value, with_unknown_field(x)));
    assert_too_new(sm86t_graph_compile(graph, with_unknown_field(GRAPH_OPTIONS(0))));
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

static void neither_is_a_flag_or_a_reserved_field(void **state)
{
    (void)state;
    sm86t_device *device = this_device->handle;
    sm86t_tensor *x = f32(SHAPE(2), VALUES(1));
    sm86t_tensor flagged = *x;
    flagged.flags |= 1U << 31;
    assert_too_new(sm86t_relu(device, x, &flagged, NULL));
    sm86t_op op = op_of("relu", &(struct tensors){1, {x}}, &(struct tensors){1, {x}}, NULL);
    sm86t_target target = {sizeof target, .reserved = 1};
    assert_too_new(sm86t_plan_create(&plan, &op, &target, NULL));
    sm86t_policy policy = {sizeof policy, .allowed = 1ULL << 63};
    op.policy = &policy;
    assert_too_new(sm86t_call(device, &op, NULL));

    sm86t_allocator allocator = {sizeof allocator, .reserved = 1};
    sm86t_store_options options = {sizeof options, .allocator = &allocator};
    assert_too_new(sm86t_store_create(&store, device, &options));
    options = (sm86t_store_options){sizeof options, .reserved = 1};
    assert_too_new(sm86t_store_create(&store, device, &options));
    store = store_new(0);
    assert_too_new(sm86t_store_add(store, PARAMETER(.name = "w", .reserved = 1)));
    assert_too_new(sm86t_store_add(store, PARAMETER(.name = "w", .flags = 1U << 31)));

    sm86t_graph *graph = graph_new(store);
    sm86t_graph_options graph_options = {sizeof graph_options, .flags = 1U << 31};
    assert_too_new(sm86t_graph_compile(graph, &graph_options));
    assert_ok(sm86t_graph_compile(graph, NULL));
    sm86t_build_plan *build_plan;
    sm86t_build_plan_options words = {sizeof words, .reserved = 1};
    assert_too_new(sm86t_build_plan_create(&build_plan, graph, &words));
    sm86t_graph_free(graph);
    sm86t_store_free(store);
}

static void nor_is_an_enumerator(void **state)
{
    (void)state;
    sm86t_device *device = this_device->handle;
    sm86t_tensor *x = f32(SHAPE(1, 1, 1, 2), VALUES(1));
    sm86t_op op = op_of("relu", &(struct tensors){1, {x}}, &(struct tensors){1, {x}}, NULL);
    assert_too_new(
        sm86t_plan_create(&plan, &op, &(sm86t_target){sizeof(sm86t_target), 1U << 6}, NULL));
    assert_refused(sm86t_gelu(device, x, x, ATTRIBUTES(.gelu_form = 9), NULL),
                   SM86T_ERROR_UNSUPPORTED, "gelu_form");
    op = op_of("sdpa", &TENSORS(x, x, x), NULL, ATTRIBUTES(.dropout = 0.5F));
    assert_refused(sm86t_plan_create(&plan, &op, NULL, NULL), SM86T_ERROR_UNSUPPORTED,
                   "dropout within attention");
}

/* So that the caller may free it whatever happened. */
#define assert_left_null(type, call)                                                               \
    do {                                                                                           \
        __typeof__(type) *out = (void *)&plan;                                                     \
        assert_int_not_equal(call, SM86T_OK);                                                      \
        assert_null(out);                                                                          \
    } while (0)

static void a_handle_that_was_not_made_is_null(void **state)
{
    (void)state;
    assert_left_null(sm86t_verdict, sm86t_verdict_create(&out, "none", NULL));
    assert_left_null(sm86t_device, sm86t_device_open(&out, "none", NULL));
    assert_left_null(void, sm86t_device_allocate(NULL, &out, 1));
    assert_left_null(sm86t_plan, sm86t_plan_create(&out, NULL, NULL, NULL));
    assert_left_null(sm86t_plan, sm86t_catalogue_plan(&out, UINT32_MAX));
    assert_left_null(sm86t_store, sm86t_store_create(&out, NULL, NULL));
    assert_left_null(sm86t_graph, sm86t_graph_create(&out, NULL));
    assert_left_null(sm86t_build_plan, sm86t_build_plan_create(&out, NULL, NULL));
    assert_left_null(sm86t_build_plan, sm86t_build_plan_load(&out, NULL));
    assert_left_null(sm86t_ledger, sm86t_ledger_create(&out, "Makefile"));
    assert_left_null(sm86t_lm_tokenizer, sm86t_lm_tokenizer_of_characters(&out, NULL, 0));
    assert_left_null(sm86t_lm_tokenizer, sm86t_lm_tokenizer_load(&out, NULL));
    assert_left_null(sm86t_lm_tokenizer, sm86t_lm_load_gguf(NULL, NULL, &out, NULL, NULL));
    assert_left_null(sm86t_lm_data, sm86t_lm_data_open(&out, NULL));
    assert_left_null(sm86t_lm_generator, sm86t_lm_generator_open(&out, NULL, NULL, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_struct_is_filled_to_its_size_and_no_further),
        cmocka_unit_test(older_and_newer_structs_are_read),
        cmocka_unit_test(a_field_from_the_future_is_never_ignored),
        cmocka_unit_test(neither_is_a_flag_or_a_reserved_field),
        cmocka_unit_test(nor_is_an_enumerator),
        cmocka_unit_test(a_handle_that_was_not_made_is_null),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
