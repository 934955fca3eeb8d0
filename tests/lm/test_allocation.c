/* The model library's public calls, with each allocation and each driver call failing in turn. */
#include "lm/runs.h"
#include "lm/text_folder.h"
#include "support/failures.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CONTEXT = 16,
    MOST_IDS = 384,
    OPEN_FOLDERS = 8
};

/* It uses each part of the language that makes a value. */
#define BUSY_TEMPLATE                                                                              \
    "{% set ns = namespace(n=1) %}{% set d = {'k': [1] + range(2)[1:]} %}<|im_start|>system\n"     \
    "{% for k, v in d.items() %}{% set ns.n = -ns.n %}{{ k ~ v | length }}{% endfor %}"            \
    "{% for k in d %}{{ k | trim | replace('k', 'j') }}{% endfor %}{{ d | tojson }}{{ ns.n }}"     \
    "{{ 'a b'.split(' ') | join('-') if x is not defined else none }}<|im_end|>\n" CHATML_TEMPLATE

static struct held {
    sm86t_device *device;
    sm86t_store *store;
    sm86t_graph *graph;
    sm86t_lm_tokenizer *tokenizer;
    sm86t_lm_data *data;
    sm86t_lm_generator *generator;
} held;

static struct subject subject;
static sm86t_lm_tokenizer *chat_tokenizer;

static void release(void)
{
    sm86t_device_free(held.device);
    sm86t_store_free(held.store);
    sm86t_graph_free(held.graph);
    sm86t_lm_tokenizer_free(held.tokenizer);
    sm86t_lm_data_free(held.data);
    sm86t_lm_generator_free(held.generator);
    held = (struct held){0};
}

static sm86t_status open_device(void)
{
    sm86t_device_options options = {sizeof options, .threads = 1};
    return sm86t_device_open(&held.device, this_scenario->device, &options);
}

static void note_file(const char *path)
{
    size_t size;
    char *bytes = read_whole_file(path, &size);
    failure_note_result(bytes, size);
    free(bytes);
}

/* Files. Each life writes the same ones over those of the last. */

static sm86t_status writing(void)
{
    sm86t_lm_source source = subject_export(&subject);
    STEP(sm86t_lm_prepare_folder("written"));
    STEP(sm86t_lm_save_folder(&source, "written", NULL));
    STEP(sm86t_lm_save_gguf(&source, "written/m.gguf", NULL));
    STEP(sm86t_lm_save_safetensors(subject.store, SM86T_PART_GRADIENT, "written/gradients", NULL));
    return SM86T_OK;
}

static void note_written(void)
{
    note_file("written/config.json");
    note_file("written/tokenizer.json");
    note_file("written/model.safetensors");
    note_file("written/m.gguf");
    note_file("written/gradients");
}

static sm86t_status converting(void)
{
    const char *modelfile;
    sm86t_lm_convert_options options = {sizeof options, SM86T_LM_GGUF_Q8_0};
    STEP(sm86t_lm_convert("chat", "converted.gguf", &options, &modelfile));
    return SM86T_OK;
}

static void note_converted(void)
{
    note_file("converted.gguf");
    note_file("Modelfile");
}

static sm86t_status converting_an_adapter(void)
{
    sm86t_lm_convert_options options = {sizeof options, .flags = SM86T_LM_CONVERT_MERGE};
    STEP(sm86t_lm_convert("adapter", "adapter.gguf", NULL, NULL));
    STEP(sm86t_lm_convert("adapter", "merged.gguf", &options, NULL));
    return SM86T_OK;
}

static void note_adapter(void)
{
    note_file("adapter.gguf");
    note_file("merged.gguf");
}

static sm86t_status reading_gguf(void)
{
    sm86t_lm_model model = SM86T_INIT(sm86t_lm_model);
    STEP(open_device());
    STEP(sm86t_store_create(&held.store, held.device, NULL));
    LAST_CHANCE(sm86t_lm_load_gguf(held.store, &model, &held.tokenizer, "subject.gguf", NULL));
    failure_note_result(&model, sizeof model);
    return SM86T_OK;
}

static sm86t_status recording(void)
{
    sm86t_tensor shape = {sizeof shape, SM86T_I32, .rank = 2, .shape = {1, 4}};
    sm86t_value ids;
    sm86t_value logits;
    STEP(open_device());
    STEP(sm86t_store_create(&held.store, held.device, NULL));
    LAST_CHANCE(sm86t_lm_add_parameters(held.store, &subject.model, SM86T_BF16));
    STEP(sm86t_graph_create(&held.graph, held.store));
    STEP(sm86t_graph_input(held.graph, &ids, &shape));
    STEP(sm86t_lm_record(held.graph, &logits, &subject.model, ids));
    return SM86T_OK;
}

/* Text. */

static sm86t_status note_ids(const sm86t_lm_tokenizer *tokenizer)
{
    static const char text[] = "the cafe\xcc\x81 then<|im_end|> 12";
    int32_t ids[MOST_IDS];
    uint64_t count;
    STEP(sm86t_lm_tokenizer_encode(tokenizer, text, strlen(text), ids, MOST_IDS, &count));
    failure_note_result(ids, count * sizeof *ids);
    STEP(sm86t_lm_tokenizer_encode_chat(tokenizer, (const char *[]){"user"}, (const char *[]){text},
                                        1, ids, MOST_IDS, &count));
    failure_note_result(ids, count * sizeof *ids);
    return SM86T_OK;
}

static sm86t_status tokenizers(void)
{
    STEP(sm86t_lm_tokenizer_of_bytes(&held.tokenizer));
    release();
    STEP(sm86t_lm_tokenizer_of_characters(&held.tokenizer, "abc", 3));
    release();
    STEP(sm86t_lm_tokenizer_load(&held.tokenizer, "chat"));
    failure_note_result(&(int32_t){sm86t_lm_tokenizer_stop(held.tokenizer, 0)}, sizeof(int32_t));
    return note_ids(held.tokenizer);
}

static sm86t_status encoding(void)
{
    return note_ids(chat_tokenizer);
}

static sm86t_status data(void)
{
    const char *paths[] = {"mixed.jsonl", "plain.txt"};
    sm86t_lm_data_options options = {sizeof options,       2,        paths,
                                     chat_tokenizer,       MOST_IDS, .validation_share = 0.3,
                                     .scratch_folder = "."};
    sm86t_lm_data_info info = SM86T_INIT(sm86t_lm_data_info);
    int32_t labels[MOST_IDS];
    STEP(sm86t_lm_data_open(&held.data, &options));
    STEP(sm86t_lm_data_describe(held.data, &info));
    STEP(sm86t_lm_data_rows(held.data, SM86T_LM_SPLIT_TRAINING, 1, 1, NULL, labels, NULL, NULL));
    failure_note_result(&info, sizeof info);
    failure_note_result(labels, sizeof labels);
    return SM86T_OK;
}

static sm86t_status generating(void)
{
    sm86t_lm_generator_options options = {sizeof options, .context = CONTEXT, .temperature = 1,
                                          .top_k = 5};
    int32_t id;
    STEP(open_device());
    STEP(sm86t_lm_generator_open(&held.generator, held.device, "adapter", &options));
    STEP(sm86t_lm_generator_prompt(held.generator, (int32_t[]){1, 2, 3}, 3));
    for (int token = 0; token < 2; token++) {
        STEP(sm86t_lm_generator_next(held.generator, &id));
        failure_note_result(&id, sizeof id);
    }
    return SM86T_OK;
}

/* Runs. One that fails goes on from its checkpoint, and must end with the same weights. */

static const char *on_device(const char *words)
{
    static char text[256];
    snprintf(text, sizeof text, "device=%s %s", this_scenario->device, words);
    return text;
}

static sm86t_status train_in_two_parts(const char *words)
{
    static struct outcome outcome;
    outcome.stop_at = 1;
    STEP(run_train(&outcome, on_device(words)));
    STEP(run_train(&outcome, on_device(words)));
    failure_note_result(&outcome.last.step, sizeof outcome.last.step);
    return SM86T_OK;
}

static sm86t_status training(void)
{
    return train_in_two_parts("trace=trace.json");
}

static sm86t_status training_an_adapter(void)
{
    return train_in_two_parts("lora_rank=2 lora_targets=q_proj merge=true");
}

static int note_weights_and_remove(const char *path, const struct stat *facts, int kind,
                                   struct FTW *walk)
{
    (void)facts;
    (void)kind;
    if (walk->level == 1 && strstr(path, ".safetensors"))
        note_file(path);
    return remove(path);
}

static void end_run(void)
{
    nftw("out", note_weights_and_remove, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static sm86t_status scoring(void)
{
    static struct outcome outcome;
    STEP(run_dry(&outcome, on_device("memory=0.0001")));
    failure_note_result(&outcome.needs.bytes, sizeof outcome.needs.bytes);
    STEP(run_evaluate(&outcome, on_device("")));
    failure_note_result(&outcome.score, sizeof outcome.score);
    return SM86T_OK;
}

static void write_model(const char *folder, int64_t vocabulary)
{
    char path[PATH_MAX];
    char config[512];
    sm86t_lm_model model = {sizeof model,        SM86T_LM_FAMILY_QWEN2,
                            SM86T_LM_MODEL_TIED, vocabulary,
                            .width = 8,          .layers = 1,
                            .heads = 1,          .ffn_width = 8,
                            .context = CONTEXT,  .initial_deviation = 0.3};
    sm86t_store *store = subject_empty_store();
    assert_ok(sm86t_lm_add_parameters(store, &model, SM86T_F32));
    assert_ok(sm86t_lm_prepare_folder(folder));
    snprintf(path, sizeof path, "%s/model.safetensors", folder);
    assert_ok(sm86t_lm_save_safetensors(store, SM86T_PART_VALUE, path, NULL));
    sm86t_store_free(store);
    snprintf(path, sizeof path, "%s/config.json", folder);
    snprintf(config, sizeof config,
             "{\"model_type\": \"qwen2\", \"vocab_size\": %d, \"hidden_size\": 8, "
             "\"num_hidden_layers\": 1, \"num_attention_heads\": 1, \"num_key_value_heads\": 1, "
             "\"intermediate_size\": 8, \"max_position_embeddings\": %d, "
             "\"tie_word_embeddings\": true}",
             (int)vocabulary, CONTEXT);
    run_write(path, config);
}

static void set_up(void)
{
    static struct outcome outcome;
    subject = subject_create(1);
    sm86t_lm_source source = subject_export(&subject);
    assert_ok(sm86t_lm_save_gguf(&source, "subject.gguf", NULL));
    write_model("model", 256);
    run_write("data.jsonl", "{\"text\": \"one, two\"}\n{\"text\": \"three\"}\n");
    run_write("run.yaml", "model: model\nout: out\nsteps: 2\nbatch: &one 1\ncontext: 8\nlr: 1e-2\n"
                          "validation: 0.5\ndata: [data.jsonl]\nthreads: *one\n");
    assert_ok(run_train(&outcome, "device=cpu out=adapter lora_rank=2 lora_targets=q_proj"));

    json_t *document = text_document();
    json_object_set_new(document, "normalizer", json_pack("{ss}", "type", "NFC"));
    text_add_merge(document, "t", "h");
    text_add_merge(document, "th", "e");
    write_model("chat", FIRST_MERGED + 2);
    assert_int_equal(json_dump_file(document, "chat/tokenizer.json", 0), 0);
    json_decref(document);
    run_write("chat/chat_template.jinja", BUSY_TEMPLATE);
    run_write("chat/tokenizer_config.json", "{\"eos_token\": \"<|im_end|>\"}");
    assert_ok(sm86t_lm_tokenizer_load(&chat_tokenizer, "chat"));
    run_write("plain.txt", "the plain text\n");
    /* Jansson's buffer would grow at the last byte of the first string, and just after the number.
     */
    run_write("mixed.jsonl", "{\"text\": \"fourteen bytes\"}\n{\"text\": \"then\", \"id\": "
                             "123456789012345}\n{\"prompt\": \"the\", \"completion\": \"end\"}\n"
                             "{\"messages\": [{\"role\": \"user\", \"content\": \"hi\"}, "
                             "{\"role\": \"assistant\", \"content\": \"there\"}]}\n");
}

int main(void)
{
    static const struct scenario scenarios[] = {
        SCENARIO(writing, "cpu", HOST_ALLOCATIONS, 20, note_written),
        SCENARIO(converting, "cpu", HOST_ALLOCATIONS, 20, note_converted),
        SCENARIO(converting_an_adapter, "cpu", HOST_ALLOCATIONS, 20, note_adapter),
        SCENARIO(reading_gguf, "cpu", HOST_ALLOCATIONS, 100),
        SCENARIO(recording, "cpu", HOST_ALLOCATIONS, 100),
        SCENARIO(tokenizers, "cpu", HOST_ALLOCATIONS, 50),
        SCENARIO(encoding, "cpu", HOST_ALLOCATIONS, 100),
        SCENARIO(data, "cpu", HOST_ALLOCATIONS, 50),
        SCENARIO(generating, "cpu", HOST_ALLOCATIONS, 20),
        SCENARIO(generating, "emu", DRIVER_CALLS, 0),
        SCENARIO(scoring, "cpu", HOST_ALLOCATIONS, 20),
        SCENARIO(training, "cpu", HOST_ALLOCATIONS, 10, end_run, true),
        SCENARIO(training, "emu", DRIVER_CALLS, 0, end_run, true),
        SCENARIO(training_an_adapter, "cpu", HOST_ALLOCATIONS, 10, end_run, true),
    };
    if (chdir(scratch_folder()) != 0)
        return EXIT_FAILURE;
    set_up();
    int failed = run_scenarios(scenarios, sizeof scenarios / sizeof scenarios[0]);
    sm86t_lm_tokenizer_free(chat_tokenizer);
    subject_free(&subject);
    return failed;
}
