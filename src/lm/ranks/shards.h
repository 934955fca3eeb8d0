/* Saving a store whose moments are spread over the ranks, as the one file that any number of ranks
 * can load. */
#ifndef LM_SHARDS_H
#define LM_SHARDS_H

#include "replica.h"

/* Every rank must call it, and the leader writes the file. Only it may fail for the file's sake. */
sm86t_status lm_shards_save(struct lm_replica *replica, const char *path);

#endif
