/* What a run works with: its settings, model, device and data. */
#ifndef LM_JOB_H
#define LM_JOB_H

#include "model/parameters.h"
#include "ranks/place.h"
#include "settings.h"

struct lm_job {
    sm86t_lm_run run;
    struct lm_settings settings;
    struct lm_team *team;
    struct lm_place place;
    struct lm_pretrained pretrained;
    uint32_t lora_targets;
    sm86t_lm_tokenizer *tokenizer;
    sm86t_device *device;
    sm86t_device_info device_info;
    sm86t_lm_data *data;
    sm86t_lm_data_info data_info;
};

/* Reads the settings. The team must outlast the job. Free the job even after a failure. */
sm86t_status lm_job_create(struct lm_job **out, const sm86t_lm_run *run, struct lm_team *team);
void lm_job_free(struct lm_job *job);

/* Opens the model, its tokenizer and the device, and settles the defaults that depend on them. */
sm86t_status lm_job_open_model(struct lm_job *job);

/* `time` is the date that a chat template sees. `scratch` may be NULL. */
sm86t_status lm_job_open_data(struct lm_job *job, int64_t time, const char *scratch);

/* The adapter that these settings train; its rank is 0 if they train the whole model. */
struct lm_lora lm_job_lora(const struct lm_job *job, const struct lm_settings *settings);

/* Such as "1 row" or "3 rows". */
struct lm_counted {
    char text[48];
};

struct lm_counted lm_counted(int64_t count, const char *noun);

/* The most rows of a batch that fall to one rank. */
static inline int64_t lm_job_rank_rows(const struct lm_job *job)
{
    return (job->settings.batch + job->team->size - 1) / job->team->size;
}

/* Only the leader's are told. */
void lm_note(const struct lm_job *job, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
