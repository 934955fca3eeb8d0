#include "lora.h"

#include "abi.h"
#include "json.h"

#include <stdlib.h>
#include <string.h>

static const struct module {
    const char *name;
    enum lm_weight_kind kind;
} modules[] = {
    {"q_proj", LM_Q},       {"k_proj", LM_K},
    {"v_proj", LM_V},       {"o_proj", LM_ATTENTION_OUTPUT},
    {"gate_proj", LM_GATE}, {"up_proj", LM_UP},
    {"down_proj", LM_DOWN},
};

/* Keys of adapter_config.json that we read, or that do not change what a saved adapter computes.
 * Any other must be unset: null, false, "none" or empty. */
static const char *const known_keys[] = {"peft_type",
                                         "r",
                                         "lora_alpha",
                                         "target_modules",
                                         "base_model_name_or_path",
                                         "task_type",
                                         "revision",
                                         "peft_version",
                                         "auto_mapping",
                                         "inference_mode",
                                         "lora_dropout",
                                         "init_lora_weights",
                                         "megatron_core",
                                         "qalora_group_size",
                                         "ensure_weight_tying"};

struct lm_weight lm_lora_weight(const struct lm_lora *lora, const struct lm_weight *weight,
                                enum lm_lora_half half)
{
    struct lm_weight part = *weight;
    int stem = (int)(strlen(weight->name) - strlen(".weight"));
    part.shape[half == LM_LORA_A ? 0 : 1] = lora->rank;
    part.elements = part.shape[0] * part.shape[1];
    snprintf(part.name, LM_NAME_BYTES, "base_model.model.%.*s.lora_%c.weight", stem, weight->name,
             "AB"[half]);
    snprintf(part.gguf_name, LM_NAME_BYTES, "%.60s.lora_%c", weight->gguf_name, "ab"[half]);
    return part;
}

sm86t_status lm_lora_add_target(uint32_t *targets, const char *module)
{
    uint32_t found = 0;
    for (const struct module *at = modules; at < modules + COUNT_OF(modules); at++) {
        if (strcmp(module, at->name) == 0 || strcmp(module, LM_LORA_ALL_TARGETS) == 0)
            found |= 1U << at->kind;
    }
    *targets |= found;
    if (found)
        return SM86T_OK;
    lm_set_message("the LoRA target \"%s\" is not supported: the targets are %s", module,
                   LM_LORA_ALL_TARGETS);
    for (size_t at = 0; at < COUNT_OF(modules); at++)
        lm_set_message("%s, %s", sm86t_last_error(), modules[at].name);
    return SM86T_ERROR_UNSUPPORTED;
}

static void add_update(const struct lm_lora *lora, const struct lm_weight *weight, float *values,
                       const float *a, const float *b)
{
    enum {
        BLOCK = 64
    };
    int64_t columns = weight->shape[1];
    float scale = lm_lora_scale(lora);
    /* The update is summed first, so that the larger weight is rounded only once. */
    for (int64_t row = 0; row < weight->shape[0]; row++) {
        for (int64_t first = 0; first < columns; first += BLOCK) {
            float sums[BLOCK] = {0};
            int64_t count = columns - first < BLOCK ? columns - first : BLOCK;
            for (int64_t inner = 0; inner < lora->rank; inner++) {
                for (int64_t at = 0; at < count; at++)
                    sums[at] += b[row * lora->rank + inner] * a[inner * columns + first + at];
            }
            for (int64_t at = 0; at < count; at++)
                values[row * columns + first + at] += scale * sums[at];
        }
    }
}

sm86t_status lm_lora_merge(const struct lm_lora *lora, const struct lm_weight *weight,
                           float *values, lm_half_reader *read_half, const void *context)
{
    if (!lm_lora_adapts(lora, weight->kind))
        return SM86T_OK;
    struct lm_weight a = lm_lora_weight(lora, weight, LM_LORA_A);
    struct lm_weight b = lm_lora_weight(lora, weight, LM_LORA_B);
    float *halves = malloc((a.elements + b.elements) * sizeof *halves);
    sm86t_status status = halves ? read_half(context, &a, halves) : lm_out_of_memory();
    if (status == SM86T_OK)
        status = read_half(context, &b, halves + a.elements);
    if (status == SM86T_OK)
        add_update(lora, weight, values, halves, halves + a.elements);
    free(halves);
    return status;
}

static bool is_harmless(const char *key, const json_t *value)
{
    static const char *const unset[] = {"null", "false", "\"none\"", "{}", "[]"};
    bool harmless = false;
    for (size_t at = 0; at < COUNT_OF(known_keys); at++)
        harmless |= strcmp(key, known_keys[at]) == 0;
    for (size_t at = 0; at < COUNT_OF(unset); at++)
        harmless |= lm_json_is(value, unset[at]);
    return harmless;
}

static sm86t_status check_keys(json_t *document)
{
    const json_t *type = json_object_get(document, "peft_type");
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, lm_json_is(type, "\"LORA\""),
              "peft_type is %s, which is not supported: it must be \"LORA\"",
              lm_json_quote(type).text);
    for (void *at = json_object_iter(document); at; at = json_object_iter_next(document, at)) {
        const json_t *value = json_object_iter_value(at);
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, is_harmless(json_object_iter_key(at), value),
                  "%s is %s, which is not supported", json_object_iter_key(at),
                  lm_json_quote(value).text);
    }
    /* The other named methods, such as PiSSA, also change the base's weights. */
    const json_t *start = json_object_get(document, "init_lora_weights");
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !json_is_string(start) || lm_json_is(start, "\"gaussian\""),
              "init_lora_weights is %s, which is not supported", lm_json_quote(start).text);
    return SM86T_OK;
}

sm86t_status lm_lora_read(struct lm_lora *lora, json_t *document)
{
    enum {
        PEFT_DEFAULT = 8
    };
    LM_TRY(check_keys(document));
    const json_t *rank = json_object_get(document, "r");
    const json_t *alpha = json_object_get(document, "lora_alpha");
    *lora = (struct lm_lora){rank ? lm_json_whole(rank, 0) : PEFT_DEFAULT,
                             alpha ? json_number_value(alpha) : PEFT_DEFAULT};
    LM_DEMAND(SM86T_ERROR_FORMAT, lora->rank > 0 && lora->rank <= LM_LORA_MOST_RANK,
              "r is %s, but must be a whole number from 1 to %d", lm_json_quote(rank).text,
              LM_LORA_MOST_RANK);
    LM_DEMAND(SM86T_ERROR_FORMAT, lora->alpha > 0 && lora->alpha <= LM_LORA_MOST_ALPHA,
              "lora_alpha is %s, but must be a number above 0, up to %d", lm_json_quote(alpha).text,
              LM_LORA_MOST_ALPHA);
    lora->asks_for_dropout = json_number_value(json_object_get(document, "lora_dropout")) > 0;

    const json_t *targets = json_object_get(document, "target_modules");
    if (lm_json_name(targets))
        return lm_lora_add_target(&lora->targets, json_string_value(targets));
    LM_DEMAND(SM86T_ERROR_FORMAT, json_array_size(targets), "target_modules lists nothing");
    for (size_t at = 0; at < json_array_size(targets); at++) {
        const char *name = lm_json_name(json_array_get(targets, at));
        /* PEFT may list a module by its whole path. The tensors show whether every layer has it. */
        const char *dot = name ? strrchr(name, '.') : NULL;
        LM_TRY(lm_lora_add_target(&lora->targets, dot ? dot + 1 : name ? name : ""));
    }
    return SM86T_OK;
}

json_t *lm_lora_config(const struct lm_lora *lora, const char *base)
{
    json_t *targets = json_array();
    for (size_t at = 0; at < COUNT_OF(modules); at++) {
        if (lm_lora_adapts(lora, modules[at].kind))
            targets = lm_json_and(targets, json_string(modules[at].name));
    }
    json_int_t whole_alpha = (json_int_t)lora->alpha;
    json_t *config =
        json_pack("{ss ss ss sI sf ss sb}", "peft_type", "LORA", "task_type", "CAUSAL_LM",
                  "base_model_name_or_path", base, "r", (json_int_t)lora->rank, "lora_dropout", 0.0,
                  "bias", "none", "inference_mode", true);
    config = lm_json_with(config, "lora_alpha",
                          (double)whole_alpha == lora->alpha ? json_integer(whole_alpha)
                                                             : json_real(lora->alpha));
    return lm_json_with(config, "target_modules", targets);
}
