/* Where everything lies in the 128-bit word. Each bit position is named here and nowhere else. */
#ifndef ISA_FIELDS_H
#define ISA_FIELDS_H

#include "isa/isa.h"

/* A field is a run of bits, or two runs: the low bits of its value, then the high ones. */
#define BITS(first, width) ((first) | (width) << 8)
#define BIT(place) BITS(place, 1)
#define JOINED(low, high) ((low) | (high) << 16)

enum isa_field {
    FIELD_NONE,

    /* Every instruction. */
    FIELD_OPCODE = BITS(0, 9),
    FIELD_LAYOUT = BITS(9, 3),
    FIELD_GUARD = BITS(12, 3),
    FIELD_GUARD_NOT = BIT(15),
    FIELD_STALL = BITS(105, 4),
    FIELD_KEEP_WARP = BIT(109),
    FIELD_WRITE_BARRIER = BITS(110, 3),
    FIELD_READ_BARRIER = BITS(113, 3),
    FIELD_WAIT_MASK = BITS(116, 6),
    FIELD_REUSE = BITS(122, 3),

    /* Operands. The wide place can hold an immediate or a constant, and the narrow one cannot. */
    FIELD_D = BITS(16, 8),
    FIELD_A = BITS(24, 8),
    FIELD_A_NEGATE = BIT(72),
    FIELD_A_ABSOLUTE = BIT(73),
    FIELD_A_SELECT = BITS(74, 2),
    FIELD_WIDE = BITS(32, 8),
    FIELD_WIDE_NEGATE = BIT(63),
    FIELD_WIDE_ABSOLUTE = BIT(62),
    FIELD_WIDE_SELECT = BITS(60, 2),
    FIELD_NARROW = BITS(64, 8),
    FIELD_NARROW_UNIFORM = BITS(64, 6),
    FIELD_NARROW_NEGATE = BIT(75),
    FIELD_NARROW_ABSOLUTE = BIT(74),
    FIELD_NARROW_HALF_NEGATE = BIT(84),
    FIELD_NARROW_HALF_ABSOLUTE = BIT(83),
    FIELD_NARROW_HALF_SELECT = BITS(81, 2),
    FIELD_NEGATED_LANE = BIT(86),
    FIELD_WIDE_FACTOR_SELECT = JOINED(FIELD_WIDE_SELECT, FIELD_NEGATED_LANE),
    FIELD_NARROW_FACTOR_SELECT = JOINED(FIELD_NARROW_HALF_SELECT, FIELD_NEGATED_LANE),
    FIELD_IMMEDIATE = BITS(32, 32),
    FIELD_CONSTANT_OFFSET = BITS(38, 16),
    FIELD_CONSTANT_BANK = BITS(54, 5),
    FIELD_HAS_UNIFORM = BIT(91),
    FIELD_PU = BITS(81, 3),
    FIELD_PV = BITS(84, 3),
    FIELD_PP = BITS(87, 3),
    FIELD_PP_NOT = BIT(90),
    FIELD_PQ = BITS(77, 3),
    FIELD_PQ_NOT = BIT(80),
    FIELD_PR = BITS(68, 3),
    FIELD_PR_NOT = BIT(71),
    FIELD_PR_UNIFORM = BIT(67),
    FIELD_SPECIAL = BITS(72, 8),

    /* Integers and bits. */
    FIELD_MOVE_LANES = BITS(72, 4),
    FIELD_SIGNED = BIT(73),
    FIELD_EXTENDED = BIT(74),
    FIELD_HIGH = BIT(80),
    FIELD_WRAP = BIT(75),
    FIELD_INTEGER_COMPARE = BITS(76, 3),
    FIELD_COMPARE_EXTENDED = BIT(72),
    FIELD_COMBINE = BITS(74, 2),
    FIELD_TABLE = BITS(72, 8),
    FIELD_PREDICATE_TABLE = JOINED(BITS(64, 3), BITS(72, 5)),
    FIELD_SECOND_TABLE = BITS(16, 8),
    FIELD_SHIFT_TYPE = BITS(73, 2),
    FIELD_SHIFT_RIGHT = BIT(76),
    FIELD_LEA_SHIFT = BITS(75, 5),
    FIELD_LEA_SIGN_EXTEND = BIT(73),
    FIELD_PERMUTE_MODE = BITS(72, 3),
    FIELD_ACCUMULATE = BIT(75),
    FIELD_DOT_B_SIGNED = BIT(74),
    FIELD_DOT_MODE = BITS(76, 2),
    FIELD_SHIFT_AMOUNT = BIT(74),
    FIELD_BYTE = BITS(76, 2),

    /* Floating point. */
    FIELD_FTZ = BIT(80),
    FIELD_FLUSH = JOINED(BIT(76), FIELD_FTZ),
    FIELD_SATURATE = BIT(77),
    FIELD_ROUNDING = BITS(78, 2),
    FIELD_SCALE = BITS(84, 3),
    FIELD_NAN = BIT(81),
    FIELD_XOR_SIGN = BIT(82),
    FIELD_FLOAT_COMPARE = BITS(76, 4),
    FIELD_FUNCTION = BITS(74, 4),
    FIELD_FUNCTION_HALF = BIT(73),
    FIELD_HALF_WIDENS = BIT(78),
    FIELD_HALF_RELU = BIT(79),
    FIELD_HALF_BFLOAT = BIT(85),
    FIELD_HALF_COMBINE = BITS(69, 2),
    FIELD_HALF_RESULT = BIT(71),

    /* Conversions. An integer type is its size, then whether it is signed. */
    FIELD_TO_FLOAT = BITS(75, 3),
    FIELD_FROM_FLOAT = BITS(84, 3),
    FIELD_TO_INTEGER = JOINED(BITS(75, 2), BIT(72)),
    FIELD_FROM_INTEGER = JOINED(BITS(84, 2), BIT(74)),
    FIELD_ROUNDED_TYPE = JOINED(FIELD_TO_FLOAT, FIELD_FROM_FLOAT),
    FIELD_NTZ = BIT(77),
    FIELD_PACK_RELU = BIT(75),
    FIELD_PACK_BFLOAT = BIT(76),
    FIELD_PACK_FINITE = BIT(77),
    FIELD_PACK_MERGE = BIT(78),
    FIELD_PACK_ROUNDING = BITS(79, 2),
    FIELD_PACK_TYPE = JOINED(BITS(76, 3), BIT(73)),
    FIELD_PACK_SIGNED = BIT(76),
    FIELD_PACK_NTZ = BIT(74),

    /* Matrices. */
    FIELD_HMMA_SHAPE = JOINED(BIT(75), BIT(78)),
    FIELD_HMMA_SUMS = BIT(76),
    FIELD_HMMA_INPUTS = BITS(82, 2),
    FIELD_IMMA_SHAPE = JOINED(BIT(75), BITS(85, 2)),
    FIELD_IMMA_A_TYPE = JOINED(BIT(76), BIT(83)),
    FIELD_IMMA_B_TYPE = JOINED(BIT(78), BIT(84)),
    FIELD_IMMA_B_BY_COLUMN = BIT(74),
    FIELD_IMMA_SATURATE = BIT(82),
    FIELD_MATRICES = BITS(72, 2),
    FIELD_TRANSPOSE = BIT(78),

    /* Across a warp. */
    FIELD_SHUFFLE_MODE = BITS(58, 2),
    FIELD_SHUFFLE_LANE = BITS(53, 5),
    FIELD_SHUFFLE_BOUNDS = BITS(40, 13),
    FIELD_VOTE_MODE = BITS(72, 2),
    FIELD_MATCH_ANY = BIT(79),
    FIELD_MATCH_PAIR = BIT(73),
    FIELD_REDUCE_MODE = BITS(78, 3),
    FIELD_SPECIAL_PAIR = BIT(80),

    /* Memory. */
    FIELD_OFFSET = BITS(40, 24),
    FIELD_LONG_OFFSET = BITS(32, 32),
    FIELD_ADDRESS_SHIFT = BITS(78, 2),
    FIELD_LONG_ADDRESS = BIT(72),
    FIELD_BASE_IS_PAIR = BIT(90),
    FIELD_HAS_DESCRIPTOR = BIT(76),
    FIELD_OWN_POLICY = BIT(101),
    FIELD_SIZE = BITS(73, 3),
    FIELD_ORDER = BITS(77, 4),
    FIELD_EVICTION = BITS(84, 3),
    FIELD_PREFETCH = BITS(68, 2),
    FIELD_ATOMIC_TYPE = BITS(73, 4),
    FIELD_ATOMIC_MODE = BITS(87, 4),
    FIELD_REDUCTION_MODE = BITS(87, 3),
    FIELD_ATOMIC_BASE_IS_PAIR = BIT(70),
    FIELD_ATOMIC_HAS_DESCRIPTOR = BIT(71),
    FIELD_COPY_GLOBAL_OFFSET = BITS(32, 12),
    FIELD_COPY_SHARED_OFFSET = BITS(44, 20),
    FIELD_COPY_PREFETCH = BITS(71, 2),
    FIELD_COPY_THROUGH_L1 = BIT(81),
    FIELD_COPY_ZERO_FILL = BIT(82),
    FIELD_SPACE = BITS(73, 2),
    FIELD_FENCE_SCOPE = BITS(76, 3),
    FIELD_FENCE_MODE = BITS(79, 2),
    FIELD_CACHE_MODE = BITS(87, 4),

    /* Control. Targets count 4 bytes at a time. */
    FIELD_TARGET = BITS(34, 48),
    FIELD_ABSOLUTE_TARGET = BITS(34, 47),
    FIELD_NEAR_TARGET = BITS(34, 30),
    FIELD_BRANCH_MODE = BITS(32, 2),
    FIELD_BRANCH_MASK_NOT = BIT(30),
    FIELD_RETURN_ABSOLUTE = BIT(85),
    FIELD_KEEP_DEPTH = BIT(86),
    FIELD_CONVERGENCE_D = BITS(16, 4),
    FIELD_CONVERGENCE_A = BITS(24, 4),
    FIELD_EXCLUSIVE = BIT(86),
    FIELD_CLEAR = BIT(84),
    FIELD_TRAP_CODE = BITS(34, 3),
    FIELD_TRAP_MODE = BITS(84, 3),
    FIELD_BARRIER_ID = BITS(54, 4),
    FIELD_BARRIER_THREADS = BITS(42, 12),
    FIELD_BARRIER_MODE = JOINED(BITS(77, 3), BITS(74, 2)),
    FIELD_DEFER_BLOCKING = BIT(80),
    FIELD_BARRIER_RESULT = BITS(78, 2),
    FIELD_DRAINED = BITS(32, 6),
    FIELD_PENDING = BITS(38, 6),
    FIELD_SCOREBOARD = BITS(44, 3),
    FIELD_WAITS_FOR_COUNT = BIT(47)
};

__extension__ typedef unsigned __int128 isa_all_bits;

struct isa_run {
    int first, width;
};

static inline struct isa_run isa_low_run(enum isa_field field)
{
    return (struct isa_run){field & UINT8_MAX, field >> 8 & UINT8_MAX};
}

static inline struct isa_run isa_high_run(enum isa_field field)
{
    return isa_low_run(field >> 16);
}

static inline isa_all_bits isa_bits_of(struct isa_word word)
{
    return (isa_all_bits)word.high << 64 | word.low;
}

static inline uint64_t isa_run_get(isa_all_bits bits, struct isa_run run)
{
    return (uint64_t)(bits >> run.first) & ((UINT64_C(1) << run.width) - 1);
}

static inline isa_all_bits isa_run_set(isa_all_bits bits, struct isa_run run, uint64_t value)
{
    isa_all_bits mask = (((isa_all_bits)1 << run.width) - 1) << run.first;
    return (bits & ~mask) | ((isa_all_bits)value << run.first & mask);
}

static inline int isa_field_width(enum isa_field field)
{
    return isa_low_run(field).width + isa_high_run(field).width;
}

static inline uint64_t isa_field_get(struct isa_word word, enum isa_field field)
{
    struct isa_run low = isa_low_run(field);
    return isa_run_get(isa_bits_of(word), low) | isa_run_get(isa_bits_of(word), isa_high_run(field))
                                                     << low.width;
}

static inline int64_t isa_field_get_signed(struct isa_word word, enum isa_field field)
{
    uint64_t sign = (UINT64_C(1) << isa_field_width(field)) >> 1;
    return (int64_t)((isa_field_get(word, field) ^ sign) - sign);
}

/* The low bits of `value` in the field's place, and zeros elsewhere. */
static inline isa_all_bits isa_field_place(enum isa_field field, uint64_t value)
{
    struct isa_run low = isa_low_run(field);
    struct isa_run high = isa_high_run(field);
    isa_all_bits bits = isa_run_set(0, low, value);
    return high.width ? isa_run_set(bits, high, value >> low.width) : bits;
}

static inline struct isa_word isa_word_of(isa_all_bits bits)
{
    return (struct isa_word){(uint64_t)bits, (uint64_t)(bits >> 64)};
}

/* Replaces the field by the low bits of `value`. */
static inline void isa_field_set(struct isa_word *word, enum isa_field field, uint64_t value)
{
    isa_all_bits others = isa_bits_of(*word) & ~isa_field_place(field, UINT64_MAX);
    *word = isa_word_of(others | isa_field_place(field, value));
}

#endif
