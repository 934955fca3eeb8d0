/* Stands in for the C allocator of the whole process, so that the allocations of Jansson, libyaml
 * and the C library are counted, and fail, along with ours. It passes the work on to glibc, or to a
 * sanitizer. Only the tests that mk/tests.mk names are linked with it. */
#ifndef SUPPORT_ALLOCATOR_H
#define SUPPORT_ALLOCATOR_H

#include <stdbool.h>
#include <stdint.h>

/* What the emulator allocates stands for what a driver holds: each module, stream, event and
 * graph is a block of its own. */
enum owner {
    OWNER_HOST,
    OWNER_EMULATOR,
    OWNERS
};

struct allocator_watch {
    enum owner owner; /* whose allocations the rest concerns */
    int64_t failing;  /* the number of the one that fails, from 1; or 0 */
    bool lasts;       /* all later ones fail too */
    /* Unless NULL, it gets a hash of the calls that led to each allocation, by number. */
    uint32_t *origins;
    int64_t most_origins;
};

/* Of what was allocated during the watch. */
struct allocator_counts {
    int64_t made; /* or refused */
    int64_t live_blocks;
    int64_t live_bytes; /* with those of older blocks that were resized */
};

void allocator_start(struct allocator_watch wanted);
struct allocator_counts allocator_counts(enum owner owner);

/* The counts stay as they are. */
void allocator_stop(void);

/* Prints the calls that led to the first allocation that failed, for addr2line. */
void allocator_print_failure(void);

#endif
