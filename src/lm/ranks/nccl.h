/* Transfers between GPUs, by NCCL, on a stream of their own. */
#ifndef LM_NCCL_H
#define LM_NCCL_H

#include "team.h"

#include <sm86train/device.h>

struct lm_nccl;

/* Opens the library. Fails with SM86T_ERROR_UNSUPPORTED if there is none for this device, or with
 * SM86T_ERROR_INVALID if SM86TRAIN_NCCL names a file that will not do. Free it even then. */
sm86t_status lm_nccl_load(struct lm_nccl **out, const sm86t_device_info *device);

/* Every rank must call it. The device's context stays current on this thread until it is freed. */
sm86t_status lm_nccl_connect(struct lm_nccl *nccl, struct lm_team *team,
                             const sm86t_device_info *device);

/* After a failure it ends whatever is unfinished, so it comes before that memory is released. */
void lm_nccl_free(struct lm_nccl *nccl, bool has_failed);

/* Such as 22809, for 2.28.9. */
int lm_nccl_version(const struct lm_nccl *nccl);

/* Queues a sum or a gather, behind the work that is now on the default stream but not later work.
 */
sm86t_status lm_nccl_start(struct lm_nccl *nccl, struct lm_transfer transfer);

/* Waits on the host, where a rank that never answers can be given up on. */
sm86t_status lm_nccl_finish(struct lm_nccl *nccl);

#endif
