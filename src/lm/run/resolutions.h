/* How each op of a training step was resolved, which decides its results' last bits. */
#ifndef LM_RESOLUTIONS_H
#define LM_RESOLUTIONS_H

#include "network.h"

/* A line of text for each op. The caller frees the array, even after a failure. */
sm86t_status lm_resolutions_of(const struct lm_network *network, json_t **resolutions);

/* Finds the backends to forbid so that the job resolves as `pinned` says. If nothing makes it, this
 * forbids none, and notes what differs. */
sm86t_status lm_resolutions_keep(const struct lm_job *job, const json_t *pinned,
                                 sm86t_backend *forbidden);

#endif
