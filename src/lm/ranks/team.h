/* The processes that train one run together, and the messages that they pass through MPI.
 *
 * Every rank must make the same calls in the same order. No call waits for longer than the team's
 * timeout, and in a team of one each does nothing. */
#ifndef LM_TEAM_H
#define LM_TEAM_H

#include "bytes.h"

#include <sm86train/tensor.h>

#include <stdbool.h>

struct lm_team {
    int rank, size;
    double timeout;       /* in seconds */
    bool is_broken;       /* a message failed, so no more can be passed */
    bool failed_together; /* every rank knows of the failure */
    struct ompi_communicator_t *communicator;
    struct lm_bytes requests; /* that have been started */
};

/* The first rank leads: it alone writes files and notes. */
static inline bool lm_team_leads(const struct lm_team *team)
{
    return team->rank == 0;
}

/* Makes a team of one into that of all the processes that the launcher started. */
sm86t_status lm_team_join(struct lm_team *team);

/* Gives `status` back. A failure of this rank alone gets the rank's number, and keeps MPI from
 * being finalised, so that the launcher ends the others as soon as this process exits. */
sm86t_status lm_team_leave(struct lm_team *team, sm86t_status status);

/* Transfers, all in place. */

enum lm_transfer_kind {
    LM_SUM,
    LM_SUM_TO_PEER,
    LM_GATHER, /* `data` holds `count` elements from each rank, in their order */
    LM_BROADCAST,
    LM_SEND, /* only the two ranks take part */
    LM_RECEIVE
};

struct lm_transfer {
    enum lm_transfer_kind kind;
    sm86t_dtype dtype;
    void *data;
    int64_t count;
    int peer;
};

/* Starts one on the host's memory, which must be left alone until the team has finished. */
sm86t_status lm_team_start(struct lm_team *team, struct lm_transfer transfer);

/* Moves those that were started on, since MPI works only inside its calls. */
sm86t_status lm_team_poll(struct lm_team *team, bool *is_done);
sm86t_status lm_team_finish(struct lm_team *team);

/* Starts a transfer of bytes, and finishes. */
sm86t_status lm_team_pass(struct lm_team *team, enum lm_transfer_kind kind, void *data,
                          size_t bytes, int peer);

/* Gives every rank's bytes, in their order. The caller frees them, even after a failure. */
sm86t_status lm_team_collect(struct lm_team *team, void *all, const void *own, size_t bytes);

/* Polls until the work is done, and breaks the team if that fails or takes too long. */
sm86t_status lm_team_wait(struct lm_team *team, sm86t_status (*poll)(void *context, bool *is_done),
                          void *context);

/* A rank's part of `count` things. The parts are in order, and differ by at most one. */
struct lm_share {
    int64_t first, count;
};

static inline struct lm_share lm_team_share(const struct lm_team *team, int64_t count)
{
    int64_t first = count * team->rank / team->size;
    return (struct lm_share){first, count * (team->rank + 1) / team->size - first};
}

/* Seconds, from some fixed moment. */
double lm_now(void);

#endif
