/* Which of a kernel's instructions must run to learn where it branches and what it touches. In most
 * kernels that leaves out all the arithmetic. */
#ifndef EMU_MODEL_SLICE_H
#define EMU_MODEL_SLICE_H

#include "emu/machine/kernel.h"

/* What is to be learned. Each includes those before it. */
enum depth {
    DEPTH_FLOW,
    DEPTH_GLOBAL, /* the addresses in global memory */
    DEPTH_ALL,    /* every address, and the barriers */
    DEPTH_COUNT
};

/* What an instruction does besides arithmetic. */
enum effect {
    MOVES_ON = 1, /* the next to issue may not be the next in the code */
    MEETS = 2,    /* at a barrier of the block */
    READS_GLOBAL = 4,
    WRITES_GLOBAL = 8,
    READS_SHARED = 16,
    WRITES_SHARED = 32,
    READS_LOCAL = 64,
    WRITES_LOCAL = 128,
    USES_GLOBAL = READS_GLOBAL | WRITES_GLOBAL,
    USES_SHARED = READS_SHARED | WRITES_SHARED,
    USES_LOCAL = READS_LOCAL | WRITES_LOCAL,
    USES_MEMORY = USES_GLOBAL | USES_SHARED | USES_LOCAL
};

struct slice_step {
    uint32_t stop; /* the first instruction from here on that runs or is watched */
    uint8_t effects;
    bool runs;
    bool is_watched;     /* its addresses are wanted */
    bool gives_integers; /* its result matters even if no floating-point instruction runs */
};

struct slice {
    enum depth depth;
    struct slice_step *steps; /* one more than the kernel has instructions */
    bool warps_talk;          /* so one warp cannot be followed alone */
    bool loads_integers;      /* what it does depends on indices or counts in global memory */
};

unsigned effects_of(const struct op *op);

/* False if memory ran out. */
bool slice_find(struct slice *slice, const struct kernel *kernel, enum depth depth);
void slice_free(struct slice *slice);

#endif
