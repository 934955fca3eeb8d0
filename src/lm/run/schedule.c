#include "schedule.h"

#include "abi.h"

#include <math.h>

static const double SCRATCH_RATE = 1e-3;
static const double LORA_RATE = 2e-4;
static const double FULL_RATE = 2e-5;
static const double MOST_ROWS = 1e15;

/* A product such as 0.07 * 100 may come out a little above the whole number that was meant. */
static int64_t round_up(double number)
{
    return (int64_t)ceil(number * (1 - 1e-12));
}

static int64_t warmup_steps(const struct lm_settings *settings)
{
    return round_up(settings->warmup < 1 ? settings->warmup * (double)settings->steps
                                         : settings->warmup);
}

sm86t_status lm_schedule_check(const struct lm_settings *settings)
{
    if (!settings->out)
        return lm_settings_refuse(settings, "out", "out is missing: give a folder for the result");
    if (!settings->steps && settings->epochs == 0)
        return lm_settings_refuse(settings, "steps", "the run has no length: give steps or epochs");
    if (settings->steps && settings->epochs > 0)
        return lm_settings_refuse(settings, "epochs", "steps and epochs are both given: keep one");
    if (settings->warmup > 1 && settings->warmup != floor(settings->warmup))
        return lm_settings_refuse(settings, "warmup",
                                  "warmup must be a whole number of steps, or a share below 1");
    return SM86T_OK;
}

sm86t_status lm_schedule_settle(struct lm_job *job)
{
    struct lm_settings *settings = &job->settings;
    if (settings->lr == 0)
        settings->lr = settings->from_scratch ? SCRATCH_RATE
                       : settings->lora_rank  ? LORA_RATE
                                              : FULL_RATE;
    if (settings->min_lr > settings->lr)
        return lm_settings_refuse(settings, "min_lr",
                                  "min_lr is %g, but must not be above lr, which is %g",
                                  settings->min_lr, settings->lr);
    double epoch_rows = (double)job->data_info.rows[SM86T_LM_SPLIT_TRAINING];
    double rows = settings->steps ? (double)settings->steps * (double)settings->batch
                                  : settings->epochs * epoch_rows;
    if (rows > MOST_ROWS)
        return lm_settings_refuse(
            settings, "steps", "the run would take %g rows, and the most is %g", rows, MOST_ROWS);
    if (!settings->steps)
        settings->steps = round_up(rows / (double)settings->batch);

    char method[LM_NAME_BYTES] = "every weight";
    if (settings->lora_rank)
        snprintf(method, sizeof method, "LoRA of rank %lld", (long long)settings->lora_rank);
    lm_note(job,
            "training: %s, for %s (%.3g epochs) of %s, %lld at a time, at a rate of %g after %s of "
            "warm-up",
            method, lm_counted(settings->steps, "step").text,
            (double)(settings->steps * settings->batch) / epoch_rows,
            lm_counted(settings->batch, "row").text, (long long)settings->micro_batch, settings->lr,
            lm_counted(warmup_steps(settings), "step").text);
    return SM86T_OK;
}

/* It reaches `lr` at the last step of the warm-up, and would reach `min_lr` one step after the
 * last, so that no step is wasted on a rate of zero. */
double lm_schedule_rate(const struct lm_settings *settings, int64_t step)
{
    int64_t warmup = warmup_steps(settings);
    if (step <= warmup)
        return settings->lr * (double)step / (double)warmup;
    double done = (double)(step - 1 - warmup) / (double)(settings->steps - warmup);
    const double left[] = {
        [LM_COSINE] = (1 + cos(M_PI * done)) / 2, [LM_LINEAR] = 1 - done, [LM_CONSTANT] = 1};
    return settings->min_lr + (settings->lr - settings->min_lr) * left[settings->schedule];
}
