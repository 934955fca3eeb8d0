/* What follows an opcode's name, after the dots. Zero always asks for the usual choice. */
#ifndef ISA_MODIFIERS_H
#define ISA_MODIFIERS_H

#include <stdbool.h>
#include <stdint.h>

enum isa_type {
    ISA_TYPE_DEFAULT, /* the type that the disassembly leaves unsaid; decoding names it */
    ISA_TYPE_U8,
    ISA_TYPE_S8,
    ISA_TYPE_U16,
    ISA_TYPE_S16,
    ISA_TYPE_U32,
    ISA_TYPE_S32,
    ISA_TYPE_U64,
    ISA_TYPE_S64,
    ISA_TYPE_B128,
    ISA_TYPE_F16,
    ISA_TYPE_BF16,
    ISA_TYPE_TF32,
    ISA_TYPE_F32,
    ISA_TYPE_F64,
    ISA_TYPE_F16X2,
    ISA_TYPE_U4,
    ISA_TYPE_S4,
    ISA_TYPE_COUNT
};

enum isa_rounding {
    ISA_ROUND_NEAREST,
    ISA_ROUND_DOWN,
    ISA_ROUND_UP,
    ISA_ROUND_ZERO
};

/* A mask of the outcomes that pass: 1 less, 2 equal, 4 greater, 8 unordered. */
enum isa_compare {
    ISA_COMPARE_FALSE,
    ISA_COMPARE_LT,
    ISA_COMPARE_EQ,
    ISA_COMPARE_LE,
    ISA_COMPARE_GT,
    ISA_COMPARE_NE,
    ISA_COMPARE_GE,
    ISA_COMPARE_NUM,
    ISA_COMPARE_NAN,
    ISA_COMPARE_LTU,
    ISA_COMPARE_EQU,
    ISA_COMPARE_LEU,
    ISA_COMPARE_GTU,
    ISA_COMPARE_NEU,
    ISA_COMPARE_GEU,
    ISA_COMPARE_TRUE,
    ISA_COMPARE_MIN, /* these two are not masks */
    ISA_COMPARE_MAX
};

enum isa_combine {
    ISA_COMBINE_AND,
    ISA_COMBINE_OR,
    ISA_COMBINE_XOR
};

/* Which of several things an opcode does. */
enum isa_mode {
    ISA_MODE_DEFAULT,
    /* MUFU */
    ISA_MODE_COS,
    ISA_MODE_SIN,
    ISA_MODE_EX2,
    ISA_MODE_LG2,
    ISA_MODE_RCP,
    ISA_MODE_RSQ,
    ISA_MODE_RCP64H,
    ISA_MODE_RSQ64H,
    ISA_MODE_SQRT,
    ISA_MODE_TANH,
    /* Atomics and REDUX */
    ISA_MODE_ADD,
    ISA_MODE_MIN,
    ISA_MODE_MAX,
    ISA_MODE_INC,
    ISA_MODE_DEC,
    ISA_MODE_AND,
    ISA_MODE_OR,
    ISA_MODE_XOR,
    ISA_MODE_EXCHANGE,
    ISA_MODE_COMPARE_SWAP,
    ISA_MODE_COMPARE_STORE,
    ISA_MODE_COUNT_LANES, /* ATOMS.POPC.INC: adds one for each lane, and has no b */
    ISA_MODE_ARRIVE,      /* at an mbarrier; it has no b either */
    /* SHFL */
    ISA_MODE_SHUFFLE_INDEX,
    ISA_MODE_SHUFFLE_UP,
    ISA_MODE_SHUFFLE_DOWN,
    ISA_MODE_SHUFFLE_XOR,
    /* VOTE and MATCH */
    ISA_MODE_ALL,
    ISA_MODE_ANY,
    ISA_MODE_EQUAL,
    /* PRMT, as in PTX */
    ISA_MODE_PERMUTE_F4E,
    ISA_MODE_PERMUTE_B4E,
    ISA_MODE_PERMUTE_RC8,
    ISA_MODE_PERMUTE_ECL,
    ISA_MODE_PERMUTE_ECR,
    ISA_MODE_PERMUTE_RC16,
    /* IDP */
    ISA_MODE_DOT_4,
    ISA_MODE_DOT_2_LOW,
    ISA_MODE_DOT_2_HIGH,
    /* BAR */
    ISA_MODE_BARRIER_SYNC,
    ISA_MODE_BARRIER_ARRIVE,
    ISA_MODE_BARRIER_COUNT,
    ISA_MODE_BARRIER_AND,
    ISA_MODE_BARRIER_OR,
    /* BRA */
    ISA_MODE_BRANCH_UNIFORM,   /* only if every active lane takes it */
    ISA_MODE_BRANCH_DIVERGED,  /* only if the warp is split */
    ISA_MODE_BRANCH_CONVERGED, /* only if it is not */
    /* MEMBAR */
    ISA_MODE_FENCE_SEQUENTIAL,
    ISA_MODE_FENCE_ALL,
    /* CCTL */
    ISA_MODE_CACHE_PREFETCH_L1,
    ISA_MODE_CACHE_PREFETCH_L2,
    ISA_MODE_CACHE_INVALIDATE,
    ISA_MODE_CACHE_INVALIDATE_ALL,
    ISA_MODE_CACHE_DISCARD,
    /* QSPC */
    ISA_MODE_SPACE_GLOBAL,
    ISA_MODE_SPACE_LOCAL,
    ISA_MODE_SPACE_SHARED,
    ISA_MODE_COUNT
};

/* m, n and k of a matrix instruction. */
enum isa_shape {
    ISA_SHAPE_NONE,
    ISA_SHAPE_16X8X4,
    ISA_SHAPE_16X8X8,
    ISA_SHAPE_16X8X16,
    ISA_SHAPE_16X8X32,
    ISA_SHAPE_16X8X64,
    ISA_SHAPE_8X8X16,
    ISA_SHAPE_8X8X32
};

enum isa_order {
    ISA_ORDER_WEAK,
    ISA_ORDER_CONSTANT, /* read-only while the kernel runs */
    ISA_ORDER_STRONG,   /* these two need a scope */
    ISA_ORDER_MMIO
};

enum isa_scope {
    ISA_SCOPE_NONE,
    ISA_SCOPE_CTA,
    ISA_SCOPE_SM,
    ISA_SCOPE_GPU,
    ISA_SCOPE_SYSTEM,
    ISA_SCOPE_CHANNEL /* in fences of debug builds */
};

enum isa_eviction {
    ISA_EVICT_NORMAL,
    ISA_EVICT_FIRST,
    ISA_EVICT_LAST,
    ISA_EVICT_LAST_USE,
    ISA_EVICT_UNCHANGED,
    ISA_EVICT_NO_ALLOCATE
};

enum isa_prefetch {
    ISA_PREFETCH_NONE,
    ISA_PREFETCH_64,
    ISA_PREFETCH_128,
    ISA_PREFETCH_256
};

/* Every member is one byte. opcodes.h says which ones an opcode takes; the rest must be zero. */
struct isa_modifiers {
    uint8_t type;        /* enum isa_type */
    uint8_t source_type; /* enum isa_type */
    uint8_t rounding;    /* enum isa_rounding */
    uint8_t compare;     /* enum isa_compare */
    uint8_t combine;     /* enum isa_combine */
    uint8_t mode;        /* enum isa_mode */
    uint8_t shape;       /* enum isa_shape */
    uint8_t order;       /* enum isa_order */
    uint8_t scope;       /* enum isa_scope */
    uint8_t eviction;    /* enum isa_eviction */
    uint8_t prefetch;    /* enum isa_prefetch */
    uint8_t table;       /* a truth table: the function applied to 0xf0, 0xcc and 0xaa */
    uint8_t second_table;
    uint8_t shift;
    uint8_t byte;
    uint8_t matrices;
    int8_t scale; /* the product is multiplied by 2 to this power, from -3 to 3 */
    bool ftz;     /* subnormal inputs and results become zero */
    bool fmz;     /* the same, and zero times anything is zero */
    bool saturate;
    bool relu;
    bool nan; /* a NaN input gives NaN */
    bool ntz;
    bool xor_sign; /* the result takes the XOR of the sources' signs */
    bool finite;   /* overflow gives the largest finite value */
    bool merge;
    bool extended;
    bool high;
    bool left;
    bool wrap;
    bool sign_extend;
    bool shift_amount; /* the shift that brings the leading one to bit 31 */
    bool accumulate;
    bool mma;
    bool both_halves; /* pu = both lanes pass, and pv = its opposite, each combined with pp */
    bool boolean_float;
    bool transpose;
    bool bypass; /* past the L1 cache */
    bool zero_fill;
    bool own_policy; /* the descriptor is a cache policy that the kernel made */
    bool absolute;   /* the target counts from address zero */
    bool clear;
    bool exclusive;
    bool defer_blocking;
};

#endif
