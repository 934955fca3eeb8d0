/* Gathers a tokenizer from the files of a Hugging Face folder. */
#include "json.h"
#include "text_file.h"
#include "tokenizer.h"

#include <stdlib.h>
#include <string.h>

static const char TEMPLATE_FILE[] = "chat_template.jinja";

enum file {
    TOKENIZER,
    SETTINGS,
    SPECIAL_TOKENS,
    CONFIG,
    GENERATION,
    FILES
};

static const char *const file_names[FILES] = {LM_TOKENIZER_FILE, "tokenizer_config.json",
                                              "special_tokens_map.json", "config.json",
                                              "generation_config.json"};

static const char *const special_keys[] = {"bos_token", "eos_token", "pad_token", "unk_token"};

static sm86t_status read_vocabulary(sm86t_lm_tokenizer **out, const char *folder,
                                    json_t *const files[FILES])
{
    if (!files[TOKENIZER]) {
        json_int_t size = lm_json_whole(json_object_get(files[CONFIG], "vocab_size"), 0);
        LM_DEMAND(
            SM86T_ERROR_IO, size == LM_BYTE_VALUES,
            "%s has no %s, which only a model of raw bytes, with a vocab_size of %d, may lack",
            folder, LM_TOKENIZER_FILE, LM_BYTE_VALUES);
        return sm86t_lm_tokenizer_of_bytes(out);
    }
    sm86t_status status = lm_tokenizer_parse(out, files[TOKENIZER]);
    if (status != SM86T_OK)
        return lm_fail(status, "%s/%s: %s", folder, LM_TOKENIZER_FILE, sm86t_last_error());
    return SM86T_OK;
}

/* A special token is a string, or an object with "content". NULL if no file names it. */
static json_t *special_text(json_t *const files[FILES], const char *key)
{
    json_t *token = lm_json_given(files[SETTINGS], key);
    if (!token)
        token = lm_json_given(files[SPECIAL_TOKENS], key);
    if (json_is_object(token))
        token = json_object_get(token, "content");
    return json_is_string(token) ? token : NULL;
}

static int32_t special_id(const sm86t_lm_tokenizer *tokenizer, json_t *const files[FILES],
                          const char *key)
{
    const char *text = json_string_value(special_text(files, key));
    return text ? lm_token_named(tokenizer, text) : LM_NO_TOKEN;
}

static int32_t id_within(const sm86t_lm_tokenizer *tokenizer, const json_t *id)
{
    json_int_t value = lm_json_whole(id, LM_NO_TOKEN);
    return value >= 0 && value < tokenizer->size ? (int32_t)value : LM_NO_TOKEN;
}

static void read_special_tokens(sm86t_lm_tokenizer *tokenizer, json_t *const files[FILES])
{
    lm_tokenizer_add_stop(tokenizer, special_id(tokenizer, files, "eos_token"));
    int32_t begin = tokenizer->start;
    if (begin == LM_NO_TOKEN)
        begin = special_id(tokenizer, files, "bos_token");
    for (enum file file = CONFIG; file <= GENERATION; file++) {
        const json_t *ends = json_object_get(files[file], "eos_token_id");
        lm_tokenizer_add_stop(tokenizer, id_within(tokenizer, ends));
        for (size_t at = 0; at < json_array_size(ends); at++)
            lm_tokenizer_add_stop(tokenizer, id_within(tokenizer, json_array_get(ends, at)));
        if (begin == LM_NO_TOKEN)
            begin = id_within(tokenizer, json_object_get(files[file], "bos_token_id"));
    }
    tokenizer->begin_of_text = begin;
    if (tokenizer->end_of_text == LM_NO_TOKEN)
        lm_tokenizer_add_stop(tokenizer, lm_token_named(tokenizer, LM_END_OF_TEXT));
}

/* The settings hold a string, or a list of templates by name. NULL if there is none. */
static const char *template_in(const json_t *settings)
{
    const json_t *templates = json_object_get(settings, "chat_template");
    for (size_t at = 0; at < json_array_size(templates); at++) {
        const json_t *entry = json_array_get(templates, at);
        const char *source = json_string_value(json_object_get(entry, "template"));
        if (source && lm_json_is(json_object_get(entry, "name"), "\"default\""))
            return source;
    }
    return lm_json_name(templates);
}

static sm86t_status read_chat(sm86t_lm_tokenizer *tokenizer, const char *folder,
                              json_t *const files[FILES])
{
    struct lm_chat *chat = &tokenizer->chat;
    chat->variables = json_object();
    for (size_t at = 0; at < COUNT_OF(special_keys); at++) {
        json_t *text = special_text(files, special_keys[at]);
        if (text)
            chat->variables = lm_json_with(chat->variables, special_keys[at], json_incref(text));
    }
    if (!chat->variables)
        return lm_out_of_memory();
    if (lm_file_exists(folder, TEMPLATE_FILE)) {
        char path[PATH_MAX];
        size_t size;
        LM_TRY(lm_path_of_member(path, folder, TEMPLATE_FILE));
        LM_TRY(lm_text_read(path, JINJA_MOST_SOURCE_BYTES, &chat->source, &size));
    } else if (template_in(files[SETTINGS])) {
        chat->source = strdup(template_in(files[SETTINGS]));
        if (!chat->source)
            return lm_out_of_memory();
    }
    return lm_chat_prepare(tokenizer);
}

static sm86t_status read_folder(sm86t_lm_tokenizer **out, const char *folder, json_t *files[FILES])
{
    for (enum file file = 0; file < FILES; file++) {
        if (lm_file_exists(folder, file_names[file]))
            LM_TRY(lm_json_read(&files[file], folder, file_names[file]));
    }
    LM_TRY(read_vocabulary(out, folder, files));
    read_special_tokens(*out, files);
    return read_chat(*out, folder, files);
}

sm86t_status sm86t_lm_tokenizer_load(sm86t_lm_tokenizer **out, const char *folder)
{
    LM_REQUIRE(out, "out is NULL");
    *out = NULL;
    LM_REQUIRE(folder && *folder, "the folder is not named");
    json_t *files[FILES] = {0};
    sm86t_lm_tokenizer *tokenizer = NULL;
    sm86t_status status = read_folder(&tokenizer, folder, files);
    for (enum file file = 0; file < FILES; file++)
        json_decref(files[file]);
    if (status == SM86T_OK)
        *out = tokenizer;
    else
        sm86t_lm_tokenizer_free(tokenizer);
    return status;
}
