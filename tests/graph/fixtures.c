/* What the tests of stores and graphs share. */
#include "graph/fixtures.h"

sm86t_store *store_new(uint64_t seed)
{
    sm86t_store *store;
    sm86t_store_options options = {sizeof options, .seed = seed};
    assert_ok(sm86t_store_create(&store, this_device->handle, &options));
    return store;
}

static int64_t elements_of(const sm86t_store *store, const char *name)
{
    sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
    assert_ok(sm86t_store_find(store, name, &parameter));
    int64_t count = 1;
    for (uint32_t axis = 0; axis < parameter.rank; axis++)
        count *= parameter.shape[axis];
    assert_true(count <= MOST_READ);
    return count;
}

int64_t store_read(sm86t_store *store, const char *name, sm86t_store_part part, float *values)
{
    int64_t count = elements_of(store, name);
    assert_ok(sm86t_store_read(store, name, part, values, (uint64_t)count, NULL));
    return count;
}

void store_write(sm86t_store *store, const char *name, sm86t_store_part part, struct values values)
{
    float floats[MOST_READ];
    int64_t count = elements_of(store, name);
    for (int64_t i = 0; i < count; i++)
        floats[i] = (float)values.list[i % values.count];
    assert_ok(sm86t_store_write(store, name, part, floats, (uint64_t)count, NULL));
}

sm86t_store_report store_report(sm86t_store *store)
{
    sm86t_store_report report = SM86T_INIT(sm86t_store_report);
    assert_ok(sm86t_store_observe(store, &report, NULL));
    return report;
}

uint64_t store_digest(sm86t_store *store)
{
    static const sm86t_store_part parts[] = {SM86T_PART_VALUE, SM86T_PART_FIRST_MOMENT,
                                             SM86T_PART_SECOND_MOMENT};
    uint64_t digest = (uint64_t)store_report(store).steps;
    for (uint32_t index = 0; index < sm86t_store_count(store); index++) {
        sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
        assert_ok(sm86t_store_at(store, index, &parameter));
        for (int part = 0; part < (parameter.flags & SM86T_PARAMETER_FROZEN ? 1 : LENGTH(parts));
             part++) {
            union {
                float values[MOST_READ];
                uint32_t bits[MOST_READ];
            } read;
            int64_t count = store_read(store, parameter.name, parts[part], read.values);
            for (int64_t i = 0; i < count; i++)
                digest = random_bits(&digest) ^ read.bits[i];
        }
    }
    return digest;
}

void check_part(sm86t_store *store, const char *name, sm86t_store_part part, struct values wanted,
                double tolerance, const char *file, int line)
{
    float got[MOST_READ];
    int64_t count = store_read(store, name, part, got);
    for (int64_t i = 0; i < count; i++)
        check_near(got[i], wanted.list[i % wanted.count], tolerance, name, i, file, line);
}

sm86t_graph *graph_new(sm86t_store *store)
{
    sm86t_graph *graph;
    assert_ok(sm86t_graph_create(&graph, store));
    return graph;
}

sm86t_graph *lone_graph(void)
{
    sm86t_store *store = store_new(0);
    sm86t_graph *graph = graph_new(store);
    sm86t_store_free(store);
    return graph;
}

sm86t_value input_of(sm86t_graph *graph, sm86t_dtype dtype, struct shape shape)
{
    sm86t_value value;
    sm86t_tensor description = tensor_shaped(dtype, shape);
    assert_ok(sm86t_graph_input(graph, &value, &description));
    return value;
}

sm86t_value parameter_of(sm86t_graph *graph, const char *name)
{
    sm86t_value value;
    assert_ok(sm86t_graph_parameter(graph, &value, name));
    return value;
}

sm86t_value apply(sm86t_graph *graph, const char *contract, const sm86t_value *inputs,
                  uint32_t count)
{
    sm86t_value value;
    assert_ok(sm86t_graph_op(graph, &value, 1, contract, inputs, count, NULL));
    return value;
}

const sm86t_tensor *view_of(const sm86t_graph *graph, sm86t_value value)
{
    static sm86t_tensor view = SM86T_INIT(sm86t_tensor);
    assert_ok(sm86t_graph_view(graph, value, &view));
    return &view;
}

sm86t_status model_add_parameters(sm86t_store *store, sm86t_dtype dtype)
{
    const sm86t_parameter *parameters[] = {
        PARAMETER(dtype, "table", 2, 0, {MODEL_CLASSES, MODEL_WIDTH}, 0, 0.5F),
        PARAMETER(dtype, "gain", 1, SM86T_PARAMETER_NO_DECAY, {MODEL_WIDTH}, 1),
        PARAMETER(dtype, "mixer", 2, SM86T_PARAMETER_FROZEN, {MODEL_WIDTH, MODEL_WIDTH}, 0, 0.5F),
        PARAMETER(.name = "head", .tied_to = "table"),
    };
    for (int i = (int)sm86t_store_count(store); i < LENGTH(parameters); i++)
        RETURN_IF_FAILED(sm86t_store_add(store, parameters[i]));
    return SM86T_OK;
}

sm86t_status model_set_optimizer(sm86t_store *store)
{
    RETURN_IF_FAILED(
        sm86t_store_set_optimizer(store, OPTIMIZER(.weight_decay = 0.01F, .max_norm = 1)));
    return sm86t_store_set_rate(store, 0.05F, NULL);
}

static sm86t_status add_layer(sm86t_graph *graph, sm86t_value *x, const char *contract,
                              const char *weight)
{
    sm86t_value inputs[] = {*x, 0};
    RETURN_IF_FAILED(sm86t_graph_parameter(graph, &inputs[1], weight));
    return sm86t_graph_op(graph, x, 1, contract, inputs, LENGTH(inputs), NULL);
}

sm86t_status model_record(struct model *model, sm86t_store *store, int64_t rows)
{
    *model = (struct model){0};
    RETURN_IF_FAILED(sm86t_graph_create(&model->graph, store));
    sm86t_graph *graph = model->graph;
    sm86t_tensor ids = tensor_shaped(SM86T_I32, SHAPE(rows));
    sm86t_value x;
    sm86t_value loss[2];
    RETURN_IF_FAILED(sm86t_graph_input(graph, &model->tokens, &ids));
    RETURN_IF_FAILED(sm86t_graph_input(graph, &model->labels, &ids));
    RETURN_IF_FAILED(sm86t_graph_parameter(graph, &x, "table"));
    RETURN_IF_FAILED(
        sm86t_graph_op(graph, &x, 1, "embedding", (sm86t_value[]){x, model->tokens}, 2, NULL));
    RETURN_IF_FAILED(add_layer(graph, &x, "rms_norm", "gain"));
    RETURN_IF_FAILED(add_layer(graph, &x, "matmul_nt", "mixer"));
    RETURN_IF_FAILED(add_layer(graph, &x, "matmul_nt", "head"));
    RETURN_IF_FAILED(sm86t_graph_op(graph, loss, 2, "cross_entropy",
                                    (sm86t_value[]){x, model->labels}, 2, NULL));
    model->loss = loss[0];
    return sm86t_graph_loss(graph, loss[0], loss[1]);
}

struct model model_new(sm86t_store *store, int64_t rows, uint32_t flags)
{
    struct model model;
    assert_ok(model_record(&model, store, rows));
    assert_ok(sm86t_graph_compile(model.graph, GRAPH_OPTIONS(flags)));
    return model;
}

void model_run(const struct model *model, struct values tokens, struct values labels,
               sm86t_phase phases)
{
    tensor_write(view_of(model->graph, model->tokens), tokens);
    tensor_write(view_of(model->graph, model->labels), labels);
    assert_ok(sm86t_graph_run(model->graph, phases, NULL));
}

void model_train(sm86t_store *store, int first, int end)
{
    enum {
        ROWS = 8
    };
    struct model model = model_new(store, ROWS, 0);
    assert_ok(model_set_optimizer(store));
    for (int step = first; step < end; step++) {
        double tokens[ROWS + 1];
        for (int i = 0; i <= ROWS; i++)
            tokens[i] = (step * ROWS + i) % MODEL_CLASSES;
        model_run(&model, (struct values){ROWS, tokens}, (struct values){ROWS, tokens + 1},
                  SM86T_PHASE_ALL);
    }
    assert_ok(sm86t_device_synchronize(this_device->handle, NULL));
    sm86t_graph_free(model.graph);
}
