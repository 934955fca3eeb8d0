/* The forms of loads, stores, atomics and fences. */
#include "isa/notation.h"

/* clang-format off */
static const struct isa_choice sizes[] = {
    {ISA_TYPE_U32, 4, ""},     {ISA_TYPE_U8, 0, ".U8"},   {ISA_TYPE_S8, 1, ".S8"},
    {ISA_TYPE_U16, 2, ".U16"}, {ISA_TYPE_S16, 3, ".S16"}, {ISA_TYPE_U64, 5, ".64"},
    {ISA_TYPE_B128, 6, ".128"}, {0},
};

static const struct isa_choice orders[] = {
    {ISA_ORDER_WEAK, 0, "", ISA_SCOPE_NONE},
    {ISA_ORDER_CONSTANT, 4, ".CONSTANT", ISA_SCOPE_NONE},
    {ISA_ORDER_STRONG, 5, ".STRONG.SM", ISA_SCOPE_SM},
    {ISA_ORDER_STRONG, 7, ".STRONG.GPU", ISA_SCOPE_GPU},
    {ISA_ORDER_STRONG, 10, ".STRONG.SYS", ISA_SCOPE_SYSTEM},
    {ISA_ORDER_MMIO, 8, ".MMIO.GPU", ISA_SCOPE_GPU},
    {ISA_ORDER_MMIO, 12, ".MMIO.SYS", ISA_SCOPE_SYSTEM},
    {0},
};

static const struct isa_choice evictions[] = {
    {ISA_EVICT_NORMAL, 1, ""},      {ISA_EVICT_FIRST, 0, ".EF"},     {ISA_EVICT_LAST, 2, ".EL"},
    {ISA_EVICT_LAST_USE, 3, ".LU"}, {ISA_EVICT_UNCHANGED, 4, ".EU"},
    {ISA_EVICT_NO_ALLOCATE, 5, ".NA"}, {0},
};

static const struct isa_choice prefetches[] = {
    {ISA_PREFETCH_NONE, 0, ""},        {ISA_PREFETCH_64, 1, ".LTC64B"},
    {ISA_PREFETCH_128, 2, ".LTC128B"}, {ISA_PREFETCH_256, 3, ".LTC256B"}, {0},
};

static const struct isa_choice atomic_modes[] = {
    {ISA_MODE_ADD, 0, ".ADD"}, {ISA_MODE_MIN, 1, ".MIN"}, {ISA_MODE_MAX, 2, ".MAX"},
    {ISA_MODE_INC, 3, ".INC"}, {ISA_MODE_DEC, 4, ".DEC"}, {ISA_MODE_AND, 5, ".AND"},
    {ISA_MODE_OR, 6, ".OR"},   {ISA_MODE_XOR, 7, ".XOR"}, {ISA_MODE_EXCHANGE, 8, ".EXCH"}, {0},
};

static const struct isa_choice atomic_types[] = {
    {ISA_TYPE_U32, 0, ""},            {ISA_TYPE_S32, 1, ".S32"},        {ISA_TYPE_U64, 2, ".64"},
    {ISA_TYPE_F32, 3, ".F32.FTZ.RN"}, {ISA_TYPE_F16X2, 4, ".F16x2.RN"}, {ISA_TYPE_S64, 5, ".S64"},
    {ISA_TYPE_F64, 6, ".F64.RN"},     {0},
};

static const struct isa_choice fence_scopes[] = {
    {ISA_SCOPE_CTA, 0, ".CTA"}, {ISA_SCOPE_SM, 1, ".SM"},
    {ISA_SCOPE_GPU, 2, ".GPU"}, {ISA_SCOPE_SYSTEM, 3, ".SYS"}, {ISA_SCOPE_CHANNEL, 5, ".VC"}, {0},
};

static const struct isa_choice cache_modes[] = {
    {ISA_MODE_CACHE_PREFETCH_L1, 0, ".PF1"}, {ISA_MODE_CACHE_PREFETCH_L2, 1, ".PF2"},
    {ISA_MODE_CACHE_INVALIDATE, 3, ".IV"},   {ISA_MODE_CACHE_DISCARD, 11, ".RML2"}, {0},
};

static const struct isa_choice spaces[] = {
    {ISA_MODE_SPACE_GLOBAL, 0, ".G"}, {ISA_MODE_SPACE_LOCAL, 1, ".L"},
    {ISA_MODE_SPACE_SHARED, 2, ".S"}, {0},
};

/* Modifiers. */
#define LONG_ADDRESS {PART_FIXED, FIELD_LONG_ADDRESS, ".E", 1}
#define SIZE CHOICE(type, FIELD_SIZE, sizes)
#define EVICTION CHOICE(eviction, FIELD_EVICTION, evictions)
#define PREFETCH CHOICE(prefetch, FIELD_PREFETCH, prefetches)
#define READ_ORDER CHOICE_OF_TWO(order, scope, FIELD_ORDER, orders, 0)
#define WRITE_ORDER CHOICE_OF_TWO(order, scope, FIELD_ORDER, orders, ~ONE_OF(ISA_ORDER_CONSTANT))
#define INTEGER_ATOMIC_TYPE \
    CHOICE_AMONG(type, FIELD_ATOMIC_TYPE, atomic_types, TYPE(U32) | TYPE(S32) | TYPE(U64))

/* Addresses. The field `place` holds a uniform register: a descriptor, or part of the sum. */
#define ADDRESS(...) OPERAND(A, ADDRESS, FIELD_A, __VA_ARGS__)
#define WITH_UNIFORM FIXED(FIELD_HAS_UNIFORM, 1)
#define DESCRIPTOR(place) \
    WITH_UNIFORM, FLAG(own_policy, FIELD_OWN_POLICY, ""), \
    OPERAND(DESCRIPTOR, UNIFORM, place, .width = WIDTH_PAIR, .traits = TRAIT_HIDDEN)
#define PAIR_BASED(offset_field) ADDRESS(.offset = (offset_field), .width = WIDTH_PAIR)
#define DESCRIBED(place, pair_bit, descriptor_bit, more) \
    FIXED(pair_bit, 1), FIXED(descriptor_bit, 1), DESCRIPTOR(place), \
    ADDRESS(.offset = FIELD_OFFSET, .width = WIDTH_PAIR, .traits = TRAIT_SIZED_BASE | (more))
#define GLOBAL(place) DESCRIBED(place, FIELD_BASE_IS_PAIR, FIELD_HAS_DESCRIPTOR, 0)
#define UPDATED(pair_bit, more) DESCRIBED(FIELD_NARROW, pair_bit, FIELD_ATOMIC_HAS_DESCRIPTOR, more)
#define GLOBAL_SUM(place, base_width) \
    FIXED(FIELD_BASE_IS_PAIR, (base_width) == WIDTH_PAIR), WITH_UNIFORM, \
    ADDRESS(.offset = FIELD_OFFSET, .width = (base_width), .uniform = (place), \
            .traits = TRAIT_SIZED_BASE | TRAIT_LONG_UNIFORM)
#define SHORT ADDRESS(.offset = FIELD_OFFSET)
#define SHORT_SUM(place) WITH_UNIFORM, ADDRESS(.offset = FIELD_OFFSET, .uniform = (place))
#define SCALED ADDRESS(.offset = FIELD_OFFSET, .shift = FIELD_ADDRESS_SHIFT)
#define SCALED_SUM(place) \
    WITH_UNIFORM, ADDRESS(.offset = FIELD_OFFSET, .shift = FIELD_ADDRESS_SHIFT, .uniform = (place))

/* Whole instructions, less their address. */
#define LOADED WIDE_RESULT(WIDTH_OF_TYPE)
#define DATA REG_B(.width = WIDTH_OF_TYPE)
#define SECOND_DATA REG_C(.width = WIDTH_OF_TYPE)
#define LOAD LONG_ADDRESS, EVICTION, PREFETCH, SIZE, READ_ORDER, LOADED
#define LOAD_GLOBAL LOAD, PU(UNUSED)
#define STORE LONG_ADDRESS, EVICTION, SIZE, WRITE_ORDER
#define LOAD_MATRICES \
    TEXT(".16"), CHOICE(transpose, FIELD_TRANSPOSE, \
                        CHOICES({false, 0, ".M88"}, {true, 1, ".MT88"})), \
    CHOICE(matrices, FIELD_MATRICES, CHOICES({1, 0, ""}, {2, 1, ".2"}, {4, 2, ".4"})), \
    WIDE_RESULT(WIDTH_OF_MATRICES)
#define CONSTANT_SIZE CHOICE_AMONG(type, FIELD_SIZE, sizes, ~TYPE(B128)), LOADED
#define CONSTANT(index, ...) \
    OPERAND(A, CONSTANT, index, .offset = FIELD_CONSTANT_OFFSET, .width = WIDTH_OF_TYPE, \
            __VA_ARGS__)

#define ATOMIC(mode_field, modes) \
    LONG_ADDRESS, CHOICE_AMONG(mode, mode_field, atomic_modes, modes), EVICTION, \
    CHOICE(type, FIELD_ATOMIC_TYPE, atomic_types), WRITE_ORDER
#define FETCH ATOMIC(FIELD_ATOMIC_MODE, 0), PU(SHOWN), LOADED
#define REDUCE ATOMIC(FIELD_REDUCTION_MODE, ~MODE(EXCHANGE))
#define SHARED_FETCH CHOICE(mode, FIELD_ATOMIC_MODE, atomic_modes), INTEGER_ATOMIC_TYPE, LOADED

#define COPY(shared_uniform, global_uniform, ...) PARTS( \
    TEXT(".E"), CHOICE(bypass, FIELD_COPY_THROUGH_L1, \
                       CHOICES({false, 1, ""}, {true, 0, ".BYPASS"})), \
    EVICTION, CHOICE(prefetch, FIELD_COPY_PREFETCH, prefetches), \
    CHOICE_AMONG(type, FIELD_SIZE, sizes, TYPE(U32) | TYPE(U64) | TYPE(B128)), \
    FLAG(zero_fill, FIELD_COPY_ZERO_FILL, ".ZFILL"), FIXED(FIELD_ATOMIC_BASE_IS_PAIR, 1), \
    __VA_ARGS__, \
    OPERAND(A, ADDRESS, FIELD_D, .offset = FIELD_COPY_SHARED_OFFSET, .uniform = (shared_uniform), \
            .style = STYLE_SIGNED), \
    OPERAND(B, ADDRESS, FIELD_A, .offset = FIELD_COPY_GLOBAL_OFFSET, .uniform = (global_uniform), \
            .width = WIDTH_PAIR, \
            .traits = TRAIT_SIZED_BASE | \
                      ((global_uniform) ? TRAIT_LONG_UNIFORM | TRAIT_NEEDS_BASE : 0)), \
    PP(TRAIT_QUIET))

static const struct isa_part fetch[] = {
    FETCH, UPDATED(FIELD_ATOMIC_BASE_IS_PAIR, TRAIT_NEEDS_BASE), DATA, {PART_END},
};

static const struct isa_part bare_fetch[] = {FETCH, PAIR_BASED(FIELD_OFFSET), DATA, {PART_END}};

static const struct isa_part compare_swap[] = {
    LONG_ADDRESS, ALWAYS(mode, ISA_MODE_COMPARE_SWAP, FIELD_NONE, 0, ".CAS"), EVICTION,
    INTEGER_ATOMIC_TYPE, WRITE_ORDER, PU(SHOWN), LOADED, PAIR_BASED(FIELD_OFFSET), DATA,
    SECOND_DATA,
    {PART_END},
};

/* Of each global access, the first form is the one that ptxas writes today. */
const struct isa_form isa_memory_forms[] = {
    {ISA_LDG, 0x981, NO_LAYOUTS, PARTS(LOAD_GLOBAL, GLOBAL(FIELD_WIDE))},
    {ISA_LDG, 0x981, NO_LAYOUTS, PARTS(LOAD_GLOBAL, GLOBAL_SUM(FIELD_WIDE, WIDTH_PAIR))},
    {ISA_LDG, 0x981, NO_LAYOUTS, PARTS(LOAD_GLOBAL, GLOBAL_SUM(FIELD_WIDE, WIDTH_ONE))},
    {ISA_LDG, 0x381, NO_LAYOUTS, PARTS(LOAD_GLOBAL, PAIR_BASED(FIELD_OFFSET))},
    {ISA_STG, 0x986, NO_LAYOUTS, PARTS(STORE, GLOBAL(FIELD_NARROW), DATA)},
    {ISA_STG, 0x986, NO_LAYOUTS, PARTS(STORE, GLOBAL_SUM(FIELD_NARROW, WIDTH_PAIR), DATA)},
    {ISA_STG, 0x986, NO_LAYOUTS, PARTS(STORE, GLOBAL_SUM(FIELD_NARROW, WIDTH_ONE), DATA)},
    {ISA_STG, 0x386, NO_LAYOUTS, PARTS(STORE, PAIR_BASED(FIELD_OFFSET), DATA)},
    {ISA_LD, 0x980, NO_LAYOUTS, PARTS(LOAD, GLOBAL(FIELD_WIDE))},
    {ISA_LD, 0x980, NO_LAYOUTS, PARTS(LOAD, GLOBAL_SUM(FIELD_WIDE, WIDTH_PAIR))},
    {ISA_LD, 0x980, NO_LAYOUTS, PARTS(LOAD, GLOBAL_SUM(FIELD_WIDE, WIDTH_ONE))},
    {ISA_LD, 0x980, NO_LAYOUTS, PARTS(LOAD, PAIR_BASED(FIELD_LONG_OFFSET))},
    {ISA_ST, 0x985, NO_LAYOUTS, PARTS(STORE, GLOBAL(FIELD_NARROW), DATA)},
    {ISA_ST, 0x985, NO_LAYOUTS, PARTS(STORE, GLOBAL_SUM(FIELD_NARROW, WIDTH_PAIR), DATA)},
    {ISA_ST, 0x985, NO_LAYOUTS, PARTS(STORE, GLOBAL_SUM(FIELD_NARROW, WIDTH_ONE), DATA)},
    {ISA_ST, 0x385, NO_LAYOUTS,
     PARTS(STORE, PAIR_BASED(FIELD_LONG_OFFSET),
           OPERAND(B, REGISTER, FIELD_NARROW, .width = WIDTH_OF_TYPE))},

    {ISA_LDS, 0x984, NO_LAYOUTS, PARTS(SIZE, LOADED, SCALED)},
    {ISA_LDS, 0x984, NO_LAYOUTS, PARTS(SIZE, LOADED, SCALED_SUM(FIELD_WIDE))},
    {ISA_STS, 0x388, NO_LAYOUTS, PARTS(SIZE, SCALED, DATA)},
    {ISA_STS, 0x988, NO_LAYOUTS, PARTS(SIZE, SCALED_SUM(FIELD_NARROW), DATA)},
    {ISA_LDSM, 0x83b, NO_LAYOUTS,
     PARTS(LOAD_MATRICES, ADDRESS(.offset = FIELD_OFFSET, .style = STYLE_SIGNED))},
    {ISA_LDSM, 0x83b, NO_LAYOUTS, PARTS(LOAD_MATRICES, SHORT_SUM(FIELD_WIDE))},
    {ISA_LDL, 0x983, NO_LAYOUTS, PARTS(EVICTION, SIZE, LOADED, SHORT)},
    {ISA_LDL, 0x983, NO_LAYOUTS, PARTS(EVICTION, SIZE, LOADED, SHORT_SUM(FIELD_WIDE))},
    {ISA_STL, 0x387, NO_LAYOUTS, PARTS(EVICTION, SIZE, SHORT, DATA)},
    {ISA_STL, 0x987, NO_LAYOUTS, PARTS(EVICTION, SIZE, SHORT_SUM(FIELD_NARROW), DATA)},
    {ISA_LDC, 0xb82, NO_LAYOUTS, PARTS(CONSTANT_SIZE, CONSTANT(FIELD_A, PLAIN))},
    {ISA_ULDC, 0xab9, NO_LAYOUTS, PARTS(CONSTANT_SIZE, CONSTANT(FIELD_NONE, PLAIN)),
     .uniform = true},
    {ISA_ULDC, 0xabb, NO_LAYOUTS,
     PARTS(CONSTANT_SIZE, WITH_UNIFORM, CONSTANT(FIELD_NONE, .uniform = FIELD_A)), .uniform = true},

    {ISA_LDGSTS, 0xfae, NO_LAYOUTS,
     COPY(FIELD_NONE, FIELD_NONE, FIXED(FIELD_HAS_DESCRIPTOR, 1), DESCRIPTOR(FIELD_NARROW))},
    {ISA_LDGSTS, 0xfae, NO_LAYOUTS,
     COPY(FIELD_NONE, FIELD_NONE, WITH_UNIFORM, FIXED(FIELD_NARROW_UNIFORM, ISA_URZ))},
    {ISA_LDGSTS, 0xfae, NO_LAYOUTS, COPY(FIELD_NONE, FIELD_NARROW, WITH_UNIFORM)},
    {ISA_LDGSTS, 0xdae, NO_LAYOUTS, COPY(FIELD_NARROW, FIELD_NONE, WITH_UNIFORM)},
    {ISA_LDGDEPBAR, 0x9af, NO_LAYOUTS, NO_PARTS},

    {ISA_RED, 0x98e, NO_LAYOUTS, PARTS(REDUCE, UPDATED(FIELD_BASE_IS_PAIR, 0), DATA)},
    {ISA_RED, 0x98e, NO_LAYOUTS, PARTS(REDUCE, PAIR_BASED(FIELD_OFFSET), DATA)},
    {ISA_ATOMG, 0x9a8, NO_LAYOUTS, fetch},
    {ISA_ATOMG, 0x3a8, NO_LAYOUTS, bare_fetch},
    {ISA_ATOMG, 0x3a9, NO_LAYOUTS, compare_swap},
    {ISA_ATOM, 0x98a, NO_LAYOUTS, fetch},
    {ISA_ATOM, 0x38a, NO_LAYOUTS, bare_fetch},
    {ISA_ATOM, 0x38b, NO_LAYOUTS, compare_swap},
    {ISA_ATOMS, 0x38c, NO_LAYOUTS, PARTS(SHARED_FETCH, SCALED, DATA)},
    {ISA_ATOMS, 0x98c, NO_LAYOUTS, PARTS(SHARED_FETCH, SCALED_SUM(FIELD_NARROW), DATA)},
    {ISA_ATOMS, 0x38d, NO_LAYOUTS,
     PARTS(ALWAYS(mode, ISA_MODE_COMPARE_SWAP, FIELD_ATOMIC_MODE, 0, ".CAS"), INTEGER_ATOMIC_TYPE,
           LOADED, SCALED, DATA, SECOND_DATA)},
    {ISA_ATOMS, 0x38d, NO_LAYOUTS,
     PARTS(ALWAYS(mode, ISA_MODE_COMPARE_STORE, FIELD_ATOMIC_MODE, 3, ".CAST.SPIN"),
           INTEGER_ATOMIC_TYPE, LOADED, SCALED, DATA, SECOND_DATA)},
    {ISA_ATOMS, 0xf8c, NO_LAYOUTS,
     PARTS(ALWAYS(mode, ISA_MODE_COUNT_LANES, FIELD_ATOMIC_MODE, 10, ".POPC.INC"),
           ALWAYS(type, ISA_TYPE_U32, FIELD_ATOMIC_TYPE, 0, ".32"), RESULT,
           SCALED_SUM(FIELD_NARROW))},
    {ISA_ATOMS, 0xf8c, NO_LAYOUTS,
     PARTS(ALWAYS(mode, ISA_MODE_ARRIVE, FIELD_ATOMIC_MODE, 9, ".ARRIVE"),
           CHOICE_AMONG(type, FIELD_ATOMIC_TYPE, atomic_types, TYPE(U64)), LOADED,
           SCALED_SUM(FIELD_NARROW))},
    {ISA_ARRIVES, 0x9b0, NO_LAYOUTS,
     PARTS(TEXT(".LDGSTSBAR"), CHOICE_AMONG(type, FIELD_SIZE, sizes, TYPE(U64)),
           SHORT_SUM(FIELD_NARROW))},

    {ISA_QSPC, 0x3aa, NO_LAYOUTS,
     PARTS(LONG_ADDRESS, CHOICE(mode, FIELD_SPACE, spaces), PU(SHOWN), RESULT,
           PAIR_BASED(FIELD_OFFSET))},
    {ISA_MEMBAR, 0x992, NO_LAYOUTS,
     PARTS(CHOICE(mode, FIELD_FENCE_MODE,
                  CHOICES({ISA_MODE_FENCE_SEQUENTIAL, 0, ".SC"}, {ISA_MODE_FENCE_ALL, 1, ".ALL"})),
           CHOICE(scope, FIELD_FENCE_SCOPE, fence_scopes))},
    {ISA_ERRBAR, 0x9ab, NO_LAYOUTS, NO_PARTS},
    {ISA_CCTL, 0x98f, NO_LAYOUTS,
     PARTS(LONG_ADDRESS, CHOICE(mode, FIELD_CACHE_MODE, cache_modes),
           PAIR_BASED(FIELD_LONG_OFFSET))},
    {ISA_CCTL, 0x98f, NO_LAYOUTS,
     PARTS(ALWAYS(mode, ISA_MODE_CACHE_INVALIDATE_ALL, FIELD_CACHE_MODE, 4, ".IVALL"),
           FIXED(FIELD_A, ISA_RZ))},
    {0},
};
/* clang-format on */
