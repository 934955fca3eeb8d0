#include "fit.h"

#include "abi.h"
#include "network.h"

#include <sm86train/admission.h>

#include <string.h>

enum {
    WORDS_BYTES = 160,
    ADVISED_RANK = 16,
    LEAST_ADVISED_CONTEXT = 64,
    TRAINED_BYTES = 2 * sizeof(float), /* a master and a gradient */
    MOMENT_BYTES = 2 * sizeof(float)
};

static const double GIB = 1 << 30;

struct usage {
    uint64_t frozen, trained, moments, arena;
    uint64_t copy; /* of the largest weight, in f32, on its way from or to a file */
    int64_t trained_elements;
};

struct amount {
    char text[24];
};

static struct amount amount_of(uint64_t bytes)
{
    struct amount amount;
    bool is_large = (double)bytes >= GIB;
    snprintf(amount.text, sizeof amount.text, is_large ? "%.2f GiB" : "%.1f MiB",
             (double)bytes / (is_large ? GIB : 1 << 20));
    return amount;
}

static uint64_t total_of(struct usage usage)
{
    return usage.frozen + usage.trained + usage.moments + usage.arena + usage.copy;
}

static sm86t_status add_up(const struct lm_network *network, struct usage *usage)
{
    sm86t_graph_info graph = SM86T_INIT(sm86t_graph_info);
    LM_TRY(sm86t_graph_describe(network->graph, &graph));
    *usage = (struct usage){.arena = graph.arena_bytes};
    bool is_host = network->job->device_info.target->backends & SM86T_BACKEND_CPU;
    for (uint32_t at = 0; at < sm86t_store_count(network->store); at++) {
        sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
        LM_TRY(sm86t_store_at(network->store, at, &parameter));
        int64_t elements = lm_elements_of(&parameter);
        if (is_host && elements * sizeof(float) > usage->copy)
            usage->copy = elements * sizeof(float);
        uint64_t own_bytes = elements * sm86t_dtype_bytes(parameter.dtype);
        if (parameter.flags & SM86T_PARAMETER_FROZEN) {
            usage->frozen += own_bytes;
            continue;
        }
        usage->trained += elements * TRAINED_BYTES + (parameter.dtype == SM86T_F32 ? 0 : own_bytes);
        usage->trained_elements += elements;
    }
    return SM86T_OK;
}

static sm86t_status measure(const struct lm_job *job, const struct lm_settings *settings,
                            struct usage *usage)
{
    struct lm_network network;
    struct lm_network_options options = {.is_trained = true, .is_only_planned = true};
    sm86t_status status = lm_network_open(&network, job, settings, options);
    if (status == SM86T_OK)
        status = add_up(&network, usage);
    if (status == SM86T_OK)
        usage->moments =
            usage->trained_elements * MOMENT_BYTES / (settings->shard ? job->team->size : 1);
    lm_network_close(&network);
    return status;
}

static sm86t_status find_free_bytes(const struct lm_job *job, uint64_t *bytes)
{
    *bytes = job->settings.memory > 0 ? (uint64_t)(job->settings.memory * GIB)
                                      : job->device_info.memory_bytes;
    if (job->settings.memory > 0)
        return SM86T_OK;
    sm86t_verdict *verdict;
    sm86t_device_options options = {sizeof options, .threads = 1};
    LM_TRY(sm86t_verdict_create(&verdict, job->device_info.name, &options));
    for (uint32_t at = 0; at < sm86t_verdict_count(verdict); at++) {
        sm86t_finding finding = SM86T_INIT(sm86t_finding);
        if (sm86t_verdict_at(verdict, at, &finding) == SM86T_OK &&
            strcmp(finding.requirement, "free-memory") == 0)
            *bytes = finding.observed;
    }
    sm86t_verdict_free(verdict);
    if (job->device_info.target->backends & SM86T_BACKEND_CPU)
        *bytes /= job->place.host_size;
    return SM86T_OK;
}

/* A remedy takes one more step, and spells the setting that it has come to. False if it has none
 * left to take. */
typedef bool remedy(struct lm_settings *settings, char words[WORDS_BYTES]);

static bool halve_micro_batch(struct lm_settings *settings, char words[WORDS_BYTES])
{
    if (settings->micro_batch == 1)
        return false;
    settings->micro_batch = (settings->micro_batch + 1) / 2;
    return snprintf(words, WORDS_BYTES, " micro_batch=%lld", (long long)settings->micro_batch);
}

static bool shard(struct lm_settings *settings, char words[WORDS_BYTES])
{
    if (settings->shard)
        return false;
    settings->shard = true;
    return snprintf(words, WORDS_BYTES, " shard=true");
}

static bool recompute(struct lm_settings *settings, char words[WORDS_BYTES])
{
    if (settings->recompute)
        return false;
    settings->recompute = true;
    return snprintf(words, WORDS_BYTES, " recompute=true");
}

static bool use_lora(struct lm_settings *settings, char words[WORDS_BYTES])
{
    if (settings->lora_rank || settings->from_scratch)
        return false;
    settings->lora_rank = ADVISED_RANK;
    settings->lora_alpha = 2 * ADVISED_RANK;
    return snprintf(words, WORDS_BYTES, " lora_rank=%d", ADVISED_RANK);
}

static bool use_bf16(struct lm_settings *settings, char words[WORDS_BYTES])
{
    if (settings->dtype != SM86T_F32)
        return false;
    settings->dtype = SM86T_BF16;
    return snprintf(words, WORDS_BYTES, " dtype=bf16");
}

static bool halve_context(struct lm_settings *settings, char words[WORDS_BYTES])
{
    if (settings->context / 2 < LEAST_ADVISED_CONTEXT)
        return false;
    settings->context /= 2;
    return snprintf(words, WORDS_BYTES, " context=%lld", (long long)settings->context);
}

/* From those that change nothing of what is learned to those that change the most. */
static remedy *const remedies[] = {shard,    halve_micro_batch, recompute,
                                   use_lora, use_bf16,          halve_context};

/* Settings that have had some remedies, with what they need. */
struct trial {
    struct lm_settings settings;
    uint64_t bytes;
    char words[COUNT_OF(remedies) * WORDS_BYTES];
};

/* Applies a remedy until the trial fits. One that does not help is left out. */
static sm86t_status apply(const struct lm_job *job, struct trial *trial, remedy *step,
                          uint64_t free_bytes)
{
    struct lm_settings changed = trial->settings;
    size_t start = strlen(trial->words);
    for (char words[WORDS_BYTES]; trial->bytes > free_bytes && step(&changed, words);) {
        struct usage usage;
        LM_TRY(measure(job, &changed, &usage));
        if (total_of(usage) >= trial->bytes)
            continue;
        trial->settings = changed;
        trial->bytes = total_of(usage);
        memcpy(trial->words + start, words, sizeof words);
    }
    return SM86T_OK;
}

static sm86t_status advise(const struct lm_job *job, const sm86t_lm_needs *needs)
{
    const struct trial given = {job->settings, needs->bytes};
    struct trial together = given;
    bool is_told = false; /* of `together`, as one remedy alone */
    for (size_t at = 0; at < COUNT_OF(remedies); at++)
        LM_TRY(apply(job, &together, remedies[at], needs->free_bytes));
    if (together.bytes > needs->free_bytes) {
        lm_note(job, "memory: nothing makes it fit: even with%s it needs %s",
                *together.words ? together.words : " these settings",
                amount_of(together.bytes).text);
        return SM86T_OK;
    }
    for (size_t at = 0; at < COUNT_OF(remedies); at++) {
        struct trial alone = given;
        LM_TRY(apply(job, &alone, remedies[at], needs->free_bytes));
        if (alone.bytes <= needs->free_bytes)
            lm_note(job, "memory: it would fit, in %s, with%s", amount_of(alone.bytes).text,
                    alone.words);
        is_told |= strcmp(alone.words, together.words) == 0;
    }
    if (!is_told)
        lm_note(job, "memory: it would fit, in %s, with%s", amount_of(together.bytes).text,
                together.words);
    return SM86T_OK;
}

sm86t_status lm_fit(const struct lm_job *job, sm86t_lm_needs *needs)
{
    struct usage usage;
    LM_TRY(measure(job, &job->settings, &usage));
    *needs = (sm86t_lm_needs){sizeof *needs, .bytes = total_of(usage)};
    LM_TRY(find_free_bytes(job, &needs->free_bytes));
    bool fits = needs->bytes <= needs->free_bytes;
    lm_note(job,
            "memory: %s for %lld trained parameters and their state, %s for frozen ones, %s for "
            "activations",
            amount_of(usage.trained + usage.moments).text, (long long)usage.trained_elements,
            amount_of(usage.frozen).text, amount_of(usage.arena).text);
    if (usage.copy)
        lm_note(job, "memory: %s to read and write the largest weight", amount_of(usage.copy).text);
    if (job->team->size > 1)
        lm_note(job, "memory: that is on each rank, with %s of it for the optimizer's moments",
                amount_of(usage.moments).text);
    lm_note(job, "memory: %s is needed and %s is free, so it %s", amount_of(needs->bytes).text,
            amount_of(needs->free_bytes).text, fits ? "fits" : "does not fit");
    return fits ? SM86T_OK : advise(job, needs);
}
