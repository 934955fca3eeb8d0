/* A rank's copy of the model, and the steps that keep every copy the same. Every rank must make
 * each call. In a team of one they are the network's and the store's own.
 *
 * Gradients are those of the summed loss, so adding them up, and the counts beside them, weighs
 * every counted token the same, whichever rank it fell to. */
#ifndef LM_REPLICA_H
#define LM_REPLICA_H

#include "link.h"
#include "run/network.h"

struct lm_replica {
    struct lm_network *network;
    struct lm_team *team;
    struct lm_link link;
    sm86t_store_info store;
    bool is_sharded;
    struct lm_bytes buckets; /* of gradients, in the order that every rank sums them */
    size_t next_bucket;
};

/* Close it even after a failure, and before the network. */
sm86t_status lm_replica_open(struct lm_replica *replica, struct lm_network *network);
void lm_replica_close(struct lm_replica *replica, bool has_failed);

/* As lm_network_backward, with the rows shared out. A sharded store gets the sums of only its own
 * gradients, unless the run is traced. */
sm86t_status lm_replica_backward(struct lm_replica *replica, int64_t first, int64_t count);

sm86t_status lm_replica_update(struct lm_replica *replica);

/* Brings every master weight up to date, and fails unless all ranks hold the same bits. It comes
 * before weights are read or saved. */
sm86t_status lm_replica_settle(struct lm_replica *replica, uint64_t *fingerprint);

#endif
