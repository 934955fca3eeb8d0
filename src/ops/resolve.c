/* Resolution: which provider and backend serve an op, and why the others do not. */
#include "ops/plan.h"

static const struct {
    sm86t_provider provider;
    const char *name;
} providers[] = {
    {SM86T_PROVIDER_NONE, "none"},
    {SM86T_PROVIDER_BLASLT_EPILOGUE, "blaslt-epilogue"},
    {SM86T_PROVIDER_QKV_PROJECTION_GROUP, "qkv-projection-group"},
    {SM86T_PROVIDER_GATED_FFN, "gated-ffn"},
    {SM86T_PROVIDER_RESIDUAL_NORM, "residual-norm"},
    {SM86T_PROVIDER_ATTENTION, "attention"},
};

/* In order of preference. */
static const struct {
    sm86t_backend backend;
    const char *not_on_target;
} backends[] = {
    {SM86T_BACKEND_SM86, "the target does not run SM86 machine code"},
    {SM86T_BACKEND_PTX, "the target does not run PTX"},
    {SM86T_BACKEND_CPU, "the target is not the CPU, and an op never moves to another device"},
};

const char *sm86t_provider_name(sm86t_provider provider)
{
    for (size_t i = 0; i < COUNT_OF(providers); i++) {
        if (providers[i].provider == provider)
            return providers[i].name;
    }
    return NULL;
}

static void decline(sm86t_plan *plan, sm86t_backend backend, sm86t_provider provider,
                    const char *reason)
{
    plan->declined[plan->declined_count++] =
        (sm86t_declined){.backend = backend, .provider = provider, .reason = reason};
}

static const char *provider_objection(const sm86t_plan *plan, sm86t_provider provider)
{
    const struct op_problem *problem = &plan->request.problem;
    if (plan->request.policy.forbidden_providers & provider)
        return "the policy forbids it";
    if (provider == problem->contract->fused_by)
        return NULL;
    if (provider != SM86T_PROVIDER_BLASLT_EPILOGUE)
        return "an op that is planned alone has no others to join";
    if (problem->contract->activation == SM86T_ACTIVATION_SILU)
        return "cuBLASLt has no SiLU epilogue";
    if (problem->contract->activation == SM86T_ACTIVATION_GELU &&
        problem->attributes.gelu_form == SM86T_GELU_ERF)
        return "cuBLASLt's GELU is the tanh form, not the erf form";
    return "the cuBLASLt backend is not built yet";
}

/* NULL if backend number `index` can be chosen. */
static const char *backend_objection(const sm86t_plan *plan, size_t index)
{
    if (!(plan->target.backends & backends[index].backend))
        return backends[index].not_on_target;
    const struct op_contract *contract = plan->request.problem.contract;
    if (backends[index].backend == SM86T_BACKEND_CPU ? !contract->cpu[0] : !contract->plan_gpu)
        return "the op has no kernel for it";
    if (plan->request.policy.forbidden_backends & backends[index].backend)
        return "the policy forbids it";
    return plan->backend ? "a preferred backend was chosen" : NULL;
}

sm86t_status plan_resolve(sm86t_plan *plan)
{
    _Static_assert(COUNT_OF(providers) + COUNT_OF(backends) <= PLAN_MAX_DECLINED, "room for all");
    for (size_t i = 0; i < COUNT_OF(providers); i++) {
        sm86t_provider provider = providers[i].provider;
        if (!(plan->request.problem.contract->providers & provider))
            continue;
        const char *objection = provider_objection(plan, provider);
        if (objection)
            decline(plan, 0, provider, objection);
        else
            plan->provider = provider;
    }
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        const char *objection = backend_objection(plan, i);
        if (objection)
            decline(plan, backends[i].backend, SM86T_PROVIDER_NONE, objection);
        else
            plan->backend = backends[i].backend;
    }
    if (!plan->backend)
        return failure(SM86T_ERROR_UNSUPPORTED,
                       "no backend can serve it: the target has %#x, and the policy forbids %#x",
                       plan->target.backends, plan->request.policy.forbidden_backends);
    return SM86T_OK;
}
