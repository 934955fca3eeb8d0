/* Where control may go from an instruction, as far as the code alone can tell. */
#ifndef EMU_MACHINE_FLOW_H
#define EMU_MACHINE_FLOW_H

#include "emu/machine/kernel.h"

static inline bool op_always_runs(const struct op *op)
{
    return op->guard.index % PREDICATE_UNIFORMS == ISA_PT && !op->guard.flip;
}

static inline bool op_never_runs(const struct op *op)
{
    return op->guard.index % PREDICATE_UNIFORMS == ISA_PT && op->guard.flip;
}

typedef void flow_visitor(void *context, size_t index);

/* False if it may also go somewhere that only a register knows. */
bool flow_visit_successors(const struct kernel *kernel, size_t index, flow_visitor *visit,
                           void *context);

/* Sets `unused_words` in each wide load from shared memory. False if memory ran out. */
bool flow_find_unused_words(struct kernel *kernel);

#endif
