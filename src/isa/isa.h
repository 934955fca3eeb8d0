/* SM86 instructions as structs, as 128-bit words and as text. */
#ifndef ISA_ISA_H
#define ISA_ISA_H

#include "base/error.h"
#include "isa/modifiers.h"
#include "isa/opcodes.h"

enum {
    ISA_INSTRUCTION_BYTES = 16,
    ISA_RZ = 255, /* these three read as zero or true, and drop what is written */
    ISA_URZ = 63,
    ISA_PT = 7,
    ISA_CONVERGENCE_BARRIERS = 16,
    ISA_SCOREBOARD_BARRIERS = 6,
    ISA_NO_BARRIER = 7,
    ISA_LONGEST_STALL = 15,
    ISA_LONGEST_STALL_WITHOUT_YIELD = 11
};

enum isa_special_register {
    ISA_SR_LANE = 0x00,
    ISA_SR_VIRTUAL_ID = 0x03,
    ISA_SR_THREAD_X = 0x21,
    ISA_SR_THREAD_Y = 0x22,
    ISA_SR_THREAD_Z = 0x23,
    ISA_SR_BLOCK_X = 0x25,
    ISA_SR_BLOCK_Y = 0x26,
    ISA_SR_BLOCK_Z = 0x27,
    ISA_SR_STACK_LIMIT = 0x37,
    ISA_SR_LANES_EQ = 0x38,
    ISA_SR_LANES_LT = 0x39,
    ISA_SR_LANES_LE = 0x3a,
    ISA_SR_LANES_GT = 0x3b,
    ISA_SR_LANES_GE = 0x3c,
    ISA_SR_VIRTUAL_SM = 0x43,
    ISA_SR_CLOCK_LOW = 0x50,
    ISA_SR_CLOCK_HIGH = 0x51,
    ISA_SR_TIMER_LOW = 0x52,
    ISA_SR_TIMER_HIGH = 0x53,
    ISA_SR_ZERO = 0xff
};

enum isa_kind {
    /* Left out. Where that is allowed, encoding fills in what has no effect: RZ or PT for a result,
     * !PT for a carry or LOP3's pp, PT for other predicates. Decoding spells all of those out. */
    ISA_KIND_NONE,
    ISA_KIND_REGISTER,
    ISA_KIND_UNIFORM,
    ISA_KIND_PREDICATE,
    ISA_KIND_UNIFORM_PREDICATE,
    ISA_KIND_CONVERGENCE_BARRIER,
    ISA_KIND_SPECIAL,   /* `index` is an enum isa_special_register */
    ISA_KIND_IMMEDIATE, /* `value` holds the bits, with no sign extension */
    ISA_KIND_CONSTANT,  /* c[bank][value + register index + uniform] */
    ISA_KIND_ADDRESS,   /* [(register index << shift) + uniform + value] */
    ISA_KIND_TARGET     /* `value` is in bytes from the next instruction */
};

/* The part of a register that is read. */
enum isa_select {
    ISA_SELECT_WHOLE, /* for a narrow source, its lowest part */
    ISA_SELECT_H0_H0, /* the low half, in both lanes */
    ISA_SELECT_H1_H1,
    ISA_SELECT_F32, /* one fp32 value, in both lanes */
    ISA_SELECT_H0_NEGATED_H1,
    ISA_SELECT_H1,
    ISA_SELECT_B1,
    ISA_SELECT_B2,
    ISA_SELECT_B3
};

struct isa_operand {
    uint8_t kind;  /* enum isa_kind */
    uint8_t index; /* the first register; RZ in a constant or an address that has none */
    /* 32-bit words: of a register group, of a constant, or of an address's base register. Decoding
     * always sets it. Encoding takes zero as "what the instruction needs". */
    uint8_t count;
    uint8_t select; /* enum isa_select */
    bool negate;    /* -x, !p or ~x */
    bool absolute;  /* applied before `negate` */
    bool has_uniform;
    uint8_t uniform;
    uint8_t uniform_count; /* set by decoding: 2 in a global or generic address, else 1 */
    uint8_t shift;         /* 0, 2, 3 or 4; shared memory only */
    uint8_t bank;
    int64_t value;
};

/* The scheduling fields. Zero is a barrier's number: "none" is ISA_NO_BARRIER. */
struct isa_control {
    uint8_t stall;
    bool yield; /* true lets another warp go next; a stall of 0 or above 11 needs it */
    uint8_t write_barrier;
    uint8_t read_barrier;
    uint8_t wait_mask;
    uint8_t reuse; /* 1, 2, 4 for a, b, c; see isa_reuse_bit. Never together with `yield` */
};

enum isa_slot {
    ISA_SLOT_D,
    ISA_SLOT_PU,
    ISA_SLOT_PV,
    ISA_SLOT_A, /* the first that is read */
    ISA_SLOT_B,
    ISA_SLOT_C,
    ISA_SLOT_PP,
    ISA_SLOT_PQ,
    ISA_SLOT_PR,
    ISA_SLOT_DESCRIPTOR,
    ISA_SLOT_GUARD,
    ISA_SLOT_COUNT
};

/* opcodes.h says what each operand means to each opcode. */
struct isa_instruction {
    enum isa_opcode opcode;
    struct isa_control control;
    struct isa_modifiers modifiers;
    union {
        struct {
            struct isa_operand d, pu, pv;
            struct isa_operand a, b, c;
            struct isa_operand pp, pq, pr;
            struct isa_operand descriptor; /* the uniform pair that a global access names */
            struct isa_operand guard;
        };
        struct isa_operand operands[ISA_SLOT_COUNT];
    };
};

static inline struct isa_operand isa_register(int index)
{
    return (struct isa_operand){.kind = ISA_KIND_REGISTER, .index = index};
}

static inline struct isa_operand isa_uniform(int index)
{
    return (struct isa_operand){.kind = ISA_KIND_UNIFORM, .index = index};
}

static inline struct isa_operand isa_predicate(int index, bool negate)
{
    return (struct isa_operand){.kind = ISA_KIND_PREDICATE, .index = index, .negate = negate};
}

static inline struct isa_operand isa_convergence_barrier(int index)
{
    return (struct isa_operand){.kind = ISA_KIND_CONVERGENCE_BARRIER, .index = index};
}

static inline struct isa_operand isa_special(enum isa_special_register which)
{
    return (struct isa_operand){.kind = ISA_KIND_SPECIAL, .index = which};
}

static inline struct isa_operand isa_immediate(uint32_t bits)
{
    return (struct isa_operand){.kind = ISA_KIND_IMMEDIATE, .value = bits};
}

static inline struct isa_operand isa_constant(int bank, int64_t offset)
{
    return (struct isa_operand){
        .kind = ISA_KIND_CONSTANT, .index = ISA_RZ, .bank = bank, .value = offset};
}

/* The base is a pair in global and generic memory, and one register elsewhere. */
static inline struct isa_operand isa_address(int base, int64_t offset)
{
    return (struct isa_operand){.kind = ISA_KIND_ADDRESS, .index = base, .value = offset};
}

static inline struct isa_operand isa_target(int64_t bytes_from_next)
{
    return (struct isa_operand){.kind = ISA_KIND_TARGET, .value = bytes_from_next};
}

/* An instruction as it lies in memory, on a little-endian host. */
struct isa_word {
    uint64_t low, high;
};

/* Running totals over the instructions encoded. */
struct isa_tally {
    uint64_t fields;
    uint64_t bits;
    uint32_t highest_exclusive_bit;
};

/* Fails with SM86T_ERROR_INVALID if no form takes these operands and modifiers, a value
 * overflows its field, a register group is misaligned, or the control codes are illegal. `tally`
 * may be NULL. */
sm86t_status isa_encode(const struct isa_instruction *instruction, struct isa_word *out,
                        struct isa_tally *tally);

/* Fails, likewise, unless every bit is accounted for: encoding the result gives the word back. */
sm86t_status isa_decode(struct isa_word word, struct isa_instruction *out);

enum {
    ISA_TEXT_BYTES = 192,
    ISA_FORMAT_CONTROL = 1 /* starts the text with the control codes */
};

/* Writes what nvdisasm prints for the instruction at `address`, without the semicolon, and
 * returns `text`. One that cannot be encoded is shown by name only. */
const char *isa_format(const struct isa_instruction *instruction, uint64_t address, unsigned flags,
                       char text[ISA_TEXT_BYTES]);

/* Likewise, the control codes and the bits of a word that does not decode. */
const char *isa_format_unknown(struct isa_word word, char text[ISA_TEXT_BYTES]);

const char *isa_opcode_name(enum isa_opcode opcode);
enum isa_class isa_opcode_class(enum isa_opcode opcode);

static inline enum isa_class isa_class_of(const struct isa_instruction *instruction)
{
    return isa_opcode_class(instruction->opcode);
}

static inline bool isa_has_variable_latency(enum isa_class class)
{
    return class >= ISA_CLASS_XU;
}

/* The bit of `control.reuse` that keeps this source in the operand cache, or zero if none can. */
unsigned isa_reuse_bit(const struct isa_instruction *instruction, enum isa_slot slot);

/* Consecutive registers of one file that an instruction reads or writes. */
struct isa_access {
    uint8_t kind; /* ISA_KIND_REGISTER to ISA_KIND_CONVERGENCE_BARRIER */
    uint8_t first;
    uint8_t count;
    uint8_t slot; /* enum isa_slot */
    bool written;
};

enum {
    ISA_MOST_ACCESSES = 16
};

/* Lists them all, the guard and the descriptor too, but not RZ, URZ or PT. A `count` of zero in an
 * operand is taken as one. Returns how many there are. */
int isa_list_accesses(const struct isa_instruction *instruction,
                      struct isa_access accesses[ISA_MOST_ACCESSES]);

#endif
