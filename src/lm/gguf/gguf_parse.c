/* Finds the keys and tensors of a GGUF file. Every read goes through `take`, which is bounded. */
#include "abi.h"
#include "gguf.h"

#include <stdlib.h>
#include <string.h>

#define WELL_FORMED(rule, ...) LM_DEMAND(SM86T_ERROR_FORMAT, rule, __VA_ARGS__)

enum {
    /* With an empty name: a key of one byte, and a tensor of no dimensions. */
    SMALLEST_KEY_BYTES = 8 + 4 + 1,
    SMALLEST_TENSOR_BYTES = 8 + 4 + 4 + 8
};

/* For a string, the least that it takes. */
static const uint8_t type_bytes[GGUF_TYPES] = {
    [GGUF_U8] = 1,  [GGUF_I8] = 1,  [GGUF_BOOL] = 1, [GGUF_U16] = 2,
    [GGUF_I16] = 2, [GGUF_U32] = 4, [GGUF_I32] = 4,  [GGUF_F32] = 4,
    [GGUF_U64] = 8, [GGUF_I64] = 8, [GGUF_F64] = 8,  [GGUF_STRING] = 8,
};

static struct gguf_span take(struct gguf_span *span, uint64_t bytes)
{
    span->overran |= bytes > span->size;
    struct gguf_span taken = {span->bytes, span->overran ? 0 : bytes, span->overran};
    span->bytes += taken.size;
    span->size -= taken.size;
    return taken;
}

static void take_into(struct gguf_span *span, void *value, size_t bytes)
{
    struct gguf_span taken = take(span, bytes);
    memset(value, 0, bytes);
    memcpy(value, taken.bytes, taken.size);
}

static uint64_t take_u64(struct gguf_span *span)
{
    uint64_t value;
    take_into(span, &value, sizeof value);
    return value;
}

uint32_t gguf_take_u32(struct gguf_span *span)
{
    uint32_t value;
    take_into(span, &value, sizeof value);
    return value;
}

float gguf_take_f32(struct gguf_span *span)
{
    float value;
    take_into(span, &value, sizeof value);
    return value;
}

struct gguf_span gguf_take_string(struct gguf_span *span)
{
    return take(span, take_u64(span));
}

bool gguf_span_is(struct gguf_span span, const char *text)
{
    return span.size == strlen(text) && memcmp(span.bytes, text, span.size) == 0;
}

static sm86t_status parse_key(struct gguf_key *key, struct gguf_span *rest)
{
    key->name = gguf_take_string(rest);
    uint32_t type = gguf_take_u32(rest);
    key->is_array = type == GGUF_ARRAY;
    if (key->is_array)
        type = gguf_take_u32(rest);
    key->count = key->is_array ? take_u64(rest) : 1;
    WELL_FORMED(type < GGUF_TYPES && type_bytes[type], "a key has values of type %u", type);
    WELL_FORMED(key->count <= rest->size / type_bytes[type], "it ends inside a key");
    key->type = type;

    key->values = *rest;
    if (type == GGUF_STRING) {
        for (uint64_t at = 0; at < key->count; at++)
            gguf_take_string(rest);
    } else {
        take(rest, key->count * type_bytes[type]);
    }
    key->values.size -= rest->size;
    WELL_FORMED(!rest->overran, "it ends inside a key");
    return SM86T_OK;
}

static sm86t_status parse_tensor(struct gguf_tensor *tensor, struct gguf_span *rest)
{
    tensor->name = gguf_take_string(rest);
    tensor->rank = gguf_take_u32(rest);
    WELL_FORMED(tensor->rank <= GGUF_MAX_RANK, "a tensor has %u dimensions", tensor->rank);
    for (uint32_t axis = tensor->rank; axis > 0; axis--)
        tensor->shape[axis - 1] = take_u64(rest);
    tensor->type = gguf_take_u32(rest);
    tensor->offset = take_u64(rest);
    WELL_FORMED(!rest->overran, "it ends inside the list of tensors");
    return SM86T_OK;
}

static sm86t_status parse_header(struct gguf *file, struct gguf_span *rest)
{
    WELL_FORMED(gguf_span_is(take(rest, GGUF_MAGIC_BYTES), GGUF_MAGIC), "it is not a GGUF file");
    uint32_t version = gguf_take_u32(rest);
    file->tensor_count = take_u64(rest);
    file->key_count = take_u64(rest);
    WELL_FORMED(!rest->overran, "it ends inside its header");
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, version == GGUF_VERSION,
              "it is GGUF version %u, and only %d is supported", version, GGUF_VERSION);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED,
              file->key_count <= GGUF_MOST_ENTRIES && file->tensor_count <= GGUF_MOST_ENTRIES,
              "it counts more keys or tensors than the limit of %d", GGUF_MOST_ENTRIES);
    return SM86T_OK;
}

sm86t_status gguf_check_header(const uint8_t *bytes, size_t size)
{
    return parse_header(&(struct gguf){0}, &(struct gguf_span){bytes, size});
}

static sm86t_status make_room(struct gguf *file, const struct gguf_span *rest)
{
    WELL_FORMED(file->key_count <= rest->size / SMALLEST_KEY_BYTES &&
                    file->tensor_count <= rest->size / SMALLEST_TENSOR_BYTES,
                "it is too short for the keys and tensors that it counts");
    file->keys = calloc(file->key_count + 1, sizeof *file->keys);
    file->tensors = calloc(file->tensor_count + 1, sizeof *file->tensors);
    return file->keys && file->tensors ? SM86T_OK : lm_out_of_memory();
}

static const struct gguf_key *find_key(const struct gguf *file, const char *name)
{
    for (uint64_t at = 0; at < file->key_count; at++) {
        if (gguf_span_is(file->keys[at].name, name))
            return &file->keys[at];
    }
    return NULL;
}

static sm86t_status find_alignment(struct gguf *file)
{
    static const char name[] = "general.alignment";
    file->alignment = GGUF_DEFAULT_ALIGNMENT;
    if (!find_key(file, name))
        return SM86T_OK;
    struct gguf_key key;
    LM_TRY(gguf_key(file, &key, name, GGUF_U32, false));
    file->alignment = gguf_take_u32(&key.values);
    WELL_FORMED(file->alignment >= sizeof(float) && !(file->alignment & (file->alignment - 1)),
                "its alignment, %u, is not a power of two from 4 up", file->alignment);
    return SM86T_OK;
}

static int by_name(const void *left, const void *right)
{
    const struct gguf_span *a = &((const struct gguf_tensor *)left)->name;
    const struct gguf_span *b = &((const struct gguf_tensor *)right)->name;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return memcmp(a->bytes, b->bytes, a->size);
}

sm86t_status gguf_parse(struct gguf *file, const uint8_t *bytes, size_t size)
{
    *file = (struct gguf){0};
    struct gguf_span rest = {bytes, size};
    LM_TRY(parse_header(file, &rest));
    LM_TRY(make_room(file, &rest));
    for (uint64_t at = 0; at < file->key_count; at++)
        LM_TRY(parse_key(&file->keys[at], &rest));
    for (uint64_t at = 0; at < file->tensor_count; at++)
        LM_TRY(parse_tensor(&file->tensors[at], &rest));
    qsort(file->tensors, file->tensor_count, sizeof *file->tensors, by_name);
    LM_TRY(find_alignment(file));
    take(&rest, (file->alignment - (size - rest.size) % file->alignment) % file->alignment);
    file->data = take(&rest, rest.size);
    return SM86T_OK;
}

void gguf_free(struct gguf *file)
{
    free(file->keys);
    free(file->tensors);
}

bool gguf_has_key(const struct gguf *file, const char *name)
{
    return find_key(file, name) != NULL;
}

sm86t_status gguf_key(const struct gguf *file, struct gguf_key *key, const char *name,
                      enum gguf_type type, bool is_array)
{
    const struct gguf_key *found = find_key(file, name);
    WELL_FORMED(found, "it lacks the key %s", name);
    WELL_FORMED(found->type == type && found->is_array == is_array, "its key %s has the wrong type",
                name);
    *key = *found;
    return SM86T_OK;
}

const struct gguf_tensor *gguf_tensor(const struct gguf *file, const char *name)
{
    struct gguf_tensor key = {{(const uint8_t *)name, strlen(name)}};
    return bsearch(&key, file->tensors, file->tensor_count, sizeof key, by_name);
}
