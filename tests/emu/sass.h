/* Small kernels written as machine code, for tests of the emulator that need no toolkit.
 *
 * Each takes one pointer. Its lines run after a preamble, and an EXIT follows them. A line stalls
 * for 15 cycles and waits on every scoreboard barrier but 0, unless it says otherwise. */
#ifndef EMU_SASS_H
#define EMU_SASS_H

#include "base/buffer.h"
#include "emu/driver_api.h"
#include "isa/isa.h"
#include "support/test.h"

/* What the preamble sets. Lines may use the registers from SASS_FREE up. */
enum {
    SASS_THREAD = 0,  /* its index in the block */
    SASS_POINTER = 2, /* a pair: the data, plus 4 bytes for each thread */
    SASS_OFFSET = 4,  /* those 4 bytes for each thread */
    SASS_BLOCK = 5,
    SASS_FREE = 8,
    SASS_DESCRIPTOR = 4, /* a uniform pair */
    SASS_PREAMBLE_LINES = 6
};

enum {
    SASS_COPIES = 0, /* scoreboard barriers */
    SASS_WRITTEN = 1,
    SASS_READ = 2,
    SASS_DATA_WORDS = 1024
};

struct sass_line {
    struct isa_instruction instruction;
    uint8_t stall; /* if not zero */
    bool stays;    /* it does not yield */
    uint8_t reuse;
    uint8_t ignores;       /* a mask of the barriers that it does not wait on */
    uint8_t write_barrier; /* in place of SASS_WRITTEN, if not zero */
    struct isa_word flip;  /* bits to spoil */
};

/* Zeros ask for one block of one warp, 64 registers, and one barrier. */
struct sass_kernel {
    const struct sass_line *lines;
    size_t count;
    uint32_t blocks, threads, registers, shared_bytes;
    bool without_barriers;
};

/* clang-format off */
#define SASS(opcode, ...) .instruction = {ISA_##opcode, __VA_ARGS__}
#define SASS_KERNEL(array, ...) (&(struct sass_kernel){(array), COUNT_OF(array), __VA_ARGS__})
#define R(index) isa_register(index)
#define UR(index) isa_uniform(index)
#define P(index) isa_predicate(index, false)
#define NOT_P(index) isa_predicate(index, true)
#define IMM(bits) isa_immediate(bits)
#define LINES_ON(count) isa_target((int64_t)((count) - 1) * ISA_INSTRUCTION_BYTES)
#define GLOBAL(offset) .a = isa_address(SASS_POINTER, offset), .descriptor = UR(SASS_DESCRIPTOR)
#define SHARED(offset) .a = isa_address(SASS_OFFSET, offset)
#define SASS_BAR(id) SASS(BAR, .modifiers.mode = ISA_MODE_BARRIER_SYNC, .a = IMM(id))
#define SASS_IF_THREAD(how, value) \
    SASS(ISETP, .modifiers.compare = ISA_COMPARE_##how, .pu = P(0), .a = R(SASS_THREAD), .b = IMM(value))
/* clang-format on */

/* cmocka fixtures: a primary context that is current, with faults kept off stderr. */
int sass_set_up(void **state);
int sass_tear_down(void **state);

#define assert_driver(call) assert_int_equal((call), CUDA_SUCCESS)

/* The cubin, whose kernel is named "probe". */
struct buffer sass_assemble(const struct sass_kernel *kernel);
CUfunction sass_load(const struct sass_kernel *kernel, CUmodule *module);

/* Gives what the synchronisation did. `data` goes to the device and comes back; it may be NULL. */
CUresult sass_run(const struct sass_kernel *kernel, uint32_t data[SASS_DATA_WORDS]);

#define assert_runs(kernel) sass_expect((kernel), CUDA_SUCCESS, "", 0, __FILE__, __LINE__)

/* The message must name the kernel, the address of line `index`, and these words. */
#define assert_faults(kernel, code, words, index)                                                  \
    sass_expect((kernel), (code), (words), (index), __FILE__, __LINE__)

void sass_expect(const struct sass_kernel *kernel, CUresult code, const char *words, size_t index,
                 const char *file, int line);

#endif
