/* An input is config.json, and then perhaps adapter_config.json. */
#include "fuzz/fuzz.h"
#include "lm/abi.h"
#include "lm/json.h"
#include "lm/model/pretrained.h"
#include "lm/runs.h"

#include <math.h>

enum {
    MOST_VISITS = 40
};

static const char *const files[] = {"model/" LM_CONFIG_FILE, LM_ADAPTER_CONFIG, NULL};

static void prepare(void)
{
    runs_set_up();
    fuzz_seed_files(files);
    struct lm_lora lora = {4, 8, 1U << LM_Q};
    json_t *adapter = lm_lora_config(&lora, "model");
    assert_int_equal(json_dump_file(adapter, LM_ADAPTER_CONFIG, JSON_INDENT(1)), 0);
    json_decref(adapter);
    fuzz_seed_files(files);
    fuzz_seed_text("{\n\"model_type\": \"qwen3\",\n\"architectures\": [\"Qwen3ForCausalLM\"],\n"
                   "\"vocab_size\": 9,\n\"hidden_size\": 8,\n\"num_hidden_layers\": 1,\n"
                   "\"num_attention_heads\": 2,\n\"num_key_value_heads\": null,\n\"head_dim\": 6,\n"
                   "\"intermediate_size\": 3,\n\"pad_token_id\": 2,\n\"attention_bias\": false,\n"
                   "\"layer_types\": [\"full_attention\"],\n\"rope_parameters\": {\n"
                   "\"rope_type\": \"llama3\",\n\"rope_theta\": 500.5,\n\"factor\": 8,\n"
                   "\"low_freq_factor\": 1,\n\"high_freq_factor\": 4,\n"
                   "\"original_max_position_embeddings\": 64\n}\n}" FUZZ_NEXT
                   "{\n\"peft_type\": \"LORA\",\n\"init_lora_weights\": \"gaussian\",\n"
                   "\"lora_alpha\": 0.5,\n\"use_dora\": false,\n"
                   "\"target_modules\": \"all-linear\"\n}");
}

/* Whatever is read can be written, and all that follows from it can be worked out. */
static void use(const sm86t_lm_model *model, const struct lm_lora *lora)
{
    json_t *written[] = {lm_config_of(model), lm_lora_config(lora, "model")};
    for (size_t at = 0; at < COUNT_OF(written); at++) {
        assert_non_null(written[at]);
        json_decref(written[at]);
    }
    assert_true(!lora->rank || isfinite(lm_lora_scale(lora)));
    assert_true(isfinite(lm_rope_divisor(model, model->head_size / 2 - 1)));
    struct lm_weight weight = {0};
    for (int visits = 0; visits < MOST_VISITS && lm_weight_next(&weight, model); visits++) {
        assert_true(weight.elements > 0);
        if (lm_lora_adapts(lora, weight.kind))
            assert_true(lm_lora_weight(lora, &weight, LM_LORA_B).elements > 0);
    }
}

static sm86t_status read_adapter(struct lm_lora *lora)
{
    json_t *document;
    if (!lm_file_exists(".", LM_ADAPTER_CONFIG))
        return SM86T_OK;
    LM_TRY(lm_json_read(&document, ".", LM_ADAPTER_CONFIG));
    sm86t_status status = lm_lora_read(lora, document);
    json_decref(document);
    return status;
}

static sm86t_status read_input(struct fuzz_span input)
{
    struct lm_pretrained pretrained;
    struct lm_lora lora = {0};
    fuzz_write_files(files, &input);
    sm86t_status status = lm_pretrained_open(&pretrained, "model", NULL, LM_WANT_NO_WEIGHTS);
    if (status == SM86T_OK)
        status = read_adapter(&lora);
    if (status == SM86T_OK)
        use(&pretrained.config.model, &lora);
    lm_pretrained_close(&pretrained);
    if (status == SM86T_OK) { /* and against weights, which it may not describe */
        lm_pretrained_open(&pretrained, "model", NULL, LM_WANT_WEIGHTS);
        lm_pretrained_close(&pretrained);
    }
    return status;
}

const struct fuzz_target fuzz_config = {"config", prepare, read_input, true};
