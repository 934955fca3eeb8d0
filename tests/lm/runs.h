/* Runs of a small model of raw bytes. Their paths start from the scratch folder. */
#ifndef LM_RUNS_H
#define LM_RUNS_H

#include "lm/subject.h"

enum {
    RUN_CONTEXT = 200 /* the model's; "run.yaml" trains on less */
};

/* Its weights are large, and always the same. */
struct subject runs_model(void);

/* Writes that as the folder "model", and "data.jsonl", and "run.yaml". */
void runs_set_up(void);

/* The same, as a group's set-up, which then works in the scratch folder. */
int runs_enter(void **state);

struct outcome {
    const char *file; /* default "run.yaml" */
    int64_t stop_at;  /* the step after which to stop, or 0 */
    char notes[8192]; /* one a line */
    sm86t_lm_progress last;
    sm86t_lm_needs needs;
    sm86t_lm_score score;
};

/* `words` are KEY=VALUE settings with a space between them. */
sm86t_status run_train(struct outcome *outcome, const char *words);
sm86t_status run_dry(struct outcome *outcome, const char *words);
sm86t_status run_evaluate(struct outcome *outcome, const char *words);

/* One key of each line of a folder's log that has it. Gives how many there were. */
int run_logged(const char *folder, const char *key, double *values, int most);

/* Both have the same model or adapter, the same checkpoint, and the same losses in their logs. */
void assert_same_runs(const char *folder, const char *other);

void run_write(const char *path, const char *text);

#endif
