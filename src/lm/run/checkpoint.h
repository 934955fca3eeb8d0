/* A run's checkpoint: a saved store, and the state that names it. docs/formats.md has the files.
 *
 * The store is written first, under a name of its own, and replacing the state then makes it the
 * checkpoint. So at every moment there is one whole checkpoint, or none. */
#ifndef LM_CHECKPOINT_H
#define LM_CHECKPOINT_H

#include "ranks/replica.h"

struct lm_checkpoint {
    char folder[PATH_MAX];
    json_t *state; /* NULL if there is none yet */
    int64_t step;
    int64_t time;     /* when the run first began */
    uint64_t weights; /* the fingerprint of those that this process began with */
};

/* Reads the state, if `out` has one. Free it even after a failure. */
sm86t_status lm_checkpoint_find(struct lm_checkpoint *checkpoint, const char *out);
void lm_checkpoint_free(struct lm_checkpoint *checkpoint);

/* Fails if the job is not the run that was saved, and notes the changes that are allowed. */
sm86t_status lm_checkpoint_check(const struct lm_checkpoint *checkpoint, const struct lm_job *job);

/* What makes a run the one that it is, or NULL if memory ran out. Paths are not, so that its files
 * may be moved. */
json_t *lm_checkpoint_identity(const struct lm_job *job);

/* Whether the job has the rows that the saved run had, and holds the same ones out. */
bool lm_checkpoint_has_data_of(const struct lm_checkpoint *checkpoint, const struct lm_job *job);

const json_t *lm_checkpoint_resolutions(const struct lm_checkpoint *checkpoint);

sm86t_status lm_checkpoint_load(const struct lm_checkpoint *checkpoint, struct lm_network *network);

/* Every rank must call it. */
sm86t_status lm_checkpoint_save(struct lm_checkpoint *checkpoint, struct lm_replica *replica,
                                int64_t step);

/* Removes what a killed run left, and other steps' stores. Only the holder of the run's lock may,
 * and only once the checkpoint, if there is one, has been loaded or saved. */
void lm_checkpoint_sweep(const struct lm_checkpoint *checkpoint);

#endif
