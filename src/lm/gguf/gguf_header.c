/* All that comes before a GGUF file's data, within the rules that llama.cpp adds to the format's.
 */
#include "gguf.h"
#include "gguf_write.h"

#include <fnmatch.h>
#include <string.h>

enum {
    QUANTIZATION_VERSION = 2
};

enum token_type {
    TOKEN_NORMAL = 1,
    TOKEN_CONTROL = 3,
    TOKEN_USER_DEFINED = 4,
    TOKEN_UNUSED = 5
};

#define QWEN_PATTERN(digits)                                                                       \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                           \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* llama.cpp knows split rules only by name. */
static const struct {
    const char *name;
    const char *patterns[2];
    bool takes_whole_words;
} known_rules[] = {
    {"qwen2", {QWEN_PATTERN("\\p{N}")}},
    {"gpt-2", {LM_PATTERN_GPT2}},
    {"smollm", {LM_PATTERN_DIGIT, LM_PATTERN_GPT2}},
    {"llama-bpe", {QWEN_PATTERN("\\p{N}{1,3}")}, true},
    {"smaug-bpe", {QWEN_PATTERN("\\p{N}{1,3}")}},
};

/* With no output it only counts the keys, whose number goes before them. */
struct writer {
    struct lm_output *output;
    uint64_t key_count;
    struct lm_bytes spelling;
};

static void put(struct writer *w, const void *bytes, size_t count)
{
    if (w->output)
        lm_output_write(w->output, bytes, count);
}

static void put_u32(struct writer *w, uint32_t value)
{
    put(w, &value, sizeof value);
}

static void put_u64(struct writer *w, uint64_t value)
{
    put(w, &value, sizeof value);
}

static void put_spelling(struct writer *w)
{
    put_u64(w, w->spelling.size);
    put(w, w->spelling.data, w->spelling.size);
    w->spelling.size = 0;
}

static void put_string(struct writer *w, const char *text)
{
    put_u64(w, strlen(text));
    put(w, text, strlen(text));
}

static void begin_key(struct writer *w, const char *name, enum gguf_type type)
{
    put_string(w, name);
    put_u32(w, type);
    w->key_count++;
}

static void begin_array(struct writer *w, const char *name, enum gguf_type type, uint64_t count)
{
    begin_key(w, name, GGUF_ARRAY);
    put_u32(w, type);
    put_u64(w, count);
}

static void key_u32(struct writer *w, const char *name, uint32_t value)
{
    begin_key(w, name, GGUF_U32);
    put_u32(w, value);
}

static void key_f32(struct writer *w, const char *name, float value)
{
    begin_key(w, name, GGUF_F32);
    put(w, &value, sizeof value);
}

static void key_bool(struct writer *w, const char *name, uint8_t value)
{
    begin_key(w, name, GGUF_BOOL);
    put(w, &value, sizeof value);
}

static void key_string(struct writer *w, const char *name, const char *text)
{
    begin_key(w, name, GGUF_STRING);
    put_string(w, text);
}

static void put_model_keys(struct writer *w, const sm86t_lm_model *model)
{
    char name[LM_NAME_BYTES];
    const struct lm_setting *setting;
    for (size_t at = 0; (setting = lm_setting(at)); at++) {
        if (!setting->gguf_key)
            continue;
        gguf_model_key(name, model, setting->gguf_key);
        double value = lm_setting_get(model, setting);
        if (setting->most)
            key_u32(w, name, (uint32_t)value);
        else
            key_f32(w, name, (float)value);
    }
    static const char *const head_keys[] = {GGUF_KEY_HEAD_SIZE, "attention.value_length"};
    for (size_t at = 0; at < COUNT_OF(head_keys); at++) {
        gguf_model_key(name, model, head_keys[at]);
        if (model->head_size * model->heads != model->width)
            key_u32(w, name, model->head_size);
    }
}

/* NULL if llama.cpp has none that match. With no merges, any rules give the same ids. */
static const char *rules_name(const sm86t_lm_tokenizer *tokenizer)
{
    const struct lm_split_rules *rules = &tokenizer->rules;
    bool takes_whole_words = tokenizer->word_index.slots;
    for (size_t at = 0; at < COUNT_OF(known_rules); at++) {
        const char *const *patterns = known_rules[at].patterns;
        bool matches = known_rules[at].takes_whole_words == takes_whole_words &&
                       rules->count == (patterns[1] ? 2U : 1U);
        for (size_t rule = 0; matches && rule < rules->count; rule++)
            matches = strcmp(rules->patterns[rule], patterns[rule]) == 0;
        if (matches)
            return known_rules[at].name;
    }
    return tokenizer->merge_count == 0 && !takes_whole_words ? known_rules[0].name : NULL;
}

static enum token_type type_of(const sm86t_lm_tokenizer *tokenizer, int32_t id)
{
    static const enum token_type types[] = {[LM_TOKEN_UNUSED] = TOKEN_UNUSED,
                                            [LM_TOKEN_NORMAL] = TOKEN_NORMAL,
                                            [LM_TOKEN_ADDED] = TOKEN_USER_DEFINED,
                                            [LM_TOKEN_SPECIAL] = TOKEN_CONTROL};
    if (id >= tokenizer->size)
        return TOKEN_UNUSED;
    /* llama.cpp expects these to be control tokens, whatever tokenizer.json calls them. */
    const struct lm_token *token = &tokenizer->tokens[id];
    if (token->kind == LM_TOKEN_ADDED && fnmatch("<|*|>", lm_token_bytes(tokenizer, id), 0) == 0)
        return TOKEN_CONTROL;
    return types[token->kind];
}

/* There must be a token for each row of the embedding, and no two alike. */
static void put_vocabulary(struct writer *w, const sm86t_lm_tokenizer *tokenizer, int64_t rows)
{
    begin_array(w, GGUF_KEY_TOKENS, GGUF_STRING, rows);
    for (int32_t id = 0; w->output && id < rows; id++) {
        if (type_of(tokenizer, id) == TOKEN_UNUSED) {
            char filler[LM_NAME_BYTES];
            snprintf(filler, sizeof filler, "[PAD%d]", id);
            put_string(w, filler);
        } else {
            lm_spell(&w->spelling, tokenizer, id);
            put_spelling(w);
        }
    }
    begin_array(w, "tokenizer.ggml.token_type", GGUF_I32, rows);
    for (int32_t id = 0; id < rows; id++)
        put_u32(w, type_of(tokenizer, id));
    begin_array(w, GGUF_KEY_MERGES, GGUF_STRING, tokenizer->merge_count);
    for (size_t rank = 0; w->output && rank < tokenizer->merge_count; rank++) {
        lm_spell(&w->spelling, tokenizer, tokenizer->merges[rank].left);
        lm_bytes_append_text(&w->spelling, " ");
        lm_spell(&w->spelling, tokenizer, tokenizer->merges[rank].right);
        put_spelling(w);
    }
}

/* Left unset, the first two would be token 11. Raw bytes stop at NUL instead. llama.cpp has three
 * keys for tokens that end a reply, and finds the usual ones by their spelling as well. */
static void put_special_tokens(struct writer *w, const sm86t_lm_tokenizer *tokenizer)
{
    int32_t end = tokenizer->end_of_text == LM_NO_TOKEN ? 0 : tokenizer->end_of_text;
    int32_t begin = tokenizer->begin_of_text == LM_NO_TOKEN ? end : tokenizer->begin_of_text;
    key_u32(w, "tokenizer.ggml.bos_token_id", begin);
    key_u32(w, "tokenizer.ggml.eos_token_id", end);
    key_bool(w, "tokenizer.ggml.add_bos_token", tokenizer->start != LM_NO_TOKEN);

    static const char *const keys[] = {"tokenizer.ggml.eot_token_id",
                                       "tokenizer.ggml.eom_token_id"};
    size_t used = 0;
    int32_t end_of_turn = tokenizer->chat.form ? tokenizer->chat.end_of_turn : LM_NO_TOKEN;
    if (end_of_turn != LM_NO_TOKEN)
        key_u32(w, keys[used++], end_of_turn);
    for (uint32_t at = tokenizer->stop_count; at > 1 && used < COUNT_OF(keys); at--) {
        if (tokenizer->stops[at - 1] != end_of_turn)
            key_u32(w, keys[used++], tokenizer->stops[at - 1]);
    }
}

static void put_keys(struct writer *w, const struct gguf_source *source)
{
    const sm86t_lm_tokenizer *tokenizer = source->tokenizer;
    key_string(w, GGUF_KEY_ARCHITECTURE, lm_family(source->model->family)->gguf_architecture);
    key_string(w, "general.name", source->name);
    key_u32(w, "general.file_type", gguf_encoding(source->type)->file_type);
    key_u32(w, "general.quantization_version", QUANTIZATION_VERSION);
    if (source->lora) {
        key_string(w, "general.type", "adapter");
        key_string(w, "adapter.type", "lora");
        key_f32(w, "adapter.lora.alpha", (float)source->lora->alpha);
        return;
    }
    put_model_keys(w, source->model);
    key_string(w, "tokenizer.ggml.model", "gpt2");
    key_string(w, "tokenizer.ggml.pre", rules_name(tokenizer));
    put_vocabulary(w, tokenizer, source->model->vocabulary);
    put_special_tokens(w, tokenizer);
    if (tokenizer->chat.source)
        key_string(w, "tokenizer.chat_template", tokenizer->chat.source);
}

static void put_record(struct writer *w, const struct gguf_entry *entry)
{
    const struct lm_weight *tensor = &entry->tensor;
    put_string(w, tensor->gguf_name);
    put_u32(w, tensor->rank);
    for (uint32_t axis = tensor->rank; axis > 0; axis--)
        put_u64(w, tensor->shape[axis - 1]);
    put_u32(w, entry->encoding->tensor_type);
    put_u64(w, entry->offset);
}

sm86t_status gguf_write_header(struct lm_output *output, const struct gguf_source *source,
                               const struct gguf_entry *entries, size_t count)
{
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, source->lora || rules_name(source->tokenizer),
              "GGUF has no name for this tokenizer's pre_tokenizer and ignore_merges: they must be "
              "those of GPT-2, SmolLM, Qwen or Llama 3");
    struct writer counter = {NULL};
    put_keys(&counter, source);
    struct writer w = {output};
    put(&w, GGUF_MAGIC, GGUF_MAGIC_BYTES);
    put_u32(&w, GGUF_VERSION);
    put_u64(&w, count);
    put_u64(&w, counter.key_count);
    put_keys(&w, source);
    for (size_t at = 0; at < count; at++)
        put_record(&w, &entries[at]);
    lm_output_pad(output, 0, GGUF_DEFAULT_ALIGNMENT);
    sm86t_status status = lm_bytes_status(&w.spelling);
    lm_bytes_free(&w.spelling);
    return status;
}
