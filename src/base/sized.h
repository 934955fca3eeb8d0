/* Public structs start with their own size, which may be older or newer than ours. */
#ifndef BASE_SIZED_H
#define BASE_SIZED_H

#include <sm86train/status.h>

/* Copies the caller's struct into ours, with zeros for the fields that it lacks; NULL is all
 * defaults. A field that we do not know must be zero, since we could not honour it. */
sm86t_status sized_read(void *ours, size_t our_bytes, const void *theirs, const char *what);

/* Fails unless `theirs` is a struct that sized_write can fill. */
sm86t_status sized_check(const void *theirs, const char *what);

/* Fills as much of the caller's struct as it has room for, and leaves its size alone. */
sm86t_status sized_write(void *theirs, const void *ours, size_t our_bytes, const char *what);

/* Fails if `bits`, which are those of a field that we give no meaning yet, are not zero. */
sm86t_status sized_check_unused(uint64_t bits, const char *field);

#define SIZED_READ(ours, theirs) sized_read(&(ours), sizeof(ours), (theirs), #theirs)
#define SIZED_WRITE(theirs, ours) sized_write((theirs), &(ours), sizeof(ours), #theirs)

#endif
