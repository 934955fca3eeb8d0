/* The process id, remembered until the next fork. */
#include "base/fork.h"

#include "base/system.h"

#include <pthread.h>

static int64_t remembered; /* 0 if forks cannot be watched */

static void remember(void)
{
    remembered = system_process_id();
}

static void watch_forks(void)
{
    if (pthread_atfork(NULL, NULL, remember) == 0)
        remember();
}

int64_t fork_process_id(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return remembered ? remembered : system_process_id();
}
