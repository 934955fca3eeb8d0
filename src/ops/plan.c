/* A plan's life: create, prepare, run, free. */
#include "ops/plan.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/sized.h"
#include "ops/custom/custom.h"
#include "ops/device_cache.h"
#include "ops/kernel.h"
#include "ops/pointers.h"
#include "ops/qualify/evidence.h"
#include "ops/routes/routing.h"
#include "runtime/device.h"

#include <stdio.h>

enum {
    OLDEST_COMPUTE_CAPABILITY = 80
};

static const sm86t_target rtx_3090 = {
    .backends = SM86T_BACKEND_SM86 | SM86T_BACKEND_PTX,
    .compute_capability = 86,
    .multiprocessors = 82,
    .shared_bytes = 101376,
    .threads = 1,
    .tensor_rate = 256,
};

static void set_default(uint32_t *field, uint32_t value)
{
    if (!*field)
        *field = value;
}

static sm86t_status read_target(sm86t_target *out, const sm86t_target *target)
{
    TRY(SIZED_READ(*out, target));
    TRY(sized_check_unused(out->reserved, "the target's reserved field"));
    set_default(&out->compute_capability, rtx_3090.compute_capability);
    bool runs_cubins = out->compute_capability == 86 || out->compute_capability == 89;
    set_default(&out->backends, runs_cubins ? rtx_3090.backends : SM86T_BACKEND_PTX);
    set_default(&out->multiprocessors, rtx_3090.multiprocessors);
    set_default(&out->shared_bytes, rtx_3090.shared_bytes);
    set_default(&out->tensor_rate, rtx_3090.tensor_rate);
    set_default(&out->threads, rtx_3090.threads);
    sm86t_backend known =
        SM86T_BACKEND_SM86 | SM86T_BACKEND_PTX | SM86T_BACKEND_CUBLASLT | SM86T_BACKEND_CPU;
    TRY(sized_check_unused(out->backends & ~known, "the target's backends field"));
    TRY(sized_check_unused(out->preferred_backends & ~known,
                           "the target's preferred_backends field"));
    REQUIRE_KNOWN(out->vector_set < CPU_VECTOR_SETS,
                  "the target's vector_set is %u, which names no set", out->vector_set);
    REQUIRE(out->threads <= UINT16_MAX, "the target has %u threads, and the most is %u",
            out->threads, UINT16_MAX);
    if (out->compute_capability < OLDEST_COMPUTE_CAPABILITY)
        return failure(SM86T_ERROR_UNSUPPORTED,
                       "the target's compute capability is %u, and the least is %d",
                       out->compute_capability, OLDEST_COMPUTE_CAPABILITY);
    return SM86T_OK;
}

static const struct cpu_kernel *cpu_kernel_of(const sm86t_plan *plan)
{
    return plan->request.problem.contract->cpu[plan->target.vector_set];
}

/* Leaves the op to our own kernels, if they can serve it. */
static sm86t_status do_without_cublaslt(sm86t_plan *plan, const char *reason)
{
    snprintf(plan->cublaslt_objection, sizeof plan->cublaslt_objection, "%.255s", reason);
    routing_free(plan->routing);
    plan->routing = NULL;
    plan->backend = plan->own_backend;
    if (!plan->backend)
        return failure(
            SM86T_ERROR_UNSUPPORTED,
            "no backend can serve it: the target has %#x, the policy forbids %#x, and %s",
            plan->target.backends, plan->request.policy.forbidden_backends,
            plan->cublaslt_objection);
    return SM86T_OK;
}

static sm86t_status add_routes(sm86t_plan *plan)
{
    const char *objection =
        resolve_cublaslt_objection(&plan->request, &plan->target, &plan->finding);
    if (!objection) {
        char message[ERROR_MESSAGE_BYTES];
        error_save(message);
        TRY(routing_create(&plan->routing, plan));
        error_restore(message);
        objection = routing_objection(plan->routing);
    }
    if (objection)
        return do_without_cublaslt(plan, objection);
    size_t bytes = plan->routing->scratch_bytes + plan->routing->step_bytes;
    plan->workspace_bytes = max_i64((int64_t)plan->workspace_bytes, (int64_t)bytes);
    plan->backend = SM86T_BACKEND_CUBLASLT;
    return SM86T_OK;
}

static sm86t_status refuse_failed_kernels(const sm86t_plan *plan)
{
    if (!(plan->finding.failed & plan->backend & ~SM86T_BACKEND_CUBLASLT))
        return SM86T_OK;
    return failure(SM86T_ERROR_UNSUPPORTED,
                   "the evidence says that its %s kernels failed their trial on this card, and no "
                   "other backend can serve it",
                   sm86t_backend_name(plan->backend));
}

/* Our own kernels are planned even where cuBLASLt is preferred, since it may yet refuse. `kernels`
 * may be NULL, for a cache of the plan's own. */
static sm86t_status build(sm86t_plan *plan, const sm86t_target *target,
                          struct kernel_cache *kernels, char variant[SM86T_VARIANT_BYTES])
{
    TRY(read_target(&plan->target, target));
    plan->own_backend = resolve_own_backend(&plan->request, &plan->target);
    plan->kernels = kernels ? kernel_cache_retain(kernels) : kernel_cache_create();
    if (!plan->kernels)
        return failure_out_of_memory();
    if (plan->own_backend == SM86T_BACKEND_CPU) {
        const struct cpu_kernel *kernel = cpu_kernel_of(plan);
        size_t bytes = kernel->workspace
                           ? kernel->workspace(&plan->request.problem, (int)plan->target.threads)
                           : 0;
        plan->workspace_bytes = round_up((int64_t)bytes, MEMORY_ALIGNMENT);
    } else if (plan->own_backend == SM86T_BACKEND_CALLER) {
        TRY(custom_plan(plan));
    } else if (plan->own_backend) {
        TRY(plan_add_launches(plan, variant));
        plan->finding = evidence_find(plan->target.evidence, plan).finding;
        resolve_by_evidence(plan);
    }
    TRY(add_routes(plan));
    return refuse_failed_kernels(plan);
}

static sm86t_status create(sm86t_plan **out, const struct op_request *request,
                           const sm86t_target *target, struct kernel_cache *kernels,
                           char variant[SM86T_VARIANT_BYTES])
{
    sm86t_plan *plan = MEMORY_NEW(sm86t_plan, 1);
    if (!plan)
        return failure_out_of_memory();
    memcpy(&plan->request, request, sizeof *request);
    sm86t_status status = build(plan, target, kernels, variant);
    if (status != SM86T_OK) {
        sm86t_plan_free(plan);
        return failure_within(status, "%s", request->problem.contract->name);
    }
    *out = plan;
    return SM86T_OK;
}

sm86t_status sm86t_plan_create(sm86t_plan **out, const sm86t_op *op, const sm86t_target *target,
                               sm86t_telemetry *rejection)
{
    REQUIRE(out, "out is NULL");
    *out = NULL;
    if (rejection)
        TRY(sized_check(rejection, "rejection"));

    struct op_request request;
    sm86t_telemetry telemetry = {0};
    sm86t_status status = op_check(&request, op, NULL);
    if (request.problem.contract) {
        snprintf(telemetry.variant, sizeof telemetry.variant, "%s", request.problem.contract->name);
        if (status == SM86T_OK)
            status = create(out, &request, target, NULL, telemetry.variant);
    }
    if (status != SM86T_OK && rejection) {
        telemetry.failure = request.problem.failure;
        telemetry.offending_value = request.problem.offending_value;
        SIZED_WRITE(rejection, telemetry);
    }
    return status;
}

void sm86t_plan_free(sm86t_plan *plan)
{
    if (!plan)
        return;
    for (size_t i = 0; i < plan->launch_count; i++) {
        memory_free((void *)plan->launches[i].launch.spec);
        memory_free(plan->launches[i].report);
    }
    memory_free(plan->launches);
    memory_free(plan->cubin_refusal);
    routing_free(plan->routing);
    kernel_cache_release(plan->kernels);
    if (plan->holds_device)
        sm86t_device_free(plan->device);
    memory_free(plan);
}

static sm86t_status load(const sm86t_plan *plan, struct plan_launch *step, sm86t_device *device,
                         sm86t_backend backend)
{
    struct kernel *kernel = step->kernel;
    bool as_ptx = backend == SM86T_BACKEND_PTX;
    kernel_cache_lock(plan->kernels);
    sm86t_status status = as_ptx ? kernel_write_texts(kernel) : kernel_check_encoded(kernel);
    kernel_cache_unlock(plan->kernels);
    TRY(status);
    struct device_image image = {
        .backend = backend,
        .code = as_ptx ? kernel->ptx.data : kernel->cubin.data,
        .entry = kernel->program->symbol,
        .dynamic_shared_bytes = kernel->program->dynamic_shared_bytes,
    };
    return device_load(device, &step->function, &image);
}

static sm86t_status load_all(sm86t_plan *plan, sm86t_device *device, sm86t_backend backend)
{
    for (size_t i = 0; i < plan->launch_count; i++)
        TRY(load(plan, &plan->launches[i], device, backend));
    return SM86T_OK;
}

/* If the driver refuses a cubin, the plan takes the PTX twins. */
static sm86t_status load_or_use_ptx(sm86t_plan *plan, sm86t_device *device)
{
    char message[ERROR_MESSAGE_BYTES];
    error_save(message);
    sm86t_status status = load_all(plan, device, plan->own_backend);
    sm86t_backend allowed = plan->target.backends & ~plan->request.policy.forbidden_backends;
    if (status != SM86T_ERROR_DEVICE || plan->own_backend != SM86T_BACKEND_SM86 ||
        !(allowed & SM86T_BACKEND_PTX))
        return status;
    char *refusal = memory_duplicate_string(sm86t_last_error());
    if (!refusal)
        return failure_out_of_memory();
    status = load_all(plan, device, SM86T_BACKEND_PTX);
    if (status != SM86T_OK) {
        error_prefix("%s; and then", refusal);
        memory_free(refusal);
        return status;
    }
    plan->cubin_refusal = refusal;
    plan->own_backend = SM86T_BACKEND_PTX;
    if (plan->backend == SM86T_BACKEND_SM86)
        plan->backend = SM86T_BACKEND_PTX;
    error_restore(message);
    return SM86T_OK;
}

static sm86t_status prepare_routes(sm86t_plan *plan, sm86t_device *device)
{
    if (!plan->routing) { /* the device knows more than its target does of why it has no cuBLASLt */
        bool is_absent =
            strcmp(plan->cublaslt_objection, RESOLVE_NO_CUBLASLT) == 0 && lt_absence(device);
        return is_absent ? do_without_cublaslt(plan, lt_absence(device)) : SM86T_OK;
    }
    char message[ERROR_MESSAGE_BYTES];
    error_save(message);
    TRY(routing_prepare(plan->routing, device));
    error_restore(message);
    const char *objection = routing_objection(plan->routing);
    if (objection && !plan->own_backend)
        return failure(SM86T_ERROR_UNSUPPORTED, "only cuBLASLt may serve it, but %s", objection);
    return objection ? do_without_cublaslt(plan, objection) : SM86T_OK;
}

sm86t_status plan_prepare(sm86t_plan *plan, sm86t_device *device)
{
    const sm86t_target *actual = device_target(device);
    if (plan->own_backend ? !((actual->backends | SM86T_BACKEND_CALLER) & plan->own_backend)
                          : (actual->backends & SM86T_BACKEND_CPU))
        return failure(SM86T_ERROR_UNSUPPORTED,
                       "the plan is for the %s backend, which this device does not run",
                       sm86t_backend_name(plan->own_backend ? plan->own_backend : plan->backend));
    if (plan->backend == SM86T_BACKEND_CPU) {
        if (plan->target.vector_set > actual->vector_set)
            return failure(SM86T_ERROR_UNSUPPORTED,
                           "the plan is for vector set %u, and this device has only %u",
                           plan->target.vector_set, actual->vector_set);
        if (plan->target.threads < actual->threads)
            return failure(SM86T_ERROR_UNSUPPORTED,
                           "the plan has workspace for %u threads, and this device has %u",
                           plan->target.threads, actual->threads);
    }
    TRY(load_or_use_ptx(plan, device));
    TRY(prepare_routes(plan, device));
    TRY(refuse_failed_kernels(plan)); /* the driver or cuBLASLt may have left it to those */
    plan->device = device;
    return SM86T_OK;
}

sm86t_status sm86t_plan_prepare(sm86t_plan *plan, sm86t_device *device)
{
    REQUIRE(plan && device, "%s is NULL", plan ? "device" : "plan");
    const char *name = plan->request.problem.contract->name;
    if (plan->device == device)
        return SM86T_OK;
    REQUIRE(!plan->device, "%s: the plan is already prepared for another device", name);
    sm86t_status status = plan_prepare(plan, device);
    if (status != SM86T_OK)
        return failure_within(status, "%s", name);
    device_retain(device);
    plan->holds_device = true;
    return SM86T_OK;
}

sm86t_status plan_create_within(const sm86t_plan *parent, sm86t_plan **out,
                                const struct op_request *request)
{
    char variant[SM86T_VARIANT_BYTES];
    return create(out, request, &parent->target, parent->kernels, variant);
}

sm86t_status plan_create_for(sm86t_device *device, const sm86t_target *target, sm86t_plan **out,
                             const struct op_request *request)
{
    struct kernel_cache *kernels = NULL;
    char variant[SM86T_VARIANT_BYTES];
    if (device)
        TRY(device_cache_kernels(device, &kernels));
    return create(out, request, target, kernels, variant);
}

sm86t_status plan_create_on(sm86t_device *device, sm86t_plan **out,
                            const struct op_request *request)
{
    sm86t_plan *plan;
    TRY(plan_create_for(device, device_target(device), &plan, request));
    sm86t_status status = plan_prepare(plan, device);
    if (status != SM86T_OK) {
        sm86t_plan_free(plan);
        return failure_within(status, "%s", request->problem.contract->name);
    }
    *out = plan;
    return SM86T_OK;
}

struct cpu_job {
    const sm86t_plan *plan;
    const struct op_call *call;
};

static void run_cpu_job(void *context, struct pool *pool)
{
    const struct cpu_job *job = context;
    cpu_kernel_of(job->plan)->run(&job->plan->request.problem, job->call, pool);
}

static sm86t_status queue(const sm86t_plan *plan, const struct op_call *call, sm86t_stream stream)
{
    if (plan->routing && call->rows > 0)
        return routing_run(plan->routing, plan, call, stream);
    if (plan->own_backend == SM86T_BACKEND_CPU)
        return device_run_on_cpu(plan->device, run_cpu_job, &(struct cpu_job){plan, call});
    if (plan->own_backend == SM86T_BACKEND_CALLER)
        return custom_queue(plan, call, stream);
    if (!plan->own_backend)
        return failure(SM86T_ERROR_UNSUPPORTED,
                       "cuBLASLt takes no empty product, and the policy forbids our own kernels");
    return plan_run_launches(plan, call, stream);
}

sm86t_status plan_queue(const sm86t_plan *plan, struct op_call *call, sm86t_stream stream)
{
    call->index_flag = device_index_flag(plan->device);
    call->vector_set = plan->target.vector_set;
    sm86t_status status = queue(plan, call, stream);
    if (status != SM86T_OK)
        return failure_within(status, "%s", plan->request.problem.contract->name);
    return SM86T_OK;
}

static sm86t_status gather_call(const sm86t_plan *plan, const void *const *inputs,
                                void *const *outputs, struct op_call *call)
{
    const struct op_problem *problem = &plan->request.problem;
    REQUIRE(plan->device, "the plan has not been prepared");
    REQUIRE(inputs && outputs, "%s is NULL", inputs ? "outputs" : "inputs");
    REQUIRE(call->workspace || !plan->workspace_bytes,
            "workspace is NULL, but the plan needs %zu bytes", plan->workspace_bytes);
    REQUIRE((uintptr_t)call->workspace % MEMORY_ALIGNMENT == 0 || !plan->workspace_bytes,
            "workspace is at %p, and must be aligned to %d bytes", (void *)call->workspace,
            MEMORY_ALIGNMENT);
    for (uint32_t i = 0; i < plan->request.input_count; i++)
        call->inputs[i] = operand_present(&problem->inputs[i]) ? inputs[i] : NULL;
    for (uint32_t i = 0; i < plan->request.output_count; i++)
        call->outputs[i] = operand_present(&problem->outputs[i]) ? outputs[i] : NULL;
    return op_check_call(problem, call, plan->workspace_bytes);
}

sm86t_status sm86t_plan_run(const sm86t_plan *plan, const void *const *inputs, void *const *outputs,
                            int64_t rows, void *workspace, sm86t_stream stream)
{
    REQUIRE(plan, "plan is NULL");
    struct op_call call = {
        .rows = rows == SM86T_ALL_ROWS ? plan->request.problem.extents.rows : rows,
        .workspace = workspace,
    };
    sm86t_status status = gather_call(plan, inputs, outputs, &call);
    if (status != SM86T_OK)
        return failure_within(status, "%s", plan->request.problem.contract->name);
    return plan_queue(plan, &call, stream);
}
