/* Telling a forked child from its parent, without a system call. */
#ifndef BASE_FORK_H
#define BASE_FORK_H

#include <stdint.h>

/* Never 0, and different in a child from what its parent saw. */
int64_t fork_process_id(void);

/* For rare changes to what the whole process shares. A child finds it free, whichever of its
 * parent's threads held it, so such a change must take effect by one store. */
struct lock *fork_safe_lock(void);

#endif
