/* Running work as SM86EMU_RUN says, and telling the observer and stderr what it cost. */
#ifndef EMU_DRIVER_OBSERVE_H
#define EMU_DRIVER_OBSERVE_H

#include "emu/driver/driver.h"

CUresult observe_launch(const struct launch *launch, struct fault *fault);

/* For a fill, or a copy within the device, of `bytes`. Returns whether it is to be made. */
bool observe_transfer(const char *name, uint64_t bytes, int dram_passes);

#endif
