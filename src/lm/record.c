/* Records a model's forward pass into a graph. B is the batch, T the length, C the width, H the
 * heads and D the size of one. */
#include "abi.h"
#include "model.h"

#include <stdlib.h>

/* After a failure nothing more is recorded, so the model reads as its formulas do. */
struct recorder {
    sm86t_graph *graph;
    const sm86t_lm_model *model;
    sm86t_status status;
    int64_t batch;
    int64_t length;
    int64_t layer;
    sm86t_value rope_table;
};

static sm86t_value apply(struct recorder *r, const char *contract,
                         const sm86t_attributes *attributes, const sm86t_value *inputs,
                         uint32_t count)
{
    sm86t_value y = 0;
    if (r->status == SM86T_OK)
        r->status = sm86t_graph_op(r->graph, &y, 1, contract, inputs, count, attributes);
    return y;
}

#define APPLY(r, contract, attributes, ...)                                                        \
    apply(r, contract, attributes, (sm86t_value[]){__VA_ARGS__},                                   \
          COUNT_OF(((sm86t_value[]){__VA_ARGS__})))

/* None, if the model has no weight of this kind. */
static sm86t_value weight(struct recorder *r, enum lm_weight_kind kind)
{
    struct lm_weight described;
    sm86t_value value = 0;
    if (r->status == SM86T_OK && lm_weight_describe(&described, r->model, kind, r->layer))
        r->status = sm86t_graph_parameter(r->graph, &value, described.name);
    return value;
}

/* [B, T, ...] -> [B, T, heads, D], or with no heads [B, T, C]. */
static sm86t_value view_as_heads(struct recorder *r, sm86t_value x, int64_t heads)
{
    const int64_t shape[] = {r->batch, r->length, heads ? heads : -1, -1};
    sm86t_value y = 0;
    if (r->status == SM86T_OK)
        r->status = sm86t_graph_reshape(r->graph, &y, x, shape, heads ? 4 : 3);
    return y;
}

static sm86t_value norm(struct recorder *r, sm86t_value x, enum lm_weight_kind kind)
{
    sm86t_attributes attributes = {sizeof attributes, .epsilon = (float)r->model->epsilon};
    return APPLY(r, "rms_norm", &attributes, x, weight(r, kind));
}

static sm86t_value project(struct recorder *r, sm86t_value x, enum lm_weight_kind kind)
{
    return APPLY(r, "matmul_nt", NULL, x, weight(r, kind));
}

static sm86t_value project_heads(struct recorder *r, sm86t_value x, enum lm_weight_kind kind,
                                 enum lm_weight_kind bias_kind, int64_t heads)
{
    sm86t_value bias = weight(r, bias_kind);
    sm86t_value y = bias ? APPLY(r, "linear", NULL, x, weight(r, kind), bias) : project(r, x, kind);
    return view_as_heads(r, y, heads);
}

static sm86t_value attention(struct recorder *r, sm86t_value x)
{
    sm86t_attributes causal = {sizeof causal, .causal = SM86T_CAUSAL_END};
    sm86t_value q = project_heads(r, x, LM_Q, LM_Q_BIAS, r->model->heads);
    sm86t_value k = project_heads(r, x, LM_K, LM_K_BIAS, r->model->kv_heads);
    sm86t_value v = project_heads(r, x, LM_V, LM_V_BIAS, r->model->kv_heads);
    q = APPLY(r, "rope", NULL, q, r->rope_table);
    k = APPLY(r, "rope", NULL, k, r->rope_table);
    sm86t_value y = APPLY(r, "sdpa", &causal, q, k, v);
    return project(r, view_as_heads(r, y, 0), LM_ATTENTION_OUTPUT);
}

static sm86t_value feed_forward(struct recorder *r, sm86t_value x)
{
    sm86t_value gate = project(r, x, LM_GATE);
    sm86t_value up = project(r, x, LM_UP);
    return project(r, APPLY(r, "swiglu", NULL, gate, up), LM_DOWN);
}

static sm86t_value forward(struct recorder *r, sm86t_value ids)
{
    sm86t_value x = APPLY(r, "embedding", NULL, weight(r, LM_EMBEDDING), ids);
    for (r->layer = 0; r->layer < r->model->layers; r->layer++) {
        x = APPLY(r, "add", NULL, x, attention(r, norm(r, x, LM_ATTENTION_NORM)));
        x = APPLY(r, "add", NULL, x, feed_forward(r, norm(r, x, LM_FFN_NORM)));
    }
    x = norm(r, x, LM_FINAL_NORM);
    return project(r, x, lm_model_has(r->model, LM_OWN_HEAD) ? LM_HEAD : LM_EMBEDDING);
}

static sm86t_status record_rope_table(struct recorder *r)
{
    int64_t head_size = r->model->head_size;
    sm86t_tensor table = {sizeof table, SM86T_F32, .rank = 2, .shape = {r->length, head_size}};
    table.data = calloc(r->length, head_size * sizeof(float));
    if (!table.data)
        return lm_out_of_memory();
    sm86t_status status = sm86t_rope_table(table.data, r->length, head_size, r->model->rope_theta);
    if (status == SM86T_OK)
        status = sm86t_graph_constant(r->graph, &r->rope_table, &table);
    free(table.data);
    return status;
}

sm86t_status sm86t_lm_record(sm86t_graph *graph, sm86t_value *logits, const sm86t_lm_model *model,
                             sm86t_value ids)
{
    LM_REQUIRE(logits, "logits is NULL");
    sm86t_lm_model ours;
    LM_TRY(lm_model_read(&ours, model));
    sm86t_tensor view = SM86T_INIT(sm86t_tensor);
    LM_TRY(sm86t_graph_view(graph, ids, &view));
    LM_REQUIRE(view.rank == 2 && view.shape[0] > 0 && view.shape[1] > 0,
               "a model's ids must be [batch, length], and not empty");

    struct recorder recorder = {graph, &ours, .batch = view.shape[0], .length = view.shape[1]};
    recorder.status = record_rope_table(&recorder);
    sm86t_value result = forward(&recorder, ids);
    if (recorder.status == SM86T_OK)
        *logits = result;
    return recorder.status;
}
