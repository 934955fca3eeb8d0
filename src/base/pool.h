/* A pool of threads that share out numbered tasks. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include <sm86train/status.h>

struct pool;

/* `worker` is below the pool's thread count, and no two tasks that run at once share one. Which
 * worker gets which task varies, so a result must not depend on it. */
typedef void pool_task(void *context, int64_t task, int worker);

/* The cores that this process may use, by its affinity mask and its cgroup's quota. */
int pool_available_cores(void);

/* `threads` counts the caller, which works too. */
sm86t_status pool_create(struct pool **out, int threads);
void pool_free(struct pool *pool);
int pool_threads(const struct pool *pool);

/* Runs tasks 0 to count - 1 and returns when all are done. It does not allocate. One caller at a
 * time, and never from inside a task. */
void pool_run(struct pool *pool, int64_t count, pool_task *task, void *context);

#endif
