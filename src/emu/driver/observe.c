#include "emu/driver/observe.h"

#include "base/memory.h"
#include "emu/machine/kernel.h"
#include "emu/model/card.h"
#include "emu/model/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    LARGEST_SMALL_TRANSFER = 1 << 20,
    REMEMBERED = 256 /* launches */
};

/* A network repeats its launches, layer after layer, with other pointers. */
static struct remembered {
    struct buffer key;
    sm86emu_launch launch;
} memos[REMEMBERED];

static size_t memo_count;
static sm86emu_observer *observer;
static void *observer_context;

void sm86emu_observe(sm86emu_observer *function, void *context)
{
    CUresult entered = driver_enter(NEED_NOTHING, NULL);
    observer = function;
    observer_context = context;
    driver_leave(&entered);
}

static uint64_t setting(enum sm86emu_setting which)
{
    return emu.machine.settings[which];
}

static bool is_observed(void)
{
    return observer || setting(SM86EMU_REPORT) != SM86EMU_REPORT_NONE;
}

static void describe_counts(struct buffer *text, const sm86emu_launch *launch)
{
    const sm86emu_counters *counted = &launch->counted;
    const sm86emu_loop *loop = &launch->main_loop;
    buffer_printf(text,
                  "  counted%s: %" PRIu64 " instructions, %" PRIu64 " HMMAs, %" PRIu64
                  " sectors loaded, %" PRIu64 " stored, %" PRIu64 " shared passes, %" PRIu64
                  " bank conflicts, %" PRIu64 " stack accesses\n",
                  launch->is_exact ? "" : " in a sample, and scaled", counted->instructions,
                  counted->hmmas, counted->global_load_sectors, counted->global_store_sectors,
                  counted->shared_passes, counted->bank_conflicts, launch->stack_accesses);
    if (!loop->hmmas)
        return;
    double hmmas = (double)loop->hmmas;
    buffer_printf(text,
                  "  counted in the loop at 0x%04x-0x%04x, for each HMMA: %.3f other instructions, "
                  "%.1f shared bytes, %.1f global bytes\n",
                  loop->start, loop->end, (double)loop->instructions / hmmas - 1,
                  (double)loop->shared_bytes / hmmas, (double)loop->global_bytes / hmmas);
}

static void describe_time(struct buffer *text, const sm86emu_launch *launch)
{
    const char *card = sm86emu_setting_word(SM86EMU_CARD, setting(SM86EMU_CARD));
    if (launch->problem) {
        buffer_printf(text, "  not modelled: %s\n", launch->problem);
        return;
    }
    buffer_printf(text, "  modelled on %s: %.0f cycles, %.2f us; L2 %.2f MB, DRAM %.2f MB; busy:",
                  card ? card : sm86emu_setting_word(SM86EMU_CARD, 0), launch->cycles,
                  1e6 * launch->seconds, launch->l2_bytes / 1e6, launch->dram_bytes / 1e6);
    for (int unit = 0; unit < SM86EMU_UNIT_COUNT; unit++)
        buffer_printf(text, " %s %.1f%%", sm86emu_unit_name(unit), 100 * launch->busy[unit]);
    buffer_printf(text, "\n");
}

static void publish(const sm86emu_launch *launch, const char *listing)
{
    if (observer)
        observer(observer_context, launch);
    if (setting(SM86EMU_REPORT) == SM86EMU_REPORT_NONE)
        return;
    struct buffer text = {0};
    if (launch->counted.launches || launch->problem) {
        buffer_printf(&text,
                      ": grid %u x %u x %u, block %u x %u x %u, %u registers, %u shared bytes, %u "
                      "blocks an SM\n",
                      launch->grid[0], launch->grid[1], launch->grid[2], launch->block[0],
                      launch->block[1], launch->block[2], launch->registers, launch->shared_bytes,
                      launch->resident_blocks);
        describe_counts(&text, launch);
    } else {
        buffer_printf(&text, "\n");
    }
    describe_time(&text, launch);
    if (text.data)
        fprintf(stderr, "sm86emu: %s%s%s", launch->name, text.data, listing ? listing : "");
    buffer_free(&text);
}

const char *sm86emu_unit_name(int unit)
{
    static const char *const names[SM86EMU_UNIT_COUNT] = {"issue", "FMA", "ALU", "tensor",
                                                          "XU",    "L1",  "L2",  "DRAM"};
    return unit >= 0 && unit < SM86EMU_UNIT_COUNT ? names[unit] : NULL;
}

/* All that a sample depends on. Of a pointer, that is its place in a line. */
static struct buffer key_of(const struct launch *launch)
{
    const struct kernel_source *source = launch->kernel->source;
    const struct cubin_kernel *header = source->header;
    const uint64_t sizes[] = {setting(SM86EMU_CARD), header->registers, header->shared_bytes,
                              launch->dynamic_shared_bytes, header->parameter_bytes};
    struct buffer key = {0};
    buffer_append(&key, sizes, sizeof sizes);
    buffer_append(&key, launch->grid, sizeof launch->grid);
    buffer_append(&key, launch->block, sizeof launch->block);
    for (uint32_t at = 0; at < header->parameter_bytes; at += sizeof(uint64_t)) {
        uint64_t word = 0, left = header->parameter_bytes - at;
        memcpy(&word, launch->parameters + at, left < sizeof word ? left : sizeof word);
        if (address_space_find(&emu.machine.memory, word))
            word = FIRST_SLOT_ADDRESS + word % LINE_BYTES;
        buffer_append(&key, &word, sizeof word);
    }
    buffer_append(&key, source->code, header->code_bytes);
    return key;
}

static const sm86emu_launch *recall(const struct buffer *key)
{
    for (size_t i = 0; i < REMEMBERED && i < memo_count; i++)
        if (memos[i].key.size == key->size && memcmp(memos[i].key.data, key->data, key->size) == 0)
            return &memos[i].launch;
    return NULL;
}

/* Takes the key. */
static void remember(struct buffer *key, const sm86emu_launch *launch)
{
    struct remembered *memo = &memos[memo_count++ % REMEMBERED];
    buffer_free(&memo->key);
    *memo = (struct remembered){*key, *launch};
    *key = (struct buffer){0};
}

static CUresult model_or_recall(const struct launch *launch, struct model_result *result,
                                struct buffer *listing, struct fault *fault)
{
    if (setting(SM86EMU_RUN) != SM86EMU_RUN_SAMPLE)
        return model_launch(&emu.machine, launch, result, listing, fault);
    struct buffer key = key_of(launch);
    const sm86emu_launch *known = key.out_of_memory ? NULL : recall(&key);
    CUresult code =
        known ? CUDA_SUCCESS : model_launch(&emu.machine, launch, result, listing, fault);
    if (known) {
        *result = (struct model_result){*known};
        result->launch.name = launch->kernel->source->header->name;
    } else if (code == CUDA_SUCCESS && !result->depends_on_data && !key.out_of_memory) {
        remember(&key, &result->launch);
    }
    buffer_free(&key);
    return code;
}

/* Leaves the launch's own counts in `counted`. */
static CUresult run_and_count(const struct launch *launch, sm86emu_counters *counted,
                              struct fault *fault)
{
    sm86emu_counters before = emu.machine.counters;
    emu.machine.counters = (sm86emu_counters){0};
    CUresult code = machine_run(&emu.machine, launch, fault);
    *counted = emu.machine.counters;
    counters_add(&emu.machine.counters, &before);
    return code;
}

CUresult observe_launch(const struct launch *launch, struct fault *fault)
{
    bool runs = setting(SM86EMU_RUN) == SM86EMU_RUN_ALL;
    if (runs && !is_observed())
        return machine_run(&emu.machine, launch, fault);
    struct model_result result;
    struct buffer listing = {0};
    struct fault problem;
    bool lists = setting(SM86EMU_REPORT) >= SM86EMU_REPORT_INSTRUCTIONS;
    CUresult code = model_or_recall(launch, &result, lists ? &listing : NULL, &problem);
    if (code != CUDA_SUCCESS) {
        *fault = problem;
        result.launch.problem = problem.message;
    }
    if (runs)
        code = run_and_count(launch, &result.launch.counted, fault);
    else
        counters_add(&emu.machine.counters, &result.launch.counted);
    if (code == CUDA_SUCCESS)
        publish(&result.launch, listing.data);
    buffer_free(&listing);
    model_result_free(&result);
    return code;
}

bool observe_transfer(const char *name, uint64_t bytes, int dram_passes)
{
    if (is_observed()) {
        sm86emu_launch transfer = model_transfer(&emu.machine, name, bytes * dram_passes);
        publish(&transfer, NULL);
    }
    return setting(SM86EMU_RUN) == SM86EMU_RUN_ALL || bytes <= LARGEST_SMALL_TRANSFER;
}
