#include "muster.h"

#include "abi.h"
#include "agree.h"
#include "run/keys.h"

static const double SECONDS_TO_MUSTER = 600; /* until the run's own timeout is known */

static const char *const own_keys[] = {"model", "base", "data", "device", "threads", "memory"};

static sm86t_status check_settings(const struct lm_job *job)
{
    json_t *facts = json_copy(job->settings.values);
    const struct lm_key *key;
    for (size_t at = 0; (key = lm_key(at)); at++) {
        const json_t *choice = json_object_get(facts, key->name);
        if (choice && key->kind == LM_KEY_CHOICE)
            facts = lm_json_with(facts, key->name,
                                 json_string(key->choices[json_integer_value(choice)]));
    }
    for (size_t at = 0; at < COUNT_OF(own_keys); at++)
        json_object_del(facts, own_keys[at]);
    facts = lm_json_with(facts, "the library's version", json_integer(sm86t_version()));
    return lm_agree_on_facts(job->team, facts);
}

/* A rank whose run file is wrong still joins, to tell the others. */
sm86t_status lm_muster(struct lm_job **out, const sm86t_lm_run *run, struct lm_team *team)
{
    sm86t_status status = lm_job_create(out, run, team);
    struct lm_job *job = *out;
    team->timeout = SECONDS_TO_MUSTER;
    if (job && job->run.flags & SM86T_LM_RUN_JOIN_RANKS) {
        if (job->settings.threads != 1)
            lm_place_unbind();
        LM_TRY(lm_team_join(team));
    }
    LM_TRY(lm_agree(team, status));
    if (!job)
        return status;
    if (team->size > 1)
        LM_TRY(check_settings(job));
    team->timeout = job->settings.rank_timeout;
    return lm_place_find(&job->place, team);
}

/* Vector sets round differently, so their updates would drift apart. */
sm86t_status lm_muster_check_inputs(const struct lm_job *job,
                                    const struct lm_checkpoint *checkpoint)
{
    if (job->team->size == 1)
        return SM86T_OK;
    const sm86t_target *target = job->device_info.target;
    bool is_cpu = target->backends & SM86T_BACKEND_CPU;
    const char *kind = is_cpu ? "cpu" : job->device_info.is_emulated ? "emu" : "cuda";
    json_t *facts = json_pack("{ss sI}", "the kind of device", kind,
                              "the step of the checkpoint in out", (json_int_t)checkpoint->step);
    if (is_cpu)
        facts = lm_json_with(facts, "the vector set, which SM86TRAIN_VECTOR narrows,",
                             json_string(sm86t_vector_set_name(target->vector_set)));
    LM_TRY(lm_agree_on_facts(job->team, facts));
    return lm_agree_on_facts(job->team, lm_checkpoint_identity(job));
}

sm86t_status lm_muster_check_weights(const struct lm_job *job,
                                     const struct lm_checkpoint *checkpoint)
{
    if (job->team->size == 1)
        return SM86T_OK;
    json_t *digits = json_sprintf("%016llx", (unsigned long long)checkpoint->weights);
    return lm_agree_on_facts(
        job->team, lm_json_with(json_object(), "the hash of the model's weights", digits));
}
