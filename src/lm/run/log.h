/* A run's log, one JSON object for each step, and the loss curve that is drawn from it. */
#ifndef LM_LOG_H
#define LM_LOG_H

#include "bytes.h"
#include "file.h"

#include <sm86train/lm.h>

#define LM_LOG_FILE "log.jsonl"
#define LM_CURVE_FILE "loss.svg"

enum lm_series {
    LM_TRAINING_LOSS,
    LM_VALIDATION_LOSS,
    LM_SERIES
};

struct lm_point {
    int64_t step;
    double loss;
};

struct lm_log {
    FILE *journal;
    char path[PATH_MAX];
    struct lm_bytes points[LM_SERIES]; /* of struct lm_point, each finite */
    long long damaged_lines;           /* that were dropped when it was opened */
};

/* Keeps the lines of the first `steps` steps, since any later ones will be taken again. Close it
 * even after a failure. */
sm86t_status lm_log_open(struct lm_log *log, const char *folder, int64_t steps);
void lm_log_close(struct lm_log *log);

sm86t_status lm_log_add(struct lm_log *log, const sm86t_lm_progress *progress);

static inline const struct lm_point *lm_log_points(const struct lm_log *log, enum lm_series series,
                                                   size_t *count)
{
    *count = log->points[series].size / sizeof(struct lm_point);
    return (const struct lm_point *)log->points[series].data;
}

/* `steps` is the run's length. */
sm86t_status lm_curve_write(const struct lm_log *log, const char *folder, int64_t steps);

#endif
