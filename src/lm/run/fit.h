/* The memory that training needs, and what would make it less. */
#ifndef LM_FIT_H
#define LM_FIT_H

#include "job.h"

/* Notes what the job needs and, if that is more than there is, the settings that would fit. */
sm86t_status lm_fit(const struct lm_job *job, sm86t_lm_needs *needs);

#endif
