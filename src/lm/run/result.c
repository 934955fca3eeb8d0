#include "result.h"

#include "abi.h"
#include "model/store_tensors.h"
#include "text_file.h"
#include "tokenizer/tokenizer.h"

#include <stdlib.h>
#include <string.h>

#define GENERATION_FILE "generation_config.json"

enum kind {
    MODEL,
    ADAPTER,
    KINDS
};

static const struct {
    const char *weights;
    const char *config;
} kinds[KINDS] = {
    [MODEL] = {LM_MODEL_STEM ".safetensors", LM_CONFIG_FILE},
    [ADAPTER] = {LM_ADAPTER_STEM ".safetensors", LM_ADAPTER_CONFIG},
};

/* Copied as they are, from the folder of the tokenizer or else from that of the model. */
static const char *const copied_files[] = {"tokenizer.json",
                                           "tokenizer_config.json",
                                           "special_tokens_map.json",
                                           "added_tokens.json",
                                           "chat_template.jinja",
                                           "chat_template.json",
                                           "vocab.json",
                                           "merges.txt",
                                           GENERATION_FILE};

enum {
    WEIGHTS = COUNT_OF(copied_files),
    CONFIG, /* takes its name last, so that a folder with a config has the rest */
    FILES
};

static const char *const torch_dtypes[] = {
    [SM86T_F32] = "float32", [SM86T_BF16] = "bfloat16", [SM86T_F16] = "float16"};

const char *lm_result_conflict(const char *folder)
{
    for (int kind = 0; kind < KINDS; kind++) {
        if (lm_file_exists(folder, kinds[kind].config))
            return kinds[kind].config;
        if (lm_file_exists(folder, kinds[kind].weights))
            return kinds[kind].weights;
    }
    for (size_t at = 0; at < COUNT_OF(copied_files); at++) {
        if (lm_file_exists(folder, copied_files[at]))
            return copied_files[at];
    }
    return NULL;
}

bool lm_result_exists(const char *folder)
{
    return lm_file_exists(folder, kinds[MODEL].config) ||
           lm_file_exists(folder, kinds[ADAPTER].config);
}

struct merger {
    const struct lm_network *network;
    struct lm_weight weight;
};

static bool next_merged(void *context, uint32_t *cursor, sm86t_parameter *tensor)
{
    struct merger *merger = context;
    const sm86t_lm_model *model = &merger->network->job->pretrained.config.model;
    if ((*cursor)++ == 0)
        merger->weight = (struct lm_weight){0};
    if (!lm_weight_next(&merger->weight, model))
        return false;
    *tensor = lm_weight_parameter(&merger->weight, model, SM86T_F32);
    return true;
}

static sm86t_status read_trained_half(const void *store, const struct lm_weight *half,
                                      float *values)
{
    return sm86t_store_read((sm86t_store *)store, half->name, SM86T_PART_VALUE, values,
                            half->elements, NULL);
}

/* The base comes from its file, since the store may hold it in fewer bits. */
static sm86t_status fetch_merged(void *context, const sm86t_parameter *tensor, float *values,
                                 int64_t count)
{
    (void)tensor;
    (void)count;
    const struct merger *merger = context;
    const struct lm_parameters *parameters = &merger->network->parameters;
    LM_TRY(lm_pretrained_read_base(parameters->pretrained, &merger->weight, values));
    return lm_lora_merge(&parameters->lora, &merger->weight, values, read_trained_half,
                         merger->network->store);
}

static sm86t_status write_weights(struct lm_output *output, const struct lm_network *network,
                                  enum kind kind)
{
    sm86t_dtype dtype = (sm86t_dtype)network->job->settings.save_dtype;
    if (kind == MODEL && network->parameters.use == LM_USE_ADAPTED) {
        struct merger merger = {network};
        return lm_tensors_write(
            output, &(struct lm_tensor_source){&merger, next_merged, fetch_merged}, dtype);
    }
    return lm_store_tensors_write(
        output, (struct lm_store_tensors){network->store, .is_trained_only = true}, dtype);
}

/* The model's own, so that keys which we do not read carry over. */
static json_t *model_config(const struct lm_job *job)
{
    const struct lm_config *given = &job->pretrained.config;
    const char *dtype = torch_dtypes[job->settings.save_dtype];
    json_t *config = json_copy(given->document);
    if (json_object_get(config, "dtype"))
        config = lm_json_with(config, "dtype", json_string(dtype));
    config = lm_json_with(config, "torch_dtype", json_string(dtype));
    return lm_json_with(config, "tie_word_embeddings",
                        json_boolean(given->model.flags & SM86T_LM_MODEL_TIED));
}

static sm86t_status write_config(struct lm_output *output, const struct lm_network *network,
                                 enum kind kind)
{
    const struct lm_job *job = network->job;
    if (kind == MODEL)
        return lm_json_write(output, job->settings.out, kinds[kind].config, model_config(job));
    /* A name in the cache is good on any machine, and a whole path from any working folder. */
    char path[PATH_MAX];
    bool is_named = !job->pretrained.lora.rank && !lm_is_folder(job->settings.model);
    LM_TRY(lm_path_absolute(path, job->pretrained.folder));
    const char *base = is_named ? job->settings.model : path;
    if (base[lm_utf8_prefix(base, strlen(base))]) {
        lm_note(job,
                "note: the adapter cannot name its base, whose path is not UTF-8: give --base");
        base = "";
    }
    return lm_json_write(output, job->settings.out, kinds[kind].config,
                         lm_lora_config(&network->parameters.lora, base));
}

/* A base model stops only at the end of a text, and once it has learned to chat transformers would
 * run on past its reply. So the end of a turn is added, if it is missing. */
static sm86t_status write_stops(struct lm_output *output, const struct lm_job *job,
                                const char *folder)
{
    const sm86t_lm_tokenizer *tokenizer = job->tokenizer;
    json_t *document;
    LM_TRY(lm_json_read(&document, folder, GENERATION_FILE));
    const json_t *given = json_object_get(document, "eos_token_id");
    bool has_it = lm_json_whole(given, INT64_MIN) == tokenizer->chat.end_of_turn;
    if (!has_it) {
        json_t *stops = json_array();
        for (uint32_t at = 0; at < tokenizer->stop_count; at++)
            stops = lm_json_and(stops, json_integer(tokenizer->stops[at]));
        document = lm_json_with(document, "eos_token_id", stops);
    }
    return lm_json_write(output, job->settings.out, GENERATION_FILE, document);
}

static sm86t_status copy_file(struct lm_output *output, const struct lm_job *job, const char *name)
{
    const char *folder = job->pretrained.text_folder;
    if (!*folder) /* a standard shape */
        return SM86T_OK;
    folder = lm_file_exists(folder, name) ? folder : job->pretrained.folder;
    if (!lm_file_exists(folder, name))
        return SM86T_OK;
    if (job->tokenizer->chat.form && strcmp(name, GENERATION_FILE) == 0)
        return write_stops(output, job, folder);
    uint8_t *bytes;
    size_t size;
    LM_TRY(lm_output_open(output, job->settings.out, name));
    LM_TRY(lm_file_read(folder, name, LM_JSON_MOST_BYTES, &bytes, &size));
    lm_output_write(output, bytes, size);
    free(bytes);
    return SM86T_OK;
}

static sm86t_status write_files(struct lm_output files[FILES], const struct lm_network *network,
                                enum kind kind)
{
    for (size_t at = 0; at < COUNT_OF(copied_files); at++)
        LM_TRY(copy_file(&files[at], network->job, copied_files[at]));
    LM_TRY(write_config(&files[CONFIG], network, kind));
    LM_TRY(lm_output_open(&files[WEIGHTS], network->job->settings.out, kinds[kind].weights));
    return write_weights(&files[WEIGHTS], network, kind);
}

sm86t_status lm_result_write(const struct lm_network *network)
{
    const struct lm_job *job = network->job;
    bool is_adapted = network->parameters.use == LM_USE_ADAPTED;
    enum kind kind = is_adapted && !job->settings.merge ? ADAPTER : MODEL;
    struct lm_output *files = calloc(FILES, sizeof *files);
    if (!files)
        return lm_out_of_memory();
    sm86t_status status = lm_outputs_finish(files, FILES, write_files(files, network, kind));
    free(files);
    LM_TRY(status);
    /* The same run may have left the other kind, and transformers would apply the adapter twice. */
    enum kind other = kind == MODEL ? ADAPTER : MODEL;
    LM_TRY(lm_file_remove(job->settings.out, kinds[other].config));
    LM_TRY(lm_file_remove(job->settings.out, kinds[other].weights));
    lm_note(job, "out: %s holds %s", job->settings.out,
            kind == ADAPTER ? "the adapter"
            : is_adapted    ? "the model, with the adapter merged in"
                            : "the model");
    return SM86T_OK;
}
