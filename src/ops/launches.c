/* A plan's launches: collecting them from the op's family, and queueing them. */
#include "base/memory.h"
#include "base/numbers.h"
#include "ops/kernel.h"
#include "ops/plan.h"
#include "ops/step.h"
#include "runtime/device.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct gpu_planner {
    sm86t_plan *plan;
    sm86t_status status;        /* the first failure */
    char *variant;              /* of the latest launch */
    const struct op_step *step; /* that is being planned, if any */
};

static void pass(struct gpu_arguments *arguments, const void *value, size_t bytes)
{
    int index = arguments->count++;
    if (index < GPU_MAX_ARGUMENTS) {
        arguments->bytes[index] = (uint8_t)bytes;
        memcpy(&arguments->values[index], value, bytes);
    }
}

void gpu_pass_pointer(struct gpu_arguments *arguments, const void *pointer)
{
    gpu_pass_i64(arguments, (int64_t)(uintptr_t)pointer);
}

void gpu_pass_u32(struct gpu_arguments *arguments, uint32_t value)
{
    pass(arguments, &value, sizeof value);
}

void gpu_pass_i64(struct gpu_arguments *arguments, int64_t value)
{
    pass(arguments, &value, sizeof value);
}

void gpu_pass_f32(struct gpu_arguments *arguments, float value)
{
    pass(arguments, &value, sizeof value);
}

/* Binds a call, and narrows its grid to what the driver takes. */
static sm86t_status bind(const sm86t_plan *plan, const struct plan_launch *step,
                         const struct op_call *call, struct gpu_arguments *arguments,
                         uint32_t grid[3])
{
    static const int64_t most[3] = {GPU_MAX_GRID_X, GPU_MAX_GRID_YZ, GPU_MAX_GRID_YZ};
    arguments->count = 0;
    for (int axis = 0; axis < 3; axis++)
        arguments->grid[axis] = 1;
    step->launch.bind(arguments, step->launch.spec, &plan->request.problem, call);
    for (int axis = 0; axis < 3; axis++) {
        if (arguments->grid[axis] < 0 || arguments->grid[axis] > most[axis])
            return failure(SM86T_ERROR_UNSUPPORTED,
                           "%s would need %" PRId64 " blocks along %c, and the most is %" PRId64,
                           step->kernel->program->name, arguments->grid[axis], "xyz"[axis],
                           most[axis]);
        grid[axis] = (uint32_t)arguments->grid[axis];
    }
    return SM86T_OK;
}

/* The driver takes each argument's size from the image, so it would not notice a wrong one. */
static sm86t_status check_arguments(const struct program *program,
                                    const struct gpu_arguments *arguments)
{
    if ((uint32_t)arguments->count != program->parameter_count ||
        arguments->count > GPU_MAX_ARGUMENTS)
        return failure(SM86T_ERROR_INTERNAL, "%s declares %u parameters, but is passed %d",
                       program->name, program->parameter_count, arguments->count);
    for (int i = 0; i < arguments->count; i++) {
        if (arguments->bytes[i] != program->parameters[i].bytes)
            return failure(SM86T_ERROR_INTERNAL, "%s: %s has %u bytes, but is passed %u",
                           program->name, program->parameters[i].name, program->parameters[i].bytes,
                           arguments->bytes[i]);
    }
    return SM86T_OK;
}

/* Pointers that lead nowhere, but say which operands are there. */
static struct op_call rehearsal_call(const struct op_problem *problem)
{
    char *nowhere = (char *)(uintptr_t)MEMORY_ALIGNMENT;
    struct op_call call = {
        .rows = problem->extents.rows, .workspace = nowhere, .index_flag = (uint32_t *)nowhere};
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        call.inputs[i] = operand_present(&problem->inputs[i]) ? nowhere : NULL;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        call.outputs[i] = operand_present(&problem->outputs[i]) ? nowhere : NULL;
    return call;
}

static sm86t_status add_launch(sm86t_plan *plan, const struct gpu_launch *launch,
                               const char *variant)
{
    if (!MEMORY_RESERVE(plan->launches, plan->launch_capacity, plan->launch_count + 1))
        return failure_out_of_memory();
    struct plan_launch *step = &plan->launches[plan->launch_count++];
    step->launch = *launch;
    step->launch.spec = memory_duplicate(launch->spec, launch->spec_bytes);
    if (!step->launch.spec)
        return failure_out_of_memory();
    TRY(kernel_cache_get(plan->kernels, &step->kernel, variant, launch));

    const struct program *program = step->kernel->program;
    uint32_t shared_bytes = program->static_shared_bytes + program->dynamic_shared_bytes;
    if (shared_bytes > plan->target.shared_bytes)
        return failure(SM86T_ERROR_UNSUPPORTED,
                       "%s needs %u bytes of shared memory, and the target has %u", variant,
                       shared_bytes, plan->target.shared_bytes);

    struct op_call call = rehearsal_call(&plan->request.problem);
    struct gpu_arguments arguments;
    TRY(bind(plan, step, &call, &arguments, step->grid));
    TRY(check_arguments(program, &arguments));
    return plan_dump_launch(plan, step);
}

/* The spec of a launch that belongs to a step. */
struct stepped {
    struct op_step step;
    struct gpu_launch launch;
    max_align_t spec[];
};

static void emit_stepped(struct kb *builder, const void *spec)
{
    const struct stepped *stepped = spec;
    stepped->launch.emit(builder, stepped->spec);
}

static void bind_stepped(struct gpu_arguments *arguments, const void *spec,
                         const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    const struct stepped *stepped = spec;
    struct op_call own_call;
    bool runs = step_call(&own_call, &stepped->step, call);
    stepped->launch.bind(arguments, stepped->spec, &stepped->step.problem, &own_call);
    if (!runs)
        arguments->grid[0] = 0;
}

static sm86t_status add_stepped_launch(const struct gpu_planner *planner, struct gpu_launch launch)
{
    size_t bytes = sizeof(struct stepped) + launch.spec_bytes;
    struct stepped *stepped = (struct stepped *)MEMORY_NEW(char, bytes);
    if (!stepped)
        return failure_out_of_memory();
    stepped->step = *planner->step;
    stepped->launch = launch;
    memcpy(stepped->spec, launch.spec, launch.spec_bytes);
    launch.emit = emit_stepped;
    launch.bind = bind_stepped;
    launch.spec = stepped;
    launch.spec_bytes = bytes;
    sm86t_status status = add_launch(planner->plan, &launch, planner->variant);
    memory_free(stepped);
    return status;
}

struct stepping {
    struct gpu_planner *planner;
    size_t own_bytes;
};

static void add_step(void *context, const struct op_step *step)
{
    const struct stepping *stepping = context;
    struct gpu_planner *planner = stepping->planner;
    size_t most = planner->plan->workspace_bytes;
    planner->plan->workspace_bytes = stepping->own_bytes;
    planner->step = step;
    step->problem.contract->plan_gpu(planner, &step->problem);
    planner->step = NULL;
    planner->plan->workspace_bytes =
        max_i64((int64_t)planner->plan->workspace_bytes, (int64_t)most);
}

void gpu_add_steps(struct gpu_planner *planner, const struct step_list *list)
{
    gpu_reserve(planner, list->own_bytes);
    struct stepping stepping = {planner, planner->plan->workspace_bytes};
    sm86t_status status = list->walk(list, (struct step_visitor){add_step, &stepping});
    if (planner->status == SM86T_OK)
        planner->status = status;
}

void gpu_add_launch(struct gpu_planner *planner, const struct gpu_launch *launch,
                    const char *variant_format, ...)
{
    if (planner->status != SM86T_OK)
        return;
    va_list values;
    va_start(values, variant_format);
    int length = vsnprintf(planner->variant, SM86T_VARIANT_BYTES, variant_format, values);
    va_end(values);
    if (length >= SM86T_VARIANT_BYTES)
        planner->status =
            failure(SM86T_ERROR_INTERNAL, "%s... is too long a name", planner->variant);
    else if (planner->step)
        planner->status = add_stepped_launch(planner, *launch);
    else
        planner->status = add_launch(planner->plan, launch, planner->variant);
}

size_t gpu_reserve(struct gpu_planner *planner, size_t bytes)
{
    size_t offset = planner->plan->workspace_bytes;
    planner->plan->workspace_bytes += round_up((int64_t)bytes, MEMORY_ALIGNMENT);
    return offset;
}

const sm86t_target *gpu_target(const struct gpu_planner *planner)
{
    return &planner->plan->target;
}

bool gpu_allows_tf32(const struct gpu_planner *planner)
{
    return planner->plan->request.policy.allowed & SM86T_ALLOW_TF32;
}

void gpu_decline(struct gpu_planner *planner, const char *format, ...)
{
    if (planner->status != SM86T_OK)
        return;
    char reason[ERROR_MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(reason, sizeof reason, format, values);
    va_end(values);
    planner->status = failure(SM86T_ERROR_UNSUPPORTED, "%s", reason);
}

sm86t_status plan_add_launches(sm86t_plan *plan, char variant[SM86T_VARIANT_BYTES])
{
    struct gpu_planner planner = {.plan = plan, .variant = variant};
    plan->request.problem.contract->plan_gpu(&planner, &plan->request.problem);
    return planner.status;
}

sm86t_status plan_run_launches(const sm86t_plan *plan, const struct op_call *call,
                               sm86t_stream stream)
{
    for (size_t i = 0; i < plan->launch_count; i++) {
        const struct plan_launch *step = &plan->launches[i];
        struct gpu_arguments arguments;
        uint32_t grid[3];
        TRY(bind(plan, step, call, &arguments, grid));
        if (!grid[0] || !grid[1] || !grid[2])
            continue;
        void *pointers[GPU_MAX_ARGUMENTS];
        for (int at = 0; at < arguments.count; at++)
            pointers[at] = &arguments.values[at];
        TRY(device_launch(plan->device, step->function, grid, step->kernel->program->block,
                          pointers, stream));
    }
    return SM86T_OK;
}
