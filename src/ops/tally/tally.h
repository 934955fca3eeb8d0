/* Adding a batch's loss and count to running totals, on the device. */
#ifndef OPS_TALLY_TALLY_H
#define OPS_TALLY_TALLY_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* The outputs are in the order of the inputs. Extents: one row of one element. */
enum {
    TALLY_SUM,
    TALLY_COUNT
};

gpu_plan_function tally_plan_gpu;
CPU_DECLARE(tally_cpu);

#endif
