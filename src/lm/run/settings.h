/* A run's keys, from its file and its KEY=VALUE words. */
#ifndef LM_SETTINGS_H
#define LM_SETTINGS_H

#include "json.h"

#include <sm86train/lm.h>

enum lm_schedule {
    LM_COSINE,
    LM_LINEAR,
    LM_CONSTANT
};

/* Zero stands for a key that was not given and has no fixed default. A copy may be changed, and
 * lasts as long as the original. */
struct lm_settings {
    const char *model, *base, *out, *device, *trace;
    const json_t *data, *lora_targets; /* arrays of strings */
    bool from_scratch, recompute, merge, shard;
    int64_t dtype, save_dtype; /* each an sm86t_dtype */
    int64_t schedule;          /* an enum lm_schedule */
    int64_t steps, context, batch, micro_batch, seed, threads, lora_rank;
    int64_t eval_every, eval_rows, save_every;
    double epochs, lr, min_lr, warmup, weight_decay, beta1, beta2, epsilon, clip;
    double lora_alpha, validation, memory, rank_timeout;

    const char *file;
    json_t *values; /* by key, as they were given */
    json_t *places; /* by key, such as "run.yaml:3" */
};

/* What becomes of a checkpoint when a key changes. */
enum lm_on_change {
    LM_CHANGE_IS_FREE, /* no result depends on it, or it is pinned in another way */
    LM_CHANGE_IS_NOTED,
    LM_CHANGE_IS_REFUSED
};

/* Free them even after a failure. */
sm86t_status lm_settings_read(struct lm_settings *settings, const sm86t_lm_run *run);
void lm_settings_free(struct lm_settings *settings);

/* Gives `status` back, and starts a failure's message with where `key` was given. */
sm86t_status lm_settings_blame(const struct lm_settings *settings, const char *key,
                               sm86t_status status);

/* Fails with SM86T_ERROR_INVALID, and a message that starts so. */
sm86t_status lm_settings_refuse(const struct lm_settings *settings, const char *key,
                                const char *format, ...) __attribute__((format(printf, 3, 4)));

/* The present values of the keys whose change is noted, or refused, or NULL if memory ran out. */
json_t *lm_settings_record(const struct lm_settings *settings, enum lm_on_change on_change);

#endif
