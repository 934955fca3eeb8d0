/* Writes a store as a Hugging Face folder: safetensors, config.json and tokenizer.json. */
#include "abi.h"
#include "config.h"
#include "export.h"
#include "json.h"
#include "safetensors.h"

#include <string.h>

struct store_part {
    sm86t_store *store;
    sm86t_store_part part;
    sm86t_stream stream;
};

/* The next parameter that has this part of its own. */
static bool next_parameter(void *context, uint32_t *cursor, sm86t_parameter *parameter)
{
    const struct store_part *from = context;
    while (*cursor < sm86t_store_count(from->store)) {
        sm86t_store_at(from->store, (*cursor)++, parameter);
        bool is_frozen = parameter->flags & SM86T_PARAMETER_FROZEN;
        if (!parameter->tied_to && (from->part == SM86T_PART_VALUE || !is_frozen))
            return true;
    }
    return false;
}

static sm86t_status fetch_part(void *context, const sm86t_parameter *parameter, float *values,
                               int64_t count)
{
    const struct store_part *from = context;
    return sm86t_store_read(from->store, parameter->name, from->part, values, count, from->stream);
}

static sm86t_status write_safetensors(struct lm_output *output, sm86t_store *store,
                                      sm86t_store_part part, sm86t_stream stream)
{
    struct store_part from = {store, part, stream};
    struct lm_tensor_source source = {&from, next_parameter, fetch_part};
    return lm_tensors_write(output, &source, SM86T_F32);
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
    json_t *config = lm_config_of(&source->model);
    int32_t end = source->tokenizer->end_of_text;
    config =
        lm_json_with(config, "bos_token_id", end == LM_NO_TOKEN ? json_null() : json_integer(end));
    return lm_json_with(config, "eos_token_id",
                        end == LM_NO_TOKEN ? json_null() : json_integer(end));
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
    LM_TRY(lm_json_write(&files[CONFIG], folder, "config.json", config_of(source)));
    if (source->tokenizer->end_of_text != LM_NO_TOKEN)
        LM_TRY(lm_json_write(&files[TOKENIZER], folder, LM_TOKENIZER_FILE,
                             lm_tokenizer_document(source->tokenizer)));
    LM_TRY(lm_output_open(&files[WEIGHTS], folder, "model.safetensors"));
    return write_safetensors(&files[WEIGHTS], source->store, SM86T_PART_VALUE, source->stream);
}

sm86t_status sm86t_lm_write_folder(const char *path, const sm86t_lm_export *source,
                                   sm86t_stream stream)
{
    struct lm_export ours;
    LM_TRY(lm_export_read(&ours, source, stream));
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !ours.tokenizer->is_from_file,
              "a tokenizer that was read from a folder is not written again: copy its files");
    LM_TRY(sm86t_lm_prepare_folder(path));
    struct lm_output files[FILES] = {0};
    LM_TRY(lm_outputs_finish(files, FILES, write_files(files, path, &ours)));
    bool is_raw = ours.tokenizer->end_of_text == LM_NO_TOKEN;
    return is_raw ? lm_file_remove(path, LM_TOKENIZER_FILE) : SM86T_OK;
}
