/* Where a rank runs: on a GPU of its own, or on its share of its host's cores. */
#ifndef LM_PLACE_H
#define LM_PLACE_H

#include "team.h"

#include <sm86train/device.h>

struct lm_place {
    int hosts;
    int host_rank, host_size; /* among the ranks on this host */
    int core_sharers;         /* those of them that may use the same cores, this one too */
    uint64_t host;            /* a hash of its name */
};

/* mpirun binds each of one or two ranks to a single core unless it is told otherwise. This undoes
 * that, for the calling thread and those that it will start. */
void lm_place_unbind(void);

/* Every rank must call it. */
sm86t_status lm_place_find(struct lm_place *place, struct lm_team *team);

/* `name` and `threads` are the run's, and may be NULL and 0. */
sm86t_status lm_place_open_device(const struct lm_place *place, sm86t_device **out,
                                  const char *name, uint32_t threads);

/* Fails on all ranks, each of which must call it, if two have the same card. */
sm86t_status lm_place_check_cards(const struct lm_place *place, struct lm_team *team,
                                  const sm86t_device_info *device);

#endif
