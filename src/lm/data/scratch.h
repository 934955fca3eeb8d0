/* A file with no name, for what may not fit in memory. It is written from start to end, and then
 * read anywhere, by any thread. It goes when it is closed, or when the process dies. */
#ifndef LM_SCRATCH_H
#define LM_SCRATCH_H

#include "file.h"

/* Starts the name that one has for a moment, and keeps if the process is killed just then. */
#define LM_SCRATCH_STEM ".sm86train-"

struct lm_scratch {
    FILE *stream;
    uint64_t size;
    char folder[PATH_MAX];
};

/* A NULL folder is $TMPDIR, or else /var/tmp, since /tmp is often memory. */
sm86t_status lm_scratch_open(struct lm_scratch *scratch, const char *folder);
sm86t_status lm_scratch_append(struct lm_scratch *scratch, const void *bytes, size_t count);

/* Comes between the last append and the first read. */
sm86t_status lm_scratch_flush(struct lm_scratch *scratch);
sm86t_status lm_scratch_read(const struct lm_scratch *scratch, uint64_t offset, void *bytes,
                             size_t count);
void lm_scratch_close(struct lm_scratch *scratch);

#endif
