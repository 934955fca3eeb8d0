/* Records a model's forward pass into a graph. B is the batch, T the length, C the width, H the
 * heads and D the size of one. */
#include "record.h"

#include "abi.h"

#include <math.h>
#include <stdlib.h>

/* After a failure nothing more is recorded, so the model reads as its formulas do. */
struct recorder {
    sm86t_graph *graph;
    const struct lm_pass *pass;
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

static sm86t_value parameter(struct recorder *r, struct lm_weight described)
{
    sm86t_value value = 0;
    if (r->status == SM86T_OK)
        r->status = sm86t_graph_parameter(r->graph, &value, described.name);
    return value;
}

/* None, if the model has no weight of this kind. */
static sm86t_value weight(struct recorder *r, enum lm_weight_kind kind)
{
    struct lm_weight described;
    return lm_weight_describe(&described, r->model, kind, r->layer) ? parameter(r, described) : 0;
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

/* alpha / rank * B A x, scaled where it is narrowest. */
static sm86t_value adapt(struct recorder *r, sm86t_value x, enum lm_weight_kind kind)
{
    const struct lm_lora *lora = &r->pass->lora;
    struct lm_weight frozen;
    lm_weight_describe(&frozen, r->model, kind, r->layer);
    sm86t_attributes scale = {sizeof scale, .scale = lm_lora_scale(lora)};
    x = APPLY(r, "matmul_nt", NULL, x, parameter(r, lm_lora_weight(lora, &frozen, LM_LORA_A)));
    if (scale.scale != 1)
        x = APPLY(r, "scale", &scale, x);
    return APPLY(r, "matmul_nt", NULL, x, parameter(r, lm_lora_weight(lora, &frozen, LM_LORA_B)));
}

/* `bias` may be none. */
static sm86t_value project(struct recorder *r, sm86t_value x, enum lm_weight_kind kind,
                           sm86t_value bias)
{
    sm86t_value y = bias ? APPLY(r, "linear", NULL, x, weight(r, kind), bias)
                         : APPLY(r, "matmul_nt", NULL, x, weight(r, kind));
    return lm_lora_adapts(&r->pass->lora, kind) ? APPLY(r, "add", NULL, y, adapt(r, x, kind)) : y;
}

static sm86t_value project_heads(struct recorder *r, sm86t_value x, enum lm_weight_kind kind,
                                 enum lm_weight_kind bias_kind, int64_t heads)
{
    return view_as_heads(r, project(r, x, kind, weight(r, bias_kind)), heads);
}

/* The keys or values of every token that may be seen. */
static sm86t_value after_past(struct recorder *r, sm86t_value fresh, int kind)
{
    if (!r->pass->cache)
        return fresh;
    struct lm_cached *cached = &r->pass->cache[r->layer][kind];
    sm86t_attributes along_tokens = {sizeof along_tokens, .axes = SM86T_AXIS(1)};
    cached->fresh = fresh;
    return APPLY(r, "concat", &along_tokens, cached->past, fresh);
}

static sm86t_value attention(struct recorder *r, sm86t_value x)
{
    const struct lm_pass *pass = r->pass;
    sm86t_attributes causal = {sizeof causal, .causal = SM86T_CAUSAL_END};
    sm86t_value q = project_heads(r, x, LM_Q, LM_Q_BIAS, r->model->heads);
    sm86t_value k = project_heads(r, x, LM_K, LM_K_BIAS, r->model->kv_heads);
    sm86t_value v = project_heads(r, x, LM_V, LM_V_BIAS, r->model->kv_heads);
    if (lm_model_has(r->model, LM_QK_NORM)) {
        q = norm(r, q, LM_Q_NORM);
        k = norm(r, k, LM_K_NORM);
    }
    q = APPLY(r, "rope", NULL, q, r->rope_table, pass->positions);
    k = APPLY(r, "rope", NULL, k, r->rope_table, pass->positions);
    k = after_past(r, k, LM_KEYS);
    v = after_past(r, v, LM_VALUES);
    sm86t_value y = APPLY(r, "sdpa", &causal, q, k, v, pass->mask, pass->documents);
    return project(r, view_as_heads(r, y, 0), LM_ATTENTION_OUTPUT, 0);
}

static sm86t_value feed_forward(struct recorder *r, sm86t_value x)
{
    sm86t_value gate = project(r, x, LM_GATE, 0);
    sm86t_value up = project(r, x, LM_UP, 0);
    return project(r, APPLY(r, "swiglu", NULL, gate, up), LM_DOWN, 0);
}

static sm86t_value forward(struct recorder *r)
{
    const int32_t *padding = r->pass->padding_token;
    sm86t_attributes lookup = {sizeof lookup, .has_ignore_label = padding != NULL,
                               .ignore_label = padding ? *padding : 0};
    sm86t_value x = APPLY(r, "embedding", &lookup, weight(r, LM_EMBEDDING), r->pass->ids);
    for (r->layer = 0; r->layer < r->model->layers; r->layer++) {
        x = APPLY(r, "add", NULL, x, attention(r, norm(r, x, LM_ATTENTION_NORM)));
        x = APPLY(r, "add", NULL, x, feed_forward(r, norm(r, x, LM_FFN_NORM)));
    }
    x = norm(r, x, LM_FINAL_NORM);
    return project(r, x, lm_model_has(r->model, LM_OWN_HEAD) ? LM_HEAD : LM_EMBEDDING, 0);
}

static void apply_rope_scaling(float *table, int64_t positions, const sm86t_lm_model *model)
{
    int64_t pairs = model->head_size / 2;
    for (int64_t pair = 0; model->rope_factor != 0 && pair < pairs; pair++) {
        double frequency =
            pow(model->rope_theta, -(double)pair / (double)pairs) / lm_rope_divisor(model, pair);
        for (int64_t position = 0; position < positions; position++) {
            float *row = table + position * model->head_size;
            row[pair] = (float)cos((double)position * frequency);
            row[pairs + pair] = (float)sin((double)position * frequency);
        }
    }
}

static sm86t_status record_rope_table(struct recorder *r)
{
    int64_t positions = r->pass->positions ? r->pass->position_count : r->length;
    int64_t head_size = r->model->head_size;
    sm86t_tensor table = {sizeof table, SM86T_F32, .rank = 2, .shape = {positions, head_size}};
    table.data = calloc(positions, head_size * sizeof(float));
    if (!table.data)
        return lm_out_of_memory();
    sm86t_status status = sm86t_rope_table(table.data, positions, head_size, r->model->rope_theta);
    apply_rope_scaling(table.data, positions, r->model);
    if (status == SM86T_OK)
        status = sm86t_graph_constant(r->graph, &r->rope_table, &table);
    free(table.data);
    return status;
}

sm86t_status lm_record(sm86t_graph *graph, sm86t_value *logits, const struct lm_pass *pass)
{
    sm86t_tensor view = SM86T_INIT(sm86t_tensor);
    LM_TRY(sm86t_graph_view(graph, pass->ids, &view));
    LM_REQUIRE(view.rank == 2 && view.shape[0] > 0 && view.shape[1] > 0,
               "a model's ids must be [batch, length], and not empty");

    struct recorder recorder = {graph, pass, pass->model, .batch = view.shape[0],
                                .length = view.shape[1]};
    recorder.status = record_rope_table(&recorder);
    sm86t_value result = forward(&recorder);
    if (recorder.status == SM86T_OK)
        *logits = result;
    return recorder.status;
}

sm86t_status sm86t_lm_record(sm86t_graph *graph, sm86t_value *logits, const sm86t_lm_model *model,
                             sm86t_value ids)
{
    LM_REQUIRE(logits, "logits is NULL");
    sm86t_lm_model ours;
    LM_TRY(lm_model_read(&ours, model));
    return lm_record(graph, logits, &(struct lm_pass){&ours, ids});
}
