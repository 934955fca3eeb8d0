/* Writes a store as a Hugging Face folder: safetensors, config.json and tokenizer.json. */
#include "abi.h"
#include "config.h"
#include "export.h"
#include "json.h"
#include "store_tensors.h"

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
    LM_TRY(lm_json_write(&files[CONFIG], folder, LM_CONFIG_FILE, config_of(source)));
    if (source->tokenizer->end_of_text != LM_NO_TOKEN)
        LM_TRY(lm_json_write(&files[TOKENIZER], folder, LM_TOKENIZER_FILE,
                             lm_tokenizer_document(source->tokenizer)));
    LM_TRY(lm_output_open(&files[WEIGHTS], folder, "model.safetensors"));
    struct lm_store_tensors weights = {source->store, SM86T_PART_VALUE, source->stream};
    return lm_store_tensors_write(&files[WEIGHTS], weights, SM86T_F32);
}

sm86t_status sm86t_lm_save_folder(const sm86t_lm_source *source, const char *path,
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
