/* Lists a GGUF file's tensors and writes them, from a store or from a Hugging Face folder. */
#include "gguf_write.h"

#include "gguf.h"
#include "model/export.h"
#include "model/pretrained.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct listing {
    struct lm_bytes entries;
    uint64_t data_bytes;
};

static int64_t columns_of(const struct lm_weight *tensor)
{
    return tensor->shape[tensor->rank - 1];
}

/* llama.cpp takes vectors only in f32. */
static void list(struct listing *listing, sm86t_lm_gguf_type type, struct gguf_entry entry)
{
    if (entry.tensor.rank == 1)
        type = SM86T_LM_GGUF_F32;
    if (columns_of(&entry.tensor) % gguf_encoding(type)->block_elements != 0)
        type = SM86T_LM_GGUF_F16;
    entry.encoding = gguf_encoding(type);
    entry.offset = listing->data_bytes;
    listing->data_bytes +=
        entry.tensor.elements / entry.encoding->block_elements * entry.encoding->block_bytes;
    listing->data_bytes += -listing->data_bytes % GGUF_DEFAULT_ALIGNMENT;
    lm_bytes_append(&listing->entries, &entry, sizeof entry);
}

static void list_tensors(struct listing *listing, const struct gguf_source *source)
{
    const struct lm_lora *lora = source->lora;
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, source->model);) {
        if (!lora)
            list(listing, source->type, (struct gguf_entry){GGUF_WEIGHT, weight, weight});
        for (int half = 0; lora && lm_lora_adapts(lora, weight.kind) && half < LM_LORA_HALVES;
             half++)
            list(listing, source->type,
                 (struct gguf_entry){half, weight, lm_lora_weight(lora, &weight, half)});
    }
    int64_t pairs = source->model->head_size / 2;
    struct lm_weight divisors = {
        .gguf_name = GGUF_ROPE_DIVISORS, .rank = 1, .shape = {pairs}, .elements = pairs};
    if (!lora && source->model->rope_factor != 0)
        list(listing, source->type, (struct gguf_entry){GGUF_DIVISORS, .tensor = divisors});
}

static sm86t_status fetch(const struct gguf_source *source, const struct gguf_entry *entry,
                          float *values)
{
    const struct lm_weight *tensor = &entry->tensor;
    if (entry->content != GGUF_DIVISORS)
        LM_TRY(source->fetch(source->context, entry, values));
    for (int64_t at = 0; at < tensor->elements; at++) {
        if (entry->content == GGUF_DIVISORS)
            values[at] = (float)lm_rope_divisor(source->model, at);
        LM_REQUIRE(isfinite(values[at]), "%s holds %g, so the model is broken", tensor->name,
                   values[at]);
        LM_REQUIRE(fabsf(values[at]) <= entry->encoding->most,
                   "%s holds %g, which %s cannot: write it in bf16 or f32", tensor->name,
                   values[at], entry->encoding->name);
    }
    return SM86T_OK;
}

static void put_rows(struct lm_output *output, const sm86t_lm_model *model,
                     const struct gguf_entry *entry, const float *values, uint8_t *encoded)
{
    const struct gguf_encoding *encoding = entry->encoding;
    int64_t columns = columns_of(&entry->tensor);
    for (int64_t row = 0; row < entry->tensor.elements / columns; row++) {
        int64_t from =
            entry->content == GGUF_LORA_A ? row : gguf_source_row(model, entry->weight.kind, row);
        encoding->encode(encoded, values + from * columns, columns);
        lm_output_write(output, encoded,
                        columns / encoding->block_elements * encoding->block_bytes);
    }
    lm_output_pad(output, 0, GGUF_DEFAULT_ALIGNMENT);
}

static sm86t_status write_tensor(struct lm_output *output, const struct gguf_source *source,
                                 const struct gguf_entry *entry)
{
    /* The values are followed by room for one encoded row. */
    float *values = malloc((entry->tensor.elements + columns_of(&entry->tensor)) * sizeof *values);
    if (!values)
        return lm_out_of_memory();
    sm86t_status status = fetch(source, entry, values);
    if (status == SM86T_OK)
        put_rows(output, source->model, entry, values,
                 (uint8_t *)(values + entry->tensor.elements));
    free(values);
    return status;
}

sm86t_status gguf_write(struct lm_output *output, const struct gguf_source *source)
{
    struct listing listing = {0};
    list_tensors(&listing, source);
    const struct gguf_entry *entries = (const struct gguf_entry *)listing.entries.data;
    size_t count = listing.entries.size / sizeof *entries;
    sm86t_status status = lm_bytes_status(&listing.entries);
    if (status == SM86T_OK)
        status = gguf_write_header(output, source, entries, count);
    for (size_t at = 0; at < count && status == SM86T_OK && !output->error; at++)
        status = write_tensor(output, source, &entries[at]);
    lm_bytes_free(&listing.entries);
    return status;
}

/* From a store. */

static sm86t_status fetch_stored(const void *context, const struct gguf_entry *entry, float *values)
{
    const struct lm_export *from = context;
    return sm86t_store_read(from->store, entry->weight.name, SM86T_PART_VALUE, values,
                            entry->weight.elements, from->stream);
}

sm86t_status sm86t_lm_save_gguf(const sm86t_lm_source *source, const char *path,
                                sm86t_stream stream)
{
    struct lm_export from;
    LM_TRY(lm_export_read(&from, source, stream));
    struct gguf_source ours = {&from.model,       from.tokenizer, NULL, from.name,
                               SM86T_LM_GGUF_F32, fetch_stored,   &from};
    struct lm_output output = {0};
    LM_TRY(lm_output_open(&output, NULL, path));
    return lm_outputs_finish(&output, 1, gguf_write(&output, &ours));
}

/* From a folder. */

enum {
    GGUF_FILE,
    MODELFILE,
    FILES
};

struct conversion {
    struct lm_pretrained pretrained;
    sm86t_lm_tokenizer *tokenizer;
    struct lm_output files[FILES];
    const char *modelfile;
};

static sm86t_status fetch_pretrained(const void *context, const struct gguf_entry *entry,
                                     float *values)
{
    if (entry->content == GGUF_WEIGHT)
        return lm_pretrained_read(context, &entry->weight, values);
    return lm_pretrained_read_lora(context, &entry->weight, (enum lm_lora_half)entry->content,
                                   values);
}

/* A folder's own name, even if it is given as "."; or else a model's name in the cache. */
static const char *name_of(char whole[PATH_MAX], const char *folder)
{
    const char *path = realpath(folder, whole) ? whole : folder;
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static sm86t_lm_gguf_type exact_type(const struct lm_pretrained *pretrained, bool is_adapter)
{
    const struct lm_tensors *saved = is_adapter ? &pretrained->adapter : &pretrained->weights;
    bool is_merged = pretrained->lora.rank && !is_adapter;
    bool is_bf16 = !is_merged;
    bool is_f16 = !is_merged;
    for (const struct lm_tensor *tensor = saved->tensors; tensor < saved->tensors + saved->count;
         tensor++) {
        is_bf16 &= tensor->rank == 1 || tensor->dtype == SM86T_BF16;
        is_f16 &= tensor->rank == 1 || tensor->dtype == SM86T_F16;
    }
    return is_bf16 ? SM86T_LM_GGUF_BF16 : is_f16 ? SM86T_LM_GGUF_F16 : SM86T_LM_GGUF_F32;
}

static sm86t_status convert(struct conversion *c, const char *path, const char *folder,
                            const sm86t_lm_convert_options *options, bool wants_modelfile)
{
    struct lm_pretrained *pretrained = &c->pretrained;
    LM_TRY(lm_pretrained_open(pretrained, folder, options->base, LM_WANT_NO_WEIGHTS));
    bool is_adapter = pretrained->lora.rank && !(options->flags & SM86T_LM_CONVERT_MERGE);
    if (!is_adapter) {
        lm_pretrained_close(pretrained);
        LM_TRY(lm_pretrained_open(pretrained, folder, options->base, LM_WANT_WEIGHTS));
    }
    const sm86t_lm_model *model = &pretrained->config.model;
    LM_TRY(lm_pretrained_tokenizer(pretrained, &c->tokenizer));
    LM_DEMAND(SM86T_ERROR_IO, !lm_file_is_foreign(path, GGUF_MAGIC),
              "cannot write %s: it is there already, and is not a GGUF file", path);

    char whole[PATH_MAX];
    struct gguf_source source = {model,
                                 c->tokenizer,
                                 is_adapter ? &pretrained->lora : NULL,
                                 name_of(whole, folder),
                                 options->type ? options->type : exact_type(pretrained, is_adapter),
                                 fetch_pretrained,
                                 pretrained};
    LM_TRY(lm_output_open(&c->files[GGUF_FILE], NULL, path));
    if (wants_modelfile)
        LM_TRY(lm_modelfile_write(&c->files[MODELFILE], &c->modelfile, path, c->tokenizer,
                                  is_adapter ? pretrained->folder : NULL));
    return gguf_write(&c->files[GGUF_FILE], &source);
}

sm86t_status sm86t_lm_convert(const char *folder, const char *path,
                              const sm86t_lm_convert_options *options, const char **modelfile)
{
    sm86t_lm_convert_options ours = {0};
    if (options)
        LM_TRY(lm_read_struct(&ours, sizeof ours, options, "the GGUF options"));
    LM_REQUIRE(path && folder, "the path or the folder is NULL");
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, gguf_encoding(ours.type), "GGUF type %u is unknown",
              ours.type);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !(ours.flags & ~(uint64_t)SM86T_LM_CONVERT_MERGE),
              "the GGUF flags, %#llx, have an unknown bit", (unsigned long long)ours.flags);
    struct conversion c = {0};
    sm86t_status status =
        lm_outputs_finish(c.files, FILES, convert(&c, path, folder, &ours, modelfile));
    if (status == SM86T_OK && modelfile)
        *modelfile = c.modelfile;
    sm86t_lm_tokenizer_free(c.tokenizer);
    lm_pretrained_close(&c.pretrained);
    return status;
}
