/* A team's dot product, for other kernels too. */
#ifndef OPS_ROW_DOT_GPU_H
#define OPS_ROW_DOT_GPU_H

#include "ops/gpu/team.h"

/* Every thread of the team gets it. Ordered. */
kb_val gpu_row_dot(struct kb *b, const struct gpu_team *team, struct gpu_row first,
                   struct gpu_row second);

#endif
