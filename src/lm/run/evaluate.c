/* A model's loss on some data, with no training. */
#include "abi.h"
#include "checkpoint.h"
#include "result.h"
#include "tokenizer/chat.h"

/* Turns the job to the model that its run wrote, if it has. */
static sm86t_status follow_run(struct lm_job *job, struct lm_checkpoint *checkpoint)
{
    struct lm_settings *settings = &job->settings;
    LM_TRY(lm_checkpoint_find(checkpoint, settings->out));
    if (!lm_result_exists(settings->out)) {
        lm_note(job, "note: %s holds no model yet, so this is the loss before training",
                settings->out);
        return SM86T_OK;
    }
    settings->model = settings->out;
    settings->from_scratch = false;
    if (!lm_file_exists(settings->out, LM_ADAPTER_CONFIG))
        settings->base = NULL;
    return SM86T_OK;
}

static sm86t_status evaluate(struct lm_job *job, struct lm_checkpoint *checkpoint,
                             struct lm_network *network, sm86t_lm_score *score)
{
    struct lm_settings *settings = &job->settings;
    sm86t_lm_split split = settings->out ? SM86T_LM_SPLIT_VALIDATION : SM86T_LM_SPLIT_TRAINING;
    if (settings->out)
        LM_TRY(follow_run(job, checkpoint));
    else
        settings->validation = 0;
    LM_TRY(lm_job_open_model(job));
    LM_TRY(lm_job_open_data(job, checkpoint->time, NULL));
    if (checkpoint->state && !lm_checkpoint_has_data_of(checkpoint, job))
        lm_note(job, "note: the data, context, seed or validation is not the run's, so it may have "
                     "trained on these rows");
    int64_t rows = job->data_info.rows[split];
    if (!rows)
        return lm_settings_refuse(settings, "validation",
                                  "the run holds no data out, so there is none to score");
    rows = settings->eval_rows && settings->eval_rows < rows ? settings->eval_rows : rows;
    settings->micro_batch = rows < settings->micro_batch ? rows : settings->micro_batch;
    LM_TRY(lm_network_open(network, job, settings, (struct lm_network_options){0}));
    LM_TRY(lm_parameters_load(network->store, &network->parameters, NULL));
    return lm_network_score(network, split, rows, score);
}

sm86t_status sm86t_lm_evaluate(const sm86t_lm_run *run, sm86t_lm_score *score)
{
    LM_TRY(lm_check_struct(score, "the score"));
    struct lm_team alone = {.size = 1};
    struct lm_job *job;
    struct lm_network network = {0};
    struct lm_checkpoint checkpoint = {.time = lm_chat_now()};
    sm86t_lm_score ours;
    sm86t_status status = lm_job_create(&job, run, &alone);
    if (status == SM86T_OK)
        status = evaluate(job, &checkpoint, &network, &ours);
    if (status == SM86T_OK)
        lm_write_struct(score, &ours, sizeof ours);
    lm_network_close(&network);
    lm_checkpoint_free(&checkpoint);
    lm_job_free(job);
    return status;
}
