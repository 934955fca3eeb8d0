/* The stages of modelling one launch, and what each leaves for the next.
 *
 *   schedule.c  measures the blocks, deals them out to the card's SMs, and picks the busiest SM.
 *   l2.c        runs the first waves' addresses through L2, to learn what goes on to DRAM.
 *   sm.c        times the busiest SM's blocks, or a sample of them, instruction by instruction.
 *   census.c    counts every block, if exact counts are wanted.
 *
 * Each gives false if it fails, with the reason in `fault`. */
#ifndef EMU_MODEL_STUDY_H
#define EMU_MODEL_STUDY_H

#include "emu/model/timing.h"
#include "emu/model/trace.h"

/* A block's work is that of one of its warps: see work_of. */
struct schedule {
    double total_work, busiest_work;
    float *starts; /* when each of the first blocks begins, in the same measure */
    size_t start_count;
    float *works; /* of evenly spaced blocks */
    size_t work_count;
    uint64_t *busiest; /* that SM's blocks, in order */
    size_t busiest_count;
};

/* The shares of an instruction's sectors that DRAM must give, and take. */
struct dram_share {
    float read, written;
};

/* The cycles that warps waited at one instruction, beyond the stall counts. */
struct waits {
    uint64_t scoreboard, barrier, pipe, register_banks;
};

struct study {
    const struct launch *launch;
    const struct kernel *kernel;
    const struct card *card;
    struct worker *worker;
    struct fault *fault;
    uint64_t blocks;
    uint32_t warps; /* in a block */
    int resident;   /* blocks in an SM */
    struct slice slices[DEPTH_COUNT];
    struct timing *timings; /* for each instruction */
    uint32_t *work_before;

    struct schedule schedule;
    struct dram_share *dram; /* for each instruction */
    double dram_bytes;       /* negative if the blocks were cut short, so that it is not known */

    double cycles; /* of the busiest SM */
    double busy[SM86EMU_UNIT_COUNT];
    double l2_bytes;
    struct waits *waits; /* for each instruction */

    struct tally *tallies;
    uint64_t thread_instructions;
    double tally_scale; /* from the blocks that were counted to all of them */
    sm86emu_footprint *footprints;
    size_t footprint_count, footprint_capacity;
};

bool study_schedule(struct study *study);
bool study_l2(struct study *study);
bool study_sm(struct study *study);
bool study_census(struct study *study);

/* A block's work as the survey has it, and as it is for the block that was just followed. */
double schedule_work_of(const struct study *study, uint64_t block);
double schedule_work_traced(const struct study *study, const struct tracer *tracer);

/* A tracer that adds to the study's tallies, which are cleared. */
struct tracer study_tracer(struct study *study, enum depth depth);

/* These give false, having set the fault. */
bool study_fail(struct study *study, CUresult code, const char *reason);
bool study_fail_with_worker(struct study *study);
bool study_fail_for_memory(struct study *study);

#endif
