/* What the driver asks of the machine: prepare a kernel, and run a grid of it. */
#ifndef EMU_MACHINE_MACHINE_H
#define EMU_MACHINE_MACHINE_H

#include "emu/cuda_types.h"
#include "emu/machine/address_space.h"
#include "isa/cubin.h"

#include <sm86train/emu.h>

enum {
    FAULT_MESSAGE_BYTES = 1024,
    WARP_LANES = 32,
    MOST_WARPS = 32 /* in a block */
};

/* Why a launch failed: the kernel, the instruction and the cause. */
struct fault {
    CUresult code;
    char message[FAULT_MESSAGE_BYTES];
};

/* What a kernel is made from, with the relocations applied. It must outlive the kernel. */
struct kernel_source {
    const struct cubin_kernel *header;
    const uint8_t *code;
    uint64_t code_address;
    struct region banks[CUBIN_CONSTANT_BANKS]; /* bank 0 comes from the launch */

    /* If it is set, it hears of every flaw that the checks find, and not only of the first. */
    void (*on_flaw)(void *context, size_t index, const char *cause);
    void *flaw_context;
};

struct kernel;

/* Decodes the code and makes the checks that need no data. A kernel that fails them is still made,
 * and fails each launch. NULL if memory ran out. */
struct kernel *kernel_create(const struct kernel_source *source, bool portable);
void kernel_free(struct kernel *kernel);

struct launch {
    struct kernel *kernel;
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t dynamic_shared_bytes;
    uint32_t stack_bytes;
    const uint8_t *parameters;
};

/* A zeroed struct is ready to use. It runs one grid at a time. */
struct machine {
    struct address_space memory;
    sm86emu_counters counters;
    uint64_t settings[SM86EMU_SETTING_COUNT];
    struct pool *pool;
    struct worker **workers;
    int worker_count;
    uint64_t worker_setting; /* the SM86EMU_THREADS that they were made for */
};

/* Fills in `fault` if it fails. Where several blocks fail, the first in order is reported. */
CUresult machine_run(struct machine *machine, const struct launch *launch, struct fault *fault);

/* For the model, which follows blocks by itself: a worker that is ready for this launch, or NULL if
 * memory ran out. */
struct worker *machine_lend_worker(struct machine *machine, const struct launch *launch);

void counters_add(sm86emu_counters *total, const sm86emu_counters *more);

#endif
