/* How long a run is, and its learning rate at each step. */
#ifndef LM_SCHEDULE_H
#define LM_SCHEDULE_H

#include "job.h"

/* Checks the keys that only training has. */
sm86t_status lm_schedule_check(const struct lm_settings *settings);

/* Settles `lr` and `steps`, once the data is open, and notes the schedule. */
sm86t_status lm_schedule_settle(struct lm_job *job);

/* `step` counts from 1. */
double lm_schedule_rate(const struct lm_settings *settings, int64_t step);

#endif
