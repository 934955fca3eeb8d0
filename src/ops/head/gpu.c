/* A head on a GPU, where the largest chunks are best: each adds to the whole of d_weight. */
#include "ops/head/head.h"

struct planning {
    struct gpu_planner *planner;
    size_t workspace;
};

static void add_step(void *context, const struct op_step *step)
{
    const struct planning *planning = context;
    gpu_add_step(planning->planner, step, planning->workspace);
}

void head_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct head_layout layout = head_lay_out(problem, HEAD_MOST_LOGIT_BYTES);
    struct planning planning = {planner, gpu_reserve(planner, layout.bytes) + layout.bytes};
    if (head_visit_steps(problem, &layout, add_step, &planning) != SM86T_OK)
        gpu_decline(planner, "%s", sm86t_last_error());
}
