#include "job.h"

#include "abi.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    NOTE_BYTES = 1024,
    DEFAULT_CONTEXT = 512,
    DEFAULT_EVAL_BATCHES = 4
};

struct lm_counted lm_counted(int64_t count, const char *noun)
{
    struct lm_counted counted;
    snprintf(counted.text, sizeof counted.text, "%lld %s%s", (long long)count, noun,
             count == 1 ? "" : "s");
    return counted;
}

void lm_note(const struct lm_job *job, const char *format, ...)
{
    char line[NOTE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (job->run.note && lm_team_leads(job->team))
        job->run.note(job->run.context, line);
}

sm86t_status lm_job_create(struct lm_job **out, const sm86t_lm_run *run, struct lm_team *team)
{
    struct lm_job *job = *out = calloc(1, sizeof *job);
    if (!job)
        return lm_out_of_memory();
    job->team = team;
    LM_TRY(lm_read_struct(&job->run, sizeof job->run, run, "the run"));
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !(job->run.flags & ~(uint64_t)SM86T_LM_RUN_JOIN_RANKS),
              "the run's flags, %#llx, have an unknown bit", (unsigned long long)job->run.flags);
    LM_TRY(lm_settings_read(&job->settings, &job->run));
    if (!job->settings.model)
        return lm_settings_refuse(&job->settings, "model",
                                  "model is missing: give a Hugging Face folder");
    if (!job->settings.data)
        return lm_settings_refuse(&job->settings, "data",
                                  "data is missing: give a file of text or JSON Lines");
    return SM86T_OK;
}

void lm_job_free(struct lm_job *job)
{
    if (!job)
        return;
    sm86t_lm_data_free(job->data);
    sm86t_device_free(job->device);
    sm86t_lm_tokenizer_free(job->tokenizer);
    lm_pretrained_close(&job->pretrained);
    lm_settings_free(&job->settings);
    free(job);
}

/* A standard shape stands for a folder of raw bytes that has only a config.json. */
static bool names_a_shape(const struct lm_settings *settings, sm86t_lm_model *shape)
{
    return settings->from_scratch && !lm_is_folder(settings->model) &&
           sm86t_lm_shape(settings->model, shape, NULL) == SM86T_OK;
}

static sm86t_status open_shape(struct lm_job *job, const sm86t_lm_model *shape)
{
    struct lm_config *config = &job->pretrained.config;
    LM_TRY(sm86t_lm_tokenizer_of_bytes(&job->tokenizer));
    if (shape->vocabulary != sm86t_lm_tokenizer_size(job->tokenizer))
        return lm_settings_refuse(
            &job->settings, "model",
            "the shape %s has no tokenizer: give a folder with a config.json and a tokenizer.json",
            job->settings.model);
    *config = (struct lm_config){.padding_token = SM86T_LM_NO_TOKEN};
    LM_TRY(lm_model_read(&config->model, shape));
    config->document = lm_config_of(&config->model);
    return config->document ? SM86T_OK : lm_out_of_memory();
}

static sm86t_status open_folder(struct lm_job *job)
{
    const struct lm_settings *settings = &job->settings;
    LM_TRY(lm_pretrained_open(&job->pretrained, settings->model, settings->base,
                              settings->from_scratch ? LM_WANT_NO_WEIGHTS : LM_WANT_WEIGHTS));
    return lm_pretrained_tokenizer(&job->pretrained, &job->tokenizer);
}

static sm86t_status settle_lora(struct lm_job *job)
{
    struct lm_settings *settings = &job->settings;
    const struct lm_lora *held = &job->pretrained.lora;
    for (size_t at = 0; at < json_array_size(settings->lora_targets); at++) {
        if (lm_lora_add_target(&job->lora_targets, json_string_value(json_array_get(
                                                       settings->lora_targets, at))) != SM86T_OK)
            return lm_settings_refuse(settings, "lora_targets", "%s", sm86t_last_error());
    }
    /* An adapter is trained on, unless a rank of 0 asks for the whole model. */
    if (held->rank && !json_object_get(settings->values, "lora_rank"))
        settings->lora_rank = held->rank;
    const char *needless = settings->lora_targets ? "lora_targets"
                           : settings->lora_alpha ? "lora_alpha"
                           : settings->merge      ? "merge"
                                                  : NULL;
    if (needless && !json_object_get(settings->values, "lora_rank") && !held->rank)
        return lm_settings_refuse(settings, needless, "%s is for LoRA, but lora_rank is not set",
                                  needless);
    if (!settings->lora_rank)
        return SM86T_OK;
    if (settings->from_scratch)
        return lm_settings_refuse(settings, "from_scratch",
                                  "LoRA adapts trained weights, so it cannot start from scratch");

    if (settings->lora_alpha == 0)
        settings->lora_alpha = held->rank ? held->alpha : 2 * (double)settings->lora_rank;
    if (!job->lora_targets)
        job->lora_targets = held->targets;
    struct lm_lora wanted = lm_job_lora(job, settings);
    if (held->rank && (wanted.rank != held->rank || wanted.alpha != held->alpha ||
                       wanted.targets != held->targets))
        return lm_settings_refuse(settings, "lora_rank",
                                  "%s is an adapter with another rank, alpha or targets: leave "
                                  "those keys out to train it on",
                                  settings->model);
    return SM86T_OK;
}

struct lm_lora lm_job_lora(const struct lm_job *job, const struct lm_settings *settings)
{
    struct lm_lora lora = {settings->lora_rank, settings->lora_alpha, job->lora_targets};
    if (!lora.targets)
        lm_lora_add_target(&lora.targets, LM_LORA_ALL_TARGETS);
    return lora;
}

static sm86t_status settle_batch(struct lm_job *job, const sm86t_lm_model *model)
{
    struct lm_settings *settings = &job->settings;
    if (settings->context > model->context)
        return lm_settings_refuse(
            settings, "context", "context is %lld, but the model's max_position_embeddings is %lld",
            (long long)settings->context, (long long)model->context);
    if (!settings->context)
        settings->context = model->context < DEFAULT_CONTEXT ? model->context : DEFAULT_CONTEXT;
    if (settings->micro_batch > settings->batch)
        return lm_settings_refuse(settings, "micro_batch",
                                  "micro_batch is %lld, but it is a part of batch, which is %lld",
                                  (long long)settings->micro_batch, (long long)settings->batch);
    if (!settings->micro_batch || settings->micro_batch > lm_job_rank_rows(job))
        settings->micro_batch = lm_job_rank_rows(job);
    if (settings->batch % job->team->size)
        lm_note(job, "note: a batch of %lld does not divide among %d ranks, so some do less work",
                (long long)settings->batch, job->team->size);
    settings->shard &= job->team->size > 1;
    if (!settings->eval_rows && settings->out)
        settings->eval_rows = DEFAULT_EVAL_BATCHES * settings->batch;
    return SM86T_OK;
}

static sm86t_status open_device(struct lm_job *job)
{
    struct lm_settings *settings = &job->settings;
    sm86t_device_info *info = &job->device_info;
    info->size = sizeof *info;
    sm86t_status status = lm_place_open_device(&job->place, &job->device, settings->device,
                                               (uint32_t)settings->threads);
    LM_TRY(settings->device ? lm_settings_blame(settings, "device", status) : status);
    LM_TRY(sm86t_device_describe(job->device, info));
    if (!settings->dtype)
        settings->dtype = lm_default_dtype(info);
    lm_note(job, "device: %s (%s)", info->name, info->description);
    if (info->note)
        lm_note(job, "note: %s", info->note);
    return SM86T_OK;
}

sm86t_status lm_job_open_model(struct lm_job *job)
{
    sm86t_lm_model shape = SM86T_INIT(sm86t_lm_model);
    LM_TRY(names_a_shape(&job->settings, &shape) ? open_shape(job, &shape) : open_folder(job));
    const sm86t_lm_model *model = &job->pretrained.config.model;
    LM_TRY(settle_lora(job));
    LM_TRY(settle_batch(job, model));
    LM_TRY(open_device(job));
    int64_t count = 0;
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, model);)
        count += weight.elements;
    lm_note(job, "model: %s (%s, %lld parameters%s), in %s", job->settings.model,
            lm_family(model->family)->model_type, (long long)count,
            job->settings.from_scratch  ? ", from scratch"
            : job->pretrained.lora.rank ? ", and an adapter"
                                        : "",
            sm86t_dtype_name(job->settings.dtype));
    return SM86T_OK;
}

static void note_data(const struct lm_job *job)
{
    const sm86t_lm_data_info *info = &job->data_info;
    long long context = job->settings.context;
    lm_note(job, "data: %s, as %s of %lld with %s, and %s held out",
            lm_counted(info->documents, "document").text,
            lm_counted(info->rows[SM86T_LM_SPLIT_TRAINING], "row").text, context,
            lm_counted(info->counted[SM86T_LM_SPLIT_TRAINING], "counted token").text,
            lm_counted(info->rows[SM86T_LM_SPLIT_VALIDATION], "row").text);
    if (info->cut_short)
        lm_note(job, "data: %s cut short, to fit the context of %lld",
                lm_counted(info->cut_short, "conversation").text, context);
    if (info->left_out)
        lm_note(job, "data: %s left out, having nothing to learn within the context of %lld",
                lm_counted(info->left_out, "document").text, context);
}

sm86t_status lm_job_open_data(struct lm_job *job, int64_t time, const char *scratch)
{
    const struct lm_settings *settings = &job->settings;
    size_t count = json_array_size(settings->data);
    const char **paths = calloc(count, sizeof *paths);
    if (!paths)
        return lm_out_of_memory();
    for (size_t at = 0; at < count; at++)
        paths[at] = json_string_value(json_array_get(settings->data, at));
    sm86t_lm_data_options options = {
        .size = sizeof options,
        .path_count = (uint32_t)count,
        .paths = paths,
        .tokenizer = job->tokenizer,
        .context = settings->context,
        .seed = (uint64_t)settings->seed,
        .validation_share = settings->validation,
        .scratch_folder = scratch,
        .time = time,
    };
    sm86t_status status = sm86t_lm_data_open(&job->data, &options);
    free(paths);
    LM_TRY(status);
    job->data_info.size = sizeof job->data_info;
    LM_TRY(sm86t_lm_data_describe(job->data, &job->data_info));
    note_data(job);
    return SM86T_OK;
}
