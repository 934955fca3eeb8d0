/* The way from one SM's partitions to shared memory, L1, L2 and DRAM. Each stage serves requests in
 * the order that they issue, so the time of a result is known when its instruction issues. */
#ifndef EMU_MODEL_MEMORY_PATH_H
#define EMU_MODEL_MEMORY_PATH_H

#include "emu/model/cache.h"
#include "emu/model/study.h"
#include "emu/model/timing.h"

enum {
    PARTITION_QUEUE = 5,   /* instructions */
    LOADS_IN_FLIGHT = 512, /* lines */
    STORES_IN_FLIGHT = 64
};

/* Something that moves sectors at a fixed rate. */
struct channel {
    double cycles_per_sector;
    double burst; /* how far a request may run ahead of the rate, after a lull */
    double free;
};

struct partition_queue {
    int64_t departures[PARTITION_QUEUE];
    int oldest;
    int64_t addresses_free, results_free;
};

struct memory_path {
    const struct dram_share *shares;
    struct dram_share *owed; /* the sectors that each instruction has yet to send to DRAM */
    struct partition_queue queues[SM_PARTITIONS];
    int64_t l1_free;
    struct cache l1;
    struct channel inward, outward, l2, dram_reads, dram;
    double write_back_cycles; /* how far L2 lets DRAM fall behind with what was stored */
    int64_t loads[LOADS_IN_FLIGHT], stores[STORES_IN_FLIGHT]; /* when each of the latest ends */
    uint64_t load_count, store_count;
    int64_t drained; /* when all of them have */
    uint64_t l1_cycles, l2_sectors;
};

struct memory_times {
    int64_t sources_read, done;
    int64_t room; /* when the partition may issue another */
};

/* False if memory ran out; it must be freed either way. */
bool memory_path_create(struct memory_path *path, const struct study *study);
void memory_path_free(struct memory_path *path);

/* `access` is the instruction's tape_access, with its touches after it. */
struct memory_times memory_path_issue(struct memory_path *path, int partition, int64_t now,
                                      const struct timing *timing, size_t index,
                                      const union tape_word *access);

#endif
