/* Saving and loading a store. docs/formats.md describes the file. */
#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/sha256.h"
#include "graph/store.h"
#include "ops/operand.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the file's structs are written as they are");

#define MAGIC "SM86TSTO"

enum {
    CHUNK_BYTES = STORE_CHUNK_ELEMENTS * sizeof(float),
};

struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t parameter_count;
    int64_t steps;
    uint64_t seed;
    uint64_t draws;
};

/* Its name follows it. */
struct file_record {
    uint32_t name_bytes;
    uint32_t owner;
    uint32_t dtype;
    uint32_t flags;
    uint32_t rank;
    uint32_t reserved;
    int64_t shape[SM86T_MAX_RANK];
};

/* The header's last three fields are the first three scalars. */
#define SAVED_SCALAR_BYTES offsetof(struct store_scalars, count)

static const sm86t_store_part saved_parts[] = {SM86T_PART_VALUE, SM86T_PART_FIRST_MOMENT,
                                               SM86T_PART_SECOND_MOMENT};

struct transfer {
    sm86t_store *store;
    sm86t_stream stream;
    sm86t_moment_source source;
    void *context;
    struct file file;
    struct sha256 hash;
    uint64_t position;
    float *chunk;
};

static struct file_record record_of(const struct store_parameter *parameter)
{
    const sm86t_parameter *description = &parameter->description;
    struct file_record record = {
        .name_bytes = (uint32_t)strlen(description->name),
        .owner = (uint32_t)parameter->owner,
        .dtype = description->dtype,
        .flags = description->flags,
        .rank = description->rank,
    };
    memcpy(record.shape, description->shape, sizeof record.shape);
    return record;
}

/* A frozen parameter has only its value, which is saved in its own type. */
static size_t saved_part_count(const struct store_parameter *parameter)
{
    if (parameter->description.flags & SM86T_PARAMETER_UNSAVED)
        return 0;
    return store_is_frozen(parameter) ? 1 : COUNT_OF(saved_parts);
}

static size_t saved_element_bytes(const struct store_parameter *parameter)
{
    return sm86t_dtype_bytes(store_is_frozen(parameter) ? parameter->description.dtype : SM86T_F32);
}

static char *frozen_address(const sm86t_store *store, struct store_range range)
{
    return (char *)store_value_address(store, range.parameter) +
           range.first * saved_element_bytes(range.parameter);
}

/* Visits the data in the file's order, a chunk at a time. */
static sm86t_status each_chunk(struct transfer *transfer,
                               sm86t_status (*visit)(struct transfer *, struct store_range, size_t))
{
    const sm86t_store *store = transfer->store;
    for (size_t i = 0; i < store->count; i++) {
        const struct store_parameter *parameter = &store->parameters[i];
        for (size_t part = 0; parameter->owner == i && part < saved_part_count(parameter); part++) {
            for (int64_t first = 0; first < parameter->elements; first += STORE_CHUNK_ELEMENTS) {
                int64_t count = min_i64(STORE_CHUNK_ELEMENTS, parameter->elements - first);
                struct store_range range = {parameter, saved_parts[part], first, count};
                TRY(visit(transfer, range, count * saved_element_bytes(parameter)));
            }
        }
    }
    return SM86T_OK;
}

static sm86t_status put(struct transfer *transfer, const void *bytes, size_t count)
{
    sha256_add(&transfer->hash, bytes, count);
    return file_append(&transfer->file, bytes, count);
}

static sm86t_status save_chunk(struct transfer *transfer, struct store_range range, size_t bytes)
{
    sm86t_store *store = transfer->store;
    if (store_is_frozen(range.parameter))
        TRY(sm86t_device_download(store->device, transfer->chunk, frozen_address(store, range),
                                  bytes, transfer->stream));
    else if (transfer->source && range.part != SM86T_PART_VALUE)
        TRY(transfer->source(transfer->context, range.part, range.parameter->offset + range.first,
                             range.count, transfer->chunk));
    else
        TRY(store_download(store, range, transfer->chunk, transfer->stream));
    return put(transfer, transfer->chunk, bytes);
}

static sm86t_status save(struct transfer *transfer, const char *path)
{
    sm86t_store *store = transfer->store;
    REQUIRE(transfer->source || !store_is_sharded(store),
            "the store is sharded, so it needs sm86t_store_save_shards and a source");
    TRY(file_create(&transfer->file, path));
    TRY(store_lay_out(store));
    struct store_scalars scalars;
    TRY(sm86t_device_download(store->device, &scalars, store->block, sizeof scalars,
                              transfer->stream));
    struct file_header header = {MAGIC,         STORE_FORMAT_VERSION, (uint32_t)store->count,
                                 scalars.steps, scalars.seed,         scalars.draws};
    TRY(put(transfer, &header, sizeof header));
    for (size_t i = 0; i < store->count; i++) {
        struct file_record record = record_of(&store->parameters[i]);
        TRY(put(transfer, &record, sizeof record));
        TRY(put(transfer, store->parameters[i].description.name, record.name_bytes));
    }
    TRY(each_chunk(transfer, save_chunk));
    uint8_t digest[SHA256_BYTES];
    sha256_finish(&transfer->hash, digest);
    TRY(file_append(&transfer->file, digest, sizeof digest));
    return file_commit(&transfer->file);
}

static sm86t_status take(struct transfer *transfer, void *bytes, size_t count)
{
    transfer->position += count;
    return file_read(&transfer->file, transfer->position - count, bytes, count);
}

static sm86t_status refuse_damaged(const struct transfer *transfer, const char *cause)
{
    return failure(SM86T_ERROR_FORMAT, "%s is damaged: %s", transfer->file.path, cause);
}

static sm86t_status read_header(struct transfer *transfer, struct file_header *header)
{
    const struct file *file = &transfer->file;
    *header = (struct file_header){0};
    TRY(take(transfer, header, (size_t)min_i64(sizeof *header, (int64_t)file->size)));
    if (memcmp(header->magic, MAGIC, sizeof header->magic) != 0)
        return failure(SM86T_ERROR_FORMAT, "%s is not a saved parameter store", file->path);
    if (file->size < sizeof *header + SHA256_BYTES)
        return refuse_damaged(transfer, "it is cut short");
    if (header->version != STORE_FORMAT_VERSION)
        return failure(SM86T_ERROR_FORMAT, "%s has format version %u, and this library reads %d",
                       file->path, header->version, STORE_FORMAT_VERSION);
    return header->steps < 0 ? refuse_damaged(transfer, "its step count is negative") : SM86T_OK;
}

/* A pass of its own, so that a damaged file is refused before it has changed anything. */
static sm86t_status verify_hash(struct transfer *transfer)
{
    uint64_t end = transfer->file.size - SHA256_BYTES;
    for (uint64_t at = 0; at < end; at += CHUNK_BYTES) {
        size_t count = (size_t)min_i64(CHUNK_BYTES, (int64_t)(end - at));
        TRY(file_read(&transfer->file, at, transfer->chunk, count));
        sha256_add(&transfer->hash, transfer->chunk, count);
    }
    uint8_t stored[SHA256_BYTES];
    uint8_t digest[SHA256_BYTES];
    TRY(file_read(&transfer->file, end, stored, sizeof stored));
    sha256_finish(&transfer->hash, digest);
    if (memcmp(stored, digest, sizeof digest) != 0)
        return refuse_damaged(transfer, "its checksum is not that of its contents");
    return SM86T_OK;
}

static sm86t_status adopt(struct transfer *transfer, const struct file_record *record,
                          const char *name)
{
    sm86t_store *store = transfer->store;
    sm86t_parameter parameter = {sizeof parameter, record->dtype, name, record->rank,
                                 record->flags};
    memcpy(parameter.shape, record->shape, sizeof parameter.shape);
    if (record->owner < store->count)
        parameter.tied_to = store->parameters[record->owner].description.name;
    sm86t_status status = sm86t_store_add(store, &parameter);
    if (status == SM86T_OK || status == SM86T_ERROR_OUT_OF_MEMORY)
        return status;
    return refuse_damaged(transfer, sm86t_last_error());
}

static sm86t_status compare(const struct transfer *transfer, size_t index,
                            const struct file_record *record, const char *name)
{
    const struct store_parameter *parameter = &transfer->store->parameters[index];
    struct file_record ours = record_of(parameter);
    const char *path = transfer->file.path;
    REQUIRE(strcmp(name, parameter->description.name) == 0,
            "parameter %zu is %s in %s, but %s in the store", index, name, path,
            parameter->description.name);
    REQUIRE(record->rank == ours.rank && memcmp(record->shape, ours.shape, sizeof ours.shape) == 0,
            "parameter %s is %s in %s, but %s in the store", name,
            shape_text(record->shape, (int)record->rank).text, path,
            shape_text(ours.shape, (int)ours.rank).text);
    REQUIRE(memcmp(record, &ours, sizeof ours) == 0,
            "parameter %s has another type, flags or tie in %s than in the store", name, path);
    return SM86T_OK;
}

static sm86t_status read_records(struct transfer *transfer, uint32_t count, bool adopting)
{
    sm86t_store *store = transfer->store;
    REQUIRE(adopting || store->count || !count,
            "the store is already in use with no parameters, so it cannot take those of %s: load "
            "it before setting the optimizer or the rate, or compiling a graph",
            transfer->file.path);
    REQUIRE(adopting || count == store->count, "%s has %u parameters, but the store has %zu",
            transfer->file.path, count, store->count);
    uint64_t data_bytes = 0;
    for (size_t i = 0; i < count && data_bytes <= transfer->file.size; i++) {
        struct file_record record;
        char name[STORE_MAX_NAME_BYTES] = "";
        TRY(take(transfer, &record, sizeof record));
        if (record.name_bytes >= sizeof name || record.rank > SM86T_MAX_RANK)
            return refuse_damaged(transfer, "a parameter's name or rank is too large");
        TRY(take(transfer, name, record.name_bytes));
        if (adopting)
            TRY(adopt(transfer, &record, name));
        TRY(compare(transfer, i, &record, name));
        const struct store_parameter *parameter = &store->parameters[i];
        if (parameter->owner == i)
            data_bytes +=
                parameter->elements * saved_part_count(parameter) * saved_element_bytes(parameter);
    }
    if (transfer->position + data_bytes + SHA256_BYTES != transfer->file.size)
        return refuse_damaged(transfer, "its size is not that of its parameters");
    return SM86T_OK;
}

static sm86t_status keep_own_moments(struct transfer *transfer, struct store_range range)
{
    sm86t_store *store = transfer->store;
    int64_t start = range.parameter->offset + range.first - store->shard_first;
    int64_t first = max_i64(start, 0);
    int64_t end = min_i64(start + range.count, store->shard_elements);
    if (first >= end)
        return SM86T_OK;
    return sm86t_device_upload(store->device, store->parts[range.part] + first,
                               transfer->chunk + (first - start), (end - first) * sizeof(float),
                               transfer->stream);
}

static sm86t_status load_chunk(struct transfer *transfer, struct store_range range, size_t bytes)
{
    sm86t_store *store = transfer->store;
    TRY(take(transfer, transfer->chunk, bytes));
    if (range.part != SM86T_PART_VALUE)
        return keep_own_moments(transfer, range);
    if (!store_is_frozen(range.parameter))
        return store_upload(store, range, transfer->chunk, transfer->stream);
    return sm86t_device_upload(store->device, frozen_address(store, range), transfer->chunk, bytes,
                               transfer->stream);
}

static sm86t_status load_checked(struct transfer *transfer, const struct file_header *header,
                                 bool adopting)
{
    sm86t_store *store = transfer->store;
    TRY(read_records(transfer, header->parameter_count, adopting));
    TRY(store_lay_out_blank(store));
    TRY(each_chunk(transfer, load_chunk));
    struct store_scalars scalars = {header->steps, header->seed, header->draws};
    return sm86t_device_upload(store->device, store->block, &scalars, SAVED_SCALAR_BYTES,
                               transfer->stream);
}

static sm86t_status load(struct transfer *transfer, const char *path)
{
    sm86t_store *store = transfer->store;
    struct file_header header;
    TRY(file_open(&transfer->file, path));
    TRY(read_header(transfer, &header));
    TRY(verify_hash(transfer));
    bool was_laid_out = store->block != NULL;
    bool adopting = store->count == 0 && !was_laid_out;
    sm86t_status status = load_checked(transfer, &header, adopting);
    if (status != SM86T_OK && !was_laid_out) /* or zeros would stand for the first values */
        store_forget_layout(store);
    if (status != SM86T_OK && adopting)
        store_empty(store);
    return status;
}

static sm86t_status run_transfer(sm86t_status (*direction)(struct transfer *, const char *),
                                 struct transfer transfer, const char *path)
{
    REQUIRE(transfer.store && path, "%s is NULL", transfer.store ? "path" : "store");
    transfer.chunk = memory_allocate(CHUNK_BYTES, 1);
    if (!transfer.chunk)
        return failure_out_of_memory();
    sha256_start(&transfer.hash);
    sm86t_status status = direction(&transfer, path);
    file_close(&transfer.file);
    memory_free(transfer.chunk);
    return status;
}

sm86t_status sm86t_store_save(sm86t_store *store, const char *path, sm86t_stream stream)
{
    return sm86t_store_save_shards(store, path, NULL, NULL, stream);
}

sm86t_status sm86t_store_save_shards(sm86t_store *store, const char *path,
                                     sm86t_moment_source source, void *context, sm86t_stream stream)
{
    return run_transfer(save, (struct transfer){store, stream, source, context}, path);
}

sm86t_status sm86t_store_load(sm86t_store *store, const char *path, sm86t_stream stream)
{
    return run_transfer(load, (struct transfer){store, stream}, path);
}
