/* What libsm86emu.so offers beyond the CUDA Driver API: counters, the cycle model, settings and the
 * last fault.
 *
 * Unlike the other headers, this one is not frozen. Every call is safe from any thread, before or
 * after cuInit, and concerns the whole process. */
#ifndef SM86TRAIN_EMU_H
#define SM86TRAIN_EMU_H

#include <sm86train/status.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SM86EMU_PIPE_ALU,
    SM86EMU_PIPE_FMA, /* fp32 arithmetic and integer multiplies */
    SM86EMU_PIPE_HALF,
    SM86EMU_PIPE_FP64,
    SM86EMU_PIPE_TENSOR,
    SM86EMU_PIPE_XU, /* transcendentals, conversions and special registers */
    SM86EMU_PIPE_GLOBAL,
    SM86EMU_PIPE_SHARED, /* shared memory and shuffles */
    SM86EMU_PIPE_UNIFORM,
    SM86EMU_PIPE_CONTROL,
    SM86EMU_PIPE_COUNT
};

/* Exact counts of the work that has run. Work runs late, so synchronise before reading them. */
typedef struct sm86emu_counters {
    uint64_t launches;
    uint64_t blocks;
    uint64_t instructions; /* one for each time that a warp issues */
    uint64_t instructions_by_pipe[SM86EMU_PIPE_COUNT];
    uint64_t thread_instructions; /* the active lanes of each, whatever their guard says */
    uint64_t hmmas;
    uint64_t global_load_bytes;   /* that the lanes asked for, async copies included */
    uint64_t global_load_sectors; /* the distinct 32-byte sectors of each instruction */
    uint64_t global_store_bytes;  /* atomics count as stores */
    uint64_t global_store_sectors;
    uint64_t shared_passes;  /* through the 32 banks */
    uint64_t bank_conflicts; /* the passes that a better layout would not need */
    uint64_t graph_launches; /* their kernels are among the launches */
    uint64_t driver_calls;
    uint64_t allocations; /* of device or pinned memory */
    uint64_t releases;    /* of the same */
    uint64_t waits;       /* calls that wait for a stream, an event or the context */
} sm86emu_counters;

/* The totals of all the launches that have run since the last reset. */
SM86T_API void sm86emu_read_counters(sm86emu_counters *out);

/* Sets every counter to zero. */
SM86T_API void sm86emu_reset_counters(void);

enum {
    SM86EMU_ORDER_FORWARD,
    SM86EMU_ORDER_REVERSE,
    SM86EMU_ORDER_SCATTERED /* any value from here up is a different scattering */
};

/* Each value of the next three is also a word in the environment: the end of its name, in lower
 * case. */
enum {
    SM86EMU_CARD_RTX3090,
    SM86EMU_CARD_RTX3060,
    SM86EMU_CARD_A6000,
    SM86EMU_CARD_COUNT
};

/* But for RUN_ALL, kernels are only followed as far as their branches and addresses need. They
 * write nothing and are not checked, and fills and copies of over 1 MiB in the device are not made.
 */
enum {
    SM86EMU_RUN_ALL,
    SM86EMU_RUN_COUNT, /* every block is followed, so the counts are exact */
    SM86EMU_RUN_SAMPLE /* a few are, and their counts are scaled; any grid takes about a second */
};

enum {
    SM86EMU_REPORT_NONE,
    SM86EMU_REPORT_LAUNCHES,    /* each launch's counts and modelled time */
    SM86EMU_REPORT_INSTRUCTIONS /* and its code, with what each instruction waited for */
};

/* Each starts from the environment variable of the same name, if that holds a number or a word. */
enum sm86emu_setting {
    SM86EMU_BLOCK_ORDER,       /* an SM86EMU_ORDER_*; all but FORWARD reverse the warps too */
    SM86EMU_THREADS,           /* 0, the default, is one for each core */
    SM86EMU_INSTRUCTION_LIMIT, /* a block that issues more has timed out; 2^28 by default */
    SM86EMU_MEMORY_BYTES,      /* of the device; 0, the default, is the card's */
    SM86EMU_ALLOW_EARLY_EXIT,  /* 1 lets barriers and shuffles do without threads that exited */
    SM86EMU_QUIET,             /* 1 keeps faults off stderr */
    SM86EMU_PORTABLE,          /* 1 makes modules loaded from now on do without AVX2 */
    SM86EMU_CAPABILITY,        /* 10 * major + minor of the card that it poses as; 86 by default */
    SM86EMU_DEVICES,           /* how many cards, up to 8, which share their memory; 1 by default */
    SM86EMU_DRIVER_VERSION,    /* 1000 * major + 10 * minor; 13000 by default */
    SM86EMU_DRIVER_ERROR,      /* every call gives this CUresult, as the stub driver gives 34 */
    SM86EMU_REFUSE_CUBINS,     /* 1 refuses every cubin as an invalid image, but still takes PTX */
    SM86EMU_CARD,              /* an SM86EMU_CARD_*, which it poses as and models */
    SM86EMU_RUN,               /* an SM86EMU_RUN_* */
    SM86EMU_REPORT,            /* an SM86EMU_REPORT_*, which is printed on stderr */
    SM86EMU_ALLOW_UNWRITTEN,   /* 1 lets unwritten shared memory be read, as all ones */
    SM86EMU_SETTING_COUNT
};

/* Returns the value that it replaces, or 0 for an unknown setting. Work that is queued already
 * runs with the new value. */
SM86T_API uint64_t sm86emu_set(enum sm86emu_setting setting, uint64_t value);

/* The word for a setting's value, such as "rtx3090"; NULL if it has none. */
SM86T_API const char *sm86emu_setting_word(enum sm86emu_setting setting, uint64_t value);

/* The card that SM86EMU_CARD names, as it is rated. */
typedef struct sm86emu_card {
    double f32_flops;  /* a second */
    double bf16_flops; /* on the tensor cores, with FP32 sums */
    double dram_bytes; /* a second */
    uint64_t memory_bytes;
    uint64_t allocated_bytes; /* now; SM86EMU_MEMORY_BYTES may let it be more than the card has */
} sm86emu_card;

/* Fills `out` for the card that is named now. */
SM86T_API void sm86emu_describe_card(sm86emu_card *out);

/* What may hold a launch back. */
enum {
    SM86EMU_UNIT_ISSUE,
    SM86EMU_UNIT_FMA,
    SM86EMU_UNIT_ALU,
    SM86EMU_UNIT_TENSOR,
    SM86EMU_UNIT_XU,
    SM86EMU_UNIT_L1, /* with shared memory */
    SM86EMU_UNIT_L2,
    SM86EMU_UNIT_DRAM,
    SM86EMU_UNIT_COUNT
};

/* NULL for an unknown unit. */
SM86T_API const char *sm86emu_unit_name(int unit);

/* The shortest loop that holds most of a launch's HMMAs, or if it has none, of its instructions. */
typedef struct sm86emu_loop {
    uint32_t start, end; /* addresses in the code; both are 0 if there is no such loop */
    uint64_t instructions;
    uint64_t hmmas;
    uint64_t shared_bytes; /* that the lanes loaded or stored; an async copy counts in both */
    uint64_t global_bytes;
} sm86emu_loop;

/* The different 32-byte sectors that a launch touched in one allocation. */
typedef struct sm86emu_footprint {
    uint64_t address, bytes;
    uint64_t loaded_sectors, stored_sectors;
} sm86emu_footprint;

/* A launch; or a "fill" or a "copy" in the device, which has only a name and modelled figures. */
typedef struct sm86emu_launch {
    const char *name;
    uint32_t grid[3], block[3];
    uint32_t registers, shared_bytes, stack_bytes;
    uint32_t resident_blocks; /* in one SM */

    /* Counted. */
    uint32_t is_exact; /* otherwise the counts are scaled from a sample, and have no footprints */
    uint32_t footprint_count;
    const sm86emu_footprint *footprints;
    sm86emu_counters counted;
    uint64_t stack_accesses; /* which is how spills show */
    sm86emu_loop main_loop;

    /* Modelled, from an empty L2. */
    const char *problem;  /* why it could not be, or NULL */
    double cycles;        /* the launch's own cost included */
    double launch_cycles; /* that cost */
    double seconds;
    double l2_bytes, dram_bytes;
    double
        busy[SM86EMU_UNIT_COUNT]; /* the share of the cycles that each works, in the busiest SM */
} sm86emu_launch;

/* It must not call the driver or this header's functions, but for the two that give names. What
 * `launch` points to lasts until it returns. */
typedef void sm86emu_observer(void *context, const sm86emu_launch *launch);

/* Has each launch that runs from now on counted, modelled and passed to `observer`. NULL stops it.
 */
SM86T_API void sm86emu_observe(sm86emu_observer *observer, void *context);

/* `text` lasts until it returns. */
typedef void sm86emu_reader(void *context, const char *text, uint64_t hazards);

/* Loads a cubin file, and gives `reader` its code as text: with control codes, and under each
 * instruction the hazards that the checks at load found. It gives a CUresult. */
SM86T_API int sm86emu_disassemble(const char *path, sm86emu_reader *reader, void *context);

/* The last fault or refusal, as printed on stderr, or "". The text is the calling thread's, and
 * lasts until its next call of this function. */
SM86T_API const char *sm86emu_last_message(void);

/* Forgets that message and every context's sticky error, which no real driver can do, so that a
 * test can go on after a fault that it expected. */
SM86T_API void sm86emu_clear_fault(void);

/* Makes one Driver API call fail with this CUresult: the `number`th from now, counting from 1, of
 * those whose name starts with `name`, or of all if that is NULL. A kernel's error sticks, as it
 * would. A number of 0 calls it off. */
SM86T_API void sm86emu_fail_call(const char *name, uint64_t number, int result);

/* Copies between the host and device memory, from inside a task. It gives a CUresult. */
typedef int sm86emu_move(void *host, uint64_t address, uint64_t bytes, int to_device);

/* It gives a CUresult, and a failure sticks. It must not call the driver. */
typedef int sm86emu_task(const void *data, sm86emu_move *move);

/* Queues host code as though it were a kernel, with a copy of `data`: it runs late, in order, and
 * can be captured. This is how a test stands in for a CUDA library. It gives a CUresult. */
SM86T_API int sm86emu_queue_task(void *stream, sm86emu_task *task, const void *data,
                                 uint64_t bytes);

#ifdef __cplusplus
}
#endif

#endif
