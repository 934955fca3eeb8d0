/* The state of a running block and of its warps. */
#ifndef EMU_MACHINE_WARP_H
#define EMU_MACHINE_WARP_H

#include "emu/machine/kernel.h"

#include <setjmp.h>

/* What a card would hold in constant bank 0 is unknown, so any value that is hard to hit serves. */
#define DESCRIPTOR_VALUE UINT64_C(0x5e86de5c0000d35c)

#define POISON UINT32_MAX

enum {
    STACK_TOP = 0xfffc00,
    MOST_IN_FLIGHT = 128,
    PATTERN_HASH_BITS = 10,
    MOST_SHARED_BYTES = 128 * 1024,
    STAGGER = 336 /* keeps a cell's two stamps out of the same cache set */
};

/* A variable-latency instruction that no wait has yet covered. */
struct flight {
    const struct op *op;
    uint32_t lanes;
    uint8_t queue, write_barrier_mask, read_barrier_mask;
    bool reading; /* its sources may still be read */
};

struct scoreboard {
    struct register_filter awaited, held;
    uint8_t armed; /* the barriers that may be above zero */
    int count;
    struct flight flights[MOST_IN_FLIGHT];
};

/* One LDGSTS. Its data moves at once, but no one may touch it until it has been waited for. */
struct async_copy {
    uint32_t offsets[WARP_LANES];
    uint32_t bytes;
    uint64_t group;
};

struct async_copies {
    struct async_copy *items;
    size_t count, capacity;
    uint64_t commits;
    uint8_t barrier_mask; /* that the commits count on */
};

enum path_state {
    PATH_READY,
    PATH_AT_BSYNC,
    PATH_AT_WARPSYNC,
    PATH_AT_BAR /* waits for the rest of the warp to exit */
};

/* Lanes of a split warp that are not running now. */
struct path {
    const struct op *next;
    uint32_t lanes;
    enum path_state state;
    uint32_t key; /* the row of BSYNC's barrier, or WARPSYNC's mask */
};

struct warp {
    const struct op *op;   /* that is issuing */
    const struct op *next; /* NULL while the warp cannot run */
    uint32_t lanes;        /* the active lanes whose guard holds */
    uint32_t active;
    uint32_t live; /* that have not exited */
    uint32_t launched;
    uint32_t predicates[PREDICATE_COUNT];
    union row *rows;
    struct worker *worker;
    uint32_t index;
    uint32_t stamp;       /* see races.h */
    uint32_t in_subgroup; /* lanes whose last sync named only a part of the warp */
    uint8_t *stack;
    const struct op *resume; /* at its next turn */
    uint32_t reduced_count;  /* what the last barrier reduction gave */
    bool reduced_verdict;
    uint32_t last_barrier, last_barrier_threads; /* as it gave them */
    uint32_t lone_yields;                        /* with no other path ready */
    int path_count;
    struct path paths[WARP_LANES];
    struct async_copies copies;
    struct scoreboard scoreboard;
};

struct block_barrier {
    uint32_t arrived, waiting; /* masks of warps */
    uint32_t threads;          /* zero for the whole block */
    uint32_t voters, votes;
};

struct race_state {
    uint32_t time, block_start, settled;
    uint32_t seen[MOST_WARPS][MOST_WARPS]; /* what each warp knows of each: all before this time */
    uint32_t offered[MOST_WARPS], published[MOST_WARPS]; /* the same, at mbarriers */
    _Alignas(64) uint32_t written[MOST_SHARED_BYTES + STAGGER];
    uint32_t read[MOST_SHARED_BYTES];
};

/* What is known of a shape of access to shared memory, wherever it starts. Kernels use few shapes,
 * and use them again and again. */
struct pattern {
    union row offsets; /* from the first lane's word */
    uint32_t lanes, bytes;
    uint32_t passes, conflicts;
    uint32_t merged_passes;          /* of a load, where lanes that pair up share a phase */
    uint32_t distinct;               /* how many different addresses there are */
    uint8_t first_lanes[WARP_LANES]; /* a lane for each of those */
};

/* What one host thread needs to run blocks, one at a time. */
struct worker {
    const struct kernel *kernel;
    const struct launch *launch;
    const struct machine *machine;
    uint32_t (*issue)(struct warp *warp, uint32_t most); /* see struct unit_set */
    struct tracer *tracer;                               /* if the model is following the block */
    uint32_t block_index[3];
    uint32_t shared_bytes, stack_bytes;
    uint32_t warp_count;
    uint32_t launched_warps, live_warps, ready_warps;
    uint64_t issued; /* by this block */
    struct block_barrier barriers[BLOCK_BARRIERS];
    sm86emu_counters counters;
    struct warp warps[MOST_WARPS];
    void *storage; /* the warps' rows and stacks */
    size_t storage_bytes;
    jmp_buf escape;
    struct fault fault;
    uint64_t place, failed_block; /* in the order of blocks */
    _Alignas(64) uint8_t shared[MOST_SHARED_BYTES];
    struct race_state races;
    struct pattern patterns[1 << PATTERN_HASH_BITS];
};

/* Ends the block with a fault at the instruction that is issuing. */
_Noreturn void warp_fail(struct warp *warp, CUresult code, const char *format, ...)
    PRINTF_LIKE(3, 4);

static inline size_t op_index(const struct warp *warp, const struct op *op)
{
    return op - warp->worker->kernel->ops;
}

static inline bool allows_early_exit(const struct worker *worker)
{
    return worker->machine->settings[SM86EMU_ALLOW_EARLY_EXIT] || worker->tracer;
}

static inline bool allows_unwritten(const struct worker *worker)
{
    return worker->machine->settings[SM86EMU_ALLOW_UNWRITTEN] || worker->tracer;
}

static inline int first_lane(uint32_t lanes)
{
    return __builtin_ctz(lanes);
}

static inline int count_lanes(uint32_t lanes)
{
    return __builtin_popcount(lanes);
}

#define FOR_EACH_BIT(bit, mask)                                                                    \
    for (uint32_t left_##bit = (mask), bit; left_##bit && ((bit) = first_lane(left_##bit), 1);     \
         left_##bit &= left_##bit - 1)

/* grid.c. False leaves the reason in the worker's fault. */
bool worker_try_block(struct worker *worker, uint64_t block);

/* block.c */
void block_run(struct worker *worker);
void block_arrive(struct warp *warp, uint32_t id, uint32_t threads, uint32_t votes, bool waits);
void block_retire_warp(struct warp *warp);

/* paths.c. Each leaves `next` and `active` at what runs next. */
void paths_branch(struct warp *warp, uint32_t taken, const struct op *target);
void paths_park(struct warp *warp, uint32_t lanes, enum path_state state, uint32_t key);
void paths_exit(struct warp *warp, uint32_t lanes);
void paths_yield(struct warp *warp);

/* scoreboard.c */
void scoreboard_wait(struct warp *warp, unsigned barrier_mask);
void scoreboard_wait_for_count(struct warp *warp, unsigned barrier, unsigned most_pending);
void scoreboard_check(struct warp *warp, const struct op *op);
void scoreboard_forget_oldest(struct scoreboard *board);

#endif
