/* Transfers of the device's memory, by the best means that every rank has: MPI for the CPU, NCCL
 * for GPUs, or else MPI through copies on the host. */
#ifndef LM_LINK_H
#define LM_LINK_H

#include "nccl.h"
#include "run/job.h"

struct lm_link {
    struct lm_team *team;
    sm86t_device *device;
    bool is_on_host;
    struct lm_nccl *nccl;
};

/* Every rank must call it. It notes the means. Close it even after a failure. */
sm86t_status lm_link_open(struct lm_link *link, const struct lm_job *job);
void lm_link_close(struct lm_link *link, bool has_failed);

/* A sum or a gather, of what the work that is now queued will leave. */
sm86t_status lm_link_start(struct lm_link *link, struct lm_transfer transfer);

/* Gives those that were started a chance to move on. */
sm86t_status lm_link_poll(struct lm_link *link);
sm86t_status lm_link_finish(struct lm_link *link);

#endif
