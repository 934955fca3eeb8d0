#include "safetensors.h"

#include "abi.h"
#include "floats.h"
#include "json.h"

#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 8,
    MOST_HEADER_BYTES = 32 << 20, /* of all the shards together */
    MOST_SHARDS = 1000,
    SHAPE_TEXT_BYTES = 24 * SM86T_MAX_RANK
};

static const int64_t MOST_ELEMENTS = (int64_t)1 << 48;
static const char METADATA[] = "__metadata__";

static const char *const dtype_names[] = {
    [SM86T_F32] = "F32", [SM86T_BF16] = "BF16", [SM86T_F16] = "F16"};

struct lm_shard {
    struct lm_shard *next;
    struct lm_input input;
    json_t *header; /* holds the tensors' names */
};

static sm86t_status damaged(const struct lm_shard *shard, const char *cause)
{
    return lm_fail(SM86T_ERROR_FORMAT, "%s is damaged, or is not safetensors: %s",
                   shard->input.path, cause);
}

static sm86t_status read_header(struct lm_shard *shard, uint64_t *header_bytes,
                                uint64_t *data_start)
{
    uint64_t bytes;
    LM_TRY(lm_input_read(&shard->input, 0, &bytes, sizeof bytes));
    LM_DEMAND(SM86T_ERROR_FORMAT, memcmp(&bytes, "version ", sizeof bytes) != 0,
              "%s is a Git LFS pointer, not the weights: run `git lfs pull` in its folder",
              shard->input.path);
    if (bytes > shard->input.size - sizeof bytes)
        return damaged(shard, "its header's length is too large");
    *header_bytes += bytes;
    *data_start = sizeof bytes + bytes;
    LM_TRY(lm_within(lm_check_size("the header, with those of any other shards,", *header_bytes,
                                   MOST_HEADER_BYTES),
                     "%s", shard->input.path));
    char *text = malloc(bytes + 1);
    if (!text)
        return lm_out_of_memory();
    json_error_t error;
    sm86t_status status = lm_input_read(&shard->input, sizeof bytes, text, bytes);
    if (status == SM86T_OK)
        status = lm_within(lm_json_parse(&shard->header, text, bytes,
                                         JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error),
                           "%s is damaged, or is not safetensors", shard->input.path);
    free(text);
    LM_TRY(status);
    return json_is_object(shard->header) ? SM86T_OK : damaged(shard, "its header is not an object");
}

static bool read_entry(struct lm_tensor *tensor, json_t *entry, uint64_t data_start)
{
    const json_t *shape = json_object_get(entry, "shape");
    json_int_t begin;
    json_int_t end;
    tensor->dtype_name = lm_json_name(json_object_get(entry, "dtype"));
    if (!tensor->dtype_name ||
        json_unpack(json_object_get(entry, "data_offsets"), "[II!]", &begin, &end) != 0)
        return false;
    if (!json_is_array(shape) || json_array_size(shape) > SM86T_MAX_RANK || begin < 0 ||
        end < begin)
        return false;
    tensor->begin = data_start + begin;
    tensor->end = data_start + end;
    tensor->elements = 1;
    for (; tensor->rank < json_array_size(shape); tensor->rank++) {
        const json_t *size = json_array_get(shape, tensor->rank);
        tensor->shape[tensor->rank] = json_is_integer(size) ? json_integer_value(size) : -1;
        if (tensor->shape[tensor->rank] < 0 ||
            __builtin_mul_overflow(tensor->elements, tensor->shape[tensor->rank],
                                   &tensor->elements) ||
            tensor->elements > MOST_ELEMENTS)
            return false;
    }
    for (sm86t_dtype dtype = SM86T_F32; dtype < COUNT_OF(dtype_names); dtype++) {
        if (strcmp(tensor->dtype_name, dtype_names[dtype]) == 0)
            tensor->dtype = dtype;
    }
    return !tensor->dtype || end - begin == tensor->elements * sm86t_dtype_bytes(tensor->dtype);
}

static int by_place(const void *left, const void *right)
{
    const struct lm_tensor *a = left;
    const struct lm_tensor *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct lm_tensor *)left)->name, ((const struct lm_tensor *)right)->name);
}

/* The tensors must cover the data exactly, which also catches a download that was cut short. */
static sm86t_status check_cover(const struct lm_shard *shard, struct lm_tensor *tensors,
                                size_t count, uint64_t end)
{
    qsort(tensors, count, sizeof *tensors, by_place);
    for (size_t at = 0; at < count; end = tensors[at++].end) {
        if (tensors[at].begin != end)
            return damaged(shard, "its tensors overlap or leave a gap");
    }
    LM_DEMAND(SM86T_ERROR_FORMAT, end <= shard->input.size,
              "%s is cut short: it has %llu bytes of %llu", shard->input.path,
              (unsigned long long)shard->input.size, (unsigned long long)end);
    return end == shard->input.size ? SM86T_OK : damaged(shard, "bytes follow its last tensor");
}

static sm86t_status add_shard(struct lm_tensors *tensors, const char *folder, const char *name)
{
    struct lm_shard *shard = calloc(1, sizeof *shard);
    if (!shard)
        return lm_out_of_memory();
    shard->next = tensors->shards;
    tensors->shards = shard;
    uint64_t data_start = 0;
    LM_TRY(lm_input_open(&shard->input, folder, name));
    LM_TRY(read_header(shard, &tensors->header_bytes, &data_start));

    size_t first = tensors->count;
    size_t room = first + json_object_size(shard->header) + 1;
    struct lm_tensor *grown = realloc(tensors->tensors, room * sizeof *grown);
    if (!grown)
        return lm_out_of_memory();
    tensors->tensors = grown;
    for (void *at = json_object_iter(shard->header); at;
         at = json_object_iter_next(shard->header, at)) {
        struct lm_tensor tensor = {json_object_iter_key(at), .shard = shard};
        if (strcmp(tensor.name, METADATA) == 0)
            continue;
        LM_DEMAND(SM86T_ERROR_FORMAT, read_entry(&tensor, json_object_iter_value(at), data_start),
                  "%s is damaged: the type, shape and offsets of %s do not agree",
                  shard->input.path, tensor.name);
        grown[tensors->count++] = tensor;
    }
    return check_cover(shard, grown + first, tensors->count - first, data_start);
}

/* `seen` gets the name of each shard. */
static sm86t_status add_shards(struct lm_tensors *tensors, const char *folder,
                               const char *index_name, json_t *map, json_t *seen)
{
    LM_DEMAND(SM86T_ERROR_FORMAT, json_object_size(map), "%s/%s has no weight_map", folder,
              index_name);
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        const char *name = lm_json_name(json_object_iter_value(at));
        LM_DEMAND(SM86T_ERROR_FORMAT, name && *name && !strpbrk(name, "/\\"),
                  "%s/%s puts %s in %s, which must be the name of a file beside it", folder,
                  index_name, json_object_iter_key(at),
                  lm_json_quote(json_object_iter_value(at)).text);
        if (json_object_set_new(seen, name, json_null()) != 0)
            return lm_out_of_memory();
    }
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, json_object_size(seen) <= MOST_SHARDS,
              "%s/%s has more shards than the limit of %d", folder, index_name, MOST_SHARDS);
    for (void *at = json_object_iter(seen); at; at = json_object_iter_next(seen, at))
        LM_TRY(add_shard(tensors, folder, json_object_iter_key(at)));
    return SM86T_OK;
}

static sm86t_status add_files(struct lm_tensors *tensors, const char *folder, const char *stem)
{
    char whole[NAME_MAX];
    char index_name[NAME_MAX];
    snprintf(whole, sizeof whole, "%s.safetensors", stem);
    snprintf(index_name, sizeof index_name, "%s.safetensors.index.json", stem);
    if (lm_file_exists(folder, whole) || !lm_file_exists(folder, index_name))
        return add_shard(tensors, folder, whole);
    json_t *index;
    LM_TRY(lm_json_read(&index, folder, index_name));
    json_t *seen = json_object();
    sm86t_status status =
        add_shards(tensors, folder, index_name, json_object_get(index, "weight_map"), seen);
    json_decref(seen);
    json_decref(index);
    return status;
}

sm86t_status lm_tensors_open(struct lm_tensors *tensors, const char *folder, const char *stem)
{
    *tensors = (struct lm_tensors){0};
    LM_TRY(add_files(tensors, folder, stem));
    if (tensors->count)
        qsort(tensors->tensors, tensors->count, sizeof *tensors->tensors, by_name);
    for (size_t at = 1; at < tensors->count; at++) {
        const struct lm_tensor *pair = &tensors->tensors[at - 1];
        LM_DEMAND(SM86T_ERROR_FORMAT, by_name(&pair[0], &pair[1]) != 0, "both %s and %s have %s",
                  pair[0].shard->input.path, pair[1].shard->input.path, pair->name);
    }
    return SM86T_OK;
}

void lm_tensors_close(struct lm_tensors *tensors)
{
    while (tensors->shards) {
        struct lm_shard *shard = tensors->shards;
        tensors->shards = shard->next;
        lm_input_close(&shard->input);
        json_decref(shard->header);
        free(shard);
    }
    free(tensors->tensors);
    *tensors = (struct lm_tensors){0};
}

const struct lm_tensor *lm_tensors_find(const struct lm_tensors *tensors, const char *name)
{
    struct lm_tensor key = {name};
    return tensors->count ? bsearch(&key, tensors->tensors, tensors->count, sizeof key, by_name)
                          : NULL;
}

static const char *spell_shape(char text[SHAPE_TEXT_BYTES], const int64_t *shape, uint32_t rank)
{
    text[0] = '\0';
    for (uint32_t axis = 0, used = 0; axis < rank; axis++)
        used += snprintf(text + used, SHAPE_TEXT_BYTES - used, "%s%lld", axis ? ", " : "",
                         (long long)shape[axis]);
    return text;
}

sm86t_status lm_tensor_check(const struct lm_tensor *tensor, const int64_t *shape, uint32_t rank)
{
    const char *path = tensor->shard->input.path;
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, tensor->dtype,
              "%s: %s is %s, which is not supported: it must be F32, BF16 or F16", path,
              tensor->name, tensor->dtype_name);
    char found[SHAPE_TEXT_BYTES];
    char wanted[SHAPE_TEXT_BYTES];
    LM_DEMAND(SM86T_ERROR_FORMAT,
              tensor->rank == rank && memcmp(tensor->shape, shape, rank * sizeof *shape) == 0,
              "%s: %s is [%s], but the configuration makes it [%s]", path, tensor->name,
              spell_shape(found, tensor->shape, tensor->rank), spell_shape(wanted, shape, rank));
    return SM86T_OK;
}

sm86t_status lm_tensor_read(const struct lm_tensor *tensor, int64_t first, int64_t count,
                            float *values)
{
    int64_t bytes = sm86t_dtype_bytes(tensor->dtype);
    LM_TRY(
        lm_input_read(&tensor->shard->input, tensor->begin + first * bytes, values, count * bytes));
    lm_widen(values, values, tensor->dtype, count);
    return SM86T_OK;
}

int64_t lm_elements_of(const sm86t_parameter *tensor)
{
    int64_t elements = 1;
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        elements *= tensor->shape[axis];
    return elements;
}

static json_t *header_of(const struct lm_tensor_source *source, sm86t_dtype dtype)
{
    json_t *header = json_pack("{s{ss}}", METADATA, "format", "pt");
    json_int_t end = 0;
    sm86t_parameter tensor = SM86T_INIT(sm86t_parameter);
    for (uint32_t cursor = 0; source->next(source->context, &cursor, &tensor);) {
        json_int_t begin = end;
        end += lm_elements_of(&tensor) * sm86t_dtype_bytes(dtype);
        json_t *shape = json_array();
        for (uint32_t axis = 0; axis < tensor.rank; axis++)
            shape = lm_json_and(shape, json_integer(tensor.shape[axis]));
        json_t *entry =
            json_pack("{ss s[II]}", "dtype", dtype_names[dtype], "data_offsets", begin, end);
        header = lm_json_with(header, tensor.name, lm_json_with(entry, "shape", shape));
    }
    return header;
}

static sm86t_status check_range(const sm86t_parameter *tensor, const float *values, int64_t count,
                                sm86t_dtype dtype)
{
    for (int64_t at = 0; dtype != SM86T_F32 && at < count; at++)
        LM_REQUIRE(!lm_overflows(values[at], dtype),
                   "the tensor %s has the value %g, which is too large for %s: choose a wider type",
                   tensor->name, values[at], sm86t_dtype_name(dtype));
    return SM86T_OK;
}

static sm86t_status write_values(struct lm_output *output, const struct lm_tensor_source *source,
                                 const sm86t_parameter *tensor, sm86t_dtype dtype)
{
    int64_t count = lm_elements_of(tensor);
    float *values = malloc((count + 1) * sizeof *values);
    sm86t_status status =
        values ? source->fetch(source->context, tensor, values, count) : lm_out_of_memory();
    if (status == SM86T_OK)
        status = check_range(tensor, values, count, dtype);
    if (status == SM86T_OK) {
        lm_narrow(values, values, dtype, count);
        lm_output_write(output, values, count * sm86t_dtype_bytes(dtype));
    }
    free(values);
    return status;
}

sm86t_status lm_tensors_write(struct lm_output *output, const struct lm_tensor_source *source,
                              sm86t_dtype dtype)
{
    char *header = lm_json_text(header_of(source, dtype), JSON_COMPACT);
    LM_DEMAND(SM86T_ERROR_OUT_OF_MEMORY, header,
              "the host is out of memory, or a parameter's name is not UTF-8");
    uint64_t padded_bytes = (strlen(header) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    lm_output_write(output, &padded_bytes, sizeof padded_bytes);
    lm_output_write(output, header, strlen(header));
    lm_output_pad(output, ' ', ALIGNMENT);
    free(header);

    /* Finishing the output reports its error. */
    sm86t_parameter tensor = SM86T_INIT(sm86t_parameter);
    for (uint32_t cursor = 0; !output->error && source->next(source->context, &cursor, &tensor);)
        LM_TRY(write_values(output, source, &tensor, dtype));
    return SM86T_OK;
}
