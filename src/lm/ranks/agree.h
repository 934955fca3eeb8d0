/* How ranks come to one decision, so that none goes on alone. Every rank must make each call. */
#ifndef LM_AGREE_H
#define LM_AGREE_H

#include "json.h"
#include "team.h"

/* If `status` is a failure on any rank, all get the first such, with its message. The work that
 * gave it must have passed no message that a failure could have left unanswered. */
sm86t_status lm_agree(struct lm_team *team, sm86t_status status);

/* Sets the bits that any rank has set. */
sm86t_status lm_agree_on_flags(struct lm_team *team, uint32_t *flags);

/* Fails on all ranks, naming the key, unless each has the leader's facts. Takes over the object. */
sm86t_status lm_agree_on_facts(struct lm_team *team, json_t *facts);

#endif
