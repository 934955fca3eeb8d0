/* What each instruction costs an SM. */
#ifndef EMU_MODEL_TIMING_H
#define EMU_MODEL_TIMING_H

#include "emu/model/card.h"
#include "emu/model/slice.h"

/* The pipes of one partition. */
enum pipe {
    PIPE_FMA_HEAVY, /* also has integer multiplies and packed halves */
    PIPE_FMA_LIGHT,
    PIPE_ALU,
    PIPE_TENSOR,
    PIPE_XU,
    PIPE_FP64,
    PIPE_UNIFORM,
    PIPE_MEMORY,
    PIPE_NONE,
    PIPE_COUNT
};

enum {
    REGISTER_BANKS = 2
};

struct timing {
    uint8_t pipe, other_pipe; /* it takes the first, unless only the other is free */
    uint8_t effects;
    uint8_t stall;
    bool yields;
    bool commits; /* a group of async copies */
    bool is_copy;
    bool skips_l1;
    uint8_t wait_mask, write_barrier, read_barrier;
    uint8_t counted_barrier, most_pending; /* DEPBAR's; the barrier is ISA_NO_BARRIER otherwise */
    uint8_t result_rows;
    uint16_t interval; /* cycles that it holds its pipe */
    uint16_t queued;   /* it may issue this long before the pipe is free */
    uint16_t latency;  /* to its result, where a scoreboard says when */
    struct timing_source {
        uint8_t first, count; /* of the registers that it reads at issue */
        bool is_kept;         /* by a reuse flag */
    } sources[SOURCES];
};

struct timing timing_of(const struct op *op, const struct card *card);

/* A rough measure of time, by which blocks are compared before any is timed. */
static inline uint32_t work_of(const struct timing *timing)
{
    return timing->pipe == PIPE_TENSOR ? timing->interval : 1;
}

#endif
