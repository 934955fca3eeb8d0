/* The tables that describe models: families, settings, weights and the standard shapes. */
#include "model.h"

#include "abi.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_WIDTH = 1 << 20
};

static const double DEFAULT_EPSILON = 1e-6;
static const double DEFAULT_ROPE_THETA = 10000;
static const double DEFAULT_INITIAL_DEVIATION = 0.02;

static const struct lm_family families[] = {
    [SM86T_LM_FAMILY_QWEN2] = {"qwen2", "Qwen2ForCausalLM", "qwen2", LM_QKV_BIAS, 32768, 32},
    [SM86T_LM_FAMILY_QWEN3] = {"qwen3", "Qwen3ForCausalLM", "qwen3", LM_QK_NORM | LM_OWN_HEAD_SIZE,
                               32768, 32, 128},
    [SM86T_LM_FAMILY_LLAMA] = {"llama", "LlamaForCausalLM", "llama",
                               LM_OWN_HEAD_SIZE | LM_GGUF_ADJACENT_ROPE, 2048},
};

/* The limits are far above any real model, and keep every size that follows from overflowing. */
#define SETTING(field, config, gguf, most)                                                         \
    {                                                                                              \
#field, config, gguf, offsetof(sm86t_lm_model, field), most                                \
    }
static const struct lm_setting settings[] = {
    SETTING(vocabulary, "vocab_size", NULL, 1 << 24),
    SETTING(width, "hidden_size", "embedding_length", MOST_WIDTH),
    SETTING(layers, "num_hidden_layers", "block_count", 1 << 10),
    SETTING(heads, "num_attention_heads", "attention.head_count", 1 << 16),
    SETTING(kv_heads, "num_key_value_heads", "attention.head_count_kv", 1 << 16),
    SETTING(head_size, "head_dim", NULL, MOST_WIDTH),
    SETTING(ffn_width, "intermediate_size", "feed_forward_length", MOST_WIDTH),
    SETTING(context, "max_position_embeddings", "context_length", 1 << 30),
    SETTING(epsilon, "rms_norm_eps", "attention.layer_norm_rms_epsilon", 0),
    SETTING(rope_theta, "rope_theta", "rope.freq_base", 0),
    SETTING(initial_deviation, "initializer_range", NULL, 0),
};

enum extent {
    NONE,
    VOCABULARY,
    WIDTH,
    HEAD_SIZE,
    Q_WIDTH,
    KV_WIDTH,
    FFN_WIDTH
};

static const struct {
    const char *name;
    const char *gguf_name;
    enum extent rows, columns;
    enum lm_feature needs;
    bool is_norm;
} weights[LM_WEIGHT_KINDS] = {
    [LM_EMBEDDING] = {"model.embed_tokens.weight", "token_embd.weight", VOCABULARY, WIDTH},
    [LM_ATTENTION_NORM] = {"input_layernorm.weight", "attn_norm.weight", WIDTH, .is_norm = true},
    [LM_Q] = {"self_attn.q_proj.weight", "attn_q.weight", Q_WIDTH, WIDTH},
    [LM_Q_BIAS] = {"self_attn.q_proj.bias", "attn_q.bias", Q_WIDTH, NONE, LM_QKV_BIAS},
    [LM_K] = {"self_attn.k_proj.weight", "attn_k.weight", KV_WIDTH, WIDTH},
    [LM_K_BIAS] = {"self_attn.k_proj.bias", "attn_k.bias", KV_WIDTH, NONE, LM_QKV_BIAS},
    [LM_V] = {"self_attn.v_proj.weight", "attn_v.weight", KV_WIDTH, WIDTH},
    [LM_V_BIAS] = {"self_attn.v_proj.bias", "attn_v.bias", KV_WIDTH, NONE, LM_QKV_BIAS},
    [LM_Q_NORM] = {"self_attn.q_norm.weight", "attn_q_norm.weight", HEAD_SIZE, NONE, LM_QK_NORM,
                   true},
    [LM_K_NORM] = {"self_attn.k_norm.weight", "attn_k_norm.weight", HEAD_SIZE, NONE, LM_QK_NORM,
                   true},
    [LM_ATTENTION_OUTPUT] = {"self_attn.o_proj.weight", "attn_output.weight", WIDTH, Q_WIDTH},
    [LM_FFN_NORM] = {"post_attention_layernorm.weight", "ffn_norm.weight", WIDTH, .is_norm = true},
    [LM_GATE] = {"mlp.gate_proj.weight", "ffn_gate.weight", FFN_WIDTH, WIDTH},
    [LM_UP] = {"mlp.up_proj.weight", "ffn_up.weight", FFN_WIDTH, WIDTH},
    [LM_DOWN] = {"mlp.down_proj.weight", "ffn_down.weight", WIDTH, FFN_WIDTH},
    [LM_FINAL_NORM] = {"model.norm.weight", "output_norm.weight", WIDTH, .is_norm = true},
    [LM_HEAD] = {"lm_head.weight", "output.weight", VOCABULARY, WIDTH, LM_OWN_HEAD},
};

/* All are Qwen2 with tied embeddings. */
static const struct shape {
    const char *name;
    int64_t vocabulary, width, layers, heads, kv_heads, ffn_width, batch, context;
} shapes[] = {
    {"tiny", 256, 128, 4, 4, 2, 384, 12, 64},
    {"small", 256, 384, 6, 6, 2, 1024, 8, 256},
    {"135m", 49152, 576, 30, 9, 3, 1536, 1, 512},
    {"0.5b", 151936, 896, 24, 14, 2, 4864, 8, 1024},
};

const struct lm_family *lm_family(sm86t_lm_family family)
{
    return family < COUNT_OF(families) ? &families[family] : NULL;
}

const struct lm_setting *lm_setting(size_t index)
{
    return index < COUNT_OF(settings) ? &settings[index] : NULL;
}

double lm_setting_get(const sm86t_lm_model *model, const struct lm_setting *setting)
{
    const void *field = (const char *)model + setting->offset;
    return setting->most ? (double)*(const int64_t *)field : *(const double *)field;
}

void lm_setting_set(sm86t_lm_model *model, const struct lm_setting *setting, double value)
{
    void *field = (char *)model + setting->offset;
    if (setting->most)
        *(int64_t *)field = (int64_t)value;
    else
        *(double *)field = value;
}

static void fill_defaults(sm86t_lm_model *model)
{
    if (model->kv_heads == 0)
        model->kv_heads = model->heads;
    if (model->epsilon == 0)
        model->epsilon = DEFAULT_EPSILON;
    if (model->rope_theta == 0)
        model->rope_theta = DEFAULT_ROPE_THETA;
    if (model->head_size == 0 && model->heads > 0)
        model->head_size = model->width / model->heads;
    if (model->initial_deviation == 0)
        model->initial_deviation = DEFAULT_INITIAL_DEVIATION;
}

static sm86t_status check_setting(const sm86t_lm_model *model, const struct lm_setting *setting)
{
    double value = lm_setting_get(model, setting);
    double least = setting->most ? 1 : FLT_MIN;
    double most = setting->most ? (double)setting->most : FLT_MAX;
    LM_REQUIRE(value >= least && value <= most,
               "the model's %s is %.10g, but must be from %.10g to %.10g", setting->name, value,
               least, most);
    return SM86T_OK;
}

static sm86t_status check_rope_scaling(const sm86t_lm_model *model)
{
    bool is_set = model->rope_factor != 0 || model->rope_low_turns != 0 ||
                  model->rope_high_turns != 0 || model->rope_original_context != 0;
    bool is_sound = isfinite(model->rope_factor + model->rope_high_turns) &&
                    model->rope_factor >= 1 && model->rope_low_turns > 0 &&
                    model->rope_high_turns > model->rope_low_turns &&
                    model->rope_original_context > 0;
    LM_REQUIRE(!is_set || is_sound,
               "the model's RoPE scaling needs a factor of 1 or more, an original context, and low "
               "and high frequency factors with 0 < low < high");
    return SM86T_OK;
}

sm86t_status lm_model_read(sm86t_lm_model *model, const sm86t_lm_model *theirs)
{
    LM_TRY(lm_read_struct(model, sizeof *model, theirs, "the model"));
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, lm_family(model->family), "model family %u is unknown",
              model->family);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !(model->flags & ~(uint64_t)SM86T_LM_MODEL_TIED),
              "the model's flags, %#llx, have an unknown bit", (unsigned long long)model->flags);
    fill_defaults(model);
    for (size_t at = 0; at < COUNT_OF(settings); at++)
        LM_TRY(check_setting(model, &settings[at]));
    LM_REQUIRE(model->head_size % 2 == 0,
               "the model's heads have size %d, and RoPE needs an even size",
               (int)model->head_size);
    LM_REQUIRE(model->head_size * model->heads <= MOST_WIDTH,
               "the model's %d heads of size %d are wider than %d together", (int)model->heads,
               (int)model->head_size, MOST_WIDTH);
    LM_REQUIRE(lm_model_has(model, LM_OWN_HEAD_SIZE) ||
                   model->head_size * model->heads == model->width,
               "the model's %d heads of size %d do not make up its width, %d, as those of %s must",
               (int)model->heads, (int)model->head_size, (int)model->width,
               families[model->family].model_type);
    LM_REQUIRE(model->heads % model->kv_heads == 0,
               "the model's kv_heads, %d, does not divide its %d heads", (int)model->kv_heads,
               (int)model->heads);
    return check_rope_scaling(model);
}

bool lm_model_has(const sm86t_lm_model *model, enum lm_feature feature)
{
    unsigned features = families[model->family].features;
    if (!(model->flags & SM86T_LM_MODEL_TIED))
        features |= LM_OWN_HEAD;
    return (features & feature) == feature;
}

/* A pair that turns often over the original context is left alone, and one that turns seldom is
 * slowed by the whole factor. */
double lm_rope_divisor(const sm86t_lm_model *model, int64_t pair)
{
    if (model->rope_factor == 0)
        return 1;
    double wavelength =
        2 * M_PI * pow(model->rope_theta, 2.0 * (double)pair / (double)model->head_size);
    double turns = (double)model->rope_original_context / wavelength;
    double kept =
        (turns - model->rope_low_turns) / (model->rope_high_turns - model->rope_low_turns);
    kept = fmin(1, fmax(0, kept));
    return 1 / (kept + (1 - kept) / model->rope_factor);
}

bool lm_weight_describe(struct lm_weight *weight, const sm86t_lm_model *model,
                        enum lm_weight_kind kind, int64_t layer)
{
    const int64_t extents[] = {
        [NONE] = 1,
        [VOCABULARY] = model->vocabulary,
        [WIDTH] = model->width,
        [HEAD_SIZE] = model->head_size,
        [Q_WIDTH] = model->heads * model->head_size,
        [KV_WIDTH] = model->kv_heads * model->head_size,
        [FFN_WIDTH] = model->ffn_width,
    };
    *weight = (struct lm_weight){
        .kind = kind,
        .layer = layer,
        .rank = weights[kind].columns == NONE ? 1 : 2,
        .shape = {extents[weights[kind].rows], extents[weights[kind].columns]},
        .elements = extents[weights[kind].rows] * extents[weights[kind].columns],
        .is_norm = weights[kind].is_norm,
    };
    if (kind >= LM_ATTENTION_NORM && kind <= LM_DOWN) {
        snprintf(weight->name, LM_NAME_BYTES, "model.layers.%d.%s", (int)layer, weights[kind].name);
        snprintf(weight->gguf_name, LM_NAME_BYTES, "blk.%d.%s", (int)layer,
                 weights[kind].gguf_name);
    } else {
        snprintf(weight->name, LM_NAME_BYTES, "%s", weights[kind].name);
        snprintf(weight->gguf_name, LM_NAME_BYTES, "%s", weights[kind].gguf_name);
    }
    return lm_model_has(model, weights[kind].needs);
}

bool lm_weight_next(struct lm_weight *weight, const sm86t_lm_model *model)
{
    if (weight->rank == 0)
        return lm_weight_describe(weight, model, LM_EMBEDDING, 0);
    if (weight->kind == LM_DOWN && weight->layer + 1 < model->layers)
        return lm_weight_describe(weight, model, LM_ATTENTION_NORM, weight->layer + 1);
    while (weight->kind + 1 < LM_WEIGHT_KINDS) {
        if (lm_weight_describe(weight, model, weight->kind + 1, weight->layer))
            return true;
    }
    return false;
}

sm86t_parameter lm_weight_parameter(const struct lm_weight *weight, const sm86t_lm_model *model,
                                    sm86t_dtype dtype)
{
    bool is_matrix = weight->rank == 2;
    return (sm86t_parameter){
        .size = sizeof(sm86t_parameter),
        .dtype = dtype,
        .name = weight->name,
        .rank = weight->rank,
        .flags = is_matrix ? 0 : SM86T_PARAMETER_NO_DECAY,
        .shape = {weight->shape[0], is_matrix ? weight->shape[1] : 0},
        .initial_mean = weight->is_norm ? 1 : 0,
        .initial_deviation = is_matrix ? (float)model->initial_deviation : 0,
    };
}

sm86t_status sm86t_lm_add_parameters(sm86t_store *store, const sm86t_lm_model *model,
                                     sm86t_dtype dtype)
{
    sm86t_lm_model ours;
    LM_TRY(lm_model_read(&ours, model));
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, &ours);) {
        sm86t_parameter parameter = lm_weight_parameter(&weight, &ours, dtype);
        LM_TRY(sm86t_store_add(store, &parameter));
    }
    return SM86T_OK;
}

const char *sm86t_lm_shape_name(uint32_t index)
{
    return index < COUNT_OF(shapes) ? shapes[index].name : NULL;
}

static sm86t_status unknown_shape(const char *name)
{
    lm_set_message("unknown shape \"%s\": the shapes are %s", name, shapes[0].name);
    for (size_t at = 1; at < COUNT_OF(shapes); at++)
        lm_set_message("%s, %s", sm86t_last_error(), shapes[at].name);
    return SM86T_ERROR_INVALID;
}

sm86t_status sm86t_lm_shape(const char *name, sm86t_lm_model *model, int64_t *batch)
{
    LM_REQUIRE(name, "the shape's name is NULL");
    LM_TRY(lm_check_struct(model, "the model"));
    const struct shape *shape = shapes;
    while (strcmp(shape->name, name) != 0) {
        if (++shape == shapes + COUNT_OF(shapes))
            return unknown_shape(name);
    }
    sm86t_lm_model ours = {
        .flags = SM86T_LM_MODEL_TIED,
        .vocabulary = shape->vocabulary,
        .width = shape->width,
        .layers = shape->layers,
        .heads = shape->heads,
        .kv_heads = shape->kv_heads,
        .ffn_width = shape->ffn_width,
        .context = shape->context,
    };
    fill_defaults(&ours);
    ours.head_size = 0; /* so that it follows a caller's change of width */
    lm_write_struct(model, &ours, sizeof ours);
    if (batch)
        *batch = shape->batch;
    return SM86T_OK;
}
