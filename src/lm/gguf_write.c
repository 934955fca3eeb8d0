/* Writes a model as a GGUF file, within the rules that llama.cpp adds to the format's. */
#include "abi.h"
#include "export.h"
#include "gguf.h"

#include <string.h>

enum {
    FILE_TYPE_ALL_F32 = 0,
    QUANTIZATION_VERSION = 2,
    TOKEN_NORMAL = 1,
    TOKEN_CONTROL = 3
};

/* With no output it only counts the keys, whose number goes before them. */
struct writer {
    struct lm_output *output;
    uint64_t key_count;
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

static void put_model_keys(struct writer *w, const struct lm_export *source)
{
    const char *architecture = lm_family(source->model.family)->gguf_architecture;
    key_string(w, GGUF_KEY_ARCHITECTURE, architecture);
    key_string(w, "general.name", source->name);
    key_u32(w, "general.file_type", FILE_TYPE_ALL_F32);
    key_u32(w, "general.quantization_version", QUANTIZATION_VERSION);
    const struct lm_setting *setting;
    for (size_t at = 0; (setting = lm_setting(at)); at++) {
        if (!setting->gguf_key)
            continue;
        char name[LM_NAME_BYTES];
        snprintf(name, sizeof name, "%s.%s", architecture, setting->gguf_key);
        double value = lm_setting_get(&source->model, setting);
        if (setting->most)
            key_u32(w, name, (uint32_t)value);
        else
            key_f32(w, name, (float)value);
    }
}

/* Byte-level BPE with no merges, which every split rule tokenizes alike. */
static void put_tokenizer_keys(struct writer *w, const sm86t_lm_tokenizer *tokenizer)
{
    key_string(w, "tokenizer.ggml.model", "gpt2");
    key_string(w, "tokenizer.ggml.pre", "qwen2");
    begin_array(w, GGUF_KEY_TOKENS, GGUF_STRING, tokenizer->size);
    for (int32_t id = 0; id < tokenizer->size; id++) {
        char spelling[LM_SPELLING_BYTES];
        lm_token_spelling(spelling, tokenizer, id);
        put_string(w, spelling);
    }
    begin_array(w, "tokenizer.ggml.token_type", GGUF_I32, tokenizer->size);
    for (int32_t id = 0; id < tokenizer->size; id++)
        put_u32(w, id == tokenizer->end_of_text ? TOKEN_CONTROL : TOKEN_NORMAL);
    begin_array(w, GGUF_KEY_MERGES, GGUF_STRING, 0);

    /* Left unset, llama.cpp would stop at token 11. Raw bytes stop at NUL instead. */
    uint32_t end = tokenizer->end_of_text == LM_NO_TOKEN ? 0 : tokenizer->end_of_text;
    key_u32(w, "tokenizer.ggml.bos_token_id", end);
    key_u32(w, "tokenizer.ggml.eos_token_id", end);
    key_bool(w, "tokenizer.ggml.add_bos_token", false);
}

static void put_keys(struct writer *w, const struct lm_export *source)
{
    put_model_keys(w, source);
    put_tokenizer_keys(w, source->tokenizer);
}

static void put_tensor_records(struct writer *w, const sm86t_lm_model *model)
{
    uint64_t offset = 0;
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, model);) {
        put_string(w, weight.gguf_name);
        put_u32(w, weight.rank);
        for (uint32_t axis = weight.rank; axis > 0; axis--)
            put_u64(w, weight.shape[axis - 1]);
        put_u32(w, GGUF_TENSOR_F32);
        put_u64(w, offset);
        offset += weight.elements * sizeof(float);
        offset += -offset % GGUF_DEFAULT_ALIGNMENT;
    }
}

static sm86t_status write_file(struct lm_output *output, const struct lm_export *source)
{
    struct writer counter = {NULL};
    put_keys(&counter, source);
    uint64_t tensor_count = 0;
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, &source->model);)
        tensor_count++;

    struct writer writer = {output};
    put(&writer, GGUF_MAGIC, GGUF_MAGIC_BYTES);
    put_u32(&writer, GGUF_VERSION);
    put_u64(&writer, tensor_count);
    put_u64(&writer, counter.key_count);
    put_keys(&writer, source);
    put_tensor_records(&writer, &source->model);
    lm_output_pad(output, 0, GGUF_DEFAULT_ALIGNMENT);
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, &source->model);) {
        LM_TRY(lm_export_floats(output, source->store, weight.name, SM86T_PART_VALUE,
                                weight.elements, source->stream));
        lm_output_pad(output, 0, GGUF_DEFAULT_ALIGNMENT);
    }
    return SM86T_OK;
}

sm86t_status sm86t_lm_write_gguf(const char *path, const sm86t_lm_export *source,
                                 sm86t_stream stream)
{
    struct lm_export ours;
    LM_TRY(lm_export_read(&ours, source, stream));
    struct lm_output output = {0};
    LM_TRY(lm_output_open(&output, NULL, path));
    return lm_outputs_finish(&output, 1, write_file(&output, &ours));
}
