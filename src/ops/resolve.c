/* Resolution: which provider and backend serve an op, and why the others do not. */
#include "ops/routes/routing.h"

/* From here up, in multiply-adds, a product is worth cuBLASLt's dispatch and its lack of fusion. */
#define LARGE_PRODUCT 0x1p28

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
    {SM86T_PROVIDER_HEAD_LOSS, "head-loss"},
    {SM86T_PROVIDER_ELEMENTWISE, "elementwise"},
};

/* Those that run our own kernels, the best first. */
static const struct {
    sm86t_backend backend;
    const char *not_on_target;
} own_backends[] = {
    {SM86T_BACKEND_SM86, "the target does not run SM86 machine code"},
    {SM86T_BACKEND_PTX, "the target does not run PTX"},
    {SM86T_BACKEND_CPU, "the target is not the CPU, and an op never moves to another device"},
};

static const char forbidden[] = "the policy forbids it";

const char *sm86t_provider_name(sm86t_provider provider)
{
    for (size_t i = 0; i < COUNT_OF(providers); i++) {
        if (providers[i].provider == provider)
            return providers[i].name;
    }
    return NULL;
}

const char *lt_activation_objection(uint32_t activation, uint32_t gelu_form)
{
    if (activation == SM86T_ACTIVATION_SILU)
        return "cuBLASLt has no SiLU epilogue";
    if (activation == SM86T_ACTIVATION_GELU && gelu_form == SM86T_GELU_ERF)
        return "cuBLASLt's GELU is the tanh form, not the erf form";
    return NULL;
}

/* NULL if backend number `index` could serve the request. */
static const char *own_objection(const struct op_request *request, const sm86t_target *target,
                                 size_t index)
{
    const struct op_contract *contract = request->problem.contract;
    sm86t_backend backend = own_backends[index].backend;
    if (!(target->backends & backend))
        return own_backends[index].not_on_target;
    if (backend == SM86T_BACKEND_CPU ? !contract->cpu[0] : !contract->plan_gpu)
        return "the op has no kernel for it";
    return request->policy.forbidden_backends & backend ? forbidden : NULL;
}

sm86t_backend resolve_own_backend(const struct op_request *request, const sm86t_target *target)
{
    if (request->problem.contract->custom)
        return SM86T_BACKEND_CALLER & ~request->policy.forbidden_backends;
    sm86t_backend usable = 0;
    for (size_t i = 0; i < COUNT_OF(own_backends); i++)
        usable |= own_objection(request, target, i) ? 0 : own_backends[i].backend;
    if (usable & target->preferred_backends)
        usable &= target->preferred_backends;
    for (size_t i = 0; i < COUNT_OF(own_backends); i++) {
        if (usable & own_backends[i].backend)
            return own_backends[i].backend;
    }
    return 0;
}

static double time_of(const struct evidence_finding *finding, sm86t_backend backend)
{
    int bit = __builtin_ctz(backend);
    return bit >= EVIDENCE_BACKENDS || (finding->failed & backend) ? 0 : finding->nanoseconds[bit];
}

/* NULL unless the evidence is against `backend`, beside a rival that it has a time for. */
static const char *evidence_objection(const struct evidence_finding *finding, sm86t_backend backend,
                                      sm86t_backend rival)
{
    if (finding->failed & backend)
        return "it failed its trial on this card";
    if (time_of(finding, rival) > 0 && time_of(finding, rival) < time_of(finding, backend))
        return "another backend was faster in its trial on this card";
    return NULL;
}

void resolve_by_evidence(sm86t_plan *plan)
{
    sm86t_backend allowed = plan->target.backends & ~plan->request.policy.forbidden_backends;
    if (plan->own_backend == SM86T_BACKEND_SM86 &&
        (allowed & ~plan->finding.failed & SM86T_BACKEND_PTX) &&
        evidence_objection(&plan->finding, SM86T_BACKEND_SM86, SM86T_BACKEND_PTX))
        plan->own_backend = SM86T_BACKEND_PTX;
}

const char *resolve_cublaslt_objection(const struct op_request *request, const sm86t_target *target,
                                       const struct evidence_finding *finding)
{
    const struct op_problem *problem = &request->problem;
    double size = (double)problem->extents.elements * (double)problem->extents.depth;
    if (!problem->contract->plan_cublaslt)
        return "cuBLASLt has no such op";
    if (!(target->backends & SM86T_BACKEND_CUBLASLT))
        return RESOLVE_NO_CUBLASLT;
    if (request->policy.forbidden_backends & SM86T_BACKEND_CUBLASLT)
        return forbidden;
    if (size == 0)
        return "the product is empty";
    sm86t_backend own = resolve_own_backend(request, target);
    if (!own || (target->preferred_backends & SM86T_BACKEND_CUBLASLT))
        return NULL;
    const char *objection = evidence_objection(finding, SM86T_BACKEND_CUBLASLT, SM86T_BACKEND_SM86);
    if (!objection)
        objection = evidence_objection(finding, SM86T_BACKEND_CUBLASLT, SM86T_BACKEND_PTX);
    if (objection || time_of(finding, SM86T_BACKEND_CUBLASLT) > 0)
        return objection;
    return size < LARGE_PRODUCT ? "the product is small, and our own kernel is preferred for those"
                                : NULL;
}

/* NULL for the provider that serves the plan. */
static const char *provider_objection(const sm86t_plan *plan, sm86t_provider provider)
{
    const struct op_problem *problem = &plan->request.problem;
    const struct op_contract *contract = problem->contract;
    const char *objection = NULL;
    if (plan->request.policy.forbidden_providers & provider)
        return forbidden;
    if (provider == contract->fused_by)
        return NULL;
    if (provider == SM86T_PROVIDER_BLASLT_EPILOGUE) {
        if (plan->backend == SM86T_BACKEND_CUBLASLT && routing_has_epilogue(plan->routing))
            return NULL;
        objection = lt_activation_objection(contract->activation, problem->attributes.gelu_form);
    }
    return objection ? objection : "an op that is planned alone has no others to join";
}

sm86t_provider resolve_provider(const sm86t_plan *plan)
{
    for (size_t i = 0; i < COUNT_OF(providers); i++) {
        sm86t_provider provider = providers[i].provider;
        if ((plan->request.problem.contract->providers & provider) &&
            !provider_objection(plan, provider))
            return provider;
    }
    return SM86T_PROVIDER_NONE;
}

static void decline(struct declined_list *list, sm86t_backend backend, sm86t_provider provider,
                    const char *reason)
{
    if (reason && list->count < COUNT_OF(list->at))
        list->at[list->count++] =
            (sm86t_declined){.backend = backend, .provider = provider, .reason = reason};
}

static void decline_routes(const struct routing *routing, struct declined_list *list)
{
    for (int i = 0; i < routing->count; i++) {
        const struct route *route = &routing->routes[i];
        sm86t_provider provider = route_has_epilogue(route) ? SM86T_PROVIDER_BLASLT_EPILOGUE : 0;
        if (route->has_product)
            decline(list, SM86T_BACKEND_CUBLASLT, provider, route_objection(route));
        for (int op = 0; route_is_chosen(routing, i) && op < route->op_count; op++) {
            if (route->ops[op].plan->routing)
                decline_routes(route->ops[op].plan->routing, list);
        }
    }
}

void resolve_list_declined(const sm86t_plan *plan, struct declined_list *list)
{
    list->count = 0;
    for (size_t i = 0; i < COUNT_OF(providers); i++) {
        if (plan->request.problem.contract->providers & providers[i].provider)
            decline(list, 0, providers[i].provider,
                    provider_objection(plan, providers[i].provider));
    }
    if (plan->backend == SM86T_BACKEND_CUBLASLT)
        decline_routes(plan->routing, list);
    else
        decline(list, SM86T_BACKEND_CUBLASLT, SM86T_PROVIDER_NONE, plan->cublaslt_objection);
    for (size_t i = 0; i < COUNT_OF(own_backends); i++) {
        const char *objection = own_objection(&plan->request, &plan->target, i);
        if (own_backends[i].backend == SM86T_BACKEND_SM86 && plan->cubin_refusal)
            objection = plan->cubin_refusal;
        if (!objection)
            objection = evidence_objection(&plan->finding, own_backends[i].backend, plan->backend);
        if (own_backends[i].backend != plan->backend)
            decline(list, own_backends[i].backend, SM86T_PROVIDER_NONE,
                    objection ? objection : "a preferred backend was chosen");
    }
}
