/* Reading Hugging Face folders: what is refused, and what makes no difference. */
#include "cli/programs.h"
#include "lm/runs.h"
#include "support/test.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct outcome outcome;

static void copy_folder(const char *from)
{
    int status;
    free(run_command(&status, "rm -rf it && cp -r %s it", from));
    assert_int_equal(status, 0);
}

static sm86t_status score_it(void)
{
    return run_evaluate(&outcome, "model=it out= eval_rows=2");
}

static double loss_of_it(void)
{
    assert_ok(score_it());
    return outcome.score.loss;
}

/* A key that is set to the string "-" is removed. */
static void change_keys(const char *path, const char *changes)
{
    json_t *document = json_load_file(path, 0, NULL);
    json_t *patch = json_loads(changes, 0, NULL);
    const char *key;
    json_t *value;
    assert_int_equal(json_object_update(document, patch), 0);
    json_object_foreach(patch, key, value)
    {
        if (json_is_string(value) && strcmp(json_string_value(value), "-") == 0)
            json_object_del(document, key);
    }
    assert_int_equal(json_dump_file(document, path, 0), 0);
    json_decref(document);
    json_decref(patch);
}

static void assert_changes_refused(const char *folder, const char *path,
                                   const char *const (*cases)[2], size_t count)
{
    for (size_t at = 0; at < count; at++) {
        copy_folder(folder);
        change_keys(path, cases[at][0]);
        assert_int_not_equal(score_it(), SM86T_OK);
        assert_contains(sm86t_last_error(), cases[at][1]);
    }
}

static void what_a_config_asks_and_we_lack_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"model_type\": \"mistral\"}", "it/config.json: model_type is \"mistral\", which is not "
                                          "supported: the families are qwen2, qwen3, llama"},
        {"{\"architectures\": [\"LlamaForSequenceClassification\"]}",
         "architectures has \"LlamaForSeq"},
        {"{\"hidden_act\": \"gelu\"}", "hidden_act is \"gelu\""},
        {"{\"attention_bias\": true}", "attention_bias is true"},
        {"{\"mlp_bias\": true}", "mlp_bias is true"},
        {"{\"attention_dropout\": 0.1}", "attention_dropout is 0.1"},
        {"{\"use_sliding_window\": true}", "use_sliding_window is true"},
        {"{\"layer_types\": [\"full_attention\", \"sliding_attention\"]}", "\"sliding_attention\""},
        {"{\"quantization_config\": {\"bits\": 4}}", "quantization_config"},
        {"{\"rope_scaling\": {\"type\": \"yarn\", \"factor\": 4}}",
         "rope_scaling: type is \"yarn\""},
        {"{\"rope_parameters\": {\"partial_rotary_factor\": 0.5}}", "partial_rotary_factor is 0.5"},
        {"{\"rope_scaling\": {\"rope_type\": \"llama3\", \"factor\": 8}}",
         "low_freq_factor is missing"},
        {"{\"hidden_size\": \"-\"}", "hidden_size is missing"},
        {"{\"hidden_size\": \"16\"}", "hidden_size is \"16\", but must be a number"},
        {"{\"num_hidden_layers\": 1.5}", "must be a whole number"},
        {"{\"tie_word_embeddings\": \"true\"}", "must be true or false"},
        {"{\"num_hidden_layers\": 3}", "it lacks the tensor model.layers.2.input_layernorm.weight"},
        {"{\"num_hidden_layers\": 1}", "it has the tensor model.layers.1."},
        {"{\"num_key_value_heads\": null}",
         "k_proj.weight is [8, 16], but the configuration makes it [16, 16]"},
        {"{\"model_type\": \"qwen2\", \"architectures\": \"-\"}",
         "lacks the tensor model.layers.0.self_attn.q_proj.bias"},
    };
    assert_changes_refused("model", "it/config.json", cases, sizeof cases / sizeof cases[0]);
}

static void other_spellings_of_a_config_give_the_same_model(void **state)
{
    (void)state;
    static const char *const same[] = {
        "{\"rope_theta\": 10000, \"rope_scaling\": null, \"sliding_window\": 4, "
        "\"attention_dropout\": 0.0}",
        "{\"rope_theta\": 5, \"rope_parameters\": {\"rope_theta\": 1e4, \"rope_type\": "
        "\"default\"}}",
        "{\"rope_theta\": \"-\", \"head_dim\": null, \"rms_norm_eps\": \"-\", \"hidden_size\": "
        "16.0}",
        "{\"vocab_size\": 256.0}",
        "{\"tie_word_embeddings\": true}", /* but its head is its own */
    };
    copy_folder("model");
    double right = loss_of_it();
    for (size_t at = 0; at < sizeof same / sizeof same[0]; at++) {
        copy_folder("model");
        change_keys("it/config.json", same[at]);
        assert_true(loss_of_it() == right);
    }
    change_keys("it/config.json", "{\"rope_theta\": 5}");
    assert_true(loss_of_it() != right);
}

static void a_tied_embedding_may_be_stored_as_the_head(void **state)
{
    (void)state;
    static const char embedding[] = "\"model.embed_tokens.weight\"";
    static const char head[sizeof embedding] = "\"lm_head.weight\"           ";
    int status;
    free(run_command(&status, "rm -rf it tied && cp -r model it"));
    change_keys("it/config.json", "{\"tie_word_embeddings\": true}");
    assert_ok(run_train(&outcome, "model=it from_scratch=true steps=1 out=tied"));
    copy_folder("tied");
    double right = loss_of_it();
    size_t size;
    char *bytes = read_whole_file("it/model.safetensors", &size);
    memcpy(memmem(bytes, size, embedding, strlen(embedding)), head, sizeof head - 1);
    write_whole_file("it/model.safetensors", bytes, size);
    free(bytes);
    assert_true(loss_of_it() == right);
    change_keys("it/config.json", "{\"tie_word_embeddings\": false}");
    assert_refused(score_it(), SM86T_ERROR_FORMAT, "lacks the tensor model.embed_tokens.weight");
}

/* The first is what transformers writes for a tokenizer that has no limit. */
static void a_whole_number_may_be_of_any_size(void **state)
{
    (void)state;
    copy_folder("model");
    run_write("it/tokenizer_config.json",
              "{\"model_max_length\": 1000000000000000019884624838656\n}");
    run_write("large.jsonl", "{\"id\": [-18446744073709551615, 0.12345678901234567890123, "
                             "1e-0000000000000000000001], \"n\": 9223372036854775808, "
                             "\"text\": \"\\\" 99999999999999999999, \"}\n");
    run_write("plain.jsonl", "{\"text\": \"\\\" 99999999999999999999, \"}\n");
    assert_ok(run_evaluate(&outcome, "out= data=plain.jsonl"));
    double right = outcome.score.loss;
    assert_ok(run_evaluate(&outcome, "model=it out= data=large.jsonl"));
    assert_true(outcome.score.loss == right);
}

static void what_an_adapter_asks_and_we_lack_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"use_dora\": true}", "it/adapter_config.json: use_dora is true"},
        {"{\"use_rslora\": true}", "use_rslora"},
        {"{\"rank_pattern\": {\"q_proj\": 4}}", "rank_pattern"},
        {"{\"modules_to_save\": [\"lm_head\"]}", "modules_to_save"},
        {"{\"bias\": \"all\"}", "bias is \"all\""},
        {"{\"init_lora_weights\": \"pissa\"}", "\"pissa\""},
        {"{\"lora_alpha\": 1e300}", "lora_alpha is 1e300"},
        {"{\"peft_type\": \"IA3\"}", "peft_type is \"IA3\""},
        {"{\"r\": 3}", "lora_A.weight is [2, 16], but the configuration makes it [3, 16]"},
        {"{\"target_modules\": [\"q_proj\"]}", "it has the tensor base_model.model."},
        {"{\"base_model_name_or_path\": \"nobody/nothing\"}",
         "the base of the adapter it: the model nobody/nothing"},
    };
    assert_ok(run_train(&outcome, "lora_rank=2 out=adapter"));
    assert_changes_refused("adapter", "it/adapter_config.json", cases,
                           sizeof cases / sizeof cases[0]);
    assert_ok(run_evaluate(&outcome, "model=it base=model out="));
}

static void shards_are_found_by_their_index(void **state)
{
    (void)state;
    copy_folder("model");
    double right = loss_of_it();
    assert_int_equal(rename("it/model.safetensors", "it/a"), 0);
    assert_refused(score_it(), SM86T_ERROR_IO, "it has no weights");
    run_write("it/pytorch_model.bin", "");
    assert_refused(score_it(), SM86T_ERROR_UNSUPPORTED, "pytorch_model.bin");
    run_write("it/model.safetensors.index.json", "{\"weight_map\": {\"x\": \"a\", \"y\": \"a\"}}");
    assert_true(loss_of_it() == right);
    run_write("it/model.safetensors.index.json", "{\"weight_map\": {\"x\": \"a\", \"y\": \"b\"}}");
    assert_refused(score_it(), SM86T_ERROR_IO, "cannot read it/b");
    run_write("it/b", "version https://example.org/spec/v1\n");
    assert_refused(score_it(), SM86T_ERROR_FORMAT, "it/b is a Git LFS pointer");
    run_write("it/model.safetensors.index.json",
              "{\"weight_map\": {\"x\": \"../model/model.safetensors\"}}");
    assert_refused(score_it(), SM86T_ERROR_FORMAT, "the name of a file beside it");
}

static void a_model_is_found_in_the_cache_by_its_name(void **state)
{
    (void)state;
    int status;
    free(run_command(&status, "m=hub/models--me--mine && mkdir -p $m/refs $m/snapshots && printf "
                              "12ab >$m/refs/main && cp -r model $m/snapshots/12ab"));
    setenv("HF_HUB_CACHE", "hub", 1);
    assert_ok(run_train(&outcome, "model=me/mine lora_rank=2 out=named"));
    char *config = read_whole_file("named/adapter_config.json", NULL);
    assert_contains(config, "\"me/mine\"");
    free(config);
    assert_ok(run_evaluate(&outcome, "model=named out="));
}

static void damaged_safetensors_are_refused(void **state)
{
    (void)state;
    size_t size;
    char *bytes = read_whole_file("model/model.safetensors", &size);
    int64_t header_bytes;
    memcpy(&header_bytes, bytes, sizeof header_bytes);
    uint64_t seed = 3;
    copy_folder("model");
    double right = loss_of_it();
    for (int trial = 0; trial < 200; trial++) {
        int64_t at = random_between(&seed, 0, trial % 4 ? header_bytes + 7 : (int64_t)size - 1);
        if (trial % 2 == 0) {
            write_whole_file("it/model.safetensors", bytes, at);
            assert_refused(score_it(), SM86T_ERROR_FORMAT, "it/model.safetensors");
            continue;
        }
        char was = bytes[at];
        bytes[at] = "0179,[\"-"[random_between(&seed, 0, 7)];
        write_whole_file("it/model.safetensors", bytes, size);
        bytes[at] = was;
        assert_true(score_it() != SM86T_OK || outcome.score.loss == right);
    }
    char *type = memmem(bytes, size, "F32", 3);
    *type = 'I';
    write_whole_file("it/model.safetensors", bytes, size);
    assert_refused(score_it(), SM86T_ERROR_UNSUPPORTED, "model.embed_tokens.weight is I32");
    free(bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_config_asks_and_we_lack_is_named),
        cmocka_unit_test(other_spellings_of_a_config_give_the_same_model),
        cmocka_unit_test(a_tied_embedding_may_be_stored_as_the_head),
        cmocka_unit_test(a_whole_number_may_be_of_any_size),
        cmocka_unit_test(what_an_adapter_asks_and_we_lack_is_named),
        cmocka_unit_test(shards_are_found_by_their_index),
        cmocka_unit_test(a_model_is_found_in_the_cache_by_its_name),
        cmocka_unit_test(damaged_safetensors_are_refused),
    };
    return cmocka_run_group_tests_name("pretrained models", tests, runs_enter, NULL);
}
