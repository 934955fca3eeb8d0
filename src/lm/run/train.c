/* A training run, from its settings to its result. Every rank goes through the same calls, and
 * work that may fail on only some of them is followed by lm_agree. */
#include "abi.h"
#include "checkpoint.h"
#include "data/scratch.h"
#include "fit.h"
#include "log.h"
#include "ranks/agree.h"
#include "ranks/muster.h"
#include "resolutions.h"
#include "result.h"
#include "schedule.h"
#include "trace.h"

#include <math.h>
#include <stdlib.h>

enum {
    SECONDS_BETWEEN_SAVES = 600, /* unless save_every is set */
    MOST_SKIPPED_IN_A_ROW = 10
};

/* What any rank may ask for after a step. */
enum {
    WISH_STOP = 1,
    WISH_SAVE = 2
};

struct trainer {
    struct lm_team team;
    struct lm_job *job;
    struct lm_checkpoint checkpoint;
    struct lm_network network;
    struct lm_replica replica;
    struct lm_log log; /* the leader's alone, as is the lock */
    int lock;
    sm86t_lm_progress progress;
    double saved_at;
    int skipped_in_a_row;
};

/* The leader does the work, and all learn how it went. */
#define BY_LEADER(trainer, work)                                                                   \
    lm_agree(&(trainer)->team, lm_team_leads(&(trainer)->team) ? (work) : SM86T_OK)

/* A run replaces only what it wrote itself, which its checkpoint's folder vouches for. */
static sm86t_status check_out(const struct trainer *trainer)
{
    const struct lm_settings *settings = &trainer->job->settings;
    const char *held = trainer->checkpoint.state ? NULL : lm_result_conflict(settings->out);
    static const char *const early_files[] = {LM_LOG_FILE, LM_CURVE_FILE};
    for (size_t at = 0; at < COUNT_OF(early_files) && !held; at++) {
        if (!lm_is_folder(trainer->checkpoint.folder) &&
            lm_file_exists(settings->out, early_files[at]))
            held = early_files[at];
    }
    if (held)
        return lm_settings_refuse(
            settings, "out",
            "%s has a %s but no checkpoint, and the run would replace it: choose another out",
            settings->out, held);
    return SM86T_OK;
}

static sm86t_status find_checkpoint(struct trainer *trainer)
{
    lm_checkpoint_free(&trainer->checkpoint);
    return lm_checkpoint_find(&trainer->checkpoint, trainer->job->settings.out);
}

static sm86t_status take_out(struct trainer *trainer)
{
    const struct lm_settings *settings = &trainer->job->settings;
    LM_TRY(sm86t_lm_prepare_folder(settings->out));
    LM_TRY(lm_folder_lock(&trainer->lock, settings->out));
    LM_TRY(find_checkpoint(trainer)); /* another run may have saved since it was read */
    lm_files_sweep(settings->out, "*" LM_TEMPORARY_PATTERN, NULL);
    lm_files_sweep(settings->out, LM_SCRATCH_STEM "??????", NULL);
    return settings->trace ? sm86t_lm_prepare_folder(settings->trace) : SM86T_OK;
}

static sm86t_status open_model(struct trainer *trainer)
{
    struct lm_job *job = trainer->job;
    LM_TRY(lm_schedule_check(&job->settings));
    LM_TRY(find_checkpoint(trainer));
    LM_TRY(check_out(trainer));
    LM_TRY(lm_job_open_model(job));
    if (job->settings.lora_rank && job->pretrained.lora.asks_for_dropout)
        lm_note(job,
                "note: the adapter's lora_dropout is not supported, so it trains on without it");
    return SM86T_OK;
}

static sm86t_status open_data(struct trainer *trainer, bool is_dry)
{
    struct lm_job *job = trainer->job;
    const char *scratch = !is_dry && lm_is_folder(job->settings.out) ? job->settings.out : NULL;
    LM_TRY(lm_job_open_data(job, trainer->checkpoint.time, scratch));
    if (job->settings.validation > 0 && !job->data_info.rows[SM86T_LM_SPLIT_VALIDATION])
        lm_note(job, "note: there is too little data to hold any out");
    LM_TRY(lm_schedule_settle(job));
    if (trainer->checkpoint.state) {
        LM_TRY(lm_checkpoint_check(&trainer->checkpoint, job));
        lm_note(job, "checkpoint: resuming after step %lld of %lld",
                (long long)trainer->checkpoint.step, (long long)job->settings.steps);
    }
    return SM86T_OK;
}

/* All that a dry run does too. Only a real one writes. */
static sm86t_status prepare(struct trainer *trainer, const sm86t_lm_run *run, bool is_dry,
                            sm86t_lm_needs *needs)
{
    struct lm_team *team = &trainer->team;
    int64_t *time = &trainer->checkpoint.time;
    LM_TRY(lm_muster(&trainer->job, run, team));
    LM_TRY(lm_agree(team, open_model(trainer)));
    LM_TRY(BY_LEADER(trainer,
                     is_dry ? lm_folder_check(trainer->job->settings.out) : take_out(trainer)));
    LM_TRY(lm_team_pass(team, LM_BROADCAST, time, sizeof *time, 0));
    LM_TRY(lm_agree(team, open_data(trainer, is_dry)));
    LM_TRY(lm_muster_check_inputs(trainer->job, &trainer->checkpoint));
    return lm_agree(team, lm_fit(trainer->job, needs));
}

static float or_real_zero(double value)
{
    return value == 0 ? SM86T_ZERO : (float)value;
}

static sm86t_status open_network(struct trainer *trainer, const sm86t_lm_needs *needs)
{
    const struct lm_job *job = trainer->job;
    LM_DEMAND(SM86T_ERROR_OUT_OF_MEMORY, needs->bytes <= needs->free_bytes,
              "the run needs %llu MiB on %s, but %llu MiB is free",
              (unsigned long long)(needs->bytes >> 20), job->device_info.name,
              (unsigned long long)(needs->free_bytes >> 20));
    const struct lm_settings *settings = &job->settings;
    struct lm_checkpoint *checkpoint = &trainer->checkpoint;
    struct lm_network *network = &trainer->network;
    struct lm_network_options options = {.is_trained = true};
    if (checkpoint->state && checkpoint->step < settings->steps)
        LM_TRY(lm_resolutions_keep(job, lm_checkpoint_resolutions(checkpoint),
                                   &options.forbidden_backends));
    LM_TRY(lm_network_open(network, job, settings, options));
    LM_TRY(lm_parameters_load(network->store, &network->parameters, &checkpoint->weights));
    if (checkpoint->state)
        LM_TRY(lm_checkpoint_load(checkpoint, network));
    sm86t_optimizer adamw = {
        .size = sizeof adamw,
        .beta1 = or_real_zero(settings->beta1),
        .beta2 = or_real_zero(settings->beta2),
        .epsilon = (float)settings->epsilon,
        .weight_decay = (float)settings->weight_decay,
        .max_norm = (float)settings->clip,
    };
    return sm86t_store_set_optimizer(network->store, &adamw);
}

/* Drops what an earlier run wrote after its checkpoint. Call it once that has been loaded. */
static sm86t_status return_to_checkpoint(struct trainer *trainer)
{
    const struct lm_settings *settings = &trainer->job->settings;
    const struct lm_checkpoint *checkpoint = &trainer->checkpoint;
    LM_TRY(sm86t_lm_prepare_folder(checkpoint->folder));
    if (settings->trace)
        LM_TRY(lm_trace_rewind(settings->trace, checkpoint->step));
    lm_checkpoint_sweep(checkpoint);
    return lm_log_open(&trainer->log, settings->out, checkpoint->step);
}

static sm86t_status start(struct trainer *trainer, const sm86t_lm_needs *needs)
{
    const struct lm_checkpoint *checkpoint = &trainer->checkpoint;
    uint64_t fingerprint;
    LM_TRY(lm_agree(&trainer->team, open_network(trainer, needs)));
    LM_TRY(lm_muster_check_weights(trainer->job, checkpoint));
    LM_TRY(lm_replica_open(&trainer->replica, &trainer->network));
    LM_TRY(lm_replica_settle(&trainer->replica, &fingerprint));
    LM_TRY(BY_LEADER(trainer, return_to_checkpoint(trainer)));
    if (trainer->log.damaged_lines)
        lm_note(trainer->job, "note: lines of %s that are no step's were dropped: %lld",
                trainer->log.path, trainer->log.damaged_lines);
    return SM86T_OK;
}

static sm86t_lm_progress progress_at(const struct lm_job *job, int64_t step)
{
    return (sm86t_lm_progress){
        .size = sizeof(sm86t_lm_progress),
        .step = step,
        .steps = job->settings.steps,
        .epoch = (double)(step * job->settings.batch) /
                 (double)job->data_info.rows[SM86T_LM_SPLIT_TRAINING],
        .rank = job->team->rank,
        .ranks = job->team->size,
    };
}

static sm86t_status check_skipped(const struct trainer *trainer)
{
    LM_REQUIRE(trainer->skipped_in_a_row < MOST_SKIPPED_IN_A_ROW &&
                   trainer->skipped_in_a_row < trainer->job->settings.steps,
               "%d gradients in a row were not finite: the weights are damaged, or lr is too high",
               trainer->skipped_in_a_row);
    return SM86T_OK;
}

/* A step's rows follow from its number alone, so the checkpoint needs no more of the data. */
static sm86t_status take_step(struct trainer *trainer)
{
    const struct lm_settings *settings = &trainer->job->settings;
    struct lm_network *network = &trainer->network;
    sm86t_lm_progress progress = progress_at(trainer->job, trainer->progress.step + 1);
    sm86t_store_report report = SM86T_INIT(sm86t_store_report);
    double began = lm_now();
    progress.rate = lm_schedule_rate(settings, progress.step);
    LM_TRY(lm_replica_backward(&trainer->replica, (progress.step - 1) * settings->batch,
                               settings->batch));
    if (settings->trace)
        LM_TRY(BY_LEADER(trainer, lm_trace_step(network, progress.step)));
    LM_TRY(sm86t_store_set_rate(network->store, (float)progress.rate, NULL));
    LM_TRY(lm_replica_update(&trainer->replica));
    LM_TRY(sm86t_store_observe(network->store, &report, NULL));

    progress.flags = SM86T_LM_PROGRESS_STEPPED;
    progress.tokens = report.count;
    progress.positions = settings->batch * settings->context;
    progress.loss = report.loss;
    progress.gradient_norm = report.gradient_norm;
    progress.seconds = lm_now() - began;
    trainer->progress = progress;
    trainer->skipped_in_a_row = report.skipped ? trainer->skipped_in_a_row + 1 : 0;
    if (report.skipped)
        lm_note(trainer->job,
                "note: step %lld changed nothing, because its gradient was not finite",
                (long long)progress.step);
    return lm_agree(&trainer->team, check_skipped(trainer));
}

static bool is_multiple(int64_t step, int64_t period)
{
    return period && step % period == 0;
}

static sm86t_status validate(struct trainer *trainer)
{
    const struct lm_job *job = trainer->job;
    sm86t_lm_progress *progress = &trainer->progress;
    bool is_due = progress->step == 0 || progress->step == progress->steps ||
                  is_multiple(progress->step, job->settings.eval_every);
    if (!is_due || !job->data_info.rows[SM86T_LM_SPLIT_VALIDATION])
        return SM86T_OK;
    sm86t_lm_score score;
    LM_TRY(lm_network_score(&trainer->network, SM86T_LM_SPLIT_VALIDATION, job->settings.eval_rows,
                            &score));
    progress->flags |= SM86T_LM_PROGRESS_VALIDATED;
    progress->validation_loss = score.loss;
    return SM86T_OK;
}

/* The log reaches the disk first, so that it is never behind the checkpoint. */
static sm86t_status save(struct trainer *trainer)
{
    uint64_t fingerprint;
    LM_TRY(lm_replica_settle(&trainer->replica, &fingerprint));
    LM_TRY(BY_LEADER(trainer, lm_journal_flush(trainer->log.journal, trainer->log.path)));
    LM_TRY(lm_checkpoint_save(&trainer->checkpoint, &trainer->replica, trainer->progress.step));
    trainer->saved_at = lm_now();
    if (trainer->team.size > 1 && trainer->progress.step == trainer->progress.steps)
        lm_note(trainer->job, "ranks: all %d end with the same weights, whose hash is %016llx",
                trainer->team.size, (unsigned long long)fingerprint);
    return SM86T_OK;
}

static bool is_save_due(const struct trainer *trainer)
{
    const struct lm_settings *settings = &trainer->job->settings;
    if (trainer->progress.step == settings->steps)
        return true;
    if (settings->save_every)
        return is_multiple(trainer->progress.step, settings->save_every);
    return lm_now() - trainer->saved_at >= SECONDS_BETWEEN_SAVES;
}

/* Tells the caller, and finds what is to be done. */
static sm86t_status report(struct trainer *trainer, uint32_t *wishes)
{
    const sm86t_lm_run *run = &trainer->job->run;
    *wishes = run->progress && run->progress(run->context, &trainer->progress) ? WISH_STOP : 0;
    *wishes |= is_save_due(trainer) ? WISH_SAVE : 0;
    return lm_agree_on_flags(&trainer->team, wishes);
}

/* What follows a step, and comes before the first. */
static sm86t_status take_stock(struct trainer *trainer, uint32_t *wishes)
{
    const sm86t_lm_progress *progress = &trainer->progress;
    LM_TRY(validate(trainer));
    if (!progress->flags)
        return SM86T_OK;
    LM_TRY(BY_LEADER(trainer, lm_log_add(&trainer->log, progress)));
    LM_TRY(report(trainer, wishes));
    bool saves = progress->step > 0 && *wishes;
    if (saves)
        LM_TRY(save(trainer));
    if (saves || progress->flags & SM86T_LM_PROGRESS_VALIDATED)
        LM_TRY(BY_LEADER(
            trainer, lm_curve_write(&trainer->log, trainer->job->settings.out, progress->steps)));
    return SM86T_OK;
}

/* A run that had ended already still has its last validation to tell. */
static sm86t_status recall_end(struct trainer *trainer)
{
    size_t count;
    const struct lm_point *points = lm_log_points(&trainer->log, LM_VALIDATION_LOSS, &count);
    if (count && points[count - 1].step == trainer->progress.step) {
        trainer->progress.flags |= SM86T_LM_PROGRESS_VALIDATED;
        trainer->progress.validation_loss = points[count - 1].loss;
    }
    return lm_curve_write(&trainer->log, trainer->job->settings.out, trainer->progress.steps);
}

static sm86t_status run_steps(struct trainer *trainer)
{
    const sm86t_lm_progress *progress = &trainer->progress;
    trainer->progress = progress_at(trainer->job, trainer->checkpoint.step);
    trainer->saved_at = lm_now();
    uint32_t wishes;
    LM_TRY(report(trainer, &wishes));
    if (progress->step == progress->steps)
        LM_TRY(BY_LEADER(trainer, recall_end(trainer)));
    if (progress->step == 0 && !(wishes & WISH_STOP))
        LM_TRY(take_stock(trainer, &wishes));
    while (progress->step < progress->steps && !(wishes & WISH_STOP)) {
        LM_TRY(take_step(trainer));
        LM_TRY(take_stock(trainer, &wishes));
    }
    if (progress->step < progress->steps)
        return SM86T_OK;
    return BY_LEADER(trainer, lm_result_write(&trainer->network));
}

static sm86t_status train(struct trainer *trainer, const sm86t_lm_run *run)
{
    sm86t_lm_needs needs;
    LM_TRY(prepare(trainer, run, false, &needs));
    LM_TRY(start(trainer, &needs));
    sm86t_status status = run_steps(trainer);
    if (status == SM86T_ERROR_IO && trainer->checkpoint.step)
        lm_set_message(
            "%s; the checkpoint of step %lld is kept, and the same command goes on from it",
            sm86t_last_error(), (long long)trainer->checkpoint.step);
    return status;
}

/* Gives `status` back. */
static sm86t_status close_trainer(struct trainer *trainer, sm86t_status status)
{
    lm_replica_close(&trainer->replica, status != SM86T_OK);
    lm_log_close(&trainer->log);
    lm_network_close(&trainer->network);
    lm_checkpoint_free(&trainer->checkpoint);
    lm_job_free(trainer->job);
    lm_folder_unlock(trainer->lock);
    return lm_team_leave(&trainer->team, status);
}

sm86t_status sm86t_lm_train(const sm86t_lm_run *run, sm86t_lm_progress *last)
{
    if (last)
        LM_TRY(lm_check_struct(last, "the progress"));
    struct trainer trainer = {.team = {.size = 1}, .lock = -1};
    sm86t_status status = train(&trainer, run);
    trainer.progress.rank = trainer.team.rank;
    trainer.progress.ranks = trainer.team.size;
    if (last && (status == SM86T_OK || trainer.team.failed_together))
        lm_write_struct(last, &trainer.progress, sizeof trainer.progress);
    return close_trainer(&trainer, status);
}

sm86t_status sm86t_lm_dry_run(const sm86t_lm_run *run, sm86t_lm_needs *needs)
{
    LM_TRY(lm_check_struct(needs, "the needs"));
    struct trainer trainer = {.team = {.size = 1}, .lock = -1};
    sm86t_lm_needs ours;
    sm86t_status status = prepare(&trainer, run, true, &ours);
    if (status == SM86T_OK)
        lm_write_struct(needs, &ours, sizeof ours);
    return close_trainer(&trainer, status);
}
