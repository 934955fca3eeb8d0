/* How far apart instructions must issue, since the hardware checks no register dependence. The
 * emitter's scheduler has a table of its own, so that a slip in one is caught by the other. */
#ifndef EMU_MACHINE_LATENCY_H
#define EMU_MACHINE_LATENCY_H

#include "isa/isa.h"

enum {
    BARRIER_SET_TO_WAIT = 2, /* a scoreboard barrier rises a cycle after issue */
    DEPBAR_TO_NEXT = 4,      /* or it does not hold the next instruction */
    BAR_TO_MEMORY = 6
};

/* An instruction, and one of the registers that it names. */
struct register_use {
    const struct isa_instruction *instruction;
    const struct isa_access *access;
};

/* The least sum of stalls between two uses of one register, of which at least one is a write. */
int latency_between(struct register_use first, struct register_use second);

/* No distance from this instruction need be longer. */
int latency_reach(const struct isa_instruction *instruction);

#endif
