#include "config.h"

#include "abi.h"
#include "json.h"

#include <math.h>
#include <string.h>

/* Keys that change what a model computes, each with the one value that we implement, as JSON. An
 * absent or null key has that value. */
static const struct {
    const char *key;
    const char *supported;
    enum lm_feature harmless_with;
} fixed_keys[] = {
    {"hidden_act", "\"silu\""},
    {"attention_bias", "false", LM_QKV_BIAS}, /* Qwen2 has its biases whatever this says */
    {"mlp_bias", "false"},
    {"attention_dropout", "0"},
    {"use_sliding_window", "false"},
    {"partial_rotary_factor", "1"},
    {"rope_interleaved", "false"},
    {"use_mrope", "false"},
    {"is_causal", "true"},
    {"dual_chunk_attention_config", "null"},
    {"quantization_config", "null"},
    {"quantization", "null"},
    {"auto_map", "null"},
};

/* The others' defaults in transformers describe models of 7B parameters. */
static const char *const optional_keys[] = {
    "num_key_value_heads", "head_dim",   "max_position_embeddings",
    "rms_norm_eps",        "rope_theta", "initializer_range"};

static const struct lm_setting rope_settings[] = {
    {.config_key = "factor", .offset = offsetof(sm86t_lm_model, rope_factor)},
    {.config_key = "low_freq_factor", .offset = offsetof(sm86t_lm_model, rope_low_turns)},
    {.config_key = "high_freq_factor", .offset = offsetof(sm86t_lm_model, rope_high_turns)},
    {.config_key = "original_max_position_embeddings",
     .offset = offsetof(sm86t_lm_model, rope_original_context),
     .most = 1 << 30},
};

static sm86t_status refuse_value(const char *key, const json_t *value, const char *supported)
{
    return lm_fail(SM86T_ERROR_UNSUPPORTED, "%s is %s, which is not supported: it must be %s", key,
                   lm_json_quote(value).text, supported);
}

static sm86t_status read_family(const json_t *document, sm86t_lm_model *model)
{
    const json_t *type = json_object_get(document, "model_type");
    for (model->family = 0; lm_family(model->family); model->family++) {
        if (lm_json_is_named(type, lm_family(model->family)->model_type))
            return SM86T_OK;
    }
    lm_set_message("model_type is %s, which is not supported: the families are %s",
                   lm_json_quote(type).text, lm_family(0)->model_type);
    for (sm86t_lm_family family = 1; lm_family(family); family++)
        lm_set_message("%s, %s", sm86t_last_error(), lm_family(family)->model_type);
    return SM86T_ERROR_UNSUPPORTED;
}

static sm86t_status check_list(const json_t *document, const char *key, const char *supported)
{
    const json_t *list = json_object_get(document, key);
    for (size_t at = 0; at < json_array_size(list); at++)
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, lm_json_is_named(json_array_get(list, at), supported),
                  "%s has %s, which is not supported: it must have only \"%s\"", key,
                  lm_json_quote(json_array_get(list, at)).text, supported);
    return SM86T_OK;
}

static sm86t_status check_fixed_keys(const json_t *object, const sm86t_lm_model *model)
{
    for (size_t at = 0; at < COUNT_OF(fixed_keys); at++) {
        const json_t *value = lm_json_given(object, fixed_keys[at].key);
        enum lm_feature excuse = fixed_keys[at].harmless_with;
        if (value && !lm_json_is(value, fixed_keys[at].supported) &&
            !(excuse && lm_model_has(model, excuse)))
            return refuse_value(fixed_keys[at].key, value, fixed_keys[at].supported);
    }
    return SM86T_OK;
}

static bool is_optional(const char *key)
{
    for (size_t at = 0; at < COUNT_OF(optional_keys); at++) {
        if (strcmp(key, optional_keys[at]) == 0)
            return true;
    }
    return false;
}

static sm86t_status read_setting(const json_t *object, sm86t_lm_model *model,
                                 const struct lm_setting *setting)
{
    const char *key = setting->config_key;
    const json_t *value = json_object_get(object, key);
    double number = json_number_value(value);
    if (is_optional(key) && !lm_json_given(object, key)) {
        if (value && strcmp(key, "num_key_value_heads") == 0)
            model->kv_heads = 0; /* null is one for each head, whatever the family's default */
        return SM86T_OK;
    }
    LM_DEMAND(SM86T_ERROR_FORMAT, value, "%s is missing", key);
    LM_DEMAND(SM86T_ERROR_FORMAT, number > 0, "%s is %s, but must be a number above 0", key,
              lm_json_quote(value).text);
    LM_DEMAND(SM86T_ERROR_FORMAT,
              !setting->most || (number == floor(number) && number <= (double)setting->most),
              "%s is %s, but must be a whole number up to %lld", key, lm_json_quote(value).text,
              (long long)setting->most);
    lm_setting_set(model, setting, number);
    return SM86T_OK;
}

static sm86t_status read_rope(const json_t *rope, sm86t_lm_model *model)
{
    static const struct lm_setting theta = {.config_key = "rope_theta",
                                            .offset = offsetof(sm86t_lm_model, rope_theta)};
    LM_DEMAND(SM86T_ERROR_FORMAT, json_is_object(rope), "it is %s, but must be an object",
              lm_json_quote(rope).text);
    LM_TRY(check_fixed_keys(rope, model));
    LM_TRY(read_setting(rope, model, &theta));
    const char *key = lm_json_given(rope, "rope_type") ? "rope_type" : "type";
    const json_t *type = lm_json_given(rope, key);
    if (!type)
        LM_DEMAND(SM86T_ERROR_FORMAT, !lm_json_given(rope, "factor"),
                  "it has a factor, but no rope_type");
    if (!type || lm_json_is_named(type, "default"))
        return SM86T_OK;
    if (!lm_json_is_named(type, "llama3"))
        return refuse_value(key, type, "\"default\" or \"llama3\"");
    for (size_t at = 0; at < COUNT_OF(rope_settings); at++)
        LM_TRY(read_setting(rope, model, &rope_settings[at]));
    return SM86T_OK;
}

static sm86t_status read_model(const json_t *document, sm86t_lm_model *out)
{
    sm86t_lm_model model = SM86T_INIT(sm86t_lm_model);
    LM_TRY(read_family(document, &model));
    const struct lm_family *family = lm_family(model.family);
    LM_TRY(check_list(document, "architectures", family->class_name));
    LM_TRY(check_fixed_keys(document, &model));
    LM_TRY(check_list(document, "layer_types", "full_attention"));

    model.context = family->context;
    model.kv_heads = family->kv_heads;
    model.head_size = family->head_size;
    for (size_t at = 0; lm_setting(at); at++)
        LM_TRY(read_setting(document, &model, lm_setting(at)));
    /* transformers 5 writes the second, and still lets the first win. */
    const char *rope = lm_json_given(document, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    if (lm_json_given(document, rope))
        LM_TRY(lm_within(read_rope(json_object_get(document, rope), &model), "%s", rope));

    const json_t *tied = lm_json_given(document, "tie_word_embeddings");
    LM_DEMAND(SM86T_ERROR_FORMAT, !tied || json_is_boolean(tied),
              "tie_word_embeddings is %s, but must be true or false", lm_json_quote(tied).text);
    model.flags = json_is_true(tied) ? SM86T_LM_MODEL_TIED : 0;
    return lm_model_read(out, &model) == SM86T_OK ? SM86T_OK : SM86T_ERROR_FORMAT;
}

sm86t_status lm_config_read(struct lm_config *config, const char *folder)
{
    *config = (struct lm_config){0};
    LM_TRY(lm_json_read(&config->document, folder, LM_CONFIG_FILE));
    LM_TRY(
        lm_within(read_model(config->document, &config->model), "%s/%s", folder, LM_CONFIG_FILE));
    const json_t *padding = json_object_get(config->document, "pad_token_id");
    json_int_t id = lm_json_whole(padding, SM86T_LM_NO_TOKEN);
    config->padding_token =
        id >= 0 && id < config->model.vocabulary ? (int32_t)id : SM86T_LM_NO_TOKEN;
    return SM86T_OK;
}

static json_t *with_setting(json_t *object, const sm86t_lm_model *model,
                            const struct lm_setting *setting)
{
    double value = lm_setting_get(model, setting);
    return lm_json_with(object, setting->config_key,
                        setting->most ? json_integer((json_int_t)value) : json_real(value));
}

json_t *lm_config_of(const sm86t_lm_model *model)
{
    const struct lm_family *family = lm_family(model->family);
    json_t *config =
        json_pack("{s[s] ss ss ss sb}", "architectures", family->class_name, "model_type",
                  family->model_type, "hidden_act", "silu", "torch_dtype", "float32",
                  "tie_word_embeddings", !lm_model_has(model, LM_OWN_HEAD));
    for (size_t at = 0; lm_setting(at); at++)
        config = with_setting(config, model, lm_setting(at));
    if (model->rope_factor == 0)
        return config;
    json_t *scaling = json_pack("{ss}", "rope_type", "llama3");
    for (size_t at = 0; at < COUNT_OF(rope_settings); at++)
        scaling = with_setting(scaling, model, &rope_settings[at]);
    return lm_json_with(config, "rope_scaling", scaling);
}
