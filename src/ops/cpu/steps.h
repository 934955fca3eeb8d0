/* The CPU kernel of an op that is made of steps. */
#ifndef OPS_CPU_STEPS_H
#define OPS_CPU_STEPS_H

#include "ops/step.h"

#define steps_workspace SIMD_NAME(steps_workspace)
size_t steps_workspace(const struct step_list *list, int threads);

#define steps_run SIMD_NAME(steps_run)
void steps_run(const struct step_list *list, const struct op_call *call, struct pool *pool);

#endif
