/* The public account of a plan's launch: its manifest, its image and its telemetry. */
#include "base/memory.h"
#include "base/sized.h"
#include "ops/image.h"
#include "ops/kernel.h"
#include "ops/plan.h"

#include <string.h>

struct launch_report {
    const struct kernel *kernel;
    sm86t_manifest manifest;
    sm86t_variant variant;
    sm86t_telemetry telemetry;
    sm86t_scalar_abi scalar_abi;
    sm86t_scalar scalars[GPU_MAX_ARGUMENTS];
    const sm86t_scalar *scalar_list[GPU_MAX_ARGUMENTS];
};

static void describe_scalars(struct launch_report *report, const struct program *program)
{
    for (uint32_t i = 0; i < program->parameter_count; i++) {
        const struct program_parameter *parameter = &program->parameters[i];
        report->scalars[i] = (sm86t_scalar){
            .size = sizeof(sm86t_scalar),
            .offset = parameter->offset,
            .bytes = parameter->bytes,
            .is_pointer = parameter->kind == PROGRAM_POINTER,
            .name = parameter->name,
        };
        report->scalar_list[i] = &report->scalars[i];
    }
    report->scalar_abi = (sm86t_scalar_abi){
        .size = sizeof(sm86t_scalar_abi),
        .count = program->parameter_count,
        .scalars = report->scalar_list,
    };
}

static void describe_launch(struct launch_report *report, const sm86t_plan *plan,
                            const struct plan_launch *step)
{
    const struct program *program = step->kernel->program;
    report->kernel = step->kernel;
    describe_scalars(report, program);
    report->variant = (sm86t_variant){
        .size = sizeof(sm86t_variant), .name = program->name, .entry = program->symbol};
    report->manifest = (sm86t_manifest){
        .size = sizeof(sm86t_manifest),
        .registers = program->registers,
        .variant = &report->variant,
        .extents = &plan->request.problem.extents,
        .scalar_abi = &report->scalar_abi,
        .shared_bytes = program->static_shared_bytes + program->dynamic_shared_bytes,
        .dynamic_shared_bytes = program->dynamic_shared_bytes,
        .expected_instructions = program->instructions,
        .expected_bytes = program->instructions * PROGRAM_INSTRUCTION_BYTES,
        .program = step->kernel->listing.data,
        .ptx = step->kernel->ptx.data,
        .telemetry = &report->telemetry,
    };
    memcpy(report->manifest.grid, step->grid, sizeof step->grid);
    memcpy(report->manifest.block, program->block, sizeof program->block);
    report->telemetry.reduction_passes = step->launch.reduction_passes;
    report->telemetry.algorithm_passes = step->launch.algorithm_passes;
    report->telemetry = image_expectations(&report->manifest);
}

static sm86t_status judge_launch(struct launch_report *report, const struct plan_launch *step)
{
    const struct kernel *kernel = step->kernel;
    if (!step->grid[0] || !step->grid[1] || !step->grid[2]) {
        report->telemetry.failure = SM86T_FAILURE_ROWS_ZERO;
        return SM86T_OK;
    }
    if (kernel->failed_instruction >= 0) {
        report->telemetry.failure = SM86T_FAILURE_ENCODING;
        report->telemetry.offending_value = kernel->failed_instruction;
        return SM86T_OK;
    }
    return image_inspect(&report->manifest, (const uint8_t *)kernel->cubin.data, kernel->cubin.size,
                         kernel->sha256, &report->telemetry);
}

static sm86t_status make_report(const sm86t_plan *plan, struct plan_launch *step)
{
    TRY(kernel_write_texts(step->kernel));
    struct launch_report *report = MEMORY_NEW(struct launch_report, 1);
    if (!report)
        return failure_out_of_memory();
    describe_launch(report, plan, step);
    sm86t_status status = judge_launch(report, step);
    if (status == SM86T_OK)
        step->report = report;
    else
        memory_free(report);
    return status;
}

sm86t_status plan_launch_manifest(const sm86t_plan *plan, struct plan_launch *launch,
                                  const sm86t_manifest **out)
{
    kernel_cache_lock(plan->kernels);
    sm86t_status status = launch->report ? SM86T_OK : make_report(plan, launch);
    kernel_cache_unlock(plan->kernels);
    TRY(status);
    *out = &launch->report->manifest;
    return SM86T_OK;
}

static sm86t_status find_report(const sm86t_plan *plan, uint32_t launch,
                                const struct launch_report **out)
{
    struct plan_launch *step;
    const sm86t_manifest *manifest;
    TRY(plan_find_launch(plan, launch, &plan, &step));
    TRY(plan_launch_manifest(plan, step, &manifest));
    *out = step->report;
    return SM86T_OK;
}

sm86t_status sm86t_plan_manifest(const sm86t_plan *plan, uint32_t launch, sm86t_plan_result *result)
{
    const struct launch_report *report;
    TRY(find_report(plan, launch, &report));
    /* The later failures are the image's: its manifest still stands. */
    bool ready = report->telemetry.failure != SM86T_FAILURE_ROWS_ZERO;
    sm86t_plan_result ours = {
        .failure = ready ? SM86T_FAILURE_NONE : report->telemetry.failure,
        .manifest = ready ? &report->manifest : NULL,
        .telemetry = &report->telemetry,
    };
    TRY(SIZED_WRITE(result, ours));
    return ready ? SM86T_OK : image_status(&report->telemetry);
}

sm86t_status sm86t_plan_image(const sm86t_plan *plan, uint32_t launch, sm86t_image_result *result)
{
    const struct launch_report *report;
    TRY(find_report(plan, launch, &report));
    const sm86t_telemetry *telemetry = &report->telemetry;
    const struct kernel *kernel = report->kernel;
    sm86t_image_result ours = {
        .failure = telemetry->failure,
        .instruction =
            telemetry->failure == SM86T_FAILURE_ENCODING ? telemetry->offending_value : -1,
        .code = sm86t_failure_code(telemetry->failure),
        .telemetry = telemetry,
    };
    if (telemetry->failure == SM86T_FAILURE_NONE) {
        ours.bytes = (const uint8_t *)kernel->cubin.data;
        ours.byte_count = kernel->cubin.size;
        ours.manifest = &report->manifest;
        memcpy(ours.sha256, kernel->sha256, sizeof ours.sha256);
    }
    TRY(SIZED_WRITE(result, ours));
    return image_status(telemetry);
}
