/* The cards that the emulator can pose as and model, and what fits in one of their SMs. */
#ifndef EMU_MODEL_CARD_H
#define EMU_MODEL_CARD_H

#include "emu/machine/machine.h"

/* Every SM86 has the same SM. */
enum {
    SM_PARTITIONS = 4,
    SM_WARPS = 48,
    TENSOR_RATE = 128, /* a partition's 16-bit multiply-adds in a cycle */
    SM_BLOCKS = 16,
    SM_REGISTERS = 65536,
    SM_CACHE_BYTES = 128 * 1024, /* L1 and shared memory together */
    SM_SHARED_BYTES = 100 * 1024,
    BLOCK_RESERVED_SHARED_BYTES = 1024,
    SECTOR_BYTES = 32,
    LINE_SECTORS = 4,
    LINE_BYTES = LINE_SECTORS * SECTOR_BYTES
};

/* All of this is from the makers' sheets. */
struct card {
    const char *name;
    int multiprocessors;
    int clock_khz; /* the rated boost */
    int memory_clock_khz;
    int bus_bits;
    int l2_bytes;
    int memory_gibibytes;
    bool halves_f32_sums; /* GeForce tensor cores run at half rate with FP32 sums */
};

/* An unknown value gives the RTX 3090. */
const struct card *card_of(const struct machine *machine);

sm86emu_card card_ratings(const struct card *card);

/* What the whole card can sustain, in bytes a cycle. */
double card_dram_rate(const struct card *card);
double card_l2_rate(const struct card *card);

int warps_that_registers_allow(const struct cubin_kernel *header);

/* How many such blocks an SM holds at once, and the L1 cache that they leave. */
int resident_blocks(const struct cubin_kernel *header, int64_t threads, int64_t dynamic_bytes);
int l1_bytes_beside(const struct cubin_kernel *header, int blocks, int64_t dynamic_bytes);

#endif
