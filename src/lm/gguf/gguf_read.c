/* Reads a model, its tokenizer and its weights from a parsed GGUF file. */
#include "abi.h"
#include "file.h"
#include "gguf.h"
#include "gguf_tensors.h"
#include "tokenizer/tokenizer.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_QUOTED_BYTES = 40
};

static sm86t_status read_family(const struct gguf *file, sm86t_lm_family *family)
{
    struct gguf_key key;
    LM_TRY(gguf_key(file, &key, GGUF_KEY_ARCHITECTURE, GGUF_STRING, false));
    struct gguf_span name = gguf_take_string(&key.values);
    for (*family = 0; lm_family(*family); ++*family) {
        if (gguf_span_is(name, lm_family(*family)->gguf_architecture))
            return SM86T_OK;
    }
    return lm_fail(SM86T_ERROR_UNSUPPORTED, "its architecture, \"%.*s\", is not supported",
                   name.size < MOST_QUOTED_BYTES ? (int)name.size : MOST_QUOTED_BYTES, name.bytes);
}

static sm86t_status read_setting(const struct gguf *file, sm86t_lm_model *model,
                                 const struct lm_setting *setting)
{
    char name[LM_NAME_BYTES];
    gguf_model_key(name, model, setting->gguf_key);
    struct gguf_key key;
    LM_TRY(gguf_key(file, &key, name, setting->most ? GGUF_U32 : GGUF_F32, false));
    double value = setting->most ? (double)gguf_take_u32(&key.values) : gguf_take_f32(&key.values);
    LM_DEMAND(SM86T_ERROR_FORMAT, value > 0, "its key %s is not positive", name);
    lm_setting_set(model, setting, value);
    return SM86T_OK;
}

/* The key is there only if the size is not the usual one. */
static sm86t_status read_head_size(const struct gguf *file, sm86t_lm_model *model)
{
    char name[LM_NAME_BYTES];
    gguf_model_key(name, model, GGUF_KEY_HEAD_SIZE);
    if (!gguf_has_key(file, name))
        return SM86T_OK;
    struct gguf_key key;
    LM_TRY(gguf_key(file, &key, name, GGUF_U32, false));
    model->head_size = gguf_take_u32(&key.values);
    return SM86T_OK;
}

static sm86t_status read_model(const struct gguf *file, sm86t_lm_model *model, int64_t vocabulary)
{
    sm86t_lm_model stated = {sizeof stated, .flags = SM86T_LM_MODEL_TIED, .vocabulary = vocabulary};
    LM_TRY(read_family(file, &stated.family));
    const struct lm_setting *setting;
    for (size_t at = 0; (setting = lm_setting(at)); at++) {
        if (setting->gguf_key)
            LM_TRY(read_setting(file, &stated, setting));
    }
    LM_TRY(read_head_size(file, &stated));
    if (lm_model_read(model, &stated) != SM86T_OK)
        return SM86T_ERROR_FORMAT;
    struct lm_weight head;
    lm_weight_describe(&head, model, LM_HEAD, 0);
    if (gguf_tensor(file, head.gguf_name))
        model->flags = 0;
    return SM86T_OK;
}

/* Gives -1 unless the token is one byte. */
static sm86t_status byte_spelled(int *byte, struct gguf_span token)
{
    struct lm_bytes bytes = {0};
    bool is_byte = lm_unspell(&bytes, (const char *)token.bytes, token.size) && bytes.size == 1;
    *byte = is_byte ? (uint8_t)bytes.data[0] : -1;
    sm86t_status status = lm_bytes_status(&bytes);
    lm_bytes_free(&bytes);
    return status;
}

/* Ours are single bytes in order of value, and then perhaps the end of text. */
static sm86t_status read_tokenizer(const struct gguf *file, sm86t_lm_tokenizer **out)
{
    struct gguf_key tokens;
    struct gguf_key merges;
    LM_TRY(gguf_key(file, &tokens, GGUF_KEY_TOKENS, GGUF_STRING, true));
    LM_TRY(gguf_key(file, &merges, GGUF_KEY_MERGES, GGUF_STRING, true));
    char bytes[LM_BYTE_VALUES];
    uint64_t count = 0;
    struct gguf_span token = {0};
    for (int previous = LM_NO_TOKEN; count < tokens.count; count++) {
        token = gguf_take_string(&tokens.values);
        int byte;
        LM_TRY(byte_spelled(&byte, token));
        if (byte <= previous)
            break;
        bytes[count] = (char)byte;
        previous = byte;
    }
    bool is_raw = count == LM_BYTE_VALUES && count == tokens.count;
    bool has_end = count > 0 && count + 1 == tokens.count && gguf_span_is(token, LM_END_OF_TEXT);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, merges.count == 0 && (is_raw || has_end),
              "its tokenizer is not one of raw bytes or of characters");
    return is_raw ? sm86t_lm_tokenizer_of_bytes(out)
                  : sm86t_lm_tokenizer_of_characters(out, bytes, count);
}

static sm86t_status check_tensor(const struct gguf *file, const struct lm_weight *weight,
                                 uint64_t *unclaimed_bytes)
{
    const char *name = weight->gguf_name;
    const struct gguf_tensor *tensor = gguf_tensor(file, name);
    LM_DEMAND(SM86T_ERROR_FORMAT, tensor, "it lacks the tensor %s", name);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, tensor->type == GGUF_TENSOR_F32,
              "its tensor %s has type %u, and only f32 is supported", name, tensor->type);
    bool fits = tensor->rank == weight->rank;
    for (uint32_t axis = 0; axis < weight->rank; axis++)
        fits &= tensor->shape[axis] == (uint64_t)weight->shape[axis];
    LM_DEMAND(SM86T_ERROR_FORMAT, fits, "its tensor %s has a shape that does not fit the model",
              name);
    LM_DEMAND(SM86T_ERROR_FORMAT, tensor->offset % file->alignment == 0,
              "its tensor %s is misaligned", name);
    /* Counting the bytes too keeps a small file of overlapping tensors from filling memory. */
    uint64_t bytes = weight->elements * sizeof(float);
    LM_DEMAND(SM86T_ERROR_FORMAT,
              bytes <= *unclaimed_bytes && tensor->offset <= file->data.size - bytes,
              "it ends inside the tensor %s", name);
    *unclaimed_bytes -= bytes;
    return SM86T_OK;
}

static sm86t_status check_tensors(const struct gguf *file, const sm86t_lm_model *model)
{
    uint64_t needed = 0;
    uint64_t unclaimed_bytes = file->data.size;
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, model); needed++)
        LM_TRY(check_tensor(file, &weight, &unclaimed_bytes));
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, file->tensor_count == needed,
              "it has %llu tensors, but its model uses %llu",
              (unsigned long long)file->tensor_count, (unsigned long long)needed);
    return SM86T_OK;
}

static sm86t_status read_weight(const struct gguf *file, sm86t_store *store,
                                const sm86t_lm_model *model, const struct lm_weight *weight,
                                sm86t_stream stream)
{
    const uint8_t *rows = file->data.bytes + gguf_tensor(file, weight->gguf_name)->offset;
    int64_t row_size = weight->elements / weight->shape[0];
    float *values = malloc(weight->elements * sizeof *values);
    if (!values)
        return lm_out_of_memory();
    for (int64_t row = 0; row < weight->shape[0]; row++)
        memcpy(values + gguf_source_row(model, weight->kind, row) * row_size,
               rows + row * row_size * sizeof *values, row_size * sizeof *values);
    sm86t_status status =
        sm86t_store_write(store, weight->name, SM86T_PART_VALUE, values, weight->elements, stream);
    free(values);
    return status;
}

static sm86t_status read_file(const struct gguf *file, sm86t_store *store, sm86t_lm_model *model,
                              sm86t_lm_tokenizer **tokenizer, sm86t_stream stream)
{
    LM_TRY(read_tokenizer(file, tokenizer));
    LM_TRY(read_model(file, model, sm86t_lm_tokenizer_size(*tokenizer)));
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !gguf_tensor(file, GGUF_ROPE_DIVISORS),
              "its tensor %s is not supported", GGUF_ROPE_DIVISORS);
    LM_TRY(check_tensors(file, model));
    LM_TRY(sm86t_lm_add_parameters(store, model, SM86T_F32));
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, model);)
        LM_TRY(read_weight(file, store, model, &weight, stream));
    return SM86T_OK;
}

static sm86t_status check_header(const struct lm_input *input)
{
    uint8_t header[GGUF_HEADER_BYTES];
    size_t size = input->size < sizeof header ? input->size : sizeof header;
    LM_TRY(lm_input_read(input, 0, header, size));
    return lm_within(gguf_check_header(header, size), "cannot read %s", input->path);
}

/* A file of another kind is refused unread, however large it is. */
static sm86t_status read_bytes(const char *path, uint8_t **bytes, size_t *size)
{
    struct lm_input input;
    sm86t_status status = lm_input_open(&input, NULL, path);
    if (status == SM86T_OK)
        status = check_header(&input);
    lm_input_close(&input);
    LM_TRY(status);
    return lm_file_read(NULL, path, UINT64_MAX, bytes, size);
}

sm86t_status sm86t_lm_load_gguf(sm86t_store *store, sm86t_lm_model *model,
                                sm86t_lm_tokenizer **tokenizer, const char *path,
                                sm86t_stream stream)
{
    LM_REQUIRE(tokenizer, "the place for the tokenizer is NULL");
    *tokenizer = NULL;
    LM_REQUIRE(store && sm86t_store_count(store) == 0, "a GGUF file is read into an empty store");
    LM_TRY(lm_check_struct(model, "the model"));
    uint8_t *bytes;
    size_t size;
    LM_TRY(read_bytes(path, &bytes, &size));

    struct gguf file;
    sm86t_lm_model our_model;
    sm86t_lm_tokenizer *our_tokenizer = NULL;
    sm86t_status status = gguf_parse(&file, bytes, size);
    if (status == SM86T_OK)
        status = read_file(&file, store, &our_model, &our_tokenizer, stream);
    gguf_free(&file);
    free(bytes);
    if (status != SM86T_OK) {
        sm86t_lm_tokenizer_free(our_tokenizer);
        return lm_fail(status, "cannot read %s: %s", path, sm86t_last_error());
    }
    lm_write_struct(model, &our_model, sizeof our_model);
    *tokenizer = our_tokenizer;
    return SM86T_OK;
}
