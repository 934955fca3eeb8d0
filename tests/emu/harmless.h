/* Arguments that a change to a kernel's control codes does no harm. They read the code along every
 * path, and share nothing with the emulator's checks. False means only "not shown". */
#ifndef EMU_HARMLESS_H
#define EMU_HARMLESS_H

#include "isa/isa.h"

/* It has no calls and no indirect branches. */
struct listing {
    struct isa_instruction *instructions;
    size_t count;
};

/* Whatever has a variable latency is waited for before its registers are next used. */
bool waits_suffice(const struct listing *code);

/* Every dependence whose distance counts the stall at `index` still has its published distance. */
bool stall_suffices(const struct listing *code, size_t index);

#endif
