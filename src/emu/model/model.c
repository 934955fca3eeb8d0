/* Running the stages of a study, and summing it up. */
#include "emu/model/model.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "emu/model/study.h"

#include <math.h>
#include <stdio.h>

/* From the end of one kernel to the first instruction of the next, when both are queued. */
static const double LAUNCH_SECONDS = 2.5e-6;

/* The whole card starts at most one block in a cycle. */
static const double CYCLES_PER_BLOCK = 1;

struct tracer study_tracer(struct study *study, enum depth depth)
{
    memset(study->tallies, 0, (study->kernel->count + 2) * sizeof *study->tallies);
    return (struct tracer){study->worker, &study->slices[depth], study->work_before,
                           study->tallies};
}

bool study_fail(struct study *study, CUresult code, const char *reason)
{
    study->fault->code = code;
    snprintf(study->fault->message, sizeof study->fault->message, "kernel %.128s: %s",
             study->kernel->source->header->name, reason);
    return false;
}

bool study_fail_for_memory(struct study *study)
{
    return study_fail(study, CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
}

bool study_fail_with_worker(struct study *study)
{
    *study->fault = study->worker->fault;
    return false;
}

static bool equip(struct study *study, struct machine *machine)
{
    size_t count = study->kernel->count;
    study->worker = machine_lend_worker(machine, study->launch);
    study->tallies = MEMORY_NEW(struct tally, count + 2);
    study->dram = MEMORY_NEW(struct dram_share, count);
    study->waits = MEMORY_NEW(struct waits, count);
    study->timings = MEMORY_NEW(struct timing, count);
    study->work_before = MEMORY_NEW(uint32_t, count + 2);
    bool has_memory = study->worker && study->tallies && study->dram && study->waits &&
                      study->timings && study->work_before;
    for (size_t i = 0; has_memory && i < count; i++) {
        study->timings[i] = timing_of(&study->kernel->ops[i], study->card);
        study->work_before[i + 1] = study->work_before[i] + work_of(&study->timings[i]);
    }
    for (int depth = 0; depth < DEPTH_COUNT; depth++)
        has_memory = has_memory && slice_find(&study->slices[depth], study->kernel, depth);
    return has_memory || study_fail_for_memory(study);
}

static void study_free(struct study *study)
{
    for (int depth = 0; depth < DEPTH_COUNT; depth++)
        slice_free(&study->slices[depth]);
    memory_free(study->schedule.starts);
    memory_free(study->schedule.works);
    memory_free(study->schedule.busiest);
    memory_free(study->timings);
    memory_free(study->work_before);
    memory_free(study->dram);
    memory_free(study->waits);
    memory_free(study->tallies);
}

static uint64_t in_all(const struct study *study, uint64_t counted)
{
    return llround((double)counted * study->tally_scale);
}

static bool is_hmma(const struct study *study, size_t index)
{
    return study->kernel->instructions[index].opcode == ISA_HMMA;
}

static sm86emu_loop sum_span(const struct study *study, size_t first, size_t end)
{
    sm86emu_loop sum = {first * ISA_INSTRUCTION_BYTES, end * ISA_INSTRUCTION_BYTES};
    for (size_t i = first; i < end; i++) {
        const struct tally *tally = &study->tallies[i];
        sum.instructions += tally->issues;
        sum.hmmas += is_hmma(study, i) ? tally->issues : 0;
        sum.shared_bytes += tally->shared_bytes;
        sum.global_bytes += tally->global_bytes;
    }
    return (sm86emu_loop){sum.start,
                          sum.end,
                          in_all(study, sum.instructions),
                          in_all(study, sum.hmmas),
                          in_all(study, sum.shared_bytes),
                          in_all(study, sum.global_bytes)};
}

static sm86emu_loop find_main_loop(const struct study *study)
{
    const struct kernel *kernel = study->kernel;
    sm86emu_loop all = sum_span(study, 0, kernel->count), best = {0};
    for (size_t i = 0; i < kernel->count; i++) {
        const struct op *op = &kernel->ops[i];
        if (op->instruction->opcode != ISA_BRA || !op->target || op->target > op)
            continue;
        sm86emu_loop loop = sum_span(study, op->target - kernel->ops, i + 1);
        bool has_most =
            all.hmmas ? 2 * loop.hmmas > all.hmmas : 2 * loop.instructions > all.instructions;
        if (has_most && (!best.end || loop.end - loop.start < best.end - best.start))
            best = loop;
    }
    return best;
}

static void sum_counts(const struct study *study, sm86emu_launch *out)
{
    sm86emu_counters *counted = &out->counted;
    *counted = (sm86emu_counters){.launches = 1,
                                  .blocks = study->blocks,
                                  .thread_instructions = in_all(study, study->thread_instructions)};
    for (size_t i = 0; i < study->kernel->count; i++) {
        const struct op *op = &study->kernel->ops[i];
        const struct tally *tally = &study->tallies[i];
        uint64_t issues = in_all(study, tally->issues);
        bool stores = effects_of(op) & WRITES_GLOBAL;
        counted->instructions += issues;
        counted->instructions_by_pipe[op->pipe] += issues;
        counted->hmmas += is_hmma(study, i) ? issues : 0;
        *(stores ? &counted->global_store_bytes : &counted->global_load_bytes) +=
            in_all(study, tally->global_bytes);
        *(stores ? &counted->global_store_sectors : &counted->global_load_sectors) +=
            in_all(study, tally->global_sectors);
        counted->shared_passes += in_all(study, tally->shared_passes);
        counted->bank_conflicts += in_all(study, tally->bank_conflicts);
        out->stack_accesses += op->is_local ? issues : 0;
    }
    out->main_loop = find_main_loop(study);
    out->footprints = study->footprints;
    out->footprint_count = study->footprint_count;
}

/* `busy` is in cycles. No launch is quicker than its busiest unit. */
static void set_time(sm86emu_launch *out, const struct card *card, double cycles,
                     double busy[SM86EMU_UNIT_COUNT])
{
    double hertz = 1e3 * card->clock_khz;
    busy[SM86EMU_UNIT_L2] = out->l2_bytes / card_l2_rate(card);
    busy[SM86EMU_UNIT_DRAM] = out->dram_bytes / card_dram_rate(card);
    for (int unit = 0; unit < SM86EMU_UNIT_COUNT; unit++)
        cycles = fmax(cycles, busy[unit]);
    out->launch_cycles = round(LAUNCH_SECONDS * hertz);
    out->cycles = round(cycles) + out->launch_cycles;
    out->seconds = out->cycles / hertz;
    for (int unit = 0; unit < SM86EMU_UNIT_COUNT; unit++)
        out->busy[unit] = busy[unit] / out->cycles;
}

static void sum_time(struct study *study, sm86emu_launch *out)
{
    out->l2_bytes = study->l2_bytes;
    out->dram_bytes = fmax(study->dram_bytes, 0);
    for (size_t i = 0; study->dram_bytes < 0 && i < study->kernel->count; i++)
        out->dram_bytes += (double)in_all(study, study->tallies[i].global_sectors) * SECTOR_BYTES *
                           (study->dram[i].read + study->dram[i].written);
    set_time(out, study->card, fmax(study->cycles, CYCLES_PER_BLOCK * (double)study->blocks),
             study->busy);
}

/* The blocks that were timed, with each cost as an average over the instruction's issues. */
static void list_code(const struct study *study, struct buffer *listing)
{
    buffer_printf(listing, "  %9s %7s %7s %7s %6s %6s %7s %5s\n", "issues", "scorebd", "barrier",
                  "pipe", "banks", "passes", "sectors", "DRAM");
    for (size_t i = 0; i < study->kernel->count; i++) {
        const struct tally *tally = &study->tallies[i];
        const struct waits *waits = &study->waits[i];
        double issues = (double)tally->issues;
        char text[ISA_TEXT_BYTES];
        if (!tally->issues)
            continue;
        isa_format(&study->kernel->instructions[i], i * ISA_INSTRUCTION_BYTES, ISA_FORMAT_CONTROL,
                   text);
        buffer_printf(listing, "  %9.0f %7.1f %7.1f %7.1f %6.2f %6.1f %7.1f %4.0f%%  %04zx %s\n",
                      issues, (double)waits->scoreboard / issues, (double)waits->barrier / issues,
                      (double)waits->pipe / issues, (double)waits->register_banks / issues,
                      (double)tally->shared_passes / issues, (double)tally->global_sectors / issues,
                      100.0 * (study->dram[i].read + study->dram[i].written),
                      i * ISA_INSTRUCTION_BYTES, text);
    }
}

static sm86emu_launch shape_of(const struct study *study)
{
    const struct cubin_kernel *header = study->kernel->source->header;
    sm86emu_launch shape = {
        .name = header->name,
        .registers = header->registers,
        .shared_bytes = header->shared_bytes + study->launch->dynamic_shared_bytes,
        .stack_bytes = header->local_bytes,
        .resident_blocks = study->resident,
    };
    memcpy(shape.grid, study->launch->grid, sizeof shape.grid);
    memcpy(shape.block, study->launch->block, sizeof shape.block);
    return shape;
}

CUresult model_launch(struct machine *machine, const struct launch *launch,
                      struct model_result *out, struct buffer *listing, struct fault *fault)
{
    const struct kernel *kernel = launch->kernel;
    int64_t threads = (int64_t)launch->block[0] * launch->block[1] * launch->block[2];
    struct study study = {
        .launch = launch,
        .kernel = kernel,
        .card = card_of(machine),
        .fault = fault,
        .blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
        .warps = divide_up(threads, WARP_LANES),
        .resident = resident_blocks(kernel->source->header, threads, launch->dynamic_shared_bytes),
    };
    *out = (struct model_result){shape_of(&study)};
    *fault = kernel->flaw;
    bool is_done = fault->code == CUDA_SUCCESS && equip(&study, machine) &&
                   study_schedule(&study) && study_l2(&study) && study_sm(&study);
    if (is_done && listing)
        list_code(&study, listing);
    out->launch.is_exact = machine->settings[SM86EMU_RUN] != SM86EMU_RUN_SAMPLE;
    if (is_done && (!out->launch.is_exact || study_census(&study))) {
        sum_counts(&study, &out->launch);
        sum_time(&study, &out->launch);
        out->depends_on_data = study.slices[DEPTH_ALL].loads_integers;
    } else {
        memory_free(study.footprints);
    }
    study_free(&study);
    return fault->code;
}

void model_result_free(struct model_result *result)
{
    memory_free((void *)result->launch.footprints);
}

sm86emu_launch model_transfer(const struct machine *machine, const char *name, uint64_t bytes)
{
    sm86emu_launch transfer = {
        .name = name, .is_exact = true, .l2_bytes = (double)bytes, .dram_bytes = (double)bytes};
    set_time(&transfer, card_of(machine), 0, (double[SM86EMU_UNIT_COUNT]){0});
    return transfer;
}
