/* The account that a plan gives of itself: its resolution, its outputs and its steps. */
#include "base/sized.h"
#include "ops/kernel.h"
#include "ops/operand.h"
#include "ops/routes/routing.h"

/* Counts a plan's steps in the order that they run, and picks out one step and one launch. */
struct census {
    uint32_t steps, launches;
    uint32_t wanted_step, wanted_launch;
    sm86t_step step;
    const sm86t_plan *owner;
    struct plan_launch *launch;
};

static void count_step(struct census *census, sm86t_backend backend, const char *name,
                       int32_t launch)
{
    if (census->steps++ == census->wanted_step)
        census->step = (sm86t_step){.backend = backend, .name = name, .launch = launch};
}

static void count_plan(struct census *census, const sm86t_plan *plan);

static void count_route(struct census *census, const struct route *route)
{
    for (int op = 0; op <= route->op_count; op++) {
        if (route->has_product && op == route->ops_before_product)
            count_step(census, SM86T_BACKEND_CUBLASLT, lt_epilogue_name(route->product.epilogue),
                       -1);
        if (op < route->op_count)
            count_plan(census, route->ops[op].plan);
    }
}

static void count_plan(struct census *census, const sm86t_plan *plan)
{
    if (plan->backend & (SM86T_BACKEND_CPU | SM86T_BACKEND_CALLER))
        count_step(census, plan->backend, plan->request.problem.contract->name, -1);
    if (plan->backend == SM86T_BACKEND_CUBLASLT) {
        for (int i = 0; i < plan->routing->count; i++) {
            if (route_is_chosen(plan->routing, i))
                count_route(census, &plan->routing->routes[i]);
        }
        return;
    }
    for (size_t i = 0; i < plan->launch_count; i++) {
        count_step(census, plan->backend, plan->launches[i].kernel->program->name,
                   (int32_t)census->launches);
        if (census->launches++ == census->wanted_launch) {
            census->owner = plan;
            census->launch = &plan->launches[i];
        }
    }
}

sm86t_status plan_find_launch(const sm86t_plan *plan, uint32_t index, const sm86t_plan **owner,
                              struct plan_launch **launch)
{
    REQUIRE(plan, "plan is NULL");
    struct census census = {.wanted_launch = index};
    count_plan(&census, plan);
    REQUIRE(census.launch, "%s: there is no launch %u: the %s plan has %u",
            plan->request.problem.contract->name, index, sm86t_backend_name(plan->backend),
            census.launches);
    *owner = census.owner;
    *launch = census.launch;
    return SM86T_OK;
}

sm86t_status sm86t_plan_step(const sm86t_plan *plan, uint32_t index, sm86t_step *step)
{
    REQUIRE(plan, "plan is NULL");
    struct census census = {.wanted_step = index};
    count_plan(&census, plan);
    REQUIRE(index < census.steps, "there is no step %u: the plan has %u", index, census.steps);
    return SIZED_WRITE(step, census.step);
}

sm86t_status sm86t_plan_describe(const sm86t_plan *plan, sm86t_plan_info *info)
{
    REQUIRE(plan, "plan is NULL");
    struct census census = {0};
    struct declined_list declined;
    count_plan(&census, plan);
    resolve_list_declined(plan, &declined);
    sm86t_plan_info ours = {
        .backend = plan->backend,
        .provider = resolve_provider(plan),
        .contract = plan->request.problem.contract->name,
        .rows = plan->request.problem.extents.rows,
        .workspace_bytes = plan->workspace_bytes,
        .launch_count = census.launches,
        .declined_count = declined.count,
        .step_count = census.steps,
    };
    return SIZED_WRITE(info, ours);
}

sm86t_status sm86t_plan_declined(const sm86t_plan *plan, uint32_t index, sm86t_declined *declined)
{
    REQUIRE(plan, "plan is NULL");
    struct declined_list list;
    resolve_list_declined(plan, &list);
    REQUIRE(index < list.count, "there is no declined candidate %u: the plan has %u", index,
            list.count);
    return SIZED_WRITE(declined, list.at[index]);
}

sm86t_status sm86t_plan_output(const sm86t_plan *plan, uint32_t index, sm86t_tensor *output)
{
    REQUIRE(plan, "plan is NULL");
    const struct op_problem *problem = &plan->request.problem;
    uint32_t count = contract_output_count(problem->contract);
    REQUIRE(index < count, "%s: there is no output %u: it has %u", problem->contract->name, index,
            count);
    sm86t_tensor ours = operand_tensor(&problem->outputs[index], NULL);
    return SIZED_WRITE(output, ours);
}
