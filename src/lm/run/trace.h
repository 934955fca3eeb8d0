/* What another trainer needs to take a run's steps again: its first weights and gradients, and its
 * rows. */
#ifndef LM_TRACE_H
#define LM_TRACE_H

#include "network.h"

/* Keeps the rows of the first `steps` steps. Fails, and changes nothing, if the folder has a file
 * of their name that is no trace's. */
sm86t_status lm_trace_rewind(const char *folder, int64_t steps);

/* Call it between a step's backward pass and its update. `step` counts from 1. */
sm86t_status lm_trace_step(const struct lm_network *network, int64_t step);

#endif
