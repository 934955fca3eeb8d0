/* What another trainer needs to take a run's steps again: its first weights and gradients, and its
 * rows. */
#ifndef LM_TRACE_H
#define LM_TRACE_H

#include "network.h"

/* Call it between a step's backward pass and its update. `step` counts from 1. */
sm86t_status lm_trace_step(const struct lm_network *network, int64_t step);

#endif
