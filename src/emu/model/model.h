/* What the driver asks of the cycle model. It changes nothing in the device's memory. */
#ifndef EMU_MODEL_MODEL_H
#define EMU_MODEL_MODEL_H

#include "base/buffer.h"
#include "emu/machine/machine.h"

struct model_result {
    sm86emu_launch launch;
    bool depends_on_data;
};

/* Counts and models a launch, before it has run. If it fails, `out` has only the launch's shape.
 * `listing`, unless NULL, gets the code with what each instruction cost. */
CUresult model_launch(struct machine *machine, const struct launch *launch,
                      struct model_result *out, struct buffer *listing, struct fault *fault);
void model_result_free(struct model_result *result);

/* A copy or a fill, which moves so many bytes to or from DRAM. */
sm86emu_launch model_transfer(const struct machine *machine, const char *name, uint64_t bytes);

#endif
