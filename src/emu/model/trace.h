/* Following a block through a slice of its kernel. Global memory is read, but never written. */
#ifndef EMU_MODEL_TRACE_H
#define EMU_MODEL_TRACE_H

#include "emu/machine/warp.h"
#include "emu/model/card.h"
#include "emu/model/slice.h"

/* A touch is the number of a 128-byte line, above a mask of the sectors that are used in it. */
typedef uint64_t touch;

static inline uint64_t touch_line(touch touched)
{
    return touched >> LINE_SECTORS;
}

static inline unsigned touch_sectors(touch touched)
{
    return touched & ((1U << LINE_SECTORS) - 1);
}

static inline unsigned count_sectors_in(unsigned mask)
{
    return UINT64_C(0x4332322132212110) >> 4 * mask & 0xf;
}

/* What a warp did that the code does not show, in the order that it did it:
 *   for an instruction that moves on, the index of the next, or TAPE_END;
 *   for a barrier, a tape_barrier and then the same;
 *   for an access to memory, a tape_access and then its touches. */
struct tape {
    union tape_word *words;
    size_t count, capacity;
};

union tape_word {
    uint64_t next;
    touch touched;
    struct tape_barrier {
        uint16_t id;
        uint16_t warps; /* zero for the whole block */
        bool arrives, waits;
    } barrier;
    struct tape_access {
        uint16_t shared_cycles;
        uint16_t touches;
        bool has_lanes;
    } access;
};

#define TAPE_END UINT64_MAX

/* What one instruction did, over all the blocks that were followed. */
struct tally {
    int64_t issues; /* until trace_settle, how many more than the instruction before */
    uint64_t global_bytes, global_sectors;
    uint64_t shared_bytes, shared_passes, bank_conflicts;
};

/* `progress` is the work that the warp has done. */
typedef void touch_listener(void *context, size_t index, uint64_t progress, const touch *touches,
                            int count);

struct tracer {
    /* The caller sets these. All but the first four may be zero. */
    struct worker *worker;
    const struct slice *slice;
    const uint32_t *work_before; /* each instruction: the sum of the work of those above it */
    struct tally *tallies;       /* two more than the kernel has instructions */
    struct tape *tapes;          /* one for each warp of the block */
    uint32_t first_stack;        /* numbers the warps' stacks, as an SM would */
    uint64_t warp_limit;         /* a warp is cut off after this much work */
    touch_listener *listen;
    void *listener;

    /* These add up over blocks. Effort is about what the host spent, in instructions run. */
    uint64_t work, instructions, thread_instructions, effort;

    uint64_t progress[MOST_WARPS];
    struct poll {
        const struct op *op;
        uint64_t address;
        uint32_t repeats;
    } polls[MOST_WARPS];
};

/* Follows the first `warps` of a block. False leaves the reason in the worker's fault. */
bool trace_block(struct tracer *tracer, uint64_t block, uint32_t warps);

/* Call it once, after the last block. */
void trace_settle(struct tracer *tracer);

#endif
