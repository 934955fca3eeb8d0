/* The process id, remembered until the next fork. */
#include "base/fork.h"

#include "base/lock.h"
#include "base/system.h"

#include <pthread.h>

static int64_t remembered; /* 0 if forks cannot be watched */
static struct lock lock = LOCK_INITIALIZER;

static void start_child(void)
{
    remembered = system_process_id();
    lock = (struct lock)LOCK_INITIALIZER;
}

static void watch_forks(void)
{
    if (pthread_atfork(NULL, NULL, start_child) == 0)
        remembered = system_process_id();
}

int64_t fork_process_id(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return remembered ? remembered : system_process_id();
}

struct lock *fork_safe_lock(void)
{
    fork_process_id(); /* starts the watch */
    return &lock;
}
