/* Writes the files of a Hugging Face folder: safetensors, config.json and tokenizer.json.
 *
 * Jansson's setters take a NULL value, or object, as a failure, so a failed allocation anywhere in
 * a document comes out as a NULL document. */
#include "abi.h"
#include "export.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAFETENSORS_ALIGNMENT = 8,
    READABLE_JSON = JSON_INDENT(2) | JSON_REAL_PRECISION(15)
};

static const char TOKENIZER_FILE[] = "tokenizer.json";

/* Takes over `value`. On failure the object is dropped, and NULL comes back. */
static json_t *with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

/* Takes over `document`. The caller frees the text. */
static char *text_of(json_t *document, size_t flags)
{
    char *text = NULL;
    size_t bytes = document ? json_dumpb(document, NULL, 0, flags) : 0;
    if (bytes)
        text = calloc(bytes + 1, 1);
    if (text && json_dumpb(document, text, bytes, flags) != bytes) {
        free(text);
        text = NULL;
    }
    json_decref(document);
    return text;
}

static int64_t elements_of(const sm86t_parameter *parameter)
{
    int64_t elements = 1;
    for (uint32_t axis = 0; axis < parameter->rank; axis++)
        elements *= parameter->shape[axis];
    return elements;
}

/* Moves `*index` past the next parameter that has this part of its own; false if there is none. */
static bool next_parameter(sm86t_parameter *parameter, uint32_t *index, const sm86t_store *store,
                           sm86t_store_part part)
{
    *parameter = (sm86t_parameter)SM86T_INIT(sm86t_parameter);
    while (*index < sm86t_store_count(store)) {
        sm86t_store_at(store, (*index)++, parameter);
        bool is_frozen = parameter->flags & SM86T_PARAMETER_FROZEN;
        if (!parameter->tied_to && (part == SM86T_PART_VALUE || !is_frozen))
            return true;
    }
    return false;
}

static json_t *shape_of(const sm86t_parameter *parameter)
{
    json_t *shape = json_array();
    for (uint32_t axis = 0; axis < parameter->rank; axis++) {
        if (json_array_append_new(shape, json_integer(parameter->shape[axis])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return shape;
}

static json_t *safetensors_header(const sm86t_store *store, sm86t_store_part part)
{
    json_t *header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    json_int_t end = 0;
    sm86t_parameter parameter;
    for (uint32_t index = 0; next_parameter(&parameter, &index, store, part);) {
        json_int_t begin = end;
        end += elements_of(&parameter) * (json_int_t)sizeof(float);
        json_t *entry = json_pack("{ss s[II]}", "dtype", "F32", "data_offsets", begin, end);
        header = with(header, parameter.name, with(entry, "shape", shape_of(&parameter)));
    }
    return header;
}

static sm86t_status write_safetensors(struct lm_output *output, sm86t_store *store,
                                      sm86t_store_part part, sm86t_stream stream)
{
    char *header = text_of(safetensors_header(store, part), JSON_COMPACT);
    LM_DEMAND(SM86T_ERROR_OUT_OF_MEMORY, header,
              "the host is out of memory, or a parameter's name is not UTF-8");
    uint64_t padded_bytes = (strlen(header) + SAFETENSORS_ALIGNMENT - 1) / SAFETENSORS_ALIGNMENT *
                            SAFETENSORS_ALIGNMENT;
    lm_output_write(output, &padded_bytes, sizeof padded_bytes);
    lm_output_write(output, header, strlen(header));
    lm_output_pad(output, ' ', SAFETENSORS_ALIGNMENT);
    free(header);

    sm86t_parameter parameter;
    for (uint32_t index = 0; next_parameter(&parameter, &index, store, part);)
        LM_TRY(
            lm_export_floats(output, store, parameter.name, part, elements_of(&parameter), stream));
    return SM86T_OK;
}

sm86t_status sm86t_lm_write_safetensors(const char *path, sm86t_store *store, sm86t_store_part part,
                                        sm86t_stream stream)
{
    LM_REQUIRE(store, "the store is NULL");
    struct lm_output output = {0};
    LM_TRY(lm_output_open(&output, NULL, path));
    return lm_outputs_finish(&output, 1, write_safetensors(&output, store, part, stream));
}

static json_t *config_of(const struct lm_export *source)
{
    const sm86t_lm_model *model = &source->model;
    const struct lm_family *family = lm_family(model->family);
    json_t *config =
        json_pack("{s[s] ss ss ss sb}", "architectures", family->class_name, "model_type",
                  family->model_type, "hidden_act", "silu", "torch_dtype", "float32",
                  "tie_word_embeddings", !lm_model_has(model, LM_OWN_HEAD));
    const struct lm_setting *setting;
    for (size_t at = 0; (setting = lm_setting(at)); at++) {
        double value = lm_setting_get(model, setting);
        config = with(config, setting->config_key,
                      setting->most ? json_integer((json_int_t)value) : json_real(value));
    }
    int32_t end = source->tokenizer->end_of_text;
    config = with(config, "bos_token_id", end == LM_NO_TOKEN ? json_null() : json_integer(end));
    return with(config, "eos_token_id", end == LM_NO_TOKEN ? json_null() : json_integer(end));
}

static json_t *byte_level_step(void)
{
    return json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", false,
                     "trim_offsets", false, "use_regex", false);
}

/* Byte-level BPE with no merges. */
static json_t *tokenizer_of(const sm86t_lm_tokenizer *tokenizer)
{
    json_t *vocabulary = json_object();
    for (int32_t id = 0; id < tokenizer->size; id++) {
        char spelling[LM_SPELLING_BYTES];
        lm_token_spelling(spelling, tokenizer, id);
        vocabulary = with(vocabulary, spelling, json_integer(id));
    }
    json_t *model = with(json_pack("{ss s[]}", "type", "BPE", "merges"), "vocab", vocabulary);
    json_t *document =
        json_pack("{ss s[{si ss sb sb sb sb sb}]}", "version", "1.0", "added_tokens", "id",
                  tokenizer->end_of_text, "content", LM_END_OF_TEXT, "single_word", false, "lstrip",
                  false, "rstrip", false, "normalized", false, "special", true);
    document = with(document, "pre_tokenizer", byte_level_step());
    document = with(document, "decoder", byte_level_step());
    return with(document, "model", model);
}

/* Takes over `document`. */
static sm86t_status write_json(struct lm_output *output, const char *folder, const char *name,
                               json_t *document)
{
    char *text = text_of(document, READABLE_JSON);
    if (!text)
        return lm_out_of_memory();
    sm86t_status status = lm_output_open(output, folder, name);
    if (status == SM86T_OK) {
        lm_output_write(output, text, strlen(text));
        lm_output_write(output, "\n", 1);
    }
    free(text);
    return status;
}

enum {
    WEIGHTS,
    TOKENIZER,
    CONFIG, /* last, so that a folder with a config has the rest */
    FILES
};

static sm86t_status write_files(struct lm_output files[FILES], const char *folder,
                                const struct lm_export *source)
{
    LM_TRY(write_json(&files[CONFIG], folder, "config.json", config_of(source)));
    if (source->tokenizer->end_of_text != LM_NO_TOKEN)
        LM_TRY(
            write_json(&files[TOKENIZER], folder, TOKENIZER_FILE, tokenizer_of(source->tokenizer)));
    LM_TRY(lm_output_open(&files[WEIGHTS], folder, "model.safetensors"));
    return write_safetensors(&files[WEIGHTS], source->store, SM86T_PART_VALUE, source->stream);
}

sm86t_status sm86t_lm_write_folder(const char *path, const sm86t_lm_export *source,
                                   sm86t_stream stream)
{
    struct lm_export ours;
    LM_TRY(lm_export_read(&ours, source, stream));
    LM_TRY(sm86t_lm_prepare_folder(path));
    struct lm_output files[FILES] = {0};
    LM_TRY(lm_outputs_finish(files, FILES, write_files(files, path, &ours)));
    bool is_raw = ours.tokenizer->end_of_text == LM_NO_TOKEN;
    return is_raw ? lm_file_remove(path, TOKENIZER_FILE) : SM86T_OK;
}
