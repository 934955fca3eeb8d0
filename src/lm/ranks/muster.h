/* The start of a run: the ranks find each other, and check that they were all given the same one.
 * Every rank must make each call. */
#ifndef LM_MUSTER_H
#define LM_MUSTER_H

#include "run/checkpoint.h"

/* As lm_job_create, and joins the team if the run asks to. Settings must then be the leader's, but
 * for the paths of inputs and each rank's own device. */
sm86t_status lm_muster(struct lm_job **out, const sm86t_lm_run *run, struct lm_team *team);

/* Once the model and data are open: their contents, the checkpoint, and the kind of device. */
sm86t_status lm_muster_check_inputs(const struct lm_job *job,
                                    const struct lm_checkpoint *checkpoint);

/* Once the weights that the run begins with have been read. */
sm86t_status lm_muster_check_weights(const struct lm_job *job,
                                     const struct lm_checkpoint *checkpoint);

#endif
