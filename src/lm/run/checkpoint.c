#include "checkpoint.h"

#include "abi.h"
#include "hash.h"
#include "ranks/agree.h"
#include "ranks/shards.h"
#include "resolutions.h"
#include "tokenizer/chat.h"

#include <stdlib.h>
#include <string.h>

#define STATE_FILE "state.json"
#define STORE_PATTERN "step-+([0-9]).store"
#define FORMAT "sm86train-checkpoint"

enum {
    FORMAT_VERSION = 1
};

struct store_name {
    char text[48];
};

static struct store_name store_name_of(int64_t step)
{
    struct store_name name;
    snprintf(name.text, sizeof name.text, "step-%lld.store", (long long)step);
    return name;
}

static sm86t_status read_state(struct lm_checkpoint *checkpoint)
{
    json_t *state = checkpoint->state;
    const json_t *version = json_object_get(state, "format_version");
    LM_DEMAND(SM86T_ERROR_FORMAT, lm_json_is(json_object_get(state, "format"), "\"" FORMAT "\""),
              "it is not the state of a checkpoint");
    LM_DEMAND(SM86T_ERROR_FORMAT, json_integer_value(version) == FORMAT_VERSION,
              "it has format version %s, and this library reads %d", lm_json_quote(version).text,
              FORMAT_VERSION);
    json_int_t step = json_integer_value(json_object_get(state, "step"));
    const json_t *time = json_object_get(state, "time");
    bool is_whole = step > 0 && json_is_integer(time) &&
                    json_is_string(json_object_get(state, "weights")) &&
                    json_is_string(json_object_get(state, "store")) &&
                    json_is_object(json_object_get(state, "fixed")) &&
                    json_is_object(json_object_get(state, "changeable")) &&
                    json_is_array(json_object_get(state, "resolutions"));
    LM_DEMAND(SM86T_ERROR_FORMAT, is_whole, "it is damaged: a key is missing or wrong");
    checkpoint->step = step;
    checkpoint->time = json_integer_value(time);
    return SM86T_OK;
}

sm86t_status lm_checkpoint_find(struct lm_checkpoint *checkpoint, const char *out)
{
    *checkpoint = (struct lm_checkpoint){.time = lm_chat_now()};
    LM_TRY(lm_path_join(checkpoint->folder, out, "checkpoint"));
    if (!lm_file_exists(checkpoint->folder, STATE_FILE))
        return SM86T_OK;
    LM_TRY(lm_json_read(&checkpoint->state, checkpoint->folder, STATE_FILE));
    return lm_within(read_state(checkpoint), "%s/" STATE_FILE, checkpoint->folder);
}

void lm_checkpoint_free(struct lm_checkpoint *checkpoint)
{
    json_decref(checkpoint->state);
    checkpoint->state = NULL;
}

const json_t *lm_checkpoint_resolutions(const struct lm_checkpoint *checkpoint)
{
    return json_object_get(checkpoint->state, "resolutions");
}

static json_t *digits_of(uint64_t fingerprint)
{
    return json_sprintf("%016llx", (unsigned long long)fingerprint);
}

/* Of numbers, and not of their spelling, which changes between versions of Jansson. */
static uint64_t fingerprint_of(const struct lm_config *config)
{
    const sm86t_lm_model *model = &config->model;
    const double rest[] = {model->family,
                           (double)model->flags,
                           config->padding_token,
                           model->rope_factor,
                           model->rope_low_turns,
                           model->rope_high_turns,
                           (double)model->rope_original_context};
    uint64_t hash = lm_hash_bytes(0, rest, sizeof rest);
    for (size_t at = 0; lm_setting(at); at++)
        hash =
            lm_hash_bytes(hash, &(double){lm_setting_get(model, lm_setting(at))}, sizeof(double));
    return hash;
}

json_t *lm_checkpoint_identity(const struct lm_job *job)
{
    struct lm_lora lora = lm_job_lora(job, &job->settings);
    json_t *adapter = lm_lora_config(&lora, "");
    json_t *fixed = lm_settings_record(&job->settings, LM_CHANGE_IS_REFUSED);
    fixed = lm_json_with(fixed, "lora_targets",
                         json_incref(json_object_get(adapter, "target_modules")));
    fixed = lm_json_with(fixed, "model", digits_of(fingerprint_of(&job->pretrained.config)));
    json_decref(adapter);
    return lm_json_with(fixed, "data", digits_of(job->data_info.fingerprint));
}

bool lm_checkpoint_has_data_of(const struct lm_checkpoint *checkpoint, const struct lm_job *job)
{
    const json_t *fixed = json_object_get(checkpoint->state, "fixed");
    const char *digits = json_string_value(json_object_get(fixed, "data"));
    return digits && strtoull(digits, NULL, 16) == job->data_info.fingerprint;
}

static json_t *changeable_of(const struct lm_job *job)
{
    json_t *changeable = lm_settings_record(&job->settings, LM_CHANGE_IS_NOTED);
    changeable = lm_json_with(changeable, "ranks", json_integer(job->team->size));
    return lm_json_with(changeable, "library_version", json_integer(sm86t_version()));
}

static sm86t_status refuse_change(const struct lm_job *job, const char *key, const char *change)
{
    return lm_settings_refuse(&job->settings, key,
                              "%s. Undo that to resume, or choose another out to start afresh",
                              change);
}

/* The file keeps 15 digits of a real. */
static bool is_as_saved(const json_t *saved, const json_t *present)
{
    if (!json_is_real(saved) || !json_is_real(present))
        return json_equal(saved, present);
    char was[LM_NAME_BYTES];
    char is[LM_NAME_BYTES];
    snprintf(was, sizeof was, "%.15g", json_real_value(saved));
    snprintf(is, sizeof is, "%.15g", json_real_value(present));
    return strcmp(was, is) == 0;
}

/* Takes over `present`. */
static sm86t_status compare(const struct lm_job *job, const json_t *saved, json_t *present,
                            bool may_change)
{
    sm86t_status status = present ? SM86T_OK : lm_out_of_memory();
    for (void *at = json_object_iter(present); at && status == SM86T_OK;
         at = json_object_iter_next(present, at)) {
        const char *key = json_object_iter_key(at);
        if (is_as_saved(json_object_get(saved, key), json_object_iter_value(at)))
            continue;
        struct lm_quotation was = lm_json_quote(json_object_get(saved, key));
        struct lm_quotation is = lm_json_quote(json_object_iter_value(at));
        char change[3 * sizeof was];
        if (strcmp(key, "model") == 0 || strcmp(key, "data") == 0)
            snprintf(change, sizeof change, "the %s is not what the checkpoint was made with", key);
        else
            snprintf(change, sizeof change, "%.20s is %s, but was %s in the checkpoint", key,
                     is.text, was.text);
        if (may_change)
            lm_note(job, "note: %s, so the run will not repeat an unbroken one", change);
        else
            status = refuse_change(job, key, change);
    }
    json_decref(present);
    return status;
}

sm86t_status lm_checkpoint_check(const struct lm_checkpoint *checkpoint, const struct lm_job *job)
{
    const struct lm_settings *settings = &job->settings;
    LM_TRY(compare(job, json_object_get(checkpoint->state, "fixed"), lm_checkpoint_identity(job),
                   false));
    if (checkpoint->step > settings->steps) {
        char change[LM_NAME_BYTES * 2];
        snprintf(change, sizeof change,
                 "the run now ends at step %lld, but its checkpoint is at step %lld",
                 (long long)settings->steps, (long long)checkpoint->step);
        return refuse_change(job, settings->epochs > 0 ? "epochs" : "steps", change);
    }
    return compare(job, json_object_get(checkpoint->state, "changeable"), changeable_of(job), true);
}

/* The last eight bytes of a store's file, which are part of its checksum. */
static sm86t_status read_seal(const char *path, uint64_t *seal)
{
    struct lm_input input;
    sm86t_status status = lm_input_open(&input, NULL, path);
    if (status == SM86T_OK)
        status = lm_input_read(&input, input.size - sizeof *seal, seal, sizeof *seal);
    lm_input_close(&input);
    return status;
}

sm86t_status lm_checkpoint_load(const struct lm_checkpoint *checkpoint, struct lm_network *network)
{
    const char *digits = json_string_value(json_object_get(checkpoint->state, "weights"));
    if (strtoull(digits, NULL, 16) != checkpoint->weights)
        return refuse_change(network->job, "model",
                             "the model's weights are not those that the checkpoint began with");
    char path[PATH_MAX];
    LM_TRY(lm_path_of_member(path, checkpoint->folder, store_name_of(checkpoint->step).text));
    LM_TRY(sm86t_store_load(network->store, path, NULL));
    uint64_t seal;
    LM_TRY(read_seal(path, &seal));
    digits = json_string_value(json_object_get(checkpoint->state, "store"));
    LM_DEMAND(SM86T_ERROR_FORMAT, strtoull(digits, NULL, 16) == seal,
              "%s is not the store that " STATE_FILE " was saved with", path);
    return SM86T_OK;
}

static sm86t_status write_state(const struct lm_checkpoint *checkpoint,
                                const struct lm_network *network, int64_t step, const char *store)
{
    uint64_t seal;
    LM_TRY(read_seal(store, &seal));
    json_t *resolutions;
    sm86t_status status = lm_resolutions_of(network, &resolutions);
    json_t *state = json_pack("{ss si sI sI}", "format", FORMAT, "format_version", FORMAT_VERSION,
                              "step", (json_int_t)step, "time", (json_int_t)checkpoint->time);
    state = lm_json_with(state, "weights", digits_of(checkpoint->weights));
    state = lm_json_with(state, "store", digits_of(seal));
    state = lm_json_with(state, "fixed", lm_checkpoint_identity(network->job));
    state = lm_json_with(state, "changeable", changeable_of(network->job));
    state = lm_json_with(state, "resolutions", resolutions);
    if (status != SM86T_OK) {
        json_decref(state);
        return status;
    }
    struct lm_output output = {0};
    return lm_outputs_finish(&output, 1,
                             lm_json_write(&output, checkpoint->folder, STATE_FILE, state));
}

sm86t_status lm_checkpoint_save(struct lm_checkpoint *checkpoint, struct lm_replica *replica,
                                int64_t step)
{
    char path[PATH_MAX];
    LM_TRY(lm_path_join(path, checkpoint->folder, store_name_of(step).text));
    bool leads = lm_team_leads(replica->team);
    sm86t_status status = lm_shards_save(replica, path);
    if (status == SM86T_OK && leads) {
        status = write_state(checkpoint, replica->network, step, path);
        if (status == SM86T_OK)
            checkpoint->step = step;
        lm_checkpoint_sweep(checkpoint);
    }
    LM_TRY(lm_agree(replica->team, status));
    checkpoint->step = step;
    return SM86T_OK;
}

void lm_checkpoint_sweep(const struct lm_checkpoint *checkpoint)
{
    if (checkpoint->step > 0)
        lm_files_sweep(checkpoint->folder, STORE_PATTERN, store_name_of(checkpoint->step).text);
    lm_files_sweep(checkpoint->folder, STORE_PATTERN ".+([0-9])-+([0-9]).partial", NULL);
    lm_files_sweep(checkpoint->folder, "*" LM_TEMPORARY_PATTERN, NULL);
}
