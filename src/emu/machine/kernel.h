/* A kernel as the machine runs it: each instruction predecoded into an op. */
#ifndef EMU_MACHINE_KERNEL_H
#define EMU_MACHINE_KERNEL_H

#include "emu/machine/machine.h"
#include "isa/isa.h"

#define ALL_LANES UINT32_MAX

/* A register of all 32 lanes. Immediates, constants and uniform registers are rows too, with one
 * value in every lane, so that a handler need not care which kind of operand it has. */
union row {
    _Alignas(64) uint32_t u[WARP_LANES];
    int32_t i[WARP_LANES];
    float f[WARP_LANES];
    int16_t halves[2 * WARP_LANES];
};

/* The rows of a warp's register file. */
enum {
    WIDEST_OPERAND = 4,
    ROW_ZEROS = 0,
    ROW_DISCARD = ROW_ZEROS + WIDEST_OPERAND,
    ROW_CONVERGENCE = ROW_DISCARD + WIDEST_OPERAND,
    ROW_UNIFORMS = ROW_CONVERGENCE + ISA_CONVERGENCE_BARRIERS,
    ROW_REGISTERS = ROW_UNIFORMS + ISA_URZ + 1
};

/* A warp's predicates, each a mask of lanes. */
enum {
    PREDICATE_UNIFORMS = ISA_PT + 1,
    PREDICATE_DISCARD = 2 * PREDICATE_UNIFORMS,
    PREDICATE_COUNT
};

enum {
    SOURCES = 3,
    BLOCK_BARRIERS = 16,
    WORD_BYTES = 4
};

/* A bit for each register. The other files share the top bits, so an overlap is only a suspicion.
 */
struct register_filter {
    _Alignas(32) uint64_t words[4];
};

/* Where a variable-latency instruction waits its turn. */
enum queue {
    QUEUE_GLOBAL = 1,
    QUEUE_SHARED = 2,
    QUEUE_XU = 4,
    QUEUE_FP64 = 8,
    QUEUE_OTHER = 16, /* special registers, constants by index, and the like */
    QUEUES_IN_ORDER = QUEUE_SHARED | QUEUE_XU | QUEUE_FP64
};

struct warp;
struct op;

/* Computes every lane of `d`; the caller keeps only those that run. A wide operand is a run of
 * rows. `d` may be one of the sources. */
typedef void handler(struct warp *warp, const struct op *op, union row *d, const union row *a,
                     const union row *b, const union row *c);

struct predicate_source {
    uint8_t index;
    int8_t flip; /* 0 or -1 */
};

/* How a source is changed before use: selected, then masked, then flipped. */
struct adjustment {
    uint32_t keep, flip; /* of its last row */
    uint32_t low_flip;   /* of the first, if it has two */
    uint8_t select;      /* enum isa_select */
    uint8_t rows;
};

/* What an address adds to its base register. */
struct displacement {
    int32_t offset;
    uint8_t uniform_row;
    bool uniform_is_pair;
    bool base_is_pair;
    uint8_t shift;
};

struct op {
    /* What every issue reads comes first. */
    struct register_filter touched, written;
    handler *run;
    uint32_t sources[SOURCES]; /* rows */
    uint8_t is_constant[SOURCES];
    uint8_t adjusted; /* a bit for each source */
    uint16_t result;
    uint8_t merged_rows; /* how many rows of the result belong to single lanes */
    uint8_t pipe;
    uint8_t wait_mask;
    uint8_t queue; /* zero if its latency is fixed */
    struct predicate_source guard;

    struct predicate_source pp, pq, pr;
    uint8_t pu, pv;
    uint8_t write_barrier_mask, read_barrier_mask;
    bool writes;          /* any register at all */
    uint8_t negations;    /* integer sources that were inverted, and each need one more added */
    uint8_t bytes;        /* that a lane loads or stores */
    uint8_t unused_words; /* a mask of those it loads that nothing reads */
    uint8_t descriptor_row;
    bool checks_descriptor;
    bool is_local, is_generic;
    struct displacement displacements[2]; /* of a and b */
    struct register_filter held;          /* sources that it may read after it issues */
    struct isa_modifiers modifiers;
    struct adjustment adjustments[SOURCES];
    const struct op *target;
    const struct isa_instruction *instruction;
};

struct access_list {
    int count;
    struct isa_access items[ISA_MOST_ACCESSES];
};

/* A pair of rows that holds an immediate, or a constant that each launch fills in. */
struct constant {
    bool from_bank;
    uint8_t bank;
    uint8_t words;
    uint64_t value; /* or the offset */
};

struct kernel {
    const struct kernel_source *source;
    const struct unit_set *units;
    struct fault flaw; /* what the checks at load found, if its code is not zero */
    size_t count;
    struct isa_instruction *instructions;
    struct access_list *accesses;
    struct op *ops; /* and one more, which catches a warp that runs off the end */
    struct constant *constants;
    size_t constant_count, constant_capacity;
    union row *constant_rows;
    uint8_t *bank0;
    uint32_t bank0_bytes;
    uint32_t register_rows, uniform_rows, convergence_rows; /* that the code names */
    uint32_t cell_shift; /* log2 of its narrowest store to shared memory */
    bool uses_stack, makes_calls;
    bool polls_shared; /* for compare-and-swap or an mbarrier, so reads meet atomics by design */
    bool block_order_matters; /* its atomics would give other bits in another order */
    uint64_t block_cost;      /* instructions, when it last ran */
};

/* False if memory ran out. */
bool kernel_predecode(struct kernel *kernel);

/* The checks stop at the first flaw, unless something listens for them all. */
static inline bool kernel_wants_flaws(const struct kernel *kernel)
{
    return kernel->flaw.code == CUDA_SUCCESS || kernel->source->on_flaw;
}

/* Sets the kernel's flaw, if it wants one. */
void kernel_flag(struct kernel *kernel, size_t index, CUresult code, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* False if memory ran out. */
bool kernel_check_stalls(struct kernel *kernel);

void kernel_check_reuse(struct kernel *kernel);

/* The index that an instruction's relative target names, which may be out of range. */
static inline int64_t kernel_target(size_t index, const struct isa_operand *target)
{
    return (int64_t)index + 1 + target->value / ISA_INSTRUCTION_BYTES;
}

/* The bytes of a constant bank. */
struct region kernel_bank(const struct kernel *kernel, unsigned bank);

/* Text for messages: an instruction with its address, and a register. */
struct phrase {
    char text[ISA_TEXT_BYTES + 32];
};

struct phrase kernel_quote(const struct kernel *kernel, size_t index);
struct phrase register_name(int kind, int index);

static inline bool filters_overlap(const struct register_filter *a, const struct register_filter *b)
{
    return ((a->words[0] & b->words[0]) | (a->words[1] & b->words[1]) |
            (a->words[2] & b->words[2]) | (a->words[3] & b->words[3])) != 0;
}

static inline void filter_add(struct register_filter *sum, const struct register_filter *more)
{
    for (size_t i = 0; i < COUNT_OF(sum->words); i++)
        sum->words[i] |= more->words[i];
}

/* Whether a variable-latency instruction may read this after it issues, unlike a predicate or
 * a uniform register. */
static inline bool access_is_held(const struct isa_access *access)
{
    return !access->written && access->kind == ISA_KIND_REGISTER;
}

/* The first register that both name, or -1. */
static inline int accesses_overlap(const struct isa_access *a, const struct isa_access *b)
{
    int first = a->first > b->first ? a->first : b->first;
    bool overlap = a->kind == b->kind && first < a->first + a->count && first < b->first + b->count;
    return overlap ? first : -1;
}

#endif
