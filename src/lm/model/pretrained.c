#include "pretrained.h"

#include "abi.h"
#include "json.h"
#include "text_file.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_REFERENCE_BYTES = 1 << 20
};

/* Where the Hugging Face clients keep their cache: the first variable that is set decides. */
static const struct {
    const char *variable;
    const char *below;
} caches[] = {
    {"HF_HUB_CACHE", "."},
    {"HF_HOME", "hub"},
    {"XDG_CACHE_HOME", "huggingface/hub"},
    {"HOME", ".cache/huggingface/hub"},
};

/* The snapshot that the cache has as the main branch of OWNER/NAME. */
static bool find_in_cache(char folder[PATH_MAX], const char *name)
{
    const char *slash = strchr(name, '/');
    const char *root = NULL;
    const char *below = NULL;
    for (size_t at = 0; at < COUNT_OF(caches) && !(root && *root); at++) {
        root = getenv(caches[at].variable);
        below = caches[at].below;
    }
    if (!slash || strchr(slash + 1, '/') || !root)
        return false;
    char model[PATH_MAX];
    char *commit;
    size_t size;
    snprintf(model, sizeof model, "%s/%s/models--%.*s--%s", root, below, (int)(slash - name), name,
             slash + 1);
    if (lm_path_join(folder, model, "refs/main") != SM86T_OK ||
        lm_text_read(folder, MOST_REFERENCE_BYTES, &commit, &size) != SM86T_OK)
        return false;
    commit[strcspn(commit, "\n")] = '\0';
    bool is_name = *commit && !strpbrk(commit, "./");
    char snapshots[PATH_MAX];
    bool is_found = is_name && lm_path_join(snapshots, model, "snapshots") == SM86T_OK &&
                    lm_path_join(folder, snapshots, commit) == SM86T_OK && lm_is_folder(folder);
    free(commit);
    return is_found;
}

static sm86t_status find_folder(char folder[PATH_MAX], const char *path)
{
    if (lm_is_folder(path))
        return lm_path_join(folder, NULL, path);
    LM_DEMAND(SM86T_ERROR_IO, find_in_cache(folder, path),
              "the model %s is neither a folder nor in the Hugging Face cache: give the folder "
              "that has its config.json and safetensors",
              path);
    return SM86T_OK;
}

static sm86t_status read_adapter_config(struct lm_pretrained *pretrained, json_t *document,
                                        const char *base)
{
    const char *folder = pretrained->text_folder;
    LM_TRY(
        lm_within(lm_lora_read(&pretrained->lora, document), "%s/%s", folder, LM_ADAPTER_CONFIG));
    if (!base)
        base = lm_json_name(json_object_get(document, "base_model_name_or_path"));
    LM_DEMAND(SM86T_ERROR_FORMAT, base && *base, "%s/%s does not name its base model", folder,
              LM_ADAPTER_CONFIG);
    return lm_within(find_folder(pretrained->folder, base), "the base of the adapter %s", folder);
}

static sm86t_status open_adapter(struct lm_pretrained *pretrained, const char *base)
{
    json_t *document;
    LM_TRY(lm_json_read(&document, pretrained->text_folder, LM_ADAPTER_CONFIG));
    sm86t_status status = read_adapter_config(pretrained, document, base);
    json_decref(document);
    LM_TRY(status);
    return lm_tensors_open(&pretrained->adapter, pretrained->text_folder, LM_ADAPTER_STEM);
}

/* Finds that a set of tensors is exactly the weights that are wanted. */
struct census {
    const struct lm_tensors *tensors;
    const char *folder;
    bool *is_used;
};

static sm86t_status claim(struct census *census, const struct lm_weight *weight)
{
    const struct lm_tensor *tensor = lm_tensors_find(census->tensors, weight->name);
    LM_DEMAND(SM86T_ERROR_FORMAT, tensor, "%s lacks the tensor %s", census->folder, weight->name);
    census->is_used[tensor - census->tensors->tensors] = true;
    return lm_tensor_check(tensor, weight->shape, weight->rank);
}

static sm86t_status check_none_left(const struct census *census)
{
    for (size_t at = 0; at < census->tensors->count; at++) {
        const char *name = census->tensors->tensors[at].name;
        bool is_derived = strstr(name, "rotary_emb.inv_freq"); /* older files hold RoPE's table */
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, census->is_used[at] || is_derived,
                  "%s has the tensor %s, which is no part of what its configuration describes",
                  census->folder, name);
    }
    return SM86T_OK;
}

static sm86t_status compare_tensors(const struct lm_tensor *a, const struct lm_tensor *b,
                                    bool *are_equal)
{
    enum {
        BLOCK = 4096
    };
    float values[2][BLOCK];
    *are_equal = true;
    for (int64_t first = 0; *are_equal && first < a->elements; first += BLOCK) {
        int64_t count = a->elements - first < BLOCK ? a->elements - first : BLOCK;
        LM_TRY(lm_tensor_read(a, first, count, values[0]));
        LM_TRY(lm_tensor_read(b, first, count, values[1]));
        *are_equal = memcmp(values[0], values[1], count * sizeof values[0][0]) == 0;
    }
    return SM86T_OK;
}

/* A tied model may hold its head too. If that differs, transformers unties them, and so do we. */
static sm86t_status claim_spare_head(struct census *census, sm86t_lm_model *model)
{
    struct lm_weight head;
    struct lm_weight embedding;
    lm_weight_describe(&embedding, model, LM_EMBEDDING, 0);
    if (lm_weight_describe(&head, model, LM_HEAD, 0) ||
        !lm_tensors_find(census->tensors, head.name) ||
        !lm_tensors_find(census->tensors, embedding.name))
        return SM86T_OK;
    bool are_equal;
    LM_TRY(claim(census, &head));
    LM_TRY(compare_tensors(lm_tensors_find(census->tensors, head.name),
                           lm_tensors_find(census->tensors, embedding.name), &are_equal));
    if (!are_equal)
        model->flags &= ~(uint64_t)SM86T_LM_MODEL_TIED;
    return SM86T_OK;
}

/* Of tied tensors, safetensors' own writer keeps only the first by name, which is the head. */
static struct lm_weight as_stored(const struct lm_pretrained *pretrained,
                                  const struct lm_weight *weight)
{
    struct lm_weight head;
    if (weight->kind != LM_EMBEDDING || lm_tensors_find(&pretrained->weights, weight->name) ||
        lm_weight_describe(&head, &pretrained->config.model, LM_HEAD, 0))
        return *weight;
    return lm_tensors_find(&pretrained->weights, head.name) ? head : *weight;
}

static sm86t_status claim_weights(struct census *census, struct lm_pretrained *pretrained)
{
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, &pretrained->config.model);) {
        struct lm_weight stored = as_stored(pretrained, &weight);
        LM_TRY(claim(census, &stored));
    }
    return claim_spare_head(census, &pretrained->config.model);
}

static sm86t_status claim_adapter(struct census *census, struct lm_pretrained *pretrained)
{
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, &pretrained->config.model);) {
        for (int half = 0; lm_lora_adapts(&pretrained->lora, weight.kind) && half < LM_LORA_HALVES;
             half++) {
            struct lm_weight part = lm_lora_weight(&pretrained->lora, &weight, half);
            LM_TRY(claim(census, &part));
        }
    }
    return SM86T_OK;
}

static sm86t_status take_census(struct lm_pretrained *pretrained, const struct lm_tensors *tensors,
                                const char *folder,
                                sm86t_status (*claim_all)(struct census *, struct lm_pretrained *))
{
    struct census census = {tensors, folder, calloc(tensors->count + 1, sizeof(bool))};
    sm86t_status status = census.is_used ? claim_all(&census, pretrained) : lm_out_of_memory();
    if (status == SM86T_OK)
        status = check_none_left(&census);
    free(census.is_used);
    return status;
}

static sm86t_status open_weights(struct lm_pretrained *pretrained)
{
    const char *folder = pretrained->folder;
    if (!lm_file_exists(folder, LM_MODEL_STEM ".safetensors") &&
        !lm_file_exists(folder, LM_MODEL_STEM ".safetensors.index.json")) {
        bool is_pickled = lm_file_exists(folder, "pytorch_model.bin") ||
                          lm_file_exists(folder, "pytorch_model.bin.index.json");
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !is_pickled,
                  "%s has its weights as pytorch_model.bin, which is not supported: get the model "
                  "as safetensors",
                  folder);
        return lm_fail(SM86T_ERROR_IO,
                       "%s has no weights: neither model.safetensors nor its index is there (a run "
                       "may set from_scratch: true)",
                       folder);
    }
    LM_TRY(lm_tensors_open(&pretrained->weights, folder, LM_MODEL_STEM));
    return take_census(pretrained, &pretrained->weights, folder, claim_weights);
}

sm86t_status lm_pretrained_open(struct lm_pretrained *pretrained, const char *path,
                                const char *base, enum lm_wanted wanted)
{
    memset(pretrained, 0, sizeof *pretrained);
    LM_REQUIRE(path && *path, "the model's path is empty");
    LM_TRY(find_folder(pretrained->text_folder, path));
    bool is_adapter = lm_file_exists(pretrained->text_folder, LM_ADAPTER_CONFIG);
    LM_REQUIRE(is_adapter || !base, "a base was given, but %s is not an adapter", path);
    LM_TRY(is_adapter ? open_adapter(pretrained, base)
                      : lm_path_join(pretrained->folder, NULL, pretrained->text_folder));
    LM_TRY(lm_config_read(&pretrained->config, pretrained->folder));
    if (is_adapter)
        LM_TRY(take_census(pretrained, &pretrained->adapter, path, claim_adapter));
    if (!lm_file_exists(pretrained->text_folder, "tokenizer.json"))
        LM_TRY(lm_path_join(pretrained->text_folder, NULL, pretrained->folder));
    return wanted == LM_WANT_WEIGHTS ? open_weights(pretrained) : SM86T_OK;
}

void lm_pretrained_close(struct lm_pretrained *pretrained)
{
    json_decref(pretrained->config.document);
    pretrained->config.document = NULL;
    lm_tensors_close(&pretrained->weights);
    lm_tensors_close(&pretrained->adapter);
}

sm86t_status lm_pretrained_tokenizer(const struct lm_pretrained *pretrained,
                                     sm86t_lm_tokenizer **tokenizer)
{
    LM_TRY(sm86t_lm_tokenizer_load(tokenizer, pretrained->text_folder));
    long long size = sm86t_lm_tokenizer_size(*tokenizer);
    long long vocabulary = pretrained->config.model.vocabulary;
    LM_DEMAND(SM86T_ERROR_FORMAT, size <= vocabulary,
              "the tokenizer in %s has %lld tokens, but the model's vocab_size is %lld",
              pretrained->text_folder, size, vocabulary);
    return SM86T_OK;
}

static sm86t_status read_tensor(const void *tensors, const struct lm_weight *weight, float *values)
{
    return lm_tensor_read(lm_tensors_find(tensors, weight->name), 0, weight->elements, values);
}

sm86t_status lm_pretrained_read_lora(const struct lm_pretrained *pretrained,
                                     const struct lm_weight *weight, enum lm_lora_half half,
                                     float *values)
{
    struct lm_weight part = lm_lora_weight(&pretrained->lora, weight, half);
    return read_tensor(&pretrained->adapter, &part, values);
}

sm86t_status lm_pretrained_read_base(const struct lm_pretrained *pretrained,
                                     const struct lm_weight *weight, float *values)
{
    struct lm_weight stored = as_stored(pretrained, weight);
    return read_tensor(&pretrained->weights, &stored, values);
}

sm86t_status lm_pretrained_read(const struct lm_pretrained *pretrained,
                                const struct lm_weight *weight, float *values)
{
    LM_TRY(lm_pretrained_read_base(pretrained, weight, values));
    return lm_lora_merge(&pretrained->lora, weight, values, read_tensor, &pretrained->adapter);
}
